"""A picture's URL: the name that it gets, and what of it may be stored or shown."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from aspect_fsl.ingest.changes import LONGEST_NAME, is_printable
from aspect_fsl.ingest.fetching.url_secrets import (
    SIGNING,
    USER,
    is_secret,
    is_token,
    redacted_path,
    without_secrets,
)
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.settings import digest

BUCKET = re.compile(r"(s3|gs)://([\w.-]+)(/.*)?")
HTTP = re.compile(r"https?://", re.IGNORECASE)
# What the query of a picture's own URL may hold, and still be stored.
PLAIN = re.compile(
    r"v|ver|version|w|h|wid|hei|width|height|size|q|quality|format|fm|fit|crop|id|sku|file|name|image|img|"
    r"design|keyword|variant|colou?r|view",
    re.IGNORECASE,
)


def as_source(given: str | os.PathLike[str]) -> Path | str:
    """A bucket's URL stays text. Any other URL is not repeated, since it may hold a secret."""
    if not (isinstance(given, str) and re.match(r"\w\w+://", given)):
        return Path(given)
    # A prefix may hold any sign, but a query of keys is a mistake.
    query = [name for name, each in _parameters(given.partition("?")[2]) if "=" in each]
    if not BUCKET.fullmatch(given) or any(is_secret(name, "") for name in query):
        raise InputError(
            "Give the pictures as a folder, as a table on this machine, or as s3://bucket/prefix or "
            "gs://bucket/prefix with no keys in it."
        )
    return given.rstrip("/")


def _parameters(query: str) -> list[tuple[str, str]]:
    """Each after its name."""
    return [(unquote(each.partition("=")[0]), each) for each in query.split("&") if each]


def stored_url(url: str) -> str:
    """Any parameter that we do not know may be a secret."""
    address, _, query = USER.sub("", url).partition("#")[0].partition("?")
    address = re.sub(r"(?s)(//[^/]*)(.*)", lambda e: e[1] + redacted_path(e[2]), address)
    plain = "&".join(each for name, each in _parameters(query) if PLAIN.fullmatch(name))
    return address + (without_secrets(f"/?{plain}")[1:] if plain else "")


def name_of(url: str, redacted: bool = True) -> str | None:
    """Its host and path. None if it is no URL of http or https."""
    try:
        parts = urlsplit(url)
        if not (HTTP.match(url) and parts.hostname and parts.port != 0):
            return None
    except ValueError:
        return None
    host, path = parts.netloc.rpartition("@")[2].lower(), parts.path
    path = as_relative(unquote(redacted_path(path) if redacted else path))
    return _storable(f"{host}/{path or 'index'}")


def as_relative(path: str) -> str:
    """A name that leads out of no folder."""
    return _storable("/".join(e for e in re.split(r"[/\\]", path) if e not in ("", ".", "..")))


def _storable(name: str) -> str:
    if not name.isprintable():
        name = "".join(each if is_printable(each) else "_" for each in name)
    return name[: LONGEST_NAME - 24]


def variant_of(url: str) -> str:
    """What tells URLs of one name apart. It stays the same when they are signed again."""
    parts = urlsplit(url)
    unsigned = [each for name, each in _parameters(parts.query) if not SIGNING.fullmatch(name)]
    return digest(unquote(parts.path), unsigned)[:16]


def resource_of(url: str) -> str:
    """What an ETag is valid for. It stays the same when a token in the query is renewed."""
    parts = urlsplit(url)
    naming = [each for name, each in _parameters(parts.query) if not is_token(name)]
    return digest(parts.hostname, parts.port, parts.path, naming)[:16]
