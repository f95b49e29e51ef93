"""Write files and folders so that a reader sees the old or the new, never a part."""

import errno
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path
from safetensors import SafetensorError

LOCK = ".staging-lock"


def private_folder(folder: Path) -> Path:
    """If it is new, the machine's other users cannot enter it. Whoever writes there learns of a failure."""
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True)
    return folder


def data_folder() -> Path:
    """For what is the user's and has no other place. Cleaners leave it alone, and backups take it."""
    named = os.environ.get("ASPECT_FSL_DATA")
    return private_folder(Path(named or user_data_path("aspect-fsl", appauthor=False)))


@contextmanager
def naming_write_faults(target: str | os.PathLike[str]) -> Iterator[None]:
    """Say where a write failed, as on a full disk. Neither Python nor safetensors does."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        if getattr(error, "filename", None):
            raise
        cause = getattr(error, "strerror", None) or error
        text = f"cannot write here ({cause}); make room, and run it again."
        raise OSError(getattr(error, "errno", None), text, os.fspath(target)) from error


def sync(path: Path) -> None:
    """Have a file's content, or the names in a folder, outlast a power cut."""
    # Windows cannot open a folder, and needs a file to be open for writing.
    if os.name != "nt" or path.is_file():
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            # Some network drives sync no folders.
            if error.errno != errno.EINVAL:
                raise
        finally:
            os.close(descriptor)


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """A path with the same name in a hidden folder, which is deleted afterwards."""
    target.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{target.name}-"
    # What a killed writer left. A living one holds its lock.
    for lock in target.parent.glob(f"{glob.escape(prefix)}*/{LOCK}"):
        with suppress(OSError), FileLock(lock, timeout=0):
            shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(dir=target.parent, prefix=prefix) as staging,
        FileLock(Path(staging, LOCK)),
        naming_write_faults(target),
    ):
        yield Path(staging, target.name)


@contextmanager
def staged(target: Path, durable: bool = True) -> Iterator[Path]:
    """A path to write a file or folder to, which then takes the place of `target`.

    Args:
        durable: Whether it is on disk by then. What is cheap to make again need not wait for that.
    """
    with scratch_beside(target := Path(os.path.abspath(target))) as new:
        yield new
        for path in [*new.rglob("*"), new] * durable:
            sync(path)
        _move_into(new, target) if new.is_dir() and target.is_dir() else new.replace(target)
        for path in [*target.glob("**/"), target.parent] * durable:
            sync(path)


def _move_into(new: Path, target: Path) -> None:
    """No folder can be swapped in one step. So data goes first, then the files on top that list it."""
    files = sorted(
        (path.relative_to(new) for path in new.rglob("*") if path.is_file()),
        key=lambda path: -len(path.parts),
    )
    for file in files:
        (target / file).parent.mkdir(parents=True, exist_ok=True)
        (new / file).replace(target / file)
    for path in list(target.rglob("*")):
        if path.is_file() and path.relative_to(target) not in files:
            path.unlink()


def write_text(target: Path, text: str) -> None:
    with staged(target) as path, path.open("w", encoding="utf-8", errors="surrogateescape") as file:
        file.write(text)


def relative_path(target: Path, start: Path) -> str:
    """From one folder to another, so that both can move together. Across drives it is absolute."""
    try:
        return Path(os.path.relpath(target.resolve(), start.resolve())).as_posix()
    except ValueError:
        return target.resolve().as_posix()
