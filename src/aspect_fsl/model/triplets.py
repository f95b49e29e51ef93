"""An aspect from choices: of two pictures, which is more like a query?

The blocks that agree most with the choices are joined, and a linear map of them is learned. It starts as
the spectral embedding of the choices' signed graph, which a few hundred choices determine well. A
logistic loss then moves it, as far as there are choices to pay for that.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .aspect import Aspect, Parts, rows
from .blocks import WIDTH, Projected, Shifted, joined, principal_axes, unit
from .fits import Fits

# So many choices decide which blocks are kept. All of them decide the map.
MOST_WEIGHED, BLOCKS = 1000, 5
# In logits, the most by which a block's agreement raises its weight.
LEAD = 5.0
# The map goes from so many principal axes of the blocks, under this ridge, to so many numbers.
AXES, RIDGE, LEARNED = 192, 1.5, 47
# What a rejection counts beside a choice. It says less, since most pictures are unlike each other.
REJECTION = 0.5
# An axis counts by its eigenvalue to this power, which fades those that noise made.
POWER = 1.3
# The loss: from a margin to a logit, the share of choices that are slips, and the penalty on moving.
GAIN, SLIPS, PENALTY, STEPS = 3.0, 0.05, 40.0, 20
# A constant last number. It lets pictures lie between two kinds, though all points have length 1.
OFFSET = 0.8
# So many axes of the looks break ties. They count this much, and more while the choices are few.
LOOKS_AXES, LOOKS, FEW = 48, 0.3, 25.0
# In questions. Folds are held out in turn until enough are judged.
FOLDS, LEAST_JUDGED, ENOUGH_JUDGED, MOST_JUDGED = 5, 20, 500, 4000
CHUNK = 4096


class Choices(NamedTuple):
    """Distinct triplets, (N, 3), with the votes for each and the weight that it has in a fit, (N,)."""

    triplets: Tensor
    votes: Tensor
    weights: Tensor

    def take(self, key: Tensor | slice) -> "Choices":
        return Choices(*(each[key] for each in self))


def from_triplets(fits: Fits, pictures: Parts, triplets: Tensor) -> tuple[Aspect, dict[str, Any]]:
    """An aspect of one term, and how often it agrees with choices that it was not fitted to.

    Args:
        triplets: The query, the chosen and the rejected picture, as rows of `pictures`, (N, 3).
    """
    choices, turns = _counted(triplets.cpu())
    shown, among = choices.triplets[:MOST_WEIGHED].unique(return_inverse=True)
    leads = torch.stack([_margins(each.cpu(), among) for each in fits.code(pictures[shown])])
    leads *= choices.weights[:MOST_WEIGHED]
    chunks = [pictures[start : start + CHUNK] for start in range(0, len(pictures.raw), CHUNK)]

    def fit(known: Tensor) -> Aspect:
        shares = _shares(leads[:, known[:MOST_WEIGHED]])
        metric, basis = _metric(fits, chunks, shares, choices.take(known)), fits.basis
        return Aspect.of(Shifted.smoothed(metric, basis.sample) if basis.is_large else metric)

    judged = [(fit(~each), choices.take(each)) for each in _folds(turns)]
    plain = fits.basis.reader.plain(fits)
    quality = {
        "triplets": len(triplets),
        "agreement": _agreement(pictures, judged),
        "plain": {"agreement": _agreement(pictures, [(plain, each) for _, each in judged])},
        "chance": 0.5,
    }
    return fit(turns >= 0), quality


def _counted(triplets: Tensor) -> tuple[Choices, Tensor]:
    """In a fixed random order of the questions, and each one's turn. A question is three pictures."""
    triplets, votes = triplets.unique(dim=0, return_counts=True)
    questions = triplets.sort(dim=1).values.unique(dim=0, return_inverse=True)[1]
    totals = questions.bincount(votes.float())[questions]
    # A question that is asked again says ever less that is new.
    choices = Choices(triplets, votes, votes / totals * (1 + totals.log()))
    turns = torch.randperm(int(questions.max()) + 1, generator=torch.Generator().manual_seed(0))
    turns, order = turns[questions].sort(stable=True)
    return choices.take(order), turns


