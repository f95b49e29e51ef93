"""The pictures that a search shows, as evidence about pairs."""

from torch import Tensor

from aspect_fsl.aspects.evidence import DISLIKED, Shown, Way
from aspect_fsl.aspects.examples import from_shown
from aspect_fsl.aspects.traversal import known_terms
from aspect_fsl.model import reading
from aspect_fsl.model.errors import InputError
from aspect_fsl.search import names
from aspect_fsl.search.asking import Query, described
from aspect_fsl.search.snapshot import Snapshot


def shown_in(now: Snapshot, asked: Query) -> Shown | None:
    """Its examples or its groups."""
    if asked.examples:
        return Shown.of(Way.EXAMPLES, now.embed(asked.examples), list(range(len(asked.examples))))
    if not asked.groups:
        return None
    pictures = [each for group in asked.groups for each in group]
    numbers = [number for number, group in enumerate(asked.groups) for _ in group]
    embeddings, seen = now.embed(pictures), dict[bytes, int]()
    for place, row in enumerate(embeddings.cpu().numpy()):
        if (first := seen.setdefault(row.tobytes(), place)) != place:
            one, other = numbers[first] + 1, numbers[place] + 1
            name = described(pictures[place], f"Picture {place - numbers.index(other - 1) + 1}")
            found = (
                f"twice in group {one}" if one == other else f"in group {other} and in group {one}"
            )
            raise InputError(f"{name} is {found}, or a copy of it is; give each picture once.")
    return Shown.of(Way.GROUPS, embeddings, numbers)


def marked_in(asked: Query, embeddings: Tensor) -> Shown:
    """From the embeddings of its likes, of its dislikes, and of its query, which counts as a like."""
    rows, likes = [each.tobytes() for each in embeddings.cpu().numpy()], len(asked.like)
    disliked = set(rows[likes : len(asked.marks)])
    for place, row in enumerate(rows[:likes], start=1):
        if row in disliked:
            name = described(asked.like[place - 1], "A picture")
            raise InputError(f"{name} is both liked and disliked (like {place}); keep one mark.")
    numbers = [0] * likes + [DISLIKED] * len(asked.dislike) + [0]
    return Shown.of(Way.MARKS, embeddings, numbers[: len(rows)])


def marks_of(now: Snapshot, asked: Query) -> Shown:
    query = [] if asked.query is None else [asked.query]
    return marked_in(asked, now.embed([*asked.marks, *query]))


def readings(now: Snapshot, asked: Query) -> list[str]:
    """A column or a saved aspect may hide one, which then gets a name that passes over those."""
    shown = shown_in(now, asked)
    if asked.marks and not shown:
        shown = marks_of(now, asked)
    if not shown:
        return []
    if known_terms(now.fits):
        found = from_shown(now.fits, shown).readings
        return [e + names.SEEN * (names.taken(now, e).source != names.IN_WORDS) for e in found]
    if shown.way == Way.MARKS:
        return []
    name = reading.read_aspect(now.reader, shown.means(), gallery=now.sample.seen_by_gate)
    return [name] if name else []
