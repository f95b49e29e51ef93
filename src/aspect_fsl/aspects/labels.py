"""An aspect from labels, and how each label looks to the others."""

import warnings
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.aspects.saved import Key, Labels, Saved
from aspect_fsl.aspects.scan import as_tensor, scan
from aspect_fsl.aspects.values import encoded_values
from aspect_fsl.data.listing import some
from aspect_fsl.model import reading
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.fits import NO_VALUE, Fits, proper
from aspect_fsl.model.labelling import Start, taught
from aspect_fsl.model.scope import Limit
from aspect_fsl.model.spelling import fold
from aspect_fsl.ranking import among
from aspect_fsl.stores.base import View
from aspect_fsl.stores.batch import Picture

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
) -> Saved:
    """
    Args:
        what: The aspect's name, for messages.
        values: More values, which need no label.
        start, before: The aspect that they correct, and the scopes that it had.
    """
    reader, labels = fits.basis.reader, {key: each for key, each in labels.items() if each}
    labelled = view.pictures([key for key in labels if isinstance(key, int)])
    if not (present := [each for each in labelled if each.present]):
        raise InputError(f"No picture has a value of {what}; label some, or give only values.")
    labels, values = _one_spelling(
        what, labels, values, start.values if start else (), present[0].name
    )
    fitted = _sampled(present, labels)
    # Those that are fitted on come first, and those whose picture is gone last.
    order: list[Key] = [*fitted, *(each.id for each in present), *labels]
    labels = {key: labels[key] for key in order}
    places = {value: place for place, value in enumerate(values)}
    every = np.zeros((len(labels), len(values)), bool)
    for row, own in enumerate(labels.values()):
        every[row, [places[value] for value in own]] = True
    ids, has = np.array(list(labels)[: len(present)]), every[: len(fitted)]
    embeddings = as_tensor(reader, view.embeddings(ids[: len(fitted)]))
    parts, targets = reader.parts(embeddings), torch.as_tensor(has).to(embeddings)
    vectors = encoded_values(reader, values) if reader.config.knows_words and not start else None
    found = taught(
        fits, values, parts, F.normalize(targets, p=1), vectors, applies_to, start, before
    )
    judged, shares = parts[None, :JUDGED], found.held_out
    points = found.head.points_with(judged, shares[None, :JUDGED])[0]
    quality = _quality(points, reader.plain(fits).points(judged)[0], shares, has)
    work = partial(scan, reader, lambda parts: found.head.shares(parts)[..., : len(values)])
    rest = view.apply(work, ids[len(fitted) :])
    every_share = np.zeros(every.shape, np.float32)
    every_share[: len(ids)] = np.concatenate([shares.cpu().numpy(), rest.reshape(-1, len(values))])
    rivals = every_share * ~every
    # How each label looks to the others: its probability, its strongest rival's, and that rival.
    looks = [every_share.sum(axis=1, where=every), rivals.max(axis=1), rivals.argmax(axis=1)]
    tensors = {"verdicts": torch.from_numpy(np.column_stack(looks)).float()}
    definition: dict[str, Any] = {"values": values, "labels": list(labels.items())}
    definition |= {"applies_to": list(applies_to)} if applies_to else {}
    definition |= {"corrects": start.name, "unused": found.unused} if start else {}
    return Saved(definition, view.settings.encoder, tensors, quality, found.head, found.scopes)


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


def _one_spelling(
    what: str, labels: Labels, more: Sequence[str], fixed: Sequence[str], one_name: str
) -> tuple[Labels, list[str]]:
    counts = Counter([*(value for each in labels.values() for value in each), *more])
    spelling = {fold(value): value for value, _ in reversed(counts.most_common())}
    spelling |= {fold(each): each for each in (*fixed, *{NO_VALUE} & spelling.keys())}
    labels = {
        key: list(dict.fromkeys(spelling[fold(value)] for value in each))
        for key, each in labels.items()
    }
    if len(spelling) == 1:
        (value,) = spelling.values()
        raise InputError(
            f"{what} has only one value, {value!r}, as in the row of {one_name}; an aspect needs at "
            "least two."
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
    return labels, sorted(spelling.values(), key=fold)


def _sampled(pictures: list[Picture], labels: Labels) -> list[int]:
    """In a fixed random order, with copies once: one would vouch for the other."""
    pictures = sorted(pictures, key=lambda each: (each.hash, each.name))
    ids = list({(each.hash, *labels[each.id]): each.id for each in pictures}.values())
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