def _folds(turns: Tensor) -> list[Tensor]:
    """Which choices are held out together. They are taken from the end, since the first weigh the blocks."""
    if (count := int(turns[-1]) + 1) < LEAST_JUDGED:
        return []
    size = min(-(-count // FOLDS), MOST_JUDGED)
    folds = (count - 1 - turns) // size
    return [folds == each for each in range(-(-min(count, ENOUGH_JUDGED) // size))]


def _agreement(pictures: Parts, judged: list[tuple[Aspect, Choices]]) -> float | None:
    """The share of the votes that each aspect foretells. A tie counts half."""
    right = 0.0
    for aspect, choices in judged:
        for start in range(0, len(choices.votes), CHUNK // 4):
            triplets, votes, _ = choices.take(slice(start, start + CHUNK // 4))
            query, *options = (pictures[each[None]] for each in triplets.T)
            near, far = (aspect.distances(query, each)[0].cpu() for each in options)
            right += float(((far - near).sign() + 1) / 2 @ votes.float())
    return right / sum(int(each.votes.sum()) for _, each in judged) if judged else None


def _margins(points: Tensor, triplets: Tensor) -> Tensor:
    """By how much the rejected picture is farther from the query than the chosen one."""
    query, chosen, rejected = rows(points, triplets).unbind(dim=1)
    return ((chosen - rejected) * (2 * query - chosen - rejected)).sum(dim=1)


def _shares(margins: Tensor) -> Tensor:
    """Of the blocks, by how many standard errors their margins, (blocks, N), are above zero."""
    scores = margins.sum(dim=1) / (margins.norm(dim=1) + 1e-3)
    return (scores * (LEAD / scores.abs().max()).clamp(max=1)).softmax(dim=0)


def _metric(fits: Fits, chunks: list[Parts], shares: Tensor, choices: Choices) -> Projected:
    """The learned map of the heaviest blocks, then the looks, then the offset."""
    kept = shares.topk(min(BLOCKS, len(shares)))
    terms = [fits.code.blocks[place].term for place in kept.indices.tolist()]
    scales = F.normalize(kept.values.sqrt(), dim=0).repeat_interleave(WIDTH)
    named, among = choices.triplets.unique(return_inverse=True)
    choices = choices._replace(triplets=among)
    inputs = torch.cat([joined(terms, each).cpu() for each in chunks])[named].mul_(scales)
    sample = joined(terms, fits.basis.sample).cpu() * scales
    centre = sample.mean(dim=0)
    axes, variances = principal_axes(inputs, AXES)
    # In these coordinates, ridge regression on the pictures is a projection.
    shrinkage = 1 / (len(inputs) * variances + RIDGE)
    axes = axes * shrinkage.sqrt()
    whitened = (inputs - centre) @ axes
    found = _spectral(whitened, choices)
    found = found / (((sample - centre) @ axes @ found).square().sum(dim=1).mean().sqrt() + 1e-6)
    learned = axes @ _refined(whitened, found, shrinkage, choices)
    looks = (LOOKS**2 + FEW / choices.weights.sum()).sqrt()
    length = (1 + looks**2).sqrt()
    turn = torch.block_diag(scales[:, None] * learned, looks * torch.eye(WIDTH, LOOKS_AXES))
    bias = F.pad(F.pad(-centre @ learned / length, (0, LOOKS_AXES)), (0, 1), value=OFFSET)
    own = fits.basis.sample.raw
    return Projected(
        (*terms, fits.basis.projected("looks")), F.pad(turn / length, (0, 1)).to(own), bias.to(own)
    )


def _spectral(points: Tensor, choices: Choices) -> Tensor:
    """The axes along which each query lies with what was chosen, and against what was rejected."""
    triplets, _, weights = choices
    degrees = triplets.flatten().bincount(weights.repeat_interleave(3))
    points = (points - points.mean(dim=0)) / degrees.sqrt()[:, None]
    signs = weights[:, None] * torch.tensor([1, -REJECTION])
    pulls = F.embedding_bag(triplets[:, 1:], points, mode="sum", per_sample_weights=signs)
    products = (points[triplets[:, 0]].T @ pulls).double()
    values, axes = torch.linalg.eigh(products + products.T)
    scales = (values / values[-1].clamp(min=1e-9)).relu() ** POWER
    return (axes * scales)[:, -LEARNED:].float()


def _refined(points: Tensor, start: Tensor, penalties: Tensor, choices: Choices) -> Tensor:
    """The map near `start` under which the choices are likeliest, by the model of Bradley and Terry."""

    @torch.enable_grad()
    def loss(at: Tensor) -> tuple[float, Tensor]:
        at = at.clone().requires_grad_()
        own = unit(F.pad(points @ at, (0, 1), value=OFFSET))
        chances = SLIPS + (1 - 2 * SLIPS) * (GAIN * _margins(own, choices.triplets)).sigmoid()
        found = PENALTY * penalties @ (at - start).square().sum(1) - choices.weights @ chances.log()
        return float(found.detach()), torch.autograd.grad(found, at)[0]

    # Gradient descent with the steps of Barzilai and Borwein. torch.optim takes a second to import.
    at, (least, slope) = start, loss(start)
    rate = float(0.05 * start.norm() / (slope.norm() + 1e-9))
    for _ in range(STEPS):
        value, new = loss(at - rate * slope)
        if value < least:
            bend = float(1 - (new * slope).sum() / slope.square().sum())
            at, least, slope, rate = at - rate * slope, value, new, rate / max(bend, 0.1)
        else:
            rate /= 4
    return at
