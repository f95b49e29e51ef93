"""From a backbone's maps to features, which can be cached, and from features to embeddings."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration_aspect_ctm import AspectCTMConfig
from .reader import Layout
from .weight_free import RawDistance

COLOUR_BINS = 8
COLOUR_SAMPLES = 56
# In deviations. Under other light, a bin that training saw nearly empty can be off by hundreds.
COLOUR_LIMIT = 5.0
# A colour that covers this share of a picture is half present.
COLOUR_PRESENCE = 0.003
# Without examples. At a full share the palette outweighs what a picture shows.
PLAIN_COLOUR_SHARE = 0.02


class Head(nn.Module):
    """Without pooling, the last map is both the features and the embedding."""

    def __init__(self, config: AspectCTMConfig, channels: list[int], meaning: int = 0) -> None:
        super().__init__()
        self.meaning = meaning
        self.config = config
        self.channels = channels[-1]
        self.raw_distance = RawDistance([], [])

    @property
    def layout(self) -> Layout:
        return Layout(
            self.channels, self.meaning, self.raw_distance.sizes, self.raw_distance.shares
        )

    def pool(self, maps: list[Tensor], pixel_values: Tensor) -> Tensor:
        return maps[-1].float()

    def means(self, features: Tensor) -> Tensor:
        """The average of each of the backbone's channels, which owes nothing to the head's weights."""
        return features.mean(dim=(2, 3))

    def adapt(self, features: Tensor) -> None:
        """Take on the statistics of a collection's features."""

    def forward(self, features: Tensor) -> Tensor:
        return features


class ByteDropout(nn.Dropout):
    """Dropout from random bytes; drawing a float for each feature takes a third of a step on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and (dropped := round(256 * self.p))):
            return input
        words = torch.randint(-(2**63), 2**63 - 1, (input.numel() // 8 + 1,), device=input.device)
        # In place, since a comparison that gives booleans takes three times as long.
        kept = words.view(torch.uint8)[: input.numel()].view_as(input).ge_(dropped)
        return input * kept.to(input.dtype).mul_(256 / (256 - dropped))


class MeaningLink(nn.Module):
    """From the meaning, standardised, to the head's first layer. It starts at zero."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(1))
        self.dropout, self.weight = ByteDropout(dropout), nn.Parameter(torch.zeros(outputs, size))

    def forward(self, meaning: Tensor) -> Tensor:
        return F.linear(self.dropout((meaning - self.mean) / self.deviation), self.weight)


