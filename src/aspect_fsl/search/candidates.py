"""Search a large collection: take candidates from derived vectors, and measure only those exactly."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.aspects.chances import PROBES
from aspect_fsl.aspects.scan import Measure
from aspect_fsl.aspects.short_vectors import ShortVectors
from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.blocks import SHRINKAGE, joined, principal_axes
from aspect_fsl.model.bundled import TRAVERSAL
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.words import Values
from aspect_fsl.ranking import largest, nearest
from aspect_fsl.search.respects import has_more_than_aspect, named
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.base import VOCABULARY, Filter, View
from aspect_fsl.stores.batch import Space
from aspect_fsl.stores.settings import digest

SHORT_LENGTH, TRAITS, WORDS_SHARE = 64, 256, 0.7
# How many candidates there are beyond the hits: from exact short vectors, from cut ones, and from traits.
SPARE, SPARE_IF_CUT, SHORTLIST = 30, 400, 3000
# Of the sample, to tell spaces apart.
PROBED = 4
# How many candidates are measured in a round, the most rounds, and the most shortlists.
ROUND, ROUNDS, MOST_LISTS = 100, 12, 3
RIDGE = 1.0

Found = tuple[np.ndarray, np.ndarray]


def _space(now: Snapshot, points: Measure, aspect: str, *made_from: object) -> Space:
    """It is named by all that it is made from.

    Also by what it makes of a few pictures, since two machines may turn an axis differently.
    """
    coarse = (20 * points(now.basis.sample[None, :PROBED])).round().int().cpu().numpy()
    key = digest(now.settings.encoder, *made_from, coarse.tobytes())
    return Space(key, now.work(points), aspect)


def _reader_and_sample(now: Snapshot) -> str:
    """The default model's reader may be newer than the files that the epoch stands for."""
    weights = (each.cpu().numpy().tobytes() for each in now.reader.state_dict().values())
    vocabulary = now.reader.config.vocabulary
    return now.once(
        "reader's digest",
        lambda: digest(now.settings.epoch, vocabulary, *weights, TRAVERSAL.read_bytes()),
    )


def _short_space(now: Snapshot, name: str) -> tuple[ShortVectors, Space]:
    aspect, found, saved = named(now, name)

    def make() -> tuple[ShortVectors, Space]:
        short = ShortVectors(aspect, now.basis.sample, SHORT_LENGTH)
        own = saved.definition if saved else found.name
        stored = (now.view.aspects.get(key, b"") for key in (found.name, VOCABULARY))
        return short, _space(now, short, found.name, own, *stored, _reader_and_sample(now))

    return now.memory.get(("short", found), id(aspect), lambda: (make(), aspect))[0]


def _traits(now: Snapshot) -> Measure:
    """The principal axes of the blocks before any neighbour moves them, lightly whitened."""

    def make() -> Measure:
        basis, reader = now.basis, now.reader
        terms = [basis.projected(each) for each in basis.sources]
        general = [e.values for e in reader.vocabulary().words.values() if e.entry.general]
        words = [Values.of(each, basis.sample) for each in general]

        def every(parts: Parts) -> Tensor:
            said = (each.logits(parts).softmax(dim=-1).sqrt() * WORDS_SHARE for each in words)
            return torch.cat([joined(terms, parts), *said], dim=-1)

        centre = (points := every(basis.sample)).mean(dim=0)
        axes, variances = principal_axes(points, TRAITS)
        axes = axes * (variances / (variances.sum() + 1e-9) + SHRINKAGE).rsqrt()
        return lambda parts: F.normalize((every(parts) - centre) @ axes, dim=-1)

    return now.once("traits", make)


def _traits_space(now: Snapshot) -> Space:
    return now.once("traits' space", lambda: _space(now, _traits(now), "", _reader_and_sample(now)))


def usual_spaces(now: Snapshot) -> Iterator[Space]:
    """Of the searches that name no aspect, and of each saved one that can be read."""
    yield _traits_space(now)
    for name in now.view.saved_names:
        with suppress(InputError):
            if not has_more_than_aspect(now, name):
                yield _short_space(now, name)[1]


def by_short_vectors(
    now: Snapshot, name: str, query: Parts, where: Filter, count: int
) -> np.ndarray:
    short, space = _short_space(now, name)
    target = short(query)[0, 0].cpu().numpy()
    count = 2 * count + (SPARE if short.exact else SPARE_IF_CUT)
    return np.sort(now.view.nearest(space, target, where, count))


