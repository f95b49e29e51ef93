"""Signing a browser in with a token in the address.

A browser sends a cookie to every port of a host, so another user's server could collect it. The
token is therefore exchanged for two things, and data needs both: a cookie, and a page key. The
page keeps its key in local storage, which each port has to itself.
"""

import hmac
from urllib.parse import parse_qsl, urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

COOKIE_SECONDS = 30 * 24 * 3600
# These hold nothing of the user's, and a browser loads them before any script can give the key.
PAGES, PAGE_FILES = ("/", "/overview", "/docs", "/openapi.json"), ("/static/", "/swagger/")


def derived(secret: str, purpose: str) -> str:
    """Another secret, which does not give the first away."""
    return hmac.new(secret.encode(), purpose.encode(), "sha256").hexdigest()[:32]


def _equal(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


class Login:
    """Around the guard, to which a signed-in browser looks like a client that bears the token."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self.token = app, token
        self.cookie, self.page_key = derived(token, "cookie"), derived(token, "page key")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope)
        given = parse_qsl(scope["query_string"].decode("latin-1"), True, encoding="latin-1")
        # A crowd platform may add a `token` of its own, which stays.
        others = [
            each for each in given if not (each[0] == "token" and _equal(each[1], self.token))
        ]
        if len(others) < len(given) and scope["path"] in PAGES:
            return await self._sign_in(request, others)(scope, receive, send)
        if self._is_signed_in(request):
            kept = [each for each in given if each[0] != "page_key"]
            scope["query_string"] = urlencode(kept, encoding="latin-1").encode()
            MutableHeaders(scope=scope)["Authorization"] = f"Bearer {self.token}"
        await self.app(scope, receive, send)

    def _sign_in(self, request: Request, parameters: list[tuple[str, str]]) -> Response:
        """The address and the cookie name no path, so both hold under a proxy's prefix."""
        query = urlencode([*parameters, ("page_key", self.page_key)], encoding="latin-1")
        answer = RedirectResponse(f"?{query}", 303, {"Cache-Control": "no-store"})
        # Servers that run side by side each have a cookie, and a restart replaces its own.
        place = f"{request.headers.get('host')} {request.scope.get('server')}"
        answer.set_cookie(
            f"aspect-fsl-{derived(place, 'name')[:8]}",
            self.cookie,
            COOKIE_SECONDS,
            path=None,
            secure=request.scope["scheme"] == "https",
            httponly=True,
            samesite="lax",
        )
        return answer

    def _is_signed_in(self, request: Request) -> bool:
        if not any(_equal(each, self.cookie) for each in request.cookies.values()):
            return False
        # An image cannot send a header.
        key = request.headers.get("x-page-key", request.query_params.get("page_key"))
        if key is None:
            return request.scope["path"] in PAGES or request.scope["path"].startswith(PAGE_FILES)
        return _equal(key, self.page_key)
