"""A collection's URL: what libpq takes, and after `#` the name of its schema."""

import re
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from aspect_fsl.model.errors import InputError

DEFAULT_NAME = "aspect_fsl"
LONGEST_NAME = 63
# Whole up to its name, so that a later @ is the name's or a parameter's.
COMPLETE = re.compile(
    r"\w+://([^@/#]*@)?([^@/#:]*|\[.*?\])(:\d+)?/[^@#?]*(\?[^#]*)?(#[^@]*(@[^/]*)?)?"
)
WITH_PASSWORD = re.compile(r"(\w+://[^:/]*:)(.*)(@[^@]*)", re.DOTALL)


class Address(NamedTuple):
    options: dict[str, Any]
    name: str

    @classmethod
    def of(cls, url: str) -> "Address":
        """A password may hold #, @ and / as they are. Cut at one of those, its rest would be shown."""
        if not COMPLETE.fullmatch(url) and (parts := WITH_PASSWORD.fullmatch(url)):
            url = parts[1] + quote(parts[2], safe="%") + parts[3]
        address, _, name = url.partition("#")
        try:
            options, name = conninfo_to_dict(address), unquote(name) or DEFAULT_NAME
            is_sound = len(name.encode()) <= LONGEST_NAME and not re.search("[%\0]", name)
        except (psycopg.Error, UnicodeError):
            raise InputError(
                "Cannot read the URL; write it as postgresql://user@host:5432/database, and put a "
                "password in PGPASSWORD."
            ) from None
        if not is_sound:
            raise InputError(
                f"A collection's name has at most {LONGEST_NAME} bytes, and no % sign."
            )
        return cls(options, name)

    @property
    def server(self) -> str:
        return f"{self.options.get('host', 'localhost')}/{self.options.get('dbname', '')}"
