"""A vocabulary as it is written: for each aspect its values, its other names and what it applies to."""

import os
import tomllib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from aspect_fsl.model.errors import InputError, check_names
from aspect_fsl.model.reading import PROMPTS, checked_values
from aspect_fsl.model.spelling import fold
from aspect_fsl.model.vocabulary import Entry

GENERAL, WORLD = (Path(__file__).with_name(each) for each in ("general.toml", "world"))
KEYS = ("values", "also", "applies_to", "prompts")
MOST_BYTES, MOST_VALUES = 1_000_000, 10_000
MOST_PHRASES = 20


def general_entries() -> dict[str, Entry]:
    return {name: replace(each, general=True) for name, each in _entries(GENERAL).items()}


def world_entries() -> dict[str, Entry]:
    """The general aspects, to which the world's files add values, and the world's others."""
    found = general_entries()
    for file in sorted(WORLD.glob("*.toml")):
        for name, new in _entries(file).items():
            if old := found.get(name):
                new = replace(old, values=old.values + new.values, applies_to=new.applies_to)
            found[name] = new
    return found


def read_entries(file: str | os.PathLike[str]) -> dict[str, Entry]:
    """Of a user's file."""
    if not (file := Path(file)).is_file():
        raise InputError(f"The vocabulary {file} is no file; check the path.")
    if file.stat().st_size > MOST_BYTES:
        raise InputError(f"The vocabulary {file} is over the limit of {MOST_BYTES:,} bytes.")
    if not (found := _entries(file)):
        raise InputError(f"The vocabulary {file} has no aspect; begin each with its [name].")
    if (count := sum(len(each.values) for each in found.values())) > MOST_VALUES:
        raise InputError(
            f"The vocabulary {file} has {count:,} values, over the limit of {MOST_VALUES:,}."
        )
    return found


def _entries(file: Path) -> dict[str, Entry]:
    try:
        written = tomllib.loads(file.read_text("utf-8-sig"))
    except UnicodeError:
        raise InputError(f"The vocabulary {file} is not UTF-8; save it as that.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"The vocabulary {file} is not TOML: {error}. Put straight quotes around each text, and "
            'around a name with spaces, as in ["heel type"].'
        ) from None
    found: dict[str, Entry] = {}
    for name, fields in written.items():
        try:
            if not fold(name) or fold(name) in found:
                raise InputError("Its name is empty, or is given twice.")
            found[fold(name)] = _entry(fields)
        except InputError as error:
            raise InputError(f"In the vocabulary {file}, the aspect {name!r}: {error}") from None
    return found


def _entry(fields: Any) -> Entry:
    if not isinstance(fields, dict):
        raise InputError("Write its name in square brackets, and its values on the next line.")
    check_names(fields, KEYS, "key")
    values = fields.get("values", [])
    values = values.rstrip(", \r\n").split(",") if isinstance(values, str) else values
    prompts = phrases(fields.get("prompts"), "prompts") or list(PROMPTS)
    if wrong := [each for each in prompts if "{}" not in each]:
        raise InputError(f"The prompt {wrong[0]!r} has no {{}} where a value goes; add it.")
    also, applies_to = (phrases(fields.get(key), key) for key in ("also", "applies_to"))
    return Entry(_tidied(checked_values(values)), list(map(fold, also)), applies_to, prompts)


def phrases(given: Any, what: str) -> list[str]:
    """One text or several, as a list."""
    given = [] if given is None else [given] if isinstance(given, str) else given
    if not isinstance(given, list | tuple) or not all(
        isinstance(each, str) and each.strip() for each in given
    ):
        raise InputError(f'Give {what} as some words or a list of them, such as "a shirt or top".')
    if len(given) > MOST_PHRASES:
        raise InputError(f"The limit for {what} is {MOST_PHRASES} texts; give fewer.")
    return _tidied(given)


def _tidied(texts: Iterable[str]) -> list[str]:
    return [" ".join(each.split()) for each in texts]
