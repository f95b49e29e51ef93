"""Values as the text that cells hold."""

import unicodedata
from decimal import Decimal


def as_text(value: object) -> str:
    # pandas' NA cannot be compared.
    if value is None or type(value).__name__ == "NAType" or value != value:
        return ""
    if isinstance(value, list):
        return "; ".join(map(as_text, value))
    if isinstance(value, float) and value.is_integer():
        value = int(Decimal(str(value)))
    return " ".join(unicodedata.normalize("NFC", valid(str(value)).replace("\0", "")).split())


def valid(text: str) -> str:
    """Text that can be stored as UTF-8. The stray bytes of a file's name become escapes."""
    return text.encode(errors="backslashreplace").decode()
