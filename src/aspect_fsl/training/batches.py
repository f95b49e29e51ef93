"""Training batches: the inputs of some images, and what the objective needs to know of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import torch

from aspect_fsl.data.tasks import NONE, Tasks


class Batches(Protocol):
    def __len__(self) -> int: ...

    def collate(self, inputs: np.ndarray, numbers: list[int]) -> dict[str, Any]:
        """The `inputs` of these items' images, and their `targets`."""


@dataclass(frozen=True)
class TaskTargets:
    """
    Attributes:
        verdicts: Whether each image of the batch would answer each task rightly (1) or wrongly (-1),
            or 0 if that is unknown, (tasks, images). None where there is no table to tell.
        weights: How much each task counts, (tasks,), if not equally.
    """

    tasks: Tasks
    verdicts: np.ndarray | None = None
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class TaskBatches:
    """An item is an episode. An image that several tasks share is in the batch once.

    Attributes:
        codes: For tasks from a table, each aspect's value codes for all images.
        weights: For tasks from people's answers, the votes behind each.
    """

    tasks: Tasks
    codes: Mapping[str, np.ndarray] | None = None
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return self.tasks.num_episodes

    def collate(self, inputs: np.ndarray, numbers: list[int]) -> dict[str, Any]:
        tasks = self.tasks.episodes(np.array(numbers))
        # Training has no use for the other aspect's examples, so none is encoded for their sake.
        used, tasks = replace(tasks, other_examples=tasks.examples[:, :0]).compacted()
        verdicts = None
        if self.codes:
            values = np.stack([self.codes[name][used] for name in tasks.aspect])
            rows = np.arange(len(tasks))
            verdicts = np.where(values == values[rows, tasks.query, None], 1, -1) * (values != NONE)
            verdicts[rows, tasks.query] = 0
        targets = TaskTargets(
            tasks, verdicts, None if self.weights is None else self.weights[numbers]
        )
        return {"inputs": torch.from_numpy(inputs[used]), "targets": targets}
