"""A large collection's codes: its blocks, its meanings and each named aspect, as a few bytes a picture."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.aspects.quantizer import Quantizer
from aspect_fsl.aspects.scan import as_tensor
from aspect_fsl.encoding.cache import cache_folder
from aspect_fsl.memory import Recent
from aspect_fsl.model.aspect import Parts, Term
from aspect_fsl.model.bundled import TRAVERSAL
from aspect_fsl.model.interrupts import interruption_point
from aspect_fsl.model.scope import Limit, Scope
from aspect_fsl.search.derived import PASSING, Derived
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.base import VOCABULARY, View
from aspect_fsl.stores.batch import Space
from aspect_fsl.stores.settings import digest

# The bytes of a block. One of words has nearly all its variance on twenty axes.
PLAIN_WIDTH, WORDLESS_WIDTH, WORDS_WIDTH, MEANING_WIDTH, NAMED_WIDTH = 64, 48, 24, 160, 48
# A named aspect keeps its points too, if they are no longer than this.
LONGEST_KEPT = 256
MOST_SCOPES = 16
CODES, POINTS, OUTSIDE = "codes", "points", "outside"


def derived(
    now: Snapshot,
    name: object,
    made_from: object,
    row: np.dtype,
    work: Callable[[View, np.ndarray], np.ndarray],
) -> Derived:
    """`made_from` is all that the rows depend on, beside the model and the sample.

    Rows whose `name` is a word are the collection's own, and all others are an aspect's.
    """
    space = Space(digest(_reader_and_sample(now), name, made_from, row.descr), row, work)
    if not now.is_large:
        return Derived(space, None)
    if not (folder := now.view.path):
        folder = cache_folder() / "codes" / digest(now.view.title)
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
    own = name if isinstance(name, str) else f"{PASSING}{digest(name)}"
    return Derived(space, folder / f"derived-{now.settings.encoder}-{own}")


def _reader_and_sample(now: Snapshot) -> str:
    """The default model's reader may be newer than the files that the epoch stands for."""

    def make() -> str:
        weights = (each.cpu().numpy().tobytes() for each in now.reader.state_dict().values())
        vocabulary = now.reader.config.vocabulary
        return digest(now.settings.epoch, vocabulary, *weights, TRAVERSAL.read_bytes())

    return now.once("reader's digest", make)


def own_words(now: Snapshot) -> str:
    return digest(now.view.aspects.get(VOCABULARY, b""))


class Codes:
    """Of some terms, whose points are equally long.

    Args:
        scopes: For each, it also notes which pictures lie outside.
        with_points: Whether it also keeps the points as they are.
    """

    def __init__(
        self,
        now: Snapshot,
        name: object,
        terms: Sequence[Term],
        width: int,
        made_from: object = None,
        scopes: Sequence[Limit] = (),
        with_points: bool = False,
    ) -> None:
        self.terms, self.scopes, self._reader = terms, scopes, now.reader
        self._beyond_widths = [each.beyond(now.sample[:, :1]).shape[2] for each in scopes]
        row: list[tuple[str, str, tuple[int, int]]] = []
        if terms:
            self.sample = self._points(now.sample).cpu()
            self.quantizer = Quantizer(self.sample, width)
            row = [(CODES, "i1", (len(terms), width))]
        self.has_points = with_points and self.sample.shape[2] <= LONGEST_KEPT
        row += [(POINTS, "<f4", (len(terms), self.sample.shape[2]))] if self.has_points else []
        row += [(OUTSIDE, "?", (len(scopes), 1))] if scopes else []
        self.rows = derived(
            now, name, made_from, np.dtype(row), lambda view, ids: self._work(view.embeddings(ids))
        )

    def _points(self, parts: Parts) -> Tensor:
        return torch.cat([each.points(parts) for each in self.terms])

    @torch.no_grad()
    def _work(self, embeddings: np.ndarray) -> np.ndarray:
        found = np.empty(len(embeddings), self.rows.space.row)
        for start in range(0, len(found), 512):
            interruption_point()
            parts = self._reader.parts(as_tensor(self._reader, embeddings[start : start + 512]))[
                None
            ]
            own = found[start : start + 512]
            if self.terms:
                own[CODES] = self.quantizer.encode(points := self._points(parts)).swapaxes(0, 1)
            if self.has_points:
                own[POINTS] = points.transpose(0, 1).cpu().numpy()
            for place, scope in enumerate(self.scopes):
                own[OUTSIDE][:, place, 0] = ~scope.holds(parts)[0].cpu().numpy()
        return found

    def of(self, parts: Parts, ids: np.ndarray | None) -> np.ndarray:
        """The codes of some pictures, which are looked up if all have an id, (blocks, N, width)."""
        if ids is None:
            return self.quantizer.encode(self._points(parts))
        return self.rows.take(CODES, ids)

    def centre_of(
        self, now: Snapshot, block: int, parts: Parts, ids: np.ndarray | None
    ) -> np.ndarray:
        if ids is None:
            return self.quantizer.centre_of(block, self.terms[block].points(parts)[0])
        return self.rows.update(now.view).take(CODES, ids, slice(block, block + 1))[0, 0, :-2]

    def recall(self, now: Snapshot, parts: Parts, ids: np.ndarray) -> None:
        """Spare these pictures the work that is kept. Their rows are up to date."""
        if self.has_points:
            points = torch.from_numpy(self.rows.take(POINTS, ids)).to(parts.raw.device)
            parts.known.update(zip(self.terms, points[:, None], strict=True))
        for place, scope in enumerate(self.scopes):
            outside, width = self.rows.take(OUTSIDE, ids)[place], self._beyond_widths[place]
            beyond = outside.repeat(width, axis=1).astype(np.float32)
            if width > 1 and len(strays := np.flatnonzero(outside)):
                beyond[strays] = now.measured(scope.beyond, ids[strays], False)
            parts.known[scope] = torch.from_numpy(beyond[None]).to(parts.raw.device)


