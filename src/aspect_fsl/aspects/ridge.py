"""The term that labels give, fitted on stored embeddings.

Ridge regression gives each labelled picture's prediction as if its own label were left out, in closed
form. Those predictions decide how much the regressions count beside the values' words, calibrate the
probabilities, measure the quality and point out wrong labels.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from aspect_fsl.model.aspect import Parts, Term
from aspect_fsl.model.gallery import Principal
from aspect_fsl.model.words import PRIOR_SHARE, Values, with_doubt

AXES = 384
RIDGES = torch.logspace(-2, 2.5, 10).tolist()
# A value with so many labels relies half as much on what is peculiar to rare ones.
FEW = 4
# The penalty on moving from the first shares, and on turning from the words with only one label.
CAUTION, CAUTION_WITH_WORDS = 1.0, 30.0
# As an input, it is small, so that a few labels do not raise their values for every picture.
INTERCEPT = 0.1
# With fewer labels, leaving one out cannot choose a penalty.
LEAST_TO_CHOOSE = 6
# What each regression counts before any label has vouched for it.
FIRST_SHARE = 0.3
SPARE_AXES = 48
PLAIN_SHARE = 0.3


def features_of(parts: Parts) -> Tensor:
    return torch.cat([parts.learned.flatten(-3), parts.raw, parts.meaning], dim=-1)


@dataclass(frozen=True)
class Fitted(Term):
    """As `Values`, with logits that are linear in the whole embedding.

    Attributes:
        weights: (features, values).
        spare: To the direction that decides among pictures whose value is in doubt, (features, axes).
    """

    centre: Tensor
    weights: Tensor
    bias: Tensor
    spare: Tensor

    def logits(self, parts: Parts) -> Tensor:
        return (features_of(parts) - self.centre) @ self.weights + self.bias

    def points(self, parts: Parts) -> Tensor:
        centred = features_of(parts) - self.centre
        return with_doubt(
            (centred @ self.weights + self.bias).softmax(dim=-1), centred @ self.spare
        )


@dataclass(frozen=True)
class Basis:
    """What every fit takes from a sample of the collection.

    Attributes:
        around: The sample's features, less their `centre`.
    """

    centre: Tensor
    around: Tensor
    spaces: list[Principal]

    @classmethod
    def of(cls, sample: Parts, sizes: list[int]) -> "Basis":
        centre = features_of(sample).mean(dim=0)
        around = features_of(sample) - centre
        return cls(centre, around, _spaces(sample, around, sizes))


def fit(
    basis: Basis, labelled: Parts, targets: Tensor, words: Values | None
) -> tuple[Fitted, Tensor, Tensor]:
    """The term, and the logits and points that each labelled picture would get without its own label.

    Args:
        targets: Each labelled picture's shares of the values, (pictures, values).
    """
    centre, around, spaces = basis.centre, basis.around, basis.spaces
    own = features_of(labelled) - centre
    counts = targets.sum(dim=0)
    # Each source is (weights, bias, held-out logits).
    sources = [_ridge(space, own, targets) for space in spaces]
    nothing = own.new_zeros(len(centre), len(counts))
    sources.append((nothing, (counts + 1).log(), (counts - targets + 1).log()))
    start = own.new_zeros(2, len(sources) + bool(words))
    start[:, : len(spaces)] = FIRST_SHARE
    if words:
        weights = torch.cat([nothing[: -words.directions.shape[1]], words.directions.T])
        bias = centre @ weights - PRIOR_SHARE * words.typical
        sources.append((weights, bias, own @ weights + bias))
        start[:, -1] = 1
    weights, biases, held_out = map(torch.stack, zip(*sources, strict=True))
    held_out = held_out - held_out.mean(dim=2, keepdim=True)
    biases = biases - biases.mean(dim=1, keepdim=True)
    weights = weights - weights.mean(dim=2, keepdim=True)
    rarity = FEW / (FEW + counts - targets)
    shares = _stack(held_out, rarity, targets, start)
    final = torch.lerp(shares[0, :, None], shares[1, :, None], FEW / (FEW + counts))
    weights, bias = (weights * final[:, None]).sum(dim=0), (biases * final).sum(dim=0)
    plain, left_out = spaces[0].basis[:, :SPARE_AXES], _mixed(shares, held_out, rarity)
    turn = _spare(around @ weights, around @ plain)
    term = Fitted(centre, weights, bias, torch.cat([weights, plain], dim=1) @ turn)
    offsets = torch.cat([left_out - bias, own @ plain], dim=1) @ turn
    return term, left_out, with_doubt(left_out.softmax(dim=1), offsets)


def as_words(basis: Basis, labelled: Parts, targets: Tensor) -> Values:
    """Logits for these targets, in the form that `fit` takes words in, but over all features."""
    weights, bias, _ = _ridge(basis.spaces[0], features_of(labelled) - basis.centre, targets)
    return Values(weights.T, (basis.centre @ weights - bias) / PRIOR_SHARE)


def _spaces(sample: Parts, centred: Tensor, sizes: list[int]) -> list[Principal]:
    """Of the meaning, of everything, and of the colours, as far as the model has them."""
    sizes = [sample.learned[0].numel(), *sizes * bool(sample.raw.shape[1]), sample.meaning.shape[1]]
    raw = len(sizes) - 2
    shares = [[0.0] * (raw + 1) + [1.0]] if sizes[-1] else []
    shares += [[0.25] + [0.5 / (raw or 1)] * raw + [0.5]]
    shares += [[0.0] * raw + [1.0, 0.0]] if raw else []
    return [Principal.of_blocks(centred, sizes, each, AXES) for each in shares]


def _ridge(space: Principal, centred: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """With the penalty that predicts best, times 10, which is about the scale of logits."""
    inputs = torch.nn.functional.pad(centred @ space.basis, (0, 1), value=INTERCEPT).cpu().double()
    squares, turn = torch.linalg.eigh(inputs.T @ inputs)
    turned, wanted = inputs @ turn, 10 * targets.cpu().double()
    products = turned.T @ wanted

    def solved(ridge: float) -> tuple[Tensor, Tensor]:
        weights = products / (squares + ridge)[:, None]
        leverage = turned.square() @ (1 / (squares + ridge))
        return turn @ weights, wanted - (wanted - turned @ weights) / (1 - leverage[:, None])

    weights, held_out = min(
        map(solved, RIDGES if len(targets) >= LEAST_TO_CHOOSE else [0.5]),
        key=lambda each: (each[1] - wanted).square().sum().item(),
    )
    weights = weights.to(centred)
    return space.basis @ weights[:-1], INTERCEPT * weights[-1], held_out.to(centred)


def _mixed(shares: Tensor, logits: Tensor, rarity: Tensor) -> Tensor:
    common, rare = torch.einsum("ks,snv->knv", shares, logits)
    return torch.lerp(common, rare, rarity)


def _stack(logits: Tensor, rarity: Tensor, targets: Tensor, start: Tensor) -> Tensor:
    """How much each source counts for a common value and for a rare one, (2, sources).

    None counts negatively: leaving a label out lowers its own value, which would give it away.
    """
    caution = torch.where(
        start == 1, max(CAUTION, CAUTION_WITH_WORDS / len(targets) ** 0.5), CAUTION
    )
    # In 32 bits, rounding would decide where the search stops.
    roots = (start + 0.2).sqrt().cpu().double().requires_grad_()
    logits, rarity, targets, caution, prior = (
        each.cpu().double() for each in (logits, rarity, targets, caution, start)
    )
    optimiser = torch.optim.LBFGS([roots], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        shares = roots.square()
        error = -(targets * _mixed(shares, logits, rarity).log_softmax(dim=1)).sum()
        total = (error + (caution * (shares - prior).square()).sum()) / len(targets)
        total.backward()
        return total

    optimiser.step(loss)
    return roots.detach().square().to(start)


def _spare(logits: Tensor, plain: Tensor) -> Tensor:
    """To the main directions of the logits and of plain similarity, which serves values with no label."""
    scales = torch.cat(
        [
            (share / (each.square().sum(dim=1).mean() + 1e-9)).sqrt().expand(each.shape[1])
            for share, each in ((1 - PLAIN_SHARE, logits), (PLAIN_SHARE, plain))
        ]
    )
    joined = torch.cat([logits, plain], dim=1) * scales
    axes = torch.linalg.svd(joined.cpu(), full_matrices=False).Vh[:SPARE_AXES].to(joined)
    return scales[:, None] * axes.T * 4 * len(axes) ** 0.5
