"""When two names count as the same."""

import unicodedata


def fold(text: object) -> str:
    """What is left of a name or value when case, spacing and Unicode form do not count."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).split()).casefold()
