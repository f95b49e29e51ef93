"""A published model's files, from the cache if they are there."""

import errno
import json
import os
import re
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError

from .errors import InputError

WEIGHTS = "model.safetensors"
# The files that transformers looks for, in its order. An index lists shards.
WEIGHT_FILES = (
    WEIGHTS,
    f"{WEIGHTS}.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
LOCAL_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS)


class NoSuchFile(InputError):
    pass


def cached(name: str, file: str, revision: str | None = None) -> str | None:
    if os.path.isdir(name):
        return path if os.path.exists(path := os.path.join(name, file)) else None
    found = try_to_load_from_cache(name, file, revision=revision)
    return found if isinstance(found, str) else None


def fetch(name: str, file: str, revision: str | None = None) -> str:
    """A file of a repository or folder. The Hub is asked only if it is not cached."""
    lacking = NoSuchFile(f"{name} has no {file}; check that it is a whole checkpoint.")
    if os.path.isdir(name) and not cached(name, file):
        raise lacking
    try:
        return cached(name, file, revision) or hf_hub_download(name, file, revision=revision)
    except RemoteEntryNotFoundError:
        raise lacking from None
    except Exception as error:
        raise InputError(f"Cannot fetch {file} of {name} {cause_and_cure(error)}") from error


def cause_and_cure(error: BaseException) -> str:
    """In one line. The Hub's client wraps the cause in general advice, and a URL may be signed."""
    while error.__cause__:
        error = error.__cause__
    text = re.sub(r"\?[^\s']+", "", str(error).strip().partition("\n")[0])[:300].rstrip(".")
    cure = "check the name and the connection"
    # A download in native code gives only the text.
    if any(os.strerror(each) in text for each in LOCAL_FAULTS):
        cure = f"check the room in {constants.HF_HUB_CACHE} and your rights there, or set HF_HOME"
    return f"({type(error).__name__}: {text}); {cure}."


def cached_weights(name: str, revision: str | None) -> str | None:
    return next((file for file in WEIGHT_FILES if cached(name, file, revision)), None)


def fetch_weights(name: str, revision: str | None) -> Path:
    """The file that holds or lists them. The tokenizer comes with them, so that words work offline."""
    if not (known := cached_weights(name, revision)):
        for file in TOKENIZER_FILES:
            # A tower without words has none, and a mirror may say so in any way.
            with suppress(InputError):
                fetch(name, file, revision)
    for file in [known] if known else WEIGHT_FILES:
        try:
            path = Path(fetch(name, file, revision))
        except NoSuchFile:
            continue
        if path.suffix == ".json":
            for shard in sorted(set(json.loads(path.read_bytes())["weight_map"].values())):
                fetch(name, shard, revision)
        return path
    raise InputError(f"{name} has no weights that transformers reads, such as {WEIGHTS}.")
