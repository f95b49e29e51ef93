"""Which files in a folder are a checkpoint's own, and so may be replaced by another's."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from transformers.dynamic_module_utils import get_relative_import_files

from .errors import InputError

HERE = Path(__file__).parent
MODELING = "modeling_aspect_ctm.py"
STAGING = ".saving-"
ASPECTS, CARD = "aspects.safetensors", "README.md"
DATA_FILES = ("config.json", "model.safetensors", "preprocessor_config.json")


def _says(file: Path, sign: bytes) -> bool:
    return file.is_file() and sign in file.read_bytes()


def is_checkpoint(folder: Path) -> bool:
    return _says(folder / "config.json", b'"model_type": "aspect-ctm"')


def code_in(folder: Path) -> set[str]:
    """The modules that the model's code in this folder is made of."""
    with suppress(OSError, ValueError):
        return {MODELING, *map(os.path.basename, get_relative_import_files(folder / MODELING))}
    return set()


def refuse_foreign(folder: str | os.PathLike[str], names: Iterable[str]) -> None:
    """Refuse to write these files, or the model's code, over any that we did not write."""
    folder = Path(folder)
    finished = is_checkpoint(folder)
    # The config is saved last, so a save that was cut short has none.
    begun = not (folder / "config.json").exists() and (
        any(folder.glob(f"{STAGING}*")) or any(map(is_checkpoint, folder.glob("checkpoint-*")))
    )
    own_code = code_in(folder) if finished else set()

    def is_ours(name: str) -> bool:
        if name.endswith(".py"):
            return name in own_code or (folder / name).read_bytes() == (HERE / name).read_bytes()
        signs = {CARD: b"\n- aspect-fsl", "preprocessor_config.json": b"AspectCTM"}
        return finished or (_says(folder / name, signs[name]) if name in signs else begun)

    for name in [*names, *sorted(code_in(HERE))]:
        if (folder / name).is_dir() or ((folder / name).exists() and not is_ours(name)):
            raise InputError(
                f"{folder} holds {name}, which is no aspect-fsl model's and would be replaced; "
                "choose another folder."
            )


def check_folder(folder: Path) -> None:
    """Before the work whose result a taught model's files would hold."""
    if folder.is_file():
        raise InputError(f"{folder} is a file; a model is saved in a folder.")
    if any(folder.glob("[!.]*")) and not is_checkpoint(folder):
        raise InputError(
            f"{folder} holds other files, which a model's would mix with; name a new folder."
        )
    is_run = (folder / "trainer_state.json").exists() or any(folder.glob("checkpoint-*"))
    if is_checkpoint(folder) and (is_run or not (folder / ASPECTS).exists()):
        raise InputError(f"{folder} holds a trained model, which would be lost; name a new folder.")


def move_checkpoint(staging: Path, folder: Path) -> None:
    """The config goes last: its presence is what makes the folder a checkpoint."""
    has_aspects = (staging / ASPECTS).exists()
    had_aspects = _says(folder / "config.json", b'"taught": [')
    for file in sorted(staging.iterdir(), key=lambda file: file.name == "config.json"):
        # safetensors lets only the owner read what it writes.
        shutil.copymode(staging / "config.json", file)
        file.replace(folder / file.name)
    if had_aspects and not has_aspects:
        # An earlier model's hold embeddings of its pictures, and must not travel with this one.
        (folder / ASPECTS).unlink(missing_ok=True)
