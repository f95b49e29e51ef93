"""What a newcomer pays, beside stock SigLIP: the download, the disk, a first index and a first search.

Each side gets a new environment and empty caches, in a temporary folder that needs 20 GB. Ours is
the last commit. On a busy machine set OMP_NUM_THREADS=1, or torch's waiting threads count against stock.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import finish, rounded
from tabulating import ROOT

from aspect_fsl.model.bundled import TOWER

PHOTOS, ROUNDS, WORDS = 100, 3, "an umbrella"
REQUIREMENTS = {
    "ours": [f"git+{ROOT.as_uri()}"],
    "stock": ["transformers", "torch", "torchvision", "pillow"],
}
# A child starts with its parent's peak, so a small process stands between.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_maxrss, used.ru_utime + used.ru_stime)
"""
STOCK = f"""
import pathlib, sys, torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

torch.set_grad_enabled(False)
model, processor = AutoModel.from_pretrained("{TOWER}"), AutoProcessor.from_pretrained("{TOWER}")
if sys.argv[1] == "index":
    files, vectors = sorted(pathlib.Path(sys.argv[2]).iterdir()), []
    for start in range(0, len(files), 8):
        images = [Image.open(each).convert("RGB") for each in files[start : start + 8]]
        inputs = processor(images=images, return_tensors="pt")
        vectors.append(model.get_image_features(**inputs).pooler_output)
    torch.save(torch.nn.functional.normalize(torch.cat(vectors)), sys.argv[4])
else:
    inputs = processor(text=sys.argv[4:], padding="max_length", max_length=64, return_tensors="pt")
    print((torch.load(sys.argv[2]) @ model.get_text_features(**inputs).pooler_output[0]).topk(10))
"""


def gigabytes(folder):
    files = (each for each in folder.rglob("*") if each.is_file() and not each.is_symlink())
    return sum(each.stat().st_size for each in files) / 1e9


def install(requirements, folder):
    """The wheels are fetched first, so that the time is not the network's."""
    wheels, venv = folder / "wheels", folder / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    pip = [venv / "bin/pip", "--quiet", "--no-cache-dir"]
    subprocess.run([*pip, "wheel", "--wheel-dir", wheels, *requirements], check=True)
    files, start = sorted(wheels.iterdir()), time.perf_counter()
    subprocess.run([*pip, "install", "--no-index", "--no-deps", *files], check=True)
    seconds, download = time.perf_counter() - start, gigabytes(wheels)
    shutil.rmtree(wheels)
    versions = dict(each.name.split("-")[:2] for each in files)
    figures = {"download_gb": download, "disk_gb": gigabytes(venv), "seconds": seconds}
    return rounded(figures) | {"packages": len(files), "torch": versions["torch"]}


def command(side, folder, *words):
    program = ["aspect-fsl"] if side == "ours" else ["python", "-c", STOCK]
    caches = {"HF_HUB_CACHE": f"{folder}/hub", "ASPECT_FSL_CACHE": f"{folder}/run/cache"}
    start = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-c", PEAK, folder / "venv/bin" / program[0], *program[1:], *words],
        env=os.environ | caches,
    )
    seconds, (peak, cpu) = time.perf_counter() - start, map(float, printed.split())
    return {"seconds": seconds, "cpu_seconds": cpu, "peak_gb": peak / 1e6}


def first_use(side, folder, photos):
    """Nothing but the downloaded model is left from an earlier use."""
    shutil.rmtree(run := folder / "run", ignore_errors=True)
    run.mkdir()
    return {
        "index": command(side, folder, "index", photos, "--output", run / "index"),
        "search": command(side, folder, "search", run / "index", "--text", WORDS),
    }


def copied(files, folder):
    folder.mkdir()
    for each in files:
        shutil.copy(each, folder)
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    parser.add_argument(
        "--cpu-torch", help="a CPU-only torch that pip can find, as torch==2.13.0+cpu; not run"
    )
    given = parser.parse_args()
    originals, figures = sorted((given.data / "coco/images").iterdir())[:PHOTOS], {}
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        few, photos = copied(originals[:10], work / "few"), copied(originals, work / "photos")
        for side, requirements in REQUIREMENTS.items():
            own = figures[side] = {}
            if given.cpu_torch:
                own["cpu_only"] = install([*requirements, given.cpu_torch], work / "cpu")
                shutil.rmtree(work / "cpu")
            own["default"] = install(requirements, work / side)
            first_use(side, work / side, few)
            own["model_gb"] = rounded(gigabytes(work / side / "hub"))
            print(side, own, file=sys.stderr)
        rounds = [
            {side: first_use(side, work / side, photos) for side in figures} for _ in range(ROUNDS)
        ]
        for side, own in figures.items():
            own["cache_gb"] = rounded(gigabytes(work / side / "run/cache"))
            for job in ("index", "search"):
                runs = [each[side][job] for each in rounds]
                own[job] = rounded({key: [each[key] for each in runs] for key in runs[0]})
    finish(figures | {"photos": PHOTOS})
