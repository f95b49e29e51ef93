"""Points as a few bytes each, and the scan that scores all of those by one product."""

from collections.abc import Sequence
from typing import NamedTuple

import numkong
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.model.blocks import principal_axes

LARGEST = 127
# Half a code's squared length must fit its last two bytes, as LARGEST (high + LARGEST) + low.
LONGEST = 252.0
# Other pictures may lie so much farther out than the sample's.
ROOM = 1.1
# The kernel takes four queries for the price of one. So four codes pass as one, each against its own.
AT_ONCE = 4
# The whole numbers that weigh a scan's blocks sum to this, which keeps a score within 30 bits.
TOTAL_WEIGHT = 1000
SOME = 64


class Probe(NamedTuple):
    """Up to a constant, a stored code's product with `vector` is minus its distance.

    Attributes:
        across: Pairs of directions, (width, few), and the query's place along them. The squared
            distances in those count too, but not in a scan.
    """

    vector: np.ndarray
    across: tuple[tuple[Tensor, Tensor], ...] = ()

    def plus(self, other: "Probe") -> "Probe":
        return Probe(self.vector + other.vector, self.across + other.across)

    def scores(self, codes: np.ndarray) -> np.ndarray:
        """In torch, since NumPy's products would start threads of their own beside a service's."""
        found = (own := torch.from_numpy(codes).float()) @ torch.from_numpy(self.vector)
        for directions, centre in self.across:
            gaps = torch.addmm(centre[:, None], directions.T, own.T, beta=-1)
            found -= gaps.square_().sum(dim=0)
        return found.numpy()


class Quantizer:
    """A scalar quantizer for each of some blocks, fitted to their points, (blocks, pictures, F).

    A code has a point's coordinates on the principal axes, turned so that all are of one size. Then
    comes its distance from those axes, which sets a stray apart, and then the code's squared length.

    Attributes:
        back: From codes to points less their `centres`, (blocks, width - 3, F).
    """

    def __init__(self, sample: Tensor, width: int) -> None:
        self.centres = (sample := sample.cpu()).mean(dim=1, keepdim=True)
        self.axes = torch.stack([_even_axes(each, width - 3) for each in sample - self.centres])
        own = _coordinates(sample - self.centres, self.axes)
        steps = (own.abs().amax(dim=(1, 2)) / LARGEST).maximum(own.norm(dim=2).amax(1) / LONGEST)
        self.steps = (ROOM * steps).clamp(min=1e-6)[:, None, None]
        self.back, self._steps = (
            (self.axes * self.steps).mT.contiguous(),
            self.steps.flatten().tolist(),
        )

        some = self.encode(sample[:, :SOME]).astype(np.float32)
        self._some = some - some.mean(axis=1, keepdims=True)

    def encode(self, points: Tensor) -> np.ndarray:
        own = (_coordinates(points.cpu() - self.centres, self.axes) / self.steps).clamp(
            -LARGEST, LARGEST
        )
        own = (own * (LONGEST / own.norm(dim=2, keepdim=True)).clamp(max=1)).round()
        half = own.square().sum(dim=2, keepdim=True) / 2
        high = (half / LARGEST).round().clamp(max=2 * LARGEST)
        low = (half - LARGEST * high).clamp(max=LARGEST)
        return torch.cat([own, high - LARGEST, low], dim=2).to(torch.int8).numpy()

    def decode(self, codes: np.ndarray) -> Tensor:
        return torch.baddbmm(self.centres, torch.from_numpy(codes)[..., :-3].float(), self.back)

    def centre_of(self, block: int, points: Tensor) -> np.ndarray:
        """The mean of some points, (N, F), in the units of a code."""
        own = _coordinates(points.cpu() - self.centres[block], self.axes[block])
        return own.mean(dim=0).numpy() / self._steps[block]

    def near(
        self, block: int, centre: np.ndarray, weight: float, directions: Tensor | None = None
    ) -> Probe:
        """For the squared distance from it, and for that in some directions, (F, few)."""
        vector = np.concatenate([centre, (-LARGEST, -1)], dtype=np.float32)
        vector *= 2 * weight * self._steps[block] ** 2
        if directions is None:
            return Probe(vector)
        turned = self.back[block] @ directions.cpu()
        along = torch.from_numpy(centre[:-1]).float() @ turned
        return Probe(vector, ((F.pad(turned, (0, 0, 0, 3)), along),))

    def along(self, block: int, direction: Tensor) -> Probe:
        """For minus the product with a direction."""
        vector = (self.back[block] @ direction.cpu()).numpy()
        return Probe(np.concatenate([vector, (0, 0, 0)], dtype=np.float32))

    def spread(self, block: int, probe: Probe) -> float:
        """Of its scores in a scan, among some pictures."""
        scores = self._some[block] @ probe.vector
        return float(scores @ scores) ** 0.5


def _coordinates(centred: Tensor, axes: Tensor) -> Tensor:
    along = centred @ axes
    return torch.cat([along, (centred - along @ axes.mT).norm(dim=-1, keepdim=True)], dim=-1)


def _even_axes(centred: Tensor, count: int) -> Tensor:
    """They are turned by the pictures, so two machines agree even if their principal axes differ in sign."""
    axes = principal_axes(centred, count)[0]
    noise = torch.randn(len(centred), count, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(((centred @ axes).T @ noise).double(), full_matrices=False)
    return axes @ (left @ right).float()


def scan(probes: Sequence[Probe], blocks: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Every picture's score, as int32.

    Args:
        blocks: For each probe its codes, in segments whose lengths are multiples of `AT_ONCE`.
    """
    units = [max(float(np.abs(each.vector).max()) / LARGEST, 1e-30) for each in probes]
    queries = [_packed(each.vector / unit) for each, unit in zip(probes, units, strict=True)]
    weights = [round(TOTAL_WEIGHT * each / sum(units)) for each in units]
    found = []
    for segments in zip(*blocks, strict=True):
        products = (
            np.asarray(numkong.dots_packed(codes.reshape(-1, query.depth), query))
            for codes, query in zip(segments, queries, strict=True)
        )
        found.append(total := next(products).ravel())
        if len(probes) > 1:
            summed = torch.from_numpy(total).mul_(weights[0])
            for each, weight in zip(products, weights[1:], strict=True):
                summed.add_(torch.from_numpy(each.ravel()), alpha=weight)
    return np.concatenate(found) if found[1:] else found[0]


def _packed(vector: np.ndarray) -> numkong.PackedMatrix:
    diagonal = np.zeros((AT_ONCE * AT_ONCE, len(vector)), np.int8)
    diagonal[:: AT_ONCE + 1] = vector.round()
    return numkong.dots_pack(diagonal.reshape(AT_ONCE, -1))
