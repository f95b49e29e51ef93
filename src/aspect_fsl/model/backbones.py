"""Backbones: a timm model, a tower from transformers or a small CNN, as a list of feature maps."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import timm
import torch
from torch import Tensor, nn

from .errors import InputError, check_names
from .fetching import WEIGHTS, cached, fetch
from .towers import (
    VisionTower,
    describe,
    is_tower,
    pixel_statistics,
    tower_weights,
)


class SmallCNN(nn.Module):
    """Stages of 3 x 3 convolutions, each with batch normalisation and ReLU, to train from scratch."""

    def __init__(
        self, widths: list[list[int]], pooled_stages: int, unpadded_stages: int = 0
    ) -> None:
        super().__init__()
        self.channels = [stage[-1] for stage in widths]
        self.stages = nn.ModuleList()
        inputs = 3
        for depth, stage in enumerate(widths):
            layers: list[nn.Module] = []
            for width in stage:
                padding = int(depth >= unpadded_stages)
                layers += [nn.Conv2d(inputs, width, 3, padding=padding, bias=False)]
                layers += [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
                inputs = width
            self.stages.append(nn.Sequential(*layers, *[nn.MaxPool2d(2)] * (depth < pooled_stages)))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps = [pixels]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


SMALL_CNNS = {
    # Trinh 2022, section 6.2.1. The thesis gives no width; 64 is usual in few-shot learning.
    "cnn4": partial(SmallCNN, [[64]] * 4, pooled_stages=2, unpadded_stages=2),
    # Ours, for small line drawings.
    "cnn6": partial(SmallCNN, [[32], [64, 64], [128, 128], [128]], pooled_stages=3),
}


class TimmStages(nn.Module):
    """Every stage of a timm model, channels first."""

    def __init__(
        self, name: str, image_size: int, pretrained: bool, revision: str | None = None
    ) -> None:
        super().__init__()
        settings = timm_settings(name)
        self.net: Any
        options: dict[str, Any] = {"img_size": image_size} if settings.fixed_input_size else {}
        if pretrained and (file := _weights_file(settings, revision)):
            options["pretrained_cfg_overlay"] = {"file": file}
        try:
            self.net = timm.create_model(name, pretrained, features_only=True, **options)
            self.channels = list(self.net.feature_info.channels())
        except RuntimeError as error:
            if "features_only" not in str(error):
                raise
            # A few architectures expose no stages; their pooled output serves as the only one.
            self.net = timm.create_model(name, pretrained, num_classes=0, **options)
            self.channels = [self.net.head_hidden_size]

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps = self.net(pixels)
        if isinstance(maps, Tensor):
            return [maps[:, :, None, None]]
        if getattr(self.net, "output_fmt", None) == "NHWC":
            return [each.permute(0, 3, 1, 2) for each in maps]
        return list(maps)


def _weights_file(settings: timm.models.PretrainedCfg, revision: str | None) -> str | None:
    """timm would ask the Hub on every start, which is slow, and slower still without a connection."""
    repository = settings.hf_hub_id
    return (fetch if revision else cached)(repository, WEIGHTS, revision) if repository else None


Backbone = SmallCNN | TimmStages | VisionTower


def timm_settings(name: str) -> timm.models.PretrainedCfg:
    """How timm says this backbone was trained: input size, mean and deviation."""
    if timm.is_model(name):
        with suppress(RuntimeError):
            return timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    check_names([name], [*timm.list_pretrained(), *timm.list_models(), *SMALL_CNNS], "backbone")
    return timm.models.PretrainedCfg()


def check_backbone(name: str) -> None:
    if name not in SMALL_CNNS:
        published_statistics(name)


def usable_size(name: str, size: int, insist: bool) -> int:
    """This picture size if the backbone takes it, and else its own. Attention often needs that."""
    if name in SMALL_CNNS or is_tower(name) or size == (own := timm_settings(name).input_size[-1]):
        return size
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            TimmStages(name, size, pretrained=False).eval()(torch.zeros(1, 3, size, size))
    except (AssertionError, RuntimeError, ValueError) as error:
        if insist:
            raise InputError(
                f"{name} does not run at {size} px; pass --image-size {own}."
            ) from error
        return own
    return size


def published_statistics(name: str) -> tuple[Sequence[float], Sequence[float]]:
    """The mean and deviation of the pixels that a backbone was trained on."""
    if is_tower(name):
        return pixel_statistics(describe(name))
    return timm_settings(name).mean, timm_settings(name).std


def repository_of(name: str) -> str | None:
    """Where a backbone is published on the Hub."""
    if is_tower(name):
        return None if os.path.isdir(name) else name
    return None if name in SMALL_CNNS else (timm_settings(name).hf_hub_id or "").rstrip("/") or None


def create_backbone(name: str, image_size: int, tower: dict[str, Any] | None = None) -> Backbone:
    """The architecture with random weights."""
    if tower and tower["name"] == name:
        return VisionTower(tower)
    return (
        SMALL_CNNS[name]() if name in SMALL_CNNS else TimmStages(name, image_size, pretrained=False)
    )


def pretrained_weights(
    name: str, image_size: int, revision: str | None = None
) -> dict[str, Tensor]:
    """The published weights of a backbone, fetched on first use."""
    if is_tower(name):
        return tower_weights(describe(name, revision))
    # timm warns that the classifier's weights go unused, which is the intent here.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    try:
        with torch.random.fork_rng(devices=[]):
            return TimmStages(name, image_size, pretrained=True, revision=revision).state_dict()
    except InputError:
        raise
    except Exception as error:
        if "size mismatch" in str(error):
            own = timm_settings(name).input_size[-1]
            raise InputError(
                f"The weights of {name} fit only its own size; pass --image-size {own}."
            ) from error
        raise InputError(
            f"Cannot fetch pretrained weights for {name} ({type(error).__name__}); check the "
            "connection, choose another --backbone, or train from scratch with --no-pretrained."
        ) from error
