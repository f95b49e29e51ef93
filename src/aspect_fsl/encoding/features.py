"""Turn a catalog into arrays with one row an image: pixels, features or embeddings."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from aspect_fsl.data.checks import warn_of_catalog
from aspect_fsl.encoding.cache import on_disk, open_cache
from aspect_fsl.encoding.devices import (
    from_every_process,
    in_turn,
    is_main_process,
    keep_freed_memory,
    own_share,
    side_by_side,
)
from aspect_fsl.encoding.identity import features_key
from aspect_fsl.encoding.runtime import Runtime
from aspect_fsl.model import images as image_files
from aspect_fsl.model.configuration_aspect_ctm import AspectCTMConfig
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource, parts_used, warn_of_parts
from aspect_fsl.model.interrupts import interruption_point
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.regions import Box

if TYPE_CHECKING:
    from aspect_fsl.data.catalog import Catalog

PIXELS_PER_BATCH, BATCHES_HELD = 2**19, 32
Result = TypeVar("Result")


def batch_size(config: AspectCTMConfig) -> int:
    """As many images as keep the first feature maps within a CPU's cache."""
    return max(1, min(256, PIXELS_PER_BATCH // config.image_size**2))


def _reading(config: AspectCTMConfig) -> tuple[int, Sequence[int], bool]:
    return config.image_size, config.background, config.squeezed


def map_pixels(
    work: Callable[[np.ndarray], Result],
    catalog: "Catalog",
    ids: np.ndarray,
    config: AspectCTMConfig,
    title: str,
    problems: dict[int, str] | None = None,
) -> Iterator[tuple[np.ndarray, Result]]:
    """Batches of ids, with what `work` makes of their 8-bit pixels, (images, size, size, channels).

    Args:
        problems: For images that were not checked before. An unreadable one is noted in it and
            left out, and those with several pages or bands are warned of.
    """
    if problems is not None:
        warn_of_catalog(catalog, ids)

    @torch.no_grad()
    def job(batch: np.ndarray) -> tuple[np.ndarray, Result] | None:
        pictures = {}
        for id in batch.tolist():
            try:
                pictures[id] = catalog.pixels(id, *_reading(config))
            except InputError as error:
                if problems is None:
                    raise
                problems[id] = str(error)
        return (
            (np.array(list(pictures)), work(np.stack(list(pictures.values()))))
            if pictures
            else None
        )

    size = batch_size(config)
    batches = [ids[start : start + size] for start in range(0, len(ids), size)]
    quiet = not is_main_process() or len(batches) <= 2
    with tqdm(total=len(ids), desc=title, unit="image", disable=quiet, mininterval=1) as bar:
        for batch, result in zip(batches, side_by_side(job, batches), strict=True):
            if result:
                yield result
            bar.update(len(batch))


def read_pixels(catalog: "Catalog", config: AspectCTMConfig) -> np.ndarray:
    """Every image decoded once, (images, size, size, channels), mapped from disk."""
    batches = map_pixels(np.asarray, catalog, np.arange(len(catalog)), config, "Reading images")
    shape = (len(catalog), config.image_size, config.image_size, 6 if config.squeezed else 3)
    return on_disk((pixels for _, pixels in batches), shape, np.uint8)


def extract(model: AspectCTMModel, pixels: Tensor, precision: str) -> Tensor:
    """The backbone's features of 8-bit pixels."""
    return Runtime(model, precision)(pixels)[0]


@torch.no_grad()
def encode(model: AspectCTMModel, catalog: "Catalog", precision: str = "auto") -> np.ndarray:
    """Every image's features, mapped from disk. Only what the cache lacks is computed."""
    model.eval().backbone.to(memory_format=torch.channels_last)
    keep_freed_memory()
    runtime = Runtime(model, precision)

    def work(pixels: np.ndarray) -> np.ndarray:
        with in_turn(model.device):
            return runtime(torch.from_numpy(pixels))[0].cpu().numpy()

    hashes = catalog.hashes
    distinct = np.sort(np.unique(hashes, return_index=True)[1])
    with open_cache(features_key(model, precision)) as cache:
        # Processes first share the work. The second round matters only if they share no disk.
        for ids in (own_share(distinct), distinct):
            missing = ids[~cache.holds(hashes[ids])]
            runtime.expect(len(missing))
            for batch, rows in map_pixels(work, catalog, missing, model.config, "Encoding images"):
                cache.put(hashes[batch], rows)
            from_every_process(None)
        shape = (len(catalog), *blank_features(model).shape[1:])
        return on_disk(map(cache.get, hashes.tolist()), shape, np.float32)


@torch.no_grad()
def blank_features(model: AspectCTMModel) -> Tensor:
    """Features of one picture that are good only for their shape. A joined tower is not run."""
    size = model.config.image_size
    blank = torch.zeros(1, 3, size, size, device=model.device)
    return model.eval().extract(blank, blank.new_zeros(1, model.head.meaning))


@torch.no_grad()
def features_of(
    model: AspectCTMModel, inputs: np.ndarray, ids: np.ndarray, precision: str
) -> Tensor:
    """The features of some rows of `read_pixels` or of `encode`. Processes share the encoding."""
    if inputs.dtype != np.uint8:
        return torch.from_numpy(inputs[ids]).to(model.device)
    size, own = batch_size(model.config), own_share(ids)
    batches = (
        torch.from_numpy(inputs[own[start : start + size]]) for start in range(0, len(own), size)
    )
    parts = [extract(model.eval(), batch, precision).cpu() for batch in batches]
    return torch.cat([part for share in from_every_process(parts) for part in share]).to(
        model.device
    )


@torch.no_grad()
def embed_features(model: AspectCTMModel, features: np.ndarray) -> Tensor:
    """The embeddings of what `encode` gave."""
    head, chunks = model.eval().head, torch.from_numpy(features).split(1024)
    embeddings = torch.empty(
        len(features), *head(chunks[0][:1].to(model.device)).shape[1:], device=model.device
    )
    for rows, chunk in zip(embeddings.split(1024), chunks, strict=True):
        rows.copy_(head(chunk.to(model.device)))
    return embeddings


def embed_images(
    encoder: Runtime | AspectCTMModel, images: Sequence[ImageSource], size: int | None = None
) -> Tensor:
    """The embeddings of any pictures, in batches of this size and without the cache."""
    runtime = encoder if isinstance(encoder, Runtime) else Runtime.of(encoder)
    runtime.expect(runtime.counted(len(images)), in_bulk=False)
    size = size or batch_size(runtime.model.config)
    # A data set's pictures are fetched only as they are needed.
    chunks = (
        [images[place] for place in range(start, min(len(images), start + size * BATCHES_HELD))]
        for start in range(0, len(images), size * BATCHES_HELD)
    )
    embeddings, parts = [], []
    for chunk in chunks:
        embeddings.append(_embedded(runtime, chunk, size))
        parts += parts_used(chunk)
    warn_of_parts(parts)
    return torch.cat(embeddings)


def _embedded(runtime: Runtime, images: list[ImageSource], size: int) -> Tensor:
    batches = [images[start : start + size] for start in range(0, len(images), size)]

    def job(batch: Sequence[ImageSource]) -> Tensor:
        return _with_boxes(runtime, batch, ())[0]

    # Pillow cannot load one image in two threads.
    are_files = all(isinstance(each, str | os.PathLike | bytes) for each in images)
    spread = are_files and runtime.model.device.type == "cpu"
    return torch.cat(list(side_by_side(job, batches) if spread else map(job, batches)))


def embed_with_boxes(
    runtime: Runtime, images: Sequence[ImageSource], boxes: Sequence[Box]
) -> tuple[Tensor, Tensor]:
    """As `embed_images`, and the meaning of each box of each, (images, boxes, M)."""
    warn_of_parts(parts_used(images))
    return _with_boxes(runtime, images, boxes)


@torch.no_grad()
def _with_boxes(
    runtime: Runtime, images: Sequence[ImageSource], boxes: Sequence[Box]
) -> tuple[Tensor, Tensor]:
    model, size = runtime.model.eval(), batch_size(runtime.model.config)
    embeddings, meanings = [], []
    for start in range(0, len(images), size):
        pixels = [
            image_files.read_pixels(each, *_reading(model.config))
            for each in images[start : start + size]
        ]
        interruption_point()
        features, within = runtime(torch.from_numpy(np.stack(pixels)), boxes)
        embeddings.append(model.head(features))
        meanings.append(within)
    return torch.cat(embeddings), torch.cat(meanings)
