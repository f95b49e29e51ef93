"""The aspect that a search asks for. A name is a saved aspect, a trained one, a built-in one or a column."""

from collections.abc import Sequence
from typing import Any

from aspect_fsl.data.columns import ID_SHARE
from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Aspect
from aspect_fsl.model.spelling import fold
from aspect_fsl.search import teaching
from aspect_fsl.search.collection import Collection, Pictures
from aspect_fsl.search.rows import Column, heading_of
from aspect_fsl.search.saved import Saved


def chosen_aspect(
    collection: Collection,
    examples: Pictures,
    aspect: reading.Names | None,
    values: Sequence[str] | None,
) -> Aspect:
    model = collection.model
    if aspect:
        return reading.combined(
            aspect, lambda name: named(collection, name), lambda: collection.gallery
        )
    if values is not None:
        return reading.from_term(model, reading.values_term(model, values, collection.gallery))
    if not examples:
        return model.plain()
    shown = collection.embed(examples)
    reading.check_shown(model, shown)
    return reading.from_examples(model, shown, collection.seen_by_gate)


def named(collection: Collection, name: str) -> Aspect:
    model, view, key = collection.model, collection.view, fold(name)
    saved = saved_aspect(collection, key)
    if not (
        saved or key in (model.config.aspect_spreads or {}) or reading.in_vocabulary(model, key)
    ):
        saved = column_aspect(collection, key)
    if saved:
        return collection.memory.get(
            ("aspect", key),
            (view.epoch, saved),
            lambda: saved.aspect(model, collection.seen_by_gate),
        )
    # It is made each time for its checks, and kept so that its short vectors are.
    aspect = reading.from_name(model, name, collection.seen_by_gate, [*view.aspects, *view.columns])
    return collection.memory.get(("aspect", key), (view.epoch, None), lambda: aspect)


def saved_aspect(collection: Collection, key: str) -> Saved | None:
    if not (content := collection.view.aspects.get(key)):
        return None

    def load() -> Saved:
        saved = Saved.from_bytes(content)
        return (
            saved if saved.model == collection.identity else teaching.again(collection, key, saved)
        )

    return collection.memory.get(("saved", key), (collection.view.settings["model"], content), load)


def column_aspect(collection: Collection, key: str) -> Saved | None:
    """Fitted on first use. Rows that change later count once the index is opened or built again."""
    if not (heading := heading_of(collection.view.columns, key)):
        return None
    return collection.once(
        ("fitted", heading),
        lambda: teaching.from_labels(
            collection, heading, teaching.column_labels(collection, heading)
        ),
    )


def known_aspects(collection: Collection) -> dict[str, dict[str, Any]]:
    config, view = collection.model.config, collection.view
    sources: dict[str, dict[str, Any]] = {
        "saved": {name: Saved.from_bytes(each).definition for name, each in view.aspects.items()},
        "trained": {name: {} for name in config.aspect_spreads or {}},
        "built-in": config.vocabulary or {},
    }
    found: dict[str, dict[str, Any]] = {}
    for source, known in sources.items():
        for name, each in known.items():
            found.setdefault(name, {"source": source, "values": each.get("values", [])})
    for heading in view.columns:
        values = sorted(Column.of(collection, heading).cells)
        hidden = fold(heading) in found or reading.in_vocabulary(collection.model, heading)
        if not hidden and 2 <= len(values) <= min(reading.MAX_VALUES, ID_SHARE * len(view)):
            found[heading] = {"source": "column", "values": values}
    return found
