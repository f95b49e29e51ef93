"""Training on classes, with the losses of metric learning."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aspect_fsl.data.classes import Classes
from aspect_fsl.data.split_names import SPLITS
from aspect_fsl.data.splits import Splits, own_splits, split_within
from aspect_fsl.encoding.features import blank_features
from aspect_fsl.evaluation.classifiers import MATCHING_SCALE
from aspect_fsl.losses import classic
from aspect_fsl.losses.mining import MINERS, root
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.traversals import traversal_named
from aspect_fsl.training.augmentation import SYMMETRIES, in_symmetry
from aspect_fsl.training.kept_classes import Embed, keep_classes
from aspect_fsl.training.objectives import own_loss
from aspect_fsl.training.recipes import base
from aspect_fsl.training.settings import LINEAR_HEAD, Settings

CLASS_BATCHES_PER_EPOCH = 10_000
VALIDATION_WAYS = 20
CLASSES_TO_HOLD_OUT = 15
# Two to train on, one to validate, and two for a one-shot test.
LEAST_TO_SPLIT = 5
# These are defined on unnormalised embeddings; the other class losses work on the unit sphere.
FREE_LOSSES = ("prototype", "lifted", "batch-hard")
MARGINS = {"triplet": 0.2, "quadruplet": 1.0, "lifted": 1.0}


class FromLabels(base.Recipe):
    name = "labels"
    losses = (
        *("matching", "prototype", "contrastive", "triplet", "quadruplet"),
        *("lifted", "angular", "cosine-softmax", "batch-hard"),
    )
    own_flags = ("mining", "symmetries", "class_loss")
    batches: "ClassBatches"

    @classmethod
    def defaults(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        fixed = traversal_named(options.get("traversal", Settings.traversal)).fixed_members
        return {"loss": "prototype", "classes_per_batch": 6} if fixed else {"loss": cls.losses[0]}

    @classmethod
    def check(cls, settings: Settings) -> None:
        super().check(settings)
        if settings.mining not in MINERS:
            raise InputError(
                f"Unknown --mining {settings.mining!r}; choose from {', '.join(MINERS)}."
            )
        if settings.mining != "all" and settings.loss != "triplet":
            raise InputError(
                "--mining applies to --label with --loss triplet; add those or drop it."
            )

    @classmethod
    def batch_size(cls, settings: Settings) -> int:
        """In batches of classes."""
        return 1

    def prepare(self) -> None:
        catalog, settings, fixed = self.catalog, self.settings, self.settings.fixed_members
        label = self.record["label"] = fold(str(settings.label))
        self.splits = self._split_classes(label)
        train, validation, test = (Classes.of(catalog, label, self.splits[each]) for each in SPLITS)
        train.require(2, 1, "The train split")
        if len(test.with_at_least(2)) < 2:
            test.require(2, 2, "The test split")
        # A class with one picture has no match for it, so then the training pictures are the candidates.
        is_short = len(validation) < 2 or validation.counts.min() < 2
        if is_short and set(validation.names) & set(train.names):
            candidates, queries = train, validation
        else:
            if len(candidates := validation.with_at_least(2)) < 2:
                validation.require(2, 2, "The validation split")
            queries = None
        most = min(settings.classes_per_batch, len(train)) if fixed else VALIDATION_WAYS
        ways = min(most, len(candidates))
        self.batches = ClassBatches(
            train,
            ways if fixed else settings.classes_per_batch,
            settings.images_per_class,
            settings.symmetries,
            self.seed,
        )
        self.validation = candidates.one_shot_tasks(
            base.VALIDATION_TASKS, ways, np.random.default_rng(self.seed), fixed, queries
        )

    def _split_classes(self, label: str) -> Splits:
        """Whole classes are held out where there are enough, since few-shot learning is for new ones."""
        catalog, holdout = self.catalog, self.settings.holdout
        every = Classes.of(catalog, label, np.arange(len(catalog)))
        every.require(2, 2, f"Training on {label}")
        has_splits = own_splits(catalog) is not None
        if holdout or (not has_splits and len(every) >= CLASSES_TO_HOLD_OUT):
            return self.split(holdout or label)
        # Earlier releases drew the missing splits without regard to class.
        if has_splits and self.resumed and not self.resumed.get("stratified"):
            return self.split(None)
        if catalog.episodes and not has_splits:
            return self.stored_splits()
        if not has_splits and len(every.with_at_least(LEAST_TO_SPLIT)) < 2:
            raise InputError(
                f"Training, validation and a test need {LEAST_TO_SPLIT} pictures in at least two "
                f"classes, but the second largest has {np.sort(every.counts)[-2]}; add more, or use "
                "aspect-fsl fit, which learns from one."
            )
        self.record["stratified"] = True
        classes = catalog.codes([label])[:, 0]
        return self.noted(split_within(catalog, classes, self.seed, self.seen_before))

    def model_settings(self) -> dict[str, Any]:
        # On new classes a hidden layer, fitted to the training classes, does harm.
        unit = self.settings.normalize_distance or on_unit_sphere(self.settings)
        return super().model_settings() | LINEAR_HEAD | {"normalize_distance": unit}

    def objective(self, model: AspectCTMModel) -> nn.Module:
        size = model.plain_points(model.head(blank_features(model))).shape[1]
        return ClassObjective(self.settings, self.batches.num_classes, size)

    def finish(self, model: AspectCTMModel, embed: Embed) -> dict[str, Any]:
        kept = keep_classes(
            model, self.catalog, self.record["label"], self.splits, embed, self.seed
        )
        return {"kept_classes": kept} if kept else {}


def on_unit_sphere(settings: Settings) -> bool:
    if isinstance(settings.loss, str):
        return settings.loss not in FREE_LOSSES
    distance = getattr(settings.loss, "distance", None)
    return getattr(distance, "normalize_embeddings", settings.loss_takes_embeddings)


@dataclass(frozen=True)
class ClassBatches:
    """An item is P classes with K images each, decided by the seed and the item's number."""

    classes: Classes
    classes_per_batch: int
    images_per_class: int
    symmetries: bool
    seed: int

    def __len__(self) -> int:
        return CLASS_BATCHES_PER_EPOCH

    @property
    def num_classes(self) -> int:
        return len(self.classes) * (SYMMETRIES if self.symmetries else 1)

    def collate(self, inputs: np.ndarray, numbers: list[int]) -> dict[str, Any]:
        """The inputs class after class, and the labels as (items, P, K)."""
        rows, labels = [], []
        for number in numbers:
            rng = np.random.default_rng([self.seed, number])
            chosen = rng.choice(
                self.num_classes, min(self.classes_per_batch, self.num_classes), replace=False
            )
            symmetries, classes = np.divmod(chosen, len(self.classes))
            for ids, symmetry in zip(
                self.classes.draw(classes, self.images_per_class, rng), symmetries, strict=True
            ):
                rows.append(in_symmetry(inputs[ids], symmetry) if symmetry else inputs[ids])
            labels.append(chosen[:, None].repeat(self.images_per_class, axis=1))
        return {
            "inputs": torch.from_numpy(np.concatenate(rows)),
            "targets": torch.from_numpy(np.stack(labels)),
        }


