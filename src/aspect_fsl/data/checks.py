"""Find unreadable images before a long job starts."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from aspect_fsl.data.content import Made
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import part_used, warn_of_parts

if TYPE_CHECKING:
    from aspect_fsl.data.catalog import Catalog


def warn_of_catalog(catalog: "Catalog", ids: np.ndarray) -> None:
    """Of those of these images that have more pages or bands than are used."""

    def part(id: int) -> str | None:
        with suppress(InputError):
            return None if isinstance(source := catalog.sources[id], Made) else part_used(source)
        return None

    warn_of_parts((catalog.file_names[id], part(id)) for id in ids.tolist())


def unreadable_images(catalog: "Catalog") -> dict[int, str]:
    """What is wrong with each image that cannot be decoded to its end, by id."""

    def problem(id: int) -> str | None:
        try:
            catalog.read(id, size=16)
        except InputError as error:
            return str(error)
        return None

    warn_of_catalog(catalog, np.arange(len(catalog)))
    # Few threads, since each may hold a whole decoded picture.
    with ThreadPoolExecutor(4) as pool:
        parts = np.array_split(np.arange(len(catalog)), len(catalog) // 1000 + 1)
        texts = (text for part in parts for text in pool.map(problem, part))
        return {id: text for id, text in enumerate(texts) if text}


def readable(catalog: "Catalog", skip: bool) -> "Catalog":
    """The catalog if all its images can be read; with `skip`, those that can."""
    problems = unreadable_images(catalog)
    skip_or_refuse(problems, len(catalog), skip)
    return (
        catalog.subset(np.setdiff1d(np.arange(len(catalog)), list(problems)))
        if problems
        else catalog
    )


def skip_or_refuse(problems: dict[int, str], total: int, skip: bool) -> None:
    if problems and (not skip or len(problems) == total):
        more = f" So it is with {len(problems) - 1} more." if len(problems) > 1 else ""
        cure = "" if skip else " Pass --skip-unreadable to go on without such files."
        raise InputError(f"{next(iter(problems.values()))}{more}{cure}")
    for problem in problems.values():
        warnings.warn(f"Skipped: {problem}", stacklevel=2)
