"""Telling the user of an index with the padded default model how to get the better one."""

import shlex
import warnings
from contextlib import suppress

from aspect_fsl.encoding.cache import cache_folder
from aspect_fsl.encoding.model_copy import is_padded_default
from aspect_fsl.stores.base import View
from aspect_fsl.stores.settings import digest


def advice(view: View) -> str:
    return (
        f"run aspect-fsl index {shlex.quote(view.source)} with this --output and --model default "
        "--overwrite, which encodes the pictures again and keeps all that you gave the index"
    )


def advise_once(view: View) -> None:
    """A mark in the cache remembers it, since the index may be read-only."""
    mark = cache_folder() / "advised" / digest(view.title, view.folders, view.settings.encoder)
    if not mark.exists() and is_padded_default(view):
        warnings.warn(
            f"The index {view.title} sees pictures at 160 px, and has no regions. For better hits, "
            f"{advice(view)}.",
            stacklevel=2,
        )
        with suppress(OSError):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
