"""A study so far, for the person who runs it."""

from collections import Counter, defaultdict
from collections.abc import Set
from statistics import mean, median
from typing import Any

from aspect_fsl.data.answer_store import AnswerStore
from aspect_fsl.study.turns import length

# Whoever takes longer over one question was away for the rest of the time.
LONGEST_SECONDS = 60


def overview(store: AnswerStore, left_out: Set[int] = frozenset()) -> dict[str, Any]:
    """Agreement is the share of the other people's votes on a question that equal one's own.

    Simulated answers are counted by themselves, and are in no other figure.
    """
    every = store.answers()
    peoples = [each for each in every if not each["simulated"]]
    votes, own = defaultdict[int, Counter[int]](Counter), defaultdict[str, list[Any]](list)
    for answer in peoples:
        own[answer["participant"]].append(answer)
        if answer["chosen"] is not None:
            votes[answer["question"]][answer["chosen"]] += 1

    def figures(answers: list[Any]) -> dict[str, Any]:
        times = [
            min(each["seconds"], LONGEST_SECONDS) for each in answers if each["seconds"] is not None
        ]
        shares = [
            (given[each["chosen"]] - 1) / (given.total() - 1)
            for each in answers
            if each["chosen"] is not None and (given := votes[each["question"]]).total() > 1
        ]
        return {
            "answers": len(answers),
            "unsure": sum(each["chosen"] is None for each in answers),
            "minutes": sum(times) / 60,
            "median_seconds": median(times) if times else None,
            "repeated": len(shares),
            "agreement": mean(shares) if shares else None,
        }

    participants = [
        {
            "name": name,
            "total": length(store, left_out, [each["question"] for each in answers]),
            **figures(answers),
        }
        for name, answers in own.items()
    ]
    return {
        "participants": participants,
        "all": figures(peoples),
        "finished": sum(each["answers"] == each["total"] for each in participants),
        "questions": len({each["question"] for each in peoples}),
        "simulated": len(every) - len(peoples),
        "longest_seconds": LONGEST_SECONDS,
    }
