"""How accurate a head expects to be on the pictures that have no label, and which values it confuses.

The accuracy on held-out labels will not do: suggested pictures are chosen because they are hard.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .aspect import Parts
from .labelling import Start, Taught
from .scope import all_hold
from .wilson import wilson_interval

# A logistic regression, fitted on the specialists that are not kept for testing. It takes the logits of the
# mean stability and confidence, each as a share of the way from chance to 1, and 1 / √labels.
STABILITY, CONFIDENCE, FEWNESS = 0.54, 1.37, -4.2
# What counts of the estimate of Good (1953) for the pictures of values that have no label yet.
UNSEEN = 0.3
# With so many labels, the calibrated confidence counts as much as that regression.
MANY_LABELS = 200
# With fewer unlabelled pictures, the held-out labels decide. Their confidence counts as so many more.
LEAST_UNLABELLED, AS_LABELS = 20, 8
# The interval is as from a test of this share of the labels and so many more, at 90%.
AS_TESTS, MORE_TESTS, DEVIATIONS = 0.5, 3, 1.645
# A wanted precision goes by an accuracy that is so many deviations lower than expected.
CAUTION, SHIFTS = 0.5, torch.linspace(-6, 6, 241)
MOST_CONFUSED = 3


def expectation(
    taught: Taught, labels: Tensor, sample: Parts, unlabelled: Tensor, start: Start | None
) -> dict[str, Any]:
    """
    Args:
        labels: Each labelled picture's shares of the values.
        unlabelled: Which of the sample's pictures are.
        start: The guesses that the labels only correct. Those have all values, and no fold moves them.
    """
    (sorting, held_out, stability), (count, values) = taught, labels.shape
    first, guessed = labels.argmax(dim=1), held_out.argmax(dim=1)
    # A value's only label cannot be got right without itself.
    judged = first.bincount()[first] > 1
    is_right = labels.gather(1, guessed[:, None])[:, 0] > 0
    # One label of each value is a choice, and no sign of more values.
    unseen = float((~judged).float().mean()) if judged.any() and not start else 0.0
    rest = unlabelled & all_hold(sorting.scopes, sample)
    if rest.sum() < LEAST_UNLABELLED:
        confidences = held_out.amax(dim=1)
        prior = AS_LABELS * float(confidences.mean())
        found = (int(is_right[judged].sum()) + prior) / (int(judged.sum()) + AS_LABELS)
    else:
        confidences = sorting.shares(sample)[rest].amax(dim=1)
        found = float(confidences.mean())
        fitted = _regressed(float(stability[rest].mean()), found, count, 1 / values)
        weight = 0 if start else 1 / (1 + (count / MANY_LABELS) ** 2)
        found += weight * (fitted * (1 - UNSEEN * unseen) - found)
    wrong = judged & ~is_right
    tests = AS_TESTS * (int(judged.sum()) + (start.tested if start else 0)) + MORE_TESTS
    return {
        "expected_accuracy": found,
        "expected_interval": _interval(found, tests, DEVIATIONS),
        "confused": _confused(sorting.values, first[wrong], guessed[wrong], held_out[wrong]),
        "unseen": unseen,
        "shift": _shift(confidences.cpu(), _interval(found, tests, CAUTION)[0]),
    }


def least_confidence(quality: Mapping[str, Any], precision: float) -> float:
    """From which a guess is at least that likely to be right."""
    return float((torch.tensor(precision).double().logit() - quality.get("shift", 0)).sigmoid())


def _shift(confidences: Tensor, accuracy: float) -> float:
    """What must be added to their log odds for their mean to be this accuracy."""
    means = (confidences.logit(1e-4) + SHIFTS[:, None]).sigmoid().mean(dim=1)
    return float(SHIFTS[(means - accuracy).abs().argmin()])


def _regressed(stability: float, confidence: float, labels: int, chance: float) -> float:
    def logit(share: float) -> float:
        above = min(0.99, max(0.02, (share - chance) / (1 - chance)))
        return math.log(above / (1 - above))

    found = STABILITY * logit(stability) + CONFIDENCE * logit(confidence) + FEWNESS / labels**0.5
    return chance + (1 - chance) / (1 + math.exp(-found))


def _interval(share: float, tests: float, deviations: float) -> list[float]:
    """Wilson's. It reaches as high as the normal one, since a head is often right on all."""
    low, high = wilson_interval(share, tests, deviations)
    normal = share + deviations * math.sqrt(share * (1 - share) / tests)
    return [low, min(1.0, max(high, normal))]


def _confused(
    values: Sequence[str], true: Tensor, guessed: Tensor, shares: Tensor
) -> list[list[str]]:
    """The pairs between which held-out labels went wrong, the most often and most surely first."""
    totals: Counter[tuple[int, ...]] = Counter()
    for *pair, share in zip(
        true.tolist(), guessed.tolist(), shares.amax(dim=1).tolist(), strict=True
    ):
        totals[tuple(sorted(pair))] += share
    return [[values[each] for each in pair] for pair, _ in totals.most_common(MOST_CONFUSED)]
