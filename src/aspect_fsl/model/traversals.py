"""Traversals turn a set of examples into a mask over embedding dimensions."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .errors import InputError


class Traversal(nn.Module):
    """Subclass this, write `forward`, and name the class with `register_traversal`.

    Attributes:
        reshaper: Maps embeddings (images, C, H, W) to the (images, D, H, W) that get masked.
        fixed_members: Whether it takes exactly `config.num_members` examples, in order.
        default_pooling: `none` gives it the backbone's last map; pooled, H and W are 1.
    """

    fixed_members: ClassVar[bool] = False
    default_pooling: ClassVar[str] = "detailed"

    def __init__(self, config: Any, channels: int) -> None:
        super().__init__()
        self.reshaper: nn.Module = nn.Identity()

    def forward(self, examples: Tensor, present: Tensor) -> Tensor:
        """The mask of each task, (tasks, D, H, W).

        Args:
            examples: Embeddings of N members with K shots each, (tasks, N, K, C, H, W).
            present: Which members are real and not padding, (tasks, N).
        """
        raise NotImplementedError


TRAVERSALS: dict[str, type[Traversal]] = {}
Kind = TypeVar("Kind", bound=type[Traversal])


def register_traversal(name: str) -> Callable[[Kind], Kind]:
    """A class decorator that makes `name` a value of `traversal`, in training and in checkpoints."""
    if not isinstance(name, str):
        raise InputError('Name the traversal, as in @register_traversal("mine").')

    def register(kind: Kind) -> Kind:
        if not (isinstance(kind, type) and issubclass(kind, Traversal)):
            raise InputError(f"The traversal {name!r} must be a subclass of aspect_fsl.Traversal.")
        # A module may replace its own, as a notebook does when a cell runs again.
        if (owner := TRAVERSALS.get(name, kind).__module__) != kind.__module__:
            raise InputError(f"{owner} has registered the traversal {name!r}; choose another name.")
        TRAVERSALS[name] = kind
        return kind

    return register


def traversal_named(name: str, module: str | None = None) -> type[Traversal]:
    """`module` is where a checkpoint says that its traversal was defined. It is never imported."""
    if name in TRAVERSALS:
        return TRAVERSALS[name]
    if module:
        raise InputError(
            f"The model's traversal {name!r} is not registered; import {module} first, or on the "
            f"command line write aspect-fsl --import {module}."
        )
    raise InputError(
        f"Unknown traversal {name!r}; choose from {', '.join(TRAVERSALS)}, or import the module "
        "that registers it."
    )


def traversal_for(config: Any) -> type[Traversal]:
    named = traversal_named(config.traversal, config.traversal_module)
    return SpareTraversal if config.spare_dim else named


def plug_in_module(kind: type[Traversal]) -> str | None:
    """What to import for a traversal that is not ours. A script is imported by its file's name."""
    if kind.__module__ == "__main__":
        return Path(getattr(sys.modules["__main__"], "__file__", "__main__")).stem
    return None if kind.__module__ == __name__ else kind.__module__


class Bottleneck(nn.Module):
    """Convolutions of size 1, 3 and 1, each with batch normalisation, round a shortcut."""

    def __init__(self, inputs: int, outputs: int, width: int = 32) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *_convolution(inputs, width, 1),
            nn.ReLU(),
            *_convolution(width, width, 3),
            nn.ReLU(),
            *_convolution(width, outputs, 1),
        )
        same = inputs == outputs
        self.shortcut = nn.Identity() if same else nn.Sequential(*_convolution(inputs, outputs, 1))

    def forward(self, maps: Tensor) -> Tensor:
        return (self.body(maps) + self.shortcut(maps)).relu()


def _convolution(inputs: int, outputs: int, size: int) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False),
        nn.BatchNorm2d(outputs),
    ]


