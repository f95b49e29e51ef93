"""Teach a model that was trained on labels its classes, so that it predicts them with no support set."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.aspects.fitting import checked_labels, teach, told_apart
from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.classes import Classes
from aspect_fsl.data.splits import Splits
from aspect_fsl.evaluation.intervals import picture_interval
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

# To teach from, and to test on. It bounds the memory, since an unpooled embedding takes 100 kB.
MOST_PICTURES = 4096
Embed = Callable[[np.ndarray], Tensor]


@torch.no_grad()
def keep_classes(
    model: AspectCTMModel, catalog: Catalog, label: str, splits: Splits, embed: Embed, seed: int
) -> dict[str, Any] | None:
    """Gives the report's `kept_classes`, or None if they cannot be kept.

    It learns from the training and validation pictures, and is tested on the others. A class that was
    held out whole has only test pictures, and is taught from those. No weight learns from them, so
    they are still a fair N-way K-shot test.
    """
    labels, rng = catalog.column(label).to_numpy(), np.random.default_rng(seed)
    seen, test = np.append(splits["train"], splits["validation"]), splits["test"]
    is_new = ~np.isin(labels[test], labels[seen])
    known = _evenly(Classes.of(catalog, label, np.append(seen, test[is_new])), rng)
    try:
        checked_labels(told_apart(labels[np.append(seen, test)].tolist()), label)
        teach(model, embed(known), labels[known].tolist(), label, exact=True)
    except InputError as error:
        warnings.warn(
            f"The model keeps no classes, so classify needs --support: {error}", stacklevel=2
        )
        return None
    aspect = model.taught_aspect()
    report = {
        "classes": len(aspect.labels),
        "taught_from": len(known),
        "held_out_whole": len(set(labels[test[is_new]]) - {""}),
    }
    asked = rng.permutation(Classes.of(catalog, label, test[~is_new]).members)[:MOST_PICTURES]
    if not len(asked) or not aspect.sorting:
        return report
    found = aspect.sorting.predictions(model.parts(embed(asked)), aspect.labels)
    right = np.array([str(each["label"]) for each in found]) == labels[asked]
    return report | {
        "images": len(asked),
        "accuracy": float(right.mean()),
        "interval": picture_interval(right[:, None], asked[:, None]),
    }


def _evenly(classes: Classes, rng: np.random.Generator) -> np.ndarray:
    """If there are too many pictures, the large classes give some up."""
    turns = np.concatenate([rng.permutation(count) for count in classes.counts])
    return np.sort(classes.members[turns.argsort(kind="stable")[:MOST_PICTURES]])
