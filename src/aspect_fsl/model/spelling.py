"""When two names count as the same."""

import unicodedata


def fold(text: object) -> str:
    """What is left of a name or value when case, spacing and Unicode form do not count."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).split()).casefold()


def as_typed(text: str) -> str:
    """In the form that text towers are trained on: composed, at ordinary width and in lower case."""
    return unicodedata.normalize("NFKC", text).lower()
