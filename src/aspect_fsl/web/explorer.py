"""The service with the explorer's page, and the routes that only the page uses."""

import hashlib
import io
import tempfile
from collections import OrderedDict
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query, Request, Response

from aspect_fsl.data.writing import write_rows
from aspect_fsl.ingest.thumbnails import KEPT
from aspect_fsl.model.images import ImageSource, read_scaled
from aspect_fsl.stores.base import NotFound
from aspect_fsl.web import bodies
from aspect_fsl.web.guard import Access
from aspect_fsl.web.opening import Opening
from aspect_fsl.web.sample_tasks import right_samples
from aspect_fsl.web.service import WRITING, Lanes, add_routes
from aspect_fsl.web.serving import Answer, add_page, new_app
from aspect_fsl.web.watching import add_watch

MOST_UPLOADS = 128


class Uploads(OrderedDict[str, bytes]):
    """The latest pictures that were dropped in, scaled down, by their content."""

    def keep(self, picture: ImageSource) -> dict[str, str]:
        read_scaled(picture, KEPT).save(file := io.BytesIO(), "png")
        self[key := hashlib.sha256(file.getvalue()).hexdigest()[:16]] = file.getvalue()
        self.move_to_end(key)
        while len(self) > MOST_UPLOADS:
            self.popitem(last=False)
        return {"upload": key}

    def __missing__(self, key: str) -> bytes:
        raise NotFound("A picture that was dropped in is no longer here; drop it in again.")


class Move(bodies.Body):
    aspect: bodies.Text
    file_name: Any
    value: bodies.Text | None


def service(opening: Opening, access: Access, title: str = "", logs: bool = False) -> FastAPI:
    app = new_app(access)
    lanes = Lanes()
    routes = APIRouter(prefix="/explorer", include_in_schema=False)
    app.state.uploads = Uploads()
    add_routes(app, opening, lanes)
    add_watch(app, lambda: len(opening()), logs)
    _add_overview(routes, opening, lanes, access, title)
    _add_pictures(routes, opening, lanes, app.state.uploads)
    _add_piles(routes, opening, lanes)
    app.include_router(routes)
    add_page(app, "explorer")
    return app


def _add_overview(
    routes: APIRouter, opening: Opening, lanes: Lanes, access: Access, title: str
) -> None:
    @routes.get("/progress")
    async def progress() -> Answer:
        count = 0 if opening.index is None else await lanes.quick(lambda: len(opening()))
        return Answer(
            opening.progress | {"pictures": count, "notes": list(dict.fromkeys(opening.notes))}
        )

    @routes.get("/collection")
    async def collection(request: Request) -> Answer:
        def job() -> dict[str, Any]:
            writable = access.may_write(request.headers)
            return {
                "title": title or opening().folder.name,
                "writable": writable,
            } | opening().overview()

        return Answer(await lanes.search(job))


def _add_pictures(routes: APIRouter, opening: Opening, lanes: Lanes, uploads: Uploads) -> None:
    @routes.post("/uploads")
    async def upload(request: Request) -> Answer:
        content = bodies.checked_upload(await request.body(), "the file")
        return Answer(await lanes.search(lambda: uploads.keep(content)))

    @routes.get("/uploads/{key}")
    async def uploaded(key: str) -> Response:
        return Response(uploads[key], media_type="image/png")

    @routes.get("/samples")
    async def samples() -> Answer:
        def job() -> list[dict[str, Any]]:
            index = opening()
            found = index.from_model("samples", lambda: right_samples(opening.model or index.model))
            return [
                {
                    "aspect": each.aspect,
                    "query": uploads.keep(each.query),
                    "candidates": list(map(uploads.keep, each.candidates)),
                    "examples": list(map(uploads.keep, each.examples)),
                }
                for each in found
            ]

        return Answer({"samples": await lanes.search(job)})

    @routes.post("/match")
    async def match(request: Request) -> Answer:
        task = await bodies.read_body(request, bodies.Task)
        asked = task["query"], task["candidates"] or [], task["examples"]
        return Answer(await lanes.search.noting(lambda: opening().match(*asked)))


def _add_piles(routes: APIRouter, opening: Opening, lanes: Lanes) -> None:
    @routes.get("/piles")
    async def piles(
        aspect: str, most: Annotated[int, Query(ge=1, le=bodies.MAX_HITS)] = 24
    ) -> Answer:
        return Answer(await lanes.search(lambda: opening().piles(aspect, most)))

    @routes.post("/piles", dependencies=WRITING)
    async def move(request: Request) -> Answer:
        asked = await bodies.read_body(request, Move)
        label = asked["aspect"], str(asked["file_name"]), asked["value"]
        return Answer({"before": await lanes.write(lambda: opening().relabel(*label))})

    @routes.get("/table")
    async def table(aspect: str) -> Response:
        def job() -> bytes:
            rows = opening().label(aspect).round({"confidence": 4})
            with tempfile.TemporaryDirectory() as folder:
                write_rows(
                    file := Path(folder, "piles.csv"), list(rows), rows.itertuples(index=False)
                )
                return file.read_bytes()

        headers = {"Content-Disposition": 'attachment; filename="piles.csv"'}
        return Response(await lanes.search(job), media_type="text/csv", headers=headers)
