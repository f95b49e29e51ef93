"""The table as it was read, in a zip file of arrays, which has checksums of its own."""

import json
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from aspect_fsl.stores.batch import Coded, Table


def write_table(file: Path, table: Table) -> None:
    cells = json.dumps({heading: column.cells for heading, column in table.items()}).encode()
    codes = (column.codes for column in table.values())
    np.savez(file, *codes, cells=np.frombuffer(cells, np.uint8))


def read_table(file: Path) -> Table | None:
    """None if it is lost or damaged."""
    try:
        with open(file, "rb") as stream, np.load(stream) as arrays:
            cells = json.loads(arrays["cells"].tobytes())
            return {
                heading: Coded(each, arrays[f"arr_{place}"])
                for place, (heading, each) in enumerate(cells.items())
            }
    except (FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError):
        return None
