"""Labels that are added to an aspect, or withdrawn."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from aspect_fsl.aspects.labels import as_values, from_labels
from aspect_fsl.aspects.saved import Labels, Saved
from aspect_fsl.aspects.values import from_values
from aspect_fsl.ingest.changes import named_pictures
from aspect_fsl.model.blocks import Projected
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.labelling import Start
from aspect_fsl.model.packing import from_bytes
from aspect_fsl.model.sorting import Sorting, proper
from aspect_fsl.search import names
from aspect_fsl.search.labels import source
from aspect_fsl.search.snapshot import Snapshot


def relabelled(
    now: Snapshot, aspect: str, labels: Mapping[str, Any]
) -> tuple[Saved | None, list[str | None]]:
    """The aspect with some labels set or withdrawn (None if built in again), and the old labels."""
    found, (sorting, origin) = source(now, aspect)
    if found.source == names.SAVED and origin is not names.saved_form(now, found):
        raise InputError(
            f"{aspect} is a saved search, which a label would replace; sort by the aspect that it names."
        )
    saved = origin if isinstance(origin, Saved) else None
    old, definition = (saved.labels, saved.definition) if saved else ({}, {"corrects": found.name})
    new = labels_by_id(now, labels)
    before = ["; ".join(old.get(id, ())) or None for id in new]
    if saved and "model" in definition:
        return corrected_model(now, aspect, saved, old | new), before
    start, applies_to = (
        _start(now, definition.get("corrects"), sorting),
        definition.get("applies_to", ()),
    )
    values, ordered = [] if start else definition["values"], "ordered" in definition
    left = [id for id, own in (old | new).items() if own]
    if any(each.present for each in now.view.pictures([e for e in left if isinstance(e, int)])):
        return from_labels(
            now.fits,
            now.view,
            aspect,
            old | new,
            values,
            applies_to,
            start,
            sorting.scopes,
            ordered,
        ), before
    if left:
        raise InputError(
            f"All other labels of {aspect} are of pictures that are gone, and would be lost; label "
            "another picture first, or delete the aspect."
        )
    if start:
        return None, before
    return from_values(now.fits, now.settings.encoder, proper(values), applies_to, ordered), before


def corrected_model(now: Snapshot, name: str, saved: Saved, labels: Labels) -> Saved:
    """The model that was taken in guesses the other pictures. It is kept, for the next correction."""
    if "model" in saved.tensors:
        content = saved.tensors["model"].cpu().numpy().tobytes()
        saved = Saved.from_bytes(content, name, now.reader.device)
    if not (sorting := saved.sorting):
        raise InputError("The model's aspect has no values to label with; leave out the labels.")
    if not any(labels.values()):
        return saved
    block = Projected.of([sorting.head], now.basis.sample)
    quality, ordered = saved.definition["model"].get("quality") or {}, "ordered" in saved.definition
    start = Start.of(name, sorting, now.fits, None, block)
    start = start._replace(
        accuracy=quality.get("expected_accuracy"), tested=quality.get("labels", 0)
    )
    own = from_labels(now.fits, now.view, name, labels, sorting.values, (), start, (), ordered)
    return replace(
        own,
        definition=own.definition | {"model": saved.definition["model"]},
        tensors=own.tensors | {"model": from_bytes(saved.to_bytes())},
    )


def _start(now: Snapshot, name: str | None, sorting: Sorting) -> Start | None:
    """An aspect in words is read anew. The numbers of groups may have changed, so those stay as they are."""
    if name is None:
        return None
    own = names.in_words(now, name + names.SEEN)
    fit = now.fits[own] if own and own in now.fits.vocabulary.words else None
    return Start.of(name, fit.sorting if fit else sorting, now.fits, fit)


def labels_by_id(now: Snapshot, labels: Mapping[str, Any]) -> Labels:
    # A pandas Series serves as a mapping too.
    if getattr(labels, "ndim", 0) == 1 and hasattr(labels, "to_dict"):
        labels = labels.to_dict()
    if not isinstance(labels, Mapping):
        raise InputError(
            'Give the labels as a mapping from file names to values, such as {"a.jpg": "red"}.'
        )
    pictures = named_pictures(now.view, list(labels))
    return {each.id: as_values(own) for each, own in zip(pictures, labels.values(), strict=True)}
