"""Search a test's own pictures, with its tasks' queries and examples."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.tasks import NONE, Tasks
from aspect_fsl.evaluation.scoring import context_free
from aspect_fsl.model.basis import SAMPLE
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.reading import from_examples
from aspect_fsl.ranking import search_scores

QUERIES = 60
MOST_PICTURES = 2000
MOST_VALUES = 2**23


@torch.no_grad()
def search_report(
    model: AspectCTMModel, catalog: Catalog, embeddings: Tensor, means: Tensor, tasks: Tasks
) -> dict[str, Any]:
    """For each aspect that is a column: its scores, and those of `plain` similarity and the backbone's."""
    rng, found = np.random.default_rng(0), {}
    distinct = rng.permutation(np.unique(catalog.copies, return_index=True)[1])
    ids = distinct[: min(MOST_PICTURES, MOST_VALUES // embeddings[0].numel())]
    parts = model.parts(embeddings[ids])
    fits = model.fit_basis(embeddings[ids[:SAMPLE]])
    cosine, unit = context_free(means)
    for name in (str(each) for each in np.unique(tasks.aspect) if each in catalog.table):
        rows = rng.permutation(np.flatnonzero(tasks.aspect == name))[:QUERIES]
        values = catalog.codes([name])[:, 0]
        queries = tasks.query[rows]
        given = np.column_stack([tasks.query[rows], tasks.examples[rows]])
        asked = model.parts(embeddings[queries])
        examples = torch.as_tensor(tasks.examples[rows], device=model.device)
        distances: dict[str, list[Tensor]] = {"examples": [], "plain": [], "context_free": []}
        for place, query in enumerate(queries):
            own, shown = asked[None, [place]], examples[place][examples[place] != NONE]
            aspect = from_examples(model, embeddings[shown], fits)
            distances["examples"].append(aspect.distances(own, parts[None]))
            distances["plain"].append(model.plain(fits).distances(own, parts[None]))
            distances["context_free"].append(cosine.distances(unit[None, [query]], unit[None, ids]))
        right = values[ids] == values[queries, None]
        left_out = [
            np.flatnonzero(
                np.isin(catalog.copies[ids], catalog.copies[each]) | (values[ids] == NONE)
            )
            for each in given
        ]
        scores = {
            key: search_scores(
                torch.cat(each).cpu().numpy().__getitem__, right.__getitem__, left_out
            )
            for key, each in distances.items()
        }
        found[name] = scores.pop("examples") | scores
    return found
