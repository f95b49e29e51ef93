"""What requests may hold, with the limits that apply over HTTP."""

import base64
import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter
from starlette.datastructures import UploadFile

from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import shown_page
from aspect_fsl.model.task_forms import MAX_EXAMPLES
from aspect_fsl.search.asking import MAX_CHANGES
from aspect_fsl.search.snapshot import Name, named
from aspect_fsl.search.suggesting import MAX_SUGGESTIONS
from aspect_fsl.web.guard import MAX_BODY

# A phone's "50 megapixels" are a little more. A JPEG is decoded at a fraction of its size.
MAX_PIXELS, MAX_JPEG_PIXELS = 52_000_000, 110_000_000
MAX_UPLOADS = 16
MAX_MARKS = 200
MAX_VALUES = 100
MAX_HITS = 1000
MAX_OFFSET = 10_000
MAX_NEIGHBOURS = 50
MAX_ASPECTS = 16
# Of a filter: its columns, the items of one list, and all its values and ranges.
MAX_COLUMNS, MAX_LISTED, MAX_CONDITIONS = 32, 1000, 10_000
RANGE = ("min", "max")
# Of JSON. While it is parsed no other thread runs, and an item of three bytes takes up to 80.
MAX_ITEMS, MAX_ITEMS_WITH_LABELS = 50_000, 1_000_000
# Less is parsed sooner than it is handed to a thread.
SMALL_BODY = 2**13

Text = Annotated[str, Field(max_length=1024)]
Cell = Annotated[str, Field(max_length=10_000)] | bool | int | float | None
Row = Annotated[
    dict[Text, Cell | Annotated[list[Cell], Field(max_length=MAX_VALUES)]], Field(max_length=200)
]
Ends = dict[Text, Cell]
Several = Annotated[list[Cell | Ends], Field(max_length=MAX_LISTED)]
Condition = Cell | dict[Text, Cell | Ends | Several]


def _conditions_in(given: Any) -> int:
    if isinstance(given, str):
        return given.count(",") + 1
    if isinstance(given, dict):
        return max(1, sum(_conditions_in(each) for key, each in given.items() if key not in RANGE))
    return max(1, sum(map(_conditions_in, given))) if isinstance(given, list) else 1


def _few_conditions(where: Any) -> Any:
    """Before the types are checked, which takes longer."""
    with suppress(RecursionError):
        if (
            not isinstance(where, dict)
            or sum(map(_conditions_in, where.values())) <= MAX_CONDITIONS
        ):
            return where
    raise HTTPException(
        422, f"where: the limit is {MAX_CONDITIONS:,} conditions, where each value or range is one."
    )


Where = Annotated[
    dict[Text, Condition | Annotated[list[Condition], Field(max_length=MAX_LISTED)]],
    Field(max_length=MAX_COLUMNS),
    BeforeValidator(_few_conditions),
]
_WHERE, _TEXT = TypeAdapter[Any](Where), TypeAdapter[str](Text)


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Upload(Body):
    base64: str = Field(description="The bytes of a picture's file.")


# Any text: a file's name may hold bytes that are not UTF-8, which pydantic's strings refuse.
Picture = Annotated[
    Upload | Any, Field(union_mode="left_to_right", description="A file_name, an id or an upload.")
]
Values = Annotated[list[Text], Field(max_length=MAX_VALUES)]
Box = Annotated[list[float], Field(min_length=4, max_length=4)]
Examples = Annotated[list[Picture], Field(max_length=MAX_EXAMPLES)]
Marks = Annotated[list[Picture], Field(max_length=MAX_MARKS)]
Names = (
    Annotated[list[Text], Field(max_length=MAX_ASPECTS)]
    | Annotated[dict[Text, float], Field(max_length=MAX_ASPECTS)]
)


class Showing(Body):
    """The arguments of `Index.readings`."""

    query: Picture = None
    examples: Examples | None = None
    groups: Annotated[list[Examples], Field(max_length=MAX_EXAMPLES)] | None = None
    like: Marks | None = None
    dislike: Marks | None = None


