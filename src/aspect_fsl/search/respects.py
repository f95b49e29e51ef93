"""The aspect that a search is told, whether by names, words or pictures, or by a saved search."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from aspect_fsl.aspects.examples import examples_in
from aspect_fsl.aspects.saved import Saved
from aspect_fsl.aspects.values import scopes_of, typed
from aspect_fsl.memory import Recent
from aspect_fsl.model import reading, scope
from aspect_fsl.model.aspect import Aspect, counts
from aspect_fsl.model.fits import Fit
from aspect_fsl.model.marks import DISLIKE, LIKE, Leaning
from aspect_fsl.model.scope import Limit
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.teaching import Head
from aspect_fsl.model.worded import Worded
from aspect_fsl.regions import WINDOW_BOXES
from aspect_fsl.search import names
from aspect_fsl.search.asking import Query
from aspect_fsl.search.codes import NAMED_WIDTH, Codes, own_words
from aspect_fsl.search.names import IN_WORDS, TRAINED, Taken
from aspect_fsl.search.pairs import marks_of, shown_in
from aspect_fsl.search.remaking import loaded
from aspect_fsl.search.snapshot import Embedded, Snapshot
from aspect_fsl.stores.batch import WHOLE, WINDOWS
from aspect_fsl.stores.settings import digest

# What saved marks count for another query, beside the aspect that they refined or show.
LEANING = 0.3
MOST_TYPED = 8
BESIDE_THE_ASPECT = "like", "dislike", "text", "where", "box", "focus", "change", "differ"


class Named(NamedTuple):
    """An aspect with what it was made from. It is the same object for as long as that is."""

    aspect: Aspect
    found: Taken
    saved: Saved | None


def named(now: Snapshot, name: str) -> Named:
    found = names.told_of(now, name)
    saved = names.saved_form(now, found)
    own = now.memory.get(
        ("aspect", found),
        (now.fits, saved),
        lambda: Named(aspect_of(now, saved or found), found, saved),
    )
    now.named.append(own)
    return own


def made_from(now: Snapshot, found: Taken, saved: Saved | None) -> str:
    """A digest of all that an aspect depends on, beside the model and the sample."""
    stored = now.view.aspects[found.name] if found.source == names.SAVED else b""
    return digest(stored or (saved and saved.to_bytes()), own_words(now))


def codes_of(now: Snapshot, own: Named) -> Codes | None:
    """An aspect of several terms has none of its own, since those are blocks."""

    def make() -> Codes | None:
        inner, scopes = scope.unscoped(own.aspect)
        terms = [term for weight, term in inner.terms if counts(weight)]
        if len(terms) > 1 or not terms[0].has_exact_points:
            return None
        key = made_from(now, own.found, own.saved)
        # A head's points cost the most, and those that are sure of one value get one code.
        return Codes(now, own.found, terms, NAMED_WIDTH, key, scopes, isinstance(terms[0], Head))

    return now.memory.get(("codes", own.found), (now.fits, own.saved), make)


def named_codes(now: Snapshot) -> list[Codes]:
    """In a large collection, those of the aspects that have been asked for."""
    found = (codes_of(now, each) for each in now.named) if now.is_large else ()
    return list(dict.fromkeys(filter(None, found)))


def aspect_of(now: Snapshot, part: Saved | Taken) -> Aspect:
    if isinstance(part, Saved):
        if "search" in part.definition:
            return _for_any_query(now, restored(now, part))
        if part.vectors:
            return part.vectors.aspect
        if part.head:
            return now.reader.with_values(Aspect.of(part.head), part.scopes)
        return reading.from_examples(now.reader, part.tensors["examples"], now.fits)
    if part.source == TRAINED:
        return reading.from_name(now.reader, part.name)
    return names.fit_of(now, part.name).aspect


def combined(now: Snapshot, mix: reading.Names) -> Aspect:
    return _mixed(now, mix, lambda name: named(now, name).aspect)


def _mixed(now: Snapshot, mix: reading.Names, each: Callable[[str], Aspect]) -> Aspect:
    if (name := sole(mix)) is not None:
        return reading.combined(mix, each) if isinstance(mix, Mapping) else each(name)
    scopes: list[Limit] = []

    def inside(name: str) -> Aspect:
        aspect, own = scope.unscoped(each(name))
        scopes.extend(own if not isinstance(mix, Mapping) or mix[name] else ())
        return aspect

    return _within(now, reading.combined(mix, inside, now.basis), scopes)


def sole(mix: reading.Names | None) -> str | None:
    """The name, if there is just one."""
    every = (
        [mix]
        if isinstance(mix, str)
        else list(mix)
        if isinstance(mix, Mapping | list | tuple)
        else []
    )
    return every[0] if len(every) == 1 and isinstance(every[0], str) else None


def _within(now: Snapshot, aspect: Aspect, scopes: list[Limit]) -> Aspect:
    return scope.scoped(aspect, scopes, aspect.among(now.basis.sample)) if scopes else aspect


def told(now: Snapshot, asked: Query) -> Aspect:
    """With none it is plain similarity."""
    if asked.values is not None:
        return _typed(now, reading.checked_values(asked.values), asked.applies_to)
    if asked.made or asked.aspect:
        aspect = asked.made or combined(now, asked.aspect or "")
    elif shown := shown_in(now, asked):
        aspect = shown.aspect(now)
    else:
        aspect = now.reader.plain(now.fits)
    said = said_scope(now, asked)
    return _within(now, scope.unscoped(aspect)[0], [said]) if said else aspect


def _typed(now: Snapshot, values: list[str], applies_to: Sequence[str]) -> Aspect:
    """The latest are kept, for their next pages and queries. Each search gives the warnings again."""

    def make() -> tuple[Worded, Aspect]:
        worded = typed(now.fits, values, applies_to)
        return worded, now.reader.with_values(Aspect.of(worded.head), scopes_of(worded))

    recent = now.memory.get("typed", now.fits, partial(Recent, MOST_TYPED))
    worded, aspect = recent.get((tuple(values), tuple(applies_to)), make)
    worded.warn_unless_divided(values)
    return aspect


def said_scope(now: Snapshot, asked: Query) -> Limit | None:
    """The words of an aspect's values help to find it."""
    if asked.scope or not asked.applies_to:
        return asked.scope
    found = (name := sole(asked.aspect)) and names.taken(now, name)
    fit = names.fit_of(now, found.name) if found and found.source == IN_WORDS else None
    words = fit.words if isinstance(fit, Fit) and len(fit.words.names) else None
    vectors = words and words.values
    return scope.said(now.basis, now.fits.vocabulary, asked.applies_to, vectors, words)


