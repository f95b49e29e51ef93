"""A model as one ONNX file, from a picture of any size to its label, which runs without this package."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from aspect_fsl.data.outputs import staged_output
from aspect_fsl.hub.onnx_resizing import prepend_resizing
from aspect_fsl.hub.onnx_weights import quantise, stored_bytes
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.sorting import NO_VALUE

# The first with 16-bit integer weights, and with scales for blocks.
OPSET = 21
OUTPUTS = ("probabilities", "unusual", "vector", "position")
# The limit of Protocol Buffers.
MOST_BYTES = 2**31


def export_onnx(model: AspectCTMModel, file: Path, int8: bool = False) -> None:
    """Write a file that takes an `image`, uint8 (height, width, 3), and gives the model's `outputs`.

    Args:
        int8: Store the encoder's weights in 8 bits, and not in 16.
    """
    if Path(file).is_dir():
        raise InputError(f"{file} is a folder; name a file, such as {Path(file, 'model.onnx')}.")
    if model.dtype != torch.float32:
        raise InputError(f"The model is in {model.dtype}; load it in torch.float32 to export it.")
    metadata = {"labels": _labels(model), "image_size": model.config.image_size}
    # Staged first, so that a place that cannot be written is refused before the work.
    with staged_output(Path(file)) as new:
        exported = _exported(model)
        graph = exported.graph
        last = graph.outputs.pop().producer()
        encoder = takewhile(lambda node: node is not last, graph)
        # Beside a tower, a CNN is a tenth of the file, and in 8 bits would add a third to its error.
        layers = ["MatMul"] if model.tower else ["MatMul", "Conv"]
        quantise(graph, in_bytes={each for each in encoder if int8 and each.op_type in layers})
        if stored_bytes(graph) >= MOST_BYTES:
            raise InputError(
                "The model is over the 2 GB that one ONNX file holds; use 8-bit weights, or a smaller "
                "backbone."
            )
        prepend_resizing(graph, model.config)
        # torch notes where each operator came from, with the paths of this machine.
        ClearMetadataAndDocStringPass()(exported)
        exported.metadata_props.update({key: json.dumps(each) for key, each in metadata.items()})
        ir.save(exported, new, format="protobuf")


def _labels(model: AspectCTMModel) -> list[Any]:
    """As `predict` gives them, and so with None for "none of these"."""
    if not (model.taught and (sorting := (aspect := model.taught_aspect()).sorting)):
        return []
    pairs = zip(aspect.labels, sorting.values, strict=True)
    return [None if value == NO_VALUE else label for label, value in pairs]


class _OnePicture(nn.Module):
    """From its pixels to the outputs. The embedding comes last, to show where the encoder ends."""

    def __init__(self, model: AspectCTMModel) -> None:
        super().__init__()
        self.model, self.processor = model, model.image_processor()

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        embeddings = self.model.embed(self.processor.from_bytes(pixels))
        found = self.model.outputs(embeddings)
        return {name: found[name][0] for name in OUTPUTS if name in found} | {"encoded": embeddings}


@torch.no_grad()
def _exported(model: AspectCTMModel) -> ir.Model:
    net, size = _OnePicture(model).eval(), model.config.image_size
    pixels = torch.zeros(1, size, size, 6 if model.config.squeezed else 3, device=model.device)
    # This also fills the caches of the aspect's terms, which must not keep the exporter's fake tensors.
    names = list(net(pixels))
    try:
        with _silently():
            program = torch.onnx.export(
                net, (pixels,), output_names=names, opset_version=OPSET, dynamo=True, verbose=False
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:200]
        raise InputError(
            f"torch cannot write this model, with the backbone {model.config.backbone}, as ONNX "
            f"({cause}); upgrade torch and onnxscript, or choose another backbone."
        ) from error
    assert program is not None
    return program.model


@contextmanager
def _silently() -> Iterator[None]:
    """The exporter warns of its own internals, about which a user can do nothing."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
