"""An aspect from labels, and how each label looks to the others."""

import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.aspects.saved import Key, Labels, Saved
from aspect_fsl.aspects.scan import as_tensor, scan
from aspect_fsl.aspects.values import encoded_values, in_order
from aspect_fsl.data.listing import some
from aspect_fsl.data.text import as_text
from aspect_fsl.model import reading
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.expectation import expectation
from aspect_fsl.model.fits import Fits
from aspect_fsl.model.graphs import rounded
from aspect_fsl.model.labelling import Start, Taught, taught
from aspect_fsl.model.scope import Limit
from aspect_fsl.model.sorting import NO_VALUE, NONE_OF_THESE, proper
from aspect_fsl.model.spelling import fold
from aspect_fsl.ranking import among
from aspect_fsl.stores.base import View

# More labels are sampled, the rarest values first.
MOST_LABELS = 10_000
JUDGED = 2000
# A label is in doubt if another value is this likely, and the label itself this unlikely.
RIVAL, OWN = 0.6, 0.15


class Verdict(NamedTuple):
    """A label, the probability that the others give it, and a likelier value if it is in doubt."""

    value: str
    confidence: float
    instead: str


def from_labels(
    fits: Fits,
    view: View,
    what: str,
    labels: Labels,
    values: Sequence[str] = (),
    applies_to: Sequence[str] = (),
    start: Start | None = None,
    before: Sequence[Limit] = (),
    ordered: bool = False,
) -> Saved:
    """
    Args:
        what: The aspect's name, for messages.
        values: More values, which need no label. If they are `ordered`, all of them.
        start, before: The aspect that they correct, and the scopes that it had.
    """
    reader, labels = fits.basis.reader, {key: each for key, each in labels.items() if each}
    labelled = view.pictures([key for key in labels if isinstance(key, int)])
    if not (present := [each for each in labelled if each.present]):
        raise InputError(f"No picture has a value of {what}; label some, or give only values.")
    fixed, row = start.values if start else (), f", as in the row of {present[0].name}"
    labels, values = one_spelling(what, labels, values, fixed, ordered, row)
    by_hash = sorted(present, key=lambda each: (each.hash, each.name))
    fitted = fitted_on([(each.hash, each.id) for each in by_hash], labels)
    # Those that are fitted on come first, and those whose picture is gone last.
    order: list[Key] = [*fitted, *(each.id for each in present), *labels]
    labels = {key: labels[key] for key in order}
    every, ids = value_table(labels.values(), values), np.array(list(labels)[: len(present)])
    embeddings = as_tensor(reader, view.embeddings(ids[: len(fitted)]))
    sampled = view.by_hash(np.array(view.settings.sample, np.int64)).hashes
    unlabelled = ~np.isin(sampled, [each.hash for each in present])
    (sorting, shares, _), quality = learned(
        fits,
        values,
        embeddings,
        every[: len(fitted)],
        unlabelled,
        applies_to,
        start,
        before,
        ordered,
    )
    work = partial(scan, reader, lambda parts: sorting.shares(parts)[..., : len(values)])
    rest = view.apply(work, ids[len(fitted) :])
    every_share = np.zeros(every.shape, np.float32)
    every_share[: len(ids)] = np.concatenate([shares.cpu().numpy(), rest.reshape(-1, len(values))])
    rivals = every_share * ~every
    # How each label looks to the others: its probability, its strongest rival's, and that rival.
    looks = [every_share.sum(axis=1, where=every), rivals.max(axis=1), rivals.argmax(axis=1)]
    tensors = {"verdicts": torch.from_numpy(np.column_stack(looks)).float()}
    definition: dict[str, Any] = {"values": values, "labels": list(labels.items())}
    definition |= {"applies_to": list(applies_to)} if applies_to else {}
    unused = list(sorting.values[len(values) :])
    definition |= {"corrects": start.name, "unused": unused} if start else {}
    definition |= {"ordered": True} if ordered else {}
    return Saved(definition, view.settings.encoder, tensors, quality, sorting.head, sorting.scopes)


def learned(
    fits: Fits,
    values: list[str],
    embeddings: Tensor,
    has: np.ndarray,
    unlabelled: np.ndarray,
    applies_to: Sequence[str] = (),
    start: Start | None = None,
    before: Sequence[Limit] = (),
    ordered: bool = False,
) -> tuple[Taught, dict[str, Any]]:
    """With its quality.

    Args:
        has: Whether each labelled picture has each value.
        unlabelled: Which of the sample's pictures are.
    """
    reader, sample = fits.basis.reader, fits.basis.sample
    parts, labels = reader.parts(embeddings), F.normalize(torch.as_tensor(has).to(embeddings), p=1)
    vectors = encoded_values(reader, values) if reader.config.knows_words and not start else None
    sorting, shares, _ = found = taught(
        fits, values, parts, labels, vectors, applies_to, start, before
    )
    judged = parts[None, :JUDGED]
    points = sorting.head.points_with(judged, shares[None, :JUDGED])[0]
    quality = _quality(points, reader.plain(fits).points(judged)[0], shares, has)
    rest = torch.from_numpy(unlabelled).to(reader.device)
    quality |= expectation(found, labels, sample, rest, start)
    if ordered:
        sorting = replace(sorting, head=in_order(fits, sorting.head, values, parts, labels))
    return found._replace(sorting=rounded(sorting)), quality


