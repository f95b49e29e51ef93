"""The pictures that a search shows, as the reader's evidence."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Aspect, Parts
from aspect_fsl.model.clusters import means_of
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.evidence import Evidence, Way, Weights, shots_of
from aspect_fsl.model.reading import readings_of
from aspect_fsl.search import names
from aspect_fsl.search.asking import Query, described
from aspect_fsl.search.codes import decoded
from aspect_fsl.search.snapshot import Pictures, Snapshot


class Marked(NamedTuple):
    """Likes and dislikes as evidence, with the weights that they give."""

    evidence: Evidence
    weights: Weights
    parts: Parts

    @property
    def liked(self) -> Tensor:
        return self.evidence.members[0, :, 0] > 0

    @property
    def aspect(self) -> Aspect:
        return self.evidence.aspect(self.weights)


class Shown(NamedTuple):
    """Embeddings, and whether each is in each group. Of marks, the first group is the likes.

    Attributes:
        ids: If each has one.
    """

    way: Way
    embeddings: Tensor
    members: Tensor
    ids: np.ndarray | None

    @classmethod
    def of(cls, now: Snapshot, way: Way, pictures: Pictures, numbers: list[int]) -> "Shown":
        members = torch.eye(max(numbers) + 1, device=now.reader.device)[numbers]
        return cls(way, now.embed(pictures), members, now.ids_of(pictures))

    def parts(self, now: Snapshot) -> Parts:
        parts = now.reader.parts(self.embeddings)[None]
        return decoded(now, parts, self.ids) if now.is_large else parts

    def evidence(self, now: Snapshot, parts: Parts) -> Evidence:
        return now.reader.evidence(parts, self.members[None], self.way, now.fits)

    def weighed(self, now: Snapshot) -> Marked:
        """Of marks."""
        evidence = self.evidence(now, parts := self.parts(now))
        return Marked(evidence, now.reader.weigh(evidence), parts)

    def aspect(self, now: Snapshot) -> Aspect:
        """Of examples or groups."""
        reader = now.reader
        if self.way == Way.EXAMPLES:
            reading.check_shown(reader, self.embeddings)
        code = (
            torch.cat(now.fits.code(self.parts(now)))
            if now.is_large and reader.reads_blocks
            else None
        )
        return reader.read(self.embeddings, shots_of(self.members[None]), now.fits, code)


def shown_in(now: Snapshot, asked: Query) -> Shown | None:
    """Its examples or its groups."""
    if asked.examples:
        return Shown.of(now, Way.EXAMPLES, asked.examples, list(range(len(asked.examples))))
    if not asked.groups:
        return None
    pictures = [each for group in asked.groups for each in group]
    numbers = [number for number, group in enumerate(asked.groups) for _ in group]
    shown, seen = Shown.of(now, Way.GROUPS, pictures, numbers), dict[bytes, int]()
    for place, row in enumerate(shown.embeddings.cpu().numpy()):
        if (first := seen.setdefault(row.tobytes(), place)) != place:
            one, other = numbers[first] + 1, numbers[place] + 1
            name = described(pictures[place], f"Picture {place - numbers.index(other - 1) + 1}")
            found = (
                f"twice in group {one}" if one == other else f"in group {other} and in group {one}"
            )
            raise InputError(f"{name} is {found}, or a copy of it is; give each picture once.")
    return shown


def marked_in(now: Snapshot, asked: Query, pictures: Pictures) -> Shown:
    """From its likes, its dislikes, and its query, which counts as a like."""
    numbers = [0] * len(asked.like) + [1] * len(asked.dislike) + [0]
    shown = Shown.of(now, Way.MARKS, pictures, numbers[: len(pictures)])
    rows, likes = [each.tobytes() for each in shown.embeddings.cpu().numpy()], len(asked.like)
    disliked = set(rows[likes : len(asked.marks)])
    for place, row in enumerate(rows[:likes], start=1):
        if row in disliked:
            name = described(asked.like[place - 1], "A picture")
            raise InputError(f"{name} is both liked and disliked (like {place}); keep one mark.")
    return shown


def marks_of(now: Snapshot, asked: Query) -> Shown:
    query = [] if asked.query is None else [asked.query]
    return marked_in(now, asked, [*asked.marks, *query])


def readings(now: Snapshot, asked: Query) -> list[str]:
    """A column or a saved aspect may hide one, which then gets a name that passes over those."""
    shown = shown_in(now, asked)
    if asked.marks and not shown:
        shown = marks_of(now, asked)
    if not shown:
        return []
    reader, is_marks = now.reader, shown.way == Way.MARKS
    if not is_marks and (reader.config.aspect_spreads or reading.identical(shown.embeddings)):
        return list(
            filter(None, [reading.read_aspect(reader, means_of(shown.members, shown.embeddings))])
        )
    inside = reader.parts(shown.embeddings[(shown.members[:, 0] > 0) | (not is_marks)])
    found = readings_of(reader, shown.evidence(now, shown.parts(now)), now.fits, inside)
    return [e + names.SEEN * (names.taken(now, e).source != names.IN_WORDS) for e in found]
