"""A command's output replaces an earlier output, and never loses a file that the user made or edited.

Each output leaves two empty files in the data folder, named by the hashes of its content and its path.
An earlier release or another machine left none. Its table is known by its columns, and is kept beside
the new one, since it may have been edited.
"""

import filecmp
import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from aspect_fsl.model.errors import InputError
from aspect_fsl.storage import data_folder, staged


def _record_of_content(file: Path) -> Path:
    with file.open("rb") as stream:
        return data_folder() / "outputs" / hashlib.file_digest(stream, "sha256").hexdigest()[:24]


def _record_of_path(file: Path) -> Path:
    return data_folder() / "outputs" / hashlib.sha256(os.fsencode(file.resolve())).hexdigest()[:24]


def _is_unknown(file: Path) -> bool:
    return file.is_file() and file.stat().st_size > 0 and not _record_of_content(file).exists()


def _would_be_lost(target: Path) -> InputError:
    return InputError(
        f"{target} would be lost, and is not known as an unchanged output of aspect-fsl; name "
        "another file to write, or delete that one first."
    )


def check_replaceable(target: Path) -> None:
    """As far as that can be told before the output is made."""
    if _is_unknown(target) and (_record_of_path(target).exists() or not _columns(target)):
        raise _would_be_lost(target)


@contextmanager
def staged_output(target: Path) -> Iterator[Path]:
    """As `staged`, for a file that the user named."""
    check_replaceable(target)
    with staged(target) as new:
        yield new
        if _is_unknown(target) and not filecmp.cmp(target, new, shallow=False):
            if not (columns := _columns(target)) or columns != _columns(new):
                raise _would_be_lost(target)
            _keep_aside(target)
        # Without a record the output is only kept too well.
        with suppress(OSError):
            for record in (_record_of_content(new), _record_of_path(target)):
                record.parent.mkdir(parents=True, exist_ok=True)
                record.touch()


def _columns(file: Path) -> list[str] | None:
    """None unless it is a table as we write them, which is with a byte order mark if it is CSV."""
    import pyarrow.parquet as pq

    with suppress(ValueError, TypeError, OSError):
        if (suffix := file.suffix.lower()) == ".parquet":
            return pq.read_schema(file).names
        with file.open(encoding="utf-8") as stream:
            line = stream.readline(2**20)
        if suffix == ".jsonl":
            return list(json.loads(line))
        if line.startswith("\ufeff"):
            return line.split(",")
    return None


def _keep_aside(target: Path) -> None:
    names = (target.with_stem(f"{target.stem}-before-{number}") for number in count(1))
    with staged(kept := next(each for each in names if not os.path.lexists(each))) as copy:
        shutil.copy2(target, copy)
    warnings.warn(
        f"The earlier {target} is kept as {kept}, in case you have edited it.", stacklevel=2
    )
