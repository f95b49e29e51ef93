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
PROMPTED_VOCABULARY = VOCABULARY.with_suffix(".toml")
WORDS = Path(__file__).with_name("default_words.safetensors")
GATE = Path(__file__).with_name("default_gate.safetensors")
TOWER = "google/siglip2-base-patch16-224"
REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"


def default_reader(squeezed: bool) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The default model's vocabulary, and the weights of its words and its gate.

    The gate is trained on a squeezed tower. The padded model of older indexes keeps its own.
    """
    gate = {f"gate.{key}": each for key, each in load_file(GATE).items() if squeezed}
    return json.loads(VOCABULARY.read_bytes()), load_file(WORDS) | gate
