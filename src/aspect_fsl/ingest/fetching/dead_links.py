"""Pictures that could not be fetched or read: who is told, and what becomes of them."""

import warnings
from contextlib import suppress
from itertools import islice

import numpy as np

from aspect_fsl.data.writing import write_rows
from aspect_fsl.encoding.cache import cache_folder
from aspect_fsl.ingest.fetching.connections import IF_TRUSTED
from aspect_fsl.ingest.fetching.ledger import Ledger
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.batch import among
from aspect_fsl.stores.settings import digest

MOST_TOLD = 100


def report(ledger: Ledger, source: object, skip: bool) -> None:
    """It ends the run, unless they are to be skipped and something could be read."""
    # An earlier run's list is out of date, and its names may hold secrets.
    file = cache_folder() / "unreadable" / f"{digest(source)}.csv"
    with suppress(OSError):
        file.unlink()
    if not (count := ledger.count("problems")):
        return
    goes_on = skip and ledger.count("files") > 0
    told = [
        f"{f'Line {line}: ' * bool(line)}{each.cause}"
        for each, line, _ in islice(ledger.problems(), MOST_TOLD)
    ]
    for text in told if goes_on else told[1:]:
        warnings.warn(f"Skipped: {text}" if goes_on else text, stacklevel=2)
    if count > MOST_TOLD:
        file.parent.mkdir(parents=True, exist_ok=True)
        rows = ((line, each.name, each.cause) for each, line, _ in ledger.problems())
        write_rows(file, ["line", "file_name", "cause"], rows, scratch=True)
        warnings.warn(
            f"All {count:,} pictures that could not be read are listed in {file}.", stacklevel=2
        )
    if not goes_on:
        more = f" So it is with {count - 1:,} more." * (count > 1)
        cure = (
            "No picture could be read."
            if skip or (ledger.count("problems") == ledger.count("listed"))
            else "Pass --skip-unreadable to go on without such pictures."
        )
        raise InputError(f"{told[0]}{more} {cure} The index is as it was.")


def spare(ledger: Ledger, held: np.ndarray, has_hosts: bool) -> None:
    """A picture stays as the index has it, unless it is gone from a host that gives others."""
    for problem, _, before in ledger.problems():
        # It must be encoded again, and is no dead link.
        if before and IF_TRUSTED in problem.cause and not among(before.hash, held):
            raise InputError(f"{problem.cause} The index is as it was.")
    hosts = ledger.hosts() if has_hosts and ledger.count("problems") else set()
    ledger.take(
        before
        for problem, _, before in ledger.problems()
        if before
        and among(before.hash, held)
        and not (problem.is_gone and (not has_hosts or problem.name.partition("/")[0] in hosts))
    )
