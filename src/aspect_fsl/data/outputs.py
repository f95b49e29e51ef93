"""A command's output replaces an earlier output, and never a file that the user made or edited.

Each output leaves an empty file in the data folder, named by the hash of its content.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from aspect_fsl.model.errors import InputError
from aspect_fsl.storage import data_folder, staged


def _record(file: Path) -> Path:
    with file.open("rb") as stream:
        return data_folder() / "outputs" / hashlib.file_digest(stream, "sha256").hexdigest()[:24]


def check_replaceable(target: Path) -> None:
    if target.is_file() and target.stat().st_size and not _record(target).exists():
        raise InputError(
            f"{target} would be lost, and is not known as an unchanged output of aspect-fsl; name "
            "another file to write, or delete that one first."
        )


@contextmanager
def staged_output(target: Path) -> Iterator[Path]:
    """As `staged`, for a file that the user named."""
    check_replaceable(target)
    with staged(target) as new:
        yield new
        # Without a record the output is only kept too well.
        with suppress(OSError):
            (record := _record(new)).parent.mkdir(parents=True, exist_ok=True)
            record.touch()
