"""Training on tasks that are sampled from a table of attributes."""

import warnings

import numpy as np
from torch import Tensor

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.columns import choose_aspects
from aspect_fsl.data.forms import MOST_EXAMPLES, in_mixed_forms, with_auxiliary
from aspect_fsl.data.sampling import sample_from
from aspect_fsl.data.splits import Splits
from aspect_fsl.data.tasks import Tasks
from aspect_fsl.evaluation.held_out import EXAMPLES
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.training.batches import TaskBatches
from aspect_fsl.training.calibration import add_weight_free_term, name_aspects
from aspect_fsl.training.recipes import base
from aspect_fsl.training.recipes.shapes import FromEpisodes
from aspect_fsl.training.settings import Settings

TRIAL_TASKS = 60


class FromTable(base.Recipe):
    name = "table"

    @classmethod
    def for_catalog(cls, catalog: Catalog, settings: Settings) -> type[base.Recipe]:
        """Stored episodes serve in place of sampled ones, if they hold what is asked for."""
        stored = catalog.episodes and len(choose_aspects(catalog, settings.aspects)) >= 3
        return FromEpisodes if stored and not settings.holdout else cls

    def prepare(self) -> None:
        catalog, seed, fixed = self.catalog, self.seed, self.settings.fixed_members
        aspects = choose_aspects(catalog, self.settings.aspects)

        def without_tasks(splits: Splits) -> list[str]:
            return [
                name
                for name, ids in splits.items()
                if not sample_from(catalog, ids, aspects, TRIAL_TASKS, seed)
            ]

        splits = self.split(self.settings.holdout, lambda splits: not without_tasks(splits))
        most = EXAMPLES if fixed else MOST_EXAMPLES
        train = sample_from(catalog, splits["train"], aspects, base.TRAINING_TASKS, seed, most)
        validation = sample_from(
            catalog, splits["validation"], aspects, base.VALIDATION_TASKS, seed
        )
        if (empty := without_tasks(splits)) or train is None or validation is None:
            name = (empty or ["train"])[0]
            raise InputError(
                f"The {len(splits[name])} images in the {name} split of {catalog.name} hold no task; add "
                "images that differ in two aspects, or choose another --holdout."
            )
        learned = [name for name in aspects if name in train.aspect]
        for name in sorted(set(aspects) - set(learned)):
            warnings.warn(f"No training task can be made for the aspect {name}.", stacklevel=2)
        if train.relaxed.any():
            warnings.warn(
                f'{train.relaxed.mean():.1%} of the training tasks have no "all else equal" set in the '
                "table, and use the closest there is.",
                stacklevel=2,
            )
        self.record |= {"aspects": aspects, "relaxed": float(train.relaxed.mean())}
        codes = catalog.codes(aspects)
        train = with_auxiliary(train, codes, aspects)
        if not fixed:
            train = in_mixed_forms(train, np.random.default_rng(seed))
        self.batches = TaskBatches(train, dict(zip(aspects, codes.T, strict=True)))
        self.validation, self.splits = validation, splits

    def calibrate(self, model: AspectCTMModel, features: Tensor, tasks: Tasks) -> None:
        name_aspects(model, features, tasks)
        if self.settings.weight_free:
            add_weight_free_term(model, features, tasks)