class ClassObjective(nn.Module):
    """A loss on batches of P classes with K images each, with the weights that only it needs."""

    def __init__(self, settings: Settings, num_classes: int, size: int) -> None:
        super().__init__()
        self.settings, self.loss = settings, settings.loss
        if settings.loss == "cosine-softmax":
            self.centres = nn.Parameter(0.05 * torch.randn(num_classes, size))
            self.log_scale = nn.Parameter(torch.tensor(math.log(MATCHING_SCALE)))
        if settings.loss == "quadruplet":
            # The metric only weighs dimensions, so it cannot order pairs against their distance,
            # which is all that the saved model has.
            self.log_weights = nn.Parameter(torch.zeros(size))

    def forward(self, model: AspectCTMModel, embeddings: Tensor, labels: Tensor) -> Tensor:
        pairs = zip(embeddings.chunk(len(labels)), labels, strict=True)
        return torch.stack([self._of_batch(model, *pair) for pair in pairs]).mean()

    def _of_batch(self, model: AspectCTMModel, embeddings: Tensor, labels: Tensor) -> Tensor:
        answer = torch.arange(len(labels), device=labels.device)
        if self.loss == "prototype":
            return F.cross_entropy(-_episode_distances(model, embeddings, labels), answer)
        if isinstance(self.loss, str):
            return self.of_points(model.plain_points(embeddings), labels.flatten())
        if self.settings.loss_takes_embeddings:
            return self.loss(model.plain_points(embeddings), labels.flatten())
        return own_loss(self.loss, _episode_distances(model, embeddings, labels), answer)

    def of_points(self, points: Tensor, labels: Tensor) -> Tensor:
        given = self.settings.margin
        margin = MARGINS.get(str(self.loss), 0.0) if given is None else given
        points = F.normalize(points) if on_unit_sphere(self.settings) else points
        match self.settings.loss:
            case "contrastive":
                return classic.contrastive_loss(points, labels)
            case "triplet":
                return classic.mined_triplet_loss(points, labels, margin, self.settings.mining)
            case "quadruplet":
                weighted = (points[:, None] - points[None]).square() @ self.log_weights.exp()
                return classic.quadruplet_loss(root(1 - (-weighted).exp()), labels, margin)
            case "lifted":
                return classic.lifted_structure_loss(points, labels, margin)
            case "angular":
                return classic.angular_loss(points, labels)
            case "cosine-softmax":
                return classic.cosine_softmax_loss(
                    points, labels, self.centres, self.log_scale.exp()
                )
            case "batch-hard":
                return classic.batch_hard_loss(points, labels)
            case _:
                return classic.matching_loss(points, labels, MATCHING_SCALE)


def _episode_distances(model: AspectCTMModel, embeddings: Tensor, labels: Tensor) -> Tensor:
    """An N-way episode: one query from each class, and its other images as the shots.

    With `ctm` the shots also make the mask, which is how the CTM paper trains.
    """
    rows = torch.arange(labels.numel(), device=labels.device).view_as(labels)
    support = rows[None, :, 1:].expand(len(rows), -1, -1)
    aspect = model.read(embeddings, support) if model.config.fixed_members else model.plain()
    parts = model.parts(embeddings)
    return aspect.distances(parts.take(rows[:, :1]), parts.take(support))
