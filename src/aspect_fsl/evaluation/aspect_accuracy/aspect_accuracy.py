"""Few-shot and pairwise relative-distance accuracy (Trinh 2022, section 6.4)."""

from collections.abc import Mapping, Sized
from difflib import get_close_matches
from typing import Any

import datasets
import evaluate
import numpy as np

DESCRIPTION = """
Few-shot accuracy is the share of tasks in which the answer is the closest candidate to the query.
Pairwise accuracy is the share in which the query and the answer are the closest of the three pairs
among query, answer and negative. A tie is wrong.
"""

INPUTS = """
Args:
    predictions: For each task, the distances from the query to each candidate. Or a dict of those
        `distances` and the `pair_distance` from the answer to the negative.
    references: For each task, the answer's position among the candidates. Or a dict of that `answer`
        and any of: the `negative`'s position, the `aspect`'s name, and the `episode`'s name or number.
Returns:
    fsl_accuracy, pairwise_accuracy: Shares from 0 to 1. Without pair distances, the pairwise keys
        are left out.
    fsl_accuracy_by_aspect, pairwise_accuracy_by_aspect: The same for each aspect.
    fsl_episodes, pairwise_episodes: The shares of three-task episodes with 0, 1, 2 and 3 tasks
        right, or None if there are no such episodes.
"""

CITATION = """
@mastersthesis{trinh2022aspect,
  author = {Trinh, M. P.},
  title = {Aspect-based Few-shot Learning},
  school = {Eindhoven University of Technology},
  year = {2022},
}
"""


def judge(
    distances: np.ndarray, pair_distance: np.ndarray, answer: np.ndarray, negative: np.ndarray
) -> dict[str, np.ndarray]:
    """Whether each task is right, by either measure. `distances` is (tasks, candidates)."""
    rows = np.arange(len(distances))
    to_answer = distances[rows, answer]
    return {
        "fsl": (to_answer[:, None] < distances).sum(axis=1) == distances.shape[1] - 1,
        "pairwise": (to_answer < distances[rows, negative]) & (to_answer < pair_distance),
    }


def summarise(
    right: dict[str, np.ndarray], aspect: np.ndarray, episode: np.ndarray
) -> dict[str, Any]:
    """Each measure overall, by aspect and by episode. An episode of NaN is none."""
    _, number, size = np.unique(episode, return_inverse=True, return_counts=True, equal_nan=False)
    result: dict[str, Any] = {}
    for name, each in right.items():
        counts = np.bincount(number, weights=each)[size == 3]
        result[f"{name}_accuracy"] = float(each.mean())
        result[f"{name}_accuracy_by_aspect"] = {
            str(value): float(each[aspect == value].mean()) for value in np.unique(aspect) if value
        }
        result[f"{name}_episodes"] = (
            [float((counts == n).mean()) for n in range(4)] if len(counts) else None
        )
    return result


def _fields(given: Any, what: str, names: tuple[str, ...]) -> dict[str, Any]:
    """One task's input under all of these names. The first is needed, and may be given bare."""
    found = given if isinstance(given, Mapping) else {names[0]: given}
    # Other keys may come along with a data set's row, but a misspelt one would lose a measure.
    others = [str(key) for key in found if key not in names]
    for name in names:
        if name not in found and (close := get_close_matches(name, others, cutoff=0.8)):
            raise ValueError(f"its {what} has the key {close[0]!r}; call it {name!r}.")
    if found.get(names[0]) is None:
        raise ValueError(f"its {what} lacks {names[0]!r}; it is {given!r:.100}.")
    values = {name: found.get(name) for name in names}
    return {name: e.tolist() if hasattr(e, "tolist") else e for name, e in values.items()}  # type: ignore[union-attr]


