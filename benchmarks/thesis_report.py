"""The thesis's figures, from the reports of thesis.py."""

import re

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from thesis_tables import ADDED, OURS, PUBLISHED

from aspect_fsl.data.forms import auxiliary_of
from aspect_fsl.encoding.features import embed_features, encode
from aspect_fsl.evaluation.figures import episode_figure
from aspect_fsl.model.reading import from_examples


def run_folder(output, name):
    return output / re.sub(r"\W+", "-", name.lower())


def figures(reports, model, catalog, output):
    episode = catalog.episodes["test"].episodes(np.array([0]))
    episode_figure(model, catalog, episode).savefig(output / "figure-7.1.png")
    by_aspect(reports).savefig(output / "figure-7.2.png")
    aspect_spaces(model, catalog).savefig(output / "figure-4.2.png")


def by_aspect(reports):
    shown = {name: reports[name] for name in (*PUBLISHED, *ADDED, *OURS) if reports.get(name)}
    shown = {"ResNet, no context": reports["spread, defaults"]["controls"]["context_free"], **shown}
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    axes = figure.subplots()
    scores = {
        name: [100 * share for share in each["fsl_accuracy_by_aspect"].values()]
        for name, each in shown.items()
    }
    axes.set_prop_cycle(color=colormaps["Paired"].colors)
    aspects, width = list(shown["spread, defaults"]["fsl_accuracy_by_aspect"]), 0.85 / len(scores)
    for place, (name, heights) in enumerate(scores.items()):
        middles = np.arange(len(aspects)) + width * (place - (len(scores) - 1) / 2)
        axes.bar(middles, heights, width, label=name)
    axes.set_xticks(range(len(aspects)), aspects)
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
