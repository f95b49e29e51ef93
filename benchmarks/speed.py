"""Our speed as a ratio to easyfsl's, or to a limit that nothing can pass, side by side in one run.

It needs `pip install --no-deps easyfsl`. Name some keys to run only those.
"""

import json
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import timm
import torch
from common import finish, rounded, write_photos
from easyfsl.datasets import EasySet, FeaturesDataset
from easyfsl.methods import PrototypicalNetworks
from easyfsl.samplers import TaskSampler
from easyfsl.utils import evaluate, predict_embeddings
from torch.utils.data import DataLoader, Sampler

from aspect_fsl import AspectCTMModel, build_index, train
from aspect_fsl.aspects.scan import scan
from aspect_fsl.data.classes import Classes
from aspect_fsl.data.folders import read_folder
from aspect_fsl.encoding.devices import autocast, keep_freed_memory
from aspect_fsl.encoding.features import encode
from aspect_fsl.evaluation.few_shot import episode_scores
from aspect_fsl.model.backbones import TimmStages
from aspect_fsl.model.default import light_model
from aspect_fsl.model.reading import from_examples
from aspect_fsl.ranking import nearest

BACKBONE = "resnet18.a1_in1k"
ROUNDS = 3
CPU = torch.device("cpu")


def rate(job):
    """`job` says how many things it did."""
    start = time.perf_counter()
    return job() / (time.perf_counter() - start)


def compared(ours, *theirs, rounds=ROUNDS):
    """The median rates over alternating rounds. The peer gets the best of its ways."""
    rates = [[rate(job) for job in (ours, *theirs)] for _ in range(rounds)]
    own, *others = map(median, zip(*rates, strict=True))
    return {"ours": own, "theirs": max(others)}


def bare_backbone():
    backbone = timm.create_model(BACKBONE, pretrained=True, num_classes=0)
    return backbone.eval().to(memory_format=torch.channels_last)


def ready(count, size):
    return torch.randn(count, 3, size, size).to(memory_format=torch.channels_last)


def episodes_vs_easyfsl(folder):
    """5-way 5-shot 15-query episodes a second, on 512 features of 100 classes with 100 images each."""
    labels = torch.arange(100).repeat_interleave(100)
    features = 0.25 * torch.randn(100, 512)[labels] + torch.randn(len(labels), 512)
    names, accuracies = list(map(str, range(100))), {}
    data = FeaturesDataset(labels.tolist(), features, names)

    def ours():
        classes = Classes(names, np.arange(len(labels)), np.full(100, 100))
        drawn = classes.episodes(20_000, 5, 20, np.random.default_rng(0))
        accuracies["our_accuracy"] = episode_scores(features, drawn, 5, "prototypes")[
            "fsl_accuracy"
        ]
        return len(drawn)

    def theirs():
        # easyfsl 1.5 passes an argument that torch's Sampler no longer takes.
        with patch.object(Sampler, "__init__", lambda *_, **__: None):
            tasks = TaskSampler(data, n_way=5, n_shot=5, n_query=15, n_tasks=3000)
        loader = DataLoader(data, batch_sampler=tasks, collate_fn=tasks.episodic_collate_fn)
        accuracies["their_accuracy"] = evaluate(
            PrototypicalNetworks(), loader, "cpu", use_tqdm=False
        )
        return len(tasks)

    return compared(ours, theirs) | {name: 100 * each for name, each in accuracies.items()}


def folder_vs_easyfsl(folder):
    """12-megapixel JPEGs a second. Ours is all of `build_index`: hashing, checking and saving too."""
    photos, count = folder / "photos", 120
    write_photos(photos, count, (4000, 3000))
    (folder / "set.json").write_text(
        json.dumps({"class_names": ["a"], "class_roots": [str(photos)]})
    )
    model, backbone = AspectCTMModel.from_backbone(BACKBONE), bare_backbone()

    def theirs():
        images = EasySet(folder / "set.json", image_size=224)
        loader = DataLoader(images, batch_size=16, num_workers=torch.get_num_threads())
        return len(predict_embeddings(loader, backbone))

    return compared(
        lambda: len(build_index(photos, tempfile.mkdtemp(dir=folder), model=model)), theirs
    )


