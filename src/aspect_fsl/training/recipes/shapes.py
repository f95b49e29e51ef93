"""Training on episodes that are stored with their images, as the shapes' are."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from aspect_fsl.data.columns import choose_aspects
from aspect_fsl.data.forms import in_mixed_forms, with_drawn_examples
from aspect_fsl.data.tasks import Tasks
from aspect_fsl.model.configuration_aspect_ctm import AspectCTMConfig
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.training.batches import TaskBatches
from aspect_fsl.training.calibration import add_weight_free_term, name_aspects
from aspect_fsl.training.recipes import base

SPARE_DIM = 16


class FromEpisodes(base.Recipe):
    name = "episodes"

    def prepare(self) -> None:
        self.record["aspects"] = choose_aspects(self.catalog, self.settings.aspects)
        train = self._in_aspects("train")
        if not self.settings.fixed_members:
            rng = np.random.default_rng(self.seed)
            repeated = Tasks.concatenate([train] * max(1, base.TRAINING_TASKS // len(train)))
            train = in_mixed_forms(with_drawn_examples(repeated, rng), rng)
        # A batch size counts threes of tasks, also where episodes were broken up.
        self.batches = TaskBatches(replace(train, per_episode=3))
        self.validation, self.splits = self._in_aspects("validation"), self.stored_splits()

    def _in_aspects(self, split: str) -> Tasks:
        """Only the tasks in the chosen aspects. The others vary, but decide nothing."""
        tasks = self.catalog.episodes[split]
        # With whole episodes alone, every answer would share the other attributes with its query.
        kept = np.isin(tasks.aspect, self.record["aspects"])
        return tasks if kept.all() else replace(tasks, per_episode=1).episodes(np.flatnonzero(kept))

    def model_settings(self) -> dict[str, Any]:
        config = super().model_settings()
        # Each set of auxiliary images is then equal in an attribute that is no aspect.
        some_unnamed = len(self.record["aspects"]) < self.catalog.table.shape[1]
        spare = some_unnamed and AspectCTMConfig(**config).can_spare
        return config | {"spare_dim": SPARE_DIM * spare}

    def calibrate(self, model: AspectCTMModel, features: Tensor, tasks: Tasks) -> None:
        name_aspects(model, features, tasks)
        # The validation tasks would not show what the term costs the aspect in the spare dimensions.
        if self.settings.weight_free and not model.config.spare_dim:
            add_weight_free_term(model, features, tasks)
