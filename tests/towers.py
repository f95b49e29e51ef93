"""Tiny random checkpoints of transformers, and a model that is built as the default one is."""

from itertools import permutations

import numpy as np
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.nn import functional as F
from toys import COLOURS, SIDES, small_model

from aspect_fsl.model.bundled import shipped_traversal
from aspect_fsl.model.towers import describe
from aspect_fsl.regions import WHOLE_BOX, WINDOW_BOXES, patch_shares

SIZE = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
}
VISION = SIZE | {"image_size": 16, "patch_size": 8}
HALVES = [(0, 0, 0.5, 1), (0.5, 0, 1, 1)]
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
    transformers.SiglipImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)
    return str(folder)


def word_vectors(tower, texts):
    """Stands in for the text tower: each known word is one axis, and all texts share the last."""
    axes = torch.tensor([[word in text for word in WORDS[2:]] for text in texts]).float()
    return F.normalize(F.pad(F.pad(axes, (0, 26)), (0, 1), value=1.0))


def joined_model(tower, toys):
    """Its tower is taught to see the toys' colours and sides along the axes of `word_vectors`."""
    vocabulary = {
        "colour": {"values": list(COLOURS), "also": ["color"], "general": True},
        "side": {"values": list(SIDES), "general": True},
    }
    joined = {
        "tower": describe(tower),
        "reader_traversal": "evidence",
        "squeezed": True,
        "backbone_size": 32,
    }
    model = small_model(vocabulary=vocabulary, **joined)
    model.reader_traversal.load_state_dict(shipped_traversal())
    model.word_codes.copy_((127 * word_vectors(tower, WORDS[2:])).round())
    model.word_scales.fill_(1 / 127)
    model.config.image_mean = model.config.image_std = [0.5] * 3
    teach(model, sorted(toys.glob("images/*.png")))
    return model


def teach(model, files):
    """In double precision, so that every machine gets the same tower: training magnifies a rounding.

    How it ranks parts depends on the batches drawn, so the tests' bars hold for these.
    """
    tower, rng = model.tower.double(), np.random.default_rng(1)
    pairs = side_by_side(files)
    pixels = model.image_processor()([*files, *pairs.values()]).pixel_values[:, 3:].double()
    wanted = word_vectors(tower, [file.name for file in files])
    halves = word_vectors(tower, [name for pair in pairs for name in pair]).unflatten(0, (-1, 2))
    shares = patch_shares([WHOLE_BOX, *WINDOW_BOXES], 4).double()
    mixed = F.normalize(shares @ patch_shares(HALVES, 4).double().T @ halves.double(), dim=2)
    optimiser = torch.optim.Adam(tower.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=500)
    for _ in range(500):
        optimiser.zero_grad()
        some = torch.from_numpy(rng.integers(len(files), size=36))
        batch = torch.cat([pixels[some], pixels[len(files) :]])
        found = F.normalize(tower.pooled_within(batch, shares), dim=2)
        errors = found[: len(some)] - wanted[some, None], found[len(some) :] - mixed
        sum(each.square().mean() for each in errors).backward()
        optimiser.step()
        schedule.step()
    tower.float()


def side_by_side(files):
    """Each two large toys that differ in colour and side, in both orders, by their names."""
    large = [each for each in files if "large" in each.name and each.name.endswith("-0-0.png")]
    return {
        (first.stem, second.stem): np.hstack([Image.open(first), Image.open(second)])
        for first, second in permutations(large, 2)
        if ("left" in first.name) != ("left" in second.name) and first.name[0] != second.name[0]
    }
