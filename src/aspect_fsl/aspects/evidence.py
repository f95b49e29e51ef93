"""Examples, groups and marks as evidence about pairs, and what that says of each way to be alike."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.aspects.discovery import aptness
from aspect_fsl.aspects.fits import LOOK, Fit, Fits
from aspect_fsl.aspects.scope import Outside, Scope
from aspect_fsl.model import gate
from aspect_fsl.model.aspect import Aspect, Mask, Parts, Term
from aspect_fsl.model.gallery import Gallery, unlearned
from aspect_fsl.model.gate import Candidates, Evidence

# How many there are, and the places of how well a term parts the pairs, and of its words' clarity.
STATISTICS, PARTED, CLARITY = 26, 14, 22
# The kinds of term that the gate does not number. Its own start at 1 and end below these.
WORDS, LOOKS, PLAIN = 0, 40, 41
KINDS = 42
# Of the vocabulary, the clearest aspects that apply to so much of the collection are tried.
MOST_WORDS, LEAST_SHARE = 24, 0.15
FAR, LEAST_INSIDE = 2.0, 0.75
# Of more pictures, so many give the pairs.
MOST_PAIRED = 96
# Distances that differ by less than this share are tied.
TIED = 1e-3
DISLIKED = -1


class Way(IntEnum):
    EXAMPLES = 0
    GROUPS = 1
    MARKS = 2


@dataclass(frozen=True)
class Shown:
    """Two pictures agree if they have one number, and differ if not. Two that are `DISLIKED` say nothing."""

    way: Way
    embeddings: Tensor
    numbers: Tensor

    @classmethod
    def of(cls, way: Way, embeddings: Tensor, numbers: list[int]) -> "Shown":
        return cls(way, embeddings, torch.tensor(numbers, device=embeddings.device))

    @property
    def liked(self) -> Tensor:
        return self.numbers != DISLIKED

    def few(self) -> "Shown":
        """Each group gives two pictures in turn. Which ones does not depend on the order they came in."""
        keys, same = self.embeddings.double().sum(dim=1), self.numbers[:, None] == self.numbers
        order = keys.argsort()
        order = order[keys.where(same, torch.inf).amin(dim=1)[order].argsort(stable=True)]
        turns = same[order][:, order].tril(-1).sum(dim=1) // 2
        kept = order[turns.argsort(stable=True)[:MOST_PAIRED]]
        return replace(self, embeddings=self.embeddings[kept], numbers=self.numbers[kept])

    def pairs(self) -> tuple[Tensor, Tensor]:
        """Those that agree and those that differ, as masks, (pictures, pictures)."""
        same = self.numbers[:, None] == self.numbers
        return (same & self.liked).triu(1), (~same).triu(1)

    def means(self) -> Tensor:
        """The thesis's concentrator: what each group's pictures have in common, (groups, D)."""
        members = F.one_hot(self.numbers.unique(return_inverse=True)[1]).to(self.embeddings)
        return F.normalize(members, p=1, dim=0).T @ self.embeddings


@dataclass(frozen=True)
class Within(Term):
    """A term, with the pictures outside a scope about as far as those of another value."""

    term: Term
    scope: Scope

    def points(self, parts: Parts) -> Tensor:
        outside = FAR**0.5 * Outside(self.scope).points(parts)
        return torch.cat([self.term.points(parts), outside], dim=-1)


class Known:
    """The terms that a collection has whatever is shown: plain similarity, its looks and its words.

    Attributes:
        usual: Their distances between the gallery's pairs, (terms, pairs).
    """

    def __init__(self, fits: Fits, gallery: Gallery) -> None:
        self.gallery, self.reader, sharp = gallery, fits.sample.reader, fits.sharp(LEAST_SHARE)
        best = max((each.closeness for each in sharp), default=1.0) + 1e-9

        def promise(fit: Fit) -> float:
            closeness = fit.closeness / fit.share / best if fits.vocabulary.world else 1.0
            return (fit.name in fits.vocabulary.own) + (fit.clarity + 0.2) * closeness

        words = sorted(sharp, key=promise, reverse=True)[:MOST_WORDS]
        terms = [Within(e.sharpened, e.scope) if e.scope else e.sharpened for e in words]
        self.names = [None, LOOK, *(each.name for each in words)]
        self.aspects = [self.reader.plain(gallery), *map(Aspect.of, [fits.look.sharpened, *terms])]
        self.scopes = [None, None, *(each.scope for each in words)]
        scores = aptness(fits, sharp)
        self.aptness = [0.0, 0.0, *(scores[each] for each in words)]
        self.kinds = [PLAIN, LOOKS, *[WORDS] * len(words)]
        about = [
            [
                e.clarity,
                float(e.standing.mean().clamp(-1, 2)),
                e.closeness / e.share / best,
                e.share,
            ]
            for e in words
        ]
        self.about = gallery.sample.raw.new_tensor([[0.0] * 4] * 2 + about).clamp(-1, 2)
        points = (each.points(gallery.sample[None])[0] for each in self.aspects)
        first, second = gallery.pair_places
        self.usual = torch.stack([(e[first] - e[second]).square().sum(dim=1) for e in points])

    def names_for(self, shown: Shown) -> list[str | None]:
        """An aspect that does not apply to the pictures may part them well, but is no reading of them."""
        parts = self.reader.parts(shown.embeddings[shown.liked])
        return [
            None if scope and scope.holds(parts).float().mean() < LEAST_INSIDE else name
            for name, scope in zip(self.names, self.scopes, strict=True)
        ]


class Terms:
    """The known terms, and then those that are made from what is shown, as the model's gate makes them:
    the thesis's mask, the directions in which the groups' means differ, and the collection's axes.
    """

    def __init__(self, known: Known, shown: Shown) -> None:
        self.known, self.shown = known, shown
        self.found = self._from_means(shown.means())
        self.usual = torch.cat([known.usual, self.found.usual(known.gallery)[0]]) + 1e-9
        self.kinds = torch.cat([self.found.kinds.new_tensor(known.kinds), self.found.kinds])

    def _from_means(self, means: Tensor) -> Candidates:
        """Likes alone differ from the collection's mean."""
        reader, gallery = self.known.reader, self.known.gallery
        ways = reader.parts(means)
        learned = reader.layout.split(means).learned
        if len(means) == 1:
            ways = ways.joined(gallery.sample.map(lambda part: part.mean(dim=0, keepdim=True)))
        present = torch.ones(1, len(ways.raw), dtype=torch.bool, device=means.device)
        mask = means.new_ones(1, 1, 1, 1)
        if len(means) > 1 and reader.config.fixed_members in (None, len(means)):
            mask = reader.traversal(learned[None, :, None], present)
        return gate.candidates(ways[None], present, [], Mask(mask), gallery.sizes, gallery)

    def tables(self, parts: Parts, known: list[Tensor] | None = None) -> Tensor:
        """Between each two of some pictures, as shares of the usual distance, (terms, N, N).

        Args:
            known: Their points under the known terms, if those are at hand.
        """
        points = known or [each.points(parts[None])[0] for each in self.known.aspects]
        points = [*points, *(each.points(parts[None])[0] for each in self.found.terms)]
        along = (unlearned(parts) @ self.found.axes).T
        gaps = torch.stack([torch.cdist(each, each) for each in points])
        gaps = torch.cat([gaps, along[:, :, None] - along[:, None]])
        return gaps.square() / self.usual.mean(dim=1)[:, None, None]

    @cached_property
    def evidence(self) -> Evidence:
        few, scale = self.shown.few(), self.usual.mean(dim=1)
        tables, usual = (
            self.tables(self.known.reader.parts(few.embeddings)),
            self.usual / scale[:, None],
        )
        ranked, unit = usual.sort(dim=1).values, F.normalize(usual - 1, dim=1)
        agreement = unit @ unit.T
        gaps = [tables[:, mask].contiguous() for mask in few.pairs()]
        same, different = (_ranks(ranked, each) for each in gaps)
        columns = [
            *_summary(same, gaps[0]),
            *_summary(different, gaps[1]),
            _parted(*gaps),
            usual.std(dim=1).clamp(max=3),
            (-10 * usual).exp().mean(dim=1) * 3,
            *agreement[:2],
            *F.one_hot(torch.tensor(self.shown.way), len(Way)).to(scale)[:, None] + 0 * scale,
            *F.pad(self.known.about, (0, 0, 0, len(scale) - len(self.known.about))).T,
        ]
        return Evidence(self.kinds, torch.stack(columns, dim=1)[None], agreement[None], scale[None])

    def weighted(self, weights: Tensor) -> Aspect:
        """From a weight for each term, in units of its usual distance."""
        weights = weights / self.usual.mean(dim=1)
        known, rest = weights.tensor_split([len(self.known.aspects)])
        each = zip(self.known.aspects, known.tolist(), strict=True)
        found = (aspect * weight for aspect, weight in each if weight)
        return sum(found, Aspect(self.found.weighted(rest[None])))


