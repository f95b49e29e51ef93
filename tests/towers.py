"""Tiny random checkpoints of transformers, and a model that is built as the default one is."""

import torch
import transformers
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.nn import functional as F
from toys import COLOURS, SIDES, small_model

from aspect_fsl.model.bundled import GATE
from aspect_fsl.model.towers import describe

SIZE = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
}
VISION = SIZE | {"image_size": 16, "patch_size": 8}
WORDS = ["<pad>", "<unk>", *COLOURS, *SIDES]
TEXT = SIZE | {"vocab_size": len(WORDS), "max_position_embeddings": 16}
TEXT |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 0}


def write_tower(folder, kind="Siglip"):
    torch.manual_seed(0)
    settings = VISION if kind == "Dinov2" else {"vision_config": VISION, "text_config": TEXT}
    config = getattr(transformers, f"{kind}Config")(**settings)
    getattr(transformers, f"{kind}Model")(config).save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel({word: id for id, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>")
    wrapped.save_pretrained(folder)
    return str(folder)


def word_vectors(tower, texts):
    """Stands in for the text tower: each known word is one axis, and all texts share the last."""
    axes = torch.tensor([[word in text for word in WORDS[2:]] for text in texts]).float()
    return F.normalize(F.pad(F.pad(axes, (0, 26)), (0, 1), value=1.0))


def joined_model(tower, toys):
    """Its tower is taught to see the toys' colours and sides along the axes of `word_vectors`."""
    vocabulary = {
        "colour": {"values": list(COLOURS), "also": ["color"]},
        "side": {"values": list(SIDES), "also": []},
    }
    model = small_model(tower=describe(tower), vocabulary=vocabulary, gated=True, backbone_size=32)
    model.gate.load_state_dict(load_file(GATE))
    model.word_codes.copy_((127 * word_vectors(tower, WORDS[2:])).round())
    model.word_scales.fill_(1 / 127)
    model.config.image_mean = model.config.image_std = [0.5] * 3
    files = sorted(toys.glob("images/*-0-*.png"))
    pixels = model.image_processor()(files).pixel_values
    wanted = word_vectors(tower, [file.name for file in files])
    optimiser = torch.optim.Adam(model.tower.parameters(), 5e-3)
    for _ in range(120):
        optimiser.zero_grad()
        (F.normalize(model.tower.pooled(pixels)) - wanted).square().sum().backward()
        optimiser.step()
    return model
