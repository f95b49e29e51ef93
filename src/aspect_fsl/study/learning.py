"""What a quick model makes of a study's answers: which questions to ask next, and a learning curve."""

import threading
import time
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.data.answer_store import AnswerStore
from aspect_fsl.data.catalog import Catalog
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.interrupts import interruption_point
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.study import quick_model
from aspect_fsl.study.turns import RANDOM_EVERY

# It chooses once it has so many answers, and is fitted again after so many more.
LEAST_ANSWERS, REFIT_AFTER = 40, 10
RANKED = 200


class QuickLearner:
    """
    Args:
        ids: Each of the study's images in the catalog.
    """

    def __init__(
        self,
        store: AnswerStore,
        catalog: Catalog,
        ids: dict[int, int],
        model: Callable[[], AspectCTMModel],
    ) -> None:
        self.store, self.catalog, self.ids, self.model = store, catalog, ids, model
        self.usable = np.array([ids.keys() >= set(each.images) for each in store.questions])
        self._fitted_on, self._lock = 0, threading.Lock()

    @cached_property
    def _inputs(self) -> tuple[Tensor, quick_model.Asked]:
        rows = np.zeros(max(self.store.images) + 1, int)
        rows[list(self.ids)] = np.arange(len(self.ids))
        features = quick_model.quick_features(
            self.model(), self.catalog.subset(np.array(list(self.ids.values())))
        )
        return features, quick_model.Asked.of(self.store.questions, rows)

    def _tensors(self, answers: list[dict[str, Any]]) -> tuple[Tensor, Tensor, Tensor]:
        """Their questions, the options that were chosen, and whether each is kept for testing."""
        questions, start = self.store.questions, self.store.settings.get("pool_start")
        pairs = [
            (each["question"], questions[each["question"]].options.index(each["chosen"]))
            for each in answers
            if each["chosen"] is not None and self.usable[each["question"]]
        ]
        numbers, chosen = torch.tensor(pairs, dtype=torch.int64).reshape(-1, 2).T
        return numbers, chosen, numbers % RANDOM_EVERY == 0 if start is None else numbers < start

    def choose(self) -> None:
        """Store the questions that would teach most, if enough answers have come since the last time."""
        with self._lock:
            features, asked = self._inputs
            numbers, chosen, held = self._tensors(self.store.answers())
            if len(numbers) < max(LEAST_ANSWERS, self._fitted_on + REFIT_AFTER):
                return
            maps = quick_model.fit(
                features, asked[numbers[~held]], chosen[~held], seed=len(numbers)
            )
            usable = np.flatnonzero(self.usable)
            pool = torch.tensor(
                np.setdiff1d(usable[usable >= self.store.settings["pool_start"]], numbers)
            )
            ranked = []
            if len(pool):
                best = quick_model.priorities(
                    quick_model.predict(features, maps, asked[pool])
                ).topk(min(RANKED, len(pool)))
                ranked = list(zip(pool[best.indices].tolist(), best.values.tolist(), strict=True))
            with self.store.transaction() as connection:
                connection.execute("DELETE FROM priorities")
                connection.executemany("INSERT INTO priorities VALUES (?, ?)", ranked)
            self._fitted_on = len(numbers)

    def keep_choosing(self) -> None:
        """For a thread of its own. Until it has chosen, questions come at random."""
        while True:
            try:
                self.choose()
            except InputError as error:
                warnings.warn(f"Questions cannot be chosen just now: {error}", stacklevel=1)
                time.sleep(60)
            time.sleep(1)

    def curve(self) -> dict[str, Any]:
        """Agreement with the answers that are kept for testing, as more of the others are learned.

        It is of people's answers alone, and of simulated ones only while no person has answered.
        """
        every = self.store.answers()
        peoples = [each for each in every if not each["simulated"]]
        numbers, chosen, held = self._tensors(peoples or every)
        known = (~held).nonzero()[:, 0]
        if held.sum() < 5 or len(known) < 10:
            return {"points": []}
        with self._lock:
            (features, asked), points = self._inputs, []
            for count in np.unique(np.geomspace(10, len(known), 5).round().astype(int)).tolist():
                interruption_point()
                maps = quick_model.fit(
                    features, asked[numbers[known[:count]]], chosen[known[:count]]
                )
                picks = (
                    quick_model.predict(features, maps, asked[numbers[held]])
                    .mean(dim=2)
                    .argmax(dim=1)
                )
                points.append(
                    {"answers": count, "agreement": float((picks == chosen[held]).float().mean())}
                )
        chance = float((1 / (asked[numbers[held]].options >= 0).sum(dim=1)).mean())
        return {
            "points": points,
            "chance": chance,
            "tested": int(held.sum()),
            "simulated": not peoples,
        }
