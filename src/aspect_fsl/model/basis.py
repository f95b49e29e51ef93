"""The basis: the blocks that a sample of a collection gives, with no labels."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .aspect import Aspect, Parts, Term
from .blocks import WIDTH, Features, Projected, Shifted
from .clusters import k_means, means_of

if TYPE_CHECKING:
    from .reader import Reader

SAMPLE = 1024
# Fewer pictures say too little of how a collection varies.
LEAST_PICTURES = 24
WHITENING = 0.25
# The shares of the sources in the looks.
LOOKS = {"meaning": 1.0, "texture": 0.25, "learned": 0.1}
# The weight of plain similarity, and the share of it that is smoothed.
PLAIN, SMOOTHED = 20.0, 0.9
# The numbers of clusters whose means are taken from a block.
CLUSTERS = 3, 6, 12
PAIRS, QUANTILES, MOST_CENTRED = 2048, 16, 512
# A sample's statistics of a block of words: clarity, standing, closeness, share and alignment.
ABOUT_WORDS = 5

# What the smoothed looks are called as an aspect.
LOOK = "look"
SOURCES = ("meaning", "texture", "learned", "colour", "grain", "layout", "looks", "words")


class Form(IntEnum):
    """What was done to a source. `BARE` ones need no sample."""

    BARE = 0
    PROJECTED = 1
    SMOOTHED = 2
    LESS_CLUSTER = 3
    LESS_NEIGHBOURS = 4


class Block(NamedTuple):
    """A term, with all that a traversal is told of it. `name` is its aspect's, if it is one."""

    term: Term
    source: str
    form: Form
    name: str | None = None
    about: Sequence[float] = (0.0,) * ABOUT_WORDS


class Code:
    """Some blocks, and how far apart they put the pictures of a sample, if there is one.

    Attributes:
        sample: Its points, (blocks, pictures, WIDTH).
        usual: The mean squared distance of two pictures, (blocks,).
        quantiles: Of that distance over the usual one, (blocks, QUANTILES).
        agreement: The correlation between the blocks' distances, (blocks, blocks).
    """

    def __init__(self, blocks: list[Block], device: torch.device, sample: Tensor | None) -> None:
        self.blocks, self.sample = blocks, sample
        self.kinds = torch.tensor([[SOURCES.index(e.source), e.form] for e in blocks]).to(device)
        self.about = torch.tensor([each.about for each in blocks], device=device)
        gaps = torch.ones(len(blocks), 1, device=device)
        if sample is not None:
            first, count = torch.arange(PAIRS) % sample.shape[1], max(2, sample.shape[1])
            steps = torch.randint(1, count, (PAIRS,), generator=torch.Generator().manual_seed(0))
            gaps = (sample[:, first] - sample[:, (first + steps) % sample.shape[1]]).square().sum(2)
        self.usual = gaps.mean(dim=1) + 1e-6
        gaps = gaps / self.usual[:, None]
        self.quantiles = gaps.quantile(torch.linspace(0.1, 1, QUANTILES).to(gaps) ** 2, dim=1).T
        unit = F.normalize(gaps - gaps.mean(dim=1, keepdim=True))
        self.agreement = unit @ unit.T

    @cached_property
    def centred(self) -> tuple[Tensor, Tensor]:
        """Some of the sample's points less their mean, (blocks, pictures, WIDTH), and their covariance."""
        assert self.sample is not None
        some = self.sample[:, :MOST_CENTRED]
        some = some - some.mean(dim=1, keepdim=True)
        return some, some.mT @ some / some.shape[1]

    def __call__(self, parts: Parts) -> list[Tensor]:
        return [each.term.points(parts) for each in self.blocks]

    def joined(self, block: Block, sample: Parts) -> "Code":
        assert self.sample is not None
        points = torch.cat([self.sample, block.term.points(sample)[None]])
        return Code([*self.blocks, block], points.device, points)


class Basis:
    """Each block is fitted when it is first needed.

    Attributes:
        is_large: Whether the pictures are enough to say how the collection varies.
    """

    def __init__(self, reader: "Reader", embeddings: Tensor) -> None:
        self.reader, self.sample = reader, reader.parts(embeddings)
        self.is_large = len(embeddings) >= LEAST_PICTURES
        self.sources = reader.layout.sources(bool(self.sample.raw.shape[1]))
        self._projected: dict[str, Projected] = {}

    def projected(self, source: str) -> Projected:
        if source not in self._projected:
            if source == "looks":
                own = [each for each in LOOKS if each in self.sources]
                scales = torch.tensor([LOOKS[each] ** 0.5 for each in own]).repeat_interleave(WIDTH)
                found = Projected.of(
                    [*map(self.projected, own)], self.sample, scales.to(self.sample.raw)
                )
            else:
                turn = (
                    self.reader.towards_words.to(self.sample.raw) if source == "meaning" else None
                )
                found = Projected.of([self.sources[source]], self.sample, turn, WHITENING)
            self._projected.setdefault(source, found)
        return self._projected[source]

    @cached_property
    def smoothed_looks(self) -> Term:
        looks = self.projected("looks")
        return Shifted.smoothed(looks, self.sample) if self.is_large else looks

    @cached_property
    def plain(self) -> Aspect:
        return (
            Aspect(((1 - SMOOTHED, self.projected("looks")), (SMOOTHED, self.smoothed_looks)))
            * PLAIN
        )

    @cached_property
    def blocks(self) -> list[Block]:
        """Those that have no words. The smoothed looks come first."""
        sample, looks = self.sample, self.projected("looks")
        own = {each: self.projected(each) for each in (*self.sources, "looks")}
        found = [Block(self.smoothed_looks, "looks", Form.SMOOTHED, LOOK)]
        found += [Block(term, source, Form.PROJECTED) for source, term in own.items()]
        if not self.is_large:
            return found
        anchors = looks.points(sample)
        clusters = [k_means(anchors, count) for count in CLUSTERS]
        for source in self.sources:
            points = (term := own[source]).points(sample)
            means = torch.stack([each @ means_of(each, points) for each in clusters]).mean(dim=0)
            found += [
                Block(Shifted.smoothed(term, sample), source, Form.SMOOTHED),
                Block(Shifted(term, looks, anchors, -means), source, Form.LESS_CLUSTER),
                Block(Shifted(term, looks, anchors, -points), source, Form.LESS_NEIGHBOURS),
            ]
        # A trained aspect is a mask over the learned part.
        for mask in self.reader.aspect_masks:
            trained = Projected.of([Features("learned")], sample, mask)
            found.append(Block(Shifted.smoothed(trained, sample), "learned", Form.SMOOTHED))
        return found
