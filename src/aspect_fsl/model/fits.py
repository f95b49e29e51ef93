"""The aspects that a collection has unasked: the vocabulary's, and groupings with no words."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from . import scope
from .aspect import Aspect
from .basis import LOOK, Basis, Block, Code, Form
from .blocks import Shifted
from .calibration import with_slips
from .clusters import Clusters, as_members, k_means, means_of, merged
from .scope import Limit
from .sorting import NO_VALUE, Sorting
from .teaching import Head, from_guesses
from .vocabulary import Vocabulary
from .worded import NO_SUPPORT, Worded, ramp
from .words import Values

# The groupings that have no words, each with the block that is smoothed for it.
LOOKS = {
    LOOK: ("looks", Form.PROJECTED),
    "look by colour": ("colour", Form.PROJECTED),
    "look by grain": ("grain", Form.LESS_CLUSTER),
    "look by shade": ("colour", Form.LESS_CLUSTER),
}
# The fewest clusters win that have this share of the best silhouette.
NEARLY_AS_CLEAR = 0.9
MOST_GROUPS, PICTURES_PER_GROUP = 40, 8
# Of the vocabulary, the clearest aspects that apply to so much of the collection become blocks.
MOST_WORDED, LEAST_SHARE = 24, 0.15
# A value with less of the sample's probability is left to the open list.
RAREST = 0.003
# A list so long cannot be whole, as of brands.
OPEN_LIST = 40
# With such a list, a cluster gets its word only if that stands out by this much and is this likely.
STANDS_OUT, LIKELY = 0.15, 0.22
# Among clusters of a lower silhouette, one holds many values unless its word is this likely.
UNCLEAR, MOSTLY = 0.35, 0.5
# Two values whose centred cosine is higher say much the same.
SYNONYM = 0.35
# Of the first aspect's clarity, for another to take its name.
AS_CLEAR = 0.7
# The support with which an aspect takes a shared name from one that has none.
BORNE_OUT = 0.5
# From where a scope begins to count, to where it counts in full.
TOGETHER, CLEAR_ANYWAY = (0.8, 0.9), (0.4, 0.6)


class Fit(Worded):
    """One aspect of the vocabulary. Its values are the clusters that its words find."""

    name: str
    # No collection is expected to have all of its list.
    coverage = 1.0

    def __init__(self, basis: Basis, vocabulary: Vocabulary, name: str) -> None:
        self.words, self.is_own = (words := vocabulary.words[name]), name in vocabulary.own
        said = len(words.things) and scope.of_things(
            basis, vocabulary, words.things, words.values, self.is_own
        )
        super().__init__(basis, words.values, said or None, name)

    @cached_property
    def kept(self) -> list[int]:
        """Those that the pictures use. The rarest go first, and the rest gain by it."""
        kept = torch.arange(len(self.vectors), device=self.vectors.device)
        logits = Values.of(self.vectors, self._meanings).logits(self._meanings)
        for most in (0.5, 0.5, 0.5, 1.0) if self.is_fitted else ():
            shares = logits[:, kept].softmax(dim=1).mean(dim=0)
            least = shares.quantile(most).minimum(shares.topk(2).values[1]).clamp(max=RAREST)
            kept = kept[shares >= least]
        return kept.tolist()

    @property
    def is_wordless(self) -> bool:
        """Whether the pictures' values are not in its list."""
        is_open = self.is_fitted and len(self.vectors) >= OPEN_LIST
        return is_open and (bool(self.standing.mean() < 0) or self.sureness < LIKELY)

    @cached_property
    def sureness(self) -> float:
        """How likely the words find each picture's cluster's best word."""
        members = self.clusters.members
        return float((members.T @ self.likely).amax(dim=1).sum()) / len(members)

    @cached_property
    def coherence(self) -> float:
        """From 0 to 1, whether the pictures that it applies to are each other's neighbours."""
        if self.is_own or not 0 < self.share < 1 or not self.basis.is_large:
            return 1.0
        points = self.basis.projected("looks").points(self.basis.sample)
        nearest = (points @ points.T).fill_diagonal_(-1)[self.inside].topk(2).indices
        together = ramp(float(self.inside[nearest].float().mean()), *TOGETHER)
        return max(together, ramp(self.clarity, *CLEAR_ANYWAY) if self.is_fitted else 0)

    @cached_property
    def support(self) -> float:
        return super().support * self.coherence

    @cached_property
    def aspect(self) -> Aspect:
        own = self.kernel if self.basis.is_large else Aspect.of(self.as_words)
        return self.basis.reader.with_values(own, self.scopes * (self.coherence > 0.5), self.name)

    def warn_unless_it_serves(self) -> None:
        if self.basis.is_large and not self.share:
            things = " or ".join(self.words.entry.applies_to)
            message = f"The aspect {self.name} is for {things}, which hardly any picture shows."
            warnings.warn(message, stacklevel=2)
        elif self.is_wordless:
            warnings.warn(
                f"No value of {self.name} that is known in words fits these pictures, so they get none, "
                "and hits go by their looks; give the values, or show groups.",
                stacklevel=2,
            )
        else:
            self.warn_unless_divided(self.words.entry.values)

    @cached_property
    def named_clusters(self) -> tuple[list[str], Tensor]:
        """The values, and each picture's shares of them. A cluster has its likeliest word if that fits.

        Else it has no value. But an unclear cluster of things that the aspect is meant for has many, as
        dogs of mixed breeds do, so each of its pictures keeps its own word, however unsure.
        """
        (members, clearness), values = self.clusters, self.words.entry.values
        likely, places = means_of(members, self.likely).max(dim=1)
        standing = means_of(members, self.standing[:, None])[:, 0]
        fits = ((standing > STANDS_OUT) | (len(values) < OPEN_LIST)) & (likely > LIKELY)
        cluster, (own, words) = members.argmax(dim=1), self.likely.max(dim=1)
        is_mixed = (likely < MOSTLY)[cluster] & bool(self.scopes and clearness < UNCLEAR)
        words = words.where(is_mixed, places.where(fits, -1)[cluster])
        words = torch.full_like(words, -1) if self.is_wordless else words
        names = [NO_VALUE if e < 0 else values[self.kept[e]] for e in words.unique().tolist()]
        return names, with_slips(as_members(words), (is_mixed * (1 - own / MOSTLY).relu())[:, None])

    def merged_into(self, word: str) -> str | None:
        """The value that says much the same as a word of its list, and took the pictures that it fits."""
        every, (values, shares) = self.words.entry.values, self.named_clusters
        if (place := every.index(word)) not in self.kept:
            return None
        value = values[int((self.likely[:, self.kept.index(place)] @ shares).argmax())]
        apart = F.normalize(self.vectors - self.vectors.mean(dim=0))
        return (
            value if value in every and apart[every.index(value)] @ apart[place] > SYNONYM else None
        )

    def opened(self, head: Head, values: list[str]) -> tuple[Head, list[str]]:
        """With the rest of its list, for pictures that the sample lacked."""
        every = self.words.entry.values
        used = {*values, *(every[each] for each in self.kept if self.is_fitted)}
        unused = [each not in used for each in every]
        listed = Values.of(self.vectors, self._meanings) if self.is_fitted else self.as_words
        mask = self.inside.new_tensor(unused)
        more = [each for each, is_unused in zip(every, unused, strict=True) if is_unused]
        return replace(head, listed=listed, unused=mask), values + more

    @cached_property
    def sorting(self) -> Sorting:
        if not self.is_fitted:
            return Sorting(self.words.entry.values, self.head, self.scopes)
        values, guesses = self.named_clusters
        head = replace(from_guesses(self.kernel, self.own, guesses), slip=1 - self.weight)
        head, values = self.opened(head, values)
        return Sorting(values, head, self.scopes)

    @cached_property
    def values(self) -> list[str]:
        """Those that the collection has, in the list's order. All, if it is too small to tell."""
        if not self.basis.is_large:
            return self.words.entry.values
        places = self.sorting(self.own)[:, 1].long().unique().tolist() if self.share else []
        found = {self.sorting.values[place] for place in places if place >= 0}
        return [each for each in self.words.entry.values if each in found]