def by_traits(
    now: Snapshot,
    measure: Measure,
    likes: Parts | None,
    where: Filter,
    count: int,
    windows: bool,
) -> Found:
    """For any distance at all. Regression from traits to distances guesses which pictures are close.

    The store gives a shortlist by a first guess. Each round then measures the most promising of it, and
    guesses again from what it found, until a round adds none to the best. If some of those were late
    in the shortlist, the better guess gets another.

    Args:
        likes: Pictures that close ones are probably like, such as the query.
        windows: Whether the measure reads them.
    """
    view, traits = now.view, _traits(now)
    space = _traits_space(now)
    probes = now.once("probes", lambda: now.basis.sample[None, :PROBES])
    known = now.once("probes' traits", lambda: traits(probes)[0].cpu())
    usual = measure(now.regions.sample[:, :PROBES] if windows else probes)[0].cpu()
    direction = _direction(known, usual)
    if likes is not None:
        direction = 0.5 * direction + F.normalize(traits(likes).mean(dim=0).cpu(), dim=0)
    listed = _Shortlist(view, space, where, SHORTLIST + 4 * count)
    listed.extend(direction)
    if not len(listed.ids):
        return listed.ids, np.zeros(0)
    size, lists = ROUND + 2 * count, 1
    chosen = listed.promising(listed.traits @ direction, size)
    for turn in range(ROUNDS):
        listed.distances[chosen] = now.measured(measure, listed.ids[chosen], windows)
        measured = np.isfinite(listed.distances)
        best = nearest(listed.distances, min(2 * count, measured.sum()))
        if turn == ROUNDS - 1 or not np.isin(chosen, best).any():
            break
        direction = _direction(
            torch.cat([known, listed.traits[measured]]),
            torch.cat([usual, torch.from_numpy(listed.distances[measured])]),
        )
        closest = listed.traits[best[:16]]
        if turn and lists < MOST_LISTS and listed.is_late(best[:count]):
            listed.extend(direction + F.normalize(closest.mean(dim=0), dim=0))
            lists += 1
        chosen = np.union1d(
            listed.promising(listed.traits @ direction, size - size // 4),
            listed.promising((listed.traits @ closest.T).amax(dim=1), size // 4),
        )
        if not len(chosen):
            break
    return listed.ids, listed.distances


class _Shortlist:
    """Candidates with their traits, and their distances where those have been measured."""

    def __init__(self, view: View, space: Space, where: Filter, length: int) -> None:
        self._view, self._space, self._where, self._length = view, space, where, length
        self.ids, self.distances = np.zeros(0, np.int64), np.zeros(0, np.float32)
        self.traits, self._is_late = torch.zeros(0), np.zeros(0, bool)

    def extend(self, direction: Tensor) -> None:
        """By those that lie farthest in this direction."""
        found = self._view.nearest(self._space, direction.numpy(), self._where, self._length)
        if len(new := np.setdiff1d(found, self.ids)):
            traits = torch.from_numpy(self._view.vectors(self._space, new)).float()
            self.ids, self.traits = np.append(self.ids, new), torch.cat([self.traits, traits])
            self.distances = np.append(self.distances, np.full(len(new), np.inf, np.float32))
        if len(found) >= self._length:
            places = (self.traits @ direction).argsort(descending=True).argsort()
            self._is_late = (places >= self._length // 2).numpy()
        else:
            self._is_late = np.zeros(len(self.ids), bool)

    def is_late(self, places: np.ndarray) -> bool:
        """Whether any of these was in the worse half, so that others as good may lie beyond its end."""
        return bool(self._is_late[places].any())

    def promising(self, guesses: Tensor, count: int) -> np.ndarray:
        waiting = np.flatnonzero(np.isinf(self.distances))
        return waiting[largest(guesses.numpy()[waiting], count)]


def _direction(traits: Tensor, distances: Tensor) -> Tensor:
    """Along which the ranks improve. The first ranks count most."""
    scores, centred = -(distances.argsort().argsort() + 50.0).log(), traits - traits.mean(dim=0)
    products = centred.T @ centred + RIDGE * torch.eye(traits.shape[1])
    return F.normalize(torch.linalg.solve(products, centred.T @ scores), dim=0)
