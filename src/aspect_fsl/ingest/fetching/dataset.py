"""The rows of a `datasets.Dataset`. It is read part by part, and its pictures one by one."""

import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from aspect_fsl.data.dataset_columns import Split, splits_of
from aspect_fsl.data.folders import evened
from aspect_fsl.data.headings import heading_of
from aspect_fsl.data.split_names import SPLIT_COLUMN
from aspect_fsl.data.text import as_text
from aspect_fsl.data.zipped import ZIPPED, unzipped
from aspect_fsl.ingest.build import Build
from aspect_fsl.ingest.encoder import ANEW
from aspect_fsl.ingest.fetching.addresses import as_relative, name_of
from aspect_fsl.ingest.fetching.feed import spelt_alike
from aspect_fsl.ingest.fetching.ledger import Ledger, Listed
from aspect_fsl.ingest.fetching.source import Fetch, Fetched, Source, Unfetched
from aspect_fsl.ingest.fetching.url_secrets import without_secrets
from aspect_fsl.ingest.survey import stamp_of
from aspect_fsl.ingest.table import ReadTable, as_read, settings_before
from aspect_fsl.ingest.table_ids import ID_COLUMN
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold
from aspect_fsl.stores.base import View
from aspect_fsl.stores.settings import DATASET, DATASET_OF, digest

REMOTE = re.compile(r"\w\w+://")


class DatasetRows(Source):
    """A picture's address is its split's place and its row."""

    may_shrink = True

    def __init__(self, dataset: object) -> None:
        self._splits, self._given_column = splits_of(dataset)
        self._images, self._folder = list[str](), ""

    def title(self, build: Build) -> str:
        return DATASET_OF + self._folder if self._folder else DATASET

    def list(self, build: Build, old: View | None, ledger: Ledger) -> ReadTable:
        if not (old is None or old.settings.is_of_dataset or build.overwrite):
            raise InputError(f"The index {old.title} is of {old.source}; {ANEW}.")
        settings, read = settings_before(old, build.encoding, build.decimal), None
        wanted, spellings = self._given_column or build.file_column, dict[str, dict[str, str]]()
        self._images = [each.image_column(wanted, settings.file_column) for each in self._splits]
        self._folder, headings = self._shared_folder(old), self._headings()
        for place, split in enumerate(self._splits):
            start = 0
            for part in split.parts():
                rows = _cells(split, part, headings)
                rows = spelt_alike(evened(rows, exact=[ID_COLUMN]), spellings, ID_COLUMN)
                rows.attrs = {"headings": headings}
                read = as_read(rows, None, settings, build.multiple, old, suggests=read is None)
                cells = rows.set_index("file_name").to_numpy(object).tolist()
                named = zip(self._listed(place, part, start, headings), cells, strict=True)
                ledger.add(each._replace(cells=row) for each, row in named)
                start += len(part)
        assert read is not None
        return replace(read, settings=replace(read.settings, file_column=self._images[0]))

    def _headings(self) -> dict[str, str]:
        """Of all splits, by their folded names."""
        found: dict[str, str] = {}
        for heading in (each for split in self._splits for each in split.headings):
            if (other := found.setdefault(fold(heading), heading)) != heading:
                raise InputError(f"The Dataset has the columns {other} and {heading}; rename one.")
        if left_out := dict.fromkeys(e for split in self._splits for e in split.left_out):
            warnings.warn(
                f"The index leaves out the Dataset's columns {', '.join(left_out)}, which hold no "
                "texts, numbers or labels to filter by.",
                stacklevel=2,
            )
        return found | (
            {SPLIT_COLUMN: found.get(SPLIT_COLUMN, SPLIT_COLUMN)} if self._splits[0].name else {}
        )

    def _shared_folder(self, old: View | None) -> str:
        """The deepest that has all files, or else the index's own, so that a filter renames none."""
        folders = {
            os.path.dirname(file)
            for split, image in zip(self._splits, self._images, strict=True)
            for part in split.parts()
            for path, is_embedded in split.paths(part, image)
            if (file := _file(path, is_embedded))
        }
        # There may be none, or Windows' drives may differ.
        with suppress(ValueError):
            shared = os.path.commonpath(sorted(folders))
            is_within = old is not None and Path(shared).is_relative_to(old.settings.place)
            return str(old.settings.place) if old is not None and is_within else shared
        return ""

    def _listed(
        self, place: int, part: pa.Table, start: int, headings: dict[str, str]
    ) -> Iterator[Listed]:
        split = self._splits[place]
        cells = split.values(part, headings.get("file_name", ""))
        pairs = zip(cells, split.paths(part, self._images[place]), strict=True)
        for row, (cell, (path, is_embedded)) in enumerate(pairs, start):
            number, stamp = as_relative(f"{split.name} row {row}".lstrip()), ""
            if (file := _file(path, is_embedded)) and not is_embedded:
                with suppress(OSError, ValueError):
                    # In the next run, another file may have this name.
                    stamp = digest(file, stamp_of(file))
            own = file.removeprefix(self._folder) if file else path
            name = _name(cell if isinstance(cell, str) else as_text(cell)) or _name(own) or number
            yield Listed(name, f"{place} {row}", stamp, number)

    def fetcher(self, connections: int, stopped: threading.Event) -> Fetch:
        def fetch(address: str, _: str) -> Fetched:
            place, row = map(int, address.split())
            return Fetched(_content(self._splits[place].picture(row, self._images[place])))

        return fetch


def _cells(split: Split, part: pa.Table, headings: dict[str, str]) -> pd.DataFrame:
    """`file_name` only keeps their order."""
    cells = {key: split.cells(part, each) for key, each in headings.items() if key != "file_name"}
    cells = {key: list(map(without_secrets, each)) for key, each in cells.items()}
    if split.name and not heading_of(split.headings, SPLIT_COLUMN):
        cells[SPLIT_COLUMN] = [as_text(split.name)] * len(part)
    return pd.DataFrame({**cells, "file_name": range(len(part))}, dtype=object)


def _file(path: str, is_embedded: bool) -> str:
    """Where it lies or lay on this machine. Beside embedded bytes, a relative path is only a name."""
    is_file = path and not REMOTE.match(path) and (os.path.isabs(path) or not is_embedded)
    return os.path.abspath(path) if is_file else ""


def _name(text: str) -> str:
    """A URL's user and query may be secrets."""
    if zipped := ZIPPED.fullmatch(text):
        return as_relative(zipped["name"])
    return (name_of(text) or "") if REMOTE.match(text) else as_relative(text.strip())


def _content(picture: bytes | str) -> bytes:
    """A picture that fails is gone, since the index's own of that name may be another."""
    if isinstance(picture, bytes):
        return picture
    if not picture:
        raise Unfetched("its cell in the Dataset holds no picture", is_gone=True)
    if REMOTE.match(picture) and not ZIPPED.fullmatch(picture):
        cause = "its path is a URL, which is not opened; embed the pictures, or give a feed"
        raise Unfetched(cause, is_gone=True)
    try:
        zipped = ZIPPED.fullmatch(picture)
        return unzipped(zipped) if zipped else Path(picture).read_bytes()
    except InputError as error:
        raise Unfetched(str(error).removesuffix("."), is_gone=True) from None
    except (OSError, ValueError) as error:
        raise Unfetched(f"{getattr(error, 'strerror', error)} ({picture})", is_gone=True) from None
