"""What training minimises, given the embeddings of a batch's images."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from aspect_fsl.data.forms import auxiliary_of
from aspect_fsl.data.tasks import Tasks
from aspect_fsl.evaluation.scoring import Distances, read_tasks
from aspect_fsl.losses.aspect import (
    allowing_slips,
    dual_triplet_loss,
    gallery_loss,
    shared_loss,
    triangle_loss,
    triplet_loss,
    tuplet_loss,
)
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.training.batches import TaskTargets
from aspect_fsl.training.settings import Loss


class AspectObjective(nn.Module):
    """A loss summed over each episode's tasks and averaged over episodes (Trinh 2022, 5.5.1)."""

    def __init__(self, loss: Loss, margin: float, slips: float = 0.0) -> None:
        super().__init__()
        self.loss, self.margin, self.slips = loss, margin, slips

    def forward(self, model: AspectCTMModel, embeddings: Tensor, targets: TaskTargets) -> Tensor:
        tasks = targets.tasks
        aspect, parts = read_tasks(model, embeddings, tasks), model.parts(embeddings)
        loss = self.of_distances(Distances.of(aspect, parts, tasks), tasks, targets.weights)
        if spare := model.config.spare_dim:
            sets = parts.learned.flatten(1)[:, -spare:][auxiliary_of(tasks)]
            loss = loss + shared_loss(sets).sum() / tasks.num_episodes
        if self.loss != "gallery" or targets.verdicts is None:
            return loss
        distances = aspect.mask.table(parts[tasks.query, None], parts[None])[:, 0]
        verdicts = torch.as_tensor(targets.verdicts, device=distances.device)
        return loss + gallery_loss(distances, verdicts).sum() / tasks.num_episodes

    def of_distances(
        self, distances: Distances, tasks: Tasks, weights: np.ndarray | None = None
    ) -> Tensor:
        positive = distances.at(tasks.answer)
        answer = torch.as_tensor(tasks.answer, device=positive.device)
        if callable(self.loss):
            # An absent candidate repeats the negative, so that every distance is finite.
            given = distances.to_candidates
            given = torch.where(given.isinf(), distances.at(tasks.negative)[:, None], given)
            if weights is None:
                return own_loss(self.loss, given, answer)
            drawn = torch.as_tensor(weights).multinomial(len(weights), replacement=True)
            return own_loss(self.loss, given[drawn], answer[drawn])
        negatives = distances.to_candidates.scatter(1, answer[:, None], torch.inf)
        if self.loss == "triplet":
            losses = triplet_loss(positive, distances.at(tasks.negative), self.margin)
        elif self.loss == "dual-triplet":
            losses = dual_triplet_loss(
                positive, distances.at(tasks.negative), distances.pair, self.margin
            )
        elif self.loss == "tuplet":
            losses = tuplet_loss(positive, negatives)
            if self.slips:
                losses = allowing_slips(
                    losses, self.slips, distances.to_candidates.isfinite().sum(dim=1)
                )
        else:
            losses = triangle_loss(positive, negatives, distances.pair)
        if weights is not None:
            losses = losses * torch.as_tensor(weights, device=losses.device)
        return losses.sum() / tasks.num_episodes


def own_loss(loss: Callable[..., Tensor], distances: Tensor, answer: Tensor) -> Tensor:
    """A user's loss, which must give one number."""
    value = loss(distances, answer)
    if not isinstance(value, Tensor) or value.numel() != 1:
        found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else repr(value)
        raise InputError(f"The loss must return a scalar tensor, not {found}; take its mean.")
    return value
