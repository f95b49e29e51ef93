"""The service with the explorer's page, and the routes that only the page uses."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, HTTPException, Query, Request, Response
from pydantic import Field

from aspect_fsl.data.writing import write_rows
from aspect_fsl.explorer import facets, files
from aspect_fsl.explorer.match import match
from aspect_fsl.explorer.outline import named, outline
from aspect_fsl.explorer.piles import piles, sorted_table
from aspect_fsl.explorer.query_values import query_values
from aspect_fsl.explorer.steps import NameTaken, Steps
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.web import bodies
from aspect_fsl.web.bodies import Body, Text, read_body
from aspect_fsl.web.guard import Access
from aspect_fsl.web.lanes import Lane
from aspect_fsl.web.opening import Opening
from aspect_fsl.web.sample_tasks import right_samples
from aspect_fsl.web.service import WRITING, Lanes, add_routes
from aspect_fsl.web.serving import Answer, StrictRoute, add_page, new_app
from aspect_fsl.web.uploads import Uploads
from aspect_fsl.web.watching import add_watch

Most = Annotated[int, Field(ge=1, le=bodies.MAX_HITS)]
# Any text, as for a `bodies.Picture`.
FileNames = Annotated[list[Any], Field(max_length=bodies.MAX_HITS)]


class Counted(Body):
    where: bodies.Where | None = None
    fully: bool = False


class Grid(Counted):
    across: Text
    down: Text


class Part(Body):
    query: bodies.Picture
    box: bodies.Box | None = None
    more: bodies.Values = Field(default_factory=list)


class Sorted(Body):
    by: Text | bodies.Values
    where: bodies.Where | None = None


class Piles(Sorted):
    most: Most = 24
    longer: dict[Text, Most] = Field(default_factory=dict)


class Chosen(Body):
    pictures: FileNames


class Label(Chosen):
    aspect: Text
    value: Text | None


class Move(Body):
    aspect: Text
    file_name: Any
    value: Text | None


class Name(Body):
    name: Text


class Saving(Name, bodies.Asking):
    replacing: bool = False


class Turn(Body):
    step: Text
    undone: bool


def service(opening: Opening, access: Access, title: str = "", logs: bool = False) -> FastAPI:
    app = new_app(access)
    lanes = Lanes()
    routes = APIRouter(prefix="/explorer", include_in_schema=False, route_class=StrictRoute)
    app.state.uploads = Uploads()
    add_routes(app, opening, lanes)
    add_watch(app, lambda: len(opening()), lanes.status, logs)
    _add_overview(routes, opening, lanes, access, title)
    _add_queries(routes, opening, lanes, app.state.uploads)
    _add_piles(routes, opening, lanes)
    _add_steps(routes, opening, lanes)
    app.include_router(routes)
    add_page(app, "explorer")
    return app


async def _read(opening: Opening, lane: Lane, job: Callable[[Snapshot], dict[str, Any]]) -> Answer:
    def in_a_snapshot() -> dict[str, Any]:
        with opening().collection.now() as now:
            return job(now)

    return Answer(await lane.noting(in_a_snapshot))


def _add_overview(
    routes: APIRouter, opening: Opening, lanes: Lanes, access: Access, title: str
) -> None:
    @routes.get("/progress")
    async def progress() -> Answer:
        """The `version` changes whenever anything in the index does."""
        told = opening.progress | {"notes": list(dict.fromkeys(opening.notes))}
        if opening.index is None:
            return Answer(told | {"pictures": 0, "version": ""})
        return await _read(
            opening,
            lanes.status,
            lambda now: told | {"pictures": len(now.view), "version": str(now.view.version)},
        )

    @routes.get("/collection")
    async def collection(request: Request) -> Answer:
        def job(now: Snapshot) -> dict[str, Any]:
            writable = access.may_write(request.headers)
            return {"title": title or now.view.folder.name, "writable": writable} | outline(now)

        return await _read(opening, lanes.search, job)

    @routes.post("/overview")
    async def overview(request: Request) -> Answer:
        asked = await read_body(request, Counted)
        lane = lanes.whole if asked["fully"] else lanes.search
        return await _read(opening, lane, lambda now: facets.overview(now, **asked))

    @routes.post("/grid")
    async def grid(request: Request) -> Answer:
        asked = await read_body(request, Grid)
        lane = lanes.whole if asked["fully"] else lanes.search
        return await _read(opening, lane, lambda now: facets.grid(now, **asked))

    @routes.get("/duplicates")
    async def duplicates(
        most: Annotated[int, Query(ge=1, le=bodies.MAX_OFFSET)] = 20, edited: bool = False
    ) -> Answer:
        return await _read(
            opening, lanes.whole, lambda now: files.sets_of_copies(now, most, edited)
        )

    @routes.post("/paths")
    async def paths(request: Request) -> Answer:
        """Where the folder lies is told only to those who may take its files."""
        chosen = list(map(str, (await read_body(request, Chosen))["pictures"]))
        if not access.may_write(request.headers):
            return Answer({"paths": chosen})
        return await _read(opening, lanes.quick, lambda now: {"paths": files.paths(now, chosen)})


def _add_queries(routes: APIRouter, opening: Opening, lanes: Lanes, uploads: Uploads) -> None:
    @routes.post("/uploads")
    async def upload(request: Request) -> Answer:
        content = await bodies.read_upload(request, "the file")
        return Answer(await lanes.search(lambda: uploads.keep(content)))

    @routes.get("/uploads/{key}")
    async def uploaded(key: str) -> Response:
        return Response(uploads[key], media_type="image/png")

    @routes.get("/samples")
    async def samples(visit: int = 0) -> Answer:
        """The page counts its visits, so that it asks anew at each."""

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
    async def matched(request: Request) -> Answer:
        task = await read_body(request, bodies.Task)
        asked = task["query"], task["candidates"] or [], task["examples"]
        return await _read(opening, lanes.search, lambda now: match(now, *asked))

    @routes.post("/values")
    async def values(request: Request) -> Answer:
        asked = await read_body(request, Part)
        if asked["query"] is None:
            raise HTTPException(422, "query: give a picture.")
        return await _read(opening, lanes.search, lambda now: {"has": query_values(now, **asked)})

    @routes.post("/named")
    async def by_name(request: Request) -> Answer:
        asked = await read_body(request, Name)
        return await _read(opening, lanes.search, lambda now: named(now, **asked))


def _add_piles(routes: APIRouter, opening: Opening, lanes: Lanes) -> None:
    async def as_table(by: str | list[str], where: bodies.Where | None = None) -> Response:
        def job() -> bytes:
            with opening().collection.now() as now:
                rows = sorted_table(now, by, where)[0].round({"confidence": 4})
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, "piles.csv")
                write_rows(file, list(rows), rows.itertuples(index=False), scratch=True)
                return file.read_bytes()

        headers = {"Content-Disposition": 'attachment; filename="piles.csv"'}
        return Response(await lanes.search(job), media_type="text/csv", headers=headers)

    @routes.post("/sorted")
    async def in_piles(request: Request) -> Answer:
        asked = await read_body(request, Piles)
        return await _read(opening, lanes.search, lambda now: piles(now, **asked))

    @routes.post("/table")
    async def table(request: Request) -> Response:
        return await as_table(**await read_body(request, Sorted))

    # These two, and the move of one picture, are released. The page uses the routes that take more.
    @routes.get("/piles")
    async def of_aspect(aspect: str, most: Most = 24) -> Answer:
        return await _read(opening, lanes.search, lambda now: piles(now, aspect, None, most, {}))

    @routes.get("/table")
    async def table_of_aspect(aspect: str) -> Response:
        return await as_table(aspect)


def _add_steps(routes: APIRouter, opening: Opening, lanes: Lanes) -> None:
    steps = Steps(opening)

    @routes.post("/labels", dependencies=WRITING)
    async def label(request: Request) -> Answer:
        asked = await read_body(request, Label)
        given = asked["aspect"], list(map(str, asked["pictures"])), asked["value"]
        return Answer(await lanes.teaching.noting(lambda: steps.label(*given)))

    @routes.post("/piles", dependencies=WRITING)
    async def move(request: Request) -> Answer:
        asked = await read_body(request, Move)
        given = asked["aspect"], [str(asked["file_name"])], asked["value"]
        return Answer({"before": (await lanes.teaching(lambda: steps.label(*given)))["before"][0]})

    @routes.post("/save", dependencies=WRITING)
    async def save(request: Request) -> Answer:
        asked = await read_body(request, Saving)
        try:
            return Answer(await lanes.teaching.noting(lambda: steps.save(**asked)))
        except NameTaken as error:
            raise HTTPException(409, str(error)) from None

    @routes.post("/forget", dependencies=WRITING)
    async def forget(request: Request) -> Answer:
        asked = await read_body(request, Name)
        return Answer(await lanes.teaching(lambda: steps.forget(**asked)))

    @routes.post("/steps", dependencies=WRITING)
    async def turn(request: Request) -> Answer:
        asked = await read_body(request, Turn)
        await lanes.teaching(lambda: steps.turn(asked["step"], asked["undone"]))
        return Answer(asked)
