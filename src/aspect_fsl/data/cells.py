"""A cell as a store keeps it: its text, with marks for what a typed source knew and the text cannot say.

The marks are kinds of white space that `as_text` never gives, so no text is taken for one.
"""

import ast
import re
from contextlib import suppress
from decimal import Decimal
from numbers import Integral, Real

import numpy as np

from aspect_fsl.data.text import as_text

# Between the values of a list; after a number whose point is a decimal one; after digits that are text.
BETWEEN, IS_NUMBER, IS_TEXT = ";\n", "\t", "\v"
# WooCommerce writes a value's own comma as "\,". In "38,5; 39" the comma is a number's.
AT_COMMAS, BESIDE_DECIMALS = (
    re.compile(r"(?<!\\),"),
    re.compile(r"[;|]|(?<![\d\\]),|(?<!\\),(?!\d)"),
)
SHOWN = str.maketrans({"\n": " ", IS_NUMBER: None, IS_TEXT: None})


def as_cell(value: object) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return BETWEEN.join(filter(None, map(as_cell, value)))
    text = as_text(value)
    is_fraction = isinstance(value, Real | Decimal) and not isinstance(value, Integral)
    return text + IS_NUMBER if is_fraction and "." in text else text


def shown(cell: str) -> str:
    return cell if cell.isprintable() else cell.translate(SHOWN)


def marked_values(cell: str, multiple: bool) -> list[str]:
    """
    Args:
        multiple: Whether the user says that the column's text holds several values.
    """
    if not multiple or BETWEEN in cell:
        return cell.split(BETWEEN) if cell else []
    if (parts := written_list(cell)) is None:
        between = BESIDE_DECIMALS if re.search("[;|]", cell) else AT_COMMAS
        parts = [each.replace("\\,", ",") for each in between.split(cell)]
    return [each.strip(" ") for each in parts if each.strip()]


def values_in(cell: str, multiple: bool) -> list[str]:
    return list(map(shown, marked_values(cell, multiple)))


def written_list(text: str) -> list[str] | None:
    """The values of `["a", "b"]`, which is how programs write a list into a CSV file."""
    if text.startswith("[") and text.endswith("]"):
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            # NumPy leaves out the commas.
            return list(
                map(as_cell, ast.literal_eval(re.sub(r"""(?<=[^,]['"]) (?=['"])""", ", ", text)))
            )
    return None
