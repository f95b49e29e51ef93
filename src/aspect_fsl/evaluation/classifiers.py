"""Few-shot classifiers over embeddings. Classes may have unequal numbers of support images.

Each takes `support` (episodes, S, D), its classes one-hot as `members` (S, N), `queries`
(episodes, Q, D) and the model's temperature, and gives logits (episodes, Q, N).
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.model.errors import InputError

Classifier = Callable[[Tensor, Tensor, Tensor, float], Tensor]

NEIGHBOURS = 3
MATCHING_SCALE = 16.0


def prototypes(support: Tensor, members: Tensor, queries: Tensor, temperature: float) -> Tensor:
    """The closest class mean (Snell, Swersky and Zemel 2017)."""
    return _closeness(queries, _means(support, members), temperature)


def nearest_neighbours(
    support: Tensor, members: Tensor, queries: Tensor, temperature: float
) -> Tensor:
    """A vote among the 3 nearest, or as few as the smallest class has; the nearest breaks a tie."""
    count = min(NEIGHBOURS, int(members.sum(dim=0).min()))
    nearest = _closeness(queries, support, 1.0).topk(count).indices
    votes = 1 + 1e-3 * 0.5 ** torch.arange(count, device=support.device)
    return (members[nearest] * votes[:, None]).sum(dim=2).log()


def mahalanobis(support: Tensor, members: Tensor, queries: Tensor, temperature: float) -> Tensor:
    """The closest class mean under the classes' shared covariance (Mahalanobis 1936).

    The covariance, scaled to a mean variance of 1, is shrunk towards the identity by
    D / (D + degrees of freedom). One shot has none, and gives the Euclidean distance.
    """
    means = _means(support, members)
    residuals = support - members @ means
    size, freedom = support.shape[2], members.shape[0] - members.shape[1]
    covariance = residuals.mT @ residuals
    variance = covariance.diagonal(dim1=1, dim2=2).mean(dim=1)[:, None, None]
    shrinkage = size / (size + freedom)
    shrunk = (1 - shrinkage) * covariance / variance.clamp(min=1e-12)
    lower = torch.linalg.cholesky(shrunk + shrinkage * torch.eye(size, device=support.device))
    whitened = [
        torch.linalg.solve_triangular(lower, each.mT, upper=False).mT for each in (queries, means)
    ]
    return _closeness(whitened[0], whitened[1], temperature)


def matching(support: Tensor, members: Tensor, queries: Tensor, temperature: float) -> Tensor:
    """Attention by cosine over the support images, summed by class (Vinyals et al. 2016)."""
    cosines = F.normalize(queries, dim=2) @ F.normalize(support, dim=2).mT
    return ((MATCHING_SCALE * cosines).softmax(dim=2) @ members).log()


CLASSIFIERS: dict[str, Classifier] = {
    "prototypes": prototypes,
    "knn": nearest_neighbours,
    "mahalanobis": mahalanobis,
    "matching": matching,
}


def classifier_named(name: str) -> Classifier:
    if name not in CLASSIFIERS:
        raise InputError(f"Unknown --classifier {name!r}; choose from {', '.join(CLASSIFIERS)}.")
    return CLASSIFIERS[name]


def _means(support: Tensor, members: Tensor) -> Tensor:
    return (members / members.sum(dim=0)).T @ support


def _closeness(queries: Tensor, others: Tensor, temperature: float) -> Tensor:
    """Negative squared distances over the temperature, but for a constant for each query."""
    # Centred, since the products would cancel far from the origin.
    centre = others.mean(dim=1, keepdim=True)
    offsets = others - centre
    bias = (offsets * (others + centre)).sum(dim=2, keepdim=True)
    # With the queries as columns, the product takes half the time.
    return torch.baddbmm(bias, offsets, queries.mT, beta=-1 / temperature, alpha=2 / temperature).mT
