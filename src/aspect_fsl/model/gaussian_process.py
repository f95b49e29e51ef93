"""A Gaussian process whose kernel is a weighted sum of blocks (Rasmussen and Williams 2006).

Its prior mean is what some words say, times one coefficient.
"""

import torch
from torch import Tensor

# The variance of a label's noise, beside targets of variance 1.
NOISE = 0.1
# As how many observations the prior weights count.
PULL, ROUNDS = 4.0, 6
# The words' prior coefficient, where 1 is as with no label, and as how many labels that counts.
TRUST, TRUST_LABELS, MOST_TRUST = 0.6, 4.0, 3.0


def most_likely(
    kernels: Tensor, targets: Tensor, words: Tensor, prior: Tensor
) -> tuple[Tensor, float]:
    """The blocks' weights and the words' coefficient that explain the targets best.

    A fixed point (MacKay 1992) raises the marginal likelihood. The more targets there are, the less
    the prior counts.

    Args:
        kernels: Each block's products between the labelled pictures, (blocks, N, N).
        targets, words: (N, values).
    """
    kernels, targets, words, prior = (each.cpu() for each in (kernels, targets, words, prior))
    # However sure the words are, they should say no more than a label does.
    first = min(TRUST, float(targets.norm() / (words.norm() + 1e-9)))
    weights, trust, flat = prior, first, kernels.flatten(1)
    outputs = max(1, int((targets > 0).any(dim=0).sum()) - 1)
    for _ in range(ROUNDS):
        inverse = torch.linalg.inv(
            (weights @ flat).view_as(kernels[0]) + NOISE * torch.eye(len(targets))
        )
        turned = inverse @ words
        fitted = min(MOST_TRUST, float((turned * targets).sum() / ((turned * words).sum() + 1e-9)))
        trust = max(0.0, first + (fitted - first) * len(targets) / (len(targets) + TRUST_LABELS))
        errors = inverse @ targets - trust * turned
        explains, costs = flat @ (errors @ errors.T).flatten(), outputs * flat @ inverse.flatten()
        weights = ((weights * explains + PULL * prior) / (costs + PULL)).clamp(min=1e-6)
    return weights, trust


def posterior(points: Tensor, precisions: Tensor) -> Tensor:
    """What gives the posterior mean's coefficients when it is multiplied by the targets, (..., F, N).

    Args:
        points: Of the observed pictures, (..., N, F). Their products are the kernel.
        precisions: The inverse of each one's noise, (..., N).
    """
    (count, width), roots = points.shape[-2:], precisions.sqrt()[..., None]
    scaled, eye = (points * roots).cpu(), torch.eye(min(count, width))
    if count < width:
        found = torch.linalg.solve(scaled @ scaled.mT + eye, scaled).mT
    else:
        found = torch.linalg.solve(scaled.mT @ scaled + eye, scaled.mT)
    return found.to(points) * roots.mT
