"""A product with several pictures: each gets its row."""

import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from aspect_fsl.data.cells import BETWEEN
from aspect_fsl.data.listing import some

THING = "(product|item|item group|article|parent|model|style|listing)"
NAME = "(handle|slug|id|sku|code|number|no|nr|ref|name|title)"
# The heading of a column that says which product a row is of.
PRODUCT = re.compile(rf"(({THING}|url) ?)?{NAME}|product|item|article|parent|ean|gtin|upc|asin")
# Of those, the ones that all variants of a product share.
GROUP = re.compile(r"(url |product )?handle|item group( id)?|parent( id| sku)?")
PARENT = re.compile(r"parent( id| sku)?")
# A further row gets neither another variant's cells nor another picture's. Shopify's newer headings no
# longer start with "Variant".
OF_A_VARIANT = re.compile(
    r"variant|option\d value|sku|barcode|(unit |compare at )?price|cost per|inventory|weight"
)
OF_A_PICTURE = re.compile(r"\b(image|alt)\b")


def in_words(heading: str) -> str:
    """Google's attributes are also written as `g:item_group_id`, or as `Item group ID [item_group_id]`."""
    return re.sub(r"[_.-]", " ", re.sub(r"^g:|.*\[(?=\w+\]$)|\]$", "", heading)).strip()


def heading_like(pattern: re.Pattern[str], headings: Iterable[str]) -> str | None:
    return next((each for each in headings if pattern.fullmatch(in_words(each))), None)


def has_parents(headings: list[str]) -> bool:
    """Whether a row may name another as the product that it is a variation of."""
    return bool(heading_like(PARENT, headings) and {"id", "sku"} & set(headings))


def listed(cells: Iterable[str]) -> str:
    """The distinct ones as one cell."""
    return BETWEEN.join(filter(None, dict.fromkeys(cells)))


def names_product(heading: str) -> bool:
    return bool(PRODUCT.fullmatch(in_words(heading)) or GROUP.fullmatch(in_words(heading)))


def with_products_rows(path: Path, cells: pd.DataFrame, file_column: str) -> pd.DataFrame:
    """Shops list a product's further pictures in rows that hold little else. They get its other cells.

    Such a table has a column that every product fills in its first row, and in no other.
    """
    for key in (each for each in cells if PRODUCT.fullmatch(in_words(each))):
        keys = cells[key]
        several = cells[(keys != "") & keys.duplicated(keep=False)].drop(columns=file_column)
        # Each row of a Google feed is whole.
        if key == file_column or several.empty or in_words(key).startswith("item group"):
            continue
        is_later = several[key].duplicated()
        firsts, later = several[~is_later], several[is_later]
        if ((firsts != "").all() & (later == "").all()).any():
            own = firsts.set_index(key, drop=False).loc[later[key]].set_axis(later.index)
            variants = [each for each in later if each != key and OF_A_VARIANT.match(each)]
            has_variants = (later[variants] != "").any(axis=1).groupby(later[key]).transform("any")
            own.loc[has_variants, variants] = ""
            own[[each for each in later if OF_A_PICTURE.search(in_words(each))]] = ""
            cells = cells.copy()
            cells.loc[later.index, later.columns] = later.where(later != "", own)
            warnings.warn(
                f"In {path}, {len(later):,} rows go on with the {cells.attrs['headings'][key]} of an "
                "earlier one, and get its values in their empty cells.",
                stacklevel=2,
            )
            break
    return cells


def one_for_each_picture(
    cells: pd.DataFrame, written: pd.Series, parts: Callable[[str], list[str]]
) -> tuple[pd.DataFrame, pd.Series]:
    """Each row once for each picture that it names, and what names that. A line may then repeat."""
    named = pd.Series(list(map(parts, written)), dtype=object).explode()
    rows = cells.iloc[named.index]
    return rows, named.astype(object).set_axis(rows.index)


def with_variants_joined(path: Path, rows: pd.DataFrame, file_column: str) -> pd.DataFrame:
    """The sizes of a product may share a picture. It gets one row, with a list wherever theirs differ."""
    key = heading_like(GROUP, rows.columns.drop(file_column))
    if key is None:
        return rows
    is_variant = (rows[key] != "").to_numpy() & rows.duplicated(
        [key, "file_name"], keep=False
    ).to_numpy()
    if not is_variant.any():
        return rows
    cells, firsts = rows.to_numpy(object, copy=True), dict[tuple[str, str], list[int]]()
    for place in np.flatnonzero(is_variant).tolist():
        firsts.setdefault((rows[key].iloc[place], rows["file_name"].iloc[place]), []).append(place)
    kept = ~is_variant
    for places in firsts.values():
        cells[places[0]] = list(map(listed, cells[places].T))
        kept[places[0]] = True
    warnings.warn(
        f"In {path}, {len(firsts):,} pictures are shared by variants of one {key}, and get the values of "
        "them all.",
        stacklevel=2,
    )
    joined = pd.DataFrame(cells[kept], rows.index[kept], rows.columns, dtype=object)
    joined.attrs = rows.attrs
    return joined


def without_shared(path: Path, rows: pd.DataFrame) -> pd.DataFrame:
    """A picture that several products show among theirs, such as a size chart, gets the first's row."""
    is_one_of_many = pd.Series(rows.index.duplicated(keep=False))
    if key := heading_like(GROUP, rows):
        is_one_of_many |= ((rows[key] != "") & rows[key].duplicated(keep=False)).to_numpy()
    names = rows["file_name"].reset_index(drop=True)
    again = (names.duplicated() & is_one_of_many.groupby(names).transform("any")).to_numpy()
    if len(shared := rows["file_name"][again & ~rows.duplicated().to_numpy()]):
        warnings.warn(
            f"In {path}, {shared.nunique():,} pictures are among those of several rows ({some(shared)}), "
            "and get the first.",
            stacklevel=2,
        )
    return rows[~again]
