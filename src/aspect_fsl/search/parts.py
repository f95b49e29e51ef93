"""The part of a query that a box or some words name."""

import math
from dataclasses import replace

from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.aspects.parts import BOXES, Sought, by_words
from aspect_fsl.encoding.model_copy import is_padded_default
from aspect_fsl.ingest.thumbnails import original
from aspect_fsl.ingest.upgrade import advice
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource, read_image
from aspect_fsl.regions import Box
from aspect_fsl.search.snapshot import Snapshot


def _source(now: Snapshot, picture: ImageSource) -> ImageSource:
    id = now.id_of(picture)
    return picture if id is None else original(now.view, now.view.pictures([id])[0])


def cropped(now: Snapshot, picture: ImageSource, box: Box) -> Image.Image:
    image = read_image(_source(now, picture), None, now.reader.config.background)
    left, top, right, bottom = (each * side for each, side in zip(box, image.size * 2, strict=True))
    return image.crop((int(left), int(top), math.ceil(right), math.ceil(bottom)))


def boxed_part(now: Snapshot, picture: ImageSource, box: Box) -> tuple[Sought, Tensor]:
    """What to look for in other pictures, and the part's meaning."""
    from aspect_fsl.encoding.features import embed_with_boxes

    pictures = _source(now, picture), cropped(now, picture, box)
    embeddings, within = embed_with_boxes(now.runtime, pictures, [box])
    pooled, crop = within[0, 0], now.reader.layout.split(embeddings).meaning[1]
    return now.regions.like(pooled, crop), F.normalize(pooled + crop, dim=0)


def focused_part(now: Snapshot, picture: ImageSource, focus: str) -> tuple[Sought, Tensor]:
    """As `boxed_part`."""
    if not now.settings.regions:
        cure = "run aspect-fsl index again with --regions, which the default model has"
        cure = advice(now.view) if is_padded_default(now.view) else cure
        raise InputError(
            f"The index {now.view.title} has no regions, in which a focus is found; give a box, or {cure}."
        )
    sought, query = by_words(now.reader, focus), now.parts([picture], True)[None]
    # It is enough that the words fit a hit as well as they fit the query.
    return replace(sought, least=float(sought.distances(query, query))), sought.meanings(query)[
        0, 0
    ]


def focus_box(now: Snapshot, picture: ImageSource, focus: str) -> Box:
    return BOXES[int(by_words(now.reader, focus).best(now.parts([picture], True)[None]))]
