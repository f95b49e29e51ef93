"""A model as the files that a store keeps, less the published weights, which it only names.

The reader has files of its own, so that it loads with no backbone, and without transformers or timm.
"""

import json
import os
import zlib
from contextlib import suppress
from dataclasses import asdict
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from aspect_fsl.encoding.devices import choose_device, place
from aspect_fsl.migrations.checkpoints import without_gate
from aspect_fsl.model.bundled import DEFAULT, LIGHT, default_reader
from aspect_fsl.model.reader import Layout, Reader
from aspect_fsl.stores.base import Damaged, View
from aspect_fsl.stores.settings import StoredModel, digest

if TYPE_CHECKING:
    from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

CONFIG, ALL_WEIGHTS, OWN_WEIGHTS = "config.json", "model.safetensors", "own.safetensors"
READER, READER_WEIGHTS = "reader.json", "reader.safetensors"
ENCODER_PARTS = ("backbone.", "tower.", "head.")
# The checksum of the default model's own weights in an index of version 2, which names no source.
DEFAULT_IN_VERSION_2 = 1452428016
LIGHT_BACKBONE = "resnet18.a1_in1k"

Files = dict[str, bytes]


def as_files(model: "AspectCTMModel") -> tuple[StoredModel, Files]:
    """Without what it was taught, which an index keeps as saved aspects."""
    from aspect_fsl.model.published import own_weights, published_parts

    model = model.untaught()
    config, weights = model.config, {key: each.cpu() for key, each in model.state_dict().items()}
    reading = {key: each for key, each in weights.items() if not key.startswith(ENCODER_PARTS)}
    known = {name: getattr(config, name) for name in ("knows_words", "fixed_members")}
    described = {"config": config.to_dict() | known, "layout": asdict(model.layout)}
    # A trained model keeps its timm backbone, which is small, so that its index needs no download.
    is_tower = config.tower and not config.joined
    published = published_parts(model, ["backbone"] * bool(model.bundled or is_tower) + ["tower"])
    own = own_weights(weights, published)
    # With nothing left out, the files are an ordinary checkpoint too.
    own = {key: each for key, each in own.items() if not (published and key in reading)}
    source = _source(model, reading)
    if source == DEFAULT and published:
        # They are 6 MB, and come from the installed release.
        reading = {key: each for key, each in reading.items() if not key.startswith("word_")}
    files = {
        CONFIG: config.to_json_string().encode(),
        OWN_WEIGHTS if published else ALL_WEIGHTS: _saved(own),
        READER: json.dumps(described).encode(),
        READER_WEIGHTS: _saved(reading),
    }
    checksums = {name: zlib.crc32(content) for name, content in files.items()}
    name = f"model-{digest(*files.values(), published)}"
    return StoredModel(name, checksums, published, source), files


def _saved(weights: dict[str, Tensor]) -> bytes:
    return save({key: each.contiguous() for key, each in weights.items()}, {"format": "pt"})


def _source(model: "AspectCTMModel", reading: dict[str, Tensor]) -> str | None:
    if not model.bundled:
        name = model.name_or_path or ""
        return os.path.abspath(name) if os.path.exists(name) else name or None
    if not model.config.joined:
        return LIGHT
    vocabulary, weights = default_reader()
    same = (torch.equal(each.to(reading[key]), reading[key]) for key, each in weights.items())
    return DEFAULT if vocabulary == model.config.vocabulary and all(same) else None


def source_of(stored: StoredModel) -> str | None:
    """Where to get the model again if its files are lost. Version 2 tells only of bundled ones."""
    if stored.source or READER in stored.files:
        return stored.source
    if stored.published.get("backbone", {}).get("id") != LIGHT_BACKBONE:
        return None
    return DEFAULT if "tower" in stored.published else LIGHT


def is_padded_default(view: View) -> bool:
    """Whether its encoder is the one that the default model had in version 2. It may be, if it is lost."""
    if source_of(view.settings.model) != DEFAULT:
        return False
    with suppress(Damaged):
        return not json.loads(view.model_file(CONFIG)).get("squeezed")
    return True


def _config_and_weights(
    view: View, config: str, weights: list[str]
) -> tuple[Any, dict[str, Tensor]]:
    """The default model reads with this release's vocabulary and traversal, whichever it was stored with."""
    stored = view.settings.model
    try:
        described = json.loads(view.model_file(config))
        found = {key: each for name in weights for key, each in load(view.model_file(name)).items()}
    except (json.JSONDecodeError, UnicodeError, SafetensorError) as error:
        raise view.damaged("its model") from error
    settings, found = without_gate(described["config"] if config == READER else described, found)
    if stored.source == DEFAULT or stored.files.get(OWN_WEIGHTS) == DEFAULT_IN_VERSION_2:
        settings["vocabulary"], reading = default_reader()
        found |= reading
    return described | {"config": settings} if config == READER else settings, found


def load_reader(view: View, device: str | None) -> Reader | None:
    """None if only the whole model will do: an older version stored it, or its traversal is a plug-in."""
    if READER not in view.settings.model.files:
        return None
    described, weights = _config_and_weights(view, READER, [READER_WEIGHTS])
    older = dict.fromkeys(("squeezed", "reader_traversal", "reader_module"))
    config = SimpleNamespace(**older | described["config"])
    if config.traversal_module or config.reader_module:
        return None
    reader = Reader.alone(config, Layout(**described["layout"]), weights)
    # Asking accelerate would take longer than the search.
    return (
        reader.to(choose_device(device)) if device or torch.accelerator.is_available() else reader
    )


def load_model(view: View, device: str | None) -> "AspectCTMModel":
    from aspect_fsl.model.configuration_aspect_ctm import AspectCTMConfig
    from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
    from aspect_fsl.model.published import published_weights

    stored = view.settings.model
    own = [OWN_WEIGHTS, READER_WEIGHTS] if stored.published else [ALL_WEIGHTS]
    described, weights = _config_and_weights(
        view, CONFIG, own if READER in stored.files else own[:1]
    )
    config = AspectCTMConfig.from_dict(described)
    weights |= published_weights(stored.published, config.image_size, f"The index {view.title}")
    model = AspectCTMModel.from_weights(config, weights)
    model.bundled = source_of(stored) in (DEFAULT, LIGHT) and bool(stored.published)
    return place(model, device)
