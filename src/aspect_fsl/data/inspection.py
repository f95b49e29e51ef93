"""What can be learned from a collection, and what stands in the way."""

from dataclasses import dataclass
from math import prod

import numpy as np

from aspect_fsl.data.bins import is_numeric
from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.checks import unreadable_images
from aspect_fsl.data.columns import column_problems
from aspect_fsl.data.sampling import sample_from
from aspect_fsl.data.tasks import NONE, Tasks

SAMPLED_TASKS = 3000


@dataclass(frozen=True)
class Column:
    """
    Attributes:
        counts: How many images have each value, commonest first.
        problem: Why the column cannot be learned as an aspect, or None if it can.
        relaxed: The share of its tasks that lack an "all else equal" set.
    """

    name: str
    counts: dict[str, int]
    empty: int
    problem: str | None
    relaxed: float


@dataclass(frozen=True)
class Inspection:
    """
    Attributes:
        catalog: The images that can be read; everything else here is about those.
        unreadable: A message for each of the others.
        cells: How many combinations of the aspects' values there are, and how many have an image.
    """

    catalog: Catalog
    unreadable: list[str]
    copies: int
    columns: list[Column]
    cells: tuple[int, int]
    tasks: Tasks | None

    @property
    def aspects(self) -> list[str]:
        return [column.name for column in self.columns if not column.problem]


def inspect_catalog(catalog: Catalog, wanted: list[str] | None = None) -> Inspection:
    unreadable = unreadable_images(catalog)
    catalog = catalog.subset(np.setdiff1d(np.arange(len(catalog)), list(unreadable)))
    names = list(catalog.table.columns)
    asked = [str(catalog.column(name).name) for name in wanted] if wanted else names
    problems = dict.fromkeys(set(names) - set(asked), "it is not among --aspects")
    problems |= column_problems(catalog, asked)
    usable = [name for name in names if name not in problems]
    tasks = sample_from(catalog, np.arange(len(catalog)), usable, SAMPLED_TASKS, seed=0)
    for name in usable:
        if tasks is None or name not in tasks.aspect:
            alone = len(usable) < 2
            problems[name] = (
                "a second aspect is needed" if alone else "no other aspect varies apart from it"
            )
    codes = catalog.codes([name for name in names if name not in problems])
    filled = len(np.unique(codes[(codes != NONE).all(axis=1)], axis=0)) if codes.size else 0
    return Inspection(
        catalog,
        list(unreadable.values()),
        len(catalog) - len(np.unique(catalog.copies)),
        [_describe(catalog, name, problems.get(name), tasks) for name in names],
        (prod((codes.max(axis=0) + 1).tolist()) if codes.size else 0, filled),
        tasks,
    )


def _describe(catalog: Catalog, name: str, problem: str | None, tasks: Tasks | None) -> Column:
    counts = (
        catalog.column(name).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    )
    if problem and "like an id" in problem and is_numeric(catalog, name):
        problem += f"; if it is a measurement, pass --bins {name}"
    relaxed = float(tasks.relaxed[tasks.aspect == name].mean()) if tasks and not problem else 0.0
    return Column(
        name, counts.drop("", errors="ignore").to_dict(), int(counts.get("", 0)), problem, relaxed
    )