def _two_blocks(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """Three bottlenecks and then two (Trinh 2022, section 6.2.2)."""
    sizes = [inputs, hidden, hidden, hidden, outputs, outputs]
    return nn.Sequential(*map(Bottleneck, sizes, sizes[1:]))


@register_traversal("ctm")
class CategoryTraversal(Traversal):
    """The Category Traversal Module (Li et al. 2019) as in Trinh 2022, section 5.4."""

    WIDTH = 64
    fixed_members = True
    default_pooling = "none"

    def __init__(self, config: Any, channels: int) -> None:
        super().__init__(config, channels)
        self.members = config.num_members
        self.concentrator = _two_blocks(channels, self.WIDTH, self.WIDTH)
        self.projector = _two_blocks(self.members * self.WIDTH, self.WIDTH, config.output_dim)
        self.reshaper = nn.Conv2d(channels, config.output_dim, 3, padding=1)

    def forward(self, examples: Tensor, present: Tensor) -> Tensor:
        counts = present.sum(dim=1)
        if examples.shape[1] != self.members or (counts != self.members).any():
            raise InputError(
                f"This ctm model takes exactly {self.members} examples (or {self.members} "
                f"candidates and no examples), not {int(counts.min())}; spread takes any number."
            )
        concentrated = self.concentrator(examples.flatten(0, 2)).unflatten(0, examples.shape[:3])
        return self.projector(concentrated.mean(dim=2).flatten(1, 2)).softmax(dim=1)


@register_traversal("deepset")
class DeepSetTraversal(Traversal):
    """After van Engeland, Yin and Menkovski (arXiv 2412.16202): any number of members, in any order.

    Each member is joined with the sum of the others and passes a 1 x 1 convolution; the mean over
    members gives the mask.
    """

    WIDTH = 256

    def __init__(self, config: Any, channels: int) -> None:
        super().__init__(config, channels)
        self.joint = nn.Sequential(nn.Conv2d(2 * channels, self.WIDTH, 1), nn.ReLU())
        self.projector = nn.Conv2d(self.WIDTH, config.output_dim, 1)
        self.reshaper = nn.Conv2d(channels, config.output_dim, 1)

    def forward(self, examples: Tensor, present: Tensor) -> Tensor:
        real = present[:, :, None, None, None]
        members = examples.mean(dim=2) * real
        joined = torch.cat([members, members.sum(dim=1, keepdim=True) - members], dim=2)
        each = self.joint(joined.flatten(0, 1)).unflatten(0, present.shape)
        return _shares_as_mask(self.projector((each * real).sum(dim=1) / real.sum(dim=1)))


@register_traversal("spread")
class SpreadTraversal(Traversal):
    """Our variant: weigh each dimension by how much the examples differ in it, their *spread*.

    That is the mean absolute difference over pairs of examples. Attention over the pairs discounts
    members that do not belong, such as the answer and the negative in the support form. A learned
    correction adds the dimensions of an aspect that these few examples happen not to move. It
    starts at zero: a mask that is free from the start lets the embedding collapse.
    """

    FLOOR = 0.01

    def __init__(self, config: Any, channels: int) -> None:
        super().__init__(config, channels)
        self.taught = channels
        self.gain = nn.Parameter(torch.ones(()))
        self.attention = nn.Sequential(
            nn.Linear(channels, 32), nn.GELU(), nn.Linear(32, 1, bias=False)
        )
        last = nn.Linear(128, channels)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.correction = nn.Sequential(nn.Linear(channels, 128), nn.GELU(), last)

    def forward(self, examples: Tensor, present: Tensor) -> Tensor:
        members = examples.mean(dim=2)
        count = members.shape[1]
        first, second = torch.triu_indices(count, count, offset=1, device=members.device)
        differences = (members.index_select(1, first) - members.index_select(1, second)).abs()
        overall = differences.mean(dim=(3, 4))
        attention = self.attention(overall[..., : self.taught])[..., 0]
        # The logarithm takes all weight from a pair of repeated examples, which shows nothing.
        scores = attention + (overall.sum(dim=2) + 1e-6).log()
        scores = scores.masked_fill(~(present[:, first] & present[:, second]), -torch.inf)
        spread = (scores.softmax(dim=1)[..., None, None, None] * differences).sum(dim=1)
        logits = self.gain * (spread + self.FLOOR).log()
        return _shares_as_mask(logits + self.corrections(spread)[:, :, None, None])

    def corrections(self, spread: Tensor) -> Tensor:
        profile = (spread + self.FLOOR).log().mean(dim=(2, 3))
        return self.correction(profile - profile.mean(dim=1, keepdim=True))


class SpareTraversal(SpreadTraversal):
    """`spread` with `config.spare_dim` dimensions, the last, for what is no trained aspect.

    They take no part in training's tasks, which would teach the mask to shut them.
    """

    # They get the average correction where their spread is so many times the others'.
    LEAD = 2.0

    def __init__(self, config: Any, channels: int) -> None:
        super().__init__(config, channels - config.spare_dim)
        self.spare = config.spare_dim

    def forward(self, examples: Tensor, present: Tensor) -> Tensor:
        shut = self.spare * self.training
        mask = super().forward(examples[:, :, :, : -shut or None], present)
        return F.pad(mask, (0, 0, 0, 0, 0, shut))

    def corrections(self, spread: Tensor) -> Tensor:
        if self.training:
            return super().corrections(spread)
        parts = spread.split([self.taught, self.spare], dim=1)
        learned = super().corrections(parts[0])
        taught, spare = (part.mean(dim=(1, 2, 3)) + 1e-6 for part in parts)
        own = learned.mean(dim=1) + 2 * (spare / taught / self.LEAD).log()
        return torch.cat([learned, own[:, None].expand(-1, self.spare)], dim=1)


def _shares_as_mask(logits: Tensor) -> Tensor:
    """A mask multiplies embeddings, so it is the root of each dimension's share of the distance."""
    return (logits.log_softmax(dim=1) / 2).exp() * logits.shape[1] ** 0.5
