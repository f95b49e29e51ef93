"""A table whose cells hold the pictures' URLs. It is read part by part."""

import re
import threading
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from aspect_fsl.data import joining
from aspect_fsl.data.cells import BETWEEN, written_list
from aspect_fsl.data.finder import NAMED, Finder
from aspect_fsl.data.folders import evened
from aspect_fsl.data.listing import is_image, some
from aspect_fsl.data.products import one_for_each_picture, with_variants_joined
from aspect_fsl.data.sheets import DELIMITERS
from aspect_fsl.data.shop_exports import gallery_column, with_products_cells
from aspect_fsl.data.tables import Table, table_in_parts
from aspect_fsl.data.text import as_text
from aspect_fsl.ingest.build import Build
from aspect_fsl.ingest.fetching import addresses, url_secrets
from aspect_fsl.ingest.fetching.addresses import HTTP, name_of, variant_of
from aspect_fsl.ingest.fetching.cut_off import checked_ending
from aspect_fsl.ingest.fetching.ledger import Ledger, Listed
from aspect_fsl.ingest.fetching.source import Fetch, Source
from aspect_fsl.ingest.fetching.web import Web
from aspect_fsl.ingest.table import ReadTable, as_read, settings_before
from aspect_fsl.model.errors import InputError, check_names
from aspect_fsl.model.spelling import fold
from aspect_fsl.stores.base import View

# A URL may hold commas and spaces itself.
BEFORE_NEXT = re.compile(r"[\s,;|]+(?=\w+://)|[ ,;|]*\n\s*")
# Of a column, so many values keep their spelling from part to part.
MOST_SPELLINGS = 10_000
# What a column `file_name` is called, since URLs name the pictures.
OWN_NAME = "file_name in the feed"


@dataclass(frozen=True)
class Feed(Source):
    path: Path
    private_hosts: bool = False
    has_hosts = True

    def fetcher(self, connections: int, stopped: threading.Event) -> Fetch:
        return Web(connections, stopped, self.private_hosts)

    def list(self, build: Build, old: View | None, ledger: Ledger) -> ReadTable:
        try:
            return _read(self.path, build, old, ledger)
        except InputError as error:
            raise InputError(url_secrets.without_queries(str(error))) from None


def _read(path: Path, build: Build, old: View | None, ledger: Ledger) -> ReadTable:
    settings, read, column = settings_before(old, build.encoding, build.decimal), None, None
    spellings, empty, lines, last = dict[str, dict[str, str]](), 0, list[object](), None
    if is_image(path.name):
        raise InputError(f"{path} is one picture; give its folder.")
    for table in table_in_parts(path, _is_header, settings.encoding):
        for note in table.notes:
            warnings.warn(url_secrets.without_queries(note), stacklevel=2)
        usual = settings.file_column or gallery_column(list(table.cells))
        column = column or _url_column(path, table, build.file_column, usual)
        table = with_products_cells(path, table, column, _urls)
        lacking = table.written.index[table.written[column] == ""]
        empty, lines = empty + len(lacking), [*lines, *lacking][:4]
        rows, pictures = _pictures(path, table, column)
        rows = spelt_alike(evened(rows, exact=[column]), spellings, column)
        read = as_read(rows, None, settings, build.multiple, old, suggests=read is None)
        assert read.rows is not None
        cells = read.rows.set_index("file_name")
        named = zip(cells.index, cells.to_numpy(object).tolist(), strict=True)
        ledger.add(pictures[key]._replace(cells=row) for key, row in named)
        last = (pictures[cells.index[-1]], cells.iloc[-1]) if len(cells) else last
    if read is None:
        raise InputError(
            f"{path} has no header row above rows with URLs. A feed is CSV, JSON, parquet or Excel. For "
            "pictures on this machine, give their folder, and the table with --table."
        )
    if empty:
        warnings.warn(f"{empty:,} rows of {path} have no URL: line {some(lines)}.", stacklevel=2)
    settings = checked_ending(path, read.settings, last, None if build.overwrite else old, ledger)
    return replace(read, settings=replace(settings, source=None))


