"""Read a data set of parquet shards from a folder, or fetch any data set from the Hub."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import list_repo_files, snapshot_download

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.hf_datasets import read_dataset
from aspect_fsl.data.listing import is_metadata, list_folder
from aspect_fsl.model.errors import InputError


def image_shards(folder: Path) -> list[Path]:
    """The parquet files that hold a folder's pictures. An image folder has none."""
    found = list_folder(folder)
    files = [folder / name for name in found.others if name.endswith(".parquet")]
    if any(is_metadata(name) for name in found.others if "/" not in name):
        return []
    # With no picture anywhere, reading them all names the fault.
    return list(filter(_holds_images, files)) or ([] if found.images else files)


def _holds_images(file: Path) -> bool:
    try:
        kinds = pq.read_schema(file).types
    except (pa.ArrowException, OSError):
        return False
    return any(pa.types.is_struct(kind) and "bytes" in kind.names for kind in kinds)


def read_shards(folder: Path, shards: list[Path], cache: Path) -> Catalog:
    """`datasets` keys its cache by names, so each state of the files gets a cache of its own."""
    stamps = [
        (str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        for file in shards
        for status in [file.stat()]
    ]
    own = cache / _digest(folder.resolve()) / _digest(stamps)
    for stale in set(own.parent.glob("*")) - {own}:
        shutil.rmtree(stale, ignore_errors=True)
    wanted = {file.resolve() for file in shards}
    list_folder(folder).report(
        folder, lambda name: (folder / name).resolve() in wanted or name == "README.md"
    )
    try:
        builder = datasets.load_dataset_builder(str(folder.resolve()), cache_dir=str(own))
        files = {
            str(split): kept
            for split, names in builder.config.data_files.items()
            if (kept := [name for name in names if Path(name).resolve() in wanted])
        }
        # One by one, or each would be read by the first one's columns and class labels.
        data = datasets.DatasetDict(
            (split, _loaded(names, builder.info.features, own))
            for split, names in (files or {"train": list(map(str, shards))}).items()
        )
    except (ValueError, OSError, datasets.exceptions.DatasetsError) as error:
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise InputError(
            f"Cannot read {folder} ({cause}); load it in Python and pass the Dataset."
        ) from error
    return read_dataset(data, folder.resolve().name, trust_paths=False)


def _loaded(files: list[str], features: datasets.Features | None, cache: Path) -> datasets.Dataset:
    return datasets.load_dataset(
        "parquet", data_files=files, features=features, cache_dir=str(cache), split="train"
    )


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def download(name: str, target: Path) -> Path:
    """As real files and not links into a cache, so that a table's paths can be held inside the folder."""
    try:
        snapshot_download(name, repo_type="dataset", local_dir=target)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name} is no folder here, and no data set that the Hub gives ({type(error).__name__}); "
            "check the name, the connection and your token."
        ) from error
    # A download keeps what the Hub has since deleted. Offline, the last one stands.
    with suppress(Exception):
        found = list_folder(target)
        for gone in {*found.images, *found.others} - set(
            list_repo_files(name, repo_type="dataset")
        ):
            (target / gone).unlink()
    return target
