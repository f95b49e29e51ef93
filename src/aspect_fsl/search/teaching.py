"""Make a saved aspect from values, from examples, or from labels."""

import json
import os
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.data.content import content_hash
from aspect_fsl.data.listing import some
from aspect_fsl.data.text import as_text
from aspect_fsl.encoding.cache import open_cache
from aspect_fsl.model import reading
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.task_forms import check_examples
from aspect_fsl.model.words import Values
from aspect_fsl.ranking import among
from aspect_fsl.search.collection import Collection, Name, Pictures
from aspect_fsl.search.fitting import Basis, fit
from aspect_fsl.search.rows import Column, values_in
from aspect_fsl.search.saved import Saved

# More labels are sampled, the rarest values first.
MOST_LABELS = 10_000
JUDGED = 2000
# In characters. A longer value is no word.
LONGEST_WORD = 60

Labels = dict[str, list[str]]


def from_values(collection: Collection, values: Sequence[str]) -> Saved:
    term = reading.values_term(collection.model, values, collection.gallery)
    return Saved({"values": reading.checked_values(values)}, collection.identity, vars(term))


def from_examples(collection: Collection, examples: Pictures) -> Saved:
    check_examples(len(examples))
    embeddings = collection.embed(examples)
    reading.check_shown(collection.model, embeddings)

    def name(picture: Any) -> str:
        if not isinstance(picture, str | os.PathLike):
            return ""
        return os.path.abspath(picture) if collection.id_of(picture) is None else os.fspath(picture)

    return Saved(
        {"examples": list(map(name, examples))}, collection.identity, {"examples": embeddings}
    )


def column_labels(collection: Collection, name: str) -> Labels:
    column, view = Column.of(collection, name), collection.view
    records = view.records(view.select({column.heading: view.cells(column.heading)}))
    return {
        each.name: values_in(collection, column.heading, each.row[column.heading])
        for each in records
    }


def given_labels(collection: Collection, labels: Mapping[str, Any]) -> Labels:
    if not isinstance(labels, Mapping):
        raise InputError(
            'Give the labels as a mapping from file names to values, such as {"a.jpg": "red"}.'
        )
    for name in labels:
        collection.id_of(Name(os.fspath(name)))
    lists = {
        os.fspath(name): each if isinstance(each, list | tuple) else [each]
        for name, each in labels.items()
    }
    return {name: list(filter(None, map(as_text, each))) for name, each in lists.items()}


def from_labels(
    collection: Collection, what: str, labels: Labels, values: Sequence[str] = ()
) -> Saved:
    """
    Args:
        what: The aspect's name, for messages.
        values: More values, which need no label.
    """
    model, view = collection.model, collection.view
    labels, values = _one_spelling(
        what, {name: each for name, each in labels.items() if each}, values
    )
    found = {name: id for name in labels if (id := view.find(name)) is not None}
    if not found:
        raise InputError(f"No picture has a value of {what}; label some, or give only values.")
    names = _sampled(collection, found, labels)
    # Those that are fitted on come first, and those whose picture is gone last.
    labels = {name: labels[name] for name in [*names, *found, *labels]}
    places = {value: place for place, value in enumerate(values)}
    every = np.zeros((len(labels), len(values)), bool)
    for row, own in enumerate(labels.values()):
        every[row, [places[value] for value in own]] = True
    ids, has = np.array([found[name] for name in labels if name in found]), every[: len(names)]
    embeddings = collection.stored(ids[: len(names)])
    parts, targets = model.parts(embeddings), torch.as_tensor(has).to(embeddings)
    basis = collection.once(
        "basis", lambda: Basis.of(collection.sample, model.head.raw_distance.sizes)
    )
    with torch.enable_grad():
        term, held_out, points = fit(
            basis, parts, targets / targets.sum(1, True), _words(collection, values)
        )
    shares = held_out.softmax(dim=1)
    quality = _quality(points[:JUDGED], model.plain_points(embeddings[:JUDGED]), shares, has)
    rest = view.apply(
        collection.work(lambda parts: term.logits(parts).softmax(dim=2)), ids[len(names) :]
    )
    every_share = np.zeros(every.shape, np.float32)
    every_share[: len(ids)] = np.concatenate([shares.cpu().numpy(), rest.reshape(-1, len(values))])
    rivals = every_share * ~every
    # How each label looks to the others: its probability, its strongest rival's, and that rival.
    verdicts = np.column_stack(
        [every_share.sum(axis=1, where=every), rivals.max(axis=1), rivals.argmax(axis=1)]
    )
    tensors = vars(term) | {"verdicts": torch.from_numpy(verdicts).float()}
    return Saved({"values": values, "labels": labels}, collection.identity, tensors, quality)


