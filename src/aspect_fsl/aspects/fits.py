"""The vocabulary's aspects, each fitted to a collection, and the one that its looks alone give."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor

from aspect_fsl.aspects import piles, scope
from aspect_fsl.aspects.sample import Sample
from aspect_fsl.aspects.scope import Scope
from aspect_fsl.aspects.sharpening import Sharpened
from aspect_fsl.memory import Memory
from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Aspect, Parts
from aspect_fsl.model.gallery import LEAST_PICTURES
from aspect_fsl.model.words import Values, entropy
from aspect_fsl.vocabulary.known import Vocabulary

# The aspect that has no words.
LOOK = "look"
# A value with less of the sample's probability is dropped.
RAREST = 0.003
# What the looks count beside the words, and how much more if none of the words stands out.
LOOKS, LOOKS_FOR_WORDS = 0.6, 2.0
# A list so long cannot be whole, as of brands. Its words count in full if they stand out by this much.
OPEN_LIST, STANDS_OUT = 40, 0.3
# With such a list, a pile gets its word only if that stands out by this much and is this likely.
PILE_STANDS_OUT, PILE_LIKELY = 0.15, 0.22
# Of the first aspect's clarity, for another to take its name.
AS_CLEAR = 0.7


@dataclass(frozen=True, eq=False)
class Sorting:
    """What gives a picture its value.

    Attributes:
        values: An empty one stands for pictures that no word fits.
        shares: Of the values, for some pictures, (..., values).
    """

    values: list[str]
    shares: Callable[[Parts], Tensor]
    scope: Scope | None = None

    @classmethod
    def by_logits(
        cls, values: list[str], logits: Callable[[Parts], Tensor], scope: Scope | None
    ) -> "Sorting":
        return cls(values, lambda parts: logits(parts).softmax(dim=-1), scope)

    def __call__(self, parts: Parts) -> Tensor:
        """Each picture's confidence and the place of its value, (..., 2). With no value, 0 and -1."""
        confidence, place = self.shares(parts).max(dim=-1)
        has = torch.tensor(list(map(bool, self.values)), device=place.device)[place]
        has &= self.scope.holds(parts) if self.scope else True
        return torch.stack([confidence * has, torch.where(has, place, -1).to(confidence)], dim=-1)


