"""Which parts of a URL may be secrets: those that are named like one, and those that look random."""

import re
from functools import lru_cache
from urllib.parse import unquote

from aspect_fsl.data.listing import is_image

REDACTED = "redacted"
USER = re.compile(r"(?:(?<=://)|(?<=^//))[^/\s]*@")
# These two end before the next URL of a list.
PATH = re.compile(
    r"""((?://[\w.:\[\]-]+|(?<![^\s"'(,;|])[\w-]+(?:\.[\w-]+)+(?::\d+)?)/)((?:(?![,;|]\w+://)[^\s"'<>?#])+)"""
)
QUERY = re.compile(r"""[?#](?:(?![,;|]\w+://)[^\s"'<>#])+""")
PARAMETER = re.compile(r"(?<![\w.-])([\w.-]+)=(?=([^&;~,=]*))")
# The parameters of S3, Google, CloudFront and Azure that change each time that a URL is signed.
SIGNING = re.compile(
    r"x-(amz|goog)-.*|sig|signature|expires|policy|key-pair-id|(aws|google)access(key)?id|s[et]|sk[et]",
    re.IGNORECASE,
)
# The following three match a whole word of a name: `apiKey` has the word `key`, and `keyword` has not.
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
TOKEN = re.compile(
    r"\w*(token|secret|signature|sig|pass(word|wd|code|phrase)|pwd|credential|hmac|hdnt[ls]|jwt|"
    r"auth(code|orization)?|sess(ion)?id)s?|(api|access|auth)key(id)?"
)
KEY = re.compile(r"(?!(mon|don|tur|hoc|joc|whis|hot)keys?$)\w*keys?|keyid|pass|pw")
# After these, only a word or a number is harmless.
HINT = re.compile(r"s|sid|md5|hash|sign(ed)?|session|shared?|private|secure|access")
HARMLESS = re.compile(r"(?:(?:[A-Z]?[^\W\dA-Z_]{1,14}|\d{1,14})(?:[ +_.-]|$))*")
UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
# A JSON Web Token, Cloudinary's short signature, and a user with a password.
SIGNED = re.compile(r"eyJ[\w-]{8,}\.|^s--[\w-]{8,}--$|^[^@:\s]*:[^@\s]*@")


def _is_named(name: str, *patterns: re.Pattern[str]) -> bool:
    words = [_joined(name), *map(str.lower, WORD.findall(name))]
    return any(pattern.fullmatch(word) for pattern in patterns for word in words)


def is_token(name: str) -> bool:
    """Whether a parameter only proves a right, and never says which picture is meant."""
    return bool(SIGNING.fullmatch(name)) or _is_named(name, TOKEN)


def looks_random(text: str) -> bool:
    """A long run that keeps changing between digits, capitals and small letters. A UUID is only an id."""
    for run in re.findall(r"[A-Za-z\d_-]{16,}", UUID.sub("/", text)):
        # Base64 has hyphens, and so has a product's name, which is why each part counts alone.
        mixed = [each for each in re.split("[_-]", run) if _is_jumbled(each)]
        both_cases = [each for each in mixed if each not in (each.lower(), each.upper())]
        if max(map(len, mixed), default=0) >= 16 or sum(map(len, both_cases)) >= 16:
            return True
    return False


def _is_jumbled(part: str) -> bool:
    pieces = WORD.findall(part)
    if re.fullmatch(r"[\da-f]{16,}|[\dA-F]{16,}", part):
        return len(pieces) > 1
    if part in (part.lower(), part.upper()):
        return len(pieces) >= 5
    odd = [each for each in pieces if not re.fullmatch(r"(?=.*[aeiouy])[A-Za-z][a-z]{2,}", each)]
    return len(odd) >= min(6, max(2, len(part) / 4))


def is_secret(name: str, value: str) -> bool:
    """Of a parameter, which may hold a URL itself."""
    value = unquote(value)
    return _is_named_secret(unquote(name), value) or redacted_path(value) != value


def _is_named_secret(name: str, value: str) -> bool:
    is_doubtful = SIGNING.fullmatch(name) or _is_named(name, HINT)
    return _is_named(name, TOKEN, KEY) or bool(is_doubtful and not HARMLESS.fullmatch(value))


def _holds_secret(text: str) -> bool:
    """As a parameter, a password or a signed token."""
    return bool(SIGNED.search(text)) or any(_is_named_secret(*e) for e in PARAMETER.findall(text))


def redacted_path(path: str) -> str:
    parts = path.split("/")
    return "/".join(map(_redacted, parts, ["", *parts], [False] * (len(parts) - 1) + [True]))


@lru_cache(maxsize=4096)
def _redacted(segment: str, before: str, is_last: bool) -> str:
    name, _, parameters = segment.partition(";")
    segment = name if _holds_secret(unquote(parameters)) else segment
    # A resizing service takes a whole URL as one segment.
    parts = unquote(unquote(segment)).split("/")
    last = [False] * (len(parts) - 1) + [is_last]
    return REDACTED if any(map(_is_secret_segment, parts, [before, *parts], last)) else segment


def _is_secret_segment(text: str, before: str, is_last: bool) -> bool:
    if _holds_secret(text):
        return True
    # A file's own name, however random, opens no more than its thumbnail shows.
    if (is_last and is_image(text)) or HARMLESS.fullmatch(text):
        return False
    least = {TOKEN: 6, KEY: 6, HINT: 10}
    if any(len(text) >= size and e.fullmatch(_joined(before)) for e, size in least.items()):
        return True
    # Shops keep their resized pictures under a hash of the size.
    return _is_labelled(text) or (before != "cache" and looks_random(text))


def _joined(name: str) -> str:
    return re.sub("[_-]", "", name.lower())


def _is_labelled(segment: str) -> bool:
    """As `token-a1b2c3` and `secret123` are."""
    parts = re.split("[:_-]", segment)
    labels = [place for place, each in enumerate(parts) if _is_named(each, TOKEN)]
    if not labels:
        return False
    label, *rest = parts[labels[0] :]
    return not label.isalpha() or any(len(e) >= 6 and not HARMLESS.fullmatch(e) for e in rest)


def without_secrets(cell: str) -> str:
    """Each URL in it, even with no scheme, loses its user, its password and its other secrets."""
    if "/" not in cell:
        return cell
    return QUERY.sub(lambda query: _harmless(query[0]), _with_redacted_paths(cell))


def without_queries(message: str) -> str:
    return re.sub(r"""\?(?:(?![,;|]\w+://)[^\s"'<>])+""", "", _with_redacted_paths(message))


def _with_redacted_paths(text: str) -> str:
    return PATH.sub(lambda url: url[1] + redacted_path(url[2]), USER.sub("", text))


def _harmless(query: str) -> str:
    """Of a query or a fragment, with the sign before it."""
    given = [each.partition("=") for each in query[1:].split("&")]
    kept = [e for e in given if not (is_secret(e[0], e[2]) if e[1] else is_secret("", e[0]))]
    if kept == given:
        return query
    unsigned = "&".join("".join(each) for each in kept if not SIGNING.fullmatch(each[0]))
    return query[0] + unsigned if unsigned else ""