def _for_any_query(now: Snapshot, own: Query) -> Aspect:
    """Its marks count by the aspect that they show, and by the direction in which they lean."""
    if not own.marks:
        return told(now, own)
    marked = marks_of(now, own).weighed(now)
    aspect, scopes = scope.unscoped(
        told(now, own if own.told else replace(own, made=marked.aspect))
    )
    lean = Leaning.of(marked.evidence, marked.weights, torch.where(marked.liked, LIKE, DISLIKE))
    both = {"aspect": aspect, "lean": Aspect.of(lean)}
    mixed = reading.combined({"aspect": 1, "lean": LEANING}, both.__getitem__, now.basis)
    return _within(now, mixed, scopes)


def parts_of(now: Snapshot, saved: Saved) -> list[Saved | Taken]:
    """The aspects that a saved search names. It holds its own copy of each that the user could change."""
    return [
        loaded(now, name, saved.tensors[f"part {place}"].cpu().numpy().tobytes())
        if f"part {place}" in saved.tensors
        else names.taken(now, name)
        if source == TRAINED
        else _in_words(now, name)
        for place, (source, name, _) in enumerate(saved.definition["search"]["parts"])
    ]


def _in_words(now: Snapshot, name: str) -> Taken:
    own = names.in_words(now, name + names.SEEN)
    return Taken(IN_WORDS, own) if own else names.taken(now, name + names.SEEN, guess=False)


