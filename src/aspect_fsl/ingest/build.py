"""What a run of `index` is asked to do."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aspect_fsl.data.joining import TableFile
from aspect_fsl.ingest.backbone import Named

CONNECTIONS = 16


@dataclass(frozen=True)
class Build:
    """The arguments of `build_index`. `file_column` is a feed's or a Dataset's own.

    Attributes:
        dataset: It holds the pictures, if there is one, and `source` only says so.
    """

    source: Path | str
    output: str | os.PathLike[str]
    model: Named = None
    precision: str | None = None
    skip_unreadable: bool = False
    overwrite: bool = False
    device: str | None = None
    table: TableFile | None = None
    multiple: Sequence[str] | None = None
    encoding: str | None = None
    regions: bool | None = None
    decimal: str | None = None
    file_column: str | None = None
    ray: str | None = None
    connections: int = CONNECTIONS
    dataset: object = None
    private_hosts: bool = False
