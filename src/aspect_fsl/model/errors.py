"""The one exception for mistakes that a user can mend."""

import difflib
from collections.abc import Collection, Iterable


class InputError(ValueError):
    """Bad input. The message is one line: what was found, where, and what to do."""


def check_format_version(found: object, supported: int, what: str) -> None:
    """Refuse a stored file that a later release wrote."""
    if not isinstance(found, int) or found > supported:
        raise InputError(
            f"{what} has format version {found}, but this aspect-fsl reads up to version "
            f"{supported}; upgrade aspect-fsl."
        )


def check_names(names: Iterable[str], known: Collection[str], what: str) -> None:
    """Refuse a misspelt name, and offer the closest."""
    for name in names:
        if name not in known:
            close = " or ".join(difflib.get_close_matches(name, known))
            cure = f"did you mean {close}?" if close else "see the manual."
            raise InputError(f"Unknown {what} {name!r}; {cure}")
