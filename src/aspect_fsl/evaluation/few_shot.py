"""N-way K-shot accuracy on labelled images."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.classes import Classes
from aspect_fsl.data.listing import some
from aspect_fsl.encoding.features import embed_features, encode
from aspect_fsl.evaluation.classifiers import classifier_named
from aspect_fsl.evaluation.intervals import picture_interval
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

WAYS, QUERIES, EPISODES = 5, 15, 1000
VALUES_PER_BATCH = 2**19


@torch.no_grad()
def few_shot_report(
    model: AspectCTMModel,
    catalog: Catalog,
    label: str,
    *,
    ways: int | None = None,
    shots: int = 1,
    episodes: int = EPISODES,
    classifier: str = "prototypes",
    seed: int = 0,
    precision: str = "auto",
) -> dict[str, Any]:
    """Over all of `catalog`. Each class gives up to 15 queries an episode, as the smallest allows."""
    classifier_named(classifier)
    if (ways is not None and ways < 2) or shots < 1 or episodes < 2:
        raise InputError("A test needs at least 2 ways, 1 shot and 2 episodes.")
    every = Classes.of(catalog, label, np.arange(len(catalog)))
    classes = every.with_at_least(shots + 1)
    ways = ways or max(2, min(WAYS, len(classes)))
    purpose = f"A {ways}-way {shots}-shot test on the unseen images"
    if len(classes) < ways:
        every.require(ways, shots + 1, purpose)
    if small := sorted(set(every.names) - set(classes.names)):
        warnings.warn(
            f"{purpose} needs {shots + 1} in a class, so it leaves out {some(map(repr, small))}.",
            stacklevel=2,
        )
    queries = min(QUERIES, int(classes.counts.min()) - shots)
    features = encode(model, catalog.subset(classes.members), precision)
    rows = np.arange(len(features))
    points = model.plain_points(embed_features(model, features)).cpu()
    drawn = replace(classes, members=rows).episodes(
        episodes, ways, shots + queries, np.random.default_rng(seed)
    )
    return {
        "data": catalog.name,
        "label": label,
        "images": len(features),
        "classes": len(classes),
        **{"ways": ways, "shots": shots, "queries": queries, "episodes": episodes},
        "classifier": classifier,
        **episode_scores(points, drawn, shots, classifier),
        "controls": {
            "chance": {"fsl_accuracy": 1 / ways},
            "context_free": episode_scores(
                F.normalize(model.head.means(torch.from_numpy(features))), drawn, shots, classifier
            ),
        },
    }


def episode_scores(
    points: Tensor, episodes: np.ndarray, shots: int, classifier: str
) -> dict[str, Any]:
    """The mean accuracy and its 95% interval. Episodes are rows of `points`, (count, N, K + Q)."""
    right = torch.cat(list(_judged(points, torch.from_numpy(episodes), shots, classifier))).numpy()
    support, queries = (each.reshape(len(episodes), -1) for each in np.split(episodes, [shots], 2))
    return {
        "fsl_accuracy": float(right.mean()),
        "fsl_interval": picture_interval(right, support, queries),
    }


def _judged(points: Tensor, episodes: Tensor, shots: int, classifier: str) -> Iterator[Tensor]:
    ways, images = episodes.shape[1:]
    members = torch.eye(ways).repeat_interleave(shots, dim=0)
    truth = torch.eye(ways, dtype=torch.bool).repeat_interleave(images - shots, dim=0)
    for batch in episodes.split(max(1, VALUES_PER_BATCH // (ways * images * points.shape[1]))):
        support, queries = (
            torch.embedding(points, ids.flatten(1))
            for ids in (batch[..., :shots], batch[..., shots:])
        )
        logits = classifier_named(classifier)(support, members, queries, 1.0)
        # Strictly above every other class, so that a tie is wrong.
        yield logits[:, truth] > logits.masked_fill(truth, -torch.inf).amax(dim=2)
