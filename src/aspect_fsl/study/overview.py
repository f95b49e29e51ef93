"""A study so far, for the person who runs it."""

from collections import Counter, defaultdict
from statistics import mean, median
from typing import Any

from aspect_fsl.data.answer_store import AnswerStore


def overview(store: AnswerStore) -> dict[str, Any]:
    """Agreement is the share of the other people's votes on a question that equal one's own."""
    votes, own = defaultdict[int, Counter[int]](Counter), defaultdict[str, list[Any]](list)
    for answer in store.answers():
        own[answer["participant"]].append(answer)
        if answer["chosen"] is not None:
            votes[answer["question"]][answer["chosen"]] += 1

    def figures(answers: list[Any]) -> dict[str, Any]:
        times = [each["seconds"] for each in answers if each["seconds"] is not None]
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

    return {
        "participants": [{"name": name, **figures(answers)} for name, answers in own.items()],
        "all": figures([each for answers in own.values() for each in answers]),
    }
