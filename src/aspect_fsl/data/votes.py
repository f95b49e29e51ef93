"""People's forced choices, from a study's file or from a table, counted by question."""

import hashlib
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aspect_fsl.data.answer_store import AnswerStore, is_store
from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.study_pictures import locate
from aspect_fsl.data.tables import read_table
from aspect_fsl.data.tasks import NONE, Tasks
from aspect_fsl.data.vote_counts import vote_count
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold

COLUMNS = ("query", "chosen", "rejected", "votes_chosen", "votes_rejected")
# A query (NONE in an odd-one-out question), the options in ascending order, and the auxiliary ones.
Key = tuple[int, tuple[int, ...], tuple[int, ...]]


@dataclass(frozen=True)
class Votes:
    """One row a question, as ids into a catalog, padded with `NONE`.

    Attributes:
        query: (questions,); all `NONE` if the questions ask for the odd one out.
        options: (questions, M).
        auxiliary: Which options are there to show an aspect, (questions, M).
        counts: The votes for each option, (questions, M).
        simulated: The share of the file's answers that a virtual participant gave.
        chosen: Whether an adaptive study chose the question, which makes it no fair test, (questions,).
    """

    query: np.ndarray
    options: np.ndarray
    auxiliary: np.ndarray
    counts: np.ndarray
    simulated: float
    chosen: np.ndarray

    def __len__(self) -> int:
        return len(self.query)

    @property
    def odd_one_out(self) -> bool:
        return bool((self.query == NONE).all())

    @property
    def untied(self) -> np.ndarray:
        return (self.counts == self.counts.max(axis=1, keepdims=True)).sum(axis=1) == 1

    def take(self, rows: np.ndarray) -> "Votes":
        names = ("query", "options", "auxiliary", "counts", "chosen")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def members(self) -> np.ndarray:
        return np.column_stack([self.query, self.options])

    def images(self) -> np.ndarray:
        return np.setdiff1d(self.members(), NONE)

    def fingerprints(self, catalog: Catalog) -> np.ndarray:
        """A hash of each question's images, by which a model knows those that it was trained on."""
        hashes = np.append(catalog.hashes, 0)
        texts = (
            repr([int(hashes[query]), sorted(hashes[options[options != NONE]].tolist())])
            for query, options in zip(self.query, self.options, strict=True)
        )
        return np.array(
            [
                int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "big", signed=True)
                for text in texts
            ]
        )

    def tasks(self, rows: np.ndarray, chosen: np.ndarray) -> Tasks:
        """A task for each of these questions, in which the option at `chosen` is picked.

        An odd one out becomes the negative of a triplet whose query and answer are the other two.
        """
        query, options, answer = self.query[rows], self.options[rows], chosen
        if self.odd_one_out:
            turned = np.take_along_axis(options, (chosen[:, None] + [1, 2, 0]) % 3, axis=1)
            query, options, answer = turned[:, 0], turned[:, 1:], np.zeros_like(chosen)
        examples = options if self.auxiliary.any() else options[:, :0]
        negative = (answer == 0).astype(int)
        return Tasks(
            query,
            options,
            examples,
            examples,
            answer,
            negative,
            np.full(len(rows), "answers"),
            np.zeros(len(rows), bool),
        )

    def majority_tasks(self) -> Tasks:
        rows = np.flatnonzero(self.untied)
        return self.tasks(rows, self.counts[rows].argmax(axis=1))


def read_votes(path: Path, catalog: Catalog, encoding: str = "utf-8") -> Votes:
    """Votes on the same question are added up. "Can't tell" is no vote."""
    if not path.is_file():
        raise InputError(f"The answers file {path} does not exist; check the path.")
    tally, simulated, chosen = (
        _from_study(path, catalog)
        if is_store(path)
        else (_from_table(path, catalog, encoding), 0.0, set())
    )
    keys = sorted({key for (key, _), count in tally.items() if count})
    if not keys:
        raise InputError(f"{path} holds no answers yet; collect some with aspect-fsl study.")
    width = max(len(options) for _, options, _ in keys)
    rows = [[*options, *[NONE] * (width - len(options))] for _, options, _ in keys]
    return Votes(
        query=np.array([key[0] for key in keys]),
        options=np.array(rows),
        auxiliary=np.array(
            [[id in key[2] for id in row] for key, row in zip(keys, rows, strict=True)]
        ),
        counts=np.array(
            [[tally[key, id] for id in row] for key, row in zip(keys, rows, strict=True)]
        ),
        simulated=simulated,
        chosen=np.array([key in chosen for key in keys]),
    )


def _from_study(path: Path, catalog: Catalog) -> tuple[Counter[tuple[Key, int]], float, set[Key]]:
    store = AnswerStore(path)
    ids, pool_start = locate(store, catalog), store.settings.get("pool_start", len(store.questions))
    answers = [each for each in store.answers() if each["chosen"] is not None]
    tally, chosen = Counter[tuple[Key, int]](), set[Key]()
    for answer in answers:
        if not ids.keys() >= set((asked := store.questions[answer["question"]]).images):
            continue
        options, auxiliary = (
            tuple(sorted(ids[id] for id in each)) for each in (asked.options, asked.auxiliary)
        )
        key = NONE if asked.query is None else ids[asked.query], options, auxiliary
        tally[key, ids[answer["chosen"]]] += 1
        chosen |= {key} if answer["question"] >= pool_start else set()
    return tally, sum(each["simulated"] for each in answers) / max(1, len(answers)), chosen


def _from_table(path: Path, catalog: Catalog, encoding: str) -> Counter[tuple[Key, int]]:
    table = read_table(path, "query", encoding, COLUMNS)
    if missing := [name for name in ("chosen", "rejected") if name not in table]:
        raise InputError(
            f"{path} has no column {missing[0]}; give a study's own file, or query,chosen,rejected."
        )
    if ("votes_chosen" in table) != ("votes_rejected" in table):
        raise InputError(f"{path} needs both votes_chosen and votes_rejected, or neither.")
    if unused := [name for name in table if name not in COLUMNS]:
        cure = (
            ""
            if "votes_chosen" in table
            else " Each row is one vote; counts go in votes_chosen and votes_rejected."
        )
        warnings.warn(
            f"In {path}, these columns are not used: {', '.join(unused)}.{cure}", stacklevel=2
        )
    exact = {name: id for id, name in enumerate(catalog.file_names)}
    known = {fold(name): id for name, id in exact.items()} | exact

    def image(line: int, cell: str) -> int:
        name = cell.replace("\\", "/").removeprefix("./")
        if (id := known.get(name, known.get(fold(name)))) is None:
            raise InputError(
                f"{path}, line {line}: {catalog.name} has no image {cell!r}; paths are relative to it."
            )
        return id

    tally: Counter[tuple[Key, int]] = Counter()
    for line, row in table.to_dict("index").items():
        query, chosen, rejected = (
            image(line, row[name]) for name in ("query", "chosen", "rejected")
        )
        if chosen == rejected:
            raise InputError(
                f"{path}, line {line}: chosen and rejected are one image; remove the row."
            )
        key = query, tuple(sorted((chosen, rejected))), ()
        tally[key, chosen] += vote_count(f"{path}, line {line}", row.get("votes_chosen", ""), 1)
        tally[key, rejected] += vote_count(f"{path}, line {line}", row.get("votes_rejected", ""), 0)
    return tally
