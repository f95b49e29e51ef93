"""The exports of Shopify and WooCommerce, in which a row is a product or a variant and not a picture.

A picture gets the cells of the variants that name it as theirs. Any other is its product's.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from aspect_fsl.data import products
from aspect_fsl.data.cells import shown
from aspect_fsl.data.products import OF_A_PICTURE, OF_A_VARIANT, heading_like, in_words, listed
from aspect_fsl.data.tables import Table
from aspect_fsl.model.spelling import fold

# Shopify's headings, before and after it renamed them.
HANDLE, GALLERY, VARIANT_IMAGE = (
    re.compile(each)
    for each in ("(url )?handle", "image src|product image url", "variant image( url)?")
)
OPTION = re.compile(r"(option\d) value")
# A picture is as right for one size as for another, which does not hold for colours or styles.
SIZE = re.compile(r"\b(size|length|width|grösse|taille|talla|taglia|tamanho|maat)\b")
# Shopify's URLs end in the time of an upload, which two cells of one picture need not share.
VERSION = re.compile(r"\?v=\d+$")
ATTRIBUTE = re.compile(r"(attribute \d+) name")
Cells = dict[str, str]
Parts = Callable[[str], list[str]]


class Row(NamedTuple):
    """`pictures` is the cell that names them, as it is written."""

    line: Any
    cells: Cells
    pictures: str


def gallery_column(headings: Iterable[str]) -> str | None:
    """The one that lists all pictures, if these are the headings of a Shopify export."""
    return heading_like(GALLERY, headings) if heading_like(HANDLE, headings) else None


def with_products_cells(path: Path, table: Table, column: str, parts: Parts) -> Table:
    """Each row holds all that is known of the pictures in its `column`. A line may then repeat.

    Args:
        parts: From a cell to what names one picture each.
    """
    headings = list(table.cells)
    is_shopifys = column in (gallery_column(headings), heading_like(VARIANT_IMAGE, headings))
    if is_shopifys and heading_like(HANDLE, headings) and any(map(_is_variants, headings)):
        rows = list(_of_shopify(table, column, parts))
    elif products.has_parents(headings):
        rows = list(_of_woocommerce(table, column, parts))
    else:
        return replace(table, cells=products.with_products_rows(path, table.cells, column))
    lines, own, pictures = zip(*rows, strict=True)
    cells = pd.DataFrame(list(own), list(lines), headings, dtype=object)
    cells.attrs = table.cells.attrs
    written = cells.assign(**{column: pd.Series(pictures, cells.index, dtype=object)})
    return replace(table, cells=cells, written=written)


def _is_variants(heading: str) -> bool:
    return bool(OF_A_VARIANT.match(in_words(heading)))


def _rows(table: Table, column: str | None) -> list[Row]:
    pictures = table.written[column] if column else [""] * len(table.cells)
    cells: Any = table.cells.to_dict("records")
    return list(map(Row, table.cells.index, cells, pictures))


def _joined(variants: Sequence[Row]) -> Cells:
    return {name: listed(each.cells[name] for each in variants) for name in variants[0].cells}


def _pictures(
    product: Row, gallery: Sequence[Row], variants: Sequence[Row], column: str, parts: Parts
) -> Iterator[Row]:
    """One row for each picture of a product. Those of the `gallery` hold only what is a picture's own."""
    found: dict[str, tuple[Row, list[Row]]] = {}
    for is_variant, rows in enumerate([gallery, variants]):
        for row in rows:
            for picture in filter(None, parts(row.pictures)):
                first = Row(row.line, {} if is_variant else row.cells, picture)
                _, owners = found.setdefault(VERSION.sub("", picture), (first, []))
                owners += [row] * is_variant
    for (line, own, picture), owners in found.values():
        cells = _joined(owners) if owners else product.cells
        yield Row(line, cells | own | {column: picture}, picture)
    if not found:
        yield product._replace(pictures="")


