"""Who takes part, and which question each gets next."""

from collections.abc import Set
from itertools import count

from aspect_fsl.data.answer_store import AnswerStore
from aspect_fsl.data.text import as_text
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold

MAX_NAME = 80
# In an adaptive study every fifth question is a random one, and the same for all.
RANDOM_EVERY = 5


def join(store: AnswerStore, name: str, returning: bool | None) -> tuple[str, bool]:
    """The participant's name as it is stored, and whether they must first say if they were here before.

    Args:
        returning: If the name is taken, whether it is theirs. Someone else gets a number after it.
    """
    if not 0 < len(name := as_text(name)) <= MAX_NAME + 8:
        raise InputError(f"Please enter a name of 1 to {MAX_NAME} characters.")
    store.upgrade()
    with store.transaction() as connection:
        connection.execute("BEGIN IMMEDIATE")
        names = [each for (each,) in connection.execute("SELECT name FROM participants")]
        known = {fold(each): each for each in names}
        if fold(name) in known:
            if returning is not False:
                return known[fold(name)], returning is None
            name = next(
                each for number in count(2) if fold(each := f"{name} ({number})") not in known
            )
        connection.execute("INSERT INTO participants (name) VALUES (?)", [name])
    return name, False


def turn(
    store: AnswerStore, participant: str, left_out: Set[int] = frozenset()
) -> tuple[int, int, int | None]:
    """How many questions they have answered, how many they will in all, and the next one."""
    settings, done = store.settings, store.answered(participant)
    start, closed = settings.get("pool_start", len(store.questions)), {*done, *left_out}
    waiting = [each for each in range(start) if each not in closed]
    if "pool_start" not in settings:
        return len(done), len(done) + len(waiting), next(iter(waiting), None)
    total = min(settings["length"], len(done) + len(store.questions) - len(closed))
    if len(done) >= total:
        return len(done), len(done), None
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
