"""An aspect from choices: of two pictures, which is more like a query?"""

from typing import Any

import torch
from torch import Tensor

from .aspect import Aspect, Parts
from .blocks import WIDTH, Projected
from .fits import Fits


def from_triplets(fits: Fits, pictures: Parts, triplets: Tensor) -> tuple[Aspect, dict[str, Any]]:
    def margins(points: Tensor) -> Tensor:
        query, chosen, rejected = points[triplets].unbind(dim=1)
        return (query - rejected).square().sum(dim=1) - (query - chosen).square().sum(dim=1)

    leads = torch.stack([margins(each).sign().mean() for each in fits.code(pictures)])
    best = leads.topk(min(4, len(leads)))
    scales = (5 * best.values).softmax(dim=0).sqrt().repeat_interleave(WIDTH)
    terms = [fits.code.blocks[place].term for place in best.indices.tolist()]
    quality = {"triplets": len(triplets), "agreement": None, "plain": {"agreement": None}}
    return Aspect.of(Projected.of(terms, fits.basis.sample, scales)), quality | {"chance": 0.5}
