"""Choose triplets within a batch of labelled embeddings (Schroff et al. 2015)."""

import torch
from torch import Tensor

MINERS = ("all", "hard-positive", "hard-negative", "hard", "semi-hard")

# Rows of the anchors, the positives and the negatives.
Triplets = tuple[Tensor, Tensor, Tensor]


def squared_distances(embeddings: Tensor) -> Tensor:
    """Between all rows, (images, images). Direct differences are exactly 0 for equal rows."""
    return (embeddings[:, None] - embeddings[None]).square().sum(dim=2)


def root(squared: Tensor) -> Tensor:
    """A square root whose gradient at zero is zero and not NaN."""
    return squared.clamp(min=max(1e-12, torch.finfo(squared.dtype).tiny)).sqrt()


def only(scores: Tensor, kept: Tensor) -> Tensor:
    """Scores of which a softmax sees only the kept. Minus infinity would make gradients NaN."""
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    return scores.masked_fill(~kept, torch.finfo(scores.dtype).min / 4)


def pair_masks(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Which pairs are two images of one class, and which are of different classes."""
    same = labels[:, None] == labels[None]
    return same & ~torch.eye(len(labels), dtype=torch.bool, device=labels.device), ~same


def mine(distances: Tensor, labels: Tensor, miner: str, margin: float = 0.0) -> Triplets:
    """The triplets that a miner keeps. There may be none.

    `hard-positive` keeps each anchor's farthest positive, `hard-negative` its closest negative and
    `hard` both. `semi-hard` keeps negatives that lie beyond the positive but within the margin.
    """
    distances = distances.detach()
    positive, negative = pair_masks(labels)
    columns = torch.arange(len(labels), device=labels.device)
    if miner in ("hard-positive", "hard"):
        positive &= columns == distances.masked_fill(~positive, -torch.inf).argmax(dim=1)[:, None]
    if miner in ("hard-negative", "hard"):
        negative &= columns == distances.masked_fill(~negative, torch.inf).argmin(dim=1)[:, None]
    anchors, positives = positive.nonzero(as_tuple=True)
    kept = negative[anchors]
    if miner == "semi-hard":
        beyond = distances[anchors] - distances[anchors, positives][:, None]
        kept &= (beyond > 0) & (beyond < margin)
    pairs, negatives = kept.nonzero(as_tuple=True)
    return anchors[pairs], positives[pairs], negatives
