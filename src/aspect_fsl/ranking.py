"""The best of many values, and how good a search is: precision at 10 and mean average precision."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

TOP = 10


def ranking_scores(right: np.ndarray) -> tuple[float, float]:
    """Precision at 10 and average precision, from whether each hit of a whole ranking is right."""
    precision = right.cumsum() / np.arange(1, len(right) + 1)
    return float(right[:TOP].mean()), float(precision[right].sum() / max(1, right.sum()))


def search_scores(
    distances: Callable[[int], np.ndarray],
    right: Callable[[int], np.ndarray],
    left_out: Iterable[ArrayLike],
) -> dict[str, float]:
    """The means over some queries. One that has no right hit is passed over.

    Args:
        distances, right: From a query's number to a value for each picture of the gallery.
        left_out: For each query, the pictures that cannot be its hits, such as itself.
    """
    found = []
    for query, own in enumerate(left_out):
        order = distances(query).argsort(kind="stable")
        if (hits := right(query)[order[~np.isin(order, own)]]).any():
            found.append([*ranking_scores(hits), hits.mean()])
    means = np.mean(found, axis=0).tolist() if found else [0.0] * 3
    return dict(zip(("precision_at_10", "map", "chance"), means, strict=True))


def among(
    points: np.ndarray, targets: np.ndarray, queries: int = 300, by_product: bool = False
) -> dict[str, float]:
    """Search among some pictures by the distance of their points. A hit must share a value.

    Args:
        targets: Whether each picture has each value, (pictures, values).
        by_product: Search by the largest product, and not the smallest distance.
    """
    ids = np.random.default_rng(0).permutation(len(points))[:queries]
    distances = (not by_product) * np.square(points).sum(axis=1) - 2 * points[ids] @ points.T
    right = targets[ids].astype(np.float32) @ targets.T > 0
    return search_scores(distances.__getitem__, right.__getitem__, ids)


def nearest(distances: np.ndarray, top_k: int) -> np.ndarray:
    """The positions of the smallest distances. An infinite one is never among them."""
    if not len(distances):
        return np.zeros(0, int)
    # A sample's k-th distance bounds the collection's, and leaves few rows to sort. The sort is stable,
    # so that equal images come in the order of their names.
    sample = distances[:: max(1, int((len(distances) / top_k) ** 0.5))]
    close = np.flatnonzero(distances <= min(np.sort(sample)[:top_k][-1], np.finfo(np.float32).max))
    return close[distances[close].argsort(kind="stable")[:top_k]]


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """Their positions, in any order. A sample's threshold leaves few to look at."""
    if len(values) <= count:
        return np.arange(len(values))
    sample = values[:: (stride := max(1, len(values) // 2048))].copy()
    # Almost always, more than `count` reach this one.
    sample.partition(place := max(0, len(sample) - 3 * count // (2 * stride) - 6))
    if len(high := (values >= sample[place]).nonzero()[0]) < count:
        high = np.arange(len(values))
    return high[values[high].argpartition(-count)[-count:]]
