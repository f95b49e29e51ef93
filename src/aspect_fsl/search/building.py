"""Build an index, or bring one up to date.

The embeddings of a run that is killed wait in a journal for the next.
"""

import os
import re
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from aspect_fsl.data.catalog import Catalog, content_hash
from aspect_fsl.data.checks import skip_or_refuse
from aspect_fsl.data.joining import TableFile
from aspect_fsl.data.listing import is_index, list_folder, some
from aspect_fsl.features.cache import FeatureCache, open_store
from aspect_fsl.features.devices import (
    from_every_process,
    in_turn,
    is_main_process,
    keep_freed_memory,
    own_share,
    placed_model,
    resolve_precision,
    side_by_side,
)
from aspect_fsl.features.encoding import blank_features, extract, map_pixels, model_identity
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import check_header, was_misread
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.search.index import Index
from aspect_fsl.search.tabling import take_table
from aspect_fsl.storage import naming_write_faults, relative_path
from aspect_fsl.stores import files as store
from aspect_fsl.stores.embedded import FilesView
from aspect_fsl.stores.files import MANIFEST, OWN_FILES, Files
from aspect_fsl.stores.model_copy import save_copy

TAUGHT = ("aspects", "table")
FILES = pa.schema({"file_name": pa.binary(), "stamp": pa.string(), "hash": pa.int64()})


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
    folder, path = Path(folder), Path(output)
    listing = list_folder(folder)
    if not (names := listing.images):
        raise InputError(
            f"{folder} holds no images; check the path, and that its drive is mounted."
        )
    _refuse_foreign_files(path)
    taught = _taught(path)
    source = TableFile.given(table, file_column)
    taken = take_table(folder, listing, source, encoding, multiple, taught.get("table", {}))
    old = Files(path) if (path / MANIFEST).exists() and not overwrite else None
    encoder = (
        FilesView(old).load_model(device) if old and model is None else placed_model(model, device)
    )
    tower = encoder.config.tower
    precision = precision or (old.manifest["precision"] if old else "auto" if tower else "fp32")
    # A tower's index stays `auto`, so that a machine without bf16 can use it at full speed.
    precision = (
        precision if tower and precision == "auto" else resolve_precision(precision, encoder.device)
    )
    stored = old and (
        old.manifest.get("identity") or model_identity(FilesView(old).load_model(device), precision)
    )
    identity = stored if stored and model is None else model_identity(encoder, precision)
    if old:
        _refuse_other_source(old, identity != stored, precision, folder)
    path.mkdir(parents=True, exist_ok=True)
    with store.writing(path) if is_main_process() else nullcontext():
        old = old and Files(path)
        files = _survey(folder, names, old)
        new = _lacking(files, old, folder, encoder.config.background)
        with open_store(store.journal_path(path, identity)) as journal:
            readable = _encode(
                encoder, folder, names, files, new, journal, precision, skip_unreadable
            )
            files, new = files.filter(readable), new[readable]
            if is_main_process():
                _warn_of_absent(old, files)
                with naming_write_faults(path):
                    manifest = old.upgraded() if old else _first_manifest(path, encoder)
                    manifest |= _append(
                        path, manifest["segments"], files, new, old, journal, encoder
                    )
                    manifest |= {"old_reading": old.old_reading | {"checked": True}} if old else {}
                    manifest |= {"folder": relative_path(folder, path), "precision": precision}
                    store.commit(path, manifest | taken.written(path) | {"identity": identity})
        if is_main_process():
            store.drop_stale_files(path)
    from_every_process(None)
    index = Index(path, device=device)
    # Loading it again would take seconds. A caller's own model may yet change.
    if encoder is not model:
        with index._now() as now:
            now.memory.get("model", now.view.settings["model"], lambda: encoder)
    return index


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


def _survey(folder: Path, names: list[str], old: Files | None) -> pa.Table:
    """Each file's hash. A file whose size and times are as they were is not read again."""
    columns = old.files.select(["file_name", "stamp", "hash"]).to_pydict().values() if old else []
    before = {(name, stamp): hash for name, stamp, hash in zip(*columns, strict=True)}

    def surveyed(ids: np.ndarray) -> pa.Table:
        rows = []
        for name in (os.fsencode(names[id]) for id in ids):
            try:
                status = os.stat(path := folder / os.fsdecode(name))
                stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
                hash = before.get((name, stamp)) or content_hash(path)
            except (OSError, InputError):
                # Reading it as an image comes next, and names the cause.
                stamp, hash = "", 0
            rows.append({"file_name": name, "stamp": stamp, "hash": hash})
        return pa.Table.from_pylist(rows, FILES)

    own = list(side_by_side(surveyed, np.array_split(own_share(np.arange(len(names))), 64)))
    return pa.concat_tables(part for share in from_every_process(own) for part in share)


def _lacking(
    files: pa.Table, old: Files | None, folder: Path, background: Sequence[int]
) -> np.ndarray:
    """Which files the index has no embedding of, or one from a picture that version 1 misread."""
    if not old:
        return np.ones(len(files), bool)
    rows = store.last_rows(old.hashes, files["hash"].to_numpy())
    lacking, doubtful = rows < 0, (rows >= 0) & (rows < old.old_reading["rows"])
    if old.old_reading["checked"]:
        doubtful &= ~np.isin(rows, old.rows)
    for id in np.flatnonzero(doubtful):
        # What cannot be read now is named when it is decoded.
        lacking[id] = True
        with suppress(InputError):
            lacking[id] = was_misread(
                folder / os.fsdecode(files["file_name"][id].as_py()), background
            )
    return lacking


def _warn_of_absent(old: Files | None, files: pa.Table) -> None:
    if not old:
        return
    moved = np.isin(old.files["hash"].to_numpy(), files["hash"].to_numpy())
    gone = set(old.files["file_name"].filter(~moved).to_pylist()) - set(
        files["file_name"].to_pylist()
    )
    if gone:
        warnings.warn(
            f"{len(gone):,} pictures are gone ({some(map(os.fsdecode, sorted(gone)))}), and are no longer "
            "hits. If a drive is not mounted, index again when it is: their embeddings are kept.",
            stacklevel=3,
        )


def _encode(
    model: AspectCTMModel,
    folder: Path,
    names: list[str],
    files: pa.Table,
    lacking: np.ndarray,
    journal: FeatureCache,
    precision: str,
    skip_unreadable: bool,
) -> np.ndarray:
    """Embed what is lacking into the journal, copies once, and say which files could be read.

    A file that is cut short shows only when it is decoded. It is refused after the rest, which the
    journal keeps, since decoding everything twice would double the time for large photographs.
    """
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
