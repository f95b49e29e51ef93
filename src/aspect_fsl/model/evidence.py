"""What is shown, as evidence about each block, and the traversal that weighs the blocks by it.

Those weights are the thesis's mask, over blocks in place of channels: what is common within a group,
and unique across groups. The traversal sees statistics, and never a word or a feature, so it serves
any collection, vocabulary and encoder.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .aspect import Aspect, Parts, Term
from .basis import ABOUT_WORDS, SOURCES, Code, Form
from .clusters import means_of
from .errors import InputError
from .traversals import traversal_named

EVIDENCE = "evidence"
STATISTICS, HIDDEN = 32 + ABOUT_WORDS, 48
# A search uses so many blocks. A registered traversal has a channel for each that there may be.
KEPT_BLOCKS, MOST_BLOCKS = 4, 64
# Bare blocks differ widely in scale, so a bias must learn so many times faster than the rest.
BIAS_RATE = 3.0
# The usual distance under an aspect that is shown, in units of the temperature.
SCALE = 6.0
# The same between the groups, where there is no sample. Groups closer than the least differ by rounding.
BARE_SCALE, LEAST_SPREAD = 6.0, 1e-3
# With no sample the traversal has little to go by, so the broadest blocks always count, by this much.
ALWAYS = {"meaning": 0.9, "texture": 0.3}
# As a share of their spread. Two pictures that are nearer differ mostly by noise.
NEAR = 0.15
# Where the blocks that examples suggest disagree, the looks get DOUBT (1 - agreement) ** DOUBT_POWER.
DOUBT, DOUBT_POWER = 16.0, 6
# Real examples differ in layout and grain by chance, so such a block as a whole counts only so much.
WORDLESS = 0.3
# How sharply the sample's pictures lean to a group, while the groups move towards its clusters.
LEANING, ROUNDS = 4.0, 2
FAR_AWAY = 1e30

# Of each block. Those of a sample are equally long, and may be stacked.
Points = list[Tensor] | Tensor


class Way(IntEnum):
    """Of marks, the first group is the likes. The dislikes need not be like each other."""

    EXAMPLES = 0
    GROUPS = 1
    MARKS = 2
    LABELS = 3


class Weights(NamedTuple):
    """Each is (tasks, blocks). `whole` and `along` together sum to 1, and so does `kernel`.

    Attributes:
        whole, along: Of a block's distance, and of that along the directions in which the groups differ.
        kernel: Its prior share of the Gaussian process's kernel.
    """

    whole: Tensor
    along: Tensor
    kernel: Tensor


class Evidence:
    """
    Args:
        points: For each block of the code, the pictures that are shown, (tasks, N, F).
        members: Whether each is in each group, (tasks, N, groups). Padding is in none.

    Attributes:
        directions: In each block, those in which the groups differ, (tasks, F, groups).
        spreads: With no sample, their mean squared distance in each block, (tasks, 1).
    """

    def __init__(self, code: Code, points: Points, members: Tensor, way: Way) -> None:
        self.code, self.points, self.members, self.way = code, points, members, way
        real = members.any(dim=1).to(members)[..., None]
        self.spreads: list[Tensor | None] = [None] * len(points)
        self.directions: Points
        if code.sample is None:
            found = [_between_pairs(means_of(members, each), real) for each in points]
            self.directions, self.spreads = map(list, zip(*found, strict=True))
            self._in_sample = members.new_zeros(len(members), len(points), 4)
            self._gaps = torch.stack(list(map(_gaps, points)), dim=1)
        else:
            stacked = points if isinstance(points, Tensor) else torch.stack(points)
            means = means_of(members, stacked)
            if real.shape[1] > 1:
                means = (means - means.sum(2, True) / real.sum(1, True)) * real
            self._lean(means, real)
            self._gaps = _gaps(stacked).transpose(0, 1)

    def _lean(self, centres: Tensor, real: Tensor) -> None:
        """Each group moves to the pictures that lean to it, so what it has by chance averages out."""
        (sample, covariances), count = self.code.centred, real.sum(dim=1)
        moves, shown = self.way != Way.MARKS, F.normalize(centres, dim=3)

        def product(each: Tensor, matrices: Tensor) -> Tensor:
            return torch.bmm(each.flatten(1, 2), matrices).view(*each.shape[:3], -1)

        def variance(each: Tensor) -> Tensor:
            return (product(each, covariances) * each).sum(dim=(2, 3)).relu()

        absent = None if real.all() else 1e4 * (real - 1)
        for _ in range(ROUNDS if moves else 1):
            size = (variance(centres) / count.T).sqrt()[..., None, None]
            leanings = product(centres * (LEANING / (size + 1e-6)), sample.mT)
            shares = (leanings if absent is None else leanings + absent).softmax(dim=2)
            sizes = shares.sum(dim=3, keepdim=True)
            if moves:
                centres = product(shares, sample) / (sizes + 1)
                centres = (centres - centres.sum(2, True) / count[..., None]) * real
        usual = 2 * variance(centres) + 1e-6
        found = [
            torch.special.entr(sizes / shares.shape[3]).sum(dim=(2, 3)) / (count.T + 1).log(),
            shares.amax(dim=2).mean(dim=2),
            (usual / (centres.square().sum(dim=(2, 3)) + 1e-6)).log() + 2,
            (F.normalize(centres, dim=3) * shown).sum(dim=(2, 3)) / count.T,
        ]
        self._in_sample = torch.stack(found, dim=2).transpose(0, 1)
        self.directions = centres.mT / usual.sqrt()[..., None, None]

    @cached_property
    def statistics(self) -> Tensor:
        """(tasks, blocks, STATISTICS)."""
        code, members = self.code, self.members
        gaps = self.__dict__.pop("_gaps") / code.usual[:, None, None]
        real, liked = members.sum(dim=2), members[..., :1] if self.way == Way.MARKS else members
        same = liked @ liked.mT * (1 - torch.eye(real.shape[1], device=real.device))
        different = real[:, None] * real[..., None] - members @ members.mT
        pairs = torch.stack([same, different])[:, :, None]
        has, counts = pairs.any(dim=4), pairs.sum(dim=(3, 4))[..., None]
        (near, far), sizes = _summary(gaps, pairs, has)
        both = has.all(dim=0)
        leads = ((far - near) / (far + near + 1e-3)).nan_to_num() * both
        leads = torch.stack([leads, (8 * leads).tanh()], dim=2).sum(dim=3)
        logs = (sizes + 0.01).log()
        ranks = (10 * (logs[..., None] - (code.quantiles[:, None] + 0.01).log())).sigmoid()
        sizes = torch.stack([logs, 2 * ranks.mean(dim=4) - 1], dim=4).flatten(3) * (counts > 0)
        (agreeing, differing), counts = sizes, counts.log1p() / 3
        columns = [
            leads * (2 / both.sum(dim=2, keepdim=True).clamp(min=1)),
            *(counts[0], agreeing, counts[1], differing),
            self._in_sample,
            code.quantiles[:, [2, 6, 12]],
            code.agreement[0, :, None],
            code.about,
            gaps.new_tensor([self.way == way for way in Way]),
        ]
        return torch.cat([each.expand(*gaps.shape[:2], -1) for each in columns], dim=2)

    def aspect(self, weights: Weights) -> Aspect:
        """Of the heaviest blocks. Without a sample nothing is scanned, so all count."""
        whole, along, code = weights.whole / self.code.usual, weights.along, self.code
        if code.sample is None:
            along = along + along.new_tensor([ALWAYS.get(each.source, 0) for each in code.blocks])
            between = whole * torch.cat(self.spreads, dim=1) + along / 3  # type: ignore[arg-type]
            scale = BARE_SCALE / between.sum(dim=1, keepdim=True).expand_as(whole)
        else:
            if self.way == Way.EXAMPLES:
                whole = _doubted(weights, code) / code.usual
            totals = whole * code.usual + along
            scale = SCALE * (
                totals >= totals.topk(min(KEPT_BLOCKS, len(code.blocks))).values[:, -1:]
            )
        whole, along = (scale * whole).T[..., None], (scale * along).T[..., None]
        terms = (
            Stretched(code.blocks[e].term, whole[e], along[e], self.directions[e], self.spreads[e])
            for e in (whole + along).any(dim=1).flatten().nonzero()[:, 0].tolist()
        )
        return Aspect(tuple((1.0, each) for each in terms))


def _between_pairs(means: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """The directions in which pairs of groups differ, and their spread.

    A close pair counts more, since it differs in fewer other ways. The root of the pairs' Laplacian
    gives the same distances with one direction for each group.
    """
    pairs = real * real.mT * (1 - torch.eye(real.shape[1], device=real.device))
    gaps = _gaps(means).float() * pairs
    usual = gaps.sum((1, 2), True) / pairs.sum((1, 2), True).clamp(min=1)
    gaps = gaps + LEAST_SPREAD + NEAR * usual
    shares = F.normalize((pairs / gaps).flatten(1), p=1).view_as(gaps)
    spread = (shares * gaps).sum((1, 2), True).clamp(min=LEAST_SPREAD)
    links = shares / (gaps * spread)
    laplacian = torch.diag_embed(1.001 * links.sum(dim=2) + 1e-9) - links
    root = torch.linalg.cholesky_ex(laplacian.cpu()).L.to(means)
    return (means - means[:, :1]).mT @ root * 3**0.5, spread[:, 0].to(means)


def _doubted(weights: Weights, code: Code) -> Tensor:
    """The blocks' whole weights for examples, which are the weakest evidence."""
    totals = weights.whole + weights.along
    doubt = 1 - (totals @ code.agreement * totals).sum(dim=1, keepdim=True)
    trust = [1 if each.source in ("looks", "words") else WORDLESS for each in code.blocks]
    looks = F.pad(DOUBT * doubt**DOUBT_POWER, (0, len(code.blocks) - 1))
    return weights.whole * totals.new_tensor(trust) + looks