def _is_header(cells: list[str], below: list[list[Any]]) -> bool:
    filled = list(filter(None, cells))
    if any("://" in each for each in filled) or not any("://" in as_text(row) for row in below):
        return False
    if len(filled) > 1:
        return joining.is_header(Finder([]), cells, below)
    is_list = all(len(row) == 1 for row in below) and HTTP.match(as_text(below[0]))
    return bool(is_list) and not any(each in filled[0] for each in DELIMITERS)


def _urls(cell: str) -> list[str]:
    parts = written_list(cell) or BEFORE_NEXT.split(cell)
    return list(dict.fromkeys(filter(None, (each.strip(" ;") for each in parts))))


def _url_column(path: Path, table: Table, wanted: str | None, before: str | None) -> str:
    """The one named, or the one from before, or the only one with URLs of pictures."""
    headings = {name: table.cells.attrs["headings"][name] for name in table.cells}
    firsts = {
        name: [_urls(each)[0] for each in cells[:1000] if _urls(each)]
        for name, cells in table.written.items()
    }

    def mostly(find: Any) -> list[str]:
        return [
            name for name, urls in firsts.items() if 2 * sum(map(bool, map(find, urls))) > len(urls)
        ]

    linking = mostly(HTTP.match)
    for name, heading in headings.items():
        if fold(wanted or before or "") in (name, fold(heading)):
            if firsts[name] and not any(map(HTTP.match, firsts[name])):
                others = ", ".join(headings[each] for each in linking)
                raise InputError(
                    f"In {path}, the column {heading} holds no URLs of http or https; name the "
                    f"pictures' with --file-column{f' ({others})' * bool(others)}."
                )
            return name
    check_names([wanted] if wanted else [], list(headings.values()), f"column of {path}")
    found = [name for name in mostly(NAMED.search) if name in linking] or linking
    if len(found) != 1:
        named = ", ".join(headings[name] for name in found)
        cause = (
            f"several columns hold URLs: {named}"
            if found
            else "no column holds URLs of http or https"
        )
        raise InputError(f"In {path}, {cause}; name the pictures' with --file-column.")
    return found[0]


def _pictures(path: Path, table: Table, column: str) -> tuple[pd.DataFrame, dict[str, Listed]]:
    """A row for each URL, with no secrets. Its `file_name` is the key of its picture."""
    urls = {cell: _urls(cell) for cell in set(table.written[column])}
    cells, headings = table.cells.copy(), table.cells.attrs["headings"]
    for name in cells:
        is_own = name == column
        shown = {e: _stored(urls[e]) for e in urls} if is_own else url_secrets.without_secrets
        cells[name] = (table.written if is_own else cells)[name].map(shown).astype(object)
    if column != "file_name" and "file_name" in cells:
        cells, headings = (
            cells.rename(columns={"file_name": OWN_NAME}),
            headings | {OWN_NAME: OWN_NAME},
        )
    has_urls = table.written[column].map(urls).map(bool).to_numpy(bool)
    written = table.written[column][has_urls]
    rows, named = one_for_each_picture(cells[has_urls], written, urls.__getitem__)
    keys, pictures = dict[tuple[str, str], str](), dict[str, Listed]()

    def key_of(line: object, url: str) -> str:
        name = name_of(url)
        new = (
            Listed(name, url, "", variant_of(url), str(line))
            if name
            else Listed(f"line {line}", "", line=str(line))
        )
        key = keys.setdefault((new.name, new.variant), f"{len(keys):09}")
        pictures.setdefault(key, new)
        return key

    rows = rows.assign(
        file_name=pd.Series([key_of(*e) for e in named.items()], rows.index, dtype=object)
    )
    rows = with_variants_joined(path, rows, column)
    rows.attrs = table.cells.attrs | {"file_column": column, "headings": headings}
    return rows, pictures


def _stored(urls: list[str]) -> str:
    return BETWEEN.join(as_text(addresses.stored_url(each)) for each in urls if name_of(each))


def spelt_alike(
    rows: pd.DataFrame, spellings: dict[str, dict[str, str]], column: str
) -> pd.DataFrame:
    """As in the parts before."""
    for name in rows.columns.difference(["file_name", column]):
        if (
            len(values := set(rows[name])) + len(own := spellings.setdefault(name, {}))
            <= MOST_SPELLINGS
        ):
            rows[name] = (
                rows[name].map({e: own.setdefault(fold(e), e) for e in values}).astype(object)
            )
    return rows
