"""The simple methods that a search is held against. They take stock vectors, and give distances."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from aspect_fsl.ranking import among

# What an SVM's C is chosen from, and what its scores are multiplied by before a softmax.
COSTS, SHARPNESS = (0.1, 1.0, 10.0, 100.0), (2.0, 5.0, 10.0, 20.0)


def average_vector(
    vectors: np.ndarray, liked: Sequence[int], disliked: Sequence[int]
) -> np.ndarray:
    """Qdrant's recommend strategy: search for 2 mean(liked) - mean(disliked)."""
    target = vectors[liked].mean(axis=0)
    return -vectors @ (2 * target - vectors[disliked].mean(axis=0) if len(disliked) else target)


def along_means(vectors: np.ndarray, groups: Sequence[Sequence[int]], query: int) -> np.ndarray:
    """Squared distance in the directions in which the groups' means differ."""
    means = np.stack([vectors[list(each)].mean(axis=0) for each in groups])
    return np.square((vectors - vectors[query]) @ (means - means.mean(axis=0)).T).sum(axis=1)


def _svm(cost: float, inputs: np.ndarray, targets: np.ndarray) -> LinearSVC:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", "The number of unique classes")
        return LinearSVC(C=cost, class_weight="balanced", random_state=0).fit(inputs, targets)


def svm_on_marks(
    vectors: np.ndarray, cost: float, liked: Sequence[int], disliked: Sequence[int]
) -> np.ndarray:
    """The collection's mean counts as a dislike, so that there is always one."""
    centred = vectors - vectors.mean(axis=0)
    inputs = np.pad(centred[[*liked, *disliked]], ((0, 1), (0, 0)))
    return -_svm(cost, inputs, np.arange(len(inputs)) < len(liked)).decision_function(centred)


def logistic_regression(
    vectors: np.ndarray, known: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each picture's likeliest label and its probability. Vectors are centred, and of length 1 again."""
    inputs = normalize(vectors - vectors.mean(axis=0))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        fitted = LogisticRegression(C=10, max_iter=1000).fit(inputs[known], labels)
    return fitted.predict(inputs), fitted.predict_proba(inputs).max(axis=1)


def best_cost(score: Callable[[float], float]) -> float:
    return max(COSTS, key=score)


def svm_on_labels(known: np.ndarray, labels: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each picture's probabilities of the sorted labels. Settings are chosen on a third of the known."""
    centre, (values, codes) = known.mean(axis=0), np.unique(labels, return_inverse=True)
    held = np.random.default_rng(0).permutation(len(known)) % 3 == 0

    def scores(cost: float, rows: np.ndarray, of: np.ndarray) -> np.ndarray:
        found = np.full((len(of), len(values)), -np.inf)
        if len(seen := np.unique(codes[rows])) == 1:
            found[:, seen] = 0
        else:
            own = _svm(cost, known[rows] - centre, codes[rows]).decision_function(of - centre)
            found[:, seen] = own if own.ndim == 2 else np.column_stack([-own, own])
        return found

    tried, truth = {}, np.eye(len(values))[codes[held]]
    for cost in COSTS if held.any() and not held.all() else ():
        found = scores(cost, ~held, known[held])
        for sharpness in SHARPNESS:
            shares = softmax(sharpness * found, axis=1)
            tried[cost, sharpness] = among(shares, truth, by_product=True)["map"]
    cost, sharpness = max(tried, key=tried.__getitem__, default=(1.0, 5.0))
    return softmax(sharpness * scores(cost, np.ones_like(held), vectors), axis=1)
