"""Which pictures an aspect applies to: a shoe has no neckline, and a stray has no value at all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from .aspect import Aspect, Parts, Term, remembered
from .basis import LEAST_PICTURES, Basis
from .blocks import Features
from .vocabulary import THING_PROMPT, Vocabulary, Words, bare

# These are for SigLIP 2's cosines. A picture scores 2 thing + value - 1.5 anything, and needs a share
# of what the sample's best get, within bounds. If most pass and few are clearly outside, all belong.
THING, ANYTHING = 2.0, 1.5
SHARE_OF_BEST, LEAST, MOST = 0.62, 0.15, 0.19
CLEARLY_OUTSIDE, LENIENT = 0.12, 0.09
# Where even the best get little more than this, a picture needs this much.
CLEARLY_INSIDE = 0.245
# With values alone: some pictures must fit them so well, before those that fit so badly are left out.
FITS_WELL, FITS_BADLY = 0.1, 0.058
# By so much they must fit the pictures of an aspect with such values better than they fit the rest.
FITS_BETTER = 0.025
# The principal axes that say what a picture is of.
SUBJECT_AXES = 8
# A stray is so many times as far from its three nearest pictures as all but a fiftieth of the sample are.
STRAY, STRAY_NEIGHBOURS, MOST_OF_SAMPLE = 1.15, 3, 0.98
# However dense the sample is, a stray is at least this share of the usual distance from all of it.
OF_USUAL = 0.6
# The numbers that keep unlike strays apart.
STRAY_WIDTH = 32


class Limit:
    def beyond(self, parts: Parts) -> Tensor:
        """Of length 1 for a picture outside, and else zero, (..., F)."""
        raise NotImplementedError

    def holds(self, parts: Parts) -> Tensor:
        return ~self.beyond(parts).any(dim=-1)


@dataclass(frozen=True, eq=False)
class Scope(Limit):
    """It holds where a picture's best cosines with `things` and with `values` sum to over `least`."""

    things: Tensor
    values: Tensor
    least: Tensor

    def scores(self, parts: Parts) -> Tensor:
        return sum(  # type: ignore[return-value]
            (parts.meaning @ each.T).amax(dim=-1) for each in (self.things, self.values)
        )

    @remembered
    def beyond(self, parts: Parts) -> Tensor:
        return (self.scores(parts) <= self.least)[..., None].to(parts.meaning)


@dataclass(frozen=True, eq=False)
class Familiar(Limit):
    """It holds for all but strays: pictures that are unlike all that an aspect was made from.

    Attributes:
        turn: What `features` are multiplied by, if anything. It and the anchors are in half precision.
        anchors: Those pictures' directions.
        reach: The greatest mean cosine distance from the nearest of them.
    """

    features: Features
    turn: Tensor | None
    anchors: Tensor
    reach: float

    @cached_property
    def _in_full(self) -> tuple[Tensor | None, Tensor]:
        return None if self.turn is None else self.turn.float(), self.anchors.float()

    def directions(self, parts: Parts) -> Tensor:
        own, turn = self.features.points(parts), self._in_full[0]
        return F.normalize(own if turn is None else own @ turn, dim=-1)

    def remoteness(self, parts: Parts) -> Tensor:
        """About 1 at its reach. The nearest anchor does not count, since it may be the picture itself."""
        nearest = (self.directions(parts) @ self._in_full[1].T).topk(STRAY_NEIGHBOURS + 1).values
        return (1 - nearest[..., 1:].mean(dim=-1)).relu() / self.reach

    @remembered
    def beyond(self, parts: Parts) -> Tensor:
        """Each stray lies its own way, so that one as a query still finds the pictures that fit it."""
        own, anchors = self.directions(parts), self._in_full[1]
        is_stray = 1 - (own @ anchors.T).topk(STRAY_NEIGHBOURS).values.mean(-1, True) > self.reach
        return F.normalize((own - anchors.mean(dim=0))[..., -STRAY_WIDTH:], dim=-1) * is_stray


def strays(basis: Basis, sample: Parts, labelled: Parts) -> list[Familiar]:
    """What keeps them out. One that the sample has already must lie half as far again.

    A labelled picture is never one. A handful of pictures cannot say what is unlike them.
    """
    if len(sample.raw) < LEAST_PICTURES // 2:
        return []
    source, features = next(iter(basis.sources.items()))
    turn = basis.reader.towards_words.to(sample.raw).half() if source == "meaning" else None
    anchors = (found := Familiar(features, turn, sample.raw, 0)).directions(sample)
    # Copies of a picture do not vouch for it.
    cosines = (products := anchors @ anchors.T).masked_fill(products > 1 - 1e-4, -1)
    gaps = 1 - cosines.topk(STRAY_NEIGHBOURS).values.mean(dim=1)
    local, least = (
        STRAY * float(gaps.quantile(MOST_OF_SAMPLE)),
        OF_USUAL * float(1 - products.mean()),
    )
    kept = gaps <= max(1.5 * local, least)
    found = replace(found, anchors=anchors[kept].half(), reach=max(local, least, 1e-3))
    lone = found.directions(labelled)[~found.holds(labelled)].repeat(STRAY_NEIGHBOURS, 1)
    return [replace(found, anchors=torch.cat([found.anchors, lone.half()]))]


@dataclass(frozen=True)
class Outside(Term):
    """1 between a picture inside a scope and one outside. With no query, 1 for each one outside."""

    scope: Limit
    has_query: bool = True

    def points(self, parts: Parts) -> Tensor:
        return self.scope.beyond(parts)

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        return (self.points(candidates) - self.has_query * self.points(query)).square().sum(dim=2)


