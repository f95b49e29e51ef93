"""A head over a few blocks, from words, from labels or from clusters. It gives each picture a value."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from .aspect import Aspect, Parts, Term, remembered
from .basis import Basis, Code
from .blocks import WIDTH, Features, joined, principal_axes
from .calibration import calibration, with_slips
from .clusters import as_members
from .evidence import Evidence, Way
from .gaussian_process import NOISE, most_likely, posterior
from .words import PRIOR_SHARE, Values, with_doubt

# Self-training: the noise of an unlabelled picture's guess, and how far the guesses are balanced.
GUESS_NOISE, BALANCING, ROUNDS = 2.0, 0.5, 3
# From a target of 1 to a logit.
GAIN = 10.0
INTERCEPT = 0.3
# In logits. Words rule out a value that lies so far behind.
BEHIND = 4.5
# So many pictures stand in for the labels of a value that has none, with this much noise.
BORROWED, BORROWED_NOISE = 3, 0.5
# A label surprises if it was so many times less likely than chance, and then has this much noise.
SURPRISE, SLIP_NOISE = 100.0, 10.0
# So many labels decide the blocks' weights. More blocks are kept than for a search, since a few labels
# leave the best in doubt, and a head's points are worked out only once.
MOST_WEIGHED, HEAD_BLOCKS = 256, 8
FOLDS = 5
# As how many labels the block of an aspect counts that they correct.
AS_LABELS = 20
# In logits, by how much a word that the sample never used must lead.
NOVELTY = 4.0
# How far apart the first and the last of ordered values lie, beside their differing at all.
SPAN = 2.0


@dataclass(frozen=True, eq=False)
class Head(Term):
    """Pictures are close if they probably have the same value, as with `Values`.

    Attributes:
        weights, bias: From the joined inputs to the values' logits.
        spare, spare_bias: To the direction that decides among pictures whose value is in doubt.
        slip: The chance that the logits say nothing of a picture.
        listed, unused: An open list's words, and which of those no picture had. They follow the values.
        position: Along the values, if they are ordered. Pictures are closer the less it differs.
    """

    inputs: tuple[Term, ...]
    weights: Tensor
    bias: Tensor
    spare: Tensor
    spare_bias: Tensor
    slip: float = 0.0
    listed: Values | None = None
    unused: Tensor | None = None
    position: Term | None = None

    @classmethod
    def of_words(cls, words: Values) -> "Head":
        """They count as they are."""
        weights, typical = words.directions.T, words.typical
        return cls((Features("meaning"),), weights, -PRIOR_SHARE * typical, weights, -typical)

    def _shares(self, inputs: Tensor) -> Tensor:
        return with_slips((inputs @ self.weights + self.bias).softmax(dim=-1), self.slip)

    @cached_property
    def _listed_places(self) -> tuple[Tensor, ...]:
        """Of the used words and of the unused. ONNX's exporter cannot index by a mask."""
        assert self.unused is not None
        return tuple(each.nonzero()[:, 0] for each in (~self.unused, self.unused))

    def shares(self, parts: Parts) -> Tensor:
        shares = self.points(parts)[..., : len(self.bias)]
        if self.listed is None or self.unused is None:
            return shares
        logits, (used, unused) = self.listed.logits(parts), self._listed_places
        known = logits[..., used].logsumexp(dim=-1, keepdim=True) + NOVELTY
        odds = torch.cat([known, logits[..., unused]], dim=-1).softmax(dim=-1)
        return torch.cat([shares * odds[..., :1], (1 - self.slip) * odds[..., 1:]], dim=-1)

    @remembered
    def points(self, parts: Parts) -> Tensor:
        return self.points_with(parts)

    def points_with(self, parts: Parts, shares: Tensor | None = None) -> Tensor:
        inputs = joined(self.inputs, parts)
        shares = self._shares(inputs) if shares is None else shares
        points = with_doubt(shares, inputs @ self.spare + self.spare_bias)
        if not self.position:
            return points
        return torch.cat([points, self.position.points(parts) * SPAN / (len(self.bias) - 1)], -1)


def _targets(shares: Tensor) -> Tensor:
    """Centred, and of variance 1 if they are sure."""
    return (shares - 1 / shares.shape[1]) * shares.shape[1] ** 0.5


