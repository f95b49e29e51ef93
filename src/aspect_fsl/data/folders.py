"""Read a folder of images, with or without a metadata table, into a catalog."""

import os
import warnings
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pandas as pd

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.cells import shown
from aspect_fsl.data.class_folders import folder_columns, with_folders_splits
from aspect_fsl.data.finder import ADDRESS, URL, Finder
from aspect_fsl.data.joining import TableFile, joined_table, suggest_table
from aspect_fsl.data.listing import Listing, is_metadata, list_folder, some
from aspect_fsl.data.products import (
    one_for_each_picture,
    with_products_rows,
    with_variants_joined,
    without_shared,
)
from aspect_fsl.data.tables import NoSuchColumn, as_shown, read_table
from aspect_fsl.data.text import valid
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold


def read_folder(folder: Path, encoding: str = "utf-8", source: TableFile | None = None) -> Catalog:
    """The images that the table lists, in the order of their names.

    Without a table it is every image, and its folders give each one's `label` and `split`.
    """
    found, name = list_folder(folder), valid(folder.resolve().name)
    table = folder_table(folder, found, encoding, source)
    if table is None:
        if not found.images:
            raise found.no_images(folder)
        file_names, table = found.images, folder_columns(found.images)
    else:
        file_names = table.pop("file_name").tolist()
        table = as_shown(table.drop(columns=table.attrs.get("file_column", []), errors="ignore"))
        table = with_folders_splits(table, file_names)
    return Catalog(name, file_names, [folder / each for each in file_names], table)


def folder_table(
    folder: Path, found: Listing, encoding: str, source: TableFile | None
) -> pd.DataFrame | None:
    """The table that is given, or else the folder's own. It says what the folder holds besides."""
    used = source and os.path.realpath(source.path)
    found.report(folder, lambda name: is_metadata(name) or os.path.realpath(folder / name) == used)
    if source and not found.images:
        raise found.no_images(folder)
    table = (
        joined_table(source, found.images, encoding)
        if source
        else _read_metadata(folder, found, encoding)
    )
    if table is None:
        suggest_table(folder, found.others)
        return None
    warn_of_unlisted(found.images, table)
    return evened(table)


def warn_of_unlisted(images: list[str], table: pd.DataFrame) -> None:
    if unlisted := sorted(set(images) - set(table["file_name"])):
        warnings.warn(
            f"{len(unlisted):,} pictures have no row in the table: {some(unlisted)}.", stacklevel=2
        )


def unlisted_images(folder: Path, catalog: Catalog) -> list[str]:
    return sorted(set(list_folder(folder).images) - set(catalog.file_names))


def one_spelling(table: pd.DataFrame, exact: Sequence[str] = ()) -> pd.DataFrame:
    """Give values that differ only in case their commonest spelling."""
    table = table.copy()
    for name in table.columns.difference(["file_name", *exact]):
        counts = table[name].value_counts().sort_index().sort_values(kind="stable")
        spelling = {fold(value): value for value in counts.index}
        table[name] = table[name].map({value: spelling[fold(value)] for value in counts.index})
    return table


def _metadata_file(folder: Path) -> Path | None:
    found = sorted(path for path in folder.iterdir() if is_metadata(path.name))
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}; keep one.")
    return found[0] if found else None


def _with_tables(found: Listing) -> list[PurePosixPath]:
    """The topmost subfolders that hold a table, and pictures below it."""
    tables = {path.parent for path in map(PurePosixPath, found.others) if is_metadata(path.name)}
    folders = {PurePosixPath(each) for each in {name.rpartition("/")[0] for name in found.images}}
    above = {each for folder in folders for each in (folder, *folder.parents)}
    return sorted(each for each in tables & above if tables.isdisjoint(each.parents))