@dataclass(frozen=True, eq=False)
class Inside(Term):
    """A term that says nothing of the pictures outside a scope."""

    term: Term
    scope: Scope

    @remembered
    def points(self, parts: Parts) -> Tensor:
        return self.term.points(parts) * self.scope.holds(parts)[..., None]


def all_hold(scopes: Sequence[Limit], parts: Parts) -> Tensor:
    every = torch.ones(parts.raw.shape[:-1], dtype=torch.bool, device=parts.raw.device)
    return torch.stack([every, *(each.holds(parts) for each in scopes)]).all(dim=0)


def unscoped(aspect: Aspect) -> tuple[Aspect, list[Limit]]:
    """For weighing it against others, in which the distance to what lies outside must have no say."""
    rest = tuple(each for each in aspect.terms if not isinstance(each[1], Outside))
    scopes = [term.scope for _, term in aspect.terms if isinstance(term, Outside)]
    return Aspect(rest, aspect.name), scopes


def scoped(
    aspect: Aspect, scopes: Sequence[Limit], usual: Tensor, has_query: bool = True
) -> Aspect:
    """Any aspect, with the pictures outside some scopes last. `usual` are some of its distances."""
    far = 4 * float(usual.max()) + 1
    outside = tuple((far, Outside(each, has_query)) for each in scopes)
    return Aspect(aspect.terms + outside, aspect.name)


def of_things(
    basis: Basis,
    vocabulary: Vocabulary,
    things: Tensor,
    values: Tensor | None,
    is_there: bool = True,
) -> Scope:
    """From the vectors of what it applies to, and of its values if it has any.

    Args:
        is_there: Whether the user has spoken of it. The vocabulary has many that a collection lacks.
    """
    values, anything = things if values is None else values, vocabulary.anything
    lean = 0 if anything is None else ANYTHING * anything
    scope = Scope(THING * things - lean, values, things.new_zeros(()))
    scores = scope.scores(basis.sample)
    if anything is None:
        least = _parting(scores)
    elif scores.median() > LEAST and scores.quantile(0.1) > (
        LEAST if is_there else CLEARLY_OUTSIDE
    ):
        least = scores.new_tensor(LENIENT)
    else:
        least = (SHARE_OF_BEST * (best := _best(scores))).clamp(LEAST, MOST)
        if not is_there:
            least = least.maximum((2 * CLEARLY_INSIDE - best).clamp(max=CLEARLY_INSIDE))
    found = Scope(scope.things, values, least)
    # Scoring the sample again, for each of the vocabulary's aspects, would take a tenth of a fit.
    basis.sample.known[found] = (scores <= least)[..., None].to(scores)
    return found


def said(
    basis: Basis,
    vocabulary: Vocabulary,
    applies_to: Sequence[str],
    values: Tensor | None = None,
    known: Words | None = None,
) -> Scope:
    """A `known` aspect may have a plainer wording: "a top" alone could be a toy or a lid."""

    def worded(phrase: str) -> str:
        said = set(bare(phrase).removesuffix("s").split())
        own = known.entry.applies_to if known else []
        return THING_PROMPT.format(next((e for e in own if said <= set(e.split())), phrase))

    things = basis.reader.encode_words(list(map(worded, applies_to)))
    return of_things(basis, vocabulary, things, values)


def inferred(
    basis: Basis, vocabulary: Vocabulary, values: Sequence[str], vectors: Tensor
) -> Scope | None:
    """That of the vocabulary's aspect with such values, or else the kinds of picture that they fit."""
    if not (vocabulary.knows_cosines and basis.is_large):
        return None
    fit = ((meaning := basis.sample.meaning) @ vectors.T).amax(dim=1)
    # Every picture is of some kind, but it need not be one of a few that are typed.
    if (known := vocabulary.resembling(values)) and known is not vocabulary.words.get("kind"):
        if not len(known.things):
            return None
        scope = of_things(basis, vocabulary, known.things, known.values, is_there=False)
        # "Round" and "square" are shapes of toes, but of much else too.
        inside = scope.holds(basis.sample)
        if not fit[inside].mean() > fit[~inside].mean() + FITS_BETTER:
            return None
    else:
        # Half of a picture's score is its own fit, and half the usual fit of pictures of its subject.
        axes = basis.projected("meaning").axes[:, :SUBJECT_AXES]
        inputs = F.pad(meaning @ axes, (0, 1), value=1.0).cpu()
        slope = (
            torch.linalg.lstsq(inputs, fit[:, None].cpu(), driver="gelsd").solution[:, 0].to(fit)
        )
        scope = Scope((axes @ slope[:-1])[None] / 2, vectors / 2, FITS_BADLY - slope[-1] / 2)
        if _best(scope.scores(basis.sample)) + slope[-1] / 2 < FITS_WELL:
            return None
    # A guess is not worth a few stray pictures, and is wrong if it leaves none.
    return scope if 0 < scope.holds(basis.sample).float().mean() < 0.9 else None


def _best(scores: Tensor) -> Tensor:
    return scores.topk(len(scores) // 50 + 1).values.mean()


def _parting(scores: Tensor) -> Tensor:
    """Otsu's threshold (1979), for a tower whose cosines we do not know."""
    ranked, below = scores.sort().values, torch.arange(1, len(scores), device=scores.device)
    if not len(below):
        return ranked[0] - 1
    sums = (ranked - ranked.mean()).cumsum(dim=0)[:-1]
    place = int((sums.square() / (below * (len(scores) - below))).argmax())
    return ranked[place : place + 2].mean() - 1e-6
