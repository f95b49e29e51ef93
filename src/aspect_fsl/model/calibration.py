"""How far to trust a head: a gain on its logits, and the chance of a slip, where they say nothing."""

import torch
from torch import Tensor

GAINS, SLIPS = torch.logspace(-1, 0.6, 17), torch.linspace(-6, 3, 19).sigmoid()
# The priors, from where the words say nothing of the labels to where they surely foretell them.
GAIN, SLIP = (0.35, 0.9), (0.25, 0.02)
# Their deviations, in the gain's logarithm and in the slip's logit.
GAIN_DEVIATION, SLIP_DEVIATION = 0.5, 1.3
# The log odds against words that foretell the labels, before any is seen.
SCEPTICISM = 1.5
MOST_JUDGED, ENOUGH_VALUES = 2000, 10


def with_slips(shares: Tensor, slip: Tensor | float) -> Tensor:
    return (1 - slip) * shares + slip / shares.shape[-1]


def calibration(
    held_out: Tensor, labels: Tensor, judged: Tensor, accuracy: float | None = None
) -> tuple[float, float]:
    """The posterior means of both, so that a few labels cannot make it sure.

    Args:
        held_out: Each labelled picture's logits without its label, (pictures, values).
        judged: Whether anything but words could give it its value. The others test the words alone.
        accuracy: Of the guesses that the labels correct, if it is known. The priors then follow it.
    """
    held_out, labels, judged = (each[:MOST_JUDGED].cpu() for each in (held_out, labels, judged))
    values = labels.shape[1]
    odds = (values * (held_out.softmax(dim=1) * labels).sum(dim=1) + 1e-6)[~judged].log()
    foretold = (odds.sum() - SCEPTICISM).sigmoid() * (len(odds) > 0)
    gain, slip = (low + foretold * (high - low) for low, high in (GAIN, SLIP))
    if accuracy is not None:
        gain = torch.tensor(GAIN[1])
        slip = torch.tensor((1 - accuracy) * values / (values - 1)).clamp(SLIP[1], 0.95)
    own = ((GAINS[:, None, None] * held_out[judged]).softmax(dim=2) * labels[judged]).sum(dim=2)
    likelihood = ((1 - SLIPS[:, None]) * own[:, None] + SLIPS[:, None] / values).log().sum(dim=2)
    # Labels of a few values say little of how well the others are told apart.
    likelihood *= min(1, int(labels[judged].any(dim=0).sum()) / min(values, ENOUGH_VALUES)) ** 2
    prior = ((GAINS / gain).log()[:, None] / GAIN_DEVIATION) ** 2
    prior = prior + ((SLIPS.logit() - slip.logit()) / SLIP_DEVIATION) ** 2
    posterior = (likelihood - prior / 2).flatten().softmax(dim=0).view_as(prior)
    return float((posterior.sum(dim=1) @ GAINS.log()).exp()), float(posterior.sum(dim=0) @ SLIPS)
