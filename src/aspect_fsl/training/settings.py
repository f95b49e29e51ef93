"""What a training run is asked to do. `TrainingArguments` cover the optimiser and the schedule."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from PIL import ImageColor
from torch import Tensor

from aspect_fsl.model.backbones import SMALL_CNNS
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.traversals import traversal_named

Loss = str | Callable[..., Tensor]
LINEAR_HEAD = {"hidden_size": 0, "embedding_dim": 128}
# The settings that describe a model, and not its training.
OF_THE_MODEL = ("backbone", "traversal", "pooling", "stages", "image_size", "views", "dropout")

PRESETS: dict[str, dict[str, Any]] = {
    # Trinh 2022, sections 5.5.2, 6.1 and 6.5.
    "thesis": {
        "traversal": "ctm",
        "fine_tune": True,
        "backbone_lr_scale": 1.0,
        "image_size": 224,
        "own_pixel_statistics": True,
        "normalize_distance": True,
        "loss": "tuplet",
        "margin": 0.1,
        "patience": 7,
        "coupled_decay": True,
        "weight_decay": 1e-5,
        "learning_rate": 1e-4,
        "lr_scheduler_type": "reduce_lr_on_plateau",
        "lr_scheduler_kwargs": {"factor": 0.5, "patience": 2},
        "warmup_steps": 0,
        "max_grad_norm": 0.0,
        "per_device_train_batch_size": 1,
        "num_train_epochs": 100,
        "eval_strategy": "epoch",
        "metric_for_best_model": "loss",
    },
}


@dataclass(frozen=True)
class Settings:
    """The flags of `aspect-fsl train`, which docs/training.md explains, and what presets add."""

    aspects: Sequence[str] | None = None
    label: str | None = None
    answers: str | os.PathLike[str] | None = None
    self_supervised: bool = False
    collections: int | None = None
    bins: str | Mapping[str, int] | None = None
    holdout: str | None = None
    table: str | os.PathLike[str] | None = None
    file_column: str | None = None
    encoding: str = "utf-8"
    skip_unreadable: bool = False

    backbone: str = "resnet18.a1_in1k"
    pretrained: bool = True
    fine_tune: bool = False
    traversal: str = "spread"
    pooling: str | None = None
    stages: str | None = None
    image_size: int | None = None
    background: str | None = None
    views: int | None = None
    dropout: float | None = None
    linear_head: bool = False
    own_pixel_statistics: bool = False
    normalize_distance: bool = False

    weight_free: bool = True

    loss: Loss = "gallery"
    margin: float | None = None
    mining: str = "all"
    classes_per_batch: int = 32
    images_per_class: int = 4
    augment: bool = False
    symmetries: bool = False

    preset: str | None = None
    patience: int = 5
    backbone_lr_scale: float = 0.03
    coupled_decay: bool = False
    precision: str = "auto"
    device: str | None = None

    overwrite: bool = False
    resume: bool = False

    def __post_init__(self) -> None:
        traversal_named(self.traversal)
        if not (isinstance(self.loss, str) or callable(self.loss)):
            raise InputError(f"The loss must be a name or a function, not {self.loss!r}.")
        if min(self.classes_per_batch, self.images_per_class) < 2:
            raise InputError("--classes-per-batch and --images-per-class must be at least 2.")
        if (self.augment or self.symmetries) and not self.trains_backbone:
            raise InputError("--augment and --symmetries change pixels, so they need --fine-tune.")

    @property
    def fixed_members(self) -> bool:
        return traversal_named(self.traversal).fixed_members

    @property
    def unpooled(self) -> bool:
        return (self.pooling or traversal_named(self.traversal).default_pooling) == "none"

    @property
    def costly(self) -> bool:
        """Whether a backbone or a traversal works on whole maps at every step."""
        return self.trains_backbone or self.fixed_members or self.unpooled

    @property
    def starts_pretrained(self) -> bool:
        return self.pretrained and self.backbone not in SMALL_CNNS

    @property
    def trains_backbone(self) -> bool:
        return self.fine_tune or self.backbone in SMALL_CNNS

    @property
    def loss_name(self) -> str:
        if isinstance(self.loss, str):
            return self.loss
        loss = getattr(self.loss, "func", self.loss)
        return getattr(loss, "__name__", type(loss).__name__)

    @property
    def loss_takes_embeddings(self) -> bool:
        """Whether it is called as those of pytorch-metric-learning are."""
        called = getattr(self.loss, "forward", self.loss)
        return (
            callable(called)
            and next(iter(inspect.signature(called).parameters), "") == "embeddings"
        )

    def model_settings(self) -> dict[str, Any]:
        """The fields of `AspectCTMConfig` that these settings decide."""
        # A backbone that trains sees each image many times, so a CPU needs them smaller.
        size = 64 if self.backbone in SMALL_CNNS else 112 if self.fine_tune else 224
        given = {name: each for name in OF_THE_MODEL if (each := getattr(self, name)) is not None}
        if self.background:
            try:
                given["background"] = ImageColor.getrgb(self.background)[:3]
            except ValueError:
                raise InputError(
                    f"Unknown --background {self.background!r}; write it like grey or #808080."
                ) from None
        head = LINEAR_HEAD if self.linear_head else {}
        return {"image_size": size, "normalize_distance": self.normalize_distance} | head | given


def split_options(
    options: dict[str, Any], defaults: Callable[[Mapping[str, Any]], dict[str, Any]]
) -> tuple[Settings, dict[str, Any]]:
    """Our settings and the `TrainingArguments` among a run's options.

    Args:
        defaults: The recipe's, which lie between the preset's values and the user's.
    """
    if (name := options.get("preset")) and name not in PRESETS:
        raise InputError(f"Unknown --preset {name!r}; choose from {', '.join(PRESETS)}.")
    preset = PRESETS[name] if name else {}
    rest = preset | defaults(preset | options) | options
    own = {field.name: rest.pop(field.name) for field in fields(Settings) if field.name in rest}
    if isinstance(own.get("aspects"), str):
        own["aspects"] = [name for name in own["aspects"].split(",") if name.strip()]
    return Settings(**own), rest
