"""Test a model beside its controls."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from aspect_fsl.data.bins import binned
from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.joining import TableFile
from aspect_fsl.data.tasks import Tasks
from aspect_fsl.data.votes import read_votes
from aspect_fsl.encoding.devices import placed_model
from aspect_fsl.encoding.features import embed_features, encode
from aspect_fsl.evaluation.agreement import agreement_report
from aspect_fsl.evaluation.few_shot import few_shot_report
from aspect_fsl.evaluation.held_out import held_out_tasks, unseen_images
from aspect_fsl.evaluation.intervals import picture_interval
from aspect_fsl.evaluation.scoring import (
    Distances,
    accuracies,
    calibration_error,
    judged,
    measure,
    measure_untrained,
    measure_without_context,
)
from aspect_fsl.evaluation.searching import search_report
from aspect_fsl.generator.collections import changed
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.sources import Data, open_checked, training_data, training_table


def evaluate_model(
    model: AspectCTMModel | str | os.PathLike[str],
    data: Data | None = None,
    *,
    config: str | None = None,
    aspects: Sequence[str] | None = None,
    num_examples: int | None = None,
    answers: str | os.PathLike[str] | None = None,
    label: str | None = None,
    ways: int | None = None,
    shots: int | None = None,
    episodes: int | None = None,
    classifier: str | None = None,
    seed: int = 0,
    encoding: str = "utf-8",
    skip_unreadable: bool = False,
    precision: str = "auto",
    device: str | None = None,
    table: str | os.PathLike[str] | None = None,
    file_column: str | None = None,
) -> dict[str, Any]:
    """Accuracies, from 0 to 1, on the unseen images of `data`, by default the training collection.

    With `label`, the default for a model trained on labels, it is an N-way K-shot test. With
    `answers` it is the agreement with people's choices. `config` picks the shapes' episodes. The
    result is what `aspect-fsl evaluate --json` prints; docs/evaluation.md lists its keys.
    """
    model = placed_model(model, device)
    source = TableFile.given(table, file_column)
    if data is None:
        data, source = training_data(model), source or training_table(model)
    catalog = open_checked(data, encoding, skip_unreadable, config, source)
    catalog = binned(catalog, (model.config.provenance or {}).get("bins", {}))
    if answers:
        if any((aspects, num_examples, label, ways, shots, episodes, classifier)):
            raise InputError(
                "--answers sets the questions itself; drop the flags that shape tasks."
            )
        return agreement_report(
            model, catalog, read_votes(Path(answers), catalog, encoding), precision
        )
    supervision = (model.config.provenance or {}).get("supervision")
    if catalog.table.empty and not catalog.episodes and supervision == "self":
        catalog = changed(catalog, {"test": unseen_images(model, catalog)}, seed=seed)
    if catalog.table.empty and supervision == "answers":
        raise InputError(
            f"{catalog.name} has no table to make tasks from; name the --answers to test on."
        )
    label = label or (None if aspects else (model.config.provenance or {}).get("label"))
    asked = {"ways": ways, "shots": shots, "episodes": episodes, "classifier": classifier}
    options: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    if label:
        if aspects or num_examples:
            raise InputError("--aspects and --num-examples do not apply to a test by --label.")
        unseen = catalog.subset(unseen_images(model, catalog))
        return few_shot_report(model, unseen, label, seed=seed, precision=precision, **options)
    if options:
        raise InputError(f"--{min(options)} is for an N-way K-shot test; name the --label column.")
    return report(
        model, catalog, held_out_tasks(model, catalog, aspects, num_examples, seed), precision
    )


def report(
    model: AspectCTMModel, catalog: Catalog, tasks: Tasks, precision: str = "auto"
) -> dict[str, Any]:
    used, tasks = tasks.compacted()
    is_drawn, catalog = bool(catalog.episodes), catalog.subset(used)
    # Copies of a picture are no further evidence. Stored episodes come with none.
    pictures = np.unique(used if is_drawn else catalog.copies, return_inverse=True)[1]
    features = encode(model, catalog, precision)
    embeddings = embed_features(model, features)
    told, misled = measure(model, embeddings, tasks), measure(model, embeddings, tasks.flipped())
    means = model.head.means(torch.from_numpy(features))
    plain = measure_without_context(means, tasks)
    untrained = [measure_untrained(means, each) for each in (tasks, tasks.flipped())]
    chance = {"fsl": 1 / tasks.candidates.shape[1], "pairwise": 1 / 3, "flip": 1 / 4}
    return {
        "data": catalog.name,
        "images": len(used),
        "tasks": len(tasks),
        "candidates": tasks.candidates.shape[1],
        "relaxed": float(tasks.relaxed.mean()),
        **_scores(tasks, pictures, told, misled),
        "calibration_error": calibration_error(told, tasks, model.config.temperature),
        "search": search_report(model, catalog, embeddings, means, tasks),
        "controls": {
            "chance": {f"{name}_accuracy": value for name, value in chance.items()},
            "context_free": _scores(tasks, pictures, plain, plain),
            "untrained": _scores(tasks, pictures, *untrained),
            "other_examples": _scores(tasks, pictures, misled, told),
        },
    }


def _scores(
    tasks: Tasks, pictures: np.ndarray, distances: Distances, flipped: Distances
) -> dict[str, Any]:
    """Each measure with its interval. Images with one number in `pictures` count as one."""
    # An episode's tasks share their triplet, so each episode is one trial.
    same, trials = tasks.renumbered(pictures), (tasks.num_episodes, -1)
    shared = np.column_stack([same.query, same.candidates, same.examples, same.other_examples])
    return accuracies(tasks, distances, flipped) | {
        f"{name}_interval": picture_interval(right.reshape(trials), shared.reshape(trials))
        for name, right in judged(tasks, distances, flipped).items()
    }
