"""The values that a collection really has, and how many they are."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.aspects.sharpening import Sharpened
from aspect_fsl.model.aspect import Parts

# How often the sample's pictures take their neighbours' probabilities.
ROUNDS = 4
# Piles are merged if that raises the silhouette by so much. Trying stops once it has fallen so far.
WORTH_MERGING, HOPELESS = 0.01, 0.05
# A pile joins only one that holds this share of its neighbours.
TOUCHING = 0.05
# A pile of fewer pictures, out of a hundred or more, stays only if its word is this likely.
FEW, SURE = 3, 0.7
# The numbers of groups that are tried with no words. The fewest that are nearly as clear as any win.
COUNTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 17, 20, 24, 28, 33, 40)
NEARLY_AS_CLEAR, PICTURES_PER_GROUP = 0.8, 8


@dataclass(frozen=True)
class Piles:
    """
    Attributes:
        words: For each pile, the place of its word among the term's.
        of_anchors: Each anchor's shares of the piles, (anchors, piles).
        of_words: The pile that each word counts for, if any, (words, piles).
        clearness: Their silhouette (Rousseeuw 1987), from -1 to 1.
    """

    term: Sharpened
    words: list[int]
    of_anchors: Tensor
    of_words: Tensor
    clearness: float

    @property
    def members(self) -> Tensor:
        """What each anchor counts in a mean over each pile, (anchors, piles)."""
        return F.normalize(self.of_anchors.square(), p=1, dim=0)

    def shares(self, parts: Parts) -> Tensor:
        rough, words = self.term.rough(parts), self.term.words
        if words is None:
            centres = (self.of_anchors / self.of_anchors.sum(dim=0)).T @ self.term.anchors
            own = (-10 * torch.cdist(rough, centres).square()).softmax(dim=-1)
        else:
            own = _piled(words.logits(parts).softmax(dim=-1), self.of_words)
        return self.term.neighbours(rough).mean(own, self.of_anchors)


def by_words(term: Sharpened, likely: Tensor) -> Piles:
    """From the anchors' probabilities of the words. Words that part no pictures become one pile."""
    neighbours, shares = term.neighbours(term.anchors), likely
    for _ in range(ROUNDS):
        shares = neighbours.mean(shares, shares)
    members = F.one_hot(shares.argmax(dim=1), shares.shape[1]).to(shares)
    counts = members.sum(dim=0)
    sure = (members * likely).sum(dim=0) >= SURE * counts
    kept = ((counts > 0) & (sure | (counts >= FEW) | (len(shares) < 100))).nonzero()[:, 0]
    kept = kept if len(kept) else counts.argmax()[None]
    points = neighbours.mean(term.anchors, term.anchors)
    members = F.one_hot(shares[:, kept].argmax(dim=1), len(kept)).to(shares)
    joins, clearness = _merged(points, members, members.T @ neighbours.mean(members, members))
    of_words = shares.new_zeros(shares.shape[1], joins.shape[1]).index_copy(0, kept, joins)
    # A pile is called by its commonest word.
    words = kept[(joins * counts[kept, None]).argmax(dim=0)]
    return Piles(term, words.tolist(), _piled(shares, of_words), of_words, clearness)


def _piled(shares: Tensor, of_words: Tensor) -> Tensor:
    return F.normalize(shares @ of_words, p=1, dim=-1, eps=1e-30)


def by_looks(term: Sharpened) -> Piles:
    """Ward's clustering (1963), with the largest pile first."""
    from scipy.cluster.hierarchy import fcluster, linkage

    points = term.neighbours(term.anchors).mean(term.anchors, term.anchors)
    tree, gaps, tried = linkage(points.cpu().numpy(), "ward"), torch.cdist(points, points), []
    for count in (each for each in COUNTS if each * PICTURES_PER_GROUP <= len(points)):
        members = F.one_hot(torch.from_numpy(fcluster(tree, count, "maxclust") - 1).long())
        members = members[:, members.sum(dim=0).argsort(descending=True, stable=True)].to(points)
        tried.append((members, _silhouette(gaps @ members, members)))
    best = max(clearness for _, clearness in tried)
    members, _ = next(each for each in tried if each[1] >= min(best, NEARLY_AS_CLEAR * best))
    return Piles(term, list(range(members.shape[1])), members, members[:0], best)


def _merged(points: Tensor, members: Tensor, links: Tensor) -> tuple[Tensor, float]:
    """Which piles become which, (piles, fewer piles), merged in Ward's order. And their silhouette.

    Args:
        links: How many of one pile's neighbours lie in another, (piles, piles).
    """
    sums, joins = torch.cdist(points, points) @ members, torch.eye(members.shape[1]).to(members)
    best = joins, _silhouette(sums, members)
    while (count := joins.shape[1]) > 2:
        sizes = (merged := members @ joins).sum(dim=0)
        centres = merged.T @ points / sizes[:, None]
        costs = torch.cdist(centres, centres).square() / (1 / sizes[:, None] + 1 / sizes)
        touching = (joins.T @ links @ joins / sizes[:, None] >= TOUCHING).fill_diagonal_(False)
        if not touching.any():
            break
        first, second = divmod(int(costs.masked_fill(~touching, torch.inf).argmin()), count)
        joins = joins.clone()
        joins[:, first] += joins[:, second]
        joins = joins[:, torch.arange(count) != second]
        if (clearness := _silhouette(sums @ joins, members @ joins)) > best[1] + WORTH_MERGING:
            best = joins, clearness
        elif clearness < best[1] - HOPELESS:
            break
    return best


def _silhouette(sums: Tensor, members: Tensor) -> float:
    """From each picture's summed distances to each pile's, (pictures, piles)."""
    if members.shape[1] < 2:
        return 0.0
    sizes = members.sum(dim=0)
    others = members @ sizes - 1
    within = (sums * members).sum(dim=1) / others.clamp(min=1)
    beyond = (sums / sizes).masked_fill(members > 0, torch.inf).amin(dim=1)
    return float(((beyond - within) / (beyond.maximum(within) + 1e-9) * (others > 0)).mean())
