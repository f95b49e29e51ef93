"""The closed form for leaving a label out, beside fitting without it."""

import pytest
import torch
from aspect_fsl.aspects.ridge import INTERCEPT, RIDGES, _ridge
from torch.nn import functional as F


def solved(inputs, wanted, ridge):
    return torch.linalg.solve(
        inputs.T @ inputs + ridge * torch.eye(inputs.shape[1]), inputs.T @ wanted
    )


@pytest.mark.parametrize(("labels", "ridges"), [(3, [0.5]), (9, RIDGES), (40, RIDGES)])
def test_each_held_out_prediction_is_that_of_a_fit_on_the_others(labels, ridges):
    torch.manual_seed(labels)
    sample = torch.randn(60, 20)
    space, own = Principal.of(sample - sample.mean(dim=0), torch.ones(20), axes=12), sample[:labels]
    targets = F.one_hot(own[:, :3].argmax(dim=1), 3).float()
    inputs = F.pad(own @ space.basis, (0, 1), value=INTERCEPT).double()
    wanted, rows = 10 * targets.double(), torch.arange(labels)

    def held_out(ridge):
        fits = (solved(inputs[rows != row], wanted[rows != row], ridge) for row in rows)
        return torch.stack([inputs[row] @ fit for row, fit in zip(rows, fits, strict=True)])

    best = min(ridges, key=lambda ridge: (held_out(ridge) - wanted).square().sum())
    weights, bias, found = _ridge(space, own, targets)
    torch.testing.assert_close(found, held_out(best).float(), atol=1e-3, rtol=1e-3)
    whole = (inputs @ solved(inputs, wanted, best)).float()
    torch.testing.assert_close(own @ weights + bias, whole, atol=1e-3, rtol=1e-3)
