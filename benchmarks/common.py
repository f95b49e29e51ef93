"""What the benchmark scripts share. Each prints one JSON object last, with accuracies in per cent."""

import json
import resource
import sys
import tempfile
import time
from dataclasses import replace
from statistics import mean

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.nn import functional as F

import aspect_fsl
from aspect_fsl.data.splits import split_images
from aspect_fsl.evaluation.held_out import held_out_tasks, unseen_images
from aspect_fsl.features.encoding import embed_features, encode

SEEDS = (0, 1, 2)
TOP = 10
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
    }
    return {name: 100 * share for name, share in shares.items()}


@torch.no_grad()
def search_precision(model, catalog, aspects=None, count=None):
    """The gallery is the test split less the query and the examples; a hit has the query's value."""
    gallery = catalog.subset(unseen_images(model, catalog))
    tasks, features = held_out_tasks(model, gallery, aspects), encode(model, gallery)
    if count:
        order = np.random.default_rng(0).permutation(tasks.num_episodes)
        tasks = tasks.episodes(order[: count // tasks.per_episode])
    embeddings = embed_features(model, features)
    parts = model.parts(embeddings)[None]
    plain = F.normalize(model.head.means(torch.from_numpy(features)))
    values = {name: torch.from_numpy(gallery.codes([name])[:, 0]) for name in set(tasks.aspect)}
    everything = torch.arange(len(gallery))[None]
    found = {
        key: {name: [] for name in values}
        for key in ("search", "search_context_free", "search_chance")
    }
    for query, examples, aspect in zip(
        torch.tensor(tasks.query), torch.tensor(tasks.examples), tasks.aspect, strict=True
    ):
        kept = ~torch.isin(everything[0], torch.cat([query[None], examples]))
        hits = (values[aspect] == values[aspect][query])[kept].float()
        told = model.read(embeddings, examples[None]).distances(parts[:, query[None]], parts)[0]
        for key, distances in {
            "search": told,
            "search_context_free": -plain @ plain[query],
        }.items():
            found[key][aspect].append(hits[distances[kept].topk(TOP, largest=False).indices].mean())
        found["search_chance"][aspect].append(hits.mean())
    means = {
        key: {name: 100 * float(np.mean(each)) for name, each in scores.items()}
        for key, scores in found.items()
    }
    by_aspect = {f"search_{name}": each for name, each in means["search"].items()}
    return {key: float(np.mean(list(each.values()))) for key, each in means.items()} | by_aspect


def averaged(runs):
    means = {name: round(mean(run[name] for run in runs), 2) for name in runs[0]}
    return means | {"accuracy_by_seed": [round(run["accuracy"], 2) for run in runs]}


def rounded(figures):
    if isinstance(figures, dict):
        return {name: rounded(each) for name, each in figures.items()}
    return round(figures, 2)


def markdown_table(header, rows):
    return "\n".join(
        f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows]
    )


def finish(result):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e6)
    print(json.dumps(result | {"peak_memory_gb": round(gigabytes, 2)}))
