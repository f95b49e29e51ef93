"""All of indexing beside transformers, and the runtimes beside each other.

It needs `pip install onnx onnx-ir onnxruntime`. Rounds alternate, and rates are their medians.
CPUs with and without bf16 each keep a result of their own.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import finish, rounded
from PIL import Image
from torch.nn import functional as F
from transformers import AutoImageProcessor, SiglipVisionModel, pipeline

from aspect_fsl import build_index, default_model
from aspect_fsl.encoding import openvino_tower
from aspect_fsl.encoding.devices import resolve_precision
from aspect_fsl.evaluation.stock import Stock
from aspect_fsl.model.bundled import REVISION, TOWER
from aspect_fsl.model.fetching import fetch
from aspect_fsl.regions import WHOLE_BOX, WINDOW_BOXES, patch_shares
from aspect_fsl.stores import store_at

PHOTOS, FOR_PEERS, BATCH, ROUNDS = 160, 24, 8, 3
HAS_BF16 = resolve_precision("auto", torch.device("cpu")) == "bf16"


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def medians(jobs, rounds=ROUNDS):
    times = [list(map(seconds, jobs.values())) for _ in range(rounds)]
    return dict(zip(jobs, np.median(times, axis=0), strict=True))


def as_a_command(photos, output):
    """From an empty cache, so with loading and converting. A fresh process starts it, to measure its peak."""
    code = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    code += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    words = [sys.executable, "-m", "aspect_fsl_cli", "index", photos, "--output", output]
    own, start = os.environ | {"ASPECT_FSL_CACHE": f"{output}-cache"}, time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", code, *words], env=own)
    return {"seconds": time.perf_counter() - start, "peak_gb": int(printed.split()[-1]) / 1e6}


def beside_transformers(model, photos, files):
    """Pictures a second from files, with every model loaded. Ours starts its runtime in each round."""
    snapshot = Path(fetch(TOWER, "preprocessor_config.json", REVISION)).parent
    processor, some = AutoImageProcessor.from_pretrained(snapshot), files[:FOR_PEERS]
    kinds = [torch.float32] + [torch.bfloat16] * HAS_BF16
    towers = [SiglipVisionModel.from_pretrained(snapshot, dtype=each) for each in kinds]
    piped = pipeline(
        "image-feature-extraction", model=towers[0], image_processor=processor, pool=True
    )

    def in_batches(tower):
        for start in range(0, len(some), BATCH):
            images = [Image.open(each).convert("RGB") for each in some[start : start + BATCH]]
            tower(processor(images, return_tensors="pt").pixel_values.to(tower.dtype))

    jobs = {"ours": lambda: build_index(photos, tempfile.mkdtemp(dir=photos.parent), model=model)}
    jobs["pipeline"] = lambda: piped(list(map(str, some)))
    found = medians(jobs | {str(each.dtype): partial(in_batches, each) for each in towers})
    ours, one_by_one = len(files) / found.pop("ours"), len(some) / found.pop("pipeline")
    return {"ours": ours, "pipeline": one_by_one, "batches": len(some) / min(found.values())}


def onnx_sessions(tower, inputs, folder):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    onnxruntime.disable_telemetry_events()
    files, names = [str(folder / f"{each}.onnx") for each in ("fp32", "int8")], ["pixels", "shares"]
    traced = openvino_tower.Traced(tower).eval()
    torch.onnx.export(traced, inputs, files[0], input_names=names, dynamo=False)
    (
        blockwise := MatMulNBitsQuantizer(files[0], bits=8, block_size=128, accuracy_level=4)
    ).process()
    blockwise.model.save_model_to_file(files[1], True)
    (options := onnxruntime.SessionOptions()).intra_op_num_threads = torch.get_num_threads()

    def run(session, *given):
        return torch.from_numpy(
            session.run(None, dict(zip(names, map(np.asarray, given), strict=True)))[0]
        )

    return {
        f"ONNX Runtime, {Path(file).stem}": partial(
            run, onnxruntime.InferenceSession(file, options)
        )
        for file in files
    }


def runtimes(model, files, folder):
    """The tower alone, with its regions, on a ready batch."""
    pixels = model.tower_pixels(model.image_processor()(files[:BATCH]).pixel_values).contiguous()
    inputs, tower = (pixels, patch_shares([WHOLE_BOX, *WINDOW_BOXES], 14)), model.tower
    nets = {"torch, fp32": tower.pooled_within}
    if HAS_BF16:
        nets["torch, bf16"] = torch.autocast("cpu", torch.bfloat16)(tower.pooled_within)
    forms = [form for form in openvino_tower.FORMS if HAS_BF16 or "bf16" not in form]
    for form, graph in openvino_tower.graphs_of(tower, inputs, forms).items():
        nets[f"OpenVINO, {form}"] = openvino_tower.Compiled(graph, form)
    nets |= onnx_sessions(tower, inputs, folder)
    outputs = {name: net(*inputs).float() for name, net in nets.items()}
    return {
        name: {
            "per_second": BATCH / each,
            "cosine": F.cosine_similarity(outputs[name], outputs["torch, fp32"], dim=2)
            .mean()
            .item(),
        }
        for name, each in medians(
            {name: partial(net, *inputs) for name, net in nets.items()}
        ).items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    originals = sorted((parser.parse_args().data / "coco/images").iterdir())[:PHOTOS]
    with tempfile.TemporaryDirectory() as work, torch.no_grad():
        (photos := Path(work, "photos")).mkdir()
        files, path = [Path(shutil.copy(each, photos)) for each in originals], Path(work, "index")
        figures = {"command": as_a_command(photos, path)}
        (form,) = {each.stem for each in Path(f"{path}-cache").glob("runtimes/*/*")} - {"expected"}
        stock = Stock(TOWER, REVISION).pictures(files)
        os.environ["ASPECT_FSL_CACHE"] = f"{path}-cache"
        with store_at(path).view() as view:
            meanings = view.embeddings(view.select())[:, -stock.shape[1] :]
        sizes = {each: each.stat().st_size for each in path.rglob("*") if each.is_file()}
        fixed = sum(size for each, size in sizes.items() if each.parent != path)
        model = default_model().eval()
        figures |= {
            "photos": PHOTOS,
            "cosine": (meanings * stock).sum(axis=1).mean(),
            "kb_per_picture": (sum(sizes.values()) - fixed) / PHOTOS / 1e3,
            "model_mb": fixed / 1e6,
            "per_second": beside_transformers(model, photos, files),
            "runtimes": runtimes(model, files, Path(work)),
        }
    finish(rounded(figures, 5) | {"form": form}, name="indexing_bf16" if HAS_BF16 else None)
