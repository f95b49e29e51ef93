"""Tasks with every block's distances worked out, so that a step of training only has to weigh them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.data.tasks import NONE
from aspect_fsl.model.basis import Code
from aspect_fsl.model.clusters import means_of
from aspect_fsl.model.evidence import Evidence, Way, both_distances
from aspect_fsl.training.reader.galleries import Gallery, padded

TASKS, QUERIES, CANDIDATES, TRIPLETS = 8, 4, 56, 32
# Each with whether the collection is known, and how often it is drawn. Match knows none.
WAYS = (
    (Way.EXAMPLES, True, 0.25),
    (Way.GROUPS, True, 0.2),
    (Way.MARKS, True, 0.2),
    (Way.LABELS, True, 0.1),
    (Way.EXAMPLES, False, 0.22),
    (Way.GROUPS, False, 0.03),
)


@dataclass(frozen=True)
class Draw:
    """Some tasks on one gallery, shown in one way. Tables by block are in half precision.

    Attributes:
        collection: Its number.
        distances: Whole and then along the groups, (tasks, 2 blocks, queries, candidates). For match,
            each query has its own two candidates. For marks, the marked pictures follow the candidates.
        right, wrong: Which candidates are, (tasks, queries, candidates). For labels, which groups are.
        plain: Plain similarity's distances.
        kernels: From the candidates and then the shown pictures to the shown, (tasks, blocks, M, N).
    """

    collection: int
    evidence: Evidence
    distances: Tensor | None = None
    right: Tensor | None = None
    wrong: Tensor | None = None
    plain: Tensor | None = None
    kernels: Tensor | None = None


@torch.no_grad()
def draw(collections: Sequence[list[Gallery]], rng: np.random.Generator, with_points: bool) -> Draw:
    """`with_points` keeps the shown pictures' codes, which only a registered traversal reads."""
    way, is_known, _ = WAYS[rng.choice(len(WAYS), p=[each[2] for each in WAYS])]
    # One with more to teach comes more often. Match is about telling one aspect from another.
    pictures, columns = np.transpose([each[0].columns.shape for each in collections])
    odds = pictures * (1 if is_known else columns - 0.99)
    parts = collections[number := int(rng.choice(len(odds), p=odds / odds.sum()))]
    gallery = parts[rng.integers(len(parts))]
    is_known = is_known or not gallery.triplets
    places = [] if is_known else rng.choice(list(gallery.triplets), TASKS).tolist()
    aspects = list(map(gallery.column, places)) or [gallery.any_aspect(rng) for _ in range(TASKS)]
    tasks = [gallery.shown(way, *each, rng) for each in aspects]
    shown, members = (each.to(gallery.embeddings.device) for each in padded(tasks))
    code, points = (
        _thinned(gallery.fits.code, rng) if is_known else (gallery.bare, gallery.bare_points)
    )
    evidence = Evidence(code, [each[shown] for each in points], members, way)
    if is_known:
        values = np.stack([own for own, _ in aspects])
        asked = np.stack([_asked(way, *each, rng) for each in zip(values, tasks, strict=True)])
        tables = _searched(
            evidence, points, gallery, shown, *map(shown.new_tensor, (values, asked))
        )
    else:
        ids = shown.new_tensor(
            np.stack([rng.choice(gallery.triplets[each], TRIPLETS) for each in places])
        )
        gaps = [each[ids[..., 1:]] - each[ids[..., :1]] for each in points]
        tables = {"distances": _distances(evidence, gaps)}
    # They are kept, and what they were worked out from is let go.
    assert evidence.statistics is not None
    code.sample = None if is_known else code.sample
    vars(code).pop("centred", None)
    evidence.points, evidence.directions = evidence.points if with_points else [], []
    return Draw(number, evidence, **tables)


def _searched(
    evidence: Evidence,
    points: list[Tensor],
    gallery: Gallery,
    shown: Tensor,
    values: Tensor,
    asked: Tensor,
) -> dict[str, Tensor]:
    way, members, found = evidence.way, evidence.members, {}
    queries, candidates = asked.tensor_split([QUERIES], dim=1)
    others, both = values.gather(1, candidates), torch.cat([candidates, shown], dim=1)
    if way in (Way.MARKS, Way.LABELS):
        real = members.sum(dim=2, keepdim=True)
        kernels = torch.stack([each[both] @ (each[shown] * real).mT for each in points], dim=1)
        found["kernels"] = kernels.half()
    if way == Way.LABELS:
        right = (others[..., None] == values.gather(1, shown)[:, None]).float() @ members > 0
        return found | {"right": right, "wrong": ~right & members.any(dim=1)[:, None]}
    if way == Way.MARKS:
        queries = queries[:, :1]
        gaps = [(each[both] - means_of(members[..., :1], each[shown]))[:, None] for each in points]
    else:
        gaps = [each[candidates][:, None] - each[queries][:, :, None] for each in points]
    same = values.gather(1, queries)[..., None] == others[:, None]
    return found | {
        "distances": _distances(evidence, gaps),
        "right": same & (queries[..., None] != candidates[:, None]),
        "wrong": ~same,
        "plain": gallery.plain[queries[..., None], candidates[:, None]],
    }


def _distances(evidence: Evidence, gaps: list[Tensor]) -> Tensor:
    flat = (each.flatten(1, 2) for each in gaps)
    whole, along = zip(
        *map(both_distances, flat, evidence.directions, evidence.spreads), strict=True
    )
    found = torch.cat(
        [torch.stack(whole, 1) / evidence.code.usual[:, None], torch.stack(along, 1)], 1
    )
    return found.unflatten(2, gaps[0].shape[1:3]).clamp(max=1e4).half()


def _thinned(code: Code, rng: np.random.Generator) -> tuple[Code, list[Tensor]]:
    """With blocks missing, it cannot lean on any that these collections happen to have."""
    lacking = rng.choice(["", "words", "words meaning"], p=[0.85, 0.05, 0.1]).split()
    kept = [0] + [
        place
        for place, each in enumerate(code.blocks[1:], start=1)
        if each.source not in lacking and rng.random() < 0.85
    ]
    own = copy(code)
    own.blocks, own.agreement = [code.blocks[each] for each in kept], code.agreement[kept][:, kept]
    for name in ("sample", "kinds", "about", "usual", "quantiles"):
        setattr(own, name, getattr(code, name)[kept])
    assert own.sample is not None
    return own, list(own.sample)


def _asked(
    way: Way, values: np.ndarray, groups: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Some queries and then the candidates, among which each query has right ones."""
    rest = np.setdiff1d(np.flatnonzero(values != NONE), np.concatenate(groups))
    queries = np.full(QUERIES, groups[0][0]) if way == Way.MARKS else rng.choice(rest, QUERIES)
    right = [rng.permutation(rest[values[rest] == values[each]])[:2] for each in queries]
    candidates = np.concatenate([*right, rng.choice(rest, CANDIDATES)])[:CANDIDATES]
    return np.append(queries, rng.permutation(candidates))
