"""Build an index, or bring one up to date.

The embeddings of a run that is killed wait in a journal for the next.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.checks import skip_or_refuse
from aspect_fsl.data.joining import TableFile
from aspect_fsl.data.listing import is_index, list_folder
from aspect_fsl.encoding.cache import FeatureCache, open_store
from aspect_fsl.encoding.devices import (
    from_every_process,
    in_turn,
    is_main_process,
    keep_freed_memory,
    own_share,
    placed_model,
    resolve_precision,
)
from aspect_fsl.encoding.features import blank_features, extract, map_pixels, model_identity
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import check_header
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.search import surveying
from aspect_fsl.search.index import Index
from aspect_fsl.search.tabling import TakenTable, take_table
from aspect_fsl.storage import naming_write_faults, relative_path
from aspect_fsl.stores import files as store
from aspect_fsl.stores import is_url
from aspect_fsl.stores.embedded import Embedded
from aspect_fsl.stores.files import MANIFEST, OWN_FILES, Files
from aspect_fsl.stores.files_view import FilesView
from aspect_fsl.stores.model_copy import save_copy

TAUGHT = ("aspects", "table")
# In seconds, for a service that is writing a change.
PATIENCE = 120
MOST_IN_A_STAGE = 1000


@dataclass(frozen=True)
class Build:
    """The arguments of `build_index`."""

    folder: Path
    path: Path
    model: AspectCTMModel | str | os.PathLike[str] | None = None
    precision: str | None = None
    skip_unreadable: bool = False
    overwrite: bool = False
    device: str | None = None
    table: TableFile | None = None
    multiple: Sequence[str] | None = None
    encoding: str | None = None


def build_index(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    model: AspectCTMModel | str | os.PathLike[str] | None = None,
    precision: str | None = None,
    skip_unreadable: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    table: str | os.PathLike[str] | None = None,
    file_column: str | None = None,
    multiple: Sequence[str] | None = None,
    encoding: str | None = None,
) -> Index:
    """Index every image below `folder`. If `output` is an index, only what changed is encoded.

    Args:
        model: The default model if omitted. An existing index keeps its own and refuses another.
        precision: Of the backbone. The default is `auto` for a tower of transformers, and else `fp32`.
        overwrite: Start anew, with another model or folder. Saved aspects and the table are kept.
        table: CSV, JSON Lines, parquet or Excel. Default: the one from before, or a `metadata.*`.
        file_column: Its column of paths, names or ids. Default: the only one that names pictures.
        multiple: Columns whose cells hold several values, as in `red; white`.
        encoding: Of the table. Default: as before, or UTF-8.
    """
    if is_url(output):
        raise InputError("Index into a folder first, and then copy that with aspect-fsl copy.")
    source = TableFile.given(table, file_column)
    build = Build(
        Path(folder),
        Path(output),
        model,
        precision,
        skip_unreadable,
        overwrite,
        device,
        source,
        multiple,
        encoding,
    )
    *_, index = build_in_stages(build)
    return index


def build_in_stages(
    build: Build, first: int | None = None, progress: Callable[[int, int], None] = lambda *_: None
) -> Iterator[Index]:
    """The index, each time that it has grown.

    Args:
        first: How many new pictures the first stage takes. Default: all.
        progress: Is told how many of how many pictures are done.
    """
    folder, path, model, device = build.folder, build.path, build.model, build.device
    listing = list_folder(folder)
    if not (names := listing.images):
        raise InputError(
            f"{folder} holds no images; check the path, and that its drive is mounted."
        )
    _refuse_foreign_files(path)
    taken = take_table(
        folder, listing, build.table, build.encoding, build.multiple, _taught(path).get("table", {})
    )
    old = Files(path) if (path / MANIFEST).exists() and not build.overwrite else None
    encoder = (
        FilesView(old).load_model(device) if old and model is None else placed_model(model, device)
    )
    if (
        first
        and old
        and model is not None
        and model_identity(encoder, old.manifest["precision"]) != old.manifest["identity"]
    ):
        # An index in the cache follows its model when that is trained anew.
        build, old = replace(build, overwrite=True), None
    settings = _settings(build, old, encoder)
    known = set(map(os.fsdecode, old.files["file_name"].to_pylist())) if old and first else set()
    waiting, index = [name for name in names if name not in known] if first else [], None

    def tell(before: int, count: int) -> None:
        progress(before + count, len(names))

    path.mkdir(parents=True, exist_ok=True)
    with store.writing(path, lock=".building") if is_main_process() else nullcontext():
        while index is None or waiting:
            progress(done := len(names) - len(waiting), len(names))
            waiting = waiting[min(max(first or 0, done // 2), MOST_IN_A_STAGE) :]
            stage = sorted(set(names) - set(waiting))
            _update(build, stage, encoder, settings, taken, partial(tell, done))
            build = replace(build, overwrite=False)
            if index is None:
                index = Index(path, device=device)
                # Loading it again would take seconds. A caller's own model may yet change.
                with index._now() as now:
                    if encoder is not model:
                        now.memory.get("model", now.view.settings["model"], lambda: encoder)
            yield index


def _settings(build: Build, old: Files | None, encoder: AspectCTMModel) -> dict[str, str]:
    """What the manifest says of the folder and the encoding, which must be what it said before."""
    tower = encoder.config.tower
    precision = build.precision or (
        old.manifest["precision"] if old else "auto" if tower else "fp32"
    )
    # A tower's index stays `auto`, so that a machine without bf16 can use it at full speed.
    precision = (
        precision if tower and precision == "auto" else resolve_precision(precision, encoder.device)
    )
    stored = old and (
        old.manifest.get("identity") or model_identity(FilesView(old).load_model("cpu"), precision)
    )
    identity = stored if stored and build.model is None else model_identity(encoder, precision)
    if old:
        _refuse_other_source(old, identity != stored, precision, build.folder)
    return {
        "folder": relative_path(build.folder, build.path),
        "precision": precision,
        "identity": identity,
    }


def _update(
    build: Build,
    names: list[str],
    model: AspectCTMModel,
    settings: dict[str, str],
    taken: TakenTable,
    progress: Callable[[int], None],
) -> None:
    """Others may write to the index while pictures are encoded, so it is read again afterwards."""
    path, folder, background = build.path, build.folder, model.config.background

    def current() -> Files | None:
        return Files(path) if (path / MANIFEST).exists() and not build.overwrite else None

    if is_main_process():
        with store.writing(path, patience=2):
            surveying.take_in_changes(path, build.overwrite)
    from_every_process(None)
    files = surveying.survey(folder, names, old := current())
    new = surveying.lacking_files(files, old, folder, background)
    with open_store(store.journal_path(path, settings["identity"])) as journal:
        readable = _encode(
            model, build, names, files, new, journal, settings["precision"], progress
        )
        if is_main_process():
            with store.writing(path, PATIENCE), naming_write_faults(path):
                if old:
                    Embedded(path).fold()
                files, new = surveying.with_added(
                    files.filter(readable), new[readable], old := current()
                )
                surveying.warn_of_absent(old, files)
                manifest = old.upgraded() if old else _first_manifest(path, model)
                manifest |= _append(path, manifest["segments"], files, new, old, journal, model)
                manifest |= {"old_reading": old.old_reading | {"checked": True}} if old else {}
                manifest = {
                    key: each for key, each in manifest.items() if key not in ("sample", "changes")
                }
                store.commit(path, manifest | taken.written(path, old) | settings)
    if is_main_process():
        with store.writing(path, PATIENCE):
            store.drop_stale_files(path)
    from_every_process(None)


def _refuse_foreign_files(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"--output {path} is a file; name a folder.")
    if path.is_dir() and not (is_index(path) or _has_manifest(path)):
        names = sorted(each.name for each in path.iterdir() if not each.name.startswith("."))
        if foreign := [name for name in names if not OWN_FILES.fullmatch(name)]:
            raise InputError(f"{path} holds other files, such as {foreign[0]}; name a new folder.")


def _has_manifest(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return re.search(rb'"model-[0-9a-f]{24}"', (path / MANIFEST).read_bytes()) is not None
    return False


def _refuse_other_source(old: Files, other_model: bool, precision: str, folder: Path) -> None:
    cure = "choose another --output, or pass --overwrite to start anew"
    if precision != old.manifest["precision"]:
        raise InputError(f"The index {old.path} was built in {old.manifest['precision']}; {cure}.")
    if other_model:
        raise InputError(f"The index {old.path} was built with another model; {cure}.")
    if old.folder.is_dir() and not old.folder.samefile(folder):
        raise InputError(f"The index {old.path} is of the folder {old.folder}; {cure}.")


def _encode(
    model: AspectCTMModel,
    build: Build,
    names: list[str],
    files: pa.Table,
    lacking: np.ndarray,
    journal: FeatureCache,
    precision: str,
    progress: Callable[[int], None],
) -> np.ndarray:
    """Embed what is lacking into the journal, copies once, and say which files could be read.

    A file that is cut short shows only when it is decoded. It is refused after the rest, which the
    journal keeps, since decoding everything twice would double the time for large photographs.
    """
    folder, skip_unreadable, done = build.folder, build.skip_unreadable, 0
    hashes, paths = files["hash"].to_numpy(), [folder / name for name in names]
    new = np.flatnonzero(lacking & ~journal.holds(hashes))
    problems: dict[int, str] = {}

    def everyones_problems() -> dict[int, str]:
        return dict(sorted(each for own in from_every_process(problems) for each in own.items()))

    for id in own_share(new).tolist():
        try:
            check_header(paths[id])
        except InputError as error:
            problems[id] = str(error)
    if (found := everyones_problems()) and not skip_unreadable:
        skip_or_refuse(found, len(names), skip=False)

    def work(pixels: np.ndarray) -> np.ndarray:
        with in_turn(model.device):
            return model.head(extract(model, torch.from_numpy(pixels), precision)).cpu().numpy()

    keep_freed_memory()
    model.eval().backbone.to(memory_format=torch.channels_last)
    ids = own_share(np.sort(new[np.unique(hashes[new], return_index=True)[1]]))
    catalog = Catalog(folder.name, names, paths)
    for batch, embeddings in map_pixels(work, catalog, ids, model.config, "Indexing", problems):
        journal.put(hashes[batch], embeddings)
        progress(done := done + len(batch))
    found = everyones_problems()
    bad = np.isin(hashes, hashes[list(found)])
    copies = {
        id: f"{paths[id]} is a copy of an unreadable file." for id in np.flatnonzero(bad).tolist()
    }
    skip_or_refuse(copies | found, len(names), skip_unreadable)
    return ~bad


def _taught(path: Path) -> dict[str, Any]:
    """What the user gave the index at this path, and could not be built again."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return {key: each for key, each in store.read_manifest(path).items() if key in TAUGHT}
    return {"aspects": {}}


