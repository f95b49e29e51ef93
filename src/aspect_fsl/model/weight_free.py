"""Reading an aspect with no weights: does a pair of pictures differ in the way that the examples do?"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .aspect import Parts, Term

# A pair this close, as a share of the examples' squared spread, counts half. With none, two pictures
# that are almost equal would be judged by the direction of their noise.
CLOSE = 0.5


@dataclass(frozen=True)
class RawDistance(Term):
    """The weight-free term of plain similarity: squared distance, averaged over the raw blocks.

    Attributes:
        sizes: The blocks, each of length 1.
        shares: What each block's squared distance is multiplied by.
    """

    sizes: list[int]
    shares: list[float]

    def points(self, parts: Parts) -> Tensor:
        scales = [(share / len(self.sizes)) ** 0.5 for share in self.shares]
        return torch.cat(list(map(torch.mul, parts.raw.split(self.sizes, dim=2), scales)), dim=2)


@dataclass(frozen=True, eq=False)
class AlongExamples(Term):
    """The mean squared cosine between a candidate's difference from the query and the examples' own.

    It is low for a candidate that is like the query in the aspect, however unlike in the rest. Each
    block is judged apart; where the examples show no direction it is judged as in `plain`.

    Attributes:
        pairs: The places of each two examples, (2, pairs).
        directions: In each block, the examples less the first.
    """

    plain: RawDistance
    pairs: Tensor
    directions: tuple[Tensor, ...]
    spread: Tensor
    weights: Tensor
    has_exact_points = False

    @classmethod
    def of(cls, examples: Tensor, present: Tensor, plain: RawDistance) -> "AlongExamples":
        """From their raw part, (tasks, E, F), and which are real and not padding, (tasks, E)."""
        count = examples.shape[1]
        first, second = pairs = torch.triu_indices(count, count, 1, device=examples.device)
        directions = (examples - examples[:, :1]).split(plain.sizes, dim=2)
        exact = "donot_use_mm_for_euclid_dist"
        gaps = torch.stack([torch.cdist(own, own, compute_mode=exact) for own in directions])
        gaps = gaps[..., first, second].square()
        # Examples that differ only by rounding show no direction.
        shown = present[:, first] & present[:, second] & (gaps > 1e-8)
        shares = shown * _trust(gaps.sum(dim=0), shown.any(dim=0))
        shares = shares / shares.sum(dim=2, keepdim=True).clamp(min=1e-30)
        spread = (gaps * shares).sum(dim=2, keepdim=True)
        return cls(
            plain, pairs, directions, spread, torch.where(shown, shares / gaps, 0)[:, :, None]
        )

    def points(self, parts: Parts) -> Tensor:
        """Roughly: as if every two pictures were as far apart as the examples are."""
        blocks, (first, second) = parts.raw.split(self.plain.sizes, dim=2), self.pairs
        dots = torch.stack([a @ b.mT for a, b in zip(blocks, self.directions, strict=True)])
        scales = self.weights / ((1 + CLOSE) * self.spread[..., None] * len(blocks) + 1e-30)
        return (
            ((dots[..., first] - dots[..., second]) * scales.sqrt()).permute(1, 2, 0, 3).flatten(2)
        )

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        blocks = (candidates.raw - query.raw).split(self.plain.sizes, dim=2)
        lengths = torch.stack([torch.linalg.vector_norm(each, dim=2) for each in blocks]).square()
        dots = torch.stack([a @ b.mT for a, b in zip(self.directions, blocks, strict=True)])
        first, second = self.pairs
        along = (self.weights @ (dots[:, :, first] - dots[:, :, second]).square())[:, :, 0]
        plain = lengths.new_tensor(self.plain.shares)[:, None, None] * lengths
        return torch.where(self.spread > 0, along / (lengths + CLOSE * self.spread), plain).mean(0)


def _trust(gaps: Tensor, shown: Tensor) -> Tensor:
    """1 for the closest third of the pairs, and less for the rest, which may differ in more ways."""
    ranked = F.pad(gaps.masked_fill(~shown, torch.inf), (0, 1), value=torch.inf).sort().values
    return (ranked.gather(1, shown.sum(dim=1, keepdim=True) // 3) / gaps).clamp(max=1).square()