def _leading(logits: Tensor) -> Tensor:
    """What words say, as targets would say it. How far behind an unlikely value lies is of no account."""
    logits = logits.maximum(logits.amax(dim=1, keepdim=True) - BEHIND)
    return logits - logits.mean(dim=1, keepdim=True)


def _scaled(aspect: Aspect, points: Callable[[Term], Tensor]) -> Tensor:
    """Points whose products are the aspect's kernel, with a last number for the intercept."""
    each = [weight**0.5 * points(term) for weight, term in aspect.terms]
    return F.pad(torch.cat(each, dim=1), (0, 1), value=INTERCEPT)


def _borrowed(labels: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """The pictures that the words give to each value that has no label, and their shares.

    Without them, the labelled values would take every picture.
    """
    shares, places = logits.softmax(dim=1).topk(min(BORROWED, len(logits)), dim=0)
    values = torch.arange(count := labels.shape[1], device=labels.device).expand_as(places)
    kept = (logits.argmax(dim=1)[places] == values) & (shares > 1.001 / count)
    kept &= ~labels.any(dim=0) & labels.any()
    return places[kept], F.one_hot(values[kept], count).to(labels)


def _regressed(points: Tensor, labels: Tensor, logits: Tensor, guesses: Tensor | None) -> Tensor:
    """The coefficients that add to the words' `logits`. The labelled pictures come first.

    Each other picture joins with its guess, which is the last round's unless it is given.
    """
    known, count = labels.shape
    gain, noises = GAIN / count**0.5, points.new_full((len(points),), GUESS_NOISE)
    expected = logits[:known]
    if known and guesses is not None:
        expected = points[:known] @ _regressed(points[known:], labels[:0], logits[known:], guesses)
    # A lone label that all else speaks against may be a slip. Several of one value are none.
    surprise = (-SURPRISE * count * (expected.softmax(dim=1) * labels).sum(dim=1)).exp()
    noises[:known] = (
        NOISE + SLIP_NOISE * surprise / (labels @ (surprise @ labels)).clamp(min=1) ** 4
    )
    places, borrowed = _borrowed(labels, logits[known:])
    said, first = _leading(logits), torch.cat([torch.arange(known).to(places), known + places])
    precisions = F.pad(1 / noises[:known], (0, len(places)), value=1 / BORROWED_NOISE)
    found = posterior(points[first], precisions) @ (
        gain * _targets(torch.cat([labels, borrowed])) - said[first]
    )
    solved = posterior(points, 1 / noises)
    for _ in range(ROUNDS if guesses is None else 1):
        shares = (logits + points @ found)[known:].softmax(dim=1)
        shares = F.normalize(shares / (shares.mean(dim=0) + 1e-6) ** BALANCING, p=1)
        wanted = torch.cat([labels, shares if guesses is None else guesses])
        found = solved @ (gain * _targets(wanted) - said)
    return found


def _head(
    aspect: Aspect, points: Tensor, found: Tensor, words: Values | None, trust: float
) -> Head:
    scales = found.new_tensor([weight**0.5 for weight, _ in aspect.terms]).repeat_interleave(WIDTH)
    inputs, weights = [term for _, term in aspect.terms], scales[:, None] * found[:-1]
    bias, axes = INTERCEPT * found[-1], principal_axes(points[:, :-1], WIDTH)[0]
    # So long that `with_doubt` takes only its direction.
    spare = scales[:, None] * axes * WIDTH / float(scales.square().sum() / WIDTH) ** 0.5
    if words:
        inputs, bias = [*inputs, Features("meaning")], bias - trust * PRIOR_SHARE * words.typical
        weights = torch.cat([weights, trust * words.directions.T])
        spare = F.pad(spare, (0, 0, 0, words.directions.shape[1]))
    return Head(tuple(inputs), weights, bias, spare, spare.new_zeros(spare.shape[1]))


def from_guesses(aspect: Aspect, sample: Parts, guesses: Values | Tensor) -> Head:
    """With no label: from words, or from each picture's shares of the values."""
    points = _scaled(aspect, lambda term: term.points(sample))
    if isinstance(guesses, Values):
        logits = guesses.logits(sample)
        return _head(aspect, points, _regressed(points, logits[:0], logits, None), guesses, 1)
    return _head(aspect, points, _regressed(points, guesses[:0], 0 * guesses, guesses), None, 0)


def from_labels(
    basis: Basis,
    code: Code,
    inside: Tensor,
    labelled: Parts,
    labels: Tensor,
    words: Values | None,
    guesses: Tensor | None = None,
    start: Aspect | None = None,
    accuracy: float | None = None,
) -> tuple[Head, Tensor, Tensor]:
    """The head, and what comes of holding labels out.

    That is the shares that each labelled picture gets without its label, and the stability of each of the
    sample's pictures: the share of the folds in which it keeps its value.

    Args:
        inside: Which of the sample's pictures it applies to.
        labels, guesses: Shares of the values, for the labelled pictures and for those of the sample.
        start: The block that the guesses come from. Others count more as the labels grow.
        accuracy: That of the guesses, if it is known.
    """
    (count, values), first = labels.shape, labels.argmax(dim=1)
    turns = F.one_hot(first).cumsum(dim=0).gather(1, first[:, None])[:, 0] - 1
    # A few of each value, since it is pairs of one value that say which block matters.
    weighed = ((turns // 4) * values + first).argsort(stable=True)[:MOST_WEIGHED]
    few = torch.stack(code(labelled[weighed]))
    logits = labels.new_zeros(count + int(inside.sum()), values)
    if words:
        logits = torch.cat([words.logits(labelled), words.logits(basis.sample)[inside]])

    def points(term: Term) -> Tensor:
        return torch.cat([term.points(labelled), term.points(basis.sample)[inside]])

    def weigh(known: Tensor) -> tuple[Aspect, float]:
        own, rows = few[:, known[weighed]], weighed[known[weighed]]
        members = as_members(first[rows])[None]
        evidence = Evidence(code, list(own[:, None]), members, Way.LABELS)
        prior = basis.reader.weigh(evidence).kernel[0]
        said = _leading(logits[rows]) * values**0.5 / GAIN
        weights, trust = most_likely(
            own @ own.mT + INTERCEPT**2, _targets(labels[rows]), said, prior
        )
        kept = weights.topk(min(len(weights), HEAD_BLOCKS))
        shares = (kept.values * weights.sum() / kept.values.sum()).tolist()
        terms = (code.blocks[place].term for place in kept.indices.tolist())
        found = Aspect(tuple(zip(shares, terms, strict=True)))
        return start + found * (count / (count + AS_LABELS)) if start else found, trust

    def fit(known: Tensor, aspect: Aspect, trust: float) -> tuple[Tensor, Tensor]:
        every, rows = _scaled(aspect, points), F.pad(known, (0, len(logits) - count), value=True)
        return every, _regressed(every[rows], labels[known], trust * logits[rows], guesses)

    aspect, trust = weigh(every := torch.ones_like(first, dtype=torch.bool))
    whole, coefficients = fit(every, aspect, trust)
    head, others = _head(aspect, whole, coefficients, words, trust), []
    # Without a value's only label, only the words or the guesses speak for that value.
    judged = (first.bincount()[first] > 1) | (guesses is not None)
    held_out, folds = logits[:count].clone(), (turns + first) % FOLDS
    for fold in folds[judged].unique():
        if (known := (folds != fold) | ~judged).any():
            own, said = (aspect, trust) if count > MOST_WEIGHED else weigh(known)
            scaled, found = fit(known, own, said)
            others.append(said * logits + scaled @ found)
            held_out[~known] = others[-1][:count][~known]
    if not others:
        # With no label to spare, it is held against what the labels say with no words and no guesses.
        alone = posterior(whole[:count], labels.new_full((count,), 1 / NOISE)) @ _targets(labels)
        others.append(whole @ alone)
    kept = torch.stack(others).argmax(dim=2) == (trust * logits + whole @ coefficients).argmax(
        dim=1
    )
    stability = labels.new_zeros(len(inside)).masked_scatter(
        inside, kept[:, count:].float().mean(dim=0)
    )
    gain, slip = calibration(held_out, labels, judged, accuracy)
    head = replace(head, weights=gain * head.weights, bias=gain * head.bias, slip=slip)
    return head, with_slips((gain * held_out).softmax(dim=1), slip), stability