def as_values(label: object) -> list[str]:
    """A picture has none, one or several."""
    label = label.tolist() if isinstance(label, np.ndarray | Tensor) else label
    return list(filter(None, map(as_text, label if isinstance(label, list | tuple) else [label])))


def value_table(labels: Iterable[list[str]], values: list[str]) -> np.ndarray:
    """Whether each picture has each value."""
    places, rows = {value: place for place, value in enumerate(values)}, list(labels)
    found = np.zeros((len(rows), len(values)), bool)
    for row, own in enumerate(rows):
        found[row, [places[value] for value in own]] = True
    return found


def checked_order(values: Sequence[Any] | None, ordered: bool) -> list[str]:
    """The values that are given beside labels."""
    if ordered and not values:
        raise InputError(
            'Ordered values need their order; give them all, as in values=["sound", "worn", "broken"].'
        )
    texts = list(map(as_text, values)) if isinstance(values, list | tuple) else values
    return reading.checked_values(texts, least=2 if ordered else 1) if texts else []


def verdicts(saved: Saved) -> dict[Key, Verdict]:
    if not (labels := saved.labels):
        return {}
    values, judged = saved.definition["values"], saved.tensors["verdicts"].tolist()
    return {
        key: Verdict(
            "; ".join(proper(own)),
            share,
            values[int(place)] * (rival >= RIVAL and share <= OWN),
        )
        for (key, own), (share, rival, place) in zip(labels.items(), judged, strict=True)
    }


def one_spelling(
    what: str,
    labels: Labels,
    more: Sequence[str],
    fixed: Sequence[str] = (),
    ordered: bool = False,
    where: str = "",
) -> tuple[Labels, list[str]]:
    """The labels, and all values. Case and spaces do not count, and `fixed` spellings come first."""
    if not labels:
        raise InputError(f"No picture has a value of {what}; label at least one for each value.")
    counts = Counter([*(value for each in labels.values() for value in each), *more])
    spelling = {fold(value): value for value, _ in reversed(counts.most_common())}
    spelling |= {fold(each): each for each in (*fixed, *(more if ordered else ()))}
    spelling |= dict.fromkeys({NO_VALUE, NONE_OF_THESE} & spelling.keys(), NO_VALUE)
    labels = {
        key: list(dict.fromkeys(spelling[fold(value)] for value in each))
        for key, each in labels.items()
    }
    if len(values := sorted(set(spelling.values()), key=_in_order)) == 1:
        raise InputError(
            f"{what} has only one value, {values[0]!r}{where}; an aspect needs at least two."
        )
    if len(spelling) > reading.MAX_VALUES:
        raise InputError(
            f"{what} has {len(spelling):,} values ({some(spelling.values())}), over the limit of "
            f"{reading.MAX_VALUES:,}; choose a coarser column."
        )
    if len(labels) >= 20 and max(counts.values()) == 1:
        warnings.warn(
            f"No value of {what} occurs twice, as with ids, so there is little to learn.",
            stacklevel=2,
        )
    if not ordered:
        return labels, values
    order = proper(spelling[fold(each)] for each in more)
    if others := [each for each in proper(values) if each not in order]:
        raise InputError(
            f"The label {others[0]!r} has no place among the ordered values of {what} ({some(order)}); "
            "add it to them."
        )
    return labels, order + [NO_VALUE] * (NO_VALUE in values)


def _in_order(value: str) -> tuple[int, str]:
    """Whole numbers go by their size, so that the values of a data set's classes keep their places."""
    return len(value) if value.isdecimal() else 10**6, fold(value)


def fitted_on(pictures: Sequence[tuple[Hashable, int]], labels: Labels) -> list[int]:
    """Of some contents and ids in a random order. Copies count once: one would vouch for the other."""
    ids = list({(content, *labels[id]): id for content, id in pictures}.values())
    seen: Counter[str] = Counter()
    early = []
    for id in ids:
        seen[labels[id][0]] += 1
        early.append(seen[labels[id][0]] <= 5)
    kept = np.sort(np.argsort(~np.array(early), kind="stable")[:MOST_LABELS])
    return [ids[place] for place in kept]


def _quality(points: Tensor, plain: Tensor, shares: Tensor, has: np.ndarray) -> dict[str, Any]:
    """Of search among the labelled pictures, and of the likeliest value. No picture's own label is used."""
    gaps = torch.cdist(plain, plain).fill_diagonal_(torch.inf)
    judged, rows = has[: len(plain)], np.arange(len(has))
    neighbours = judged[gaps.argmin(dim=1).cpu().numpy()]
    return {
        "labels": len(has),
        **among(points.cpu().numpy(), judged),
        "accuracy": float(has[rows, shares.argmax(dim=1).cpu().numpy()].mean()),
        "plain": among(plain.cpu().numpy(), judged)
        | {"accuracy": float((neighbours & judged).any(axis=1).mean())},
    }
