"""What a trained model still takes from its validation tasks."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from aspect_fsl.data.forms import auxiliary_of
from aspect_fsl.data.tasks import Tasks
from aspect_fsl.evaluation.scoring import Distances, accuracies, measure
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.reading import variances

# The weight-free term's weight, relative to that at which both distances are equally large.
BLENDS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 64.0)
# A blend makes every embedding many times longer, so it must earn its place.
LEAST_GAIN = 0.005
# For a model that will meet aspects unlike any in its validation tasks, which so cannot choose.
GENERAL_BLEND = 4.0


@dataclass(frozen=True)
class Weights:
    """A copy of all that training changes in a model that reads blocks.

    Attributes:
        backbone: Its state, if it is trained too.
    """

    head: Any
    traversal: Any
    blend: Any
    backbone: dict[str, Tensor] | None

    @classmethod
    def of(cls, model: AspectCTMModel, blend: Any, with_backbone: bool) -> "Weights":
        # The copies share the model's config.
        parts = deepcopy((model.head, model.traversal, blend), {id(model.config): model.config})
        state = model.backbone.state_dict().items()
        backbone = {key: e.to("cpu", copy=True) for key, e in state} if with_backbone else None
        return cls(*parts, backbone)

    def put_into(self, model: AspectCTMModel) -> None:
        model.head, model.traversal = self.head.eval(), self.traversal.eval()
        model.config.blend = self.blend
        if self.backbone:
            model.backbone.load_state_dict(self.backbone)


def _readable(model: AspectCTMModel) -> bool:
    return model.config.pooling != "none" and not model.config.fixed_members


def name_aspects(model: AspectCTMModel, features: Tensor, tasks: Tasks) -> None:
    """Store each aspect's average mask under its name."""
    if not _readable(model):
        return
    embeddings = model.head(features)
    if (tasks.examples.shape == tasks.candidates.shape) and (
        tasks.examples == tasks.candidates
    ).all():
        tasks = replace(tasks, examples=auxiliary_of(tasks))
    names = sorted(set(map(str, tasks.aspect)))
    sets = [
        torch.as_tensor(tasks.examples[tasks.aspect == name], device=model.device) for name in names
    ]
    masks = [model.read(embeddings, ids).mask.values.flatten(1) for ids in sets]
    model.aspect_masks = torch.stack([mask.square().mean(dim=0).sqrt() for mask in masks])
    model.config.aspect_spreads = {
        name: float(variances(model, embeddings[ids])[:, place].median())
        for place, (name, ids) in enumerate(zip(names, sets, strict=True))
    }


def add_weight_free_term(
    model: AspectCTMModel, features: Tensor, tasks: Tasks, general: bool = False
) -> None:
    """On a small collection the head overfits, and the backbone's own features can do better."""
    if not _readable(model) or model.reader_traversal:
        return
    learned = measure(model, model.head(features), tasks)
    model.config.alignment_weight = 1.0
    embeddings = model.head(features)
    model.layout.split(embeddings).learned.zero_()
    free = measure(model, embeddings, tasks)

    even, best, accuracy = _best_blend(learned, free, tasks)
    gain = accuracy - accuracies(tasks, learned)["fsl_accuracy"]
    model.config.alignment_weight = (
        even * GENERAL_BLEND if general else best if gain > LEAST_GAIN else 0.0
    )


def _best_blend(learned: Distances, other: Distances, tasks: Tasks) -> tuple[float, float, float]:
    """The other distance's weight at which both are equally large, its best weight, and that accuracy."""

    def accuracy(weight: float) -> float:
        blended = Distances(learned.to_candidates + weight * other.to_candidates, learned.pair)
        return accuracies(tasks, blended)["fsl_accuracy"]

    even = float(learned.at(tasks.negative).median() / (other.at(tasks.negative).median() + 1e-12))
    best = max((even * blend for blend in BLENDS), key=accuracy)
    return even, best, accuracy(best)


def blend_with_blocks(model: AspectCTMModel, features: Tensor, tasks: Tasks) -> float:
    """Add as much of the blocks' distance to the trained one as validates best. Gives that accuracy."""
    embeddings = model.head(features)
    learned, model.config.blend = measure(model, embeddings, tasks), [0.0, 1.0]
    _, best, accuracy = _best_blend(learned, measure(model, embeddings, tasks), tasks)
    model.config.blend = [1.0, best]
    return accuracy


def keep_the_better(
    model: AspectCTMModel, start: Weights, features: Callable[[], Tensor], tasks: Tasks
) -> None:
    """Go back to the model as it started, unless training has made it better.

    Args:
        features: Gives those of the tasks' pictures, by the backbone as it is at that moment.
    """
    trained = blend_with_blocks(model, features(), tasks)
    ended = Weights.of(model, model.config.blend, bool(start.backbone))
    start.put_into(model)
    before = accuracies(tasks, measure(model, model.head(features()), tasks))["fsl_accuracy"]
    if trained > before + LEAST_GAIN:
        ended.put_into(model)
    else:
        warnings.warn(
            f"Training did not beat its start on the validation tasks ({trained:.1%} against {before:.1%}), "
            "so the model keeps the weights that it started with.",
            stacklevel=2,
        )


def fit_temperature(distances: Distances, tasks: Tasks) -> float:
    """The temperature at which the validation answers are likeliest (Guo et al. 2017)."""
    temperatures = torch.logspace(-4, 4, 321)
    log_scores = (-distances.to_candidates[..., None] / temperatures).log_softmax(dim=1)
    rows = torch.arange(len(tasks))
    # As if one more task had gone wrong: a flawless validation set must not promise certainty.
    doubt = 1 / (len(tasks) + 2)
    likelihood = (1 - doubt) * log_scores[rows, tasks.answer] + doubt * log_scores[
        rows, tasks.negative
    ]
    return float(temperatures[likelihood.mean(dim=0).argmax()])
