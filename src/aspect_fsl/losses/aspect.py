"""Losses on tasks. Unless they say otherwise, all take squared distances and return one value a task."""

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.losses.mining import only


def tuplet_loss(positive: Tensor, negatives: Tensor) -> Tensor:
    """Push every negative farther away than the positive (Trinh 2022, section 5.5.1).

    Args:
        positive: From each query to its answer, (tasks,).
        negatives: To the other candidates, (tasks, any). Infinity marks one that is absent.
    """
    return F.softplus((positive[:, None] - negatives).logsumexp(dim=1))


def allowing_slips(losses: Tensor, share: float, options: Tensor) -> Tensor:
    """The tuplet loss if this share of answers are picked at random, so that none costs without bound."""
    return -((1 - share) * (-losses).exp() + share / options).log()


def triplet_loss(positive: Tensor, negative: Tensor, margin: float) -> Tensor:
    """Push one negative farther away than the positive by a margin (Trinh 2022, equation 5.4)."""
    return F.relu(margin + positive - negative)


def dual_triplet_loss(alike: Tensor, first: Tensor, second: Tensor, margin: float) -> Tensor:
    """Push the odd one out away from both of the others (Trinh 2022, section 3.3).

    Args:
        alike: Between the two that were not picked, (tasks,).
        first, second: From each of them to the odd one.
    """
    return triplet_loss(alike, first, margin) + triplet_loss(alike, second, margin)


def gallery_loss(distances: Tensor, verdicts: Tensor) -> Tensor:
    """Ours: rank a whole batch for each query, as a search would (after Khosla et al. 2020).

    Args:
        distances: From each query to every image of the batch, under its task's mask, (tasks, images).
        verdicts: 1 where that image would be a right answer, -1 a wrong one, and 0 if unknown.
    """
    log_scores = only(-distances, verdicts != 0).log_softmax(dim=1)
    right = verdicts > 0
    return -(log_scores * right).sum(dim=1) / right.sum(dim=1).clamp(min=1)


def triangle_loss(positive: Tensor, negatives: Tensor, pair: Tensor) -> Tensor:
    """Ours: the tuplet loss with the triplet's third side, answer to negative, as one more negative.

    Pairwise accuracy asks that the query and its answer be the closest of all three pairs.
    """
    return tuplet_loss(positive, torch.cat([negatives, pair[:, None]], dim=1))


def shared_loss(sets: Tensor, pull: float = 5.0) -> Tensor:
    """Ours: keep what the members of each set share, and nothing in which they differ.

    Each first member must find its own set's second among all the seconds. That alone also rewards
    what most sets hold constant, so the variance within the sets is added.

    Args:
        sets: Points, (sets, members, F).
    """
    distances = (sets[:, None, 0] - sets[None, :, 1]).square().sum(dim=2)
    return -(-distances).log_softmax(dim=1).diagonal() + pull * sets.var(dim=1).sum(dim=1)


def all_pairs_loss(distances: Tensor, right: Tensor, wrong: Tensor) -> Tensor:
    """The tuplet loss of every right answer against all wrong ones, averaged over the right ones.

    Args:
        distances: From each query to each image, (..., queries, images).
        right, wrong: Which of those pairs are a query with a right answer, and with a wrong one.
    """
    nearest_wrong = only(-distances, wrong).logsumexp(dim=-1, keepdim=True)
    return (F.softplus(distances + nearest_wrong) * right).sum() / right.sum().clamp(min=1)


def ranking_loss(distances: Tensor, right: Tensor, wrong: Tensor) -> Tensor:
    """One less each query's average precision, with ranks made smooth (Brown et al. 2020).

    Args:
        distances: From each query to each image, (..., images).
        right, wrong: Which of those are right answers, and wrong ones.
    """
    # Any few right answers stand for all.
    found, places = right.to(distances).topk(min(8, right.shape[-1]))
    ahead = (2 * (distances.gather(-1, places)[..., None] - distances[..., None, :])).sigmoid()
    rights, wrongs = ((ahead * each[..., None, :]).sum(dim=-1) for each in (right, wrong))
    return (wrongs / (rights + 0.5 + wrongs) * found).sum(dim=-1) / found.sum(dim=-1).clamp(min=1)
