"""Numbers in a column of text, with a decimal point or a decimal comma."""

import numpy as np
import pandas as pd

from aspect_fsl.model.spelling import fold

POINT = r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"
COMMA = r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?"


def as_numbers(cells: pd.Series) -> pd.Series:
    """NaN where a cell is no number, or could be two, as 1,234 can if no other cell settles it."""
    texts = pd.Series(cells.unique(), cells.unique(), dtype=object).map(fold).astype(object)
    texts = texts.str.replace(r"(?<=\d) (?=\d{3}\b)", "", regex=True).str.replace("\u2212", "-")
    as_point = texts.str.fullmatch(POINT) | np.isfinite(pd.to_numeric(texts, errors="coerce"))
    as_comma = texts.str.fullmatch(COMMA)
    if (as_comma & ~as_point).any():
        if not (as_point & ~as_comma).any():
            changed = texts.str.replace(".", "").str.replace(",", ".")
            texts = changed.where(as_comma, texts)
    elif (as_point & ~as_comma).any():
        texts = texts.str.replace(",", "").where(as_point, texts)
    numbers = pd.to_numeric(texts, errors="coerce").astype(float)
    return cells.map(numbers.where(np.isfinite(numbers))).astype(float)
