"""What gives a picture its value, and says how unusual the picture is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .aspect import Parts
from .calibration import with_slips
from .scope import Familiar, Limit, all_hold
from .teaching import Head

# The label of a picture that has no value, and another way to write it.
NO_VALUE, NONE_OF_THESE = "does not apply", "none of these"
# The chance that the head says nothing of a picture outside its scopes.
SLIP_OUTSIDE = 0.999


def proper(values: Iterable[str]) -> list[str]:
    """Without the label for having none."""
    return [each for each in values if each != NO_VALUE]


@dataclass(frozen=True, eq=False)
class Sorting:
    """
    Attributes:
        familiar: What `unusual` compares a picture with, if none of the scopes is of that kind.
    """

    values: Sequence[str]
    head: Head
    scopes: Sequence[Limit] = ()
    familiar: Familiar | None = None

    def shares(self, parts: Parts) -> Tensor:
        """Of the values, whatever the scopes say, (..., values)."""
        return self.head.shares(parts)

    def __call__(self, parts: Parts) -> Tensor:
        """Each picture's confidence and the place of its value, (..., 2). With no value, 0 and -1."""
        confidence, place = self.shares(parts).max(dim=-1)
        has = torch.tensor([each != NO_VALUE for each in self.values], device=place.device)[place]
        has &= all_hold(self.scopes, parts)
        return torch.stack([confidence * has, torch.where(has, place, -1).to(confidence)], dim=-1)

    def probabilities(self, parts: Parts) -> Tensor:
        """For callers that cannot be told "no value". Outside the scopes they are all but even."""
        return with_slips(self.shares(parts), SLIP_OUTSIDE * self._outside(parts)[..., None])

    def unusual(self, parts: Parts) -> Tensor:
        """From 0 to 1. It is over a half for the pictures outside the scopes, and for no others."""
        outside = self._outside(parts)
        own = next((each for each in self.scopes if isinstance(each, Familiar)), self.familiar)
        odds = own.remoteness(parts).square() if own else outside
        return (outside + odds / (1 + odds)) / 2

    def _outside(self, parts: Parts) -> Tensor:
        return (~all_hold(self.scopes, parts)).float()

    def measures(self, parts: Parts) -> dict[str, Tensor]:
        """What it says of each picture beside its value."""
        found, position = {"unusual": self.unusual(parts)}, self.head.position
        return found | ({"position": position.points(parts)[..., 0]} if position else {})

    def predictions(self, parts: Parts, labels: Sequence[object] = ()) -> list[dict[str, object]]:
        """Of pictures, (N, ...). `labels` stand for the values."""
        names = [*(labels or self.values), None]
        found = [{"label": names[int(at)], "score": score} for score, at in self(parts).tolist()]
        if not self.head.position:
            return found
        pairs = zip(found, self.head.position.points(parts)[:, 0].tolist(), strict=True)
        return [e | {"position": None if e["label"] is None else own} for e, own in pairs]
