"""The half of a model that reads aspects from embeddings. It needs neither transformers nor timm."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .aspect import Aspect, Direction, Mask, Meaning, Parts, Term, rows
from .errors import InputError
from .gallery import Gallery
from .gate import Gate
from .traversals import traversal_for
from .weight_free import AlongExamples, RawDistance
from .words import Values

# With a gate, the weights of the meaning and of the raw blocks in plain similarity.
PLAIN = (20.0, 20.0)
# The power of the words' covariance that stretches a meaning, and what is added to that first.
WORDS_POWER, WORDS_FLOOR = 0.2, 0.1


@dataclass(frozen=True)
class Layout:
    """Where an embedding has its parts, which is all that a reader knows of the encoder.

    Attributes:
        channels, meaning: The lengths of the learned part and of the meaning.
        sizes, shares: Of the raw blocks, as `RawDistance` takes them.
    """

    channels: int
    meaning: int
    sizes: list[int]
    shares: list[float]

    @property
    def raw_distance(self) -> RawDistance:
        return RawDistance(self.sizes, self.shares)

    def split(self, embeddings: Tensor) -> Parts:
        if embeddings.ndim == 4:
            # An unpooled map is all learned.
            nothing = embeddings.new_zeros(len(embeddings), 0)
            return Parts(embeddings, nothing, nothing)
        learned, raw, meaning = embeddings.tensor_split(
            [self.channels, embeddings.shape[1] - self.meaning], dim=1
        )
        return Parts(learned[..., None, None], raw, meaning)


class Reader(nn.Module):
    """The traversal, the gate and the vocabulary. `AspectCTMModel` is one of these, with an encoder."""

    config: Any
    aspect_masks: Tensor
    word_codes: Tensor
    word_scales: Tensor

    @staticmethod
    def alone(config: Any, layout: Layout, weights: dict[str, Tensor]) -> "Reader":
        """`config` is anything with a config's attributes, and `weights` may hold the encoder's too."""
        reader = Reader()
        reader.config = config
        with torch.random.fork_rng(devices=[]):
            reader._add_parts(layout)
        reader.load_state_dict({key: weights[key] for key in reader.state_dict()})
        return reader.eval().requires_grad_(False)

    def _add_parts(self, layout: Layout) -> None:
        config, self.layout = self.config, layout
        self.gate = Gate() if config.gated else None
        if config.vocabulary:
            # Only directions within an aspect count, so 8 bits with a scale for each row are enough.
            count = sum(len(each["values"]) for each in config.vocabulary.values())
            self.register_buffer("word_codes", torch.zeros(count, layout.meaning, dtype=torch.int8))
            self.register_buffer("word_scales", torch.zeros(count, 1))
        self.traversal = traversal_for(config)(config, layout.channels)
        # One row for each named aspect, in the alphabetical order of the names.
        self.register_buffer("aspect_masks", torch.zeros(0, config.embedding_dim))
        if names := config.aspect_spreads:
            masked = self.traversal.eval().reshaper(torch.zeros(1, layout.channels, 1, 1))
            self.aspect_masks = torch.zeros(len(names), masked.shape[1])
            self.traversal.train()

    @property
    def device(self) -> torch.device:
        return self.aspect_masks.device

    @property
    def is_untrained(self) -> bool:
        """Whether it is built as the default model is, and no training has given its mask a say."""
        return self.gate is not None and not self.config.blend[0]

    def parts(self, embeddings: Tensor) -> Parts:
        """Embeddings as an `Aspect` takes them."""
        parts = self.layout.split(embeddings)
        return replace(parts, learned=self.traversal.reshaper(parts.learned))

    def masked(self, mask: Tensor) -> Aspect:
        return Aspect.of(Mask(mask, self.config.normalize_distance and not self.training))

    @cached_property
    def towards_words(self) -> Tensor:
        """A matrix that stretches a meaning where the vocabulary's words differ, (M, M).

        The rest of a meaning is much of it, and tells of such things as a photo's light and grain.
        """
        if not self.config.vocabulary:
            return torch.eye(self.layout.meaning)
        words = F.normalize(self.word_codes.cpu().double())
        squares, axes = torch.linalg.eigh(words.T @ words)
        scales = (squares / (squares.mean() + 1e-9) + WORDS_FLOOR) ** WORDS_POWER
        return (axes * scales @ axes.T).float()

    def plain(self, gallery: Gallery | None = None) -> Aspect:
        """Plain similarity."""
        aspect = self.masked(self.aspect_masks.new_ones(1, 1, 1, 1))
        own, gated = self.config.blend
        if self.gate and gated:
            meaning: Term = Meaning()
            if self.config.squeezed:
                centre = gallery.sample.meaning.mean(dim=0) if gallery else 0.0
                meaning = Direction(self.towards_words.to(self.device), centre)
            unlearned = Aspect(((PLAIN[0], meaning), (PLAIN[1], self.layout.raw_distance)))
            return aspect * own + unlearned * gated
        weight = self.config.alignment_weight
        return aspect + Aspect.of(self.layout.raw_distance, weight) if weight else aspect

    def vocabulary(self, gallery: Gallery | None = None) -> dict[str, Values]:
        """The aspects that the model knows in words."""
        known = dict(sorted((self.config.vocabulary or {}).items()))

        def make() -> dict[str, Values]:
            texts = (self.word_codes * self.word_scales).split(
                [len(each["values"]) for each in known.values()]
            )
            centre = gallery.sample.meaning.mean(dim=0) if gallery else None
            return {
                name: Values.around(each, centre) for name, each in zip(known, texts, strict=True)
            }

        return {} if not known else gallery.once("vocabulary", make) if gallery else make()

    def read(self, embeddings: Tensor, examples: Tensor, gallery: Gallery | None = None) -> Aspect:
        """The aspect that each task's examples show. A task with none gets plain similarity.

        Args:
            examples: Rows of `embeddings`, (tasks, E) or (tasks, E, K), in which -1 is padding.
            gallery: What will be searched, if that is known. Only the gate looks at it.
        """
        parts, shots = self.layout.split(embeddings), torch.atleast_3d(examples)
        present = shots[..., 0] >= 0
        if not (read := present.any(dim=1)).any():
            return self.plain(gallery)
        found = self.traversal(rows(parts.learned, shots[read]), present[read])
        if found.ndim != 4:
            raise InputError(f"A mask must be (tasks, C, H, W), not {tuple(found.shape)}.")
        mask = embeddings.new_ones(len(shots), *found.shape[1:])
        mask[read] = found.to(mask.dtype)
        if self.gate and self.config.blend[1]:
            return self._gated(
                self.gate, self.parts(embeddings).take(examples), present, Mask(mask), gallery
            )
        if not (weight := self.config.alignment_weight):
            return self.masked(mask)
        along = AlongExamples(parts.take(examples).raw, present, self.layout.raw_distance)
        return self.masked(mask) + Aspect.of(along, weight)

    def _gated(
        self, gate: Gate, examples: Parts, present: Tensor, mask: Mask, gallery: Gallery | None
    ) -> Aspect:
        gaps = (examples.meaning - examples.meaning[:, :1]).abs().amax(dim=2)
        differ = (gaps * present > 1e-4).any(dim=1, keepdim=True)
        if not differ.any():
            return self.plain(gallery)
        sizes = self.layout.raw_distance.sizes
        aspect = gate.read(
            examples, present | ~differ, self.vocabulary(gallery), mask, sizes, gallery
        )
        own, gated = self.config.blend
        aspect = self.masked(mask.values) * own + aspect * gated if own else aspect
        return aspect if differ.all() else aspect * differ + self.plain(gallery) * ~differ

    def plain_points(self, embeddings: Tensor, gallery: Gallery | None = None) -> Tensor:
        """Embeddings as the vectors whose squared distance is plain similarity, (images, F)."""
        return self.plain(gallery).points(self.parts(embeddings)[None])[0]
