"""Choices as (query, chosen, rejected) file names, from a list, a table, or a study's file or export."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from itertools import chain, islice, permutations, repeat
from numbers import Integral
from pathlib import Path
from typing import Any

from aspect_fsl.data.vote_counts import vote_count
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold

MOST_TRIPLETS = 100_000
ROLES = "query", "chosen", "rejected"
Triplet = tuple[str, str, str]


def triplet_names(given: Any) -> list[Triplet]:
    """Each vote is one triplet, so a choice that three people made is there three times.

    Args:
        given: Rows of three names; a table with the columns query, chosen and rejected, and optionally
            votes_chosen and votes_rejected; or the path of such a table, of a study or of its export.
    """
    if isinstance(given, str | os.PathLike):
        every = _from_file(Path(given))
    elif isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError(
            f"The triplets are of the type {type(given).__name__}; give a list of (query, chosen, "
            "rejected) file names, or a CSV file with those columns."
        )
    else:
        _check_count(len(given) if isinstance(given, Sized) else 0)
        rows = enumerate(_rows(given), start=1)
        every = chain.from_iterable(_from_row(f"Triplet {number}", row) for number, row in rows)
    _check_count(len(found := list(islice(every, MOST_TRIPLETS + 1))))
    if not found:
        raise InputError("There are no triplets; give at least one (query, chosen, rejected).")
    return found


def _check_count(count: int) -> None:
    if count > MOST_TRIPLETS:
        raise InputError(
            f"There are more than {MOST_TRIPLETS:,} triplets, counting each vote as one; give a random "
            "sample of them, or the latest."
        )


def _rows(given: Any) -> Iterable[Any]:
    """A DataFrame's columns go by their names, or by their order if they have none of ours."""
    if not hasattr(given, "itertuples"):
        return given
    header = [fold(str(each)) for each in given.columns]
    rows = given.itertuples(index=False, name=None)
    return (dict(zip(header, e, strict=True)) for e in rows) if {*ROLES} & {*header} else rows


def _from_file(path: Path) -> Iterator[Triplet]:
    # These import pandas, which a search does without.
    from aspect_fsl.data.answer_store import AnswerStore, is_store
    from aspect_fsl.data.tables import table_in_parts

    if not path.is_file():
        raise InputError(f"The triplets' file {path} does not exist; check the path.")
    if is_store(path):
        store = AnswerStore(path)
        names = {id: name for id, (name, _) in store.images.items()}
        for each in store.answers():
            query, shown = store.questions[each["question"]].query, [*map(names.get, each["shown"])]
            yield from _from_answer(str(path), names.get(query), shown, names.get(each["chosen"]))
        return
    table = None
    for table in table_in_parts(path, lambda header, _: "query" in header, "utf-8"):
        table.warn()
        for line, row in table.written.to_dict("index").items():
            yield from _from_row(f"{path}, line {line}", row)
    if table is None:
        raise InputError(f"{path} has no header row; start it with query,chosen,rejected.")


def _from_row(where: str, row: Any) -> Iterable[Triplet]:
    if not isinstance(row, Mapping):
        if isinstance(row, str | set) or not isinstance(row, Sized) or len(row) != 3:
            raise InputError(
                f"{where} is {row!r:.80}; give three file names: query, chosen and rejected."
            )
        return [_checked(where, row)]
    if "rejected" not in row and {"query", "shown", "chosen"} <= row.keys():
        return _from_export(where, row)
    if missing := [each for each in ROLES if each not in row]:
        raise InputError(f"{where} has no column {missing[0]}; give query, chosen and rejected.")
    if ("votes_chosen" in row) != ("votes_rejected" in row):
        raise InputError(f"{where} needs both votes_chosen and votes_rejected, or neither.")
    query, chosen, rejected = _checked(where, [row[each] for each in ROLES])
    return chain(
        repeat((query, chosen, rejected), vote_count(where, row.get("votes_chosen"), 1)),
        repeat((query, rejected, chosen), vote_count(where, row.get("votes_rejected"), 0)),
    )


def _from_export(where: str, row: Mapping[str, Any]) -> list[Triplet]:
    from aspect_fsl.data.cells import values_in
    from aspect_fsl.data.text import as_text

    shown = row["shown"]
    shown = values_in(shown, multiple=True) if isinstance(shown, str) else [*map(as_text, shown)]
    # An export puts an apostrophe before a name that starts like a formula.
    query, chosen = (re.sub(r"^'(?=[=+@-])", "", as_text(row[each])) for each in ROLES[:2])
    return _from_answer(where, query, shown, chosen)


def _from_answer(where: str, query: Any, shown: Sequence[Any], chosen: Any) -> list[Triplet]:
    """With no query, the odd one out was chosen. "Can't tell" is no choice."""
    if not chosen:
        return []
    if chosen not in shown:
        raise InputError(f"{where}: {chosen!r} is chosen, but was not shown; remove the row.")
    others = [each for each in shown if each != chosen]
    if query:
        return [_checked(where, (query, chosen, each)) for each in others]
    return [_checked(where, (*pair, chosen)) for pair in permutations(others, 2)]


def _checked(where: str, row: Any) -> Triplet:
    for role, name in zip(ROLES, row, strict=True):
        if not isinstance(name, str | os.PathLike | Integral) or name == "":
            raise InputError(f"{where} has {name!r:.80} as its {role}; give a picture's file name.")
    query, chosen, rejected = map(str, row)
    if chosen == rejected:
        raise InputError(f"{where} has {chosen} as both chosen and rejected; remove the row.")
    return query, chosen, rejected