def shots_of(members: Tensor) -> Tensor:
    """The places of each group's pictures, (tasks, groups, K). A smaller group repeats its own."""
    sizes = members.sum(dim=1).long()[..., None]
    turns = torch.arange(int(sizes.max()), device=sizes.device) % sizes.clamp(min=1)
    return members.mT.argsort(dim=2, descending=True, stable=True).gather(2, turns)


def _gaps(points: Tensor) -> Tensor:
    points = points - points[..., :1, :]
    squares = (products := points @ points.mT).diagonal(dim1=-2, dim2=-1)
    return (squares[..., None, :] + squares[..., None] - 2 * products).relu()


def _summary(gaps: Tensor, pairs: Tensor, has: Tensor) -> tuple[Tensor, Tensor]:
    """Each picture's least distance among some pairs; and the mean, least, greatest and mean least."""
    nearest, own = (gaps + FAR_AWAY * (1 - pairs)).amin(dim=4) * has, (gaps * pairs).flatten(3)
    found = [
        own.sum(dim=3) / pairs.sum(dim=(3, 4)).clamp(min=1),
        nearest.masked_fill(~has, 9).amin(dim=3),
        own.amax(dim=3),
        nearest.sum(dim=3) / has.sum(dim=3).clamp(min=1),
    ]
    return nearest, torch.stack(found, dim=3)


