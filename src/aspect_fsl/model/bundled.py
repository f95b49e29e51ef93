"""The files that ship in the package."""

import json
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

DEFAULT, LIGHT = "default", "light"
CONFIG = Path(__file__).with_name("light_config.json")
HEAD = Path(__file__).with_name("light_head.safetensors")
# What the default model adds to the light one.
VOCABULARY = Path(__file__).with_name("default_vocabulary.json")
WORDS = Path(__file__).with_name("default_words.safetensors")
TRAVERSAL = Path(__file__).with_name("default_traversal.safetensors")
TOWER = "google/siglip2-base-patch16-224"
REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"


def is_bundled(name: object) -> bool:
    """A checkpoint's folder of that name comes first."""
    return name in (DEFAULT, LIGHT) and not Path(str(name), "config.json").exists()


def shipped_traversal() -> dict[str, Tensor]:
    return load_file(TRAVERSAL)


def default_reader() -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The default model's vocabulary, and the weights of its words and of its traversal for blocks."""
    traversal = {f"reader_traversal.{key}": each for key, each in shipped_traversal().items()}
    return json.loads(VOCABULARY.read_bytes()), load_file(WORDS) | traversal
