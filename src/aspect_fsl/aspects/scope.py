"""Which pictures an aspect applies to: a shoe has no neckline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.aspects.sample import Sample
from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Aspect, Parts, Term
from aspect_fsl.model.reader import Reader
from aspect_fsl.vocabulary.known import Vocabulary, bare
from aspect_fsl.vocabulary.words import THING_PROMPT, Words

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
# Beyond any distance between two pictures' values.
FAR = 9.0


@dataclass(frozen=True)
class Scope:
    """It holds where a picture's best cosines with `things` and with `values` sum to over `least`."""

    things: Tensor
    values: Tensor
    least: Tensor

    def scores(self, parts: Parts) -> Tensor:
        return sum(  # type: ignore[return-value]
            (parts.meaning @ each.T).amax(dim=-1) for each in (self.things, self.values)
        )

    def holds(self, parts: Parts) -> Tensor:
        return self.scores(parts) > self.least

    def tensors(self) -> dict[str, Tensor]:
        return {f"scope {name}": each.clone() for name, each in vars(self).items()}

    @classmethod
    def among(cls, tensors: Mapping[str, Tensor], device: torch.device) -> "Scope | None":
        found = [tensors.get(f"scope {each.name}") for each in fields(cls)]
        return None if found[0] is None else cls(*(e.to(device) for e in found if e is not None))


@dataclass(frozen=True)
class Outside(Term):
    """1 between a picture inside a scope and one outside. With no query, 1 for each one outside."""

    scope: Scope
    has_query: bool = True

    def points(self, parts: Parts) -> Tensor:
        return (~self.scope.holds(parts))[..., None].to(parts.meaning)

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        return (self.points(candidates) - self.has_query * self.points(query)).square()[..., 0]


def of_values(reader: Reader, term: Term, scope: Scope | None, name: str | None = None) -> Aspect:
    """The aspect of a term that has values, with the pictures outside its scope last."""
    aspect = reading.from_term(reader, term, name)
    outside = reading.from_term(reader, Outside(scope)) * FAR if scope else Aspect(())
    return Aspect(aspect.terms + outside.terms, name)


def unscoped(aspect: Aspect) -> tuple[Aspect, list[Scope]]:
    """For weighing it against others, in which the distance to what lies outside must have no say."""
    rest = tuple(each for each in aspect.terms if not isinstance(each[1], Outside))
    scopes = [term.scope for _, term in aspect.terms if isinstance(term, Outside)]
    return Aspect(rest, aspect.name), scopes


def scoped(
    aspect: Aspect, scopes: Sequence[Scope], usual: Tensor, has_query: bool = True
) -> Aspect:
    """Any aspect, with the pictures outside some scopes last. `usual` are some of its distances."""
    far = 4 * float(usual.max()) + 1
    outside = tuple((far, Outside(each, has_query)) for each in scopes)
    return Aspect(aspect.terms + outside, aspect.name)


def of_things(
    sample: Sample,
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
    scores = scope.scores(sample.parts)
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
    return Scope(scope.things, values, least)


def said(
    sample: Sample,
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

    things = reading.encode_words(sample.reader, list(map(worded, applies_to)))
    return of_things(sample, vocabulary, things, values)


def inferred(
    sample: Sample, vocabulary: Vocabulary, values: Sequence[str], vectors: Tensor
) -> Scope | None:
    """That of the vocabulary's aspect with such values, or else the kinds of picture that they fit."""
    if not (vocabulary.world and sample.gallery and sample.reader.is_untrained):
        return None
    fit = ((meaning := sample.parts.meaning) @ vectors.T).amax(dim=1)
    # Every picture is of some kind, but it need not be one of a few that are typed.
    if (known := vocabulary.resembling(values)) and known is not vocabulary.words.get("kind"):
        if not len(known.things):
            return None
        scope = of_things(sample, vocabulary, known.things, known.values, is_there=False)
        # "Round" and "square" are shapes of toes, but of much else too.
        inside = scope.holds(sample.parts)
        if not fit[inside].mean() > fit[~inside].mean() + FITS_BETTER:
            return None
    else:
        # Half of a picture's score is its own fit, and half the usual fit of pictures of its subject.
        axes = sample.looks.axes[:, :SUBJECT_AXES]
        inputs = F.pad(meaning @ axes, (0, 1), value=1.0).cpu()
        slope = (
            torch.linalg.lstsq(inputs, fit[:, None].cpu(), driver="gelsd").solution[:, 0].to(fit)
        )
        scope = Scope((axes @ slope[:-1])[None] / 2, vectors / 2, FITS_BADLY - slope[-1] / 2)
        if _best(scope.scores(sample.parts)) + slope[-1] / 2 < FITS_WELL:
            return None
    # A guess is not worth a few stray pictures, and is wrong if it leaves none.
    return scope if 0 < scope.holds(sample.parts).float().mean() < 0.9 else None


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
