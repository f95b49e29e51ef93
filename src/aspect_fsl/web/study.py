"""The routes of a study. The server keeps no state but the study's file."""

import base64
import io
import secrets
import tempfile
import warnings
from collections.abc import Set
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException
from pydantic import Field
from starlette.responses import FileResponse, RedirectResponse

from aspect_fsl.model.errors import InputError
from aspect_fsl.study import instruction
from aspect_fsl.study.learning import QuickLearner
from aspect_fsl.study.overview import overview
from aspect_fsl.study.turns import join, length, namesakes, turn
from aspect_fsl.web.bodies import Body, Text
from aspect_fsl.web.docs import add_address
from aspect_fsl.web.guard import Access
from aspect_fsl.web.lanes import Lane
from aspect_fsl.web.serving import STATIC, StrictRoute, add_page, new_app

PICTURE_SIZE = 384


class Visit(Body):
    """
    Attributes:
        study: The id of the study that the page was opened on.
    """

    study: Text
    participant: Text


class Arrival(Visit):
    returning: bool | None = None
    exact: bool = False


class Change(Visit):
    """
    Attributes:
        revision: Of the participant's record, as the page last saw it.
    """

    revision: int | None = None


class Choice(Change):
    question: int
    position: int | None
    seconds: float = Field(ge=0, allow_inf_nan=False)


class Undoing(Change):
    answered: int = Field(ge=0, lt=2**31)


class Instruction(Body):
    """
    Attributes:
        replaces: The instruction as the page last saw it.
    """

    text: str = Field(max_length=5000)
    replaces: str | None = None


def study_app(learner: QuickLearner, access: Access, id_parameter: str) -> FastAPI:
    store, app = learner.store, new_app(access, documented=False)
    store.upgrade()
    own, left_out = store.settings["id"], set((~learner.usable).nonzero()[0].tolist())

    @lru_cache(maxsize=256)
    def picture(id: int) -> str:
        # Inside the answer and encoded anew, so that no name, address or tag gives anything away.
        learner.catalog.read(learner.ids[id], PICTURE_SIZE).save(
            file := io.BytesIO(), "jpeg", quality=92, subsampling=0
        )
        return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"

    def checked(
        visit: Visit, returning: bool | None = True, exact: bool = True
    ) -> tuple[str, bool]:
        if visit.study != own:
            raise HTTPException(
                409, "This page belongs to another study than the one that is running now."
            )
        return join(store, visit.participant, returning, exact)

    def view(participant: str) -> dict[str, Any]:
        # Read first, so that a view which a write overtakes counts as out of date.
        revision = store.revision(participant)
        while True:
            answered, total, number = turn(store, participant, left_out)
            found = {
                "participant": participant,
                "revision": revision,
                "answered": answered,
                "total": total,
                "question": number,
            }
            if number is None:
                return found
            query = store.questions[number].query
            try:
                options = list(map(picture, store.shown(participant, number)))
                return found | {
                    "options": options,
                    "query": None if query is None else picture(query),
                }
            except InputError as error:
                warnings.warn(f"Question {number} is left out: {error}", stacklevel=1)
                left_out.add(number)

    @app.get("/study")
    def about() -> dict[str, Any]:
        return {
            "study": own,
            "instruction": store.settings.get("instruction", ""),
            "length": length(store, left_out),
            "odd_one_out": store.questions[0].query is None,
            "id_parameter": id_parameter,
        }

    @app.post("/study/join")
    def arrive(arrival: Arrival) -> dict[str, Any]:
        participant, taken = checked(arrival, arrival.returning, arrival.exact)
        if not taken:
            return view(participant)
        records = namesakes(store, arrival.participant, arrival.exact)
        return {"taken": participant, "records": records}

    @app.post("/study/answer")
    def answer(choice: Choice) -> dict[str, Any]:
        """It names its question, so sending it twice stores it once."""
        participant, _ = checked(choice)
        seconds = round(choice.seconds, 3)
        saved = store.record(
            participant, choice.question, choice.position, seconds, revision=choice.revision
        )
        return view(participant) | {"saved": saved}

    @app.post("/study/undo")
    def undo(undoing: Undoing) -> dict[str, Any]:
        participant, _ = checked(undoing)
        saved = store.undo(participant, undoing.answered, undoing.revision)
        return view(participant) | {"saved": saved}

    app.include_router(_overview_routes(learner, left_out))
    # A browser sends a password unasked only within the folder of the page that asked for it.
    add_address(app, "/overview", lambda: FileResponse(STATIC / "overview.html"))
    add_address(app, "/static/overview.html", lambda: RedirectResponse("../overview"))
    add_page(app, "study")
    return app


def _overview_routes(learner: QuickLearner, left_out: Set[int]) -> APIRouter:
    store = learner.store

    def has_key(x_study_key: Annotated[str, Header()] = "") -> None:
        if not secrets.compare_digest(x_study_key.encode(), store.settings["key"].encode()):
            raise HTTPException(403, "Open the overview by the link that the command printed.")

    routes = APIRouter(prefix="/overview", dependencies=[Depends(has_key)], route_class=StrictRoute)
    # Apart from the threads that take the participants' answers.
    counting, fitting = Lane(2), Lane(1)

    @routes.get("/answers")
    async def answers() -> dict[str, Any]:
        return await counting(lambda: overview(store, left_out))

    @routes.get("/curve")
    async def curve() -> dict[str, Any]:
        return await fitting(learner.curve)

    @routes.get("/export")
    async def export(suffix: Literal["csv", "jsonl"] = "csv") -> dict[str, Any]:
        def job() -> str:
            with tempfile.TemporaryDirectory() as folder:
                store.export(file := Path(folder, f"answers.{suffix}"))
                return file.read_bytes().decode()

        return {"name": f"{store.path.stem}.{suffix}", "text": await counting(job)}

    @routes.put("/instruction")
    def instruct(given: Instruction) -> dict[str, Any]:
        stands = instruction.save(store, text := given.text.strip(), given.replaces)
        return {"saved": stands == text, "instruction": stands}

    return routes