class PooledHead(Head):
    """Pools each stage, standardises, and applies an MLP.

    The features are blocks: every stage's means, then every stage's deviations, then the means
    over the quadrants of the inner stages and a colour histogram. Averages alone lose where things
    are, and the exact colour of small regions. The last `meaning` features pass through unchanged.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, config: AspectCTMConfig, channels: list[int], meaning: int = 0) -> None:
        super().__init__(config, channels, meaning)
        self.first_stage = 0 if config.stages == "all" else -1
        self.channels = config.embedding_dim
        self.with_layout_and_colour = config.pooling == "detailed"
        stages = channels[self.first_stage :]
        self.num_means = sum(stages)
        # The size of each block, and the weight that each of its features starts with. Left equal,
        # the many channels of late stages let the MLP memorise the training images.
        self.blocks = [(size, 1 / size) for size in stages] * (1 if config.pooling == "mean" else 2)
        # The blocks that the weight-free term reads. The others would double an index for no gain.
        places = range(len(stages))
        self.raw_blocks = list(places[-4:])
        if config.pooling != "mean":
            self.raw_blocks += [len(stages) + place for place in places[-3:-1]]
        if self.with_layout_and_colour:
            self.blocks += [(4 * size, 0.5 / size) for size in stages[1:-1]]
            self.raw_blocks += list(range(2 * len(stages), len(self.blocks))[-2:-1])
            self.raw_blocks += [len(self.blocks)]
            self.blocks += [(COLOUR_BINS**3, 1 / min(stages))]
        sizes = [self.blocks[place][0] for place in self.raw_blocks]
        last_share = PLAIN_COLOUR_SHARE if self.with_layout_and_colour else 1.0
        self.raw_distance = RawDistance(sizes, [1.0] * (len(sizes) - 1) + [last_share])
        size = sum(size for size, _ in self.blocks)
        scale = (sum(size * weight**2 for size, weight in self.blocks) / size) ** 0.5
        self.blocks = [(size, weight / scale) for size, weight in self.blocks]
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))
        layers: list[nn.Module] = [ByteDropout(config.dropout)]
        if hidden := config.hidden_size:
            # Layer and not batch normalisation: an embedding must not depend on its batch.
            layers += [nn.Linear(size, hidden), nn.LayerNorm(hidden), nn.GELU()]
        self.mlp = nn.Sequential(*layers, nn.Linear(hidden or size, config.embedding_dim))
        self.link = self._new_link() if config.reads_meaning else None

    def _new_link(self) -> MeaningLink:
        outputs = self.config.hidden_size or self.config.embedding_dim
        return MeaningLink(self.meaning, outputs, self.config.dropout)

    def link_meaning(self, features: Tensor) -> None:
        """Let the head learn from the meaning too, with the statistics of these features."""
        meaning = features[:, -self.meaning :]
        self.config.reads_meaning, self.link = True, self._new_link().to(self.mean.device)
        self.link.mean.copy_(meaning.mean(dim=0))
        self.link.deviation.fill_(float(meaning.var(dim=0).mean().sqrt()) + 1e-6)

    def pool(self, maps: list[Tensor], pixel_values: Tensor) -> Tensor:
        stages = maps[self.first_stage :]
        if self.config.pooling == "mean":
            return torch.cat([_spatial_mean(stage) for stage in stages], dim=1)
        moments = [_Moments.apply(stage) for stage in stages]
        blocks = [mean for mean, _ in moments]
        blocks += [
            ((square - mean.square()).clamp(min=0) + 1e-6).sqrt() for mean, square in moments
        ]
        if self.with_layout_and_colour:
            blocks += [_quadrants(stage).flatten(1).float() for stage in stages[1:-1]]
            blocks.append(self._colour_histogram(pixel_values))
        return torch.cat(blocks, dim=1)

    def _colour_histogram(self, pixel_values: Tensor) -> Tensor:
        """Each pixel is shared among its nearest bins. The root lets a small patch count."""
        step = max(1, pixel_values.shape[3] // COLOUR_SAMPLES)
        sampled = pixel_values[:, :, step // 2 :: step, step // 2 :: step].detach().float()
        std, mean = sampled.new_tensor([self.config.image_std, self.config.image_mean])[..., None]
        # The pixels are the innermost dimension throughout, which a CPU runs along fastest.
        colours = sampled.contiguous().flatten(2) * std + mean
        bins = torch.arange(COLOUR_BINS, dtype=colours.dtype, device=colours.device)[:, None]
        shares = (1 - (colours[:, :, None] * (COLOUR_BINS - 1) - bins).abs_()).relu_()
        red, green, blue = shares.unbind(1)
        with torch.autocast(colours.device.type, enabled=False):
            counts = (red[:, :, None] * green[:, None]).flatten(1, 2) @ blue.mT
        return (counts.flatten(1) / colours.shape[2] + 1e-6).sqrt()

    def means(self, features: Tensor) -> Tensor:
        return features[:, -self.meaning :] if self.meaning else features[:, : self.num_means]

    def adapt(self, features: Tensor) -> None:
        features = features[:, : len(self.mean)]
        self.mean.copy_(features.mean(dim=0))
        self.deviation.copy_(block_deviations(features, self.blocks))

    def standardised(self, features: Tensor) -> Tensor:
        """What the MLP takes: all but the meaning."""
        standard = (
            (features[:, : len(self.mean)] - self.mean).div_(self.deviation).to(self.mean.dtype)
        )
        if self.with_layout_and_colour:
            size, weight = self.blocks[-1]
            standard[:, -size:].clamp_(-COLOUR_LIMIT * weight, COLOUR_LIMIT * weight)
        return standard

    def forward(self, features: Tensor) -> Tensor:
        standard = self.standardised(features)
        features, meaning = features.tensor_split([len(self.mean)], dim=1)
        hidden = self.mlp[1](self.mlp[0](standard))
        if self.link:
            hidden = hidden + self.link(meaning.to(standard.dtype))
        embeddings = self.mlp[2:](hidden) * self.channels**-0.25
        with_raw = self.config.alignment_weight or self.config.joined
        rest = self._raw(features.to(embeddings.dtype)) if with_raw else []
        return torch.cat([embeddings, *rest, meaning.to(embeddings.dtype)], dim=1)

    def _raw(self, features: Tensor) -> list[Tensor]:
        """Roots keep a few strong channels from deciding. Of a colour, only its presence counts."""
        blocks = features.split([size for size, _ in self.blocks], dim=1)
        raw = [blocks[place].sign() * blocks[place].abs().sqrt() for place in self.raw_blocks]
        if self.with_layout_and_colour:
            shares = blocks[-1].square()
            raw[-1] = shares / (shares + COLOUR_PRESENCE)
        return [F.normalize(block, dim=1) for block in raw]


def block_deviations(features: Tensor, blocks: list[tuple[int, float]]) -> Tensor:
    """What to divide features by, for blocks of these sizes to have these weights."""
    deviations = features.std(dim=0).split([size for size, _ in blocks])
    # The floor keeps a feature that is silent here from drowning the rest on other pictures.
    return torch.cat(
        [
            (each + 0.25 * each.mean() + 1e-4) / weight
            for each, (_, weight) in zip(deviations, blocks, strict=True)
        ]
    )


def _quadrants(maps: Tensor) -> Tensor:
    """As adaptive pooling to 2 x 2, which Apple's GPUs refuse for odd sizes."""
    sides = maps.shape[2:]
    kernel, stride = [(side + 1) // 2 for side in sides], [max(1, side // 2) for side in sides]
    return F.avg_pool2d(maps, kernel, stride).expand(-1, -1, 2, 2)


def _spatial_mean(maps: Tensor) -> Tensor:
    # Row by row first: on channels-last bf16 maps, `mean` is twenty times slower and rounds more.
    return F.avg_pool2d(maps, (1, maps.shape[3])).float().mean(dim=(2, 3))


class _Moments(torch.autograd.Function):
    """Each channel's mean and mean square. Autograd would fill several maps for their gradient, not one."""

    @staticmethod
    def forward(context: Any, maps: Tensor) -> tuple[Tensor, Tensor]:
        context.save_for_backward(maps)
        return _spatial_mean(maps), _spatial_mean(maps.square())

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        (maps,) = context.saved_tensors
        of_mean, of_square = (
            (each / maps[0, 0].numel()).to(maps.dtype)[..., None, None] for each in gradients
        )
        return (maps * (2 * of_square)).add_(of_mean)


def create_head(config: AspectCTMConfig, channels: list[int], meaning: int = 0) -> Head:
    return (Head if config.pooling == "none" else PooledHead)(config, channels, meaning)
