"""Train the default model's gate, and put it into the package."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import save_file
from torch.nn import functional as F
from tqdm.auto import tqdm
from tuning import galleries

from galleries import example_sets  # isort: skip

from aspect_fsl import default_model
from aspect_fsl.encoding.features import embed_features, encode
from aspect_fsl.model.aspect import Mask
from aspect_fsl.model.bundled import GATE
from aspect_fsl.model.gallery import Gallery
from aspect_fsl.model.gate import Evidence, Gate, candidates, evidence

SHARES = {
    "generated": 0.4,
    "people-emoji": 0.24,
    "fashion": 0.22,
    "set-cards": 0.1,
    "letters": 0.04,
}
QUERIES, PICTURES, STEPS, BATCH = 3, 160, 1500, 24


@torch.no_grad()
def tasks_of(model, embeddings, codes, place, examples, gallery, rng):
    """The evidence, and every term's distances from a few queries to some of the gallery."""
    parts, examples, values = model.parts(embeddings), torch.tensor(examples), codes[:, place]
    shown, present = parts.take(examples), examples >= 0
    mask = Mask(model.traversal(shown.learned[:, :, None], present))
    vocabulary, sizes = list(model.vocabulary(gallery).values()), model.head.raw_distance.sizes
    found = candidates(shown, present, vocabulary, mask, sizes, gallery)
    seen = evidence(found, shown, present, gallery)
    ids = torch.tensor(rng.choice(len(values), PICTURES, replace=len(values) < PICTURES))
    queries = torch.tensor(rng.choice(len(values), QUERIES))
    for number, query in enumerate(queries):
        # So that every query has right answers.
        ids[2 * number : 2 * number + 2] = torch.tensor(
            rng.choice(np.flatnonzero(values == values[query]), 2)
        )
    distances = [found.distances(parts[None, query[None]], parts[None, ids]) for query in queries]
    kept = (ids != queries[:, None]) & ~(ids == examples[..., None]).any(dim=1)[:, None]
    same = codes[ids] == codes[queries, None]
    return seen.kinds, {
        "statistics": seen.statistics,
        "agreement": seen.agreement,
        "scale": seen.scale,
        "distances": torch.stack(distances, dim=2) / seen.scale[..., None, None],
        "right": same[..., place] & kept,
        "wrong": ~same[..., place] & kept,
        "shared": same.sum(dim=2).expand(len(examples), -1, -1),
    }


def draw_tasks(model, data):
    """For searching and for matching. Some sets of examples differ in other ways too."""
    rng, found, kinds = np.random.default_rng(0), {True: [], False: []}, {}
    for family, catalog, aspects, rounds in tqdm(list(galleries(data)), desc="Galleries"):
        embeddings = embed_features(model, encode(model, catalog))
        gallery = Gallery(model.parts(embeddings), model.head.raw_distance.sizes)
        codes = torch.tensor(catalog.table.apply(lambda column: pd.factorize(column)[0]).to_numpy())
        for aspect in aspects * rounds:
            draws = [(6, True), (2, False)] if family != "generated" else [(2, rng.random() > 0.2)]
            for searching, (count, equal) in ((mode, each) for mode in found for each in draws):
                examples = example_sets(
                    catalog.table, aspect, count, rng, rng.choice([2, 3, 4, 4, 4, 6]), equal
                )
                place, known = list(catalog.table).index(aspect), gallery if searching else None
                kinds[searching], tasks = tasks_of(
                    model, embeddings, codes, place, examples, known, rng
                )
                found[searching].append((tasks, [family] * count))
    return {
        mode: (
            kinds[mode],
            {key: torch.cat([tasks[key] for tasks, _ in each]) for key in each[0][0]},
            [family for _, families in each for family in families],
        )
        for mode, each in found.items()
    }


def pair_loss(distances, batch):
    """Of a right and a wrong candidate. The wrong one tends to share more other aspects with the query."""
    odds = batch["right"] * (-batch["shared"]).exp(), batch["wrong"] * (1.5 * batch["shared"]).exp()
    right, wrong = (
        distances.flatten(0, 1).gather(1, (each + 1e-9).flatten(0, 1).multinomial(48, True))
        for each in odds
    )
    return F.softplus(right - wrong).mean()


def ranking_loss(distances, batch):
    """One less average precision, with ranks made smooth (Brown et al. 2020)."""
    chosen = (batch["right"] + 1e-9).flatten(0, 1).multinomial(12, True).view(-1, QUERIES, 12)
    ahead = (2 * (distances.gather(2, chosen)[..., None] - distances[:, :, None])).sigmoid()
    right, wrong = ((ahead * batch[key][:, :, None]).sum(dim=3) for key in ("right", "wrong"))
    return 2 * (wrong / (right + 0.5 + wrong)).mean() + 0.1 * pair_loss(distances, batch)


def fit(network, kinds, tasks, families, loss):
    usual = tasks["distances"].mean(dim=(2, 3))
    for kind in kinds.unique():
        network.units[kind] = usual[:, kinds == kind].median()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 4e-3, total_steps=STEPS, pct_start=0.1
    )
    counts = Counter(families)
    odds = torch.tensor([SHARES[family] / counts[family] for family in families])
    for _ in tqdm(range(STEPS), desc="Training", mininterval=5):
        rows = odds.multinomial(BATCH, replacement=True)
        batch = {key: each[rows] for key, each in tasks.items()}
        exact = batch["statistics"]
        noisy = exact + 0.03 * torch.randn_like(exact) * (exact != 0)
        weights = network(Evidence(kinds, noisy, batch["agreement"], batch["scale"]))
        optimiser.zero_grad()
        loss(
            torch.einsum("bt,btqn->bqn", weights * network.per_unit(kinds), batch["distances"]),
            batch,
        ).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        schedule.step()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    drawn = draw_tasks(default_model(), parser.parse_args().data)
    torch.manual_seed(0)
    gate = Gate()
    fit(gate.searching, *drawn[True], ranking_loss)
    fit(gate.matching, *drawn[False], pair_loss)
    save_file(gate.state_dict(), GATE)
