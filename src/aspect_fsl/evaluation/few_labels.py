"""How well an index labels a column's pictures from a few of them, and how honest its confidence is."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from aspect_fsl.evaluation import baselines
from aspect_fsl.evaluation.summary import Table
from aspect_fsl.evaluation.trials import Trials

FEW_LABELS = "few-labels"
SHOTS, DRAWS = (1, 5), 5
# The confidence from which a label counts as sure.
SURE = 0.9


def few_label_scores(trials: Trials) -> dict[str, Any]:
    """By the number of labels a value, the means over some draws of those labels."""
    found = {}
    for shots in SHOTS:
        if draws := list(_draws(trials, shots)):
            found[str(shots)] = {
                "chance": float(np.mean([chance for chance, _ in draws])),
                "methods": {
                    method: {
                        key: float(np.mean([each[method][key] for _, each in draws]))
                        for key in scores
                    }
                    for method, scores in draws[0][1].items()
                },
            }
    return found


def _draws(trials: Trials, shots: int) -> Iterator[tuple[float, dict[str, dict[str, float]]]]:
    """No copy of a labelled picture is tested, nor any picture of its group."""
    tested, rows = trials.tested, trials.rows.assign(value=trials.rows.own.str[0])
    pool = rows if rows.asked.all() else rows[~rows.asked]
    for draw in range(DRAWS):
        shuffled = pool.sample(frac=1, random_state=np.random.default_rng([trials.seed, draw]))
        known = shuffled.groupby("value").head(shots)
        is_copy = np.isin(tested.hashes[rows.place], tested.hashes[known.place])
        rest = rows[rows.asked & ~is_copy & ~rows.group.isin(set(known.group) - {""})]
        if known.value.nunique() < 2 or rest.empty:
            continue
        guesses = {
            "ours": trials.labelled_by(known),
            "logistic regression": baselines.logistic_regression(
                tested.vectors, known.place.to_numpy(), known.value.to_numpy()
            ),
        }
        places, values = rest.place.to_numpy(), rest.value.to_numpy()
        # Each true value counts equally.
        weights = 1 / np.bincount(values)[values] / rest.value.nunique()
        scores = {}
        for method, (guess, confidence) in guesses.items():
            right = (guess[places] >= 0) & trials.truth.has[places, guess[places]]
            sure = confidence[places] >= SURE
            scores[method] = {
                "accuracy": weights @ right,
                "confidence": weights @ confidence[places],
                "sure": sure.mean(),
                "sure_and_right": (sure & right).mean(),
            }
        yield 1 / rest.value.nunique(), scores


def few_label_table(name: str, found: dict[str, Any]) -> Table:
    def cells(scores: dict[str, float]) -> list[str]:
        right = f"{100 * scores['sure_and_right'] / scores['sure']:.1f}" if scores["sure"] else "-"
        return [*(f"{100 * scores[key]:.1f}" for key in ("accuracy", "confidence", "sure")), right]

    rows = [
        [shots, method, f"{100 * each['chance']:.1f}", *cells(scores)]
        for shots, each in found.items()
        for method, scores in each["methods"].items()
    ]
    header = [
        "labels a value",
        "method",
        "chance",
        "accuracy",
        "confidence",
        "sure",
        "of those, right",
    ]
    return Table(f"{name}: few labels, in %; sure is a confidence of {SURE}", header, rows)