def _task(prediction: Any, reference: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """One task, checked and in the form that the features declare."""
    prediction = _fields(prediction, "prediction", ("distances", "pair_distance"))
    reference = _fields(reference, "reference", ("answer", "negative", "aspect", "episode"))
    distances, pair = prediction.values()
    answer, negative = reference["answer"], reference["negative"]
    count = len(distances) if isinstance(distances, list | tuple) else 0
    try:
        prediction["distances"] = [float(each) for each in distances] if count > 1 else None
        prediction["pair_distance"] = None if pair is None else float(pair)
    except (TypeError, ValueError):
        prediction["distances"] = None
    if prediction["distances"] is None:
        raise ValueError(
            "a prediction is the distance to each of two or more candidates, such as [0.9, 0.1], "
            f"and may have one number as its pair_distance; it is {distances!r:.100} with {pair!r:.50}."
        )
    if answer not in range(count):
        raise ValueError(f"the answer must be a position from 0 to {count - 1}, not {answer!r}.")
    if negative is None and (count == 2 or pair is None):
        negative = (answer + 1) % count
    if negative == answer or negative not in range(count):
        raise ValueError(
            f"the negative must be a position from 0 to {count - 1} other than the answer's, "
            f"not {negative!r}."
        )
    # A table's empty cell is NaN, which is not equal to itself.
    names = {key: reference[key] for key in ("aspect", "episode")}
    names = {key: "" if each is None or each != each else str(each) for key, each in names.items()}
    return prediction, {"answer": int(answer), "negative": int(negative), **names}


class AspectAccuracy(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        number, position, text = map(datasets.Value, ("float64", "int64", "string"))
        features = {
            "predictions": {"distances": datasets.List(number), "pair_distance": number},
            "references": {
                "answer": position,
                "negative": position,
                "aspect": text,
                "episode": text,
            },
        }
        return evaluate.MetricInfo(
            description=DESCRIPTION,
            citation=CITATION,
            inputs_description=INPUTS,
            features=datasets.Features(features),
        )

    def add_batch(self, *, predictions: Any = None, references: Any = None, **others: Any) -> None:
        """Add tasks for `compute` to score."""
        _refuse(others, "predictions and references")
        for name, given in {"predictions": predictions, "references": references}.items():
            if not isinstance(given, Sized) or isinstance(given, Mapping | str):
                raise ValueError(f"{name} must be a list with an item a task, not {given!r:.100}.")
        if len(predictions) != len(references):
            raise ValueError(
                f"There are {len(predictions)} predictions but {len(references)} references; "
                "give one of each for every task."
            )
        tasks = []
        for row, pair in enumerate(zip(predictions, references, strict=True)):
            try:
                tasks.append(_task(*pair))
            except ValueError as error:
                raise ValueError(f"Task {row}: {error}") from None
        super().add_batch(predictions=[e[0] for e in tasks], references=[e[1] for e in tasks])

    def add(self, *, prediction: Any = None, reference: Any = None, **others: Any) -> None:
        """Add one task for `compute` to score."""
        # The library's own examples write these in the plural.
        prediction = others.pop("predictions", prediction)
        reference = others.pop("references", reference)
        _refuse(others, "prediction and reference")
        self.add_batch(predictions=[prediction], references=[reference])

    def compute(self, *, predictions: Any = None, references: Any = None, **others: Any) -> Any:
        """Score these tasks and those that were added."""
        _refuse(others, "predictions and references")
        if predictions is None and references is None:
            # Without any batch, the library would complain of a missing cache file.
            predictions = references = []
        return super().compute(predictions=predictions, references=references)

    def _compute(
        self, *, predictions: Any = None, references: Any = None, **_: Any
    ) -> dict[str, Any]:
        if not len(predictions):
            raise ValueError("There are no tasks to score; pass predictions and references.")
        distances = np.full(
            (len(predictions), max(len(each["distances"]) for each in predictions)), np.inf
        )
        for row, each in zip(distances, predictions, strict=True):
            row[: len(each["distances"])] = each["distances"]
        pairs = [each["pair_distance"] for each in predictions]
        if 0 < (missing := pairs.count(None)) < len(pairs):
            raise ValueError(
                f"Task {pairs.index(None)} has no pair_distance, which others have; "
                "give it for all tasks or for none."
            )
        answer, negative, aspect, episode = (
            np.array([each[key] for each in references])
            for key in ("answer", "negative", "aspect", "episode")
        )
        right = judge(distances, np.array(pairs, dtype=float), answer, negative)
        numbers = np.where(episode == "", np.nan, np.unique(episode, return_inverse=True)[1])
        return summarise({"fsl": right["fsl"]} if missing else right, aspect, numbers)


def _refuse(arguments: Mapping[str, Any], known: str) -> None:
    if arguments:
        raise ValueError(f"Unknown argument {min(arguments)!r}; the metric takes {known}.")
