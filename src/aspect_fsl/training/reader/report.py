"""How well a reader searches a collection by examples, groups and marks."""

from typing import Any

import numpy as np
import torch

from aspect_fsl.data.tasks import NONE
from aspect_fsl.evaluation.summary import Table
from aspect_fsl.model.aspect import Aspect
from aspect_fsl.model.evidence import Way
from aspect_fsl.model.marks import Corrected, FromLikes
from aspect_fsl.ranking import ranking_scores
from aspect_fsl.training.reader.galleries import Gallery, padded

TASKS = 60


@torch.no_grad()
def search_scores(gallery: Gallery) -> dict[str, dict[str, float]]:
    """By way, the MAP of `chance`, of `plain` similarity and of `ours`. The tasks are always the same."""
    rng, found = np.random.default_rng(0), {}
    for way in (Way.EXAMPLES, Way.GROUPS, Way.MARKS):
        scores = [
            _task(gallery, way, each % gallery.columns.shape[1], rng) for each in range(TASKS)
        ]
        means = np.mean([each for each in scores if each[0]] or [[0] * 3], axis=0).tolist()
        found[way.name.lower()] = dict(zip(("chance", "plain", "ours"), means, strict=True))
    return found


def _task(gallery: Gallery, way: Way, column: int, rng: np.random.Generator) -> list[float]:
    (values, others), fits = gallery.column(column), gallery.fits
    reader, sample = fits.basis.reader, fits.basis.sample[None]
    groups = gallery.shown(way, values, others, rng)
    rest = np.setdiff1d(np.flatnonzero(values != NONE), np.concatenate(groups))
    query = int(groups[0][0] if way == Way.MARKS else rng.choice(rest))
    places, members = (each.to(reader.device) for each in padded([groups]))
    evidence = reader.evidence(shown := sample[:, places[0]], members, way, fits)
    aspect = evidence.aspect(weights := reader.weigh(evidence))
    if way == Way.MARKS:
        aspect = Aspect.of(FromLikes.of(aspect, shown[0, : len(groups[0])]))
        distances = aspect.distances(sample[:, [query]], sample)[0]
        aspect = Aspect.of(Corrected.of(aspect, distances[places[0]], distances, evidence, weights))
    rest = rest[rest != query]
    right, both = (
        values[rest] == values[query],
        (gallery.plain[query], aspect.distances(sample[:, [query]], sample)[0]),
    )
    return [
        right.mean(),
        *(ranking_scores(right[e.cpu().numpy()[rest].argsort()])[1] for e in both),
    ]


def reader_table(report: dict[str, Any]) -> Table:
    keys = {
        "chance": "chance",
        "plain": "plain similarity",
        "start": "at the start",
        "left_out": "trained without it",
        "trained": "trained on all",
    }
    rows = [
        [name, way, *(f"{100 * scores[key]:.1f}" if key in scores else "" for key in keys)]
        for name, ways in report["collections"].items()
        for way, scores in ways.items()
    ]
    return Table("Search, MAP in %", ["collection", "by", *keys.values()], rows)
