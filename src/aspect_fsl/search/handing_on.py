"""An index's aspects as taught models, and taught models as its aspects."""

import os
import warnings
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from aspect_fsl.aspects.saved import Saved
from aspect_fsl.data.listing import some
from aspect_fsl.encoding.devices import placed_model
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.scope import all_hold
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.taught import TaughtAspect
from aspect_fsl.search import labels, respects
from aspect_fsl.search.export import short_vectors
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.batch import Batch

if TYPE_CHECKING:
    from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

PLAIN = "plain similarity"


def as_taught(now: Snapshot, name: str | None) -> TaughtAspect:
    record: dict[str, Any] = {"pictures": len(now.settings.sample)}
    if name is None:
        return TaughtAspect(short_vectors(now, None), None, record)
    _, found, saved = respects.named(now, name)
    sorter = labels.sorter_of(now, saved or found)
    if saved := (sorter and sorter.saved) or saved:
        given, origin = saved.labels, saved.definition.get("model", {})
        record["pictures"] = min(len(now.view), record["pictures"] + len(given))
        record["pictures"] += len(saved.definition.get("examples", ())) + origin.get("pictures", 0)
        record |= {"quality": saved.quality}
        record |= {"counts": dict(Counter(value for each in given.values() for value in each))}
        record = origin if origin and not given else record
    sorting = sorter and labels.with_familiar(now, sorter.sorting)
    return TaughtAspect(short_vectors(now, name), sorting, record)


def as_model(now: Snapshot, name: str | None) -> "AspectCTMModel":
    own = as_taught(now, name)
    return now.model.with_taught({PLAIN if name is None else fold(name): own})


def with_saved_aspects(now: Snapshot) -> "AspectCTMModel":
    """The index's model, to which their names mean what they mean in the index."""

    def make() -> "AspectCTMModel":
        aspects = {}
        for name in now.view.saved_names:
            try:
                aspects[name] = as_taught(now, name)
            except InputError as error:
                warnings.warn(f"The model lacks the aspect {name}: {error}", stacklevel=2)
        return now.model.with_taught(aspects) if aspects else now.model.untaught()

    made_from = now.settings.epoch, *now.view.aspects.items()
    return now.memory.get("taught model", made_from, make)


def from_model(now: Snapshot, name: str, given: "AspectCTMModel | str | os.PathLike[str]") -> Saved:
    """Of a model's several aspects, the one of this name."""
    from aspect_fsl.encoding.identity import encoder_identity

    model, settings = placed_model(given), now.settings
    if len(model.taught) > 1 and fold(name) not in model.taught:
        raise InputError(
            f"The model has the aspects {some(model.taught)}; take one in under its own name."
        )
    own = model.taught_aspect(name if len(model.taught) > 1 else None)
    identity = encoder_identity(model, settings.precision)
    # An index of an older release names its encoder otherwise.
    if identity != settings.encoder and identity != encoder_identity(now.model, settings.precision):
        raise InputError(
            f"The model has another encoder than the index {now.view.title}, so its aspect does not fit "
            "the stored embeddings; index the pictures with that model, or teach one with the index's."
        )
    if (
        own.sorting
        and (share := float(all_hold(own.sorting.scopes, now.basis.sample).float().mean())) < 0.5
    ):
        warnings.warn(
            f"{1 - share:.0%} of the index's pictures are unlike those that the model was taught on, and get "
            "no value; teach the aspect here, with labels.",
            stacklevel=2,
        )
    return _as_saved(own, settings.encoder)


def taken_in(model: "AspectCTMModel", now: Snapshot) -> Batch:
    """The aspects of the model that the index was built with. None replaces one of the index's.

    The classes that a training run kept give way to a column too, since a folder of other classes has one.
    """
    is_run = "results" in (model.config.provenance or {})
    taken = {*now.view.aspects, *map(fold, now.settings.columns if is_run else ())}
    new = {name: each for name, each in model.taught.items() if name not in taken}
    saved = {name: _as_saved(each, now.settings.encoder).to_bytes() for name, each in new.items()}
    return Batch(now.settings, aspects=saved)


def _as_saved(aspect: TaughtAspect, encoder: str) -> Saved:
    """It has no quality of its own, since the model's is of other pictures."""
    saved = Saved({"model": aspect.record}, encoder, {}, vectors=aspect.vectors)
    if not (sorting := aspect.sorting):
        return saved
    definition = saved.definition | {"values": list(sorting.values)}
    definition |= {"ordered": True} if sorting.head.position else {}
    return replace(saved, definition=definition, head=sorting.head, scopes=sorting.scopes)
