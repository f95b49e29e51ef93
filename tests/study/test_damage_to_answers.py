"""A study's answers are read as they were given, or not at all."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from aspect_fsl import InputError
from aspect_fsl.data.answer_store import AnswerStore
from aspect_fsl.study.turns import join


@pytest.fixture
def file(tmp_path):
    """Of version 2, and then written to in every way."""
    stored = Path(__file__).parents[1] / "stored/v2/answers.sqlite"
    store = AnswerStore(Path(shutil.copy(stored, tmp_path / "50% #1?.sqlite")))
    join(store, "ada", None)
    for question in range(2):
        store.record("ada", question, 0, 1.5)
    store.undo("ada", 2)
    store.put("instruction", "Look twice")
    return store.path


def everything(file):
    store = AnswerStore(file)
    return store.answers(), store.questions, store.images, store.settings, store.answered("ada")


def test_a_flipped_bit_or_a_cut_gives_the_right_answers_or_names_the_file(file):
    right, content, rng = everything(file), file.read_bytes(), np.random.default_rng(0)
    damaged, refused = [content[:size] for size in rng.integers(len(content), size=10)], []
    for place in [*rng.choice(np.flatnonzero(list(content)), 200), *range(64)]:
        damaged.append(bytearray(content))
        damaged[-1][place] ^= 1 << int(rng.integers(8))
    for each in damaged:
        file.write_bytes(each)
        try:
            assert everything(file) == right
        except InputError as error:
            refused.append(str(error))
    assert len(refused) > 150
    assert all(str(file) in each and ("backup" in each or "upgrade" in each) for each in refused)


def test_a_file_that_was_edited_by_hand_can_be_accepted(file):
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.execute("DELETE FROM answers WHERE participant = 'ada'")
        with pytest.raises(InputError, match="dropping its table totals"):
            AnswerStore(file)
        connection.execute("DROP TABLE totals")
        AnswerStore(file).record("ada", 1, 0, 1.0)
        assert AnswerStore(file).answered("ada") == [1]
        connection.execute("UPDATE answers SET seconds = 2")
    with pytest.raises(InputError, match="is damaged"):
        AnswerStore(file)
