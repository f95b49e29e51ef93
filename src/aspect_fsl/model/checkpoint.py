"""What a checkpoint holds beside transformers' files, and what it leaves out."""

from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers.utils import cached_file

from .bundled import VOCABULARY, default_reader
from .errors import InputError
from .published import own_weights, published_parts, published_weights
from .saving import ASPECTS
from .taught import from_bytes
from .vocabulary import Entry


def stored_form(
    model: Any, weights: Mapping[str, Tensor], with_backbones: bool
) -> tuple[Any, dict[str, Tensor]]:
    """The config and the weights to write."""
    config, weights = copy(model.config), dict(weights)
    is_small = config.published is not None and not with_backbones
    config.published = published_parts(model) if is_small else None
    config.shipped_vocabulary = bool(is_small and model.taught and _has_shipped_words(model))
    if config.shipped_vocabulary:
        # The general aspects stay, since distances depend on them. The others are 6 MB.
        entries = {name: Entry(**each) for name, each in sorted(config.vocabulary.items())}
        kept = torch.tensor([e.general for e in entries.values() for _ in range(sum(e.counts))])
        weights |= {key: weights[key].cpu()[kept] for key in ("word_codes", "word_scales")}
        config.vocabulary = {k: e for k, e in config.vocabulary.items() if entries[k].general}
    config.update_version()
    return config, own_weights(weights, config.published or {})


def _has_shipped_words(model: Any) -> bool:
    if not (VOCABULARY.exists() and model.config.vocabulary):
        return model.config.shipped_vocabulary
    entries, words = default_reader()
    return entries == model.config.vocabulary and torch.equal(
        words["word_codes"], model.word_codes.cpu()
    )


def complete(model: Any, name: Any, origin: Mapping[str, Any]) -> set[str]:
    """Give a model that transformers has loaded all the rest. Returns the names of those weights."""
    config, own = model.config, model.state_dict()
    fetched = published_weights(config.published or {}, config.image_size, f"The model {name}")
    # Assigned, so that they stay mapped from the cache.
    placed = {key: each.to(own[key]) for key, each in fetched.items()}
    model.load_state_dict(placed, strict=False, assign=True)
    # A checkpoint's own copy of this code has none of the package's files.
    if config.shipped_vocabulary and VOCABULARY.exists():
        model.set_vocabulary(*default_reader())
    if config.taught:
        try:
            content = Path(cached_file(name, ASPECTS, **origin) or "").read_bytes()
        except OSError as error:
            raise InputError(f"{name} lacks {ASPECTS}; it is no whole checkpoint.") from error
        model.set_taught(from_bytes(content, str(name), model.device))
    return set(fetched)