def _ranks(ranked: Tensor, gaps: Tensor) -> Tensor:
    """For each pair, the share of the collection's pairs that are closer, with a tie counting half.

    A pair that is shown may be one of those. So that rounding cannot decide, the share is averaged
    over all distances that are `TIED` with the pair's.
    """
    ranked, exact = ranked.double(), gaps.double() + 1e-12
    sums = F.pad(ranked.cumsum(dim=1), (1, 0))

    def area(limits: Tensor) -> Tensor:
        closer = torch.searchsorted(ranked, limits)
        return (closer * limits - sums.gather(1, closer)) / ranked.shape[1]

    return ((area(exact * (1 + TIED)) - area(exact * (1 - TIED))) / (2 * TIED * exact)).to(gaps)


def _summary(ranks: Tensor, gaps: Tensor) -> list[Tensor]:
    if not (count := ranks.shape[1]):
        return [ranks.new_zeros(len(ranks))] * 7
    return [
        ranks.new_full((len(ranks),), count).log1p() / 3,
        4 * ranks.mean(dim=1) - 2,
        (ranks + 0.01).log().mean(dim=1) + 1,
        (1.01 - ranks).log().mean(dim=1) + 1,
        2 * ranks.amin(dim=1),
        2 * ranks.amax(dim=1) - 1,
        (gaps.mean(dim=1) + 0.02).log(),
    ]


def _parted(same: Tensor, different: Tensor) -> Tensor:
    """How often a pair that agrees is closer than one that differs, from -2 to 2."""
    if not (same.shape[1] and different.shape[1]):
        return same.new_zeros(len(same))
    closer = torch.searchsorted(same.sort(dim=1).values, different)
    return 4 * closer.to(same).mean(dim=1) / same.shape[1] - 2
