"""An app with our guard and our errors, and the server that runs it."""

import json
import mimetypes
import os
import signal
import socket
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.requests import ClientDisconnect
from starlette.responses import FileResponse, JSONResponse
from starlette.staticfiles import StaticFiles

from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import Forbidden, NotFound, Unavailable
from aspect_fsl.web.docs import REFUSALS, add_docs
from aspect_fsl.web.guard import Access, Guard

TRIED_PORTS = 100
STATUSES = {Forbidden: 403, NotFound: 404, Unavailable: 503}
STATIC = Path(__file__).with_name("static")


class Answer(JSONResponse):
    """In ASCII, which can also carry a file name that is not UTF-8."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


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
    app.state.access = access
    app.add_middleware(Guard, access=access)
    if documented:
        add_docs(app, str(STATIC / "docs.html"))

    @app.exception_handler(InputError)
    async def refused(_: Request, error: InputError) -> Answer:
        status = next((code for kind, code in STATUSES.items() if isinstance(error, kind)), 400)
        return Answer({"detail": str(error)}, status)

    @app.exception_handler(ClientDisconnect)
    async def left(_: Request, error: ClientDisconnect) -> Answer:
        return Answer({"detail": "The upload was broken off."}, 400)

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
    app.add_api_route("/", lambda: FileResponse(STATIC / f"{name}.html"), include_in_schema=False)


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
    server.run([listener])
