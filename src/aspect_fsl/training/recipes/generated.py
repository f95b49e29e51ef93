"""Training on small collections of drawn pictures, each with aspects of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from aspect_fsl.data.tasks import NONE, Tasks
from aspect_fsl.generator.collections import MOST_COLLECTIONS, Collections, generated
from aspect_fsl.generator.layout import ASPECTS, IMAGES, LINE
from aspect_fsl.losses.aspect import all_pairs_loss
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.training.calibration import add_weight_free_term
from aspect_fsl.training.objectives import own_loss
from aspect_fsl.training.recipes.base import Recipe
from aspect_fsl.training.settings import Loss, Settings


class FromGenerated(Recipe):
    name = "generated"
    losses = ("all-pairs",)
    own_flags = ("collections",)
    pictures: Collections

    @classmethod
    def defaults(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        schedule = {"per_device_train_batch_size": 16, "max_grad_norm": 5.0}
        rate = {} if options.get("preset") else {"learning_rate": 1e-3}
        return {"loss": cls.losses[0], "image_size": 128} | schedule | rate

    @classmethod
    def check(cls, settings: Settings) -> None:
        if settings.collections is not None and not 1 <= settings.collections <= MOST_COLLECTIONS:
            raise InputError(
                f"--collections must be from 1 to {MOST_COLLECTIONS:,}, not {settings.collections}."
            )
        if settings.fixed_members or settings.unpooled:
            raise InputError("Generated and self-supervised tasks need pooled features and no ctm.")
        super().check(settings)

    def prepare(self) -> None:
        self.pictures = self.make()
        codes = self.pictures.codes_within[: len(self.training_pictures()) // IMAGES]
        self.batches = CollectionBatches(codes)
        self.validation = self.pictures.episodes["validation"]
        self.record["collections"] = len(codes)

    def make(self) -> Collections:
        made = generated(self.catalog.name, self.settings.collections)
        self.splits = made.splits
        return made

    @property
    def general(self) -> bool:
        """Whether the model will meet aspects unlike any in its validation tasks."""
        return self.catalog.name == "generated"

    def model_settings(self) -> dict[str, Any]:
        return super().model_settings() | {"hidden_size": 512, "embedding_dim": 96}

    def objective(self, model: AspectCTMModel) -> nn.Module:
        return CollectionObjective(self.settings.loss)

    def calibrate(self, model: AspectCTMModel, features: Tensor, tasks: Tasks) -> None:
        if self.settings.weight_free:
            add_weight_free_term(model, features, tasks, self.general)

    def training_pictures(self) -> np.ndarray:
        return self.pictures.splits["train"]

    def seen(self) -> np.ndarray:
        """The pictures for testing have seeds of their own, so none need be remembered."""
        return np.zeros(0, np.int64)


@dataclass(frozen=True)
class CollectionBatches:
    """An item is a whole small collection. `codes` is (collections, images, aspects)."""

    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    def collate(self, inputs: np.ndarray, numbers: list[int]) -> dict[str, Any]:
        ids = (np.array(numbers)[:, None] * IMAGES + np.arange(IMAGES)).ravel()
        return {
            "inputs": torch.from_numpy(inputs[ids]),
            "targets": torch.from_numpy(self.codes[numbers]),
        }


class CollectionObjective(nn.Module):
    """Every task that a small collection holds, under one mask for each of its aspects."""

    # So often two of the collection's other pictures join the examples, as in the support form.
    STRAY_SHARE = 0.3
    WRONG_CANDIDATES = 5

    def __init__(self, loss: Loss) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, model: AspectCTMModel, embeddings: Tensor, codes: Tensor) -> Tensor:
        count, device = len(codes), embeddings.device
        lines = torch.arange(ASPECTS * LINE).view(ASPECTS, LINE).expand(count, -1, -1)
        strays = torch.randint(ASPECTS * LINE, IMAGES, (count, ASPECTS, 2))
        with_strays = torch.rand(count, ASPECTS, 1) < self.STRAY_SHARE
        kept = with_strays | (torch.arange(LINE) < torch.randint(2, LINE + 2, (count, ASPECTS, 1)))
        present = torch.cat([kept, with_strays.expand(-1, -1, 2)], dim=2)
        ids = torch.cat([lines, strays], dim=2) + IMAGES * torch.arange(count)[:, None, None]
        examples = ids.masked_fill(~present, NONE).flatten(0, 1).to(device)
        parts = model.parts(embeddings).map(
            lambda part: part.unflatten(0, (count, IMAGES)).repeat_interleave(ASPECTS, dim=0)
        )
        distances = (
            model.read(embeddings, examples).mask.table(parts, parts).unflatten(0, (count, ASPECTS))
        )
        same = codes.mT[..., None] == codes.mT[:, :, None]
        in_line = torch.arange(IMAGES) // LINE == torch.arange(ASPECTS)[:, None]
        right = same & ~same.all(dim=1, keepdim=True) & ~in_line[..., None].to(device)
        if isinstance(self.loss, str):
            return all_pairs_loss(distances, right, ~same)
        asked = right.any(dim=3) & ~same.all(dim=3)
        answers = right[asked].float().multinomial(1)
        wrong = (~same)[asked].float().multinomial(self.WRONG_CANDIDATES, replacement=True)
        chosen = distances[asked].gather(1, torch.cat([answers, wrong], dim=1))
        return own_loss(self.loss, chosen, answers.new_zeros(len(chosen)))
