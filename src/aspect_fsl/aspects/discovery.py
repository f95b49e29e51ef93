"""The built-in aspects that divide a collection."""

from torch import Tensor

from aspect_fsl.aspects.sample import Sample
from aspect_fsl.model.words import entropy

MOST_DIVIDING = 5
# In nats: the values must differ among the pictures. And the share of that which is no doubt.
LEAST_SPREAD, LEAST_CLARITY = 0.6, 0.18
# An aspect is left out if one that was chosen tells so much of it.
MOST_OVERLAP = 0.33


def dividing(sample: Sample) -> list[str]:
    """The clearest first."""
    shares = {
        name: term.logits(sample.parts).softmax(dim=1)
        for name, term in sample.reader.vocabulary(sample.gallery).items()
    }
    spreads = {name: float(entropy(each.mean(dim=0))) for name, each in shares.items()}
    clarity = {
        name: 1 - float(entropy(each).mean()) / (spreads[name] + 1e-9)
        for name, each in shares.items()
    }
    chosen: list[str] = []
    for name in sorted(shares, key=lambda name: -clarity[name]):
        clear = spreads[name] >= LEAST_SPREAD and clarity[name] >= LEAST_CLARITY
        told = max((_shared(shares[name], shares[each]) for each in chosen), default=0)
        if clear and told < MOST_OVERLAP * spreads[name] * clarity[name]:
            chosen.append(name)
    return chosen[:MOST_DIVIDING]


def _shared(first: Tensor, second: Tensor) -> float:
    """The mutual information of two aspects' values."""
    joint = first.T @ second / len(first)
    return float(entropy(joint.sum(dim=0)) + entropy(joint.sum(dim=1)) - entropy(joint.flatten()))
