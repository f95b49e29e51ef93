"""The metric-learning losses of Stegić's 2019 lecture, each a mean over one labelled batch.

`embeddings` is (images, D) and `labels` is (images,). A batch with nothing to learn from gives 0.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.losses.aspect import triplet_loss
from aspect_fsl.losses.mining import mine, only, pair_masks, root, squared_distances


def contrastive_loss(embeddings: Tensor, labels: Tensor, bound: float = 2.0) -> Tensor:
    """The exponential loss on siamese pairs of Chopra, Hadsell and LeCun (2005).

    Genuine and impostor pairs are averaged apart, so that both weigh half as in the paper's batches.

    Args:
        bound: Q, the largest distance there can be; 2 for unit vectors.
    """
    squared = squared_distances(embeddings)
    genuine, impostor = pair_masks(labels)
    pull = 2 / bound * squared[genuine]
    push = 2 * bound * torch.exp(-2.77 / bound * root(squared[impostor]))
    return (_mean(pull) + _mean(push)) / 2


def mined_triplet_loss(embeddings: Tensor, labels: Tensor, margin: float, miner: str) -> Tensor:
    """The hinge on squared distances of Schroff et al. (2015), over a miner's triplets."""
    squared = squared_distances(embeddings)
    anchor, positive, negative = mine(squared, labels, miner, margin)
    return _mean(triplet_loss(squared[anchor, positive], squared[anchor, negative], margin))


def quadruplet_loss(metric: Tensor, labels: Tensor, margin: float) -> Tensor:
    """Chen et al. (2017): a positive pair must also beat pairs of two other classes, by half the margin.

    Args:
        metric: The learned dissimilarity g of every pair, (images, images).
    """
    squared = metric.square()
    anchor, positive, negative = mine(squared, labels, "all")
    strong = triplet_loss(squared[anchor, positive], squared[anchor, negative], margin)
    same, different = (mask.triu().nonzero(as_tuple=True) for mask in pair_masks(labels))
    own = labels[same[0], None]
    foreign = (labels[different[0]] != own) & (labels[different[1]] != own)
    weak = triplet_loss(squared[same][:, None], squared[different], margin / 2)
    return _mean(strong) + (weak * foreign).sum() / foreign.sum().clamp(min=1)


def lifted_structure_loss(embeddings: Tensor, labels: Tensor, margin: float) -> Tensor:
    """Song et al. (2016): each positive pair against all negatives of both its images."""
    distances = root(squared_distances(embeddings))
    positive, negative = pair_masks(labels)
    first, second = positive.nonzero(as_tuple=True)
    closeness = _log_sum_exp(margin - distances, negative)
    bound = torch.logaddexp(closeness[first], closeness[second]) + distances[first, second]
    return _mean(F.relu(bound).square()) / 2


def angular_loss(embeddings: Tensor, labels: Tensor, degrees: float = 40.0) -> Tensor:
    """Wang et al. (2017), in its batch form: bound the angle at the negative. Takes unit vectors."""
    positive, negative = pair_masks(labels)
    first, second = positive.nonzero(as_tuple=True)
    products = embeddings @ embeddings.T
    tan2 = math.tan(math.radians(degrees)) ** 2
    terms = 4 * tan2 * (products[first] + products[second])
    terms = terms - 2 * (1 + tan2) * products[first, second][:, None]
    return _mean(F.softplus(_log_sum_exp(terms, negative[first])))


def cosine_softmax_loss(
    embeddings: Tensor, labels: Tensor, centres: Tensor, scale: Tensor
) -> Tensor:
    """Wojke and Bewley (2018): classify by scaled cosine to a learned direction for each class."""
    return F.cross_entropy(scale * F.normalize(embeddings) @ F.normalize(centres).T, labels)


def batch_hard_loss(embeddings: Tensor, labels: Tensor) -> Tensor:
    """Hermans, Beyer and Leibe (2017): each anchor's hardest triplet, with a soft margin."""
    distances = root(squared_distances(embeddings))
    anchor, positive, negative = mine(distances, labels, "hard")
    return _mean(F.softplus(distances[anchor, positive] - distances[anchor, negative]))


def matching_loss(embeddings: Tensor, labels: Tensor, scale: float) -> Tensor:
    """Matching Networks (Vinyals et al. 2016): each image is a query, and the rest its support set.

    The loss is minus the logarithm of the attention that falls on the query's own class.
    """
    unit = F.normalize(embeddings)
    scores = scale * unit @ unit.T
    positive, negative = pair_masks(labels)
    losses = _log_sum_exp(scores, positive | negative) - _log_sum_exp(scores, positive)
    return _mean(losses[positive.any(dim=1)])


def _mean(terms: Tensor) -> Tensor:
    return terms.sum() / max(1, terms.numel())


def _log_sum_exp(values: Tensor, kept: Tensor) -> Tensor:
    return only(values, kept).logsumexp(dim=1)
