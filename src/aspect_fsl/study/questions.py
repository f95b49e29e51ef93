"""Make a study's questions: the thesis's 7-AFC (section 5.3), or the odd one out of three (3.3)."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from aspect_fsl.data.answer_store import AnswerStore, Question
from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.columns import choose_aspects, column_problems
from aspect_fsl.data.forms import AUXILIARY, MOST_EXAMPLES, auxiliary_of, with_auxiliary
from aspect_fsl.data.sampling import sample_from
from aspect_fsl.data.tasks import NONE, Tasks
from aspect_fsl.encoding.devices import placed_model
from aspect_fsl.encoding.features import embed_features, encode
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.study.turns import RANDOM_EVERY

FORMS = ("match", "odd-one-out")
NEIGHBOURS = 24
# An adaptive study chooses among so many times as many questions as it asks.
POOL, MOST_IN_POOL = 20, 20_000


def make_questions(
    catalog: Catalog,
    count: int,
    form: str | None = None,
    aspects: Sequence[str] | None = None,
    model: str | None = None,
    seed: int = 0,
    device: str | None = None,
    least: int | None = None,
) -> list[Question]:
    """Up to `count` distinct questions. A table gives `match` by default, and a bare folder `odd-one-out`."""
    if form not in (None, *FORMS):
        raise InputError(f"Unknown --form {form!r}; choose from {', '.join(FORMS)}.")
    rng, names = np.random.default_rng(seed), list(catalog.table.columns)
    if aspects or len(names) - len(column_problems(catalog, names)) >= 2:
        chosen = choose_aspects(catalog, aspects)
        if form == "odd-one-out":
            made = _odd_from_table(catalog, chosen, count, rng)
        else:
            made = _match_from_table(catalog, chosen, count, rng, stored=not aspects)
    else:
        made = _proposed(catalog, form == "match", count, model, rng, device)
    distinct: dict[object, Question] = {}
    for each in made:
        if len(distinct) < count and len({each.query, *each.options}) == 1 + len(each.options):
            distinct.setdefault((each.query, frozenset(each.options)), each)
    if not distinct:
        raise InputError(
            f"{catalog.name} gives no such question; add images, or try --form odd-one-out, which "
            "needs no aspect with three values."
        )
    if len(distinct) < (least or count):
        warnings.warn(f"{catalog.name} gives only {len(distinct)} such questions.", stacklevel=2)
    questions = list(distinct.values())
    # So that the three questions on a triplet do not follow each other.
    return [questions[each] for each in rng.permutation(len(questions))]


def new_study(
    path: Path, catalog: Catalog, length: int, adaptive: bool, **options: Any
) -> AnswerStore:
    """An adaptive study holds many more questions than one participant gets."""
    if not adaptive:
        return AnswerStore.create(path, catalog, make_questions(catalog, length, **options))
    made = make_questions(
        catalog, max(length, min(POOL * length, MOST_IN_POOL)), least=length, **options
    )
    start = -(-min(length, len(made)) // RANDOM_EVERY)
    return AnswerStore.create(path, catalog, made, length=length, pool_start=start)


def _match_from_table(
    catalog: Catalog, aspects: list[str], count: int, rng: np.random.Generator, stored: bool
) -> Iterator[Question]:
    codes = catalog.codes(aspects)
    # Stored episodes come from the training split alone, so that their test stays unseen.
    tasks = catalog.episodes.get("train") if stored else None
    if tasks:
        tasks = tasks.episodes(rng.permutation(tasks.num_episodes))
    elif tasks := _sampled(catalog, aspects, 3 * count, rng):
        tasks = with_auxiliary(tasks, codes, aspects)
    else:
        return
    twins = defaultdict(list)
    for id in rng.permutation(len(catalog)).tolist():
        twins[codes[id].tobytes()].append(id)
    triplets = np.column_stack(
        [tasks.query, tasks.candidate(tasks.answer), tasks.candidate(tasks.negative)]
    )
    for (query, answer, negative), row in zip(
        triplets.tolist(), auxiliary_of(tasks).tolist(), strict=True
    ):
        auxiliary = [id for id in row if id != NONE]
        if len(auxiliary) >= 2:
            # An aspect with few values is shown by further photos of the same items, if there are any.
            more = zip(*(twins[codes[id].tobytes()][:AUXILIARY] for id in auxiliary), strict=False)
            auxiliary = list(dict.fromkeys([*auxiliary, *(id for ids in more for id in ids)]))[
                :AUXILIARY
            ]
            yield Question(query, [answer, negative, *auxiliary], auxiliary, answer)


def _odd_from_table(
    catalog: Catalog, aspects: list[str], count: int, rng: np.random.Generator
) -> Iterator[Question]:
    """Two examples, which differ in one aspect, and an image that differs from both in more."""
    if not (tasks := _sampled(catalog, aspects, 6 * count, rng)):
        return
    triplets = np.column_stack([tasks.examples[:, :2], tasks.query])
    codes = catalog.codes(aspects)[triplets]
    sides = (codes != np.roll(codes, 1, axis=1)).sum(axis=2)
    clear = (sides[:, 1] < np.minimum(sides[:, 0], sides[:, 2])) & (codes != NONE).all(axis=(1, 2))
    for options in triplets[clear].tolist():
        yield Question(None, options, [], options[2])


def _sampled(
    catalog: Catalog, aspects: list[str], count: int, rng: np.random.Generator
) -> Tasks | None:
    ids = catalog.episodes["train"].images() if catalog.episodes else np.arange(len(catalog))
    return sample_from(catalog, ids, aspects, count, int(rng.integers(2**31)), MOST_EXAMPLES)


@torch.no_grad()
def _proposed(
    catalog: Catalog,
    match: bool,
    count: int,
    model: str | None,
    rng: np.random.Generator,
    device: str | None,
) -> Iterator[Question]:
    """Triplets of fairly close images, on which an answer teaches most, and tight sets as auxiliaries."""
    ids = np.sort(np.unique(catalog.copies, return_index=True)[1])
    if len(ids) < (least := 3 + AUXILIARY * match):
        raise InputError(
            f"These questions need {least} different images, but {catalog.name} has {len(ids)}."
        )
    proposer = placed_model(model or AspectCTMModel.from_backbone(), device)
    features = encode(proposer, catalog.subset(ids))
    if model:
        points = proposer.plain_points(embed_features(proposer, features)).cpu()
    else:
        points = F.normalize(proposer.head.means(torch.from_numpy(features)))

    def near(anchor: int) -> list[int]:
        distances = (points - points[anchor]).square().sum(dim=1)
        return ids[
            distances.topk(min(NEIGHBOURS, len(ids)), largest=False).indices.numpy()
        ].tolist()

    for anchor in rng.integers(len(ids), size=4 * count):
        triplet = rng.choice(near(anchor), 3, replace=False).tolist()
        if not match:
            yield Question(None, triplet, [])
            continue
        for query in triplet:
            auxiliary = [id for id in near(int(rng.integers(len(ids)))) if id not in triplet][
                :AUXILIARY
            ]
            yield Question(query, [*(id for id in triplet if id != query), *auxiliary], auxiliary)
