"""An aspect as short vectors, whose squared distance is its own."""

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.model.aspect import Aspect, Parts
from aspect_fsl.ranking import TOP
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.scan import nearest

RECALL_QUERIES = 30
RECALL_PICTURES = 20_000


class Short:
    """
    Args:
        most: Longer points are cut to their principal axes in the sample.

    Attributes:
        exact: Whether nothing is lost.
    """

    def __init__(self, aspect: Aspect, sample: Parts, most: int) -> None:
        self.aspect, self.axes = aspect, None
        self.exact = all(term.has_exact_points for _, term in aspect.terms)
        points = aspect.points(sample[None])[0]
        if points.shape[1] > most:
            centred = (points - points.mean(dim=0)).cpu()
            self.axes = torch.linalg.svd(centred, full_matrices=False).Vh[:most].T.to(points)
            self.exact = False

    def __call__(self, parts: Parts) -> Tensor:
        points = self.aspect.points(parts)
        return points if self.axes is None else points @ self.axes


def recall(collection: Collection, short: Short, ids: np.ndarray, vectors: np.ndarray) -> float:
    """The share of the aspect's ten best hits that the vectors give too, for some of the pictures."""
    rng = np.random.default_rng(0)
    some = np.sort(rng.permutation(len(ids))[:RECALL_PICTURES])
    queries = rng.permutation(len(some))[:RECALL_QUERIES]
    asked = collection.model.parts(collection.stored(ids[some[queries]]))[:, None]

    def measure(parts: Parts) -> Tensor:
        return torch.stack(
            [short.aspect.distances(asked[[each]], parts) for each in range(len(queries))], dim=2
        )

    exact = collection.view.apply(collection.work(measure), ids[some])
    vectors = vectors[some]
    shares = []
    for query, distances in zip(queries, exact.T, strict=True):
        found = nearest(np.square(vectors - vectors[query]).sum(axis=1), TOP)
        shares.append(np.mean(distances[found] <= distances[nearest(distances, TOP)[-1]]))
    return float(np.mean(shares))
