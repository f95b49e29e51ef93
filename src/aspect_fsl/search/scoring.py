"""The scores of one search's hits."""

from collections.abc import Callable

import numpy as np
import torch

from aspect_fsl.aspects.chances import PROBES, Scale, way_of
from aspect_fsl.model.aspect import Aspect, Parts
from aspect_fsl.model.marks import Corrected
from aspect_fsl.model.scope import unscoped
from aspect_fsl.search.plan import Plan
from aspect_fsl.search.snapshot import Snapshot


def scale_of(now: Snapshot, aspect: Aspect, query: Parts, windows: bool) -> Scale:
    probes = now.regions.sample[:, :PROBES] if windows else now.probes
    inner = unscoped(aspect)[0]
    # Marks move some pictures, and leave the scale as it is.
    inner = first.aspect if isinstance(first := inner.terms[0][1], Corrected) else inner
    way = way_of(inner, now.reader.has_default_tower)
    return Scale(way, inner.distances(query, probes))


def scorer(now: Snapshot, plan: Plan, first: np.ndarray) -> Callable[[np.ndarray], list[float]]:
    """From distances to scores.

    Beside a query or marks, words count by their lead over the rest, however badly they fit. So no hit
    then scores more than the words alone would give the `first` hit, or the best of the probes.
    """
    windows, most = bool(plan.sought), 1.0
    scale = scale_of(now, plan.aspect, plan.query, windows)
    if (words := plan.words) and words is not plan.aspect and len(first):
        own = now.measured(lambda parts: words.distances(plan.query, parts), first, windows)
        alone = scale_of(now, words, plan.query, windows)
        if alone.way != scale.way:
            most = float(alone(alone.usual.min().clamp(max=float(own[0])).view(1, 1).cpu()))
    return lambda distances: [
        min(each, most) for each in scale(torch.from_numpy(distances)[None])[0].tolist()
    ]
