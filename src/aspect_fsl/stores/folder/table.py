"""The table as it was read, in a zip file of arrays, which has checksums of its own."""

import json
import zlib
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from aspect_fsl.stores.batch import Coded, Table

DAMAGE = (BadZipFile, EOFError, KeyError, ValueError, RuntimeError, OSError, zlib.error)


def write_table(file: Path, table: Table) -> None:
    cells = json.dumps({heading: column.cells for heading, column in table.items()}).encode()
    codes = (column.codes for column in table.values())
    np.savez(file, *codes, cells=np.frombuffer(cells, np.uint8))


def read_table(file: Path) -> Table | None:
    """None if it is lost or damaged."""
    try:
        content = file.read_bytes()
    except FileNotFoundError:
        return None
    try:
        with ZipFile(BytesIO(content)) as archive:
            # Each is read to its end first, since only that checks it.
            cells = json.loads(np.load(BytesIO(archive.read("cells.npy"))).tobytes())
            return {
                heading: Coded(each, np.load(BytesIO(archive.read(f"arr_{place}.npy"))))
                for place, (heading, each) in enumerate(cells.items())
            }
    except DAMAGE:
        return None
