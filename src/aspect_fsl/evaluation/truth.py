"""What a user's table says of an index's pictures, to test searches by."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from aspect_fsl.data.cells import values_in
from aspect_fsl.data.class_folders import with_folders_splits
from aspect_fsl.data.columns import ID_SHARE
from aspect_fsl.data.joining import CORNERS, TableFile, has_boxes, joined_table
from aspect_fsl.data.numbers import as_numbers
from aspect_fsl.data.split_names import SPLIT_COLUMN, TEST, split_named
from aspect_fsl.model.errors import InputError, check_names
from aspect_fsl.model.reading import MAX_VALUES
from aspect_fsl.model.spelling import fold
from aspect_fsl.stores.base import View

# The baseline has to encode each.
MOST_PICTURES = 3000


@dataclass(frozen=True)
class Truth:
    """One column.

    Attributes:
        rows: Those with a value. Each has its picture's `place`, its `own` values by number, whether it
            may be `asked`, its `group`, the `others` columns, and its `corners` if it is an object.
        has: Whether each picture has each value, (pictures, values).
    """

    name: str
    values: list[str]
    rows: pd.DataFrame
    has: np.ndarray


def read_truths(
    view: View, source: TableFile, encoding: str, columns: Sequence[str] | None, holdout: str | None
) -> tuple[list[str], list[Truth]]:
    """The names of the pictures, and the columns that were asked for, or all that can be aspects."""
    present = [each.name for each in view.pictures(view.select())]
    table = joined_table(source, present, encoding, objects=True)
    table, headings = with_folders_splits(table, table.file_name.tolist()), table.attrs["headings"]
    check_names(map(fold, filter(None, [*(columns or ()), holdout])), list(table), "column")
    own = {"file_name", table.attrs["file_column"], SPLIT_COLUMN, fold(holdout or ""), *CORNERS}
    names = np.sort(np.random.default_rng(0).permutation(table.file_name.unique())[:MOST_PICTURES])
    table = table[table.file_name.isin(names)]
    lines, table = table.index, table.reset_index(drop=True)
    shared = pd.DataFrame({"place": np.searchsorted(names, table.file_name)}, table.index)
    asked = table.get(SPLIT_COLUMN, pd.Series("", table.index)).map(split_named) == TEST
    shared["asked"] = asked | ~asked.any()
    shared["group"] = table[fold(holdout)].map(fold) if holdout else ""
    if has_boxes(table):
        shared["corners"] = _corners(table.set_axis(lines), source)
    multiple, truths = set(map(fold, view.settings.table.multiple)), {}
    for name in map(fold, columns) if columns else (each for each in table if each not in own):
        cells = table[name].map(lambda cell, several=name in multiple: values_in(cell, several))
        truth = _truth(headings.get(name, name), cells, shared, len(names))
        if 2 <= len(truth.values) <= min(MAX_VALUES, ID_SHARE * len(truth.rows)):
            truths[name] = truth
        else:
            cause = f"{len(truth.values):,} values in {len(truth.rows):,} rows"
            warnings.warn(f"The column {truth.name} is left out: it has {cause}.", stacklevel=2)
    if not truths:
        raise InputError(
            f"{source.path} has no column whose values repeat, such as colour; add one."
        )
    for name, truth in truths.items():
        others = table[[each for each in truths if each != name]].loc[truth.rows.index]
        truth.rows["others"] = list(map(str, others.to_numpy().tolist()))
    return names.tolist(), list(truths.values())


def _corners(table: pd.DataFrame, source: TableFile) -> list[list[float]]:
    # No picture is 123.456 thousand pixels wide.
    corners = table[CORNERS].apply(lambda cells: as_numbers(cells).fillna(as_numbers(cells, ".")))
    sound = (corners.x0 < corners.x1) & (corners.y0 < corners.y1) & (corners.max(axis=None) > 1)
    for line in corners.index[~sound][:1]:
        raise InputError(
            f"{source.path}, line {line}: {', '.join(CORNERS)} must be the left, top, right and bottom of "
            "a box, in pixels."
        )
    return corners.to_numpy().tolist()


def _truth(name: str, cells: pd.Series, shared: pd.DataFrame, pictures: int) -> Truth:
    spelling = dict(sorted({fold(value): value for own in cells for value in own}.items()))
    numbers = {key: number for number, key in enumerate(spelling)}
    rows = shared.assign(own=cells.map(lambda own: [numbers[fold(value)] for value in own]))
    rows, has = rows[rows.own.map(bool)].copy(), np.zeros((pictures, len(numbers)), bool)
    for place, own in zip(rows.place, rows.own, strict=True):
        has[place, own] = True
    return Truth(name, list(spelling.values()), rows, has)
