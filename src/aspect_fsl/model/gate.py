"""A traversal over whole terms: from examples to a weight for each of many ways to be alike.

The thesis's traversal masks the dimensions of one embedding. This one masks a list of candidate
terms: each aspect of the vocabulary, the learned mask, the examples' own directions and the gallery's
axes. It sees only statistics of each, never a word, so it serves any vocabulary and any collection.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .aspect import Aspect, Mask, Parts, Term
from .gallery import Axes, Gallery, unlearned
from .weight_free import AlongExamples, Projection, RawDistance
from .words import Values, entropy

WIDTH = 48
KINDS = 40
STATISTICS, INFORMATION = 14, 10
WORDS = 0
# A term with less of the weight is not worth computing.
LEAST_SHARE = 0.005
# Examples get a name if its term has this share of the weight, or agrees so well with the whole.
# With no gallery to agree in, its values must tell the examples so well apart.
NAMING_SHARE, NAMING_AGREEMENT, NAMING_INFORMATION = 0.3, 0.75, 0.6
# How often each space's directions are moved towards the gallery's own groups.
ROUNDS = (("meaning", 1), ("meaning", 4), ("all", 1), ("all", 3), ("all", 8), ("colours", 1))


@dataclass(frozen=True)
class Within(Term):
    """A weight-free term on one block: one of the raw part's, or after those the meaning."""

    block: int
    sizes: list[int]
    term: Term

    def _own(self, parts: Parts) -> Parts:
        return Parts(parts.learned, blocks_of(parts, self.sizes)[self.block])

    def points(self, parts: Parts) -> Tensor:
        return self.term.points(self._own(parts))

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        return self.term.distances(self._own(query), self._own(candidates))


def blocks_of(parts: Parts, sizes: list[int]) -> list[Tensor]:
    return [*parts.raw.split(sizes, dim=-1), parts.meaning]


@dataclass(frozen=True)
class Candidates:
    """
    Attributes:
        terms: Those that do not lie along the gallery's axes, the vocabulary's first.
        axes: One more term for each column, (F + M, axes).
        kinds: A number for each term's kind, (terms,).
    """

    terms: list[Term]
    axes: Tensor
    kinds: Tensor

    def distances(self, first: Parts, second: Parts) -> Tensor:
        """Under every term, (tasks, terms, N)."""
        along = ((unlearned(second) - unlearned(first)) @ self.axes).square().mT
        each = [term.distances(first, second) for term in self.terms]
        return _joined(each, along)

    def weighted(
        self, weights: Tensor, always: Term | None = None
    ) -> tuple[tuple[Tensor, Term], ...]:
        """The terms of an aspect, from (tasks, terms). Those of no weight are left out, but for one."""
        own, of_axes = weights.tensor_split([len(self.terms)], dim=1)
        kept = [
            (each[:, None], term)
            for each, term in zip(own.T, self.terms, strict=True)
            if each.any() or term is always
        ]
        terms = [(weight, term) for weight, term in kept if not isinstance(term, Axes)]
        # All directions as one term, so that a gallery is read once for them.
        directions = [
            term.directions * weight[..., None].sqrt()
            for weight, term in kept
            if isinstance(term, Axes)
        ]
        if (used := of_axes.any(dim=0)).any():
            directions.append(self.axes[:, used] * of_axes[:, None, used].sqrt())
        terms += [(own.new_ones(1, 1), Axes(torch.cat(directions, dim=2)))] if directions else []
        return tuple(terms)

    def usual(self, gallery: Gallery) -> Tensor:
        """As `distances` between the gallery's pairs. What no example affects is worked out once."""
        gaps = gallery.once(
            "gaps", lambda: unlearned(gallery.pairs[1]) - unlearned(gallery.pairs[0])
        )
        blocks = gaps.split([*gallery.sizes, gallery.sample.meaning.shape[1]], dim=2)

        directions = [term.directions for term in self.terms if isinstance(term, Axes)]
        along_each = iter(
            (gaps @ torch.cat(directions, dim=2)).square().chunk(len(directions), dim=2)
        )

        def under(place: int, term: Term) -> Tensor:
            if isinstance(term, Axes):
                return next(along_each).sum(dim=2)
            if isinstance(term, Within) and isinstance(term.term, Projection):
                return (blocks[term.block] @ term.term.directions.mT).square().sum(dim=2)
            if isinstance(term, Mask):
                return term.distances(*gallery.pairs)
            return gallery.once((place, len(self.terms)), lambda: term.distances(*gallery.pairs))

        along = gallery.once("along", lambda: (gaps @ self.axes).square().mT)
        return _joined([under(*each) for each in enumerate(self.terms)], along)


