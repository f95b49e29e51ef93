"""Pictures that `datasets` leaves in a ZIP file on this machine, as `zip://cat/1.jpg::/data/pets.zip`."""

import os
import re
from functools import lru_cache
from zipfile import ZipFile

from aspect_fsl.model.errors import InputError

ZIPPED = re.compile(r"zip://(?P<name>.+?)::(?!.*://)(?P<archive>.+)")


def unzipped(path: re.Match[str]) -> bytes:
    try:
        state = os.getpid(), os.stat(path["archive"]).st_mtime_ns
        return _opened(path["archive"], state).read(path["name"])
    except Exception as error:
        # Each kind of compression has its own exceptions.
        raise InputError(f"Cannot read {path['name']} in {path['archive']}: {error}.") from None


@lru_cache(maxsize=4)
def _opened(archive: str, state: object) -> ZipFile:
    """Opening reads its whole directory. Threads may share one, and forked processes may not."""
    return ZipFile(archive)
