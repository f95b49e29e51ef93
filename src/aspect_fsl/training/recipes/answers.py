"""Training on people's forced choices."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aspect_fsl.data.answer_store import AnswerStore, is_store
from aspect_fsl.data.split_names import SPLITS
from aspect_fsl.data.tasks import NONE, Tasks
from aspect_fsl.data.votes import Votes, read_votes
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.study.quick_model import SLIPS
from aspect_fsl.training.arguments import STEPS
from aspect_fsl.training.batches import TaskBatches
from aspect_fsl.training.recipes.base import Recipe
from aspect_fsl.training.settings import Settings
from aspect_fsl.training.warm_start import EMBEDDING_DIM, warm_start

HELD_SHARE = 0.1
LEAST_QUESTIONS = 20
LEAST_STEPS = 300
# One vote says little, and without examples a task is cheap.
WITHOUT_EXAMPLES = {"per_device_train_batch_size": 512}
WITH_EXAMPLES = {"learning_rate": 2e-3, "weight_decay": 2.0}
WARM_RATE = 3e-4


class FromAnswers(Recipe):
    name = "answers"
    losses = ("tuplet", "dual-triplet")
    margin = 1.0
    starts_warm = False

    @classmethod
    def defaults(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        return {"loss": cls.losses[0]}

    @classmethod
    def check(cls, settings: Settings) -> None:
        super().check(settings)
        if settings.fixed_members:
            raise InputError(
                "--answers needs a traversal for any number of examples: spread or deepset."
            )

    @classmethod
    def batch_size(cls, settings: Settings) -> int:
        """In single answers."""
        return 3 * super().batch_size(settings)

    def prepare(self) -> None:
        path = Path(str(self.settings.answers))
        votes = read_votes(path, self.catalog, self.settings.encoding)
        if votes.untied.sum() < LEAST_QUESTIONS:
            raise InputError(
                f"{path} has {votes.untied.sum()} questions with a clear answer; training needs "
                f"{LEAST_QUESTIONS}."
            )
        self.adaptive = is_store(path) and "pool_start" in AnswerStore(path).settings
        # A run that version 1 began goes on with its splits and its head.
        self.version_1 = self.resumed is not None and "stable_splits" not in self.resumed
        self.record |= {} if self.version_1 else {"stable_splits": True}
        place = self._places(votes)
        parts = {name: votes.take(place == number) for number, name in enumerate(SPLITS)}
        if empty := [name for name, part in parts.items() if not part.untied.any()]:
            raise InputError(
                f"No question of {path} falls in the {empty[0]} split; "
                "collect more, or choose another --holdout."
            )
        self.votes, self.batches = parts["train"], vote_batches(parts["train"])
        self.validation = parts["validation"].majority_tasks()
        self.splits = {name: part.images() for name, part in parts.items()}
        self.seen_questions = votes.take(place < 2).fingerprints(self.catalog)
        self.record |= {
            "odd_one_out": votes.odd_one_out,
            "plain": not votes.auxiliary.any(),
            "simulated": votes.simulated,
            "questions": {name: len(part) for name, part in parts.items()},
        }
        self.settings = self._fitted(self.settings, votes)

    def _places(self, votes: Votes) -> np.ndarray:
        """A question's pictures and the seed decide its split, so that it stays there as more arrive.

        A tenth of the questions each go to validation and test, or those that show a held-out image.
        Where the study chose most questions, the random ones are shared between those two.
        """
        if self.settings.holdout:
            images, places = self.split(self.settings.holdout), np.zeros(len(self.catalog) + 1, int)
            for number, name in enumerate(SPLITS):
                places[images[name]] = number
            return places[votes.members()].max(axis=1)
        if self.version_1:
            clear = np.random.default_rng(self.seed).permutation(np.flatnonzero(votes.untied))
            place, held = np.zeros(len(votes), int), round(HELD_SHARE * len(clear))
            place[clear[:held]], place[clear[held : 2 * held]] = 2, 1
            return place
        keys = votes.fingerprints(self.catalog).view(np.uint64).tolist()
        draws = np.array([np.random.default_rng([self.seed, key]).random() for key in keys])
        share = 0.5 if self.adaptive else HELD_SHARE
        place = np.select([votes.chosen, draws < share, draws > 1 - share], [0, 2, 1])
        for split in (2, 1):
            # Until it has a question of its own, a split borrows the one that came closest.
            spare = np.flatnonzero((place == 0) & votes.untied & ~votes.chosen)
            if len(spare) and not votes.untied[place == split].any():
                place[spare[draws[spare].argmin() if split == 2 else draws[spare].argmax()]] = split
        return place

    @staticmethod
    def _fitted(settings: Settings, votes: Votes) -> Settings:
        """The form of the questions decides the loss and the head."""
        if settings.loss == "dual-triplet" and not votes.odd_one_out:
            raise InputError(
                "--loss dual-triplet is for odd-one-out answers, and these are not; drop the flag."
            )
        if not votes.auxiliary.any():
            dual = votes.odd_one_out and isinstance(settings.loss, str)
            return replace(settings, loss="dual-triplet") if dual else settings
        # A study's few answers, spread over several aspects, are too few for a hidden layer.
        dropout = 0.4 if settings.dropout is None else settings.dropout
        return replace(settings, linear_head=True, dropout=dropout)

    @property
    def _can_start_warm(self) -> bool:
        unfit = self.record["plain"] or self.settings.costly or self.version_1
        return not unfit and self.settings.traversal == "spread"

    def model_settings(self) -> dict[str, Any]:
        return super().model_settings() | (
            {"embedding_dim": EMBEDDING_DIM} if self._can_start_warm else {}
        )

    def start(self, model: AspectCTMModel) -> None:
        self.starts_warm = self._can_start_warm
        self.slips = SLIPS * self.starts_warm

    def start_from_features(self, model: AspectCTMModel, features: np.ndarray) -> None:
        if self.starts_warm:
            forms, rows = _both_ways(self.votes), np.nonzero(self.votes.counts)[0]
            auxiliary = np.tile(self.votes.auxiliary[rows], (len(forms), 1))
            warm_start(model.head, model.traversal, features, Tasks.concatenate(forms), auxiliary)  # type: ignore[arg-type]

    def schedule(self) -> dict[str, Any]:
        """Few answers are soon learned by heart."""
        steps = {"max_steps": min(STEPS, max(LEAST_STEPS, len(self.votes) // 2))}
        found = steps | (WITHOUT_EXAMPLES if self.record["plain"] else WITH_EXAMPLES)
        return found | {"learning_rate": WARM_RATE} if self.starts_warm else found

    def seen(self) -> np.ndarray:
        return np.concatenate([super().seen(), self.seen_questions])


def _both_ways(votes: Votes) -> list[Tasks]:
    """A task for each option that got votes. In an aspect, it and the query can trade places."""
    rows, chosen = np.nonzero(votes.counts)
    tasks = votes.tasks(rows, chosen)
    if not votes.auxiliary.any():
        return [tasks]
    picked = np.arange(tasks.candidates.shape[1]) == chosen[:, None]
    traded = np.where(picked, tasks.query[:, None], tasks.candidates)
    return [
        tasks,
        replace(tasks, query=tasks.candidate(chosen), candidates=traded, examples=traded),
    ]


def vote_batches(votes: Votes) -> TaskBatches:
    """Each task has the weight of its votes, so a split vote pulls both ways."""
    forms, (rows, chosen) = _both_ways(votes), np.nonzero(votes.counts)
    weights = votes.counts[rows, chosen].astype(np.float32)
    if votes.auxiliary.any():
        # Each once more with the auxiliary images alone as examples, for the other form of task.
        apart = np.where(votes.auxiliary[rows], forms[0].examples, NONE)
        forms += [replace(each, examples=apart) for each in forms]
    return TaskBatches(
        Tasks.concatenate(forms), weights=np.tile(weights / weights.mean(), len(forms))
    )
