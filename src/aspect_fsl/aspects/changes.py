"""The same in this and different in that: a term for the wanted value, and one for all else."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.model.aspect import Aspect, Parts, Term
from aspect_fsl.model.basis import Basis
from aspect_fsl.model.blocks import neighbour_mean, principal_axes
from aspect_fsl.model.clusters import explained
from aspect_fsl.model.fits import SYNONYM, Fit, Look
from aspect_fsl.model.scope import Limit, all_hold, unscoped
from aspect_fsl.model.worded import MOST_SUPPORT
from aspect_fsl.model.words import Values

# From some pictures to their shares of an aspect's values, (..., values).
Shares = Callable[[Parts], Tensor]
# From a query and its candidates to the chance that each has a value.
Chance = Callable[[Parts, Parts], Tensor]

# No picture is thought less likely than this to have the value, since a reader errs.
FLOOR = 0.007
# What the usual distance in the kept aspect counts, beside the logarithm of that chance.
KEPT = 3.7
# Words are surer of themselves than they should be, by this factor on their logits.
SOFTENING = 1.5
# The share of the looks in what is kept: beside an aspect that is given, and beside the discovered ones.
BESIDE_GIVEN, BESIDE_DISCOVERED = 0.2, 0.4
# A discovered aspect is not kept if the changed one tells so much of it.
MOST_TOLD = 0.5
# So many axes stand for the values of an aspect that has none.
AXES = 6
# In such an aspect, pictures have one value up to this share of the usual distance.
REACH = 0.6


@dataclass(frozen=True)
class Wanted(Term):
    """-log of the chance that a picture has the value."""

    chance: Chance
    scopes: Sequence[Limit] = ()
    has_exact_points = False

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        chance = self.chance(query, candidates).clamp(0, 1)
        chance = chance * all_hold(self.scopes, candidates)
        return math.log(1 + FLOOR) - (FLOOR + chance).log()


def by_words(words: Values, fit: Fit | None = None) -> Shares:
    """With a fit, up to half of a picture's shares are its neighbours', as far as it is borne out."""

    def own(parts: Parts) -> Tensor:
        return (words.logits(parts) / SOFTENING).softmax(dim=-1)

    if not (fit and fit.is_fitted):
        return own
    block = fit.block.term
    anchors, of_anchors = block.points(fit.own), own(fit.own) * (fit.support / MOST_SUPPORT)

    def shares(parts: Parts) -> Tensor:
        return F.normalize(
            own(parts) + neighbour_mean(block.points(parts), anchors, of_anchors), 1, -1
        )

    return shares


def against(new: Tensor, rivals: Tensor, sample: Parts, is_known: bool) -> Values:
    """A value's words, which come first, and the other values'."""
    if not is_known and len(rivals) > 2:
        centre = rivals.mean(dim=0)
        apart = F.normalize(rivals - centre) @ F.normalize(new - centre, dim=0) < SYNONYM
        rivals = rivals[apart] if apart.any() else rivals
    return Values.of(torch.cat([new[None], rivals]), sample)


def same_value(shares: Shares) -> Chance:
    """It is 1 for equal shares, so that doubt between two words for one thing does not count."""
    return lambda one, others: (shares(one) * shares(others) + 1e-20).sqrt().sum(dim=-1).square()


def likeliest_value(shares: Shares, picture: Parts) -> Chance:
    """Of having the value that a picture probably has."""
    weights = ((own := shares(picture)) / own.max().clamp(min=1e-9)).square()
    return lambda _, others: (shares(others) * weights).sum(dim=-1)


def alike(aspect: Aspect, basis: Basis) -> Chance:
    """As `same_value`, in an aspect that has no values."""
    aspect = at_usual(unscoped(aspect)[0], basis)
    return lambda one, others: _within_reach(aspect.distances(one, others))


def alike_to(aspect: Aspect, basis: Basis, picture: Parts) -> Chance:
    """As `likeliest_value`, in an aspect that has no values.

    Two values may lie within reach of each other, so the distance also counts, as much as a kept one.
    """
    aspect = at_usual(unscoped(aspect)[0], basis)

    def chance(_: Parts, others: Parts) -> Tensor:
        distances = aspect.distances(picture, others)
        return _within_reach(distances) * (-KEPT * distances).exp()

    return chance


def _within_reach(distances: Tensor) -> Tensor:
    return (8 * (REACH - distances)).sigmoid()


def leading_axes(aspect: Aspect, basis: Basis) -> Shares:
    axes = principal_axes(points := aspect.points(basis.sample[None])[0], AXES)[0]
    axes = axes / ((points @ axes).std(dim=0, correction=0) + 1e-6)
    return lambda parts: aspect.points(parts) @ axes


def at_usual(aspect: Aspect, basis: Basis) -> Aspect:
    """With a mean distance of 1 between pictures that it applies to."""
    return aspect * (1 / (float(unscoped(aspect)[0].among(basis.sample).mean()) + 1e-9))


@dataclass(frozen=True)
class Without(Term):
    """An aspect's points, less what the shares of some values lead one to expect of them."""

    aspect: Aspect
    shares: Shares
    means: Tensor
    centre: Tensor

    @classmethod
    def of(cls, aspect: Aspect, shares: Shares, sample: Parts) -> "Without":
        points, own = aspect.points(sample[None])[0].cpu(), shares(sample[None])[0].cpu()
        (points, centre), (own, usual) = ((e - e.mean(dim=0), e.mean(dim=0)) for e in (points, own))
        means = torch.linalg.solve(own.T @ own + torch.eye(own.shape[1]), own.T @ points)
        return cls(aspect, shares, means.to(sample.raw), (centre - usual @ means).to(sample.raw))

    def points(self, parts: Parts) -> Tensor:
        left = self.aspect.points(parts) - self.centre - self.shares(parts) @ self.means
        return F.normalize(left, dim=-1, eps=1e-4)


def apart(aspect: Aspect) -> list[Aspect]:
    """What it keeps and what it changes, if it has both."""
    wanted = tuple(each for each in aspect.terms if isinstance(each[1], Wanted))
    rest = tuple(each for each in aspect.terms if not isinstance(each[1], Wanted))
    return [Aspect(rest), Aspect(wanted)] if rest and wanted else [aspect]


def other_looks(basis: Basis, changed: list[Shares]) -> Aspect:
    """The looks, with the changed aspects taken out."""
    looks = Aspect.of(basis.projected("looks")) if basis.is_large else basis.reader.plain()

    def shares(parts: Parts) -> Tensor:
        return torch.cat([each(parts) for each in changed], dim=-1)

    left = Aspect.of(Without.of(looks, shares, basis.sample)) if changed else looks
    return at_usual(left, basis)


def other_aspects(
    basis: Basis, discovered: list[Fit | Look], changed: list[Shares]
) -> list[Aspect]:
    """Those that the collection has beside the changed ones."""
    values = [each(basis.sample[None])[0].argmax(dim=1).cpu() for each in changed]

    def is_apart(fit: Fit) -> bool:
        own = fit.sorting(basis.sample)[:, 1].long().cpu() + 1
        return all(max(explained(own, each), explained(each, own)) <= MOST_TOLD for each in values)

    found = (each for each in discovered if isinstance(each, Fit) and is_apart(each))
    return [at_usual(each.kernel, basis) for each in found]


def kept(aspects: list[Aspect], looks: Aspect, share: float) -> Aspect:
    """`share` is the looks'."""
    each = (aspect * ((1 - share) / len(aspects)) for aspect in aspects)
    return sum(each, looks * (share if aspects else 1.0)) * KEPT
