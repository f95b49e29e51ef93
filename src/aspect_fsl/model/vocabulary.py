"""The aspects that are known in words, and which of them a typed name or value means."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .spelling import fold

THING_PROMPT = "a photo of {}."
# The cosine from which a typed name means a known one, and what is added if it contains that one.
NEAR, CONTAINED = 0.63, 0.2
# A name with one of these is never taken for the nearest aspect, which would seem to read the trait.
SENSITIVE = re.compile(
    r"\b(gender|sex\w*|age|race|racial|ethnicity|skin|complexion|nationality|religio\w+|caste|"
    r"disability|politic\w+|emotion|attractiveness|identity)\b"
)


def spelt_out(name: str) -> str:
    """As in a sentence: `baseColour` and `base_colour` are "base colour"."""
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", name))


def bare(value: str) -> str:
    """Without its article."""
    return re.sub(r"^(an?|the) ", "", spelt_out(fold(value)))


def stem(name: str) -> str:
    """What is left of a name when spaces and a plural do not count either."""
    return spelt_out(name).replace(" ", "").removesuffix("s")


class Near(NamedTuple):
    """An aspect, its name that is closest to a typed one, and whether that is near enough to take it."""

    aspect: str
    name: str
    is_near: bool


@dataclass(frozen=True)
class Entry:
    """
    Attributes:
        also: Its other names.
        applies_to: What pictures that have it show. If it is empty, that is not said.
        prompts: Captions with `{}` where a value goes.
        general: Whether it keeps its name beside a column, and is read where there is no collection.
    """

    values: list[str]
    also: list[str] = field(default_factory=list)
    applies_to: list[str] = field(default_factory=list)
    prompts: list[str] = field(default_factory=list)
    general: bool = False

    @property
    def counts(self) -> tuple[int, int, int]:
        """Of its vectors. Its names were encoded only if its prompts are known."""
        return len(self.values), len(self.applies_to), (1 + len(self.also)) * bool(self.prompts)


class Words(NamedTuple):
    """An entry with a vector for each of its values, each thing that it applies to, and each name."""

    entry: Entry
    values: Tensor
    things: Tensor
    names: Tensor


def unpacked(entries: Mapping[str, Entry], tensors: Mapping[str, Tensor]) -> dict[str, Words]:
    """From `codes` of 8 bits, a scale for each, and the `centre` that all share."""
    vectors = (tensors["codes"] * tensors["scales"]).add_(tensors["centre"])
    blocks = iter(vectors.split([count for each in entries.values() for count in each.counts]))
    return {name: Words(e, next(blocks), next(blocks), next(blocks)) for name, e in entries.items()}


class Vocabulary:
    """A user's `own` aspects replace the model's of their names.

    Attributes:
        knows_cosines: Whether the words are those of the default tower, whose cosines have a known scale.
    """

    def __init__(
        self, known: Mapping[str, Words], own: Mapping[str, Words], knows_cosines: bool
    ) -> None:
        self._known, self.own, self.knows_cosines = known, own, knows_cosines
        self.words = {**known, **own}

    def general(self, name: str) -> str | None:
        """What the general aspect is called that has this name, or this other name."""
        found = ((own, each.entry) for own, each in self._known.items() if each.entry.general)
        return next((own for own, each in found if fold(name) in (own, *each.also)), None)

    @cached_property
    def anything(self) -> Tensor | None:
        """The mean of all that the model's aspects apply to. What fits it says nothing of a picture."""
        things = {
            thing: vector
            for each in self._known.values()
            for thing, vector in zip(each.entry.applies_to, each.things, strict=True)
        }
        return (
            torch.stack(list(things.values())).mean(dim=0)
            if things and self.knows_cosines
            else None
        )

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict[str, list[str]](list)
        for name in self.words:
            found[stem(name)].insert(0, name)
            for other in self.words[name].entry.also:
                found[stem(other)].append(name)
        return found

    def called(self, name: str) -> list[str]:
        """Those that go by this name. A collection has to choose between several."""
        found = self._by_name.get(stem(name), [])
        if own := [each for each in found if each in self.own]:
            return own
        if first := self.general(name):
            # "object" is one more name for "kind", and so for each aspect that is a kind of thing.
            found = [first, *found, *self._by_name[stem(first)]]
        return list(dict.fromkeys(found))

    def nearest(self, name: str, encode: Callable[[list[str]], Tensor]) -> list[Near]:
        """By meaning, the nearest first."""
        known = [
            (own, other)
            for own, each in self.words.items()
            for other in (own, *each.entry.also)[: len(each.names)]
        ]
        if not self.knows_cosines or SENSITIVE.search(typed := spelt_out(name)[:50]):
            return []
        vectors = torch.cat([each.names for each in self.words.values()])
        asked, centre = encode([typed])[0], vectors.mean(dim=0)
        scores = (F.normalize(vectors - centre) @ F.normalize(asked - centre, dim=0)).cpu()
        said = set(typed.split())
        scores += CONTAINED * torch.tensor([said >= set(other.split()) for _, other in known])
        found: dict[str, Near] = {}
        for place in scores.argsort(descending=True, stable=True)[:50].tolist():
            own, other = known[place]
            found.setdefault(own, Near(own, other, bool(scores[place] >= NEAR)))
        return list(found.values())

    @cached_property
    def _bare_values(self) -> dict[str, set[str]]:
        """With the last word of each, as "collar" is of "shirt collar"."""
        found = {name: set(map(bare, each.entry.values)) for name, each in self.words.items()}
        return {
            name: own | {each.split()[-1] for each in own if each} for name, own in found.items()
        }

    def resembling(self, values: Sequence[str]) -> Words | None:
        """The aspect that has half of these values or more. One for every picture needs only a third."""
        typed = set(map(bare, values))
        shares = {name: len(typed & own) / len(typed) for name, own in self._bare_values.items()}
        general = [name for name in shares if not self.words[name].entry.applies_to]
        best, plain = (max(each, key=shares.__getitem__, default="") for each in (shares, general))
        if shares.get(plain, 0) >= max(1 / 3, shares.get(best, 0) - 0.25):
            return self.words[plain]
        return self.words[best] if shares.get(best, 0) >= 0.5 else None
