"""Accuracy with other numbers of candidates and examples (Trinh 2022, chapter 8)."""

from dataclasses import replace

import numpy as np
import torch

from aspect_fsl.data.forms import auxiliary_of
from aspect_fsl.encoding.features import embed_features, encode
from aspect_fsl.evaluation.scoring import accuracies, measure, measure_without_context


def variants(catalog):
    """The stored test triplets with more or fewer other images. The answer comes first; a tie is wrong."""
    rng, tasks = np.random.default_rng(0), catalog.episodes["test"]
    auxiliary = auxiliary_of(tasks)
    pair = np.column_stack([tasks.candidate(tasks.answer), tasks.candidate(tasks.negative)])
    base = replace(tasks, answer=np.zeros_like(tasks.answer), negative=np.ones_like(tasks.answer))
    names = list(catalog.table.columns)
    codes = catalog.codes(names)
    column = np.array([names.index(each) for each in tasks.aspect])[:, None]
    drawn = rng.choice(tasks.images(), (len(tasks), 100))
    same = codes[drawn, column] == codes[tasks.query[:, None], column]
    wrong = np.take_along_axis(drawn, same.argsort(axis=1, kind="stable"), axis=1)
    for count in (2, 3, 4):
        members = np.hstack([pair, auxiliary[:, :count]])
        yield (
            f"{2 + count} candidates, support form",
            replace(base, candidates=members, examples=members),
        )
    for candidates, examples in [(2, 2), (2, 3), (2, 4), (6, 4), (20, 2), (20, 4), (50, 4)]:
        members = np.hstack([pair, wrong[:, : candidates - 2]])
        yield (
            f"{candidates} candidates, {examples} examples",
            replace(base, candidates=members, examples=auxiliary[:, :examples]),
        )


def other_sizes(models, catalog):
    features = {name: encode(model, catalog) for name, model in models.items()}
    embeddings = {name: embed_features(model, features[name]) for name, model in models.items()}
    means, rows = models["spread"].head.means(torch.from_numpy(features["spread"])), {}
    for title, tasks in variants(catalog):
        distances = {"context-free": measure_without_context(means, tasks)}
        distances |= {
            name: measure(model, embeddings[name], tasks) for name, model in models.items()
        }
        scores = {
            name: 100 * accuracies(tasks, each)["fsl_accuracy"] for name, each in distances.items()
        }
        rows[title] = {"chance": 100 / tasks.candidates.shape[1], **scores}
    return rows
