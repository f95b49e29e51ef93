"""What the benchmark scripts share. Each prints one JSON object last, with accuracies in per cent.

With `--save` it also goes into results/, from where tables.py renders the manual's tables.
"""

import json
import os
import platform
import re
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import mean

import numpy as np
import pandas as pd
import torch
from PIL import Image

import aspect_fsl
from aspect_fsl.data.splits import split_images
from aspect_fsl.encoding.cache import cache_folder
from aspect_fsl.encoding.devices import resolve_precision

# The real data folder stays untouched, and no index of the user's is moved out of the cache.
os.environ["ASPECT_FSL_DATA"] = str(cache_folder())
SEEDS = (0, 1, 2)
SAVE = "--save" in sys.argv
sys.argv = [word for word in sys.argv if word != "--save"]
COMMIT = (
    SAVE and subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], text=True).strip()
)
# The column to hold out, and the aspects, of each collection that has a table.
COLLECTIONS = {
    "set-cards": ("session", ["number", "colour", "shading", "shape"]),
    "people-emoji": ("role", ["role", "gender", "skin_tone", "style"]),
    "omniglot-background": ("character", ["character", "drawer"]),
}


def train_and_test(data, **options):
    """The trained model, and its test figures beside their controls."""
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        model = aspect_fsl.train(data, output_dir=folder, **options)
    figures = from_report(model.config.provenance["results"])
    return model, figures | {"seconds": time.perf_counter() - start}


def write_photos(folder, count, size, table=False):
    """Distinct JPEGs of smooth colour with grain, which compress about as photographs do."""
    rng, (width, height) = np.random.default_rng(0), size
    folder.mkdir(parents=True)
    grain = rng.normal(0, 6, (height, width, 1)).astype(np.int16)
    for number in range(count):
        coarse = rng.integers(30, 225, (height // 32 + 2, width // 32 + 2, 3), np.uint8)
        smooth = np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR))
        Image.fromarray((smooth + grain).astype(np.uint8)).save(
            folder / f"{number}.jpg", quality=90
        )
    if table:
        columns = {name: rng.choice(list("abcdef"), count) for name in ("one", "two", "three")}
        names = [f"{number}.jpg" for number in range(count)]
        pd.DataFrame({"file_name": names} | columns).to_csv(folder / "metadata.csv", index=False)


def thinned(catalog, holdout, seed, share):
    """The catalog split as training would split it, with a random share of all but its test rows."""
    rng, splits = np.random.default_rng(seed), split_images(catalog, holdout, seed)
    kept = {
        name: ids if name == "test" else rng.choice(ids, round(share * len(ids)), replace=False)
        for name, ids in splits.items()
    }
    smaller = catalog.subset(np.concatenate(list(kept.values())))
    return replace(
        smaller, table=smaller.table.assign(split=[name for name, ids in kept.items() for _ in ids])
    )


def from_report(report):
    controls = report["controls"]
    shares = {
        "accuracy": report["fsl_accuracy"],
        "pairwise": report["pairwise_accuracy"],
        "flip": report["flip_accuracy"],
        "chance": controls["chance"]["fsl_accuracy"],
        "context_free": controls["context_free"]["fsl_accuracy"],
        "context_free_pairwise": controls["context_free"]["pairwise_accuracy"],
        "untrained": controls["untrained"]["fsl_accuracy"],
        "other_examples": controls["other_examples"]["fsl_accuracy"],
        **{f"aspect_{name}": each for name, each in report["fsl_accuracy_by_aspect"].items()},
        **(from_search(report["search"]) if report.get("search") else {}),
    }
    return {name: 100 * share for name, share in shares.items()}


def from_search(search):
    """A report's search scores, as means over the aspects and for each."""
    scores = list(search.values())
    shares = {
        "search": mean(each["precision_at_10"] for each in scores),
        "search_map": mean(each["map"] for each in scores),
        "search_plain": mean(each["plain"]["precision_at_10"] for each in scores),
        "search_context_free": mean(each["context_free"]["precision_at_10"] for each in scores),
        "search_chance": mean(each["chance"] for each in scores),
    }
    return shares | {f"search_{name}": each["precision_at_10"] for name, each in search.items()}


def averaged(runs):
    means = {name: round(mean(run[name] for run in runs), 2) for name in runs[0]}
    return means | {"accuracy_by_seed": [round(run["accuracy"], 2) for run in runs]}


def timed(work, *args, **options):
    """Its result, and the seconds that it took."""
    start = time.perf_counter()
    found = work(*args, **options)
    return found, time.perf_counter() - start


def rounded(figures, digits=3):
    if isinstance(figures, dict):
        return {name: rounded(each, digits) for name, each in figures.items()}
    return np.round(figures, digits).tolist()


def finish(result, seeds=(0,), name=None):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e6)
    result = result | {"peak_memory_gb": round(gigabytes, 2)}
    if SAVE:
        run = {
            "commit": COMMIT,
            "cpu": cpu_name(),
            "threads": torch.get_num_threads(),
            "seeds": list(seeds),
        }
        file = Path(__file__).with_name("results") / f"{name or Path(sys.argv[0]).stem}.json"
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(run | {"figures": result}, indent=1) + "\n")
    print(json.dumps(result))


def cpu_name():
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    bf16 = resolve_precision("auto", torch.device("cpu")) == "bf16"
    return f"{found[1] if found else platform.processor()}, {'with' if bf16 else 'no'} bf16"
