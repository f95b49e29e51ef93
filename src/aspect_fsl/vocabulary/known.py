"""All the aspects that an index knows in words, and which of them a typed name or value means."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.model import reading
from aspect_fsl.model.reader import Reader
from aspect_fsl.model.spelling import fold
from aspect_fsl.vocabulary.words import Words, words_of_model, world_of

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


class Vocabulary:
    """The user's `own` aspects replace the model's of their names, and those the world's.

    Attributes:
        as_trained: The model's aspects that it reads as it did in training, and not fitted to a sample.
    """

    def __init__(self, reader: Reader, own: Mapping[str, Words]) -> None:
        self.reader, self.own, self.world = reader, own, world_of(reader)
        model = words_of_model(reader)
        self.as_trained = set() if reader.is_untrained else model.keys() - own.keys()
        extended = {
            name: self.world[name]
            for name in (model.keys() & self.world.keys()) - self.as_trained
            if set(model[name].entry.values) <= set(self.world[name].entry.values)
        }
        others = {name: each for name, each in self.world.items() if name not in model}
        self.words: dict[str, Words] = model | extended | others | dict(own)

    @cached_property
    def anything(self) -> Tensor | None:
        """The mean of all that the world's aspects apply to. What fits it says nothing of a picture."""
        things = {
            thing: vector
            for each in self.world.values()
            for thing, vector in zip(each.entry.applies_to, each.things, strict=True)
        }
        return torch.stack(list(things.values())).mean(dim=0) if things else None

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
        if first := reading.in_vocabulary(self.reader, name):
            # "object" is one more name for "kind", and so for each aspect that is a kind of thing.
            others = [*found, *self._by_name[stem(first)]]
            found = [first] if first in self.as_trained else [first, *others]
        return list(dict.fromkeys(found))

    def nearest(self, name: str) -> list[Near]:
        """By meaning, the nearest first."""
        known = [
            (own, other)
            for own, each in self.words.items()
            for other in (own, *each.entry.also)[: len(each.names)]
        ]
        if not self.world or SENSITIVE.search(typed := spelt_out(name)[:50]):
            return []
        vectors = torch.cat([each.names for each in self.words.values()])
        asked, centre = reading.encode_words(self.reader, [typed])[0], vectors.mean(dim=0)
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
