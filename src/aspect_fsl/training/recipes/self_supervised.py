"""Training on small collections of changes to the user's own pictures."""

from typing import Any

import numpy as np

from aspect_fsl.generator.collections import Collections, changed
from aspect_fsl.model.default import start_from_light
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.training.recipes.base import Recipe
from aspect_fsl.training.recipes.generated import FromGenerated

# From the light model's weights. More would overwrite what the generated pictures taught.
ADAPTING_SCHEDULE = {"max_steps": 200, "learning_rate": 2e-4}


class FromChanges(FromGenerated):
    name = "self"
    general = True
    adapts = False

    def make(self) -> Collections:
        self.splits = self.split(self.settings.holdout)
        return changed(self.catalog, self.splits, self.settings.collections, self.seed)

    def start(self, model: AspectCTMModel) -> None:
        self.adapts = self.settings.starts_pretrained and start_from_light(model)

    def schedule(self) -> dict[str, Any]:
        return ADAPTING_SCHEDULE if self.adapts else {}

    def seen(self) -> np.ndarray:
        return Recipe.seen(self)
