"""A committee of linear maps on stored features, which learns from forced choices in about a second."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.data.answer_store import Question
from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.tasks import NONE
from aspect_fsl.encoding.features import encode
from aspect_fsl.model.aspect import rows
from aspect_fsl.model.blocks import principal_axes
from aspect_fsl.model.heads import block_deviations
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

AXES, WIDTH, MEMBERS = 128, 24, 4
# How many pictures the axes come from.
SAMPLE = 1500
STEPS, BATCH, DECAY = 120, 256, 1.0
# The share of answers that it takes for slips.
SLIPS = 0.1


@torch.no_grad()
def quick_features(model: AspectCTMModel, catalog: Catalog) -> Tensor:
    """The principal axes of the features that training would see, (images, axes)."""
    features = torch.from_numpy(encode(model, catalog)).flatten(1)
    blocks = getattr(model.head, "blocks", [(features.shape[1], 1.0)])
    features = features[:, : sum(size for size, _ in blocks)]
    sample = features[:: len(features) // SAMPLE + 1]
    centre = sample.mean(dim=0)
    deviations = block_deviations(sample, blocks)
    basis = principal_axes(sample / deviations, AXES)[0] / deviations[:, None]
    points = torch.cat([(chunk - centre) @ basis for chunk in features.split(1024)])
    return points / points.square().sum(dim=1).mean().sqrt()


@dataclass(frozen=True)
class Asked:
    """Questions as rows of the features, padded with `NONE`. An odd-one-out question has no query."""

    query: Tensor
    options: Tensor
    auxiliary: Tensor

    @classmethod
    def of(cls, questions: Sequence[Question], ids: np.ndarray) -> "Asked":
        """
        Args:
            ids: The row of each image.
        """
        width, ids = max(len(each.options) for each in questions), np.append(ids, NONE)
        options = [[*each.options, *[NONE] * (width - len(each.options))] for each in questions]
        auxiliary = [
            [id in each.auxiliary for id in row]
            for each, row in zip(questions, options, strict=True)
        ]
        query = [NONE if each.query is None else each.query for each in questions]
        return cls(
            torch.tensor(ids[query]), torch.tensor(ids[np.array(options)]), torch.tensor(auxiliary)
        )

    def __getitem__(self, numbers: Tensor) -> "Asked":
        return Asked(self.query[numbers], self.options[numbers], self.auxiliary[numbers])


def shares(features: Tensor, maps: Tensor, asked: Asked) -> Tensor:
    """How likely each member finds each option, (questions, options, members)."""
    used, places = torch.cat([asked.query[:, None], asked.options], dim=1).unique(
        return_inverse=True
    )
    points = rows(features[used] @ maps, places).unflatten(2, (MEMBERS, -1))
    query, options = points[:, :1], points[:, 1:]
    if (asked.query == NONE).all():
        gaps = (options.roll(1, dims=1) - options.roll(2, dims=1)).square()
    else:
        gaps = (options - query).square()
    if asked.auxiliary.any():
        # As the traversal does, weigh the dimensions in which the auxiliary images spread.
        share = (asked.auxiliary / asked.auxiliary.sum(dim=1, keepdim=True).clamp(min=1))[
            ..., None, None
        ]
        spread = ((options - (options * share).sum(1, True)).square() * share).sum(1, True)
        gaps = gaps * spread / (spread.mean(dim=3, keepdim=True) + 1e-4)
    logits = -gaps.sum(dim=3).masked_fill((asked.options == NONE)[..., None], torch.inf)
    return logits.softmax(dim=1)


def fit(features: Tensor, asked: Asked, chosen: Tensor, seed: int = 0) -> Tensor:
    """The members' maps, side by side. Each starts elsewhere, and weighs the answers in its own way."""
    rng = torch.Generator().manual_seed(seed)
    maps = (0.3 * torch.randn(features.shape[1], MEMBERS * WIDTH, generator=rng)).requires_grad_()
    weights = 0.5 + torch.rand(len(chosen), MEMBERS, generator=rng)
    optimiser = torch.optim.Adam([maps], lr=0.05)
    with torch.enable_grad():
        for _ in range(STEPS):
            batch = torch.randperm(len(chosen), generator=rng)[:BATCH]
            right = shares(features, maps, asked[batch])[torch.arange(len(batch)), chosen[batch]]
            loss = (
                -(weights[batch] * ((1 - SLIPS) * right + SLIPS / asked.options.shape[1]).log())
                .mean(dim=0)
                .sum()
            )
            optimiser.zero_grad()
            (loss + DECAY * maps.square().sum() / len(chosen)).backward()
            optimiser.step()
    return maps.detach()


@torch.no_grad()
def predict(features: Tensor, maps: Tensor, asked: Asked) -> Tensor:
    return torch.cat(
        [shares(features, maps, asked[each]) for each in torch.arange(len(asked.query)).split(2048)]
    )


def priorities(predicted: Tensor) -> Tensor:
    """How much each question's answer would teach: most where each member's two best options are level."""
    return predicted.topk(2, dim=1).values.diff(dim=1)[:, 0].mean(dim=1)
