"""A picture's URL: the name that it gets, and what of it may be stored or shown."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from aspect_fsl.ingest.changes import LONGEST_NAME, is_printable
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.settings import digest

BUCKET = re.compile(r"(s3|gs)://([\w.-]+)(/[^?]*)?")
HTTP = re.compile(r"https?://", re.IGNORECASE)
USER = re.compile(r"(?:(?<=://)|(?<=^//))[^/\s]*@")
# Up to the next URL of a list.
QUERY = re.compile(r"""\?((?:(?![,;|]\w+://)[^\s"'<>])+)""")
# The parameters of S3, Google, CloudFront and Azure that change each time that a URL is signed.
SIGNING = re.compile(
    r"x-(amz|goog)-.*|sig|signature|expires|policy|key-pair-id|(aws|google)access(key)?id|s[et]|sk[et]",
    re.IGNORECASE,
)
SECRET = re.compile(
    r"sig(?!n[^ae])|token|key|secret|passw|pwd|credential|auth(?!or\b)|hmac|hdnt|jwt|^(s|md5|hash)$",
    re.IGNORECASE,
)
# What the query of a picture's own URL may hold, and still be stored.
PLAIN = re.compile(
    r"v|ver|version|w|h|width|height|size|q|quality|format|fm|fit|crop|id|sku|file|name|image|img",
    re.IGNORECASE,
)


def as_source(given: str | os.PathLike[str]) -> Path | str:
    """A bucket's URL stays text. Any other URL is not repeated, since it may hold a secret."""
    if not (isinstance(given, str) and re.match(r"\w\w+://", given)):
        return Path(given)
    if not BUCKET.fullmatch(given):
        raise InputError(
            "Give the pictures as a folder, as a table on this machine, or as s3://bucket/prefix or "
            "gs://bucket/prefix with no keys in it."
        )
    return given.rstrip("/")


def _names(query: str) -> list[str]:
    return [unquote(each.partition("=")[0]) for each in query.split("&")]


def without_secrets(cell: str) -> str:
    """Each URL in it, even with no scheme, loses its user and password, and a query that seems signed."""
    if "/" not in cell:
        return cell

    def kept(query: re.Match[str]) -> str:
        return "" if "=" in query[1] and any(map(SECRET.search, _names(query[1]))) else query[0]

    return QUERY.sub(kept, USER.sub("", cell))


def without_queries(message: str) -> str:
    return QUERY.sub("", USER.sub("", message))


def stored_url(url: str) -> str:
    """Any parameter that we do not know may be a secret."""
    address, _, query = USER.sub("", url).partition("#")[0].partition("?")
    return f"{address}?{query}" if all(map(PLAIN.fullmatch, _names(query))) else address


def name_of(url: str) -> str | None:
    """Its host and path. None if it is no URL of http or https."""
    try:
        parts = urlsplit(url)
        if not (HTTP.match(url) and parts.hostname and parts.port != 0):
            return None
    except ValueError:
        return None
    host = parts.netloc.rpartition("@")[2].lower()
    return _storable(f"{host}/{as_relative(unquote(parts.path)) or 'index'}")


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
    named = zip(_names(parts.query), parts.query.split("&"), strict=True)
    unsigned = [each for name, each in named if each and not SIGNING.fullmatch(name)]
    return digest(unquote(parts.path), unsigned)[:16]


def resource_of(url: str) -> str:
    """What a validator is valid for."""
    return digest(name_of(url), variant_of(url))[:16]
