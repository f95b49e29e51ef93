"""The ways in which a collection's pictures differ, found with nothing given."""

from collections.abc import Iterator
from itertools import combinations

from torch import Tensor

from .basis import LOOK
from .clusters import explained
from .fits import Fit, Fits, Look

MOST_ASPECTS = 6
# Of the pictures, that it applies to; and that are not in its largest cluster.
LEAST_SHARE, LEAST_OTHERS = 0.6, 0.05
# How close its words are to the pictures, as a share of the closest aspect's. One that is meant for
# certain things starts lower, since its words name those things too.
LEAST_CLOSENESS, HANDICAP = 0.42, 0.3
# How far the pictures must bear its words out, and how sure those must be of its clusters' names.
LEAST_SUPPORT, LEAST_SURENESS = 0.5, 0.27
# Of two aspects that part the pictures alike, the one whose words leave less doubt comes first.
CLARITY_POWER = 0.3
# The clusters' silhouette: with words, of the looks, and of another block.
LEAST_CLEARNESS, LEAST_OF_LOOKS, LEAST_WORDLESS = 0.3, 0.15, 0.25
# So many groupings with no words are offered even if aspects in words could take their places.
WORDLESS = 2
# An aspect is left out if one that was chosen tells so much of it, or two do together.
MOST_TOLD, MOST_TOLD_JOINTLY = 0.6, 0.85


def discovered(fits: Fits) -> list[Fit | Look]:
    """The clearest first."""
    chosen: dict[Fit | Look, Tensor] = {}
    for fit in _clear(fits) if fits.basis.is_large else ():
        labels, others = fit.sorting(fits.basis.sample)[:, 1].long().cpu() + 1, [*chosen.values()]
        counts = labels.bincount()[1:]
        if not counts.any() or counts.sum() - counts.max() < LEAST_OTHERS * len(labels):
            continue
        if any(explained(labels, each) > MOST_TOLD for each in others):
            continue
        # Groups with no words are finer, so nearly any two aspects tell much of them.
        pairs = combinations(others if isinstance(fit, Fit) else others[:2], 2)
        if all(explained(labels, *pair) <= MOST_TOLD_JOINTLY for pair in pairs):
            chosen[fit] = labels
    words: list[Fit | Look] = [each for each in chosen if isinstance(each, Fit)]
    wordless = [each for each in chosen if isinstance(each, Look)]
    words = words[: MOST_ASPECTS - min(WORDLESS, len(wordless))]
    return [*words, *wordless[: MOST_ASPECTS - len(words)]]


def aptness(fits: Fits, some: list[Fit]) -> dict[Fit, float]:
    """How well each one's words describe the pictures, beside the best of them."""
    # A model's own vectors say only how values differ, so their clarity has to serve.
    scores = {
        each: each.closeness if fits.vocabulary.knows_cosines else each.clarity for each in some
    }
    best = max([*scores.values(), 1e-9])
    return {
        fit: own / best - HANDICAP * bool(fit.scopes) * (own < best) for fit, own in scores.items()
    }


def _clear(fits: Fits) -> Iterator[Fit | Look]:
    found = {}
    for fit, closeness in aptness(fits, fits.fitted(LEAST_SHARE)).items():
        closeness = max(closeness, LEAST_CLOSENESS) if fit.is_own else closeness
        if closeness < LEAST_CLOSENESS or fit.is_wordless or fit.support < LEAST_SUPPORT:
            continue
        if fit.sureness >= LEAST_SURENESS and fit.clusters.clearness >= LEAST_CLEARNESS:
            found[fit] = closeness * fit.clusters.clearness * max(fit.clarity, 0) ** CLARITY_POWER
    for fit in sorted(found, key=found.__getitem__, reverse=True):
        # Its name must lead back to it.
        if fits.best(fits.vocabulary.called(fit.name)) is fit:
            yield fit
    for look in fits.looks.values():
        if look.clusters.clearness >= (LEAST_OF_LOOKS if look.name == LOOK else LEAST_WORDLESS):
            yield look