class Fit:
    """One aspect of the vocabulary. With few pictures that it applies to, its words stay as they are."""

    def __init__(self, sample: Sample, vocabulary: Vocabulary, name: str) -> None:
        self.sample, self.name, self.words = sample, name, vocabulary.words[name]
        self.scope, self.own = None, sample.parts
        if len(things := self.words.things):
            self.scope = scope.of_things(
                sample, vocabulary, things, self.words.values, name in vocabulary.own
            )
            # Words read only the meaning, and a copy of the rest for each aspect would be large.
            meaning = sample.parts.meaning[self.scope.holds(sample.parts)]
            self.own = Parts(meaning[:, :0], meaning[:, :0], meaning)
        self.share = len(self.own.meaning) / len(sample.parts.meaning)
        self.is_sharp = (
            len(self.own.meaning) >= LEAST_PICTURES and name not in vocabulary.as_trained
        )

    @cached_property
    def _cosines(self) -> Tensor:
        return self.own.meaning @ self.words.values.T

    @cached_property
    def closeness(self) -> float:
        """The mean cosine of a picture with its best word. One that it does not apply to counts 0."""
        return float(self._cosines.amax(dim=1).sum()) / len(self.sample.parts.meaning)

    @cached_property
    def standing(self) -> Tensor:
        """For each picture, by how many deviations its best word leads more than the best of any does."""
        cosines, count = self._cosines, self._cosines.shape[1]
        by_chance = torch.special.ndtri(torch.tensor((count - 0.375) / (count + 0.25)))
        return (cosines.amax(dim=1) - cosines.mean(dim=1)) / (cosines.std(dim=1) + 1e-9) - by_chance

    @cached_property
    def kept(self) -> list[int]:
        """The places of the words that the pictures use. The rarest go first, and the rest gain by it."""
        logits = Values.of(self.words.values, self.own).logits(self.own)
        kept = torch.arange(logits.shape[1], device=logits.device)
        for most in (0.5, 0.5, 0.5, 1.0):
            shares = logits[:, kept].softmax(dim=1).mean(dim=0)
            least = shares.quantile(most).minimum(shares.topk(2).values[1]).clamp(max=RAREST)
            kept = kept[shares >= least]
        return kept.tolist()

    @cached_property
    def as_words(self) -> Values:
        if self.is_sharp:
            return Values.of(self.words.values[self.kept], self.own)
        return Values.of(self.words.values, self.sample.parts if self.sample.gallery else None)

    @cached_property
    def likely(self) -> Tensor:
        return self.as_words.logits(self.own).softmax(dim=1)

    @cached_property
    def clarity(self) -> float:
        """The share of its words' entropy over the pictures that is no doubt, from 0 to 1."""
        spread = entropy(self.likely.mean(dim=0))
        return float((spread - entropy(self.likely).mean()) / spread.clamp(min=0.3))

    @property
    def _is_open(self) -> bool:
        return len(self.words.values) >= OPEN_LIST

    @property
    def is_wordless(self) -> bool:
        """Whether the pictures' values are not in its list."""
        return self.is_sharp and self._is_open and bool(self.standing.mean() < 0)

    @cached_property
    def sharpened(self) -> Sharpened:
        wordless = self._is_open * float((1 - self.standing.mean() / STANDS_OUT).clamp(0, 1))
        share = LOOKS + LOOKS_FOR_WORDS * wordless
        return Sharpened.of(self.as_words, self.sample.looks, share, self.own)

    @cached_property
    def aspect(self) -> Aspect:
        term = self.sharpened if self.is_sharp else self.as_words
        return scope.of_values(self.sample.reader, term, self.scope, self.name)

    def warn_unless_it_serves(self) -> None:
        if not (gallery := self.sample.gallery):
            return
        if not self.share:
            things = " or ".join(self.words.entry.applies_to)
            warnings.warn(
                f"The aspect {self.name} is for {things}, which hardly any picture shows.",
                stacklevel=2,
            )
        elif self.is_wordless:
            warnings.warn(
                f"No value of {self.name} that is known in words fits these pictures, so they get none, "
                "and hits go by their looks; give the values, or show groups.",
                stacklevel=2,
            )
        elif self.share > 0.5:
            every = Values.of(self.words.values)
            reading.warn_unless_divided(every, self.words.entry.values, gallery)

    @cached_property
    def piles(self) -> piles.Piles:
        return piles.by_words(self.sharpened, self.likely)

    @cached_property
    def sorting(self) -> Sorting:
        values = self.words.entry.values
        if not self.is_sharp:
            return Sorting.by_logits(values, self.as_words.logits, self.scope)
        members = self.piles.members
        likely = (members * (self.likely @ self.piles.of_words)).sum(dim=0)
        fits = (self.standing @ members > PILE_STANDS_OUT) & (likely > PILE_LIKELY)
        fits = (fits & (not self.is_wordless)) | (not self._is_open)
        names = [
            values[self.kept[word]] * ok
            for word, ok in zip(self.piles.words, fits.tolist(), strict=True)
        ]
        return Sorting(names, self.piles.shares, self.scope)

    @cached_property
    def values(self) -> list[str]:
        """Those that the collection has, in the list's order. All, if it is too small to tell."""
        if not self.sample.gallery or (not self.is_sharp and self.scope is None):
            return self.words.entry.values
        places = self.sorting(self.own)[:, 1].long().unique().tolist() if self.share else []
        found = {self.sorting.values[place] for place in places if place >= 0}
        return [each for each in self.words.entry.values if each in found]

    def pile_of(self, word: str) -> str:
        """The value of the pictures that a word of its list fits, if they use it."""
        place = self.words.entry.values.index(word)
        if not (self.is_sharp and place in self.kept):
            return ""
        shares = self.likely[:, self.kept.index(place)] @ self.piles.of_anchors
        return self.sorting.values[int(shares.argmax())]


class Look:
    """How the pictures group themselves. It serves where a `Fit` does."""

    name = LOOK

    def __init__(self, sample: Sample) -> None:
        self.sharpened = Sharpened.of(None, sample.looks, 1.0, sample.parts)
        self.aspect = reading.from_term(sample.reader, self.sharpened, LOOK)

    @cached_property
    def piles(self) -> piles.Piles:
        return piles.by_looks(self.sharpened)

    @property
    def values(self) -> list[str]:
        return [f"group {number + 1}" for number in self.piles.words]

    @cached_property
    def sorting(self) -> Sorting:
        return Sorting(self.values, self.piles.shares)


class Fits:
    """Each is made when it is first asked for."""

    def __init__(self, sample: Sample, vocabulary: Vocabulary) -> None:
        self.sample, self.vocabulary, self.memory = sample, vocabulary, Memory()

    def __getitem__(self, name: str) -> Fit:
        return self.memory.get(
            ("fit", name), None, partial(Fit, self.sample, self.vocabulary, name)
        )

    @property
    def look(self) -> Look:
        return self.memory.get(LOOK, None, lambda: Look(self.sample))

    def sharp(self, least_share: float) -> list[Fit]:
        """Those that apply to so much of the collection."""
        every = map(self.__getitem__, self.vocabulary.words)
        return [each for each in every if each.is_sharp and each.share >= least_share]

    def best(self, names: list[str]) -> Fit:
        """The one whose words are closest to the pictures, unless the first sorts them far more clearly."""
        first, *others = map(self.__getitem__, names)
        if others and first.is_sharp:
            others = [e for e in others if e.is_sharp and e.clarity >= AS_CLEAR * first.clarity]
        return max([first, *others], key=lambda each: each.closeness) if others else first
