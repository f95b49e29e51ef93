"""The images and tasks on which a model may fairly be tested."""

from collections.abc import Sequence

import numpy as np

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.columns import choose_aspects
from aspect_fsl.data.sampling import sample_from
from aspect_fsl.data.split_names import TEST
from aspect_fsl.data.splits import own_splits
from aspect_fsl.data.tasks import Tasks
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.task_forms import check_examples

TEST_TASKS = 6000
EXAMPLES = 4


def unseen_images(model: AspectCTMModel, catalog: Catalog) -> np.ndarray:
    """The ids of images that played no part in training or in choosing the best checkpoint."""
    provenance = model.config.provenance or {}
    unseen = ~np.isin(catalog.hashes, model.seen_images.cpu().numpy())
    if not unseen.all():
        groups = catalog.copies if provenance.get("parted_look_alikes") else catalog.contents
        unseen = ~np.isin(groups, groups[~unseen])
    if (holdout := provenance.get("holdout", "")) in catalog.table:
        # A new photo of a group that training saw is no test of new groups.
        seen = [
            "",
            *provenance["holdout_values"]["train"],
            *provenance["holdout_values"]["validation"],
        ]
        unseen &= ~catalog.column(holdout).map(fold).isin(list(map(fold, seen))).to_numpy()
    elif (place := own_splits(catalog)) is not None:
        # A competition's test split has no labels, so the run has drawn another.
        is_test = (place == TEST) & np.asarray(catalog.table.get(provenance.get("label")) != "")
        unseen &= is_test | ~is_test.any()
    return np.flatnonzero(unseen)


def held_out_tasks(
    model: AspectCTMModel,
    catalog: Catalog,
    aspects: Sequence[str] | None = None,
    num_examples: int | None = None,
    seed: int = 0,
) -> Tasks:
    """The catalog's stored test episodes if they are unseen, or else tasks sampled from its table."""
    ids = unseen_images(model, catalog)
    stored = None if aspects or num_examples else catalog.episodes.get("test")
    fixed = model.config.fixed_members
    if stored and np.isin(stored.images(), ids).all() and fixed in (None, stored.examples.shape[1]):
        return stored
    trained_on = (model.config.provenance or {}).get("aspects", [])
    if not aspects and all(name in catalog.table for name in trained_on):
        aspects = trained_on
    num_examples = num_examples or fixed or EXAMPLES
    check_examples(num_examples)
    tasks = sample_from(
        catalog, ids, choose_aspects(catalog, aspects), TEST_TASKS, seed, num_examples
    )
    if tasks is None:
        raise InputError(
            f"The {len(ids)} images of {catalog.name} that the model has not seen hold no task; "
            "evaluate on a folder with more new images."
        )
    return tasks
