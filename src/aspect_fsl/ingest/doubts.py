"""What a table may mean in another way than it is read. The user is told, with the flag that says so."""

import re
import warnings
from collections import Counter

import pandas as pd

from aspect_fsl.data.cells import BETWEEN, shown, values_in
from aspect_fsl.data.listing import Listing, some
from aspect_fsl.data.numbers import as_number, as_numbers

# A comma between digits is a number's.
SEVERAL = re.compile(r"[;|]|,\D|\D,|^\[.+\]$")
LONGEST_LIST = 200
GROUP = re.compile(r"\d[.,]\d{3}(?!\d)")


def warn_of_missing(rows: pd.DataFrame, listing: Listing) -> None:
    if lost := sorted(set(rows["file_name"]) - set(listing.images)):
        warnings.warn(
            f"{len(lost):,} rows of the table have no picture: {some(lost)}.", stacklevel=4
        )


def suggest_decimal(heading: str, cells: set[str], mark: str) -> None:
    doubtful = sorted(e for e in cells if not mark and GROUP.search(e) and len(as_number(e)) > 1)
    if doubtful and as_numbers(pd.Series([doubtful[0], *cells], dtype=object)).isna()[0]:
        warnings.warn(
            f"In {heading}, {shown(doubtful[0])!r} is an ambiguous number; to filter by it, index with "
            "--decimal point or --decimal comma.",
            stacklevel=4,
        )


def suggest_multiple(heading: str, cells: set[str]) -> None:
    """If short cells have parts in common, a filter on one of those would miss them."""
    short = (each for each in cells if len(each) <= LONGEST_LIST and BETWEEN not in each)
    several = {each: values_in(each, True) for each in sorted(filter(SEVERAL.search, short))}
    counts = Counter(value for values in several.values() for value in values)
    lists = [
        cell
        for cell, values in several.items()
        if any(each in cells for each in values)
        or min(map(counts.__getitem__, values), default=0) > 1
    ]
    if lists:
        warnings.warn(
            f"In {heading}, a cell such as {lists[0]!r} counts as one value; if it holds several, index "
            f"with --multiple {heading}.",
            stacklevel=4,
        )
