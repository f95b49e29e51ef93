"""A published model's files, from the cache if they are there."""

import os

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from .errors import InputError

WEIGHTS = "model.safetensors"


def cached(name: str, file: str, revision: str | None = None) -> str | None:
    if os.path.isdir(name):
        return os.path.join(name, file)
    found = try_to_load_from_cache(name, file, revision=revision)
    return found if isinstance(found, str) else None


def fetch(name: str, file: str, revision: str | None = None) -> str:
    """A file of a repository or folder. The Hub is asked only if it is not cached."""
    try:
        return cached(name, file, revision) or hf_hub_download(name, file, revision=revision)
    except Exception as error:
        raise InputError(
            f"Cannot fetch {file} of {name} ({type(error).__name__}); check the name and the connection."
        ) from error
