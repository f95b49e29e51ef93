"""The ways in which a collection's pictures differ, found with nothing given."""

from collections.abc import Iterator
from itertools import combinations

import torch
from torch import Tensor

from aspect_fsl.aspects.fits import Fit, Fits, Look
from aspect_fsl.model.words import entropy

MOST_ASPECTS = 6
# Of the pictures, that it applies to; and that are not in its largest pile.
LEAST_SHARE, LEAST_OTHERS = 0.6, 0.05
# How close its words are to the pictures, as a share of the closest aspect's. One that is meant for
# certain things starts lower, since its words name those things too.
LEAST_CLOSENESS, HANDICAP = 0.42, 0.3
# Words that are less close must stand out, and count for nothing if they leave much doubt.
CLOSE, LEAST_STANDING, LEAST_CLARITY = 0.65, 0.2, 0.25
# Of two aspects that part the pictures alike, the one whose words leave less doubt comes first.
CLARITY_POWER = 0.3
# The piles' silhouette, with words and without.
LEAST_CLEARNESS, LEAST_WORDLESS = 0.3, 0.4
# An aspect is left out if one that was chosen tells so much of it, or two do together.
MOST_TOLD, MOST_TOLD_JOINTLY = 0.6, 0.85


def discovered(fits: Fits) -> list[Fit | Look]:
    """The clearest first."""
    return fits.memory.get("discovered", None, lambda: _chosen(fits))


def _chosen(fits: Fits) -> list[Fit | Look]:
    chosen: dict[Fit | Look, Tensor] = {}
    for fit in _clear(fits) if fits.sample.gallery else ():
        labels, others = fit.sorting(fits.sample.parts)[:, 1].long().cpu() + 1, [*chosen.values()]
        counts = labels.bincount()[1:]
        if not counts.any() or counts.sum() - counts.max() < LEAST_OTHERS * len(labels):
            continue
        if any(told(labels, each) > MOST_TOLD for each in others):
            continue
        # Groups with no words are finer, so nearly any two aspects tell much of them.
        pairs = combinations(others if isinstance(fit, Fit) else others[:2], 2)
        if all(told(labels, _joint(*pair)) <= MOST_TOLD_JOINTLY for pair in pairs):
            chosen[fit] = labels
    words = [each for each in chosen if isinstance(each, Fit)]
    wordless = [each for each in chosen if isinstance(each, Look)]
    return [*words[: MOST_ASPECTS - len(wordless)], *wordless]


def aptness(fits: Fits, some: list[Fit]) -> dict[Fit, float]:
    """How well each one's words describe the pictures, beside the best of them."""
    # A model's own vectors say only how values differ, so their clarity has to serve.
    scores = {each: each.closeness if fits.vocabulary.world else each.clarity for each in some}
    best = max([*scores.values(), 1e-9])
    return {
        fit: own / best - HANDICAP * bool(fit.scope) * (own < best) for fit, own in scores.items()
    }


def _clear(fits: Fits) -> Iterator[Fit | Look]:
    found = {}
    for fit, closeness in aptness(fits, fits.sharp(LEAST_SHARE)).items():
        closeness = max(closeness, CLOSE) if fit.name in fits.vocabulary.own else closeness
        if closeness < LEAST_CLOSENESS or fit.is_wordless:
            continue
        if closeness < CLOSE and fit.standing.mean() < LEAST_STANDING:
            continue
        is_vague = closeness < CLOSE and fit.clarity < LEAST_CLARITY
        if fit.piles.clearness >= (LEAST_WORDLESS if is_vague else LEAST_CLEARNESS):
            found[fit] = closeness * fit.piles.clearness * max(fit.clarity, 0) ** CLARITY_POWER
    for fit in sorted(found, key=found.__getitem__, reverse=True):
        # Its name must lead back to it.
        if fits.best(fits.vocabulary.called(fit.name)) is fit:
            yield fit
    if fits.look.piles.clearness >= LEAST_WORDLESS:
        yield fits.look


def told(labels: Tensor, by: Tensor) -> float:
    """The share of the first labels' entropy that the others explain, beyond what they do by chance."""

    def information(other: Tensor) -> float:
        return _entropy(labels) + _entropy(other) - _entropy(_joint(labels, other))

    chance = information(by[torch.randperm(len(by), generator=torch.Generator().manual_seed(0))])
    return (information(by) - chance) / (_entropy(labels) - chance + 1e-9)


def _joint(first: Tensor, second: Tensor) -> Tensor:
    return first * (second.max() + 1) + second


def _entropy(labels: Tensor) -> float:
    return float(entropy(labels.bincount() / len(labels)))