def _first_manifest(path: Path, model: AspectCTMModel) -> dict[str, Any]:
    """An index with no pictures yet. It keeps what the user taught the one that it replaces."""
    folder = store.new_name("model")
    published = save_copy(model, path / folder)
    own = {"model": folder, "published": published, "image_size": model.config.image_size}
    return own | {"segments": []} | _taught(path)


@torch.no_grad()
def _append(
    path: Path,
    segments: list[dict[str, str]],
    files: pa.Table,
    lacking: np.ndarray,
    old: Files | None,
    journal: FeatureCache,
    model: AspectCTMModel,
) -> dict[str, Any]:
    """Write the new embeddings as one more segment, and the list of files."""
    hashes, known = files["hash"].to_numpy(), old.hashes if old else np.zeros(0, np.int64)
    if len(new := pd.unique(hashes[lacking])):
        shape = tuple(model.head(blank_features(model)).shape[1:])
        dtype = old.segments[0].dtype if old else store.row_type(shape)
        added = store.write_segment(path, new, map(journal.get, new.tolist()), shape, dtype)
        segments, known = store.merged(path, [*segments, added]), np.concatenate([known, new])
    rows, name = store.last_rows(known, hashes), store.new_name("files", ".parquet")
    pq.write_table(files.append_column("row", [rows]), path / name)
    return {"segments": segments, "files": name}
