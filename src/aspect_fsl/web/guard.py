"""Who may ask, and how much. Every request passes here first."""

import base64
import ipaddress
import secrets
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from fastapi import HTTPException, Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from aspect_fsl.web.lanes import QUEUE_IS_FULL, client

MAX_BODY = 32 * 2**20
# Requests that may be under way at once, and the bytes of their bodies.
MAX_REQUESTS, MAX_HELD = 256, 8 * MAX_BODY
OF_A_PAGE = ("text/html", "text/css", "image/")
POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; base-uri 'none'"


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"


@dataclass(frozen=True)
class Access:
    """
    Attributes:
        token: What every request must bear. The `write_token` serves too. Without one, the service
            must listen on the loopback address alone.
        writable: Whether whoever may read may also write.
        in_address: Whether a browser signs in by `?token=`, and is asked for no password.
    """

    token: str | None = None
    write_token: str | None = None
    writable: bool = False
    in_address: bool = False

    @property
    def query(self) -> str:
        """What a page's address needs at its end."""
        return f"?token={self.token}" if self.in_address else ""

    def may_read(self, headers: Headers) -> bool:
        return not self.token or _bears(headers, self.token) or _bears(headers, self.write_token)

    def may_write(self, headers: Headers) -> bool:
        return self.writable or _bears(headers, self.write_token)


def _bears(headers: Headers, token: str | None) -> bool:
    """As a bearer token, or as the password that a browser asks for."""
    scheme, _, text = headers.get("authorization", "").partition(" ")
    given = text.strip().encode("latin-1")
    if scheme.lower() == "basic":
        try:
            given = base64.b64decode(given).partition(b":")[2]
        except ValueError:
            return False
    return bool(token) and secrets.compare_digest(given, str(token).encode())


def _is_own(scope: Scope, headers: Headers, source: str) -> bool:
    """Whether a page of ours asks, though a proxy has changed the Host.

    No page can set the first header. One elsewhere can set the others only if we agree, and we never do.
    """
    return (
        headers.get("sec-fetch-site") == "same-origin"
        or headers.get("x-requested-with") == "aspect-fsl"
        or headers.get("x-forwarded-host") == source
        # A browser asks for a page's modules itself.
        or scope["path"].startswith("/static/")
    )


async def writer(request: Request) -> None:
    """A dependency of every route that changes something."""
    access: Access = request.app.state.access
    if not access.may_write(request.headers):
        cause = (
            "Writing needs the write token." if access.write_token else "This service is read-only."
        )
        raise HTTPException(403, cause)


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access, self.requests, self.held = app, access, 0, 0

    def _refusal(self, scope: Scope, headers: Headers) -> tuple[int, str] | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            name, source = urlsplit(f"//{host}").hostname, urlsplit(origin or "").netloc
        except ValueError:
            return 400, "Cannot read the Host or Origin header."
        differs = origin is not None and source != host
        is_renamed = differs and _is_own(scope, headers, source)
        # A page elsewhere can point its own name at this machine, but has no token.
        if not self.access.token and not is_loopback(name):
            return 403, "The Host is not this machine; use 127.0.0.1, or start with a token."
        embedded = (
            headers.get("sec-fetch-site") in ("cross-site", "same-site")
            and headers.get("sec-fetch-mode") != "navigate"
        )
        if embedded or (differs and not is_renamed):
            return 403, "Requests from another Origin are refused."
        if scope["path"] != "/health" and not self.access.may_read(headers):
            return 401, _NEEDS_ADDRESS if self.access.in_address else _NEEDS_TOKEN
        names = Counter(name for name, _ in parse_qsl(scope["query_string"].decode("latin-1")))
        if names.total() > len(names) and scope["path"] != "/":
            return 400, f"The address gives {names.most_common(1)[0][0]} twice; give it once."
        length = headers.get("content-length", "")
        if length.isdecimal() and int(length) > MAX_BODY:
            return 413, _TOO_LARGE
        if self.requests >= MAX_REQUESTS:
            return 503, QUEUE_IS_FULL
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        received, given = 0, Headers(scope=scope)
        accepted = given.get("accept", "")
        asks_password = not self.access.in_address and any(each in accepted for each in OF_A_PAGE)

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += (size := len(message.get("body", b"")))
            self.held += size
            if received > MAX_BODY:
                raise HTTPException(413, _TOO_LARGE)
            if size and self.held > MAX_HELD:
                raise HTTPException(503, "Too many uploads at once; try again shortly.")
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_ALWAYS]
                headers = MutableHeaders(scope=message)
                headers.setdefault("Cache-Control", "no-cache")
                # Swagger UI styles its elements itself.
                inline = "; style-src 'self' 'unsafe-inline'" * (scope["path"] == "/docs")
                headers["Content-Security-Policy"] = POLICY + inline
                headers.update(_ADVICE.get(message["status"], {}))
                # A browser asks for the password when a page is opened. A page's own requests just fail.
                # If the password is in the address, it sends that for each file only when asked.
                if message["status"] == 401 and asks_password:
                    headers["WWW-Authenticate"] = (
                        'Basic realm="Any user name will do", charset="UTF-8"'
                    )
            await send(message)

        if refusal := self._refusal(scope, given):
            answer: Response = JSONResponse({"detail": refusal[1]}, refusal[0])
            if refusal[0] == 401 and "text/html" in accepted:
                answer = HTMLResponse(_NO_ADDRESS if self.access.in_address else _NO_PASSWORD, 401)
            return await answer(scope, receive, marked)
        self.requests += 1
        client.set(receive)
        # The server leaves out the body.
        inner = {**scope, "method": "GET" if scope["method"] == "HEAD" else scope["method"]}
        try:
            await self.app(inner, counted, marked)
        finally:
            scope["route"] = inner.get("route")
            self.requests, self.held = self.requests - 1, self.held - received


_TOO_LARGE = f"The body is over the limit of {MAX_BODY // 2**20} MB."
_NEEDS_TOKEN = "This needs the token, as Authorization: Bearer TOKEN."
_NEEDS_ADDRESS = (
    "This needs the full address that the command printed, with its token. "
    "A program sends that as Authorization: Bearer TOKEN."
)
_LOCKED = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1" />
<meta name="color-scheme" content="light dark" />
"""
_NO_PASSWORD = f"""{_LOCKED}<title>A password is needed</title>
<h1>This page needs its password</h1>
<p>It is the password or the token that the server was started with. Any user name will do.</p>
<p>Reload the page to try again.</p>
"""
_NO_ADDRESS = f"""{_LOCKED}<title>The full address is needed</title>
<h1>This page needs its full address</h1>
<p>If you started it, open the address that the command printed last. It has <code>?token=</code> in it.</p>
<p>If you were invited, open the link that you were sent, or ask for a new one.</p>
<p>Your browser must allow this page's cookies.</p>
"""
_ALWAYS = (b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"same-origin")
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
