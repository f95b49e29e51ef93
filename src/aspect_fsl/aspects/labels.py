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

from aspect_fsl.aspects.fits import Fit, Fits, Look
from aspect_fsl.aspects.ridge import as_words, fit
from aspect_fsl.aspects.sample import Sample
from aspect_fsl.aspects.saved import Key, Labels, Saved
from aspect_fsl.aspects.scan import as_tensor, scan
from aspect_fsl.aspects.scope import Scope
from aspect_fsl.aspects.values import scope_of, words_for
from aspect_fsl.data.listing import some
from aspect_fsl.model import reading
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.reader import Reader
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.words import Values
from aspect_fsl.ranking import among
from aspect_fsl.stores.base import View
from aspect_fsl.stores.batch import Picture

# More labels are sampled, the rarest values first.
MOST_LABELS = 10_000
JUDGED = 2000
# A label is in doubt if another value is this likely, and the label itself this unlikely.
RIVAL, OWN = 0.6, 0.15
# Of the labelled pictures, for a guess at what the aspect applies to to stand.
LEAST_INSIDE = 0.9
PRIOR = "directions", "typical"


class Verdict(NamedTuple):
    """A label, the probability that the others give it, and a likelier value if it is in doubt."""

    value: str
    confidence: float
    instead: str


class Start(NamedTuple):
    """How an aspect of the vocabulary sorted the pictures before any label corrected it."""

    values: list[str]
    term: Values
    scope: Scope | None

    @classmethod
    def of(cls, sample: Sample, fit: Fit | Look) -> "Start":
        if isinstance(fit, Fit) and not fit.is_sharp:
            return cls(fit.words.entry.values, fit.as_words, fit.scope)
        sorting = fit.sorting
        places = sorting(sample.parts)[:, 1].long()
        used = places[places >= 0].unique()
        targets = (places[places >= 0, None] == used).to(sample.parts.raw)
        term = as_words(sample.basis, sample.parts[places >= 0], targets)
        return cls([sorting.values[each] for each in used.tolist()], term, sorting.scope)

    @classmethod
    def kept_in(cls, saved: Saved, reader: Reader) -> "Start | None":
        if "start directions" not in saved.tensors:
            return None
        term = Values(*(saved.tensors[f"start {each}"].to(reader.device) for each in PRIOR))
        return cls(saved.definition["start"], term, saved.scope(reader))

    def words(self, values: list[str]) -> Values:
        """A value that it did not have starts as unlikely."""
        places = [self.values.index(each) if each in self.values else -1 for each in values]
        directions, typical = vars(self.term).values()
        return Values(F.pad(directions, (0, 0, 0, 1))[places], F.pad(typical, (0, 1))[places])


def from_labels(
    fits: Fits,
    view: View,
    what: str,
    labels: Labels,
    values: Sequence[str] = (),
    applies_to: Sequence[str] = (),
    start: Start | None = None,
) -> Saved:
    """
    Args:
        what: The aspect's name, for messages.
        values: More values, which need no label.
        start: It serves in place of the values' words.
    """
    sample = fits.sample
    reader, labels = sample.reader, {key: each for key, each in labels.items() if each}
    labelled = view.pictures([key for key in labels if isinstance(key, int)])
    if not (present := [each for each in labelled if each.present]):
        raise InputError(f"No picture has a value of {what}; label some, or give only values.")
    labels, values = _one_spelling(what, labels, values, present[0].name)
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
    basis = sample.basis
    words, vectors = (start.words(values), None) if start else words_for(sample, values)
    scope = start.scope if start else scope_of(fits, values, vectors, applies_to)
    if scope and not (start or applies_to) and scope.holds(parts).float().mean() < LEAST_INSIDE:
        scope = None
    with torch.enable_grad():
        term, held_out, points = fit(basis, parts, targets / targets.sum(1, True), words)
    shares = held_out.softmax(dim=1)
    plain = reader.plain_points(embeddings[:JUDGED], sample.seen_by_gate)
    quality = _quality(points[:JUDGED], plain, shares, has)
    work = partial(scan, reader, lambda parts: term.logits(parts).softmax(dim=2))
    rest = view.apply(work, ids[len(fitted) :])
    every_share = np.zeros(every.shape, np.float32)
    every_share[: len(ids)] = np.concatenate([shares.cpu().numpy(), rest.reshape(-1, len(values))])
    rivals = every_share * ~every
    # How each label looks to the others: its probability, its strongest rival's, and that rival.
    judged = np.column_stack(
        [every_share.sum(axis=1, where=every), rivals.max(axis=1), rivals.argmax(axis=1)]
    )
    tensors = vars(term) | {"verdicts": torch.from_numpy(judged).float()}
    tensors |= scope.tensors() if scope else {}
    definition: dict[str, Any] = {"values": values, "labels": list(labels.items())}
    definition |= {"applies_to": list(applies_to)} if applies_to else {}
    if start:
        tensors |= {f"start {name}": each for name, each in vars(start.term).items()}
        definition["start"] = start.values
    return Saved(definition, sample.encoder, tensors, quality)


def verdicts(saved: Saved) -> dict[Key, Verdict]:
    if not (labels := saved.labels):
        return {}
    values, judged = saved.definition["values"], saved.tensors["verdicts"].tolist()
    return {
        key: Verdict("; ".join(own), share, values[int(place)] * (rival >= RIVAL and share <= OWN))
        for (key, own), (share, rival, place) in zip(labels.items(), judged, strict=True)
    }


def _one_spelling(
    what: str, labels: Labels, more: Sequence[str], one_name: str
) -> tuple[Labels, list[str]]:
    counts = Counter([*(value for each in labels.values() for value in each), *more])
    spelling = {fold(value): value for value, _ in reversed(counts.most_common())}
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
