"""The OpenAPI description and its page. Their addresses are relative, so they work under a path prefix."""

from collections.abc import Callable
from typing import Any

from fastapi import FastAPI, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.responses import FileResponse
from starlette.staticfiles import StaticFiles


class Refusal(BaseModel):
    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refusal, "description": "A mistake in the request, or too few rights."},
    "5XX": {"model": Refusal, "description": "The store cannot be used just now."},
}


def add_address(app: FastAPI, path: str, page: Callable[[], Response]) -> None:
    """Of a page. It takes any query, since other sites add their own parameters to links."""
    app.router.add_api_route(path, page, include_in_schema=False, route_class_override=APIRoute)


def add_docs(app: FastAPI, page: str) -> None:
    plain = app.openapi

    def described() -> dict[str, Any]:
        found = plain()
        token = {"type": "http", "scheme": "bearer", "description": "--token or --write-token"}
        found.setdefault("components", {})["securitySchemes"] = {"token": token}
        return found | {"servers": [{"url": "."}], "security": [{"token": []}, {}]}

    app.openapi = described  # type: ignore[method-assign]
    app.mount("/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    add_address(app, "/docs", lambda: FileResponse(page))
