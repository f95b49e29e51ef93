"""A number of votes, as a table's cell gives it."""

import re
from typing import Any

from aspect_fsl.data.text import as_text
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold

MAX_VOTES = 10**10
# Not 1.000 or 1,200, which may be thousands.
WRITTEN = re.compile(r"\d+([.,]00?)?|\d(\.\d+)?e\+?\d\d?")


def vote_count(where: str, cell: Any, default: int) -> int:
    found = WRITTEN.fullmatch(fold(as_text(cell)) or str(default))
    if found and (number := float(found[0].replace(",", "."))).is_integer() and number <= MAX_VOTES:
        return int(number)
    raise InputError(
        f"{where}: {cell!r} is no number of votes; write a whole number, of at most {MAX_VOTES:,}."
    )
