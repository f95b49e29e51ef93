"""A vision tower in OpenVINO: converted once, into the cache, in the form that this CPU runs fastest."""

import platform
import sys
import time
import timeit
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load, save_file
from torch import Tensor, nn
from torch.nn import functional as F

from aspect_fsl.encoding.cache import cache_folder
from aspect_fsl.encoding.identity import weights_digest
from aspect_fsl.model.text_tower import cpu_has_bf16
from aspect_fsl.model.towers import VisionTower, quietly
from aspect_fsl.storage import staged

# OpenVINO reports its import and each conversion to its makers, unless it cannot import this.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
import openvino as ov  # noqa: E402
from openvino import opset13 as ops  # noqa: E402

FORMS: dict[str, dict[str, Any]] = {
    "fp32": {"INFERENCE_PRECISION_HINT": "f32"},
    "bf16": {"INFERENCE_PRECISION_HINT": "bf16"},
    # Activations get a scale for each group as they come. Fixed scales would spoil the vectors.
    "int8": {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 128},
    "int8+bf16": {"INFERENCE_PRECISION_HINT": "bf16", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 128},
}
# With torch's fp32, on the probe pictures.
LEAST_COSINE = 0.995
# A form that loses precision must be so much faster, which is also more than a timing's noise.
LEAST_GAIN = 1.2
# Larger batches are slower, since they leave the CPU's cache.
BATCH, TIMINGS = 4, 3
EXPECTED = "expected.safetensors"
# As a form, and as the file that says it was the fastest.
TORCH = "torch"
Pooling = Callable[[Tensor, Tensor], Tensor]


class Compiled:
    """As `VisionTower.pooled_within`. Threads may share it, and so many `jobs` run at once."""

    def __init__(self, graph: ov.Model, form: str, jobs: int = 1) -> None:
        threads = {
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "NUM_STREAMS": jobs,
            "ENABLE_CPU_PINNING": False,
        }
        self.form, self._net = form, ov.Core().compile_model(graph, "CPU", FORMS[form] | threads)

    def __call__(self, pixels: Tensor, shares: Tensor) -> Tensor:
        request, found = self._net.create_infer_request(), []
        for batch in pixels.split(BATCH):
            inputs = [each.float().contiguous().numpy() for each in (batch, shares)]
            found.append(torch.from_numpy(request.infer(inputs[: len(self._net.inputs)], True)[0]))
        return torch.cat(found)


class Traced(nn.Module):
    def __init__(self, tower: VisionTower) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, pixels: Tensor, shares: Tensor) -> Tensor:
        return self.tower.pooled_within(pixels, shares)


@torch.no_grad()
def compiled(
    tower: VisionTower, size: int, forms: list[str], jobs: int, in_torch: Pooling
) -> Compiled | None:
    """The fastest form, or None if that is `in_torch`.

    It is checked against what torch gave at every start, so a damaged one is converted again.
    """
    inputs = _probes(size), torch.ones(2, (size // tower.patch) ** 2)

    def is_true(net: Compiled, expected: Tensor) -> bool:
        found = net(inputs[0][:1], inputs[1])
        return bool(F.cosine_similarity(found, expected, dim=2).mean() >= LEAST_COSINE)

    cpu = [
        ov.Core().get_property("CPU", each)
        for each in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    ]
    has_bf16 = "BF16" in cpu[1] and cpu_has_bf16()
    forms = [form for form in forms if has_bf16 or "bf16" not in form]
    settings = [size, forms, cpu, platform.machine(), ov.__version__]
    folder = cache_folder() / "runtimes" / weights_digest(tower.state_dict(), settings)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if (folder / TORCH).exists():
            return None
        for file in folder.glob("*.xml"):
            with suppress(RuntimeError, OSError, SafetensorError):
                expected = load((folder / EXPECTED).read_bytes())["probe"]
                if is_true(net := _loaded(file, jobs), expected):
                    return net
        print("Fitting the model to this CPU, once.", file=sys.stderr)
        expected = tower.pooled_within(inputs[0][:1], inputs[1])
        seconds, graphs = {}, graphs_of(tower, inputs, [e for e in forms if e != TORCH])
        for form, graph in graphs.items():
            # A CPU may lack the kernels for one form, and run the others.
            with suppress(RuntimeError):
                if is_true(net := Compiled(graph, form), expected):
                    seconds[form] = _timed(net, inputs)
                del net
        if not seconds:
            raise RuntimeError("no form of it gives torch's vectors")
        seconds |= {TORCH: _timed(in_torch, inputs)} if TORCH in forms else {}
        best = min(seconds, key=lambda e: seconds[e] * (1 if e in ("fp32", TORCH) else LEAST_GAIN))
        with staged(folder, durable=False) as new:
            if best == TORCH:
                new.mkdir()
                (new / TORCH).touch()
                return None
            ov.save_model(graphs[best], new / f"{best}.xml", compress_to_fp16=False)
            save_file({"probe": expected.contiguous()}, new / EXPECTED)
        del graphs, graph
        return _loaded(folder / f"{best}.xml", jobs)


def _loaded(file: Path, jobs: int) -> Compiled:
    return Compiled(ov.Core().read_model(file), file.stem, jobs)


def _probes(size: int) -> Tensor:
    noise = torch.randn(BATCH, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    return F.interpolate(noise, size, mode="bicubic").tanh()


def _timed(net: Pooling, inputs: tuple[Tensor, Tensor]) -> float:
    """By the CPU's time, which other programs on a busy machine disturb less than the clock's."""
    return min(
        timeit.repeat(lambda: net(*inputs), timer=time.process_time, repeat=TIMINGS, number=1)
    )


def graphs_of(
    tower: VisionTower, inputs: tuple[Tensor, Tensor], forms: list[str]
) -> dict[str, ov.Model]:
    example = tuple(each[:2] for each in inputs)
    with warnings.catch_warnings(action="ignore"), quietly():
        shapes = [[-1, *each.shape[1:]] for each in inputs]
        graph = ov.convert_model(Traced(tower).eval(), example_input=example, input=shapes)
    small = cache(lambda: _with_byte_weights(graph.clone()))
    return {form: small() if "int8" in form else graph for form in forms}


def _with_byte_weights(graph: ov.Model) -> ov.Model:
    """Each output of a linear layer gets a scale and a zero of its own.

    NNCF does the same, but would bring a dozen packages with it.
    """
    for product in graph.get_ordered_ops():
        if product.get_type_name() != "MatMul" or not product.get_transpose_b():
            continue
        if (weights := product.input_value(1).get_node()).get_type_name() == "Constant":
            low, high = (
                end(weights.data, -1, keepdims=True, initial=0) for end in (np.min, np.max)
            )
            scales = (high - low) / 255 + 1e-12
            zeros = np.round(-low / scales)
            codes = (np.round(weights.data / scales) + zeros).clip(0, 255)
            stored = (
                ops.convert(ops.constant(each.astype("u1")), "f32") for each in (codes, zeros)
            )
            restored = ops.multiply(ops.subtract(*stored), ops.constant(scales))
            product.input(1).replace_source_output(restored.output(0))
    return graph
