"""The trained traversal that reads all that is shown: it weighs each term by the evidence about pairs."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor

from aspect_fsl.aspects import evidence
from aspect_fsl.aspects.evidence import Known, Shown, Terms, Way
from aspect_fsl.aspects.fits import LOOK, Fits
from aspect_fsl.model.aspect import Aspect
from aspect_fsl.model.gate import Evidence, GateNetwork

WEIGHTS = Path(__file__).with_name("traversal.safetensors")
# A term with less of the weight is not worth computing. A known one costs more than an axis.
LEAST_SHARE, LEAST_KNOWN, MOST_KNOWN = 0.004, 0.02, 4
# Where the chosen terms disagree with each other, the looks get DOUBT (1 - agreement) ** DOUBT_POWER.
DOUBT, DOUBT_POWER = 16.0, 6
# A named term is a reading if it agrees well with the whole. Less is enough if it has this share of the
# named terms' weight, and less still if it is clear and parts the pairs well.
AGREES, AGREES_A_LITTLE, AGREES_AT_ALL = 0.7, 0.4, 0.2
SHARE, CLEAR, PARTS_WELL = 0.08, 0.4, 1.8
# It repeats a likelier one that it agrees with so well.
REPEATS = 0.5
# Of terms that agree so well, one whose words are so much apter gives the name: count, not dice face.
SAME, APTER = 0.8, 0.1
MOST_READINGS = 4


class Read(NamedTuple):
    """An aspect, and the named ones that fit the evidence, the likeliest first."""

    aspect: Aspect
    readings: list[str]


def new_network() -> GateNetwork:
    return GateNetwork(evidence.STATISTICS, evidence.KINDS)


@cache
def shipped(device: torch.device) -> GateNetwork:
    with torch.random.fork_rng(devices=[]):
        network = new_network()
    network.load_state_dict(load_file(WEIGHTS))
    return network.to(device).eval().requires_grad_(False)


def known_terms(fits: Fits) -> Known | None:
    """None for a model that reads as it was trained to, and for too few pictures."""
    reader, gallery = fits.sample.reader, fits.sample.seen_by_gate
    if not (gallery and reader.is_untrained and reader.config.squeezed):
        return None
    return fits.memory.get("known", None, lambda: Known(fits, gallery))


def read(known: Known, shown: Shown) -> Read:
    terms = Terms(known, shown)
    weights = shipped(terms.usual.device)(terms.evidence)[0]
    shares, agreement = weights / weights.sum(), terms.evidence.agreement[0]
    if shown.way != Way.MARKS:
        shares[known.names.index(LOOK)] += DOUBT * (1 - shares @ agreement @ shares) ** DOUBT_POWER
        shares /= shares.sum()
    kept = shares >= LEAST_SHARE
    named = shares[1 : len(known.aspects)]
    least = named.topk(min(MOST_KNOWN, len(named))).values[-1].clamp(min=LEAST_KNOWN)
    kept[1 : len(known.aspects)] = named >= least
    readings = _readings(known.names_for(shown), known.aptness, shares, terms.evidence)
    return Read(Aspect(terms.weighted(shares * kept).terms, next(iter(readings), None)), readings)


def _readings(
    names: list[str | None], aptness: list[float], shares: Tensor, seen: Evidence
) -> list[str]:
    """The looks agree with everything, so they never stand in for an aspect that has words."""
    agreement, parts = seen.agreement[0], seen.statistics[0, :, evidence.PARTED] >= PARTS_WELL
    with_whole = (agreement @ shares / ((shares @ agreement @ shares).sqrt() + 1e-9)).tolist()
    own = (shares[: len(names)] / (shares[: len(names)].sum() + 1e-9)).tolist()
    found: dict[int, str] = {}
    clarity = seen.statistics[0, :, evidence.CLARITY].tolist()
    for place in sorted(range(len(names)), key=lambda each: -own[each] - with_whole[each]):
        least = AGREES_A_LITTLE if own[place] >= SHARE else AGREES
        least = AGREES_AT_ALL if parts[place] and clarity[place] >= CLEAR else least
        is_new = all(agreement[place, each] < REPEATS for each in found if names[each] != LOOK)
        if (name := names[place]) and with_whole[place] >= least and is_new:
            same = [e for e, other in enumerate(names) if other and agreement[place, e] >= SAME]
            best = max(same, key=aptness.__getitem__, default=place)
            is_apter = name != LOOK and aptness[best] > aptness[place] + APTER
            found[place] = (names[best] if is_apter else None) or name
    return list(dict.fromkeys(found.values()))[:MOST_READINGS]
