"""The virtual participant of Trinh 2022, section 6.4."""

import numpy as np

from aspect_fsl.data.answer_store import AnswerStore
from aspect_fsl.model.errors import InputError
from aspect_fsl.study.learning import QuickLearner
from aspect_fsl.study.turns import turn


def simulate(
    store: AnswerStore,
    count: int,
    error_rate: float = 0.0,
    seed: int = 0,
    learner: QuickLearner | None = None,
) -> int:
    """Answer until `count` questions are done, as the table says but for a share of random mistakes.

    Each seed and error rate is a participant of its own. Returns how many questions it has answered.
    """
    if any(question.expected is None for question in store.questions):
        raise InputError("The virtual participant answers from a table, and this study has none.")
    name = f"virtual, seed {seed}, error rate {error_rate:g}"
    while True:
        if learner:
            learner.choose()
        answered, _, number = turn(store, name)
        if number is None or answered >= count:
            return answered
        rng = np.random.default_rng([seed, number])
        shown, expected = store.shown(name, number), store.questions[number].expected
        errs = rng.random() < error_rate
        position = int(
            rng.choice([place for place, id in enumerate(shown) if (id != expected) == errs])
        )
        store.record(name, number, position, seconds=None, simulated=True)
