"""Open whatever a user names as data."""

import json
import os
from pathlib import Path
from typing import TypeAlias

import datasets

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.checks import readable
from aspect_fsl.data.folders import read_folder
from aspect_fsl.data.hf_datasets import read_dataset
from aspect_fsl.data.joining import TableFile
from aspect_fsl.data.shards import download, image_shards, read_shards
from aspect_fsl.data.splits import check_splits
from aspect_fsl.encoding.cache import cache_folder
from aspect_fsl.encoding.devices import from_every_process, is_main_process
from aspect_fsl.generator.collections import GENERATED, generated
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.loading import could_be_repository
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.shapes.builder import NAME
from aspect_fsl.shapes.dataset import TRAINING_CONFIG, is_shapes, read_shapes, write_shapes
from aspect_fsl.storage import write_text

# Where a run's data lies on this machine. It is no part of the checkpoint, and is never pushed.
DATA_NOTE, TABLE_NOTE = ".data-path", ".table-path"

Data: TypeAlias = str | os.PathLike[str] | datasets.Dataset | datasets.DatasetDict | Catalog


def is_generated(data: Data) -> bool:
    """Whether it names pictures that are drawn to order. A folder of that name comes first."""
    return isinstance(data, str) and data in GENERATED and not os.path.exists(data)


def open_catalog(
    data: Data, encoding: str = "utf-8", config: str | None = None, table: TableFile | None = None
) -> Catalog:
    """A folder, a `datasets` object or a data set on the Hub. A missing `aspect-shapes` is built."""
    if table:
        if not isinstance(data, str | os.PathLike) or is_generated(data):
            raise InputError("--table describes the pictures of a folder; name one as DATA.")
        return read_folder(_local_folder(data), encoding, table)
    if isinstance(data, str | os.PathLike) and not is_generated(data):
        data = _local_folder(data)
        if is_shapes(data):
            return read_shapes(data, config or TRAINING_CONFIG)
    if config:
        raise InputError("--config applies to the shapes data set alone; drop it.")
    if isinstance(data, Catalog):
        return data
    if isinstance(data, datasets.Dataset | datasets.DatasetDict):
        first = data if isinstance(data, datasets.Dataset) else next(iter(data.values()))
        return read_dataset(data, first.info.dataset_name or "dataset", trust_paths=True)
    if isinstance(data, str):
        return generated(data)
    if not isinstance(data, Path):
        raise InputError(
            f"Cannot read a {type(data).__name__}; give a folder or a datasets.Dataset."
        )
    if shards := image_shards(data):
        return read_shards(data, shards, cache_folder() / "shards")
    return read_folder(data, encoding)


def _local_folder(data: str | os.PathLike[str]) -> Path:
    folder = Path(data)
    if folder == Path(NAME) and any(from_every_process(not folder.exists())):
        if is_main_process():
            write_shapes(folder)
        from_every_process(None)
    if isinstance(data, str) and could_be_repository(data):
        return download(data, cache_folder() / "datasets" / data)
    return folder


def open_checked(
    data: Data,
    encoding: str = "utf-8",
    skip_unreadable: bool = False,
    config: str | None = None,
    table: TableFile | None = None,
) -> Catalog:
    """`open_catalog`, with a user's images tried first so that a bad one costs no long job."""
    catalog = open_catalog(data, encoding, config, table)
    check_splits(catalog)
    return catalog if catalog.episodes or catalog is data else readable(catalog, skip_unreadable)


def note_data(run: Path, data: Data, table: TableFile | None) -> None:
    if table:
        write_text(run / TABLE_NOTE, json.dumps([os.path.abspath(table.path), table.file_column]))
    else:
        (run / TABLE_NOTE).unlink(missing_ok=True)
    if isinstance(data, str | os.PathLike):
        write_text(
            run / DATA_NOTE, os.path.abspath(data) if os.path.exists(data) else os.fspath(data)
        )
    else:
        (run / DATA_NOTE).unlink(missing_ok=True)


def training_data(model: AspectCTMModel) -> str:
    """The data that a model was trained on, if it can be found from here."""
    note = Path(str(model.name_or_path), DATA_NOTE)
    noted = note.read_text("utf-8", "surrogateescape") if note.is_file() else ""
    if os.path.exists(noted) or could_be_repository(noted):
        return noted
    provenance = model.config.provenance or {}
    name = provenance.get("data", NAME)
    if name != NAME and provenance.get("supervision") != "generated":
        raise InputError(
            f"The model was trained on {name}, which is not found here; name a DATA folder."
        )
    return name


def training_table(model: AspectCTMModel) -> TableFile | None:
    note = Path(str(model.name_or_path), TABLE_NOTE)
    return TableFile.given(*json.loads(note.read_bytes())) if note.is_file() else None