def _words(collection: Collection, values: list[str]) -> Values | None:
    """A built-in aspect's values have their words already."""
    model = collection.model
    for name, known in (model.config.vocabulary or {}).items():
        if set(known["values"]) == set(values):
            term = model.vocabulary(collection.gallery)[name]
            order = list(map(known["values"].index, values))
            return Values(term.directions[order], term.typical[order])
    if not model.config.knows_words:
        return None
    return Values.of(_encoded(model, [each[:LONGEST_WORD] for each in values]), collection.sample)


def _encoded(model: AspectCTMModel, values: list[str]) -> Tensor:
    """A column's values take the text tower seconds, so those of a published one are cached."""
    if not (revision := (model.config.tower or {}).get("revision")):
        return reading.encode_values(model, values)
    hashes = np.array(
        [content_hash(json.dumps([each, reading.PROMPTS]).encode()) for each in values]
    )
    with open_cache(f"words-{revision}") as cache:
        if len(new := np.flatnonzero(~cache.holds(hashes))):
            cache.put(
                hashes[new],
                reading.encode_values(model, [values[each] for each in new]).cpu().numpy(),
            )
        return torch.from_numpy(np.stack(list(map(cache.get, hashes.tolist())))).to(model.device)


def _one_spelling(what: str, labels: Labels, more: Sequence[str]) -> tuple[Labels, list[str]]:
    counts = Counter([*(value for each in labels.values() for value in each), *more])
    spelling = {fold(value): value for value, _ in reversed(counts.most_common())}
    labels = {
        name: list(dict.fromkeys(spelling[fold(value)] for value in each))
        for name, each in labels.items()
    }
    if len(spelling) == 1 and labels:
        name, (value,) = next(iter(labels.items()))
        raise InputError(
            f"{what} has only one value, {value!r}, as in the row of {name}; an aspect needs at least two."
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


def _sampled(collection: Collection, ids: dict[str, int], labels: Labels) -> list[str]:
    """In a fixed random order, with copies once: one would vouch for the other."""
    records = sorted(
        collection.view.records(list(ids.values())), key=lambda each: (each.hash, each.name)
    )
    names = list({(each.hash, *labels[each.name]): each.name for each in records}.values())
    seen: Counter[str] = Counter()
    early = []
    for name in names:
        seen[labels[name][0]] += 1
        early.append(seen[labels[name][0]] <= 5)
    kept = np.sort(np.argsort(~np.array(early), kind="stable")[:MOST_LABELS])
    return [names[place] for place in kept]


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


def again(collection: Collection, name: str, saved: Saved) -> Saved:
    """For a model other than the one that made it."""
    definition = saved.definition
    if "labels" in definition:
        return from_labels(collection, name, definition["labels"], definition["values"])
    if "values" in definition:
        return from_values(collection, definition["values"])
    if "" in definition["examples"]:
        raise InputError(
            f"The examples of {name} were no files, and the model has changed; define it again."
        )
    return from_examples(
        collection, [each if os.path.isabs(each) else Name(each) for each in definition["examples"]]
    )
