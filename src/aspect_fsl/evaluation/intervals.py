"""95% intervals of an accuracy. Trials that reuse the same pictures are not independent of each other."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from aspect_fsl.data.tasks import NONE
from aspect_fsl.model.wilson import wilson_interval


def picture_interval(
    right: np.ndarray, shared: np.ndarray, queries: np.ndarray | None = None
) -> list[float]:
    """Where the accuracy on other pictures of the same kind would lie.

    The variance is that between trials, plus what trials with a picture in common add to it. The
    interval is Wilson's for as many independent answers as would vary so much.

    Args:
        right: Whether each answer of each trial is right, (trials, answers).
        shared: The pictures on which all of a trial's answers depend, padded with `NONE`, (trials, S).
        queries: For each answer one more picture, on which it alone depends, (trials, answers).
    """
    share, total = float(right.mean()), right.size
    residuals, shared = right - share, np.sort(shared, axis=1)
    of_trials, distinct = residuals.sum(axis=1), np.diff(shared, axis=1, prepend=NONE) > 0
    sizes = distinct.sum(axis=1)
    uses = _Uses(shared[distinct], of_trials.repeat(sizes), np.full(sizes.sum(), right.shape[1]))
    covariance = 0.0
    if queries is not None:
        asked = _Uses(queries.ravel(), residuals.ravel(), np.ones(total))
        # If the support takes nearly all pictures, each is in nearly every trial, and only queries differ.
        covariance = asked.covariance(total)
        uses = _Uses(*map(np.append, uses, asked))
    covariance = max(0.0, covariance, uses.covariance(total))
    variance = (of_trials**2).sum() / total**2 + covariance
    independent = min(total, share * (1 - share) / variance) if variance else total
    count = np.count_nonzero(np.bincount(uses.pictures))
    low, high = wilson_interval(share, independent, stdtrit(max(count - 1, 1), 0.975))
    # Some pictures are too rare to be among these. Each would decide as a query and as a match.
    rare = wilson_interval(0, count / 2)[1]
    return [float(min(low, share * (1 - rare))), float(max(high, share + (1 - share) * rare))]


class _Uses(NamedTuple):
    """For each use of a picture in a trial, the sum and the number of the residuals that depend on it."""

    pictures: np.ndarray
    sums: np.ndarray
    sizes: np.ndarray

    def covariance(self, total: int) -> float:
        """The jackknife's variance of the mean, leaving out each picture, less the trials' own."""
        pairs = np.bincount(self.pictures, self.sums) ** 2 - np.bincount(
            self.pictures, self.sums**2
        )
        rest = np.maximum(total - np.bincount(self.pictures, self.sizes), 1)
        return float((pairs / rest**2).sum())
