"""The clusters that a sample falls into, and how many they are."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .blocks import neighbour_mean
from .words import entropy

# A cluster joins only one that holds this share of its neighbours.
TOUCHING = 0.05


class Clusters(NamedTuple):
    """
    Attributes:
        members: Whether each picture is in each, (pictures, clusters), the largest first.
        clearness: Their silhouette (Rousseeuw 1987), from -1 to 1.
    """

    members: Tensor
    clearness: float


def as_members(numbers: Tensor) -> Tensor:
    """Whether each has each number that occurs, (..., numbers)."""
    return F.one_hot(numbers.unique(return_inverse=True)[1]).float()


def means_of(members: Tensor, points: Tensor) -> Tensor:
    return F.normalize(members, p=1, dim=-2).mT @ points


def k_means(points: Tensor, count: int) -> Tensor:
    """As members. It starts from pictures that lie far apart, so that no chance is involved."""
    gaps, first = torch.cdist(points, points).square(), []
    nearest = gaps.amax(dim=1)
    for _ in range(count):
        first.append(int(torch.minimum(gaps, nearest).sum(dim=1).argmin()))
        nearest = torch.minimum(nearest, gaps[first[-1]])
    members = as_members(gaps[first].argmin(dim=0))
    for _ in range(10):
        members = as_members(torch.cdist(points, means_of(members, points)).argmin(dim=1))
    return members


def merged(points: Tensor, members: Tensor, nearly: float) -> Clusters:
    """Merged in Ward's order (1963), to the fewest that have `nearly` the best silhouette."""
    links = members.T @ neighbour_mean(points, points, members)
    sums, joins = torch.cdist(points, points) @ members, torch.eye(members.shape[1]).to(members)
    sizes, totals = members.sum(dim=0), members.T @ points
    tried = [(joins.clone(), _silhouette(sums, members))]
    while (count := joins.shape[1]) > 2:
        own = sizes @ joins
        centres = joins.T @ totals / own[:, None]
        costs = torch.cdist(centres, centres).square() / (1 / own[:, None] + 1 / own)
        touching = (joins.T @ links @ joins / own[:, None] >= TOUCHING).fill_diagonal_(False)
        if not touching.any():
            break
        first, second = divmod(int(costs.masked_fill(~touching, torch.inf).argmin()), count)
        joins[:, first] += joins[:, second]
        joins = joins[:, torch.arange(count) != second]
        tried.append((joins.clone(), _silhouette(sums @ joins, members @ joins)))
    best = max(clearness for _, clearness in tried)
    members = members @ next(e for e, own in tried[::-1] if own >= min(best, nearly * best))
    return Clusters(members[:, members.sum(dim=0).argsort(descending=True, stable=True)], best)


def _silhouette(sums: Tensor, members: Tensor) -> float:
    """From each picture's summed distances to each cluster's, (pictures, clusters)."""
    if members.shape[1] < 2:
        return 0.0
    sizes = members.sum(dim=0)
    others = members @ sizes - 1
    within = (sums * members).sum(dim=1) / others.clamp(min=1)
    beyond = (sums / sizes).masked_fill(members > 0, torch.inf).amin(dim=1)
    return float(((beyond - within) / (beyond.maximum(within) + 1e-9) * (others > 0)).mean())


def explained(labels: Tensor, *by: Tensor) -> float:
    """The share of the first labels' entropy that the others explain, beyond what they do by chance."""

    def joint(*each: Tensor) -> float:
        counts = torch.stack(each).unique(dim=1, return_counts=True)[1]
        return float(entropy(counts / len(labels)))

    shuffled = labels[torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))]
    by_chance = joint(shuffled, *by)
    return (by_chance - joint(labels, *by)) / (by_chance - joint(*by) + 1e-9)
