"""An app with our guard and our errors, and the server that runs it."""

import gc
import json
import mimetypes
import os
import signal
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.requests import ClientDisconnect
from starlette.responses import FileResponse, JSONResponse
from starlette.staticfiles import StaticFiles

from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import Forbidden, NotFound, Unavailable
from aspect_fsl.web.bodies import check_items
from aspect_fsl.web.docs import REFUSALS, add_address, add_docs
from aspect_fsl.web.guard import MAX_REQUESTS, Access, Guard
from aspect_fsl.web.lanes import Lane
from aspect_fsl.web.login import Login

TRIED_PORTS = 100
STATUSES = {Forbidden: 403, NotFound: 404, Unavailable: 503}
# For the log and the metrics, as in nginx.
CLIENT_HAS_GONE = 499
STATIC = Path(__file__).with_name("static")


class Answer(JSONResponse):
    """In ASCII, which can also carry a file name that is not UTF-8."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


class StrictRoute(APIRoute):
    """Refuses query parameters that it does not take, and a body that would take long to parse."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler, known = super().get_route_handler(), [e.alias for e in self.dependant.query_params]

        async def checked(request: Request) -> Response:
            for name in request.query_params if request.scope["query_string"] else ():
                if name not in known:
                    takes = ", ".join(known) or "none in its address"
                    raise HTTPException(
                        422, f"Unknown parameter {name[:80]!r}; this route takes {takes}."
                    )
            if self.body_field:
                check_items([await request.body()])
            return await handler(request)

        return checked


def new_app(access: Access, documented: bool = True) -> FastAPI:
    app = FastAPI(
        title="aspect-fsl",
        version=version("aspect-fsl"),
        default_response_class=Answer,
        docs_url=None,
        redoc_url=None,
        responses=REFUSALS,
        openapi_url="/openapi.json" if documented else None,
    )
    app.router.route_class = StrictRoute
    app.state.access, app.state.parsing = access, Lane(1, spare=3, most=MAX_REQUESTS)
    app.add_middleware(Guard, access=access)
    if access.in_address and access.token:
        app.add_middleware(Login, token=access.token)
    if documented:
        add_docs(app, str(STATIC / "docs.html"))

    @app.exception_handler(InputError)
    async def refused(_: Request, error: InputError) -> Answer:
        status = next((code for kind, code in STATUSES.items() if isinstance(error, kind)), 400)
        return Answer({"detail": str(error)}, status)

    @app.exception_handler(ClientDisconnect)
    async def left(_: Request, error: ClientDisconnect) -> Answer:
        return Answer({"detail": "The client has gone."}, CLIENT_HAS_GONE)

    @app.exception_handler(OSError)
    async def failed(_: Request, error: OSError) -> Answer:
        return Answer({"detail": f"The store's disk failed: {error.strerror or error}"}, 507)

    @app.exception_handler(RequestValidationError)
    @app.exception_handler(ValidationError)
    async def malformed(_: Request, error: ValidationError) -> Answer:
        first = error.errors()[0]
        where = next(
            (each for each in first["loc"] if each not in ("body", "query", "path")),
            first["loc"][-1] if first["loc"] else "body",
        )
        limit = (
            " (the limit)"
            if first["type"] in ("too_long", "string_too_long", "less_than_equal")
            else ""
        )
        return Answer({"detail": f"{where}: {first['msg']}{limit}."}, 422)

    return app


def add_page(app: FastAPI, name: str) -> None:
    """Serve one of our pages at the root."""
    # Windows may have these down as plain text, which a browser refuses to run.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app.mount("/static", StaticFiles(directory=STATIC))
    add_address(app, "/", lambda: FileResponse(STATIC / f"{name}.html"))


def listen(host: str, port: int | None, first: int) -> tuple[socket.socket, str]:
    """A socket on the port, or on the first free one from `first`, and its address."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for each in [port] if port else range(first, first + TRIED_PORTS):
        with suppress(OSError):
            listener = socket.create_server((host, each), family=family, backlog=1024)
            # Accepted connections inherit it. Without it, each answer waits 40 ms for the one before.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
            return listener, f"http://{f'[{shown}]' if ':' in shown else shown}:{each}/"
    raise InputError(
        f"Cannot listen on {host}, port {port or first}; choose another --host or --port."
    )


def run(app: FastAPI, listener: socket.socket, grace: int = 5) -> None:
    """Until a signal. The requests under way then have so many seconds to end."""
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    config = uvicorn.Config(
        app, log_level="warning", server_header=False, timeout_graceful_shutdown=grace, ws="none"
    )
    server = uvicorn.Server(config)
    # When it has stopped, uvicorn raises the signal again, which would count as a failure.
    signal.signal(signal.SIGTERM, server.handle_exit)
    # Or else each full collection stops all threads while it walks through torch and the model.
    gc.freeze()
    server.run([listener])