class Asking(Showing):
    aspect: Names | Text | None = None
    values: Values | None = None
    text: Text | None = None
    where: Where | None = None
    box: Box | None = None
    focus: Text | None = None
    applies_to: Values | Text | None = None
    change: Annotated[dict[Text, Any], Field(max_length=MAX_CHANGES)] | None = Field(
        None, description="For each aspect a word, a file_name, or an upload."
    )
    differ: Annotated[list[Text], Field(max_length=MAX_CHANGES)] | Text | None = None


class Search(Asking):
    """The arguments of `Index.search`."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"query": "a.jpg", "aspect": "colour"}]}
    )
    top_k: int = Field(10, ge=1, le=MAX_HITS)
    exact: bool = False
    min_score: float | None = Field(None, ge=0, le=1)
    one_per: Text | None = None
    exclude_query: bool = False
    offset: int = Field(0, ge=0, le=MAX_OFFSET)


class Neighbours(Body):
    """The arguments of `Index.neighbours`, and a page of its rows."""

    aspect: Names | Text | None = None
    top_k: int = Field(10, ge=1, le=MAX_NEIGHBOURS)
    where: Where | None = None
    one_per: Text | None = None
    min_score: float | None = Field(None, ge=0, le=1)
    offset: int = Field(0, ge=0)
    limit: int = Field(MAX_HITS, ge=0, le=MAX_OFFSET)


class Files(Body):
    """File names, or the value of each, which names its folder."""

    pictures: (
        Annotated[list[Any], Field(max_length=MAX_HITS)]
        | Annotated[dict[Any, Cell], Field(max_length=MAX_HITS)]
    )


class Definition(Asking):
    """The arguments of `Index.define`."""

    column: Text | None = None
    labels: dict[Any, Cell | list[Cell]] | None = None
    ordered: bool = False
    triplets: list[list[Any]] | None = None


class Pictures(Body):
    """The arguments of `Index.vectors`."""

    pictures: Annotated[list[Picture], Field(min_length=1, max_length=MAX_HITS)]
    aspect: Names | Text | None = None


class Prediction(Pictures):
    """The arguments of `Index.predict`."""

    aspect: Text


class Suggesting(Body):
    """The arguments of `Index.suggest`."""

    aspect: Text | None = None
    count: int = Field(10, ge=1, le=MAX_SUGGESTIONS)


class Task(Body):
    query: Picture
    candidates: Examples
    examples: Examples | None = None


class Addition(Body):
    picture: Picture
    row: Row | None = None


Kind = TypeVar("Kind", bound=Body)
LISTS = ("examples", "like", "dislike", "values", "candidates", "pictures")
ONE_OR_SEVERAL = ("aspect", "differ", "applies_to")
AS_JSON = ("where", "row", "labels", "box", "groups", "change", "triplets")
PICTURES = ("query", "picture", "examples", "like", "dislike", "candidates", "pictures")


def documented(kind: type[Body]) -> dict[str, Any]:
    """For a route that reads its body itself, since that may be JSON or a form."""
    schema = kind.model_json_schema()
    upload = json.dumps(schema.pop("$defs", {}).get("Upload", {}))
    schema = json.loads(json.dumps(schema).replace('{"$ref": "#/$defs/Upload"}', upload))
    file = {"type": "string", "format": "binary"}
    fields = {name: file if name in PICTURES else {"type": "string"} for name in kind.model_fields}
    form = {
        name: {"type": "array", "items": each} if name in LISTS else each
        for name, each in fields.items()
    }
    content = {
        "application/json": schema,
        "multipart/form-data": {"type": "object", "properties": form},
    }
    return {
        "requestBody": {
            "required": True,
            "content": {key: {"schema": each} for key, each in content.items()},
        }
    }


async def read_body(request: Request, kind: type[Kind], most: int = MAX_ITEMS) -> dict[str, Any]:
    """Its fields, with each picture as a name in the index or as checked bytes."""
    # The explorer keeps uploads, so that an address can name one.
    kept, parsing = getattr(request.app.state, "uploads", None), request.app.state.parsing
    if request.headers.get("content-type", "").startswith("multipart/"):
        async with request.form(max_part_size=MAX_BODY) as form:
            parts = [
                (name, await part.read() if isinstance(part, UploadFile) else part)
                for name, part in form.multi_items()
            ]
        return await parsing(lambda: _fields(kind.model_validate(_from_form(parts, most)), kept))
    content = await request.body()

    def parse() -> dict[str, Any]:
        check_items([content], most)
        return _fields(kind.model_validate(as_json(content, "The body")), kept)

    is_quick = len(content) < SMALL_BODY and b"base64" not in content
    return parse() if is_quick else await parsing(parse)


async def read_upload(request: Request, name: str) -> bytes:
    """A body that is a picture's file."""
    content = await request.body()
    return await request.app.state.parsing(lambda: checked_upload(content, name))


