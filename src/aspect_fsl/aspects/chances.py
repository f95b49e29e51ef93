"""A hit's score: the chance that it fits, from its distance beside those of the collection's sample.

Each way of searching has a logistic regression, which `benchmarks/scores.py` fits. Within one search,
a closer hit never scores less.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.aspects.changes import Wanted
from aspect_fsl.aspects.mixes import Mix
from aspect_fsl.aspects.parts import Sought, Text
from aspect_fsl.model.aspect import Aspect, Mask
from aspect_fsl.model.evidence import Stretched
from aspect_fsl.model.marks import FromLikes
from aspect_fsl.model.teaching import Head
from aspect_fsl.model.words import Values

WEIGHTS = Path(__file__).with_name("chances.json")
# Of the sample, to tell how far pictures usually are.
PROBES = 256
# The first features rise as the distance falls, and their weights are never negative.
RISING = 3
# Their distances have no scale of their own.
RELATIVE = "plain", "shown", "name", "values"
# A text for the default tower, whose cosines are known, and for any other.
TEXT, OTHER_TEXT = "text", "text of another tower"


def way_of(aspect: Aspect, knows_tower: bool) -> str:
    """Of an aspect without its scopes."""
    kinds, (_, first) = {type(term) for _, term in aspect.terms}, aspect.terms[0]
    if isinstance(first, FromLikes):
        return way_of(first.aspect, knows_tower)
    if isinstance(first, Mix):
        return "mix"
    if isinstance(first, Sought) and first.centre is not None:
        return "part"
    if kinds & {Text, Sought}:
        return TEXT if knows_tower else OTHER_TEXT
    if Wanted in kinds:
        return "change"
    if kinds <= {Head, Values, Mask}:
        return "values"
    return "shown" if Stretched in kinds else "name" if aspect.name else "plain"


@dataclass(frozen=True)
class Scale:
    """
    Attributes:
        usual: Each query's distances to the probes, (queries, probes).
    """

    way: str
    usual: Tensor

    @np.errstate(invalid="ignore")
    def features(self, distances: Tensor) -> Tensor:
        """From (queries, hits) to (queries, hits, features). NumPy is quicker for so few numbers."""
        hits, usual = distances.numpy(), self.usual.cpu().numpy()
        if self.way == "mix":
            hits, usual = (np.log(each + 1e-30) for each in (hits, usual))
        mean = usual.sum(axis=1, keepdims=True) / (count := usual.shape[1])
        spread = np.sqrt(np.square(usual - mean).sum(axis=1, keepdims=True) / count)
        spread += 1e-3 * np.abs(mean) + 1e-9
        if self.way in RELATIVE:
            share = hits / (mean + 1e-9)
            own = [-share, -np.log(share + 0.02), spread / (mean + 1e-9)]
        else:
            low = np.partition(usual, count // 50, axis=1)[:, [count // 50]]
            # A hit as close as the best fiftieth is as good as those, however many share its value.
            place = np.minimum((mean - hits) / (mean - low + 1e-9), 1)
            own = [each * (self.way != OTHER_TEXT) for each in (-hits, spread, low)]
            own.insert(1, place)
        found = np.ones((*hits.shape, len(own) + 2), np.float32)
        for column, each in enumerate([(mean - hits) / spread, *own]):
            found[..., column] = each
        return torch.from_numpy(found)

    def __call__(self, distances: Tensor) -> Tensor:
        return (self.features(distances) @ shipped()[self.way]).sigmoid()


@cache
def shipped() -> dict[str, Tensor]:
    return {way: torch.tensor(each) for way, each in json.loads(WEIGHTS.read_bytes()).items()}
