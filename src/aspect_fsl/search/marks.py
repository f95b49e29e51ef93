"""Likes and dislikes: kernel ridge regression from the marked pictures to all the others."""

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.gallery import Gallery, Principal
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.words import Values

MAX_MARKS = 1000
LIKE, DISLIKE, RIDGE = 1.0, -0.5, 0.05
AXES = 256
SHRINKAGE = 0.005


class Traits:
    """All that the model sees in a picture, lightly whitened so that small things count, at length 1."""

    def __init__(self, model: AspectCTMModel, sample: Parts) -> None:
        self.sizes = model.head.raw_distance.sizes if sample.raw.shape[1] else []
        terms = model.vocabulary(Gallery(sample, self.sizes)).values()
        # The whole vocabulary as one term, for one matrix product.
        self.counts = [len(each.typical) for each in terms]
        self.words = (
            Values(
                *(
                    torch.cat(each)
                    for each in zip(*(vars(term).values() for term in terms), strict=True)
                )
            )
            if terms
            else None
        )
        blocks = self._blocks(sample)
        spreads = [block.var(dim=0, correction=0).sum() + 1e-6 for _, block in blocks]
        scales = [
            (share / spread).sqrt().expand(block.shape[1])
            for (share, block), spread in zip(blocks, spreads, strict=True)
        ]
        features = torch.cat([block for _, block in blocks], dim=1)
        self.centre, total = features.mean(dim=0), sum(share for share, _ in blocks)
        space = Principal.of(features - self.centre, torch.cat(scales) / total**0.5, AXES)
        self.basis = space.basis * (space.variances + SHRINKAGE).rsqrt()

    def _blocks(self, parts: Parts) -> list[tuple[float, Tensor]]:
        """Each with its share of the variance."""
        raw = list(parts.raw.split(self.sizes, dim=1)) if self.sizes else []
        blocks = [(0.5 / len(raw) + 0.25 * (block is raw[-1]), block) for block in raw]
        blocks += [(1.0, parts.meaning)] if parts.meaning.shape[1] else []
        if not self.words:
            return [*blocks, (1.0, parts.learned.flatten(1))]
        words = [
            each.softmax(dim=1).sqrt()
            for each in self.words.logits(parts).split(self.counts, dim=1)
        ]
        return [*blocks, (1.0, torch.cat(words, dim=1))]

    def __call__(self, parts: Parts) -> Tensor:
        """From (1, N, ...) to (1, N, axes)."""
        features = torch.cat([block for _, block in self._blocks(parts[0])], dim=1)
        return F.normalize((features - self.centre) @ self.basis)[None]


def marked_direction(marked: Tensor, liked: Tensor, prior: Tensor) -> Tensor:
    """What a picture's traits are multiplied by to add to its score. A like then scores about 1.

    Args:
        marked: The traits of the marked pictures, and `prior` their scores without marks.
    """
    kernel = marked @ marked.T + RIDGE * torch.eye(len(marked), device=marked.device)
    return torch.linalg.solve(kernel, torch.where(liked, LIKE, DISLIKE) - prior) @ marked
