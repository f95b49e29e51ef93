"""The thesis's tables and figures, from the reports of thesis.py."""

import re

import numpy as np
import torch
from common import markdown_table
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnnotationBbox, OffsetImage

from aspect_fsl.data.forms import auxiliary_of
from aspect_fsl.evaluation.figures import episode_figure
from aspect_fsl.features.encoding import embed_features, encode
from aspect_fsl.model.reading import from_examples

# Few-shot and pairwise accuracy from Tables 7.1 and 7.2 of Trinh (2022).
PUBLISHED = {
    "Baseline": (13.81, 33.14),
    "Tuplet loss + ResNet": (17.34, 33.99),
    "Triplet loss + ResNet": (20.33, 34.19),
    "Tuplet loss + VGG": (19.73, 33.75),
    "Triplet loss + VGG": (18.33, 34.45),
    "Tuplet loss + 4-layer CNN": (22.29, 33.92),
    "Triplet loss + 4-layer CNN": (21.12, 33.81),
}
TRAVERSALS = ("ctm", "deepset", "spread")
FEATURES = {
    "last map": {"pooling": "none"},
    "mean of the last stage": {"pooling": "mean", "stages": "last"},
    "mean of all stages": {"pooling": "mean"},
    "moments of all stages": {"pooling": "moments"},
}
OURS = ("deepset, defaults", "spread, defaults")


def run_folder(output, name):
    return output / re.sub(r"\W+", "-", name.lower())


def tables(reports, sizes):
    def percent(name, key):
        return f"{100 * reports[name][key]:.1f}" if reports.get(name) else "not measured"

    parts = []
    controls = reports["spread, defaults"]["controls"]
    for place, (measure, title) in enumerate(
        [("fsl", "7.1: few-shot"), ("pairwise", "7.2: pairwise")]
    ):
        key = f"{measure}_accuracy"
        rows = [
            [name, "", f"{100 * controls[each][key]:.1f}", *[""] * 5]
            for name, each in (("chance", "chance"), ("ResNet, no context", "context_free"))
        ]
        for name in (*PUBLISHED, *OURS):
            shares = (
                [f"{100 * each:.1f}" for each in reports[name][f"{measure}_episodes"]]
                if reports.get(name)
                else [""] * 4
            )
            flip = percent(name, "flip_accuracy") if reports.get(name) else ""
            rows.append(
                [name, PUBLISHED.get(name, ("", ""))[place], percent(name, key), *shares, flip]
            )
        header = ["", "published", "ours", "0 right", "1 right", "2 right", "3 right", "flip"]
        if place:
            header, rows = header[:-1], [row[:-1] for row in rows]
        parts += [f"### Table {title} accuracy, in %", markdown_table(header, rows)]
    rows = [
        [
            name,
            *(
                " / ".join(
                    percent(f"{each}, {name}", key) for key in ("fsl_accuracy", "flip_accuracy")
                )
                for each in TRAVERSALS
            ),
        ]
        for name in FEATURES
    ]
    parts += [
        "### Ablation: few-shot / flip accuracy, in %",
        markdown_table(["features", *TRAVERSALS], rows),
    ]
    rows = [[name, *(f"{each:.1f}" for each in scores.values())] for name, scores in sizes.items()]
    parts += [
        "### Other sizes: few-shot accuracy, in %",
        markdown_table(["", *next(iter(sizes.values()))], rows),
    ]
    return "\n\n".join(parts) + "\n"


def figures(reports, model, catalog, output):
    episode = catalog.episodes["test"].episodes(np.array([0]))
    episode_figure(model, catalog, episode).savefig(output / "figure-7.1.png")
    by_aspect(reports).savefig(output / "figure-7.2.png")
    aspect_spaces(model, catalog).savefig(output / "figure-4.2.png")


def by_aspect(reports):
    shown = {name: reports[name] for name in (*PUBLISHED, *OURS) if reports.get(name)}
    shown = {"ResNet, no context": reports["spread, defaults"]["controls"]["context_free"], **shown}
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    axes = figure.subplots()
    scores = {
        name: [100 * share for share in each["fsl_accuracy_by_aspect"].values()]
        for name, each in shown.items()
    }
    axes.grouped_bar(scores, tick_labels=list(shown["spread, defaults"]["fsl_accuracy_by_aspect"]))
    axes.axhline(100 / 6, color="black", linestyle=":", label="chance")
    axes.set(ylabel="few-shot accuracy, %", ylim=(0, 100))
    figure.legend(loc="outside right center", frameon=False)
    return figure


@torch.no_grad()
def aspect_spaces(model, catalog, count=60):
    """The same test images under each aspect's mask, along their two main axes there."""
    tasks = catalog.episodes["test"]
    shown = np.random.default_rng(0).choice(tasks.images(), count, replace=False)
    aspects = list(catalog.table.columns)
    figure = Figure(figsize=(12, 8), layout="constrained")
    panels = figure.subplots(2, 3).ravel()
    for axes, aspect in zip(panels, [None, *aspects], strict=True):
        examples = auxiliary_of(tasks)[tasks.aspect == aspect][:1].ravel()
        ids = np.concatenate([shown, examples])
        embeddings = embed_features(model, encode(model, catalog.subset(ids)))
        mask = from_examples(model, embeddings[count:]).mask
        points = mask.points(model.parts(embeddings[:count])[None])[0].cpu()
        left, lengths, _ = torch.linalg.svd(points - points.mean(dim=0), full_matrices=False)
        places = (left * lengths)[:, :2].numpy()
        for id, place in zip(shown, places, strict=True):
            picture = np.asarray(catalog.read(id))
            opaque = 255 * (picture.min(axis=2, keepdims=True) < 250).astype(np.uint8)
            axes.add_artist(
                AnnotationBbox(
                    OffsetImage(np.dstack([picture, opaque]), zoom=0.12), place, frameon=False
                )
            )
        axes.update_datalim(places)
        axes.margins(0.08)
        axes.autoscale_view()
        axes.set(
            xticks=[], yticks=[], title=f"examples differ in {aspect}" if aspect else "no examples"
        )
    return figure
