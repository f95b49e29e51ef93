"""The ways to make an aspect, from examples, words or a name, and saying which one examples show."""

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Real

import torch
from torch import Tensor
from torch.nn import functional as F

from .aspect import Aspect, Term
from .errors import InputError
from .gallery import Gallery
from .reader import Reader
from .spelling import fold
from .text_tower import encode_texts
from .words import Values, information

# An aspect counts as varied from this share of the variance that its own examples typically have.
VARIED = 0.4
MAX_VALUES = 1000
PROMPTS = ("a photo of {}.", "a photo of something {}.", "{}.")
# In bits. Values that tell less of a gallery's pictures do not divide it.
LEAST_INFORMATION = 0.15
# In units of the temperature: a candidate that surely has the query's value leads by twice this.
WORDS_WEIGHT = 3.0

Names = str | Sequence[str] | Mapping[str, float]


def check_one_way(**ways: object) -> None:
    given = [name for name, way in ways.items() if way is not None]
    if len(given) > 1:
        first = given[0] if given[0] == "examples" else f"--{given[0]}"
        raise InputError(f"Give either {first} or --{given[1]}, not both.")


def from_examples(reader: Reader, examples: Tensor, gallery: Gallery | None = None) -> Aspect:
    """The aspect of one set of embeddings. None give plain similarity."""
    return reader.read(examples, torch.arange(len(examples), device=examples.device)[None], gallery)


def match_distances(
    reader: Reader, embeddings: Tensor, candidates: int, named: Aspect | None = None
) -> Tensor:
    """To one task's candidates. The embeddings are of its query, of those, and of its examples."""
    parts = reader.parts(embeddings[: 1 + candidates])[None]
    aspect = named or from_examples(reader, embeddings[1 + candidates :])
    return aspect.distances(parts[:, :1], parts[:, 1:])[0]


def encode_words(reader: Reader, texts: Sequence[str]) -> Tensor:
    if not (reader.config.tower and reader.config.knows_words):
        raise InputError(
            f"The model's backbone {reader.config.backbone} has no text tower, so it knows no words; "
            "give examples, or use the default model."
        )
    return encode_texts(reader.config.tower, texts).to(reader.device)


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
    return F.normalize(encode_words(reader, texts).unflatten(0, (len(values), -1)).mean(dim=1))


def values_term(reader: Reader, values: Sequence[str], gallery: Gallery | None = None) -> Values:
    term = Values.of(
        encode_values(reader, checked_values(values)), gallery.sample if gallery else None
    )
    warn_unless_divided(term, values, gallery)
    return term


def from_term(reader: Reader, term: Term, name: str | None = None) -> Aspect:
    return Aspect(((WORDS_WEIGHT * reader.config.temperature, term),), name)


def warn_unless_divided(term: Values, values: Sequence[str], gallery: Gallery | None) -> None:
    if not gallery:
        return
    shares = (gallery.sample.meaning @ term.directions.T).softmax(dim=1)
    if information(shares) < LEAST_INFORMATION:
        commonest = values[int(shares.mean(dim=0).argmax())]
        cause = (
            f"nearly all read as {commonest!r}"
            if shares.mean(dim=0).max() > 0.8
            else "none fits clearly"
        )
        warnings.warn(
            f"The values do not divide the gallery's pictures ({cause}), so hits may be no better than "
            "plain similarity's; try other words, or examples.",
            stacklevel=3,
        )


def in_vocabulary(reader: Reader, name: str) -> str | None:
    """What the vocabulary calls the aspect that has this name, or this other name."""
    known = (reader.config.vocabulary or {}).items()
    return next((own for own, each in known if fold(name) in (own, *each["also"])), None)


def from_name(reader: Reader, aspect: str) -> Aspect:
    """A trained aspect's average mask, or else an aspect of the model's vocabulary."""
    trained, name = list(reader.config.aspect_spreads or {}), fold(aspect)
    if name in trained:
        return reader.masked(reader.aspect_masks[sorted(trained).index(name)][None, :, None, None])
    if own := in_vocabulary(reader, name):
        return from_term(reader, reader.vocabulary()[own], own)
    raise unknown(
        reader, aspect, list(dict.fromkeys([*trained, *(reader.config.vocabulary or {})]))
    )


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
    gallery: Callable[[], Gallery | None] = lambda: None,
) -> Aspect:
    """One aspect, or a weighted sum of several, each brought to a mean distance of 1 in the gallery."""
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
        sample = gallery()
        usual = float(aspect.distances(*sample.pairs).mean()) + 1e-9 if sample else 1.0
        found += aspect * (weight / total / usual)
    return found


def from_words(reader: Reader, aspect: Names | None, values: Sequence[str] | None) -> Aspect | None:
    """The aspect of names or of values where there is no gallery, or None if neither is given."""
    if values is not None:
        return from_term(reader, values_term(reader, values))
    return None if aspect is None else combined(aspect, lambda name: from_name(reader, name))


def variances(reader: Reader, examples: Tensor) -> Tensor:
    """How far apart sets of examples, (sets, E, D), lie under each named mask, (sets, aspects)."""
    learned = reader.parts(examples.flatten(0, 1)).learned.flatten(1)
    return learned.unflatten(0, examples.shape[:2]).var(dim=1) @ reader.aspect_masks.square().T


def check_shown(reader: Reader, examples: Tensor) -> None:
    """Warn of examples that show no aspect, or several."""
    if reader.config.aspect_spreads or not reader.gate or identical(examples):
        read_aspect(reader, examples)


def identical(examples: Tensor) -> bool:
    return bool((examples - examples[0]).abs().max() <= 1e-4 * examples.abs().max())


@torch.no_grad()
def read_aspect(
    reader: Reader,
    examples: Tensor,
    warn_of_many: bool = True,
    gallery: Gallery | None = None,
) -> str | None:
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
        return from_examples(reader, examples, gallery).name if reader.gate else None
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
