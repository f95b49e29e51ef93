"""Who takes part, and which question each gets next."""

import re
from collections.abc import Collection, Set
from itertools import count
from typing import Any

from aspect_fsl.data.answer_store import AnswerStore
from aspect_fsl.data.text import as_text
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold

MAX_NAME = 80
# In an adaptive study every fifth question is a random one, and the same for all.
RANDOM_EVERY = 5
# Each name, and whether it is a virtual participant's. Those answer without joining.
RECORDS = """SELECT name, max(simulated) FROM (
    SELECT name, 0 AS simulated FROM participants UNION SELECT participant, simulated FROM answers
) GROUP BY name"""


def join(
    store: AnswerStore, name: str, returning: bool | None, exact: bool = False
) -> tuple[str, bool]:
    """The participant's name as it is stored, and whether they must first say which record is theirs.

    Args:
        returning: If the name is taken, whether it is theirs. Someone else gets a number after it.
        exact: Whether it is an id, which means one spelling. A typed name means all its namesakes.
    """
    store.upgrade()
    with store.transaction() as connection:
        connection.execute("BEGIN IMMEDIATE")
        simulated = dict(connection.execute(RECORDS))
        found = _meant(name, [each for each in simulated if not simulated[each]], exact)
        if found and returning is not False:
            # Those who got a number began under the same name, so a yes does not tell them apart.
            numbered = any(fold(each) != fold(name) for each in found)
            is_clear = len(found) == 1 or (found[0] == name and not numbered)
            return found[0], not (returning and is_clear)
        if not 0 < len(name := as_text(name)) <= MAX_NAME + 8:
            raise InputError(f"Please enter a name of 1 to {MAX_NAME} characters.")
        if simulated.get(name):
            raise InputError(f"{name} is a virtual participant here; please use another name.")
        known = set(map(fold, simulated))
        if found and fold(name) in known:
            name = next(
                each for number in count(2) if fold(each := f"{name} ({number})") not in known
            )
        connection.execute("INSERT INTO participants (name) VALUES (?)", [name])
    return name, False


def namesakes(store: AnswerStore, name: str, exact: bool = False) -> list[dict[str, Any]]:
    """The records that a name may mean, with what lets a person recognise their own."""
    query = """SELECT count(*), min(answered_at), max(answered_at) FROM answers
        WHERE participant = ? AND NOT undone"""
    keys = ("participant", "answered", "first", "last")
    with store.transaction() as connection:
        people = [each for each, simulated in connection.execute(RECORDS) if not simulated]
        return [
            dict(zip(keys, (each, *connection.execute(query, [each]).fetchone()), strict=True))
            for each in _meant(name, people, exact)
        ]


def _meant(name: str, records: Collection[str], exact: bool) -> list[str]:
    """The same spelling comes first."""
    same = [each for each in (name, as_text(name)) if each in records][:1]
    if exact:
        return same
    pattern = re.compile(re.escape(fold(as_text(name))) + r"( \(\d+\))*")
    alike = [each for each in records if each not in same and pattern.fullmatch(fold(each))]
    return same + sorted(alike, key=lambda each: (len(each), fold(each)))


def length(store: AnswerStore, left_out: Set[int] = frozenset(), done: Collection[int] = ()) -> int:
    """How many questions someone is asked in all, who has answered those in `done`."""
    possible = len(done) + len(store.questions) - len({*done, *left_out})
    return max(len(done), min(possible, store.settings.get("length", possible)))


def turn(
    store: AnswerStore, participant: str, left_out: Set[int] = frozenset()
) -> tuple[int, int, int | None]:
    """How many questions they have answered, how many they will in all, and the next one."""
    settings, done = store.settings, store.answered(participant)
    start, closed = settings.get("pool_start", len(store.questions)), {*done, *left_out}
    waiting = [each for each in range(start) if each not in closed]
    if (total := length(store, left_out, done)) == len(done):
        return len(done), total, None
    if "pool_start" not in settings:
        return len(done), total, waiting[0]
    with store.transaction() as connection:
        connection.execute("BEGIN IMMEDIATE")
        asking = dict(connection.execute("SELECT name, question FROM participants"))
        if (number := asking.get(participant)) is not None and number not in closed:
            return len(done), total, number
        taken = {
            *asking.values(),
            *(
                each
                for (each,) in connection.execute("SELECT question FROM answers WHERE NOT undone")
            ),
        }
        ranked = [
            each
            for (each,) in connection.execute(
                "SELECT question FROM priorities ORDER BY priority DESC"
            )
        ]
        pool = [
            each for each in (*ranked, *range(start, len(store.questions))) if each not in closed
        ]
        if waiting and (len(done) % RANDOM_EVERY == 0 or not pool):
            number = waiting[0]
        else:
            number = next((each for each in pool if each not in taken), pool[0])
        asked_by = "model" if number in ranked else "random"
        connection.execute(
            "INSERT OR REPLACE INTO participants VALUES (?, ?, ?)", [participant, number, asked_by]
        )
    return len(done), total, number