def _of_shopify(table: Table, column: str, parts: Parts) -> Iterator[Row]:
    """A row holds the product's next variant and its next picture, which need not belong together."""
    headings, handle = list(table.cells), str(heading_like(HANDLE, table.cells))
    variant_image = heading_like(VARIANT_IMAGE, headings)
    of_variants = set(filter(_is_variants, headings))
    of_pictures = {e for e in headings if OF_A_PICTURE.search(in_words(e))} - of_variants
    by_handle: dict[Any, list[tuple[Row, str]]] = {}
    for row, other in zip(_rows(table, variant_image), table.written[column], strict=True):
        by_handle.setdefault(fold(row.cells[handle]) or row.line, []).append((row, other))
    for pairs in by_handle.values():
        # A spreadsheet may have sorted the rows.
        first = next((row for row, _ in pairs if row.cells.get("title")), pairs[0][0])
        rows = [row for row, _ in pairs if any(row.cells[e] for e in of_variants)] or [first]
        shared = {e: "" if e in of_variants else cell for e, cell in first.cells.items()}
        blank = dict.fromkeys(of_pictures, "")
        variants = [
            row._replace(cells={e: cell or shared[e] for e, cell in row.cells.items()} | blank)
            for row in rows
        ]
        gallery = [
            Row(row.line, {name: row.cells[name] for name in of_pictures}, pictures)
            for row, pictures in pairs
            if column != variant_image
        ]
        product = first._replace(cells=_of_any_variant(variants, variant_image))
        yield from _pictures(product, gallery, variants, column, parts)


def _of_any_variant(variants: Sequence[Row], variant_image: str | None) -> Cells:
    """The cells of a picture that may show any one of them. It is not said to have every colour."""
    cells = _joined(variants)
    for name in cells:
        option = OPTION.fullmatch(name)
        is_seen = option and not SIZE.search(fold(cells.get(f"{option[1]} name", "")))
        if name == variant_image or (is_seen and cells[name] != variants[0].cells[name]):
            cells[name] = ""
    return cells


def _of_woocommerce(table: Table, column: str, parts: Parts) -> Iterator[Row]:
    """A variation holds only what differs from its parent, which may stand anywhere."""
    rows, heading = _rows(table, column), str(heading_like(products.PARENT, table.cells))
    places = {
        prefix + _key(row.cells[name]): place
        for name, prefix in {"id": "id:", "sku": ""}.items()
        for place, row in enumerate(rows)
        if row.cells.get(name)
    }
    families: dict[int, list[Row]] = {}
    for place, row in enumerate(rows):
        named = _key(row.cells[heading])
        # Other tables have parents by number too, such as a tree of categories.
        is_variation = "variation" in fold(row.cells.get("type", ""))
        parent = places.get(named, places.get(f"id:{named}", place) if is_variation else place)
        if parent != place:
            families.setdefault(parent, []).append(_inherited(row, rows[parent].cells))
    lines = {row.line for family in families.values() for row in family}
    for place, row in enumerate(rows):
        if variations := families.get(place):
            # It has no price of its own, for one.
            theirs = _joined(variations)
            product = row._replace(cells={e: cell or theirs[e] for e, cell in row.cells.items()})
            yield from _pictures(product, [row._replace(cells={})], variations, column, parts)
        elif row.line not in lines:
            yield row


def _key(cell: str) -> str:
    """pandas writes the ids of a column with empty cells as 70.0."""
    return fold(shown(cell)).replace("id: ", "id:").removesuffix(".0")


def _inherited(variation: Row, parent: Cells) -> Row:
    """A variation numbers its attributes anew, since it lacks those that do not vary."""
    own = variation.cells
    slots = [found[1] for found in map(ATTRIBUTE.fullmatch, own) if found]
    values = {fold(own[f"{e} name"]): own.get(f"{e} value(s)", "") for e in slots}
    if set(values) - {""} <= {fold(parent[f"{each} name"]) for each in slots}:
        own = own | {name: "" for name in own if name.rpartition(" ")[0] in slots}
        own |= {f"{e} value(s)": values.get(fold(parent[f"{e} name"]), "") for e in slots}
    # That word is how its stock and its tax class say that they are the parent's.
    cells = {e: parent[e] if own[e] in ("", "parent") else own[e] for e in parent}
    return variation._replace(cells=cells)