def _joined(each: Sequence[Tensor], along: Tensor) -> Tensor:
    terms = torch.stack(torch.broadcast_tensors(*each), dim=1)
    return torch.cat([terms, along.expand(len(terms), -1, -1)], dim=1)


def candidates(
    examples: Parts,
    present: Tensor,
    vocabulary: Sequence[Values],
    mask: Mask,
    sizes: list[int],
    gallery: Gallery | None,
) -> Candidates:
    found: list[tuple[int, Term]] = [*((WORDS, each) for each in vocabulary), (1, mask)]
    for place, block in enumerate(blocks_of(examples, sizes)):
        plain = RawDistance([block.shape[2]], [1.0])
        # The last has no points, and adds nothing to what a gallery's axes give.
        own = [plain, Projection(block, present)]
        own += [] if gallery else [AlongExamples(block, present, plain)]
        found += [
            (12 + 3 * place + kind, Within(place, sizes, term)) for kind, term in enumerate(own)
        ]
    features, real = unlearned(examples), present[..., None]
    axes = {"none": features.new_zeros(features.shape[2], 0)}
    if gallery:
        offsets = (features - (features * real).sum(1, True) / real.sum(1, True)) * real
        for place, (name, rounds) in enumerate(ROUNDS):
            found.append(
                (2 + place, Axes(gallery.spaces[name].sorted_by(offsets, present, rounds)))
            )
        axes = gallery.axes
    kinds = [kind for kind, _ in found]
    kinds += [8 + place for place, each in enumerate(axes.values()) for _ in range(each.shape[1])]
    return Candidates(
        [term for _, term in found],
        torch.cat(list(axes.values()), dim=1),
        torch.tensor(kinds, device=real.device),
    )


@dataclass(frozen=True)
class Evidence:
    """
    Attributes:
        statistics: (tasks, terms, STATISTICS).
        agreement: The correlation between the terms' distances in the gallery, (tasks, terms, terms).
        scale: What each term's distances are divided by before they are weighted, (tasks, terms).
    """

    kinds: Tensor
    statistics: Tensor
    agreement: Tensor
    scale: Tensor


def evidence(
    found: Candidates, examples: Parts, present: Tensor, gallery: Gallery | None
) -> Evidence:
    """How far apart each term puts the examples, beside how far apart it puts the gallery."""
    first, second = torch.triu_indices(present.shape[1], present.shape[1], 1, device=present.device)
    real = (present[:, first] & present[:, second])[:, None]
    gaps = (found.distances(examples[:, first], examples[:, second]) + 1e-6) * real
    spread = gaps.sum(dim=2) / real.sum(dim=2)
    count = present.sum(dim=1, keepdim=True).to(spread).expand_as(spread)
    own = [
        spread.log() / 3,
        gaps.masked_fill(~real, torch.inf).amin(dim=2) / spread,
        gaps.amax(dim=2) / spread / 3,
        2 / count,
    ]
    words = spread.new_zeros(*spread.shape, 4)
    shares = (present / present.sum(dim=1, keepdim=True))[..., None]
    for place, term in enumerate(found.terms):
        if isinstance(term, Values):
            each = term.logits(examples).softmax(dim=2)
            doubt = (entropy(each) * shares[..., 0]).sum(dim=1)
            words[:, place, 0] = (entropy((each * shares).sum(dim=1)) - doubt) / count[:, 0].log()
            words[:, place, 1] = doubt / 2
            if gallery:
                words[:, place, 2:] = gallery.once(
                    ("words", place), partial(_in_gallery, term, gallery)
                )
    if gallery:
        usual = found.usual(gallery) + 1e-6
        scale = usual.mean(dim=2)
        relative = usual / scale[..., None]
        around = [
            scale.log() / 3,
            (spread / scale).log().clamp(-5, 5),
            relative.std(dim=2),
            (-10 * relative).exp().mean(dim=2) * 3,
            (usual < spread[..., None]).to(spread).mean(dim=2),
            torch.ones_like(spread),
        ]
        unit = F.normalize(relative - 1, dim=2)
        agreement = unit @ unit.mT
    else:
        scale, around = torch.ones_like(spread), [torch.zeros_like(spread)] * 6
        agreement = spread.new_zeros(*spread.shape, spread.shape[1])
    statistics = torch.cat([torch.stack(own + around, dim=2), words], dim=2)
    return Evidence(found.kinds, statistics, agreement, scale)


