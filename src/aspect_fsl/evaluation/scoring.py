"""Run tasks through a model, and score what comes out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.data.tasks import NONE, Tasks
from aspect_fsl.evaluation.aspect_accuracy.aspect_accuracy import judge, summarise
from aspect_fsl.model.aspect import Aspect, Mask, Parts, Term
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

VALUES_PER_BATCH = 2**19


class Projection(Term):
    """The untrained control: dot products with the centred examples, in units of their spread.

    Args:
        examples: A backbone's features of the examples, (tasks, E, F).
        present: Which examples are real and not padding, (tasks, E).
    """

    def __init__(self, examples: Tensor, present: Tensor) -> None:
        real = present[..., None].to(examples.dtype)
        count = real.sum(dim=1, keepdim=True).clamp(min=1)
        self.centre = (examples * real).sum(dim=1, keepdim=True) / count
        directions = (examples - self.centre) * real
        variance = directions.square().sum(dim=(1, 2), keepdim=True) / count
        # Examples that differ only by rounding show no direction at all.
        shown = variance > 1e-8 * self.centre.square().sum(dim=2, keepdim=True)
        self.directions = torch.where(shown, directions / (variance * count.sqrt() + 1e-30), 0)

    def points(self, parts: Parts) -> Tensor:
        return (parts.raw - self.centre) @ self.directions.mT


@dataclass(frozen=True)
class Distances:
    """Squared distances: query to candidates, (tasks, N), and answer to negative, (tasks,)."""

    to_candidates: Tensor
    pair: Tensor

    @classmethod
    def of(cls, aspect: Aspect, parts: Parts, tasks: Tasks) -> "Distances":
        """The tasks' ids are rows of `parts`."""
        triplet = tasks.query, tasks.candidate(tasks.answer), tasks.candidate(tasks.negative)
        ids = torch.as_tensor(np.column_stack([*triplet, tasks.candidates]))
        ids = ids.to(parts.learned.device)
        query, answer, negative, candidates = map(parts.take, ids.tensor_split([1, 2, 3], dim=1))
        distances = aspect.distances(query, candidates).masked_fill(ids[:, 3:] == NONE, torch.inf)
        return cls(distances, aspect.distances(answer, negative)[:, 0])

    @classmethod
    def concatenate(cls, parts: list["Distances"]) -> "Distances":
        return cls(
            torch.cat([p.to_candidates for p in parts]).cpu(),
            torch.cat([p.pair for p in parts]).cpu(),
        )

    def at(self, positions: np.ndarray) -> Tensor:
        return self.to_candidates[np.arange(len(positions)), positions]


def read_tasks(model: AspectCTMModel, embeddings: Tensor, tasks: Tasks) -> Aspect:
    return model.read(embeddings, torch.as_tensor(tasks.examples, device=embeddings.device))


@torch.no_grad()
def measure(model: AspectCTMModel, embeddings: Tensor, tasks: Tasks) -> Distances:
    model.eval()
    found = []
    for part in tasks.batches(min(256, VALUES_PER_BATCH // embeddings[0].numel() + 1)):
        used, part = part.compacted()
        own = embeddings[used]
        found.append(Distances.of(read_tasks(model, own, part), model.parts(own), part))
    return Distances.concatenate(found)


def context_free(means: Tensor) -> tuple[Aspect, Parts]:
    """Cosine distance between a backbone's averaged features, which no example affects."""
    parts = Parts(F.normalize(means)[..., None, None], means[:, :0])
    return Aspect.of(Mask(means.new_ones(1, 1, 1, 1))), parts


def measure_without_context(means: Tensor, tasks: Tasks) -> Distances:
    aspect, parts = context_free(means)
    return Distances.concatenate([Distances.of(aspect, parts, each) for each in tasks.batches(256)])


def measure_untrained(means: Tensor, tasks: Tasks) -> Distances:
    """Distance between those features along the directions in which the examples differ."""
    parts, found = Parts(means[:, :0], means), []
    for part in tasks.batches(256):
        present = torch.as_tensor(part.examples != NONE, device=means.device)
        found.append(
            Distances.of(Aspect.of(Projection(means[part.examples], present)), parts, part)
        )
    return Distances.concatenate(found)


def calibration_error(
    distances: Distances, tasks: Tasks, temperature: float, bins: int = 15
) -> float:
    """The expected gap between the best candidate's score and how often it is right (Guo et al. 2017)."""
    best = (-distances.to_candidates / temperature).softmax(dim=1).max(dim=1)
    gaps = best.values.numpy() - (best.indices.numpy() == tasks.answer)
    places = (best.values.nan_to_num().numpy() * bins).astype(int).clip(max=bins - 1)
    return float(abs(np.bincount(places, weights=gaps)).sum() / len(tasks))


def judged(
    tasks: Tasks, distances: Distances, flipped: Distances | None = None
) -> dict[str, np.ndarray]:
    """Whether each task is right by each measure. Flip needs the distances under the other examples."""
    right = judge(
        distances.to_candidates.numpy(), distances.pair.numpy(), tasks.answer, tasks.negative
    )
    if flipped is not None:
        there = distances.at(tasks.answer) < distances.at(tasks.negative)
        back = flipped.at(tasks.negative) < flipped.at(tasks.answer)
        right["flip"] = (there & back).numpy()
    return right


def accuracies(
    tasks: Tasks, distances: Distances, flipped: Distances | None = None
) -> dict[str, Any]:
    """The metric's figures, and flip accuracy given the distances under the other examples."""
    episode = np.arange(len(tasks)) // tasks.per_episode
    return summarise(judged(tasks, distances, flipped), tasks.aspect, episode)
