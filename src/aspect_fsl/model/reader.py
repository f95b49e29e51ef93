"""The half of a model that reads aspects from embeddings. It needs neither transformers nor timm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .aspect import Aspect, Mask, Parts, rows
from .basis import PLAIN, Basis, Block, Code, Form
from .blocks import Features, Projected
from .bundled import REVISION, TOWER, shipped_traversal
from .errors import InputError
from .evidence import Evidence, EvidenceTraversal, Way, Weights, reader_traversal
from .fits import Fits
from .scope import Limit, Outside
from .taught import TaughtAspect, as_bytes, from_bytes
from .text_tower import encode_texts
from .traversals import traversal_for
from .vocabulary import Entry, Vocabulary, Words, unpacked
from .weight_free import AlongExamples, RawDistance
from .words import Values

# In units of the temperature: a candidate that surely has the query's value leads by twice this.
VALUES_WEIGHT = 3.0
# Beyond any distance between two pictures' values.
FAR = 9.0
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

    def sources(self, has_raw: bool) -> dict[str, Features]:
        """What blocks are made from. The raw part has a ResNet's stages, its quadrants and the colours."""
        found = {"meaning": Features("meaning")} if self.meaning else {}
        found |= {"texture": Features("raw")} if has_raw else {}
        if has_raw and len(self.sizes) > 3:
            colours, quadrants = self.sizes[-1], sum(self.sizes[-2:])
            found["texture"], found["grain"] = (
                Features("raw", 0, e) for e in (-colours, sum(self.sizes[:2]))
            )
            found["layout"], found["colour"] = (
                Features("raw", -quadrants, -colours),
                Features("raw", -colours),
            )
        return found | {"learned": Features("learned")}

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
    """The traversals and the vocabulary. `AspectCTMModel` is one of these, with an encoder."""

    config: Any
    aspect_masks: Tensor
    word_codes: Tensor
    word_scales: Tensor
    word_centre: Tensor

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
        self.reader_traversal = reader_traversal(config) if config.reader_traversal else None
        self.set_vocabulary(config.vocabulary)
        self._taught: tuple[torch.device | None, dict[str, TaughtAspect]] = None, {}
        self.traversal = traversal_for(config)(config, layout.channels)
        # One row for each named aspect, in the alphabetical order of the names.
        self.register_buffer("aspect_masks", torch.zeros(0, config.embedding_dim))
        if names := config.aspect_spreads:
            masked = self.traversal.eval().reshaper(torch.zeros(1, layout.channels, 1, 1))
            self.aspect_masks = torch.zeros(len(names), masked.shape[1])
            self.traversal.train()

    def set_vocabulary(
        self, entries: dict[str, Any] | None, weights: Mapping[str, Tensor] | None = None
    ) -> None:
        """With no `weights`, its words are zeros until they are loaded."""
        self.config.vocabulary, length = entries, self.layout.meaning
        self._entries = {name: Entry(**each) for name, each in sorted((entries or {}).items())}
        if count := sum(sum(each.counts) for each in self._entries.values()):
            blank = {
                "word_codes": torch.zeros(count, length, dtype=torch.int8),
                "word_scales": torch.zeros(count, 1),
                "word_centre": torch.zeros(length),
            }
            for name, each in blank.items():
                self.register_buffer(
                    name, weights[name].to(getattr(self, name)) if weights else each
                )

    @property
    def taught(self) -> dict[str, TaughtAspect]:
        """The aspects that it was taught, by name. They follow it to another device."""
        device, aspects = self._taught
        if aspects and device != self.device:
            self._taught = self.device, from_bytes(as_bytes(aspects), "the model", self.device)
        return self._taught[1]

    @property
    def device(self) -> torch.device:
        return self.aspect_masks.device

    @property
    def reads_blocks(self) -> bool:
        """Whether blocks count in plain similarity and in reading examples, beside any trained mask."""
        return self.reader_traversal is not None and bool(self.config.blend[1])

    @property
    def has_default_tower(self) -> bool:
        tower = self.config.tower or {}
        return (tower.get("name"), tower.get("revision")) == (TOWER, REVISION)

    def parts(self, embeddings: Tensor) -> Parts:
        """Embeddings as an `Aspect` takes them."""
        parts = self.layout.split(embeddings)
        return replace(parts, learned=self.traversal.reshaper(parts.learned))

    def masked(self, mask: Tensor) -> Aspect:
        return Aspect.of(Mask(mask, self.config.normalize_distance and not self.training))

    def with_values(
        self, aspect: Aspect, scopes: Sequence[Limit], name: str | None = None
    ) -> Aspect:
        """At the scale of match's scores, and with the pictures outside its scopes last."""
        own = Aspect(aspect.terms + tuple((FAR, Outside(each)) for each in scopes), name)
        return own * (VALUES_WEIGHT * self.config.temperature)

    def check_words(self) -> None:
        if not (self.config.tower and self.config.knows_words):
            raise InputError(
                f"The model's backbone {self.config.backbone} has no text tower, so it knows no words; "
                "give examples, or use the default model."
            )

    def encode_words(self, texts: Sequence[str]) -> Tensor:
        self.check_words()
        return encode_texts(self.config.tower, texts).to(self.device)

    def vocabulary(self, own: Mapping[str, Words] | None = None) -> Vocabulary:
        """With a user's `own` aspects, if there are any."""
        return Vocabulary(self._words(), own or {}, self.has_default_tower)

    def _words(self) -> dict[str, Words]:
        # The tensors are replaced when the model moves to another device.
        if self._entries and self.__dict__.get("_unpacked", (None,))[0] is not self.word_codes:
            tensors = {
                "codes": self.word_codes,
                "scales": self.word_scales,
                "centre": self.word_centre,
            }
            self.__dict__["_unpacked"] = self.word_codes, unpacked(self._entries, tensors)
        return self.__dict__["_unpacked"][1] if self._entries else {}

    def fit_basis(self, embeddings: Tensor) -> Fits:
        """All that the model reads of a collection, from the embeddings of a sample of it."""
        return Fits(Basis(self, embeddings), self.vocabulary())

    @cached_property
    def towards_words(self) -> Tensor:
        """A matrix that stretches a meaning where the general aspects' words differ, (M, M).

        The rest of a meaning is much of it, and tells of such things as a photo's light and grain.
        """
        return self.along_words(WORDS_POWER, only_general=True)

    def along_words(self, power: float, only_general: bool = False) -> Tensor:
        """That power of the covariance of the vocabulary's words, (M, M)."""
        every = (e for e in self._words().values() if e.entry.general or not only_general)
        if not (values := [each.values.cpu().double() for each in every]):
            return torch.eye(self.layout.meaning)
        words = F.normalize(torch.cat([each - each.mean(dim=0) for each in values]))
        squares, axes = torch.linalg.eigh(words.T @ words)
        scales = (squares / (squares.mean() + 1e-9) + WORDS_FLOOR) ** power
        return (axes * scales @ axes.T).float()

    def bare_code(self, has_raw: bool) -> Code:
        """The blocks that need no collection: the features as they are, and the general aspects."""
        sources = self.layout.sources(has_raw).items()
        blocks = [Block(term, source, Form.BARE) for source, term in sources]
        general = ((name, each) for name, each in self._words().items() if each.entry.general)
        blocks += [
            Block(Values.of(each.values), "words", Form.BARE, name) for name, each in general
        ]
        return Code(blocks, self.device, None)

    def weigh(self, evidence: Evidence) -> Weights:
        """A checkpoint that has no traversal for blocks uses the one that ships."""
        if self.reader_traversal is None and "_shipped" not in self.__dict__:
            with torch.random.fork_rng(devices=[]):
                (shipped := EvidenceTraversal()).load_state_dict(shipped_traversal())
            self.__dict__["_shipped"] = shipped.eval().requires_grad_(False)
        return (self.reader_traversal or self.__dict__["_shipped"].to(self.device))(evidence)

    def plain(self, fits: Fits | None = None) -> Aspect:
        """Plain similarity."""
        aspect = self.masked(self.aspect_masks.new_ones(1, 1, 1, 1))
        if not self.reads_blocks:
            weight = self.config.alignment_weight
            return aspect + Aspect.of(self.layout.raw_distance, weight) if weight else aspect
        if fits and fits.basis.is_large:
            return self._blended(aspect, fits.basis.plain)
        turn = self.towards_words.to(self.device)
        meaning = Projected((Features("meaning"),), turn, turn.new_zeros(()))
        return self._blended(
            aspect, (Aspect.of(meaning) + Aspect.of(self.layout.raw_distance)) * PLAIN
        )

    def _blended(self, masked: Aspect, of_blocks: Aspect) -> Aspect:
        return masked * self.config.blend[0] + of_blocks * self.config.blend[1]

    def evidence(self, shown: Parts, members: Tensor, way: Way, fits: Fits | None) -> Evidence:
        """Of pictures, (tasks, N, ...), in groups. A small collection is of use only for marks."""
        is_known = fits and (fits.basis.is_large or way == Way.MARKS)
        code = fits.code if fits and is_known else self.bare_code(bool(shown.raw.shape[-1]))
        return Evidence(code, code(shown), members, way)

    def read(
        self,
        embeddings: Tensor,
        examples: Tensor,
        fits: Fits | None = None,
        code: Tensor | None = None,
    ) -> Aspect:
        """The aspect that each task's examples show. A task with none gets plain similarity.

        Args:
            examples: Rows of `embeddings`, (tasks, E) or (tasks, E, K), in which -1 is padding.
            fits: The collection that will be searched, if that is known.
            code: The embeddings' points in its blocks, (blocks, rows, WIDTH), if those are known.
        """
        parts, shots = self.layout.split(embeddings), torch.atleast_3d(examples)
        present = shots[..., 0] >= 0
        if not (read := present.any(dim=1)).any():
            return self.plain(fits)
        if code is not None and not self.config.blend[0]:
            return self._from_blocks(embeddings, shots, Aspect(()), fits, code)
        found = self.traversal(rows(parts.learned, shots[read]), present[read])
        if found.ndim != 4:
            raise InputError(f"A mask must be (tasks, C, H, W), not {tuple(found.shape)}.")
        mask = embeddings.new_ones(len(shots), *found.shape[1:])
        mask[read] = found.to(mask.dtype)
        if self.reads_blocks:
            return self._from_blocks(embeddings, shots, self.masked(mask), fits, code)
        if not (weight := self.config.alignment_weight):
            return self.masked(mask)
        along = AlongExamples.of(parts.take(examples).raw, present, self.layout.raw_distance)
        return self.masked(mask) + Aspect.of(along, weight)

    def _from_blocks(
        self,
        embeddings: Tensor,
        shots: Tensor,
        masked: Aspect,
        fits: Fits | None,
        code: Tensor | None,
    ) -> Aspect:
        ids, (_, groups, each) = shots.flatten(1), shots.shape
        shown = rows(embeddings, ids).flatten(2)
        gaps = (shown - shown[:, :1]).abs().amax(dim=2)
        if not (differ := (gaps * (ids >= 0) > 1e-4).any(dim=1, keepdim=True)).any():
            return self.plain(fits)
        # A picture that is shown again says nothing more.
        keys = torch.stack([gaps, shown.sum(dim=2)], dim=2)
        is_repeat = (keys[:, :, None] == keys[:, None]).all(dim=3).tril(-1).any(dim=2)
        members = torch.eye(groups, device=ids.device).repeat_interleave(each, dim=0)
        members = members * ((ids >= 0) & ~is_repeat | ~differ)[..., None]
        way = Way.EXAMPLES if each == 1 else Way.GROUPS
        if fits and code is not None:
            evidence = Evidence(fits.code, code[:, ids.clamp(min=0)], members, way)
        else:
            evidence = self.evidence(self.parts(embeddings).take(ids), members, way, fits)
        aspect = self._blended(masked, evidence.aspect(self.weigh(evidence)))
        return aspect if differ.all() else aspect * differ + self.plain(fits) * ~differ

    def plain_points(self, embeddings: Tensor) -> Tensor:
        """Embeddings as the vectors whose squared distance is plain similarity, (images, F)."""
        return self.plain().points(self.parts(embeddings)[None])[0]
