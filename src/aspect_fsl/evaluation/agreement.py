"""How well a model agrees with people's choices, and how well they agree with each other."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.tasks import NONE, Tasks
from aspect_fsl.data.votes import Votes
from aspect_fsl.encoding.features import embed_features, encode
from aspect_fsl.evaluation.intervals import picture_interval
from aspect_fsl.evaluation.scoring import Distances, measure, measure_without_context
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel


def agreement_report(
    model: AspectCTMModel, catalog: Catalog, votes: Votes, precision: str = "auto"
) -> dict[str, Any]:
    """On the questions that the model was not trained on."""
    seen = model.seen_images.cpu().numpy()
    votes = votes.take(~np.isin(votes.fingerprints(catalog), seen) & ~votes.chosen)
    if not votes.untied.any():
        raise InputError(
            "The model was trained on all of these questions that have a majority; give new answers."
        )
    used = votes.images()
    features = encode(model, catalog.subset(used), precision)
    positions = np.full(len(catalog), NONE)
    positions[used] = np.arange(len(used))
    embeddings = embed_features(model, features)
    means = model.head.means(torch.from_numpy(features))
    picks = {
        "model": _picks(
            votes, lambda tasks: measure(model, embeddings, tasks.renumbered(positions))
        ),
        "context_free": _picks(
            votes, lambda tasks: measure_without_context(means, tasks.renumbered(positions))
        ),
    }
    report = {"data": catalog.name, "simulated": votes.simulated, **_scores(votes, picks)}
    new = ~np.isin(catalog.hashes[votes.options[:, 0] if votes.odd_one_out else votes.query], seen)
    if not votes.odd_one_out and (new & votes.untied).any() and not new.all():
        report["new_queries"] = _scores(
            votes.take(new), {name: each[new] for name, each in picks.items()}
        )
    return report


def _picks(votes: Votes, distances_of: Callable[[Tasks], Distances]) -> np.ndarray:
    """Which option a method chooses in each question, as (questions, M) with no True on a tie."""
    found = distances_of(votes.tasks(np.arange(len(votes)), np.zeros(len(votes), dtype=int)))
    distances = found.to_candidates.numpy()
    if votes.odd_one_out:
        # An option is the odd one if the side of the triangle opposite it is the shortest.
        distances = np.column_stack([distances[:, 0], found.pair.numpy(), distances[:, 1]])
    best = distances == distances.min(axis=1, keepdims=True)
    return best & (best.sum(axis=1, keepdims=True) == 1)


def _scores(votes: Votes, picks: dict[str, np.ndarray]) -> dict[str, Any]:
    counts, untied = votes.counts.astype(float), votes.untied
    totals = counts.sum(axis=1)
    repeated = totals > 1
    pairs = (counts * (counts - 1)).sum(axis=1)[repeated] / (totals * (totals - 1))[repeated]

    def against_people(picked: np.ndarray) -> dict[str, Any]:
        right = picked[untied, counts[untied].argmax(axis=1)]
        single = ((picked * counts).sum(axis=1) / totals)[repeated]
        return {
            "fsl_accuracy": float(right.mean()),
            "fsl_interval": picture_interval(right[:, None], votes.members()[untied]),
            "vote_accuracy": float(single.mean()) if repeated.any() else None,
        }

    chance = 1 / (votes.options != NONE).sum(axis=1)
    return {
        "questions": len(votes),
        "untied": int(untied.sum()),
        "repeated": int(repeated.sum()),
        "participant_agreement": float(pairs.mean()) if repeated.any() else None,
        **against_people(picks["model"]),
        "controls": {
            "chance": {
                "fsl_accuracy": float(chance[untied].mean()),
                "vote_accuracy": float(chance[repeated].mean()) if repeated.any() else None,
            },
            "context_free": against_people(picks["context_free"]),
        },
    }