class Look:
    """How the pictures group themselves in one block. It serves where a `Fit` does."""

    scopes: Sequence[Limit] = ()

    def __init__(self, basis: Basis, name: str) -> None:
        self.basis, self.name = basis, name

    @cached_property
    def block(self) -> Block:
        own = next(each for each in self.basis.blocks if each[1:3] == LOOKS[self.name])
        return own._replace(term=Shifted.smoothed(own.term, self.basis.sample))

    @cached_property
    def aspect(self) -> Aspect:
        return self.basis.reader.with_values(Aspect.of(self.block.term), (), self.name)

    @cached_property
    def clusters(self) -> Clusters:
        points = self.block.term.points(self.basis.sample)
        return merged(
            points,
            k_means(points, min(MOST_GROUPS, len(points) // PICTURES_PER_GROUP)),
            NEARLY_AS_CLEAR,
        )

    @property
    def values(self) -> list[str]:
        return [f"group {number + 1}" for number in range(self.clusters.members.shape[1])]

    @cached_property
    def sorting(self) -> Sorting:
        head = from_guesses(Aspect.of(self.block.term), self.basis.sample, self.clusters.members)
        return Sorting(self.values, head)


class Fits:
    """A basis with a vocabulary. Each aspect is fitted when it is first asked for."""

    def __init__(self, basis: Basis, vocabulary: Vocabulary) -> None:
        self.basis, self.vocabulary, self._known = basis, vocabulary, dict[str, Fit]()
        sources = {"looks", *basis.sources} if basis.is_large else ()
        self.looks = {name: Look(basis, name) for name, own in LOOKS.items() if own[0] in sources}

    def __getitem__(self, name: str) -> Fit:
        known = self._known.get(name)
        return known or self._known.setdefault(name, Fit(self.basis, self.vocabulary, name))

    def typed(self, values: list[str], vectors: Tensor, applies_to: Sequence[str]) -> Worded:
        """It applies to what is said, or else to what the values' words suggest."""
        basis, vocabulary = self.basis, self.vocabulary
        if not applies_to:
            return Worded(basis, vectors, scope.inferred(basis, vocabulary, values, vectors))
        said = scope.said(basis, vocabulary, applies_to, vectors, vocabulary.resembling(values))
        return Worded(basis, vectors, said)

    def fitted(self, least_share: float) -> list[Fit]:
        """Those that apply to so much of the collection."""
        every = map(self.__getitem__, self.vocabulary.words)
        return [each for each in every if each.is_fitted and each.share >= least_share]

    @cached_property
    def code(self) -> Code:
        """The blocks that evidence can choose from."""

        def promise(fit: Fit) -> float:
            closeness = fit.closeness / fit.share if self.vocabulary.knows_cosines else 1.0
            return fit.is_own + (fit.clarity + 0.2) * closeness

        worded = sorted(self.fitted(LEAST_SHARE), key=promise, reverse=True)[:MOST_WORDED]
        blocks, sample = [*self.basis.blocks, *(each.block for each in worded)], self.basis.sample
        return Code(blocks, sample.raw.device, torch.stack([e.term.points(sample) for e in blocks]))

    def best(self, names: list[str]) -> Fit:
        """The one whose words are closest to the pictures, unless another sorts them far more clearly."""
        first, *others = map(self.__getitem__, names)
        if others and first.is_fitted:
            others = [e for e in others if e.is_fitted and e.clarity >= AS_CLEAR * first.clarity]
        if not others:
            return first
        every = sorted([first, *others], key=lambda each: each.closeness, reverse=True)
        if every[0].support >= NO_SUPPORT:
            return every[0]
        return next((e for e in every if e.is_fitted and e.support >= BORNE_OUT), every[0])
