"""An aspect from words for its values."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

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
        centre = None if gallery is None else gallery.meaning.mean(dim=0)
        directions = LOGIT_SCALE * (texts - texts.mean(dim=0))
        return cls(
            directions, texts.new_zeros(len(texts)) if centre is None else directions @ centre
        )

    def logits(self, parts: Parts) -> Tensor:
        return parts.meaning @ self.directions.T - PRIOR_SHARE * self.typical

    def points(self, parts: Parts) -> Tensor:
        logits = self.logits(parts)
        return with_doubt(logits.softmax(dim=-1), logits - (1 - PRIOR_SHARE) * self.typical)


@dataclass(frozen=True, eq=False)
class Wording(Term):
    """What words say of a picture: the roots of its probabilities, and the direction of its logits."""

    values: Values

    def points(self, parts: Parts) -> Tensor:
        logits = self.values.logits(parts)
        direction = F.normalize(logits - (1 - PRIOR_SHARE) * self.values.typical, dim=-1)
        return torch.cat([logits.softmax(dim=-1).sqrt(), direction], dim=-1)


def with_doubt(shares: Tensor, offsets: Tensor) -> Tensor:
    doubt = (1 - shares.square().sum(dim=-1, keepdim=True)).clamp(min=0)
    # The constant keeps a picture near the typical one from getting a direction by chance.
    lengths = offsets.square().sum(dim=-1, keepdim=True) + offsets.shape[-1] / 4
    return torch.cat([shares, offsets * (doubt / lengths).sqrt()], dim=-1)


def entropy(shares: Tensor) -> Tensor:
    return torch.special.entr(shares).sum(dim=-1)
