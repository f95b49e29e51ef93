"""How well each way of searching an index does on a labelled collection, beside the simple methods."""

import os
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import stats
from tqdm.auto import tqdm

from aspect_fsl.data.joining import TableFile
from aspect_fsl.evaluation.few_labels import FEW_LABELS, few_label_scores, few_label_table
from aspect_fsl.evaluation.stock import Stock
from aspect_fsl.evaluation.summary import Table
from aspect_fsl.evaluation.trials import WAYS, WAYS_OF_OBJECTS, Tested, Trial, Trials
from aspect_fsl.evaluation.truth import read_truths
from aspect_fsl.model.bundled import REVISION, TOWER
from aspect_fsl.model.errors import InputError, check_names
from aspect_fsl.search.collection import Collection

QUERIES = 100


def evaluate_index(
    index: str | os.PathLike[str],
    table: str | os.PathLike[str] | None,
    *,
    aspects: Sequence[str] | None = None,
    by: Sequence[str] | None = None,
    holdout: str | None = None,
    queries: int = QUERIES,
    seed: int = 0,
    file_column: str | None = None,
    encoding: str = "utf-8",
    device: str | None = None,
) -> dict[str, Any]:
    """For each column, the scores of each way. docs/evaluation.md explains them. It changes nothing."""
    if not (source := TableFile.given(table, file_column)):
        raise InputError("An index is tested against labels; give them with --table.")
    with Collection.at(index, device).now() as now:
        names, truths = read_truths(now.view, source, encoding, aspects, holdout)
        ways = WAYS_OF_OBJECTS if "corners" in truths[0].rows else (*WAYS, FEW_LABELS)
        check_names(by or (), ways, "way of searching by this table")
        config = now.reader.config
        tower = config.tower if config.knows_words else {"name": TOWER, "revision": REVISION}
        tested = Tested(now, names, Stock(tower["name"], tower["revision"]))
        found: dict[str, dict[str, Any]] = {truth.name: {} for truth in truths}
        few: dict[str, dict[str, Any]] = {}
        jobs = [(Trials(tested, each, queries, seed), way) for each in truths for way in by or ways]
        for trials, way in tqdm(jobs, desc="Searching", delay=2):
            # What a search warns of, the scores show.
            with warnings.catch_warnings(action="ignore"):
                if way == FEW_LABELS:
                    few[trials.truth.name] = few_label_scores(trials)
                elif scores := summary(getattr(trials, way)()):
                    found[trials.truth.name][way] = scores
    return {"pictures": len(names), "stock": tower["name"], "columns": found, "few_labels": few}


def summary(trials: Iterable[Trial]) -> dict[str, Any] | None:
    """A query with no right hit is passed over."""
    scores, chance = [], []
    for trial in trials:
        if (right := trial.right[trial.counts]).any():
            methods = list(trial.distances)
            scores.append(list(map(trial.scores, methods)))
            chance.append(right.mean())
    if not scores:
        return None
    top, average = (dict(zip(methods, each, strict=True)) for each in np.transpose(scores))
    rival = max(average.keys() - {"ours"}, key=lambda method: (average[method].mean(), method))
    lead = average["ours"] - average[rival]
    return {
        "queries": len(scores),
        "chance": float(np.mean(chance)),
        "methods": {
            method: {
                "precision_at_10": float(top[method].mean()),
                "map": float(average[method].mean()),
                "margin": margin(average[method]),
            }
            for method in methods
        },
        "strongest": rival,
        "lead": float(lead.mean()),
        "lead_margin": margin(lead),
    }


def margin(scores: np.ndarray) -> float | None:
    """Half the width of Student's 95% interval of their mean."""
    count = len(scores)
    return float(stats.t.ppf(0.975, count - 1) * stats.sem(scores)) if count > 1 else None


def index_tables(report: dict[str, Any]) -> list[Table]:
    def within(mean: float, margin: float | None, sign: str = "") -> str:
        return f"{100 * mean:{sign}.1f}" + ("" if margin is None else f" ± {100 * margin:.1f}")

    def row(way: str, found: dict[str, Any]) -> list[str]:
        ours, rival = (found["methods"][each] for each in ("ours", found["strongest"]))
        return [
            way,
            str(found["queries"]),
            f"{100 * found['chance']:.1f}",
            within(ours["map"], ours["margin"]),
            f"{within(rival['map'], rival['margin'])} {found['strongest']}",
            within(found["lead"], found["lead_margin"], "+"),
        ]

    header = ["by", "queries", "chance", "ours", "strongest simple method", "lead"]
    tables = [
        Table(
            f"{name}: MAP in %, with 95% intervals", header, [row(*each) for each in ways.items()]
        )
        for name, ways in report["columns"].items()
    ]
    tables += [few_label_table(*each) for each in report["few_labels"].items()]
    return [each for each in tables if each.rows]
