"""Where pictures lie. The driver lists them, and each worker fetches some."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from aspect_fsl.ingest.build import Build
from aspect_fsl.ingest.fetching.ledger import Ledger, Listed
from aspect_fsl.ingest.folder import listed, refuse_other_folder
from aspect_fsl.ingest.survey import stamp_of
from aspect_fsl.ingest.table import ReadTable, read_table
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import View

MOST_BYTES = 64 * 2**20
TOO_LARGE = f"it is over the limit of {MOST_BYTES // 2**20} MB"
# In seconds: that a host may stay silent, and that one picture may take.
SILENCE, LONGEST_FETCH = 15, 120
RETRIES = 3
# After so many pictures in a row have failed, a host counts as down.
MOST_FAILURES = 16


class Fetched(NamedTuple):
    """`content` is None if the stamp from before still holds."""

    content: bytes | None
    stamp: str = ""


class Unfetched(Exception):
    """Its text holds no secret."""

    def __init__(self, cause: str, is_gone: bool = False) -> None:
        super().__init__(cause)
        self.is_gone = is_gone


# From an address, and the stamp that it had.
Fetch = Callable[[str, str], Fetched]


class Source(ABC):
    """It is sent to each worker."""

    # Whether the first part of a name is its host.
    has_hosts = False
    # Whether a listing that has lost most of its pictures is believed.
    may_shrink = False

    @abstractmethod
    def list(self, build: Build, old: View | None, ledger: Ledger) -> ReadTable:
        """Write every picture and its row into the ledger. Of the rows that it gives, the headings count."""

    @abstractmethod
    def fetcher(self, connections: int, stopped: threading.Event) -> Fetch:
        """For many threads, which stop waiting when it is `stopped`."""

    def title(self, build: Build) -> Path | str:
        """What the index remembers of it, once it is listed."""
        return build.source


@dataclass(frozen=True)
class SharedFolder(Source):
    """One that every worker sees at this path."""

    path: Path
    may_shrink = True

    def list(self, build: Build, old: View | None, ledger: Ledger) -> ReadTable:
        def seen(name: str) -> Listed:
            with suppress(OSError):
                return Listed(name, name, stamp_of(os.path.join(self.path, name)))
            return Listed(name, name)

        listing = listed(build)
        refuse_other_folder(build, old)
        ledger.add(map(seen, listing.images))
        ledger.set_rows((table := read_table(build, listing, old)).rows)
        return table

    def fetcher(self, connections: int, stopped: threading.Event) -> Fetch:
        def fetch(name: str, _: str) -> Fetched:
            try:
                return Fetched((self.path / name).read_bytes())
            except OSError as error:
                if not self.path.is_dir():
                    raise InputError(
                        f"A worker does not see {self.path}; mount it at that path on every node."
                    ) from None
                raise Unfetched(str(error.strerror), is_gone=True) from None

        return fetch
