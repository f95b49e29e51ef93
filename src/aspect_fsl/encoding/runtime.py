"""What runs a model's tower: torch, or on a CPU with many pictures, OpenVINO if that is faster."""

import os
import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.encoding.devices import autocast, most_workers
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.regions import WHOLE_BOX, Box, patch_shares

# Pictures times the tower's weights. Less is done by torch before OpenVINO has started.
LEAST_WORK = 5e9
# What is timed and chosen from, by the precision that was asked for. All but torch are OpenVINO's.
FORMS = {"auto": ["torch", "fp32", "bf16", "int8", "int8+bf16"], "fp32": ["torch", "fp32"]}


class Runtime:
    """From 8-bit pixels to the backbone's features. Those of torch and of OpenVINO can be mixed."""

    def __init__(self, model: AspectCTMModel, precision: str | None = None) -> None:
        """The default precision is `auto` for the default model, and fp32 for a trained one."""
        is_stock = model.config.squeezed and "results" not in (model.config.provenance or {})
        self.model, self.precision = model, precision or ("auto" if is_stock else "fp32")
        self.compiled: Callable[[Tensor, Tensor], Tensor] | None = None
        self.device, self._pictures = model.device, 0
        self._may_compile = (
            model.config.squeezed
            and model.config.views == 1
            and model.device.type == "cpu"
            and self.precision in FORMS
            and os.environ.get("ASPECT_FSL_RUNTIME") != "torch"
            and find_spec("openvino") is not None
        )

    @classmethod
    def of(cls, model: AspectCTMModel, precision: str | None = None) -> "Runtime":
        """The model's own, which stays with it for as long as it stays on one device."""
        own = model.runtimes.get(precision)
        if not (own and own.device == model.device):
            model.runtimes = {**model.runtimes, precision: (own := cls(model, precision))}
        return own

    def counted(self, pictures: int) -> int:
        """With all that it was asked for before. Many small calls pay for OpenVINO too."""
        self._pictures += pictures
        return self._pictures

    def expect(self, pictures: int, in_bulk: bool = True) -> None:
        """Start OpenVINO if so many pictures pay for that, unless torch is faster.

        Args:
            in_bulk: They come in batches side by side. Otherwise each gets all threads.
        """
        if not (self._may_compile and (tower := self.model.tower)):
            return
        if pictures * sum(each.numel() for each in tower.parameters()) >= LEAST_WORK:
            self._may_compile, size = False, self.model.config.image_size
            try:
                from aspect_fsl.encoding.openvino_tower import compiled

                jobs = most_workers() if in_bulk else 1
                in_torch = autocast(self.precision, self.model.device)(tower.pooled_within)
                self.compiled = compiled(tower.eval(), size, FORMS[self.precision], jobs, in_torch)
            except Exception as error:
                # Each of its front ends and plug-ins has its own exceptions.
                cause = str(error).strip().rpartition("\n")[2]
                warnings.warn(
                    f"OpenVINO cannot run the model ({cause}), so torch does, more slowly.",
                    stacklevel=2,
                )

    def __call__(self, pixels: Tensor, boxes: Sequence[Box] = ()) -> tuple[Tensor, Tensor]:
        """The features, and from the same pass the meaning of each box, (images, boxes, M)."""
        model, config = self.model, self.model.config
        pixel_values = model.image_processor().from_bytes(pixels.to(model.device))
        with autocast(self.precision, model.device):
            # Even with no box: in bf16, torch's own attention pooling copies its weights for each patch.
            if not (model.tower and (self.compiled or boxes or config.has_regions)):
                return model.extract(pixel_values), torch.zeros(len(pixels), 0, 0)
            shares = patch_shares([WHOLE_BOX, *boxes], config.image_size // model.tower.patch)
            pool = self.compiled or model.tower.pooled_within
            pooled = pool(model.tower_pixels(pixel_values), shares.to(model.device)).float()
            return model.extract(pixel_values, pooled[:, 0]), F.normalize(pooled[:, 1:], dim=2)
