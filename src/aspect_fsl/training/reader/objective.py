"""The loss of a traversal on drawn tasks. It ranks as a search would, and labels as teaching would."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from aspect_fsl.losses.aspect import all_pairs_loss, gallery_loss, ranking_loss
from aspect_fsl.model.evidence import KEPT_BLOCKS, Way, Weights
from aspect_fsl.model.gaussian_process import NOISE
from aspect_fsl.model.marks import MARK_NOISE, shortfall
from aspect_fsl.model.teaching import GAIN
from aspect_fsl.training.reader.draws import CANDIDATES, Draw

# What a query's distances are made to spread by, and a triplet's to sum to. Otherwise a block would
# pay for its scale, and not for its errors.
SHARPNESS, MATCH_SHARPNESS = 4.0, 8.0
# What the losses of match and of labels count, beside a search's.
MATCH_WEIGHT, LABELS_WEIGHT = 2.0, 0.3


def _gallery_loss(distances: Tensor, right: Tensor, wrong: Tensor) -> Tensor:
    verdicts = right.int() - wrong.int()
    return gallery_loss(distances.flatten(0, 1), verdicts.flatten(0, 1)).view(right.shape[:2])


# From distances, and which pictures are right and wrong, to a loss for each query.
Loss = Callable[[Tensor, Tensor, Tensor], Tensor]
LOSSES: dict[str, Loss] = {
    "ranking": ranking_loss,
    "gallery": _gallery_loss,
    "tuplet": all_pairs_loss,
}


class ReaderObjective(nn.Module):
    """Its input is the places of some draws."""

    def __init__(self, traversal: nn.Module, draws: Sequence[Draw], loss: Loss) -> None:
        super().__init__()
        self.traversal, self.draws, self.loss = traversal, draws, loss

    def forward(self, places: Sequence[int]) -> dict[str, Tensor]:
        losses = torch.stack([self._loss(self.draws[each]) for each in places])
        # Several processes wait for a gradient of every weight.
        return {"loss": losses.mean() + sum(0 * each.sum() for each in self.parameters())}

    def _loss(self, draw: Draw) -> Tensor:
        distances = distances_in(draw, self.traversal(draw.evidence))
        if draw.right is None or draw.wrong is None:
            answers, negatives = distances.unbind(dim=2)
            return (
                MATCH_SHARPNESS * (answers - negatives) / (answers + negatives + 1e-9)
            ).sigmoid().mean() * MATCH_WEIGHT
        if draw.plain is None:
            return LABELS_WEIGHT * _gallery_loss(distances, draw.right, draw.wrong).mean()
        scaled = SHARPNESS * distances / (distances.var(dim=2, keepdim=True) + 1e-12).sqrt()
        return self.loss(scaled, draw.right, draw.wrong).mean()


def distances_in(draw: Draw, weights: Weights) -> Tensor:
    """From each query to its candidates. For labels, from each candidate to the groups."""
    members, totals = draw.evidence.members, weights.whole + weights.along
    if draw.distances is None:
        return -GAIN * _posterior_mean(draw, weights, members, NOISE)
    kept = totals >= totals.topk(min(2 * KEPT_BLOCKS, totals.shape[1])).values[:, -1:]
    kept |= draw.plain is None
    every = torch.cat([weights.whole * kept, weights.along * kept], dim=1)
    distances = torch.einsum("tb,tbqn->tqn", every, draw.distances.float())
    if draw.evidence.way != Way.MARKS:
        return distances
    own, marked = distances[:, 0].tensor_split([CANDIDATES], dim=1)
    span = (usual := own.mean(dim=1, keepdim=True)) - own.amin(dim=1, keepdim=True) + 1e-6
    lacking = shortfall((usual - marked) / span, members[..., 0] > 0) * members.sum(dim=2)
    return (own - span * _posterior_mean(draw, weights, lacking[..., None], MARK_NOISE)[..., 0])[
        :, None
    ]


def _posterior_mean(draw: Draw, weights: Weights, targets: Tensor, noise: float) -> Tensor:
    assert draw.kernels is not None
    kernel = torch.einsum("tb,tbmn->tmn", weights.kernel, draw.kernels.float())
    across, own = kernel.tensor_split([CANDIDATES], dim=1)
    own = own * draw.evidence.members.sum(dim=2, keepdim=True)
    return across @ torch.linalg.solve(
        own.cpu() + noise * torch.eye(own.shape[1]), targets.cpu()
    ).to(own)
