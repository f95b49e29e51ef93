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
            lower = {each.casefold(): each for each in known}
            close = " or ".join(
                map(lower.__getitem__, difflib.get_close_matches(name.casefold(), lower))
            )
            few = f"choose from {', '.join(known)}." if 0 < len(known) <= 50 else "see the manual."
            cure = f"did you mean {close}?" if close else few
            raise InputError(f"Unknown {what} {name!r}; {cure}")
