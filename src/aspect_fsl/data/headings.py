"""A table's headings, however a user spells them."""

from collections.abc import Collection

from aspect_fsl.model.errors import InputError, check_names
from aspect_fsl.model.spelling import fold


def heading_of(columns: Collection[str], name: str) -> str | None:
    return next((each for each in columns if fold(each) == fold(str(name))), None)


def known_heading(columns: Collection[str], name: str) -> str:
    if not columns:
        raise InputError(
            f"The index has no table, and so no column {name!r}; index again with --table."
        )
    if not (heading := heading_of(columns, name)):
        check_names([str(name)], columns, "column")
    return str(heading)
