"""The ways to make an aspect, from examples, words or a name, and saying which one examples show."""

import math
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from .aspect import Aspect, Parts
from .basis import LOOK, Basis
from .errors import InputError
from .evidence import Evidence, Way
from .fits import Fits
from .reader import Reader
from .scope import all_hold
from .spelling import fold
from .words import Values, entropy

# An aspect counts as varied from this share of the variance that its own examples typically have.
VARIED = 0.4
MAX_VALUES = 1000
PROMPTS = ("a photo of {}.", "a photo of something {}.", "{}.")
# A named block is a reading if it agrees well with the whole. Less is enough if it has this much weight.
AGREES, AGREES_A_LITTLE, SHARE = 0.7, 0.4, 0.08
# It repeats a likelier one that it agrees with so well.
REPEATS, MOST_READINGS = 0.5, 4
LEAST_INSIDE, LEAST_INFORMATION = 0.75, 0.45

Names = str | Sequence[str] | Mapping[str, float]


def check_one_way(**ways: object) -> None:
    given = [name for name, way in ways.items() if way is not None]
    if len(given) > 1:
        first = given[0] if given[0] == "examples" else f"--{given[0]}"
        raise InputError(f"Give either {first} or --{given[1]}, not both.")


def from_examples(reader: Reader, examples: Tensor, fits: Fits | None = None) -> Aspect:
    """The aspect of one set of embeddings. None give plain similarity."""
    return reader.read(examples, torch.arange(len(examples), device=examples.device)[None], fits)


def match_distances(
    reader: Reader, embeddings: Tensor, candidates: int, named: Aspect | None = None
) -> Tensor:
    """To one task's candidates. The embeddings are of its query, of those, and of its examples."""
    parts = reader.parts(embeddings[: 1 + candidates])[None]
    aspect = named or from_examples(reader, embeddings[1 + candidates :])
    return aspect.distances(parts[:, :1], parts[:, 1:])[0]


def checked_values(values: Sequence[str], least: int = 2) -> list[str]:
    if not isinstance(values, list | tuple) or not all(isinstance(each, str) for each in values):
        raise InputError('Give the values as a list of words, such as ["striped", "plain"].')
    if len(values) > MAX_VALUES:
        raise InputError(
            f"{len(values):,} values are over the limit of {MAX_VALUES:,}; give fewer."
        )
    keys = list(map(fold, values))
    if "" in keys:
        raise InputError("One of the values is empty; remove it.")
    if len(values) < least:
        raise InputError(
            f"An aspect needs at least two values, not {len(values)}; add what else a picture "
            "could be, as in striped,plain."
        )
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"The value {twice[0]!r} is given twice; remove the duplicate.")
    return [each.strip() for each in values]


def encode_values(reader: Reader, values: Sequence[str]) -> Tensor:
    """Each value as the mean of a few prompts, (values, M)."""
    texts = [prompt.format(value.replace("_", " ")) for value in values for prompt in PROMPTS]
    return F.normalize(reader.encode_words(texts).unflatten(0, (len(values), -1)).mean(dim=1))


def values_term(reader: Reader, values: Sequence[str]) -> Values:
    return Values.of(encode_values(reader, checked_values(values)))


def from_name(reader: Reader, aspect: str) -> Aspect:
    """A taught aspect, a trained one's average mask, or else an aspect of the model's vocabulary."""
    trained, name = list(reader.config.aspect_spreads or {}), fold(aspect)
    if name in reader.taught:
        return reader.taught[name].vectors.aspect
    if name in trained:
        return reader.masked(reader.aspect_masks[sorted(trained).index(name)][None, :, None, None])
    vocabulary = reader.vocabulary()
    if called := vocabulary.called(name):
        term = Values.of(vocabulary.words[called[0]].values)
        return reader.with_values(Aspect.of(term), (), called[0])
    general = (own for own, each in vocabulary.words.items() if each.entry.general)
    raise unknown(reader, aspect, list(dict.fromkeys([*reader.taught, *trained, *general])))


def unknown(reader: Reader, aspect: str, names: Sequence[str]) -> InputError:
    if names:
        cure = f"choose from {', '.join(names)}"
        cure += "" if reader.config.knows_words else " (with no text tower, it knows no words)"
    elif reader.config.knows_words:
        cure = "it has no named aspects, so give --values or examples"
    else:
        cure = "it has no named aspects and no text tower, so give examples"
    return InputError(f"The model knows no aspect {aspect!r}; {cure}.")


