"""The routes of a study. The server keeps no state but the study's file."""

import base64
import io
import secrets
import warnings
from functools import lru_cache
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException
from pydantic import Field

from aspect_fsl.data.answer_store import AnswerStore
from aspect_fsl.model.errors import InputError
from aspect_fsl.study.learning import QuickLearner
from aspect_fsl.study.overview import overview
from aspect_fsl.study.turns import join, turn
from aspect_fsl.web.bodies import Body, Text
from aspect_fsl.web.guard import Access
from aspect_fsl.web.serving import add_page, new_app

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


class Choice(Visit):
    question: int
    position: int | None
    seconds: float = Field(ge=0, allow_inf_nan=False)


class Undoing(Visit):
    answered: int = Field(ge=0, lt=2**31)


class Instruction(Body):
    text: str = Field(max_length=5000)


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

    def checked(visit: Visit, returning: bool | None = True) -> tuple[str, bool]:
        if visit.study != own:
            raise HTTPException(
                409, "This page belongs to another study than the one that is running now."
            )
        return join(store, visit.participant, returning)

    def view(participant: str) -> dict[str, Any]:
        while True:
            answered, total, number = turn(store, participant, left_out)
            found = {
                "participant": participant,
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
        settings = store.settings
        return {
            "study": own,
            "instruction": settings.get("instruction", ""),
            "length": settings.get("length", len(store.questions) - len(left_out)),
            "odd_one_out": store.questions[0].query is None,
            "id_parameter": id_parameter,
        }

    @app.post("/study/join")
    def arrive(arrival: Arrival) -> dict[str, Any]:
        participant, taken = checked(arrival, arrival.returning)
        return {"taken": participant} if taken else view(participant)

    @app.post("/study/answer")
    def answer(choice: Choice) -> dict[str, Any]:
        """It names its question, so sending it twice stores it once."""
        participant, _ = checked(choice)
        store.record(participant, choice.question, choice.position, round(choice.seconds, 3))
        return view(participant)

    @app.post("/study/undo")
    def undo(undoing: Undoing) -> dict[str, Any]:
        participant, _ = checked(undoing)
        store.undo(participant, undoing.answered)
        return view(participant)

    app.include_router(_overview_routes(store, learner))
    add_page(app, "study")
    return app


def _overview_routes(store: AnswerStore, learner: QuickLearner) -> APIRouter:
    def has_key(x_study_key: Annotated[str, Header()] = "") -> None:
        if not secrets.compare_digest(x_study_key.encode(), store.settings["key"].encode()):
            raise HTTPException(403, "Open the overview by the link that the command printed.")

    routes = APIRouter(prefix="/overview", dependencies=[Depends(has_key)])
    routes.add_api_route("/answers", lambda: overview(store))
    routes.add_api_route("/curve", lambda: learner.curve())

    @routes.put("/instruction")
    def instruct(instruction: Instruction) -> dict[str, Any]:
        store.put("instruction", instruction.text.strip())
        return {}

    return routes
