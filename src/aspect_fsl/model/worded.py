"""Some values' words, which count as far as a collection bears them out."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from . import scope
from .aspect import Aspect, Parts, Term
from .basis import LEAST_PICTURES, PLAIN, Basis, Block, Form
from .blocks import WIDTH, Projected, Shifted, neighbour_mean
from .clusters import Clusters, as_members, merged
from .scope import Scope
from .teaching import Head, from_guesses
from .words import Values, Wording, entropy

# The fewest clusters win that have this share of the best silhouette.
NEARLY_WITH_WORDS = 0.96
# What the meaning counts in a block of words.
MEANING = 0.6
# A cluster of fewer pictures, out of a hundred or more, stays only if its word is this likely.
FEW, SURE = 3, 0.7
# From where words begin to count, to where they count in full.
CLARITY, STANDING, CLEARNESS = (0.03, 0.2), (0.05, 0.4), (0.4, 0.65)
NO_SUPPORT, MOST_SUPPORT = 0.1, 0.95
# With no support, words of this clarity still count a little. Any words give a best guess.
SOME_CLARITY, A_LITTLE, GUESS = (0.1, 0.25), 0.15, 0.005


def ramp(number: float, low: float, high: float) -> float:
    return min(1.0, max(0.0, (number - low) / (high - low)))


class Worded:
    """Some values' words, (values, M), and how far the pictures that they apply to bear them out.

    Attributes:
        is_fitted: Whether those pictures are enough. If not, the words count as they are.
    """

    def __init__(
        self, basis: Basis, vectors: Tensor, limit: Scope | None, name: str | None = None
    ) -> None:
        self.basis, self.vectors, self.name = basis, vectors, name
        self.scopes = [limit] if limit else []
        self.inside = scope.all_hold(self.scopes, basis.sample)
        self.share = float(self.inside.float().mean())
        self.is_fitted = int(self.inside.sum()) >= LEAST_PICTURES

    @property
    def own(self) -> Parts:
        return self.basis.sample[self.inside]

    @cached_property
    def _meanings(self) -> Parts:
        """Words read only the meaning, and a copy of the rest for each aspect would be large."""
        meaning = self.basis.sample.meaning[self.inside]
        return Parts(meaning[:, :0], meaning[:, :0], meaning)

    @cached_property
    def cosines(self) -> Tensor:
        return self._meanings.meaning @ self.vectors.T

    @cached_property
    def closeness(self) -> float:
        """The mean cosine of a picture with its best word. One that it does not apply to counts 0."""
        return float(self.cosines.amax(dim=1).sum()) / len(self.inside)

    @cached_property
    def standing(self) -> Tensor:
        """For each picture, by how many deviations its best word leads more than the best of any does."""
        cosines, count = self.cosines, self.cosines.shape[1]
        by_chance = torch.special.ndtri(torch.tensor((count - 0.375) / (count + 0.25)))
        return (cosines.amax(dim=1) - cosines.mean(dim=1)) / (cosines.std(dim=1) + 1e-9) - by_chance

    @cached_property
    def kept(self) -> list[int]:
        """The places of the words that count."""
        return list(range(len(self.vectors)))

    @cached_property
    def as_words(self) -> Values:
        if self.is_fitted:
            return Values.of(self.vectors[self.kept], self._meanings)
        return Values.of(self.vectors, self.basis.sample if self.basis.is_large else None)

    @cached_property
    def likely(self) -> Tensor:
        return self.as_words.logits(self._meanings).softmax(dim=1)

    @cached_property
    def clarity(self) -> float:
        """The share of its words' entropy over the pictures that is no doubt, from 0 to 1."""
        spread = entropy(self.likely.mean(dim=0))
        return float((spread - entropy(self.likely).mean()) / spread.clamp(min=0.3))

    @cached_property
    def alignment(self) -> float:
        """The pictures' variance where the words differ, over that in a random direction."""
        meanings, words = self._meanings.meaning, F.normalize(self.as_words.directions)
        return float((meanings @ words.T).var(dim=0).mean() / (meanings.var(dim=0).mean() + 1e-12))

    @cached_property
    def clusters(self) -> Clusters:
        """Probabilities spread among neighbours. Then words that part no pictures become one cluster."""
        points, shares = self.block.term.points(self._meanings), self.likely
        for _ in range(4):
            shares = F.normalize(0.1 * shares + neighbour_mean(points, points, shares), p=1)
        members = F.one_hot(shares.argmax(dim=1), shares.shape[1]).to(shares)
        counts = members.sum(dim=0)
        sure = (members * self.likely).sum(dim=0) >= SURE * counts
        kept = (counts == counts.max()) | (counts > 0) & (
            sure | (counts >= FEW) | (len(shares) < 100)
        )
        return merged(points, as_members((shares * kept).argmax(dim=1)), NEARLY_WITH_WORDS)

    @property
    def coverage(self) -> float:
        """From 0 to 1, whether each value has a cluster. Fewer clusters may be clear, and yet mix values."""
        return (self.clusters.members.shape[1] - 1) / max(1, len(self.vectors) - 1)

    @cached_property
    def support(self) -> float:
        """From 0 to 1, how far the pictures bear the words out.

        They must tell the pictures apart at all. Then either one word stands out for each picture, or
        they part the pictures into clear clusters.
        """
        if not self.is_fitted:
            return MOST_SUPPORT
        stands_out = ramp(float(self.standing.mean()), *STANDING)
        parts = ramp(self.clusters.clearness, *CLEARNESS) * self.coverage**2
        return MOST_SUPPORT * ramp(self.clarity, *CLARITY) * max(0.85 * stands_out, parts)

    @property
    def weight(self) -> float:
        """What the words count beside plain similarity, and how sure a value of theirs can be."""
        return max(
            self.support, GUESS, self.is_fitted and A_LITTLE * ramp(self.clarity, *SOME_CLARITY)
        )

    def _inside(self, term: Term) -> Term:
        return scope.Inside(term, self.scopes[0]) if self.share < 1 else term

    @cached_property
    def block(self) -> Block:
        own, inputs = self._meanings, (Wording(self.as_words), self.basis.projected("meaning"))
        scales = F.pad(own.meaning.new_ones(2 * len(self.kept)), (0, WIDTH), value=MEANING)
        term = self._inside(Shifted.smoothed(Projected.of(inputs, own, scales), own))
        closeness = 10 * self.closeness / self.share
        standing, alignment = (
            float(self.standing.mean()),
            torch.tensor(self.alignment).log1p().item(),
        )
        about = self.clarity, min(2, max(-1, standing)), closeness, self.share, alignment / 2
        return Block(term, "words", Form.SMOOTHED, self.name, about)

    @cached_property
    def kernel(self) -> Aspect:
        """The words and plain similarity as one block."""
        own = self.block.term if self.is_fitted else self._inside(self.as_words)
        terms = (Aspect.of(own, self.weight) + self.basis.plain * ((1 - self.weight) / PLAIN)).terms
        sample = self.basis.sample
        scales = [weight**0.5 * torch.ones_like(term.points(sample)[0]) for weight, term in terms]
        return Aspect.of(Projected.of([term for _, term in terms], sample, torch.cat(scales)))

    @cached_property
    def head(self) -> Head:
        if not self.is_fitted:
            return Head.of_words(self.as_words)
        head = from_guesses(self.kernel, self.own, self.as_words)
        return replace(head, slip=1 - self.weight)

    def warn_unless_divided(self, values: Sequence[str]) -> None:
        if self.is_fitted and self.share > 0.5 and self.support < NO_SUPPORT:
            shares = self.likely.mean(dim=0)
            commonest = values[self.kept[int(shares.argmax())]]
            cause = (
                f"nearly all read as {commonest!r}" if shares.max() > 0.8 else "none fits clearly"
            )
            warnings.warn(
                f"The values do not divide the gallery's pictures ({cause}), so hits go mostly by "
                "plain similarity; try other words, labels or examples.",
                stacklevel=3,
            )