def both_distances(
    gaps: Tensor, directions: Tensor, spread: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Whole and along, from differences, (tasks, N, F).

    With no sample, along is a squared cosine: whether a pair differs in the way that the groups do.
    """
    whole, along = gaps.square().sum(dim=2), (gaps @ directions).square().sum(dim=2)
    return whole, along if spread is None else along / (whole / spread + NEAR)


@dataclass(frozen=True, eq=False)
class Stretched(Term):
    """A block under a mask: all of it counts by `whole`, and some `directions` in it by `along`."""

    block: Term
    whole: Tensor
    along: Tensor
    directions: Tensor
    spread: Tensor | None

    @property
    def has_exact_points(self) -> bool:  # type: ignore[override]
        return self.spread is None

    def points(self, parts: Parts) -> Tensor:
        own, roots = (
            self.block.points(parts),
            (self.whole[..., None].sqrt(), self.along[..., None].sqrt()),
        )
        return torch.cat([own * roots[0], own @ self.directions * roots[1]], dim=2)

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        gaps = self.block.points(candidates) - self.block.points(query)
        whole, along = both_distances(gaps, self.directions, self.spread)
        return self.whole * whole + self.along * along


class EvidenceTraversal(nn.Module):
    """A set network (Zaheer et al. 2017). Each block hears most from those that agree with it."""

    def __init__(self) -> None:
        super().__init__()
        # For each kind of block, where its state starts, and what is added to its three logits.
        self.kinds = nn.Parameter(torch.zeros(len(SOURCES), len(Form), HIDDEN + 3))
        self.first, self.last = nn.Linear(STATISTICS, HIDDEN), nn.Linear(HIDDEN, 3)
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(4 * HIDDEN),
                nn.Linear(4 * HIDDEN, HIDDEN),
                nn.GELU(),
                nn.Linear(HIDDEN, HIDDEN),
            )
            for _ in range(2)
        )

    def forward(self, evidence: Evidence) -> Weights:
        code, statistics = evidence.code, evidence.statistics
        if self.training:
            statistics = statistics + 0.05 * torch.randn_like(statistics)
        starts, biases = self.kinds[code.kinds[:, 0], code.kinds[:, 1]].split([HIDDEN, 3], dim=1)
        states = self.first(statistics) + starts
        near = code.agreement.relu().square().fill_diagonal_(0)
        near = near / (near.sum(dim=1, keepdim=True) + 0.5)
        for layer in self.layers:
            overall = [
                each.expand_as(states) for each in (states.mean(1, True), states.amax(1, True))
            ]
            states = states + layer(torch.cat([states, near @ states, *overall], dim=2))
        whole, along, kernel = (self.last(states) + BIAS_RATE * biases).unbind(dim=2)
        whole, along = torch.cat([whole, along], dim=1).softmax(dim=1).chunk(2, dim=1)
        return Weights(whole, along, kernel.softmax(dim=1))


class RegisteredTraversal(nn.Module):
    """A `Traversal` whose channels are the blocks, with each block's numbers along the height."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        kind = traversal_named(config.reader_traversal, config.reader_module)
        self.traversal = kind(config, MOST_BLOCKS)
        if kind.fixed_members or not isinstance(self.traversal.reshaper, nn.Identity):
            raise InputError(
                f"The traversal {config.reader_traversal} cannot weigh blocks; choose one that takes any "
                "number of examples and has no reshaper, such as spread."
            )

    def forward(self, evidence: Evidence) -> Weights:
        members, count = evidence.members, len(evidence.points)
        width = max(each.shape[2] for each in evidence.points)
        codes = torch.stack([F.pad(e, (0, width - e.shape[2])) for e in evidence.points], dim=2)
        tasks, present = torch.arange(len(codes), device=codes.device), members.any(dim=1)
        shots = F.pad(codes, (0, 0, 0, MOST_BLOCKS - count))[
            tasks[:, None, None], shots_of(members)
        ]
        # One more member is the collection's mean. Likes alone differ from that.
        shots = torch.cat([shots, 0 * shots[:, :1]], dim=1)
        present = torch.cat([present, present.sum(dim=1, keepdim=True) == 1], dim=1)
        mask = self.traversal(shots[..., None], present)
        shares = F.normalize(mask.square().mean(dim=(2, 3))[:, :count] + 1e-6, p=1)
        return Weights(shares / 2, shares / 2, shares)


def reader_traversal(config: Any) -> nn.Module:
    return (
        EvidenceTraversal() if config.reader_traversal == EVIDENCE else RegisteredTraversal(config)
    )
