"""What the clients of S3 and Google Cloud Storage both do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from aspect_fsl.ingest.fetching.source import Unfetched

MISSING, DENIED = "it does not exist", "access is denied; check the keys"
NO_ANSWER = "no answer; check the endpoint, the region, and that keys are set"


class Down(Unfetched):
    """The fault is the server's or the client's, and not one object's."""


class Object(NamedTuple):
    """`version` is its ETag, or else its date."""

    key: str
    size: int
    version: str


class Objects(ABC):
    """Those below a prefix, by their keys from there on. It raises only `Unfetched`."""

    @abstractmethod
    def list(self) -> Iterator[Object]: ...

    @abstractmethod
    def get(self, key: str, most_bytes: int | None = None) -> bytes | None:
        """None if it is larger."""
