"""The scores of one search's hits."""

from collections.abc import Callable

import numpy as np
import torch

from aspect_fsl.aspects.chances import PROBES, Scale, way_of
from aspect_fsl.aspects.scope import unscoped
from aspect_fsl.model.aspect import Aspect, Parts
from aspect_fsl.search.plan import Plan
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.vocabulary.words import has_default_tower


def scale_of(now: Snapshot, aspect: Aspect, query: Parts, windows: bool) -> Scale:
    probes = now.regions.sample[:, :PROBES] if windows else now.sample.parts[None, :PROBES]
    inner = unscoped(aspect)[0]
    way = way_of(inner, has_default_tower(now.reader))
    if windows or not (aspect.name and all(term.has_exact_points for _, term in inner.terms)):
        return Scale(way, inner.distances(query, probes))
    # A named aspect is one object for many searches. Holding it keeps its id from being reused.
    made_from = id(aspect), now.settings.epoch
    points, _ = now.memory.get(
        ("probes", aspect.name), made_from, lambda: (inner.points(probes), aspect)
    )
    return Scale(way, (points - inner.points(query)).square().sum(dim=2))


def scorer(now: Snapshot, plan: Plan, first: np.ndarray) -> Callable[[np.ndarray], list[float]]:
    """From distances to scores.

    Beside a query or marks, words count by their lead over the rest, however badly they fit. So no hit
    then scores more than the words alone would give the `first` hit, or the best of the probes.
    """
    windows, most = bool(plan.sought), 1.0
    scale = scale_of(now, plan.aspect, plan.query, windows)
    if (words := plan.words) and len(first):
        own = now.measured(lambda parts: words.distances(plan.query, parts), first, windows)
        alone = scale_of(now, words, plan.query, windows)
        if alone.way != scale.way:
            most = float(alone(alone.usual.min().clamp(max=float(own[0])).view(1, 1).cpu()))
    return lambda distances: (
        scale(torch.tensor(distances)[None].float())[0].clamp(max=most).tolist()
    )
