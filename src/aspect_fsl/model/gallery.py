"""What a sample of a gallery shows of how its pictures vary, with no labels."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from .aspect import Parts, Term

SAMPLE = 1024
PAIRS = 768
AXES = 96
# Fewer pictures say too little of a gallery.
LEAST_PICTURES = 24
# Added to each axis's share of the variance before whitening, so that noise is not blown up.
SHRINKAGE = 0.02


def unlearned(parts: Parts) -> Tensor:
    return torch.cat([parts.raw, parts.meaning], dim=-1)


@dataclass(frozen=True)
class Axes(Term):
    """Squared distance along some directions, (tasks, F + M, directions), in the raw part and the meaning."""

    directions: Tensor

    def points(self, parts: Parts) -> Tensor:
        of_raw, of_meaning = self.directions.tensor_split([parts.raw.shape[-1]], dim=-2)
        return parts.raw @ of_raw + parts.meaning @ of_meaning


@dataclass(frozen=True)
class Principal:
    """The principal axes of some features.

    Attributes:
        basis: From centred features to coordinates, (features, axes), largest first.
        scores: The sample's coordinates, (pictures, axes).
        variances: Of those coordinates. Over all axes they would sum to 1.
    """

    basis: Tensor
    scores: Tensor
    variances: Tensor

    @classmethod
    def of(cls, centred: Tensor, scales: Tensor, axes: int = AXES) -> "Principal":
        # In 64 bits. Close axes magnify rounding, which differs with the CPU and its threads.
        used = scales > 0
        scaled = (centred[:, used] * scales[used]).cpu().double()
        # From the pictures' products, since there are fewer pictures than features.
        squares, left = torch.linalg.eigh(scaled @ scaled.T)
        squares = squares.flip(0)[:axes].clamp(min=1e-4)
        directions = scaled.T @ left.flip(1)[:, :axes] / squares.sqrt()
        basis = centred.new_zeros(len(scales), len(squares))
        basis[used] = scales[used, None] * directions.to(centred)
        return cls(basis, (scaled @ directions).to(centred), squares.to(centred) / len(centred))

    @classmethod
    def of_blocks(
        cls, centred: Tensor, sizes: list[int], shares: list[float], axes: int = AXES
    ) -> "Principal":
        """With each block of features brought to its share of the variance."""
        spreads = torch.stack([each.square().sum(dim=1).mean() for each in centred.split(sizes, 1)])
        scales = (spreads.new_tensor(shares) / (spreads + 1e-4)).sqrt()
        counts = torch.tensor(sizes, device=centred.device)
        return cls.of(centred, scales.repeat_interleave(counts), axes)

    def independent(self, count: int) -> Tensor:
        """The leading axes, turned until each shows one thing (FastICA, Hyvärinen 1999)."""
        scales = (self.variances[:count] + 1e-5).rsqrt()
        # An axis that does not settle magnifies rounding in every round.
        white = (self.scores[:, :count] * scales).cpu().double()
        turn = torch.eye(len(scales), dtype=torch.float64)
        for _ in range(60):
            bent = (white @ turn).tanh()
            step = white.T @ bent / len(white) - turn * (1 - bent.square()).mean(dim=0)
            left, _, right = torch.linalg.svd(step)
            turn = left @ right
        return (self.basis[:, :count] * scales) @ turn.to(scales)

    def sorted_by(self, offsets: Tensor, present: Tensor, rounds: int) -> Tensor:
        """Directions that part the gallery as the examples part, (tasks, features, E).

        In each round every picture leans towards an example, and each example moves to the mean of
        those that lean to it. What the examples differ in by chance averages out.

        Args:
            offsets: The examples less their mean, (tasks, E, features).
        """
        scales = (self.variances + SHRINKAGE).rsqrt()
        white, real = self.scores * scales, present[..., None]
        centres = offsets @ self.basis * scales
        for _ in range(rounds):
            leanings = centres @ white.T
            size = (
                leanings.square().mean(dim=2, keepdim=True).sum(1, True) / real.sum(1, True)
            ).sqrt()
            shares = (4 * leanings / (size + 1e-12)).masked_fill(~real, -torch.inf).softmax(dim=1)
            centres = shares @ white / (shares.sum(dim=2, keepdim=True) + 1e-6)
            centres = (centres - centres.sum(1, True) / real.sum(1, True)) * real
        return self.basis @ (centres * scales).mT


class Gallery:
    """
    Args:
        sample: Up to a thousand or so of its pictures.
        sizes: Of the raw blocks. The last is the colours'.
    """

    def __init__(self, sample: Parts, sizes: list[int]) -> None:
        self.sample, self.sizes = sample, sizes
        self._known: dict[Hashable, Any] = {}
        count = len(sample.raw)
        first = torch.arange(PAIRS) % count
        steps = torch.randint(
            1, max(2, count), (PAIRS,), generator=torch.Generator().manual_seed(0)
        )
        self.pair_places = first, (first + steps) % count
        self.pairs = sample[None, first], sample[None, self.pair_places[1]]

    def once(self, name: Hashable, make: Callable[[], Any]) -> Any:
        """For what the model and its gate work out from this gallery alone."""
        if name not in self._known:
            self._known[name] = make()
        return self._known[name]

    @cached_property
    def spaces(self) -> dict[str, Principal]:
        """Of the meaning, of the colours, and of everything, with each block brought to one spread."""
        features = unlearned(self.sample)
        centred, blocks = features - features.mean(dim=0), len(self.sizes)
        sizes = [*self.sizes, self.sample.meaning.shape[1]]
        shares = {
            "meaning": [0.0] * blocks + [1.0],
            "colours": [0.0] * (blocks - 1) + [1.0, 0.0],
            "all": [0.5 / blocks] * blocks + [0.5],
        }
        return {name: Principal.of_blocks(centred, sizes, each) for name, each in shares.items()}

    @cached_property
    def axes(self) -> dict[str, Tensor]:
        """Directions that may each be an aspect or a value of one, by kind, (F + M, directions)."""
        counts = {"meaning": 16, "colours": 8, "all": 16}
        found = {name: self.spaces[name].independent(count) for name, count in counts.items()}
        return found | {"principal": self.spaces["all"].basis[:, :24]}