def encode_vs_backbone(folder):
    """Images a second at 224 px. Ours reads, hashes, pools every stage and fills an empty cache."""
    write_photos(folder / "photos", 1500, (224, 224))
    model, backbone = AspectCTMModel.from_backbone(BACKBONE), bare_backbone()

    def ours():
        with patch.dict(os.environ, ASPECT_FSL_CACHE=tempfile.mkdtemp(dir=folder)):
            return len(encode(model, read_folder(folder / "photos")))

    def theirs(batch, precision):
        @torch.inference_mode()
        def job():
            with autocast(precision, CPU):
                return sum(len(backbone(batch)) for _ in range(256 // len(batch)))

        return job

    ways = [theirs(ready(size, 224), kind) for size in (8, 32) for kind in ("auto", "fp32")]
    return compared(ours, *ways)


def fine_tune_vs_backbone(folder):
    """Distinct images a second at 112 px, from one step's start to the next's, optimiser included."""
    write_photos(folder / "photos", 1500, (224, 224), table=True)
    steps, forward = [], TimmStages.forward

    def noting(self, pixels):
        if torch.is_grad_enabled():
            steps.append((time.perf_counter(), len(pixels)))
        return forward(self, pixels)

    with patch.object(TimmStages, "forward", noting):
        train(
            folder / "photos",
            output_dir=folder / "run",
            fine_tune=True,
            max_steps=60,
            eval_strategy="no",
        )
    times, sizes = zip(*steps[10:], strict=True)
    backbone, batch = bare_backbone(), ready(round(median(sizes)), 112)

    def theirs():
        for _ in range(15):
            backbone.zero_grad()
            with autocast("auto", CPU):
                backbone(batch).sum().backward()
        return 15 * len(batch)

    ours = sum(sizes[:-1]) / (times[-1] - times[0])
    return {"ours": ours, "theirs": median(rate(theirs) for _ in range(ROUNDS))}


def searches(model, rows, width):
    """Exact top 10s a second, each under new examples. The query has 100 near-duplicates."""
    gallery = torch.randn(rows, width)
    gallery[:: rows // 100] = gallery[0] + 1e-5 * torch.randn(100, width)

    def ours():
        for _ in range(5):
            aspect = from_examples(model, torch.randn(4, width))
            work = partial(aspect.distances, model.parts(gallery[:1])[None])
            found = nearest(scan(model, work, gallery.numpy()), 10)
            assert all(row % (rows // 100) == 0 for row in found)
        return 5

    return compared(ours, lambda: len([torch.mv(gallery, gallery[0]) for _ in range(5)]), rounds=9)


def search_vs_matvec(folder):
    model = AspectCTMModel.from_backbone(BACKBONE)
    return searches(model, 1_000_000, model.head.channels)


def default_search_vs_matvec(folder):
    model = light_model()
    return searches(model, 100_000, model.head.channels + sum(model.head.raw_distance.sizes))


ROWS = (
    *(episodes_vs_easyfsl, folder_vs_easyfsl, encode_vs_backbone, fine_tune_vs_backbone),
    *(search_vs_matvec, default_search_vs_matvec),
)

if __name__ == "__main__":
    torch.manual_seed(0)
    keep_freed_memory()  # The peers gain from it too.
    rates = {}
    for row in ROWS:
        if row.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with (
                tempfile.TemporaryDirectory() as folder,
                patch.dict(os.environ, ASPECT_FSL_CACHE=folder),
            ):
                rates[row.__name__] = row(Path(folder))
    ratios = {name: each["ours"] / each["theirs"] for name, each in rates.items()}
    finish(rounded(ratios | {"threads": torch.get_num_threads(), "per_second": rates}))