def _fields(body: Body, kept: dict[str, bytes] | None) -> dict[str, Any]:
    found, uploads = dict(body), 0

    def picture(field: str, given: Any) -> Name | bytes | None:
        nonlocal uploads
        given = named(given)
        if isinstance(given, str) or (given is None and field not in (*LISTS, "groups")):
            return None if given is None else Name(given)
        if isinstance(given, dict) and isinstance(given.get("upload"), str) and kept is not None:
            given = kept[given["upload"]]
        if (uploads := uploads + 1) > MAX_UPLOADS:
            raise HTTPException(413, f"The limit is {MAX_UPLOADS} uploaded pictures in a request.")
        if not isinstance(given, Upload | bytes):
            raise InputError(
                f'Give each picture in {field} as a file_name or as {{"base64": ...}}.'
            )
        try:
            content = given if isinstance(given, bytes) else base64.b64decode(given.base64)
        except ValueError:
            raise InputError(f"The upload in {field} is not base64.") from None
        return checked_upload(content, f"the upload in {field}")

    for field in () if isinstance(body, Files) else set(PICTURES) & found.keys():
        given = found[field]
        if field in LISTS:
            found[field] = [picture(field, each) for each in given] if given else None
        else:
            found[field] = picture(field, given)
    if groups := found.get("groups"):
        found["groups"] = [[picture("groups", each) for each in group] for group in groups]
    for name, value in (found.get("change") or {}).items():
        if isinstance(value, str):
            found["change"][name] = Name(_TEXT.validate_python(value))
        elif isinstance(value, dict):
            upload = Upload.model_validate(value) if "base64" in value else value
            found["change"][name] = picture("change", upload)
    return found


def checked_upload(content: bytes, name: str) -> bytes:
    limit = MAX_JPEG_PIXELS if content.startswith(b"\xff\xd8") else MAX_PIXELS
    with shown_page(content, name) as page:
        load = page.load
    if load > limit:
        deep = f", or {4 * limit:,} bytes when decoded" * (load > page.pixels)
        raise HTTPException(
            413, f"{name.capitalize()} is over the limit of {limit:,} pixels{deep}."
        )
    return content


def check_items(texts: Iterable[str | bytes], most: int = MAX_ITEMS) -> None:
    """Of JSON, without parsing it."""
    contents = (each.encode(errors="replace") if isinstance(each, str) else each for each in texts)
    if sum(each.count(mark) for each in contents for mark in b",[{") > most:
        raise HTTPException(
            413, f"The body is over the limit of {most:,} commas and opening brackets."
        )


def as_where(text: str) -> Where:
    return _WHERE.validate_python(as_json(text, "where"))


def as_json(text: str | bytes, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise HTTPException(422, f"{what} is not JSON.") from None


def _from_form(parts: list[tuple[str, Any]], most: int) -> dict[str, Any]:
    """A list's field is repeated, and a mapping, a box or groups are written as JSON."""
    check_items((value for name, value in parts if name not in PICTURES), most)
    given = defaultdict[str, list[Any]](list)
    for name, value in parts:
        is_json = name in AS_JSON or (name in ("aspect", "differ") and value[:1] in ("{", "["))
        given[name].append(as_json(value, name) if is_json else value)
    return {name: _as_one(name, values) for name, values in given.items()}


def _as_one(name: str, values: list[Any]) -> Any:
    if name in LISTS or len(values) == 1:
        return values if name in LISTS else values[0]
    if name in ONE_OR_SEVERAL and all(isinstance(each, str) for each in values):
        return values
    if all(isinstance(each, dict) for each in values):
        merged = {key: value for each in values for key, value in each.items()}
        if len(merged) == sum(map(len, values)):
            return merged
    raise InputError(f"The form gives {name} more than once; give it once, with all that it holds.")
