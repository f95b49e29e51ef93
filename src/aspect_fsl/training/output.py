"""The output folder of a run: what may be overwritten, and where to resume."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCard

from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.saving import (
    ASPECTS,
    DATA_FILES,
    HERE,
    STAGING,
    code_in,
    is_checkpoint,
    refuse_foreign,
)
from aspect_fsl.storage import write_text

WRITTEN_FILES = (*DATA_FILES, "README.md")
OBJECTIVE_FILE = "objective.safetensors"
# All but the config, the code and the generators' states.
CHECKPOINT_FILES = (
    *("model.safetensors", "preprocessor_config.json", "trainer_state.json"),
    *(OBJECTIVE_FILE, "optimizer.pt", "scheduler.pt"),
)


def checkpoints(folder: Path) -> list[Path]:
    """The run's checkpoints, oldest first."""
    found = [
        path for path in folder.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)
    ]
    return sorted(found, key=lambda path: int(path.name.rpartition("-")[2]))


def config_of(checkpoint: Path) -> dict[str, Any]:
    return json.loads((checkpoint / "config.json").read_bytes())


def resume_point(folder: Path, overwrite: bool, resume: bool | str) -> Path | None:
    """The checkpoint to go on from, if any. Refuses to train over what the folder holds."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--output_dir {folder} is a file; name a folder.")
    refuse_foreign(folder, [*WRITTEN_FILES, ASPECTS, "trainer_state.json"])
    _refuse_foreign_checkpoints(folder)
    whole = list(filter(_is_whole, checkpoints(folder)))
    taken = [name for name in WRITTEN_FILES if (folder / name).exists()]
    # The config is saved last, so without it the other files are those of a save that was cut short.
    finished = "config.json" in taken
    if not overwrite and taken and (finished or not whole):
        what = "a finished run" if "model.safetensors" in taken else f"a {taken[0]}"
        raise InputError(
            f"{folder} already holds {what}; choose another --output_dir or pass --overwrite."
        )
    if isinstance(resume, str):
        if not _is_whole(Path(resume)):
            raise InputError(
                f"{resume} is no whole training checkpoint; pass --resume for the last one."
            )
        return Path(resume)
    if whole and not (resume or overwrite):
        raise InputError(
            f"{folder} holds an unfinished run; pass --resume to go on, or --overwrite."
        )
    return whole[-1] if whole and resume else None


def _refuse_foreign_checkpoints(folder: Path) -> None:
    """The Trainer deletes old ones, and takes any name that starts like theirs."""
    ours = checkpoints(folder)
    for path in sorted(folder.glob("checkpoint-[0-9]*")):
        if not path.is_dir() and path not in ours:
            continue
        if path not in ours or not (is_checkpoint(path) or _is_remnant(path)):
            raise InputError(
                f"{folder} holds {path.name}, which training did not write and would delete; move it, "
                "or choose another --output_dir."
            )


def _is_remnant(path: Path) -> bool:
    """Whether it is what a save or a deletion of ours leaves when it is cut short."""
    if not path.is_dir():
        return False
    names = {each.name for each in path.iterdir() if not each.name.startswith("rng_state")}
    if not names or any(name.startswith(STAGING) for name in names):
        return True
    in_a_run = any(map(is_checkpoint, [path.parent, *checkpoints(path.parent)]))
    return in_a_run and names <= {*CHECKPOINT_FILES, *code_in(HERE)}


def _is_whole(checkpoint: Path) -> bool:
    # The Trainer writes this file last.
    try:
        return bool(json.loads((checkpoint / "trainer_state.json").read_bytes()))
    except (OSError, ValueError):
        return False


def save_with_card(model: AspectCTMModel, folder: Path, card: ModelCard) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / "README.md", str(card))
    # Else a taught model would replace it with the card that it came with, or with one of its own.
    model.name_or_path, model._origin, model._is_new = str(folder), {}, False
    model.save_pretrained(folder)


def clear_checkpoints(folder: Path) -> None:
    """Drop an earlier run's checkpoints. Its finished model stays until the new one replaces it."""
    for checkpoint in checkpoints(folder):
        # The config goes last, so that what a kill leaves is still known as ours.
        for file in sorted(checkpoint.iterdir(), key=lambda file: file.name == "config.json"):
            shutil.rmtree(file) if file.is_dir() else file.unlink()
        checkpoint.rmdir()
