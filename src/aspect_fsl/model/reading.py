"""Say which named aspect a set of examples shows, and warn of sets that show none."""

import unicodedata
import warnings

import torch
from torch import Tensor

from .aspect import Aspect
from .errors import InputError
from .modeling_aspect_ctm import AspectCTMModel

# An aspect counts as varied from this share of the variance that its own examples typically have.
VARIED = 0.4


def from_examples(model: AspectCTMModel, examples: Tensor) -> Aspect:
    """The aspect of one set of embeddings. None give plain similarity."""
    return model.read(examples, torch.arange(len(examples), device=examples.device)[None])


def from_name(model: AspectCTMModel, aspect: str) -> Aspect:
    """The mask that training's examples of this aspect gave on average."""
    names = list(model.config.aspect_spreads or {})
    name = " ".join(unicodedata.normalize("NFKC", aspect).split()).casefold()
    if name not in names:
        cure = (
            f"choose from {', '.join(names)}"
            if names
            else "it has no named aspects, so give examples"
        )
        raise InputError(f"The model knows no aspect {aspect!r}; {cure}.")
    return model.masked(model.aspect_masks[sorted(names).index(name)][None, :, None, None])


def variances(model: AspectCTMModel, examples: Tensor) -> Tensor:
    """How far apart sets of examples, (sets, E, D), lie under each named mask, (sets, aspects)."""
    learned = model.parts(examples.flatten(0, 1)).learned.flatten(1)
    return learned.unflatten(0, examples.shape[:2]).var(dim=1) @ model.aspect_masks.square().T


@torch.no_grad()
def read_aspect(model: AspectCTMModel, examples: Tensor, warn_of_many: bool = True) -> str | None:
    """The named aspect whose mask is most like that of these embeddings, or None if there is none."""
    if not len(examples):
        return None
    if (examples - examples[0]).abs().max() <= 1e-4 * examples.abs().max():
        warnings.warn(
            "The examples are identical, so they show no aspect; give some that differ.",
            stacklevel=2,
        )
        return None
    if not (typical := model.config.aspect_spreads):
        return None
    names, found = sorted(typical), variances(model, examples[None])[0].tolist()
    varied = [
        name for name, each in zip(names, found, strict=True) if each > VARIED * typical[name]
    ]
    if warn_of_many and len(varied) > max(1, len(names) / 2):
        warnings.warn(
            f"The examples vary in {', '.join(varied)} at once, so the aspect is unclear; give some "
            "that are alike in all but one.",
            stacklevel=2,
        )
        return None
    mask = from_examples(model, examples).mask.values.flatten(1)
    return names[int(torch.cosine_similarity(mask, model.aspect_masks).argmax())]