def combined(
    names: Names,
    named: Callable[[str], Aspect],
    basis: Basis | None = None,
) -> Aspect:
    """One aspect, or a weighted sum of several, each brought to a mean distance of 1 in the sample."""
    if isinstance(names, str):
        return named(names)
    if not isinstance(names, Mapping | list | tuple):
        raise InputError("Give the aspect as a name, a list of names, or a mapping to weights.")
    weighted = list(names.items()) if isinstance(names, Mapping) else [(name, 1) for name in names]
    for name, weight in weighted:
        if not (isinstance(weight, Real) and 0 <= weight <= sys.float_info.max):
            raise InputError(
                f"The weight of {name} must be a number from 0 up, not {str(weight)[:20]}."
            )
    # Their sum must not overflow.
    largest = max([1, *(weight for _, weight in weighted)])
    weighted = [(name, weight / largest) for name, weight in weighted]
    total, aspects = sum(weight for _, weight in weighted), [named(name) for name, _ in weighted]
    if not total:
        raise InputError("No aspect has a weight above 0; give at least one.")
    if len(aspects) == 1:
        return aspects[0]
    found = Aspect(())
    for aspect, (_, weight) in zip(aspects, weighted, strict=True):
        usual = float(aspect.among(basis.sample).mean()) + 1e-9 if basis and basis.is_large else 1.0
        found += aspect * (weight / total / usual)
    return found


def from_words(reader: Reader, aspect: Names | None, values: Sequence[str] | None) -> Aspect | None:
    """The aspect of names or of values where there is no gallery, or None if neither is given."""
    if values is not None:
        return reader.with_values(Aspect.of(values_term(reader, values)), ())
    return None if aspect is None else combined(aspect, lambda name: from_name(reader, name))


def variances(reader: Reader, examples: Tensor) -> Tensor:
    """How far apart sets of examples, (sets, E, D), lie under each named mask, (sets, aspects)."""
    learned = reader.parts(examples.flatten(0, 1)).learned.flatten(1)
    return learned.unflatten(0, examples.shape[:2]).var(dim=1) @ reader.aspect_masks.square().T


def check_shown(reader: Reader, examples: Tensor) -> None:
    """Warn of examples that show no aspect, or several."""
    if reader.config.aspect_spreads or not reader.reads_blocks or identical(examples):
        read_aspect(reader, examples)


def identical(examples: Tensor) -> bool:
    return bool((examples - examples[0]).abs().max() <= 1e-4 * examples.abs().max())


@torch.no_grad()
def read_aspect(reader: Reader, examples: Tensor, warn_of_many: bool = True) -> str | None:
    """The name of the aspect that these embeddings show, or None if the model has none for it."""
    if not len(examples):
        return None
    if identical(examples):
        warnings.warn(
            "The examples are identical, so they show no aspect; give some that differ.",
            stacklevel=2,
        )
        return None
    if not (typical := reader.config.aspect_spreads):
        if not reader.reads_blocks:
            return None
        members = torch.eye(len(examples), device=examples.device)[None]
        evidence = reader.evidence(reader.parts(examples)[None], members, Way.EXAMPLES, None)
        return next(iter(readings_of(reader, evidence, None, reader.parts(examples))), None)
    names, found = sorted(typical), variances(reader, examples[None])[0].tolist()
    varied = [
        name for name, each in zip(names, found, strict=True) if each > VARIED * typical[name]
    ]
    if warn_of_many and len(varied) > max(1, len(names) / 2):
        warnings.warn(
            f"The examples vary in {', '.join(varied)} at once, so the aspect is unclear; give some "
            "that are alike in all but one.",
            stacklevel=2,
        )
        return None
    mask = from_examples(reader, examples).mask.values.flatten(1)
    return names[int(torch.cosine_similarity(mask, reader.aspect_masks).argmax())]


def readings_of(reader: Reader, evidence: Evidence, fits: Fits | None, shown: Parts) -> list[str]:
    """The names of the blocks that agree with what one task shows, the likeliest first.

    An aspect that does not apply to the `shown` pictures may part them well, but is no reading of them.
    """
    code, weights = evidence.code, reader.weigh(evidence)
    if code.sample is None:
        # With no collection to agree in, its words must tell the examples apart.
        apart = {e.name: _information(e.term, shown) for e in code.blocks if e.name}
        best = max(apart, key=apart.__getitem__, default="")
        return [best] if apart.get(best, 0) >= LEAST_INFORMATION else []
    shares, found = (weights.whole + weights.along)[0], dict[int, str]()
    agrees = code.agreement @ shares / (shares @ code.agreement @ shares + 1e-9).sqrt()
    for place in (shares + agrees).argsort(descending=True).tolist():
        name = code.blocks[place].name
        if not (
            name
            and fits
            and agrees[place] >= (AGREES_A_LITTLE if shares[place] > SHARE else AGREES)
        ):
            continue
        applies = name == LOOK or all_hold(fits[name].scopes, shown).float().mean() >= LEAST_INSIDE
        # The looks agree with everything, so they never stand in for an aspect that has words.
        if applies and all(
            code.agreement[place, e] < REPEATS for e, own in found.items() if own != LOOK
        ):
            found[place] = name
    return list(found.values())[:MOST_READINGS]


def _information(words: Any, shown: Parts) -> float:
    """From 0 to 1: each picture is sure of a value, and each of its own."""
    shares = words.logits(shown).softmax(dim=1)
    return float(entropy(shares.mean(dim=0)) - entropy(shares).mean()) / math.log(
        max(2, len(shares))
    )
