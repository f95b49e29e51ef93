"""A picture's position along values that have an order.

It is the mean of two estimates that err differently: the rank that the head expects, and a regression of
the rank, which knows that neighbouring values look alike.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .aspect import Parts, Term
from .blocks import Features, joined
from .fits import Fits
from .gaussian_process import NOISE, most_likely, posterior
from .teaching import INTERCEPT, MOST_WEIGHED, Head

# The noise of the rank that the head expects of a picture of the sample, beside ranks of variance 1.
GUESS_NOISE = 10.0
# Within about 1 / SHARPNESS of either end, positions bend to stay in range, and so keep their order.
SHARPNESS = 5.0


@dataclass(frozen=True, eq=False)
class Position(Term):
    """From 0 at the first value to K - 1 at the last, (..., 1).

    Attributes:
        weights, bias: From the joined inputs to the ordered values' logits, and last to the regressed rank.
        ranks: Of those values.
    """

    inputs: tuple[Term, ...]
    weights: Tensor
    bias: Tensor
    ranks: Tensor

    def points(self, parts: Parts) -> Tensor:
        found, last = joined(self.inputs, parts) @ self.weights + self.bias, self.ranks.max()
        own = (found[..., :-1].softmax(dim=-1) @ self.ranks[:, None] + found[..., -1:]) / 2
        bent = F.softplus(SHARPNESS * own) - F.softplus(SHARPNESS * (own - last))
        return (bent / SHARPNESS).minimum(last)


def fit_position(
    fits: Fits, head: Head, labelled: Parts, labels: Tensor, ranks: Tensor
) -> Position:
    """With no label, it follows the head alone.

    Args:
        labels: Each labelled picture's shares of the head's values, (pictures, values).
        ranks: Each value's place, or NaN if it is outside the order, (values,).
    """
    sample, ordered = fits.basis.sample, ~ranks.isnan()
    ranks, labels = ranks[ordered].to(labels), labels[:, ordered]
    middle, spread = ranks.mean(), ranks.std(correction=0).clamp(min=0.5)
    standard, known = (ranks - middle) / spread, labels.any(dim=1)
    targets = F.normalize(labels[known], p=1) @ standard
    # A head's last input may be the meaning as it is, for its words. That serves only if it is all.
    blocks = [each for each in head.inputs if not isinstance(each, Features)] or [*head.inputs]
    scales = _scales([each.points(labelled)[known] for each in blocks], targets)
    points = torch.cat([joined(blocks, labelled)[known], joined(blocks, sample)]) * scales

    logits = joined(head.inputs, sample) @ head.weights + head.bias
    # A picture that is probably outside the order says nothing of it.
    inside = logits.softmax(dim=1)[:, ordered].sum(dim=1)
    precisions = torch.cat([torch.full_like(targets, 1 / NOISE), inside / GUESS_NOISE])
    targets = spread * torch.cat([targets, logits[:, ordered].softmax(dim=1) @ standard])
    found = posterior(F.pad(points, (0, 1), value=INTERCEPT), precisions) @ targets

    slopes = F.pad(scales * found[:-1], (0, len(head.weights) - len(scales)))
    weights = torch.cat([head.weights[:, ordered], slopes[:, None]], dim=1)
    bias = torch.cat([head.bias[ordered], middle + INTERCEPT * found[-1:]])
    return Position(head.inputs, weights, bias, ranks)


def _scales(blocks: list[Tensor], targets: Tensor) -> Tensor:
    """For each number of the joined blocks, the root of the weight that explains the ranks best."""
    weights = targets.new_full((len(blocks),), 1 / len(blocks))
    if step := -(-len(targets) // MOST_WEIGHED):
        kernels = torch.stack([each[::step] @ each[::step].T for each in blocks]) + INTERCEPT**2
        few = targets[::step, None]
        weights = most_likely(kernels, few, 0 * few, weights)[0].to(targets)
    return torch.cat(
        [e.sqrt().expand(own.shape[1]) for e, own in zip(weights, blocks, strict=True)]
    )
