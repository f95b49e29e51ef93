"""The routes of an index. Each calls one of its methods."""

import json
import os
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryFile
from typing import Annotated, Any, Literal
from urllib.parse import unquote_to_bytes

import torch
from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.background import BackgroundTask

from aspect_fsl.data.content import content_hash
from aspect_fsl.ingest.thumbnails import LARGE, SMALL
from aspect_fsl.model.errors import InputError
from aspect_fsl.search.served import ServedIndex
from aspect_fsl.web import bodies
from aspect_fsl.web.bodies import (
    Addition,
    Definition,
    Files,
    Neighbours,
    Pictures,
    Prediction,
    Search,
    Showing,
    Suggesting,
    documented,
    read_body,
)
from aspect_fsl.web.guard import MAX_REQUESTS, writer
from aspect_fsl.web.lanes import Lane
from aspect_fsl.web.serving import Answer

MOST_SEARCHERS = 4
Offset = Annotated[int, Query(ge=0)]
Limit = Annotated[int, Query(ge=0, le=bodies.MAX_HITS)]
WRITING = [Depends(writer)]
UNCHANGED: dict[int | str, dict[str, Any]] = {304: {"description": "It is as If-None-Match says."}}


class Lanes:
    """So that neither a write nor a page of thumbnails waits behind searches."""

    def __init__(self) -> None:
        searchers = min(torch.get_num_threads(), MOST_SEARCHERS)
        self.search = Lane(searchers, max(1, searchers // 2), 1, spare=2)
        # A cell is set at once, while a picture is first encoded, and an aspect first fitted.
        self.write, self.adding, self.teaching = Lane(1), Lane(searchers), Lane(1)
        self.quick, self.status = Lane(3, most=MAX_REQUESTS), Lane(1, most=MAX_REQUESTS)
        # For work on every picture, which may take minutes.
        self.whole = Lane(1, 1)


def name_in(request: Request, prefix: str) -> str:
    """The rest of the path, as the bytes that were sent: not every file's name is UTF-8."""
    return os.fsdecode(unquote_to_bytes(request.scope["raw_path"].partition(b"?")[0])).partition(
        prefix
    )[2]


def _gives(kind: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {kind: {}}}}


def add_routes(app: FastAPI, index: Callable[[], ServedIndex], lanes: Lanes) -> None:
    _add_search(app, index, lanes)
    _add_taught(app, index, lanes)
    _add_whole(app, index, lanes)
    _add_pictures(app, index, lanes)


def _add_search(app: FastAPI, index: Callable[[], ServedIndex], lanes: Lanes) -> None:
    @app.get("/health")
    async def health(request: Request) -> Answer:
        """503 if the store cannot be read. It needs no token, and then leaves out the count."""
        may_read = app.state.access.may_read(request.headers)
        try:
            count = await lanes.status(lambda: len(index()))
        except (InputError, OSError) as error:
            return Answer({"detail": str(error) if may_read else "The store cannot be read."}, 503)
        return Answer({"status": "ok"} | ({"pictures": count} if may_read else {}))

    @app.post("/search", openapi_extra=documented(Search))
    async def search(request: Request) -> Answer:
        """The `hits` of `Index.search`, and any `warnings`."""
        asked = await read_body(request, Search)
        return Answer(await lanes.search.noting(lambda: {"hits": index().search(**asked)}))

    @app.post("/readings", openapi_extra=documented(Showing))
    async def readings(request: Request) -> Answer:
        """The names of the aspects that fit some examples, groups or marks, the likeliest first."""
        shown = await read_body(request, Showing)
        return Answer(await lanes.search.noting(lambda: {"readings": index().readings(**shown)}))

    @app.get("/discover")
    async def discover() -> Answer:
        """The `aspects` of `Index.discover`."""
        return Answer({"aspects": await lanes.search(lambda: index().discover())})

    @app.get("/aspects")
    async def aspects() -> Answer:
        """Every name that a search takes, with its source and its values."""
        return Answer({"aspects": await lanes.search(lambda: index().aspects())})

    @app.put("/aspects/{name:path}", dependencies=WRITING, openapi_extra=documented(Definition))
    async def define(name: str, request: Request) -> Answer:
        """Save an aspect. With a column, labels or triplets, the answer has its held-out `quality`."""
        given = await read_body(request, Definition, bodies.MAX_ITEMS_WITH_LABELS)
        return Answer(
            await lanes.teaching.noting(
                lambda: {"name": name, "quality": index().define(name, **given)}
            )
        )

    @app.delete("/aspects/{name:path}", dependencies=WRITING)
    async def forget(name: str) -> Answer:
        await lanes.teaching(lambda: index().forget(name))
        return Answer({"name": name})

    @app.get("/labels/{aspect:path}")
    async def labels(
        aspect: str,
        offset: Offset = 0,
        limit: Limit = 100,
        precision: Annotated[float | None, Query(gt=0, lt=1)] = None,
    ) -> Answer:
        """A page of `Index.label`."""
        page = await lanes.search(lambda: index().label_page(aspect, offset, limit, precision))
        return Answer(page)


def _add_taught(app: FastAPI, index: Callable[[], ServedIndex], lanes: Lanes) -> None:
    @app.post("/predict", openapi_extra=documented(Prediction))
    async def predict(request: Request) -> Answer:
        """The `predictions` of `Index.predict`. Nothing is added."""
        asked = await read_body(request, Prediction)
        return Answer(await lanes.search.noting(lambda: {"predictions": index().predict(**asked)}))

    @app.post("/vectors", openapi_extra=documented(Pictures))
    async def vectors(request: Request) -> Answer:
        """The `vectors` of `Index.vectors`. With no aspect, those of plain similarity."""
        asked = await read_body(request, Pictures)
        return Answer(
            await lanes.search.noting(lambda: {"vectors": index().vectors(**asked).tolist()})
        )

    @app.post("/suggest", openapi_extra=documented(Suggesting))
    async def suggest(request: Request) -> Answer:
        """The `suggestions` of `Index.suggest`."""
        asked = await read_body(request, Suggesting)
        return Answer(await lanes.search.noting(lambda: {"suggestions": index().suggest(**asked)}))


def _add_whole(app: FastAPI, index: Callable[[], ServedIndex], lanes: Lanes) -> None:
    @app.get("/duplicates")
    async def duplicates(offset: Offset = 0, limit: Limit = 100, edited: bool = False) -> Answer:
        """A page of `Index.duplicates`. The first request after a change takes long."""

        def job() -> dict[str, Any]:
            found = index().duplicates(edited=edited)
            page = found[offset : offset + limit]
            parts = {
                "spare": [name for each in page for name in each.spare],
                "differences": {name: e for each in page for name, e in each.differences.items()},
            }
            return {"total": len(found), "duplicates": page} | (parts if edited else {})

        return Answer(await lanes.whole.noting(job))

    @app.post("/neighbours", openapi_extra=documented(Neighbours))
    async def neighbours(request: Request) -> Answer:
        """A page of `Index.neighbours`. The first page takes long, and the others do not."""
        asked = await read_body(request, Neighbours)
        return Answer(await lanes.whole.noting(lambda: index().neighbours_page(**asked)))

    @app.post(
        "/files",
        dependencies=WRITING,
        responses=_gives("application/zip"),
        openapi_extra=documented(Files),
    )
    async def files(request: Request) -> Response:
        """As `Index.copy_files`, in a ZIP. These are the original files, so it needs the right to write.

        The header `X-Warnings` has any warnings, as a list in JSON.
        """
        pictures = (await read_body(request, Files))["pictures"]
        if not all(isinstance(each, str) for each in pictures):
            raise InputError("Give each of the pictures as a file_name.")
        file = TemporaryFile()  # noqa: SIM115

        def job() -> dict[str, Any]:
            file.truncate(file.seek(0))
            index().archive(pictures, file)
            return {}

        try:
            told = await lanes.whole.noting(job)
        except BaseException:
            file.close()
            raise
        file.seek(0)
        chunks = iter(partial(file.read, 2**20), b"")
        headers = {"X-Warnings": json.dumps(told["warnings"])} if told else {}
        return StreamingResponse(
            chunks, 200, headers, "application/zip", BackgroundTask(file.close)
        )


def _add_pictures(app: FastAPI, index: Callable[[], ServedIndex], lanes: Lanes) -> None:
    @app.get("/rows")
    async def page(
        where: Annotated[str, Query(description="As in a search, written as JSON.")] = "{}",
        offset: Offset = 0,
        limit: Limit = 100,
    ) -> Answer:
        """The pictures that pass, with their rows."""
        wanted = bodies.as_where(where)
        return Answer(await lanes.search(lambda: index().page(wanted, offset, limit)))

    @app.get("/rows/{file_name:path}")
    async def row(file_name: str, request: Request) -> Answer:
        return Answer(await lanes.quick(lambda: index().row(name_in(request, "/rows/"))))

    @app.patch("/rows/{file_name:path}", dependencies=WRITING)
    async def update(file_name: str, cells: bodies.Row, request: Request) -> Answer:
        """Set these cells. null empties one."""
        name = name_in(request, "/rows/")
        await lanes.write(lambda: index().update(name, cells))
        return Answer({"file_name": name})

    @app.put("/pictures/{file_name:path}", dependencies=WRITING, openapi_extra=documented(Addition))
    async def add(file_name: str, request: Request) -> Answer:
        """Add or replace a picture, with cells for its row. The body may also be the picture's file alone."""
        name, kind = name_in(request, "/pictures/"), request.headers.get("content-type", "")
        if kind.startswith(("multipart/", "application/json")):
            given = await read_body(request, Addition)
        else:
            given = {"picture": await bodies.read_upload(request, "the body")}
        if not isinstance(given["picture"], bytes):
            raise InputError("Upload the picture itself; the service opens no path or URL.")
        await lanes.adding(lambda: index().add(name, **given))
        return Answer({"file_name": name})

    @app.delete("/pictures/{file_name:path}", dependencies=WRITING)
    async def remove(file_name: str, request: Request) -> Answer:
        name = name_in(request, "/pictures/")
        await lanes.write(lambda: index().remove(name))
        return Answer({"file_name": name})

    @app.get("/thumbnails/{file_name:path}", responses=_gives("image/jpeg") | UNCHANGED)
    async def thumbnail(
        file_name: str, request: Request, size: Literal["small", "large"] = "small"
    ) -> Response:
        """A JPEG of up to 320 or 1,280 px."""
        name = name_in(request, "/thumbnails/")

        def job() -> Response:
            jpeg = index().thumbnail(index().picture(name), SMALL if size == "small" else LARGE)
            # Not the file's hash: a later release may read the same file otherwise.
            headers = {"ETag": f'"{content_hash(jpeg) % 2**64:x}"'}
            # A proxy that compresses makes the tag a weak one.
            known = ",".join(request.headers.getlist("if-none-match")).split(",")
            if {"*", headers["ETag"]} & {each.strip().removeprefix("W/") for each in known}:
                return Response(status_code=304, headers=headers)
            return Response(jpeg, headers=headers, media_type="image/jpeg")

        return await lanes.quick(job)