def _in_gallery(term: Values, gallery: Gallery) -> Tensor:
    """How well the values divide it, and how much doubt they leave."""
    shares = term.logits(gallery.sample).softmax(dim=1)
    doubt = entropy(shares).mean()
    return torch.stack([entropy(shares.mean(dim=0)) - doubt, doubt / 2])


class GateNetwork(nn.Module):
    """A set network (Zaheer et al. 2017). Each term hears most from those that agree with it."""

    units: Tensor

    def __init__(self, statistics: int = STATISTICS, kinds: int = KINDS) -> None:
        super().__init__()
        self.kinds = nn.Embedding(kinds, WIDTH)
        nn.init.normal_(self.kinds.weight, std=0.1)
        # How large each kind's distances were in training.
        self.register_buffer("units", torch.ones(kinds))
        self.first = nn.Linear(statistics, WIDTH)
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(4 * WIDTH),
                nn.Linear(4 * WIDTH, WIDTH),
                nn.GELU(),
                nn.Linear(WIDTH, WIDTH),
            )
            for _ in range(3)
        )
        self.last = nn.Linear(WIDTH, 2)

    def per_unit(self, kinds: Tensor) -> Tensor:
        return 1 / self.units[kinds]

    def forward(self, found: Evidence) -> Tensor:
        """The weight of each term, (tasks, terms). Their sum is how sure the gate is."""
        states = self.first(found.statistics) + self.kinds(found.kinds)
        others = 1 - torch.eye(len(found.kinds), device=states.device)
        near = found.agreement.relu().square() * others
        near = near / (near.sum(dim=2, keepdim=True) + 0.5)
        for layer in self.layers:
            overall = [
                each.expand_as(states) for each in (states.mean(1, True), states.amax(1, True))
            ]
            states = states + layer(torch.cat([states, near @ states, *overall], dim=2))
        scores, sureness = self.last(states).unbind(dim=2)
        return scores.softmax(dim=1) * 4 * sureness.mean(dim=1, keepdim=True).clamp(max=3).exp()


class Gate(nn.Module):
    """One network for searching a known gallery, and one for matching, where there is none."""

    def __init__(self) -> None:
        super().__init__()
        self.searching, self.matching = GateNetwork(), GateNetwork()

    def read(
        self,
        examples: Parts,
        present: Tensor,
        vocabulary: Mapping[str, Values],
        mask: Mask,
        sizes: list[int],
        gallery: Gallery | None,
    ) -> Aspect:
        """The aspect of each task's examples, (tasks, E, ...), named after the first task's."""
        found = candidates(examples, present, list(vocabulary.values()), mask, sizes, gallery)
        seen = evidence(found, examples, present, gallery)
        network = self.searching if gallery else self.matching
        weights = network(seen)
        shares = weights / weights.sum(dim=1, keepdim=True)
        weights = (shares >= LEAST_SHARE) * weights * network.per_unit(seen.kinds) / seen.scale
        name = _name(list(vocabulary), shares[0], seen, bool(gallery))
        return Aspect(found.weighted(weights, mask), name)


def _name(names: list[str], shares: Tensor, seen: Evidence, with_gallery: bool) -> str | None:
    if not names:
        return None
    if with_gallery:
        agreement = seen.agreement[0] @ shares
        support = agreement / ((shares @ agreement).sqrt() + 1e-9) / NAMING_AGREEMENT
    else:
        support = seen.statistics[0, :, INFORMATION] / NAMING_INFORMATION
    best = torch.maximum(shares / NAMING_SHARE, support)[: len(names)].max(dim=0)
    return names[int(best.indices)] if best.values >= 1 else None
