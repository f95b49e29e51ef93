"""Search a large collection: take candidates from derived vectors, and measure only those exactly."""

import hashlib
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.model.aspect import Aspect, Parts
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.short import Short
from aspect_fsl.stores.base import Filter, Space
from aspect_fsl.stores.derived import largest

SHORT_LENGTH = 64
# How many candidates there are beyond the hits: from exact short vectors, from cut ones, and from traits.
SPARE, SPARE_IF_CUT, SHORTLIST = 30, 400, 3000
# Of the sample, to learn which traits an aspect depends on.
PROBES = 256
# How many candidates are measured in a round, and the most rounds.
ROUND, ROUNDS = 100, 6
RIDGE = 0.3

Found = tuple[np.ndarray, np.ndarray]


def _space(collection: Collection, points: Callable[[Parts], Tensor], euclidean: bool) -> Space:
    """It is named by what it makes of the sample, so that processes share it only if they agree."""
    coarse = (20 * points(collection.sample[None, :4])).round().int().cpu().numpy()
    key = hashlib.sha256(collection.identity.encode() + coarse.tobytes()).hexdigest()[:24]
    return Space(key, collection.work(points), euclidean)


def short_space(collection: Collection, name: str, aspect: Aspect) -> tuple[Short, Space]:
    def make() -> tuple[Short, Space]:
        short = Short(aspect, collection.sample, SHORT_LENGTH)
        return short, _space(collection, short, euclidean=True)

    return collection.memory.get(("short", name), id(aspect), lambda: (make(), aspect))[0]


def traits_space(collection: Collection) -> Space:
    return collection.once(
        "traits space", lambda: _space(collection, collection.traits, euclidean=False)
    )


def by_short_vectors(
    collection: Collection, name: str, aspect: Aspect, query: Parts, where: Filter, count: int
) -> np.ndarray:
    short, space = short_space(collection, name, aspect)
    target = short(query)[0, 0].cpu().numpy()
    count = 2 * count + (SPARE if short.exact else SPARE_IF_CUT)
    return np.sort(collection.view.nearest(space, target, where, count))


def by_traits(
    collection: Collection,
    measure: Callable[[Parts], Tensor],
    hint: Tensor | None,
    where: Filter,
    count: int,
) -> Found:
    """For any distance at all. Regression from traits to distances guesses which pictures are close.

    The store gives a shortlist by a first guess. Each round then measures the most promising of it, and
    guesses again from what it found, until the best stay the same.

    Args:
        hint: Traits that close pictures probably have, such as the query's.
    """
    view, space, work = collection.view, traits_space(collection), collection.work(measure)
    probes = collection.sample[None, :PROBES]
    known = collection.once("probes' traits", lambda: collection.traits(probes)[0].cpu())
    usual = measure(probes)[0].cpu()
    direction = _direction(known, usual)
    if hint is not None:
        direction = 0.5 * direction + torch.nn.functional.normalize(hint.cpu(), dim=0)
    ids = np.sort(view.nearest(space, direction.numpy(), where, SHORTLIST + 4 * count))
    if not len(ids):
        return ids, np.zeros(0)
    traits = torch.from_numpy(view.vectors(space, ids)).float()
    distances, guesses, best = np.full(len(ids), np.inf, np.float32), [traits @ direction], None
    for _ in range(ROUNDS):
        waiting = np.flatnonzero(np.isinf(distances))
        size = (ROUND + 2 * count) // len(guesses)
        chosen = np.unique([waiting[largest(each.numpy()[waiting], size)] for each in guesses])
        if not len(chosen):
            break
        distances[chosen] = view.apply(work, ids[chosen])
        best, before = np.sort(largest(-distances, count)), best
        if before is not None and np.array_equal(best, before):
            break
        measured = np.isfinite(distances)
        direction = _direction(
            torch.cat([known, traits[measured]]),
            torch.cat([usual, torch.from_numpy(distances[measured])]),
        )
        guesses = [traits @ direction, (traits @ traits[best[:16]].T).amax(dim=1)]
    return ids, distances


def _direction(traits: Tensor, distances: Tensor) -> Tensor:
    """Along which the ranks improve. The first ranks count most."""
    scores, centred = -(distances.argsort().argsort() + 5.0).log(), traits - traits.mean(dim=0)
    products = centred.T @ centred + RIDGE * torch.eye(traits.shape[1])
    return torch.nn.functional.normalize(torch.linalg.solve(products, centred.T @ scores), dim=0)
