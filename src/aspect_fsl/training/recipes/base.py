"""What every recipe provides, with the answers that suit tasks in named aspects."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor, nn

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.splits import Splits, parted_look_alikes, split_images
from aspect_fsl.data.tasks import Tasks
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.spelling import fold
from aspect_fsl.training.batches import Batches
from aspect_fsl.training.objectives import AspectObjective
from aspect_fsl.training.settings import Settings

TRAINING_TASKS = 90_000
VALIDATION_TASKS = 6000
Provenance = Mapping[str, Any] | None


class Recipe:
    """One kind of supervision. A subclass writes `prepare`, and overrides what it does otherwise.

    Attributes:
        name: What the checkpoint calls it.
        losses: The names that `loss` may have. The first is the default.
        own_flags: Which of the flags that serve only some recipes it takes.
        margin: The default margin.
        slips: The share of answers that the loss takes for slips.
        resumed: The provenance of the checkpoint that the run goes on from, if any.
        seen_before: The hashes of the images that the model has learned from in earlier runs.
        pictures: What the tasks' ids refer to: the run's catalog, unless the recipe makes its own.
        splits: The ids of the catalog's images in each split.
        record: What the checkpoint keeps about where the tasks came from.
    """

    name: ClassVar[str]
    losses: ClassVar[tuple[str, ...]] = ("gallery", "triangle", "tuplet", "triplet")
    own_flags: ClassVar[tuple[str, ...]] = ()
    margin, slips = 0.1, 0.0
    batches: Batches
    validation: Tasks
    splits: Splits

    def __init__(
        self,
        catalog: Catalog,
        settings: Settings,
        seed: int,
        resumed: Provenance = None,
        seen_before: ArrayLike = (),
    ) -> None:
        self.catalog = self.pictures = catalog
        self.settings, self.seed, self.resumed = settings, seed, resumed
        self.seen_before = seen_before
        self.record: dict[str, Any] = {"supervision": self.name}
        self.prepare()

    @classmethod
    def defaults(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Settings and `TrainingArguments` that override the preset's, and yield to the user's."""
        return {}

    @classmethod
    def check(cls, settings: Settings) -> None:
        """Refuse what cannot work, before any data is read."""
        if isinstance(settings.loss, str) and settings.loss not in cls.losses:
            raise InputError(
                f"Unknown --loss {settings.loss!r}; for this kind of training, choose from "
                f"{', '.join(cls.losses)}."
            )
        given = {
            "collections": (
                settings.collections is not None,
                "--collections applies to generated data and to --self-supervised; drop it.",
            ),
            "mining": (
                settings.mining != "all",
                "--mining applies to --label with --loss triplet; add those or drop it.",
            ),
            "symmetries": (
                settings.symmetries,
                "--symmetries makes new classes, so it needs --label.",
            ),
            "class_loss": (
                settings.loss_takes_embeddings,
                "A loss of embeddings and labels needs label=; else give one of (distances, answer).",
            ),
        }
        for flag, (used, refusal) in given.items():
            if used and flag not in cls.own_flags:
                raise InputError(refusal)

    @classmethod
    def for_catalog(cls, catalog: Catalog, settings: Settings) -> type["Recipe"]:
        """The recipe that serves, once the data is known."""
        return cls

    @classmethod
    def batch_size(cls, settings: Settings) -> int:
        """In episodes of three tasks."""
        return 4 if settings.costly else 32

    def prepare(self) -> None:
        """Set `batches`, `validation` and `splits`."""
        raise NotImplementedError

    def model_settings(self) -> dict[str, Any]:
        """The fields of `AspectCTMConfig` for a new model."""
        fixed = {"num_members": self.validation.examples.shape[1]}
        return self.settings.model_settings() | (fixed if self.settings.fixed_members else {})

    def start(self, model: AspectCTMModel) -> None:
        """Give a new model its first weights."""

    def start_from_features(self, model: AspectCTMModel, features: np.ndarray) -> None:
        """Give a model on a frozen backbone such first weights as depend on the pictures."""

    def schedule(self) -> dict[str, Any]:
        """`TrainingArguments` that depend on the data, for a frozen backbone."""
        return {}

    def objective(self, model: AspectCTMModel) -> nn.Module:
        """A module from the model, a batch's embeddings and its targets to the loss."""
        margin = self.margin if self.settings.margin is None else self.settings.margin
        return AspectObjective(self.settings.loss, margin, self.slips)

    def calibrate(self, model: AspectCTMModel, features: Tensor, tasks: Tasks) -> None:
        """Fit what the validation tasks decide, but for the temperature."""

    def finish(
        self, model: AspectCTMModel, embed: Callable[[np.ndarray], Tensor]
    ) -> dict[str, Any]:
        """The last change to the model, after its test. Gives what the report gains.

        Args:
            embed: From ids of `pictures` to their embeddings. Every process must call it alike.
        """
        return {}

    def training_pictures(self) -> np.ndarray:
        return self.splits["train"]

    def seen(self) -> np.ndarray:
        """The hashes to leave out of later tests."""
        return self.catalog.hashes[
            np.concatenate([self.splits["train"], self.splits["validation"]])
        ]

    def split(self, holdout: str | None, usable: Callable[[Splits], bool] = bool) -> Splits:
        """Split the catalog's images, and record which values of `holdout` went where."""
        splits = split_images(self.catalog, holdout, self.seed, usable, self.seen_before)
        if holdout:
            column = self.catalog.column(holdout)
            values = {name: sorted(set(column.iloc[ids])) for name, ids in splits.items()}
            self.record |= {"holdout": fold(holdout), "holdout_values": values}
        return self.noted(splits)

    def noted(self, splits: Splits) -> Splits:
        """A test that leaves out the look-alikes of seen pictures would be empty where these part them."""
        if len(parted := parted_look_alikes(self.catalog, splits)):
            self.record["parted_look_alikes"] = len(parted)
        return splits

    def stored_splits(self) -> Splits:
        return {name: tasks.images() for name, tasks in self.catalog.episodes.items()}