def _read_metadata(folder: Path, found: Listing, encoding: str) -> pd.DataFrame | None:
    """The folder's own table, or else those of its subfolders, whose names become `split`."""
    own, present = _metadata_file(folder), found.images
    paths = [own] if own else [_metadata_file(folder / name) for name in _with_tables(found)]
    locate = _Locator(folder, present)
    parts = []
    for path in filter(None, paths):
        try:
            part = read_table(path, "file_name", encoding, marked=True)
        except NoSuchColumn:
            if not (own and present):
                raise
            return joined_table(TableFile(path), present, encoding)
        part = with_products_rows(path, part, "file_name")
        part, named = one_for_each_picture(part, part["file_name"], partial(locate.parts, path))
        names = [locate(path, line, cell) for line, cell in named.items()]
        part = part.assign(file_name=pd.Series(names, part.index, dtype=object))
        part = _without_repeats(
            path, without_shared(path, with_variants_joined(path, part, "file_name"))
        )
        parts.append(part if own or "split" in part else part.assign(split=path.parent.name))
    if not parts:
        return None
    table = pd.concat(parts).fillna("")
    table.attrs = parts[0].attrs
    return table


def evened(as_written: pd.DataFrame, exact: Sequence[str] = ()) -> pd.DataFrame:
    table = one_spelling(as_written, exact)
    for name in table.columns[(table != as_written).any()]:
        pairs = zip(map(shown, as_written[name]), map(shown, table[name]), strict=True)
        if pair := next((f"{old!r} and {new!r}" for old, new in pairs if old != new), None):
            warnings.warn(
                f"In {name}, values that differ only in case are one, such as {pair}.", stacklevel=2
            )
    for name in table.columns.difference(["file_name"]):
        values = set(table[name]) - {""}
        if twins := sorted(each for each in values if each[-1] in ".,;" and each[:-1] in values):
            pair = f"{twins[0]!r} and {twins[0][:-1]!r}"
            warnings.warn(f"In {name}, {pair} count as two values.", stacklevel=2)
    return table.sort_values("file_name", kind="stable").reset_index(drop=True)


def _without_repeats(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    table = table[~one_spelling(table).duplicated()]
    again = table["file_name"][table["file_name"].duplicated()]
    if len(again):
        raise InputError(
            f"{path}, line {again.index[0]}: {again.iloc[0]} is listed again with other values; "
            "keep one row."
        )
    return table


class _Locator:
    """Turns a `file_name` cell into a path relative to the folder, and never one outside it."""

    def __init__(self, folder: Path, present: list[str]) -> None:
        self.find = cache(lambda: Finder(present))
        self.folder, self.root = folder, folder.resolve()
        self.present = set(present)
        # Tables made on Windows and macOS may spell a name in another case or Unicode form.
        self.spellings = {fold(name): name for name in present}

    def _name(self, table: Path, cell: str) -> str:
        prefix = table.parent.relative_to(self.folder).as_posix()
        name = PurePosixPath(prefix, cell.replace("\\", "/")).as_posix()
        return name if name in self.present else self.spellings.get(fold(name), name)

    def parts(self, table: Path, cell: str) -> list[str]:
        return [cell] if self._name(table, cell) in self.present else self.find().parts(cell)

    def __call__(self, table: Path, line: int, cell: str) -> str:
        if not cell or "\0" in cell:
            raise InputError(f"{table}, line {line}: no file_name; fill it in or remove the row.")
        name = self._name(table, cell)
        if name not in self.present and (address := ADDRESS.fullmatch(cell)):
            found = self.find()(cell) if URL.match(cell) else []
            decoded = found[0] if len(found) == 1 else self._name(table, unquote(address[1]))
            name = decoded if decoded in self.present else name
        # A linked subfolder is part of the folder. A link to one file elsewhere is not.
        if name in self.present and not (self.folder / name).is_symlink():
            return name
        target = Path(os.path.realpath(self.folder / name))
        if not target.is_relative_to(self.root):
            raise InputError(
                f"{table}, line {line}: {cell} lies outside {self.folder}; move the image into it."
            )
        if name in self.present:
            return name
        # A bare name, an id, or a URL that fits several.
        is_path = ("/" in cell and not URL.match(cell)) or os.path.lexists(target)
        found = [] if is_path else self.find()(cell)
        if len(found) > 1:
            raise InputError(
                f"{table}, line {line}: {cell} fits {len(found)} pictures ({some(found)}); write its path."
            )
        return found[0] if found else target.relative_to(self.root).as_posix()