def plain_codes(now: Snapshot) -> Codes:
    def make() -> Codes:
        terms = list(dict.fromkeys(term for _, term in now.basis.plain.terms))
        return Codes(now, "plain", terms, PLAIN_WIDTH)

    return now.once("plain codes", make)


@dataclass(frozen=True, eq=False)
class Stretch(Term):
    """The meaning, stretched where words differ, so that its code keeps what texts ask for."""

    matrix: Tensor

    def points(self, parts: Parts) -> Tensor:
        return parts.meaning @ self.matrix


def meaning_codes(now: Snapshot) -> Codes:
    """Their quantizer takes a direction in the meaning as it is."""

    def make() -> Codes:
        matrix = now.reader.along_words(0.5)
        codes = Codes(now, "meaning", [Stretch(matrix.to(now.reader.device))], MEANING_WIDTH)
        codes.quantizer.back @= matrix.inverse()
        return codes

    return now.once("meaning's codes", make)


def scope_codes(now: Snapshot, scope: Scope) -> Codes:
    """Of one that a search has just made from words."""
    key = digest(
        *(e.cpu().half().numpy().tobytes() for e in (scope.things, scope.values, scope.least))
    )
    make: Callable[[], Codes] = partial(Codes, now, ("scope", key), [], 0, scopes=[scope])
    return now.once("scopes' codes", partial(Recent, MOST_SCOPES)).get(key, make)


def block_codes(now: Snapshot) -> list[Codes]:
    """Of all the blocks that evidence can choose from."""

    def others(are_words: bool) -> list[Term]:
        terms = (e.term for e in now.fits.code.blocks if (e.source == "words") == are_words)
        return [each for each in terms if each not in plain_codes(now).terms]

    def make() -> list[Codes]:
        wordless = now.once(
            "wordless codes", lambda: Codes(now, "wordless", others(False), WORDLESS_WIDTH)
        )
        words = [
            Codes(now, "words", own, WORDS_WIDTH, own_words(now)) for own in [others(True)] if own
        ]
        return [plain_codes(now), wordless, *words]

    return now.memory.get("blocks' codes", now.fits, make)


def decoded(now: Snapshot, parts: Parts, ids: np.ndarray | None) -> Parts:
    """Some pictures, (1, N, ...), with their blocks as their codes have them.

    Working out every block would take several times as long as the rest of a search.
    """
    found = parts.map(lambda each: each)
    for codes in block_codes(now):
        codes.rows.update(now.view)
        points = codes.quantizer.decode(codes.of(parts, ids)).to(parts.raw.device)
        found.known.update(zip(codes.terms, points[:, None], strict=True))
    return found
