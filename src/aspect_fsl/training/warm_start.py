"""Start a linear head and `spread` from the study's quick model, which is told the auxiliary images.

From random weights, answers to questions that were chosen for being hard contradict each other, and
training stays near the context-free level.
"""

import numpy as np
import torch

from aspect_fsl.data.tasks import Tasks
from aspect_fsl.model.blocks import principal_axes
from aspect_fsl.model.heads import PooledHead
from aspect_fsl.model.traversals import SpreadTraversal
from aspect_fsl.study import quick_model

EMBEDDING_DIM = quick_model.MEMBERS * quick_model.WIDTH
# The power of the spread in the mask, and how much attention a pair loses for lying far apart.
GAIN, NEARNESS = 3.0, 8.0


@torch.no_grad()
def warm_start(
    head: PooledHead,
    traversal: SpreadTraversal,
    features: np.ndarray,
    tasks: Tasks,
    auxiliary: np.ndarray,
) -> None:
    """
    Args:
        auxiliary: Which of each task's candidates show its aspect.
    """
    used, tasks = tasks.compacted()
    standard = head.standardised(torch.from_numpy(features[used]).to(head.mean.device)).cpu()
    sample = standard[:: len(used) // quick_model.SAMPLE + 1]
    basis = principal_axes(sample, quick_model.AXES)[0]
    basis /= (sample @ basis).square().sum(dim=1).mean().sqrt()
    asked = quick_model.Asked(*map(torch.tensor, (tasks.query, tasks.candidates, auxiliary)))
    maps = basis @ quick_model.fit(standard @ basis, asked, torch.tensor(tasks.answer))
    maps /= quick_model.MEMBERS**0.5
    layers = head.mlp[-1], traversal.attention[0], traversal.attention[-1]
    linear, first, last = (dict(each.named_parameters()) for each in layers)
    linear["weight"].copy_(maps.T * EMBEDDING_DIM**0.25)
    linear["bias"].zero_()
    traversal.gain.fill_(GAIN)
    # Auxiliary images are the closest pairs. The bias keeps this unit where GELU is linear.
    first["weight"][0], first["bias"][0] = 1 / float((sample @ maps).std(dim=0).sum() + 1e-9), 3.0
    last["weight"].mul_(0.1)[0, 0] = -NEARNESS
