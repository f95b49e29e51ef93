"""The aspect that a name stands for: a saved one, a trained one, a built-in one or a column."""

import warnings
from typing import Any, NamedTuple

from aspect_fsl.aspects.labels import MOST_LABELS, from_labels
from aspect_fsl.aspects.saved import Saved
from aspect_fsl.data.headings import heading_of
from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Aspect
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold
from aspect_fsl.search.definitions import made_again
from aspect_fsl.search.rows import Column
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.settings import UNNAMED_ENCODER, digest


class Named(NamedTuple):
    """An aspect with what it was made from. It is the same object for as long as that is."""

    aspect: Aspect
    saved: Saved | None


def combined(now: Snapshot, names: reading.Names) -> Aspect:
    return reading.combined(names, lambda name: named(now, name).aspect, lambda: now.sample.gallery)


def named(now: Snapshot, name: str) -> Named:
    reader, gallery, key = now.reader, now.sample.seen_by_gate, fold(name)
    is_own = key in (reader.config.aspect_spreads or {}) or reading.in_vocabulary(reader, key)
    if saved := saved_aspect(now, key) or (None if is_own else column_aspect(now, key)):
        return now.memory.get(
            ("aspect", key),
            (now.settings.epoch, saved),
            lambda: Named(saved.aspect(reader, gallery), saved),
        )
    # It is made each time for its checks, and kept so that its short vectors are.
    aspect = reading.from_name(reader, name, gallery, [*now.view.aspects, *now.settings.columns])
    return now.memory.get(("aspect", key), (now.settings.epoch, None), lambda: Named(aspect, None))


def saved_aspect(now: Snapshot, key: str) -> Saved | None:
    if (content := now.view.aspects.get(key)) is None:
        return None

    def load() -> Saved:
        saved = Saved.from_bytes(content, key).by_id(now.view)
        fits = now.settings.encoder in (saved.encoder, UNNAMED_ENCODER)
        return saved if fits else made_again(now, key, saved)

    depends_on = now.settings.encoder, now.settings.built, content
    return now.memory.get(("saved", key), depends_on, load)


def column_aspect(now: Snapshot, key: str, newest: bool = False) -> Saved | None:
    """Fitted on first use, and again when its labels change.

    Args:
        newest: Also in a large collection, where that takes long, and otherwise waits for `index`.
    """
    if not (heading := heading_of(now.settings.columns, key)):
        return None

    def fitted() -> Saved:
        labels = Column.of(now, heading).labels(now)
        hashes = [each.hash for each in now.view.pictures([int(id) for id in labels])]
        return now.memory.get(
            ("fitted", heading),
            (now.settings.epoch, digest(labels, hashes)),
            lambda: from_labels(now.sample, now.view, heading, labels),
        )

    if newest or len(now.view) <= MOST_LABELS:
        return now.memory.get(("newest", heading), now.view.version, fitted)
    return now.memory.get(("built", heading), (now.settings.epoch, now.settings.built), fitted)


def known_aspects(now: Snapshot) -> dict[str, dict[str, Any]]:
    from aspect_fsl.data.columns import ID_SHARE

    config, saved = now.reader.config, {}
    for name, content in now.view.aspects.items():
        try:
            saved[name] = Saved.from_bytes(content, name).definition
        except InputError as error:
            warnings.warn(str(error), stacklevel=2)
    sources: dict[str, dict[str, Any]] = {
        "saved": saved,
        "trained": {name: {} for name in config.aspect_spreads or {}},
        "built-in": config.vocabulary or {},
    }
    found: dict[str, dict[str, Any]] = {}
    for source, known in sources.items():
        for name, each in known.items():
            found.setdefault(name, {"source": source, "values": each.get("values", [])})
    for heading in now.settings.columns:
        values = sorted(Column.of(now, heading).cells)
        hidden = fold(heading) in found or reading.in_vocabulary(now.reader, heading)
        if not hidden and 2 <= len(values) <= min(reading.MAX_VALUES, ID_SHARE * len(now.view)):
            found[heading] = {"source": "column", "values": values}
    return found