def restored(now: Snapshot, saved: Saved) -> Query:
    """A saved search as it was asked."""
    search, parts = saved.definition["search"], parts_of(now, saved)
    embeddings = saved.tensors["examples"].cpu()
    windows = saved.tensors.get("windows", _no_windows(now, len(embeddings))).cpu()
    pictures: list[Any] = [
        Embedded({WHOLE: whole.numpy(), WINDOWS: own.numpy()}, hash, example)
        for whole, own, hash, example in zip(
            embeddings, windows, search["hashes"], examples_in(saved), strict=True
        )
    ]
    weights = {str(place): each[2] for place, each in enumerate(search["parts"])}
    made = _mixed(now, weights, lambda place: aspect_of(now, parts[int(place)])) if parts else None
    asked = {key: search[key] for key in ("text", "where", "box", "focus", "applies_to")}
    for key in ("examples", "like", "dislike"):
        asked[key] = [pictures[place] for place in search[key]]
    asked["groups"] = [[pictures[place] for place in group] for group in search["groups"]]
    query = next((pictures[place] for place in search["query"]), None)
    # A place is a picture's, and a word is text.
    asked["change"] = {
        name: pictures[each] if isinstance(each, int) else each
        for name, each in search.get("change", {}).items()
    }
    asked["differ"] = search.get("differ", ())
    return Query(query, **asked, made=made, scope=next(iter(saved.scopes), None))


def _no_windows(now: Snapshot, count: int) -> Tensor:
    """Each then counts as the whole picture."""
    shape = count, len(WINDOW_BOXES), now.reader.layout.meaning // 2 + 2
    return torch.zeros(shape, dtype=torch.uint8)


def has_more_than_aspect(now: Snapshot, key: str) -> bool:
    saved = names.saved_aspect(now, key)
    search = saved.definition.get("search", {}) if saved else {}
    return any(map(search.get, BESIDE_THE_ASPECT))


def recalled(now: Snapshot, asked: Query, for_any: bool = False) -> Query:
    """With what a saved search has beside its aspect. From its own query, that is its marks and its box."""
    saved = names.saved_aspect(now, key := fold(sole(asked.aspect) or ""))
    if not (saved and has_more_than_aspect(now, key)):
        return asked
    # For the checks of its weight.
    aspect = combined(now, asked.aspect or "")
    own = now.memory.get(("restored", key), (now.fits, saved), lambda: restored(now, saved))
    kept: dict[str, Any] = {"aspect": None, "text": asked.text or own.text}
    if isinstance(asked.where, Mapping | None):
        kept["where"] = {**(own.where or {}), **(asked.where or {})}
    anew = set(map(fold, [*asked.change, *asked.differ]))
    kept["change"] = {k: e for k, e in own.change.items() if fold(k) not in anew} | {**asked.change}
    kept["differ"] = [*(e for e in own.differ if fold(e) not in anew), *asked.differ]
    if for_any or not is_its_query(now, own, asked):
        focus = (
            asked.focus if asked.of_a_part or (asked.query is None and not for_any) else own.focus
        )
        keeps_all_else = own.changes and not own.told
        return replace(asked, **kept, focus=focus, made=None if keeps_all_else else aspect)
    part, newer = asked if asked.of_a_part else own, now.hashes(asked.marks)
    for key in ("like", "dislike"):
        kept[key] = [*(e for e in getattr(own, key) if e.hash not in newer), *getattr(asked, key)]
    if not asked.applies_to:
        kept |= {"applies_to": own.applies_to, "scope": own.scope}
    ways: dict[str, Any] = {key: getattr(own, key) for key in ("examples", "groups", "made")}
    return replace(asked, **kept, **ways, box=part.box, focus=part.focus)


def is_its_query(now: Snapshot, own: Query, asked: Query) -> bool:
    if own.query is None or asked.query is None:
        return own.query is asked.query
    if (theirs := now.hashes([own.query])) and (ours := now.hashes([asked.query])):
        return theirs == ours
    first, second = now.embed([own.query, asked.query])
    return torch.allclose(first, second, atol=2e-3)
