"""An aspect from words for its values."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .aspect import Parts, Term

# From cosines to logits. SigLIP and CLIP both learn a scale near this.
LOGIT_SCALE = 110.0
# A value whose words fit every picture of a gallery loses this share of its lead.
PRIOR_SHARE = 0.5


@dataclass(frozen=True)
class Values(Term):
    """Pictures are close if they probably have the same value.

    With p a picture's probabilities over the values, its point is [p, √(1 - ‖p‖²) u]. Here u is the
    direction of its logits from the typical ones, and decides among pictures that no value fits well.

    Attributes:
        directions: What a picture's meaning is multiplied by to give logits, (values, M).
        typical: The gallery's mean logits, (values,), or zeros.
    """

    directions: Tensor
    typical: Tensor

    @classmethod
    def of(cls, texts: Tensor, gallery: Parts | None = None) -> "Values":
        """From the values' encoded words, (values, M)."""
        return cls.around(texts, None if gallery is None else gallery.meaning.mean(dim=0))

    @classmethod
    def around(cls, texts: Tensor, centre: Tensor | None) -> "Values":
        directions = LOGIT_SCALE * (texts - texts.mean(dim=0))
        return cls(
            directions, texts.new_zeros(len(texts)) if centre is None else directions @ centre
        )

    def logits(self, parts: Parts) -> Tensor:
        return parts.meaning @ self.directions.T - PRIOR_SHARE * self.typical

    def points(self, parts: Parts) -> Tensor:
        logits = self.logits(parts)
        return with_doubt(logits.softmax(dim=-1), logits - (1 - PRIOR_SHARE) * self.typical)


def with_doubt(shares: Tensor, offsets: Tensor) -> Tensor:
    doubt = (1 - shares.square().sum(dim=-1, keepdim=True)).clamp(min=0)
    # The constant keeps a picture near the typical one from getting a direction by chance.
    lengths = offsets.square().sum(dim=-1, keepdim=True) + offsets.shape[-1] / 4
    return torch.cat([shares, offsets * (doubt / lengths).sqrt()], dim=-1)


def entropy(shares: Tensor) -> Tensor:
    return torch.special.entr(shares).sum(dim=-1)


def information(shares: Tensor) -> float:
    """How well values divide pictures, (pictures, values), in bits.

    It is high when each picture is sure of a value and they are not all sure of the same.
    """
    return float(entropy(shares.mean(dim=0)) - entropy(shares).mean()) / math.log(2)
