"""Train the traversal that reads examples, groups and marks, and put it into the package.

It learns from generated grids, and from fashion, emoji and SET pictures outside the test samples.
"""

import argparse
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import save_file
from sklearn.cluster import KMeans
from torch.nn import functional as F
from tqdm.auto import tqdm
from tuning import grid, pools_of

from aspect_fsl import build_index, default_model
from aspect_fsl.aspects.evidence import DISLIKED, LOOKS, Shown, Terms, Way
from aspect_fsl.aspects.fits import Fits
from aspect_fsl.aspects.sample import Sample
from aspect_fsl.aspects.traversal import WEIGHTS, known_terms, new_network
from aspect_fsl.encoding.features import embed_features, encode
from aspect_fsl.model.gate import Evidence
from aspect_fsl.search.collection import Collection
from aspect_fsl.vocabulary.known import Vocabulary

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from galleries import ASPECTS, example_sets, read_collection

PICTURES = {"fashion": 700, "people-emoji": 400, "set-cards": 300}
SHARES = {"fashion": 0.45, "people-emoji": 0.22, "set-cards": 0.11, "generated": 0.22}
SHOOTS, GRIDS, QUERIES, CANDIDATES, STEPS, BATCH = 4, 12, 4, 80, 2000, 8
# For each way of showing, in a real gallery and in a grid.
TASKS, TASKS_IN_GRID = 80, 24
# How often the aspect is one that has no words, where plain similarity is the best that one can do.
WORDLESS = 0.12
# What it costs to rank worse than plain similarity does, beside ranking badly.
REGRET = 1.0


def training_rows(data, name):
    table = read_collection(data, name, in_sample=False)
    if name == "people-emoji":
        table = table[table.role.isin(table.role.drop_duplicates().sample(20, random_state=0))]
    return table.sample(PICTURES[name], random_state=0).reset_index(drop=True)


def embedded(data, name, rows, work):
    """The reader, and the rows' embeddings."""
    if not (index := work / name).exists():
        for each in rows.file_name:
            (copy := work / f"{name}-pictures" / each).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(data / name / each, copy)
        build_index(work / f"{name}-pictures", index, precision="fp32", regions=False)
    with Collection.at(index, None).now() as now:
        return now.reader, now.stored(np.array(list(map(now.view.find, rows.file_name))))


def galleries(data, work):
    """Each one's family, reader and embeddings, and a table of the columns that are aspects in it."""
    for name in PICTURES:
        reader, every = embedded(data, name, rows := training_rows(data, name), work)
        for table in parts_of(name, rows.fillna("")):
            yield name, reader, every[table.index.tolist()], table.reset_index(drop=True)
        if name == "fashion":
            for number in range(SHOOTS):
                yield name, reader, *shoot(reader, every, rows, np.random.default_rng(number))
    model, pools = default_model(), pools_of(data)
    for number in range(GRIDS):
        catalog = grid(number, pools)
        yield "generated", reader, embed_features(model, encode(model, catalog)), catalog.table


def shoot(reader, every, rows, rng):
    """As if a few products were each photographed many times: their embeddings, with noise.

    Some of the noise is shared, as a viewpoint is. Examples then differ by more than their values.
    """
    own = ASPECTS["fashion"]
    common = [rng.permutation(rows[each].value_counts().index[:10])[:6] for each in own]
    fit = rows[rows[own[0]].isin(common[0]) & rows[own[1]].isin(common[1])]
    products = rng.permutation(fit.index)[:32].repeat(14)

    def differences(count):
        return every[rng.choice(len(every), count)] - every[rng.choice(len(every), count)]

    views = torch.tensor(rng.normal(0, rng.uniform(0.05, 0.15), (len(products), 6))).float()
    found = every[products] + views @ differences(6) + 0.2 * differences(len(products))
    # Pose and background change the light model's features far more than they change the meaning.
    others, share = every[rng.choice(len(every), len(products))], rng.uniform(0.5, 0.8)
    low = every[products].lerp(others, share)[:, : -reader.layout.meaning]
    found = torch.cat([low, F.normalize(found[:, -reader.layout.meaning :])], dim=1)
    return found, rows.loc[products, own].reset_index(drop=True)


def parts_of(name, rows):
    own = ASPECTS[name]
    if name != "fashion":
        values = rows[own[0]].unique()
        return [rows[own], rows[own][rows[own[0]].isin(values[: 2 * len(values) // 3])]]
    return [
        rows[[*own, "subCategory"]],
        rows[own][rows.masterCategory == "Apparel"],
        rows[own][rows.masterCategory != "Apparel"],
        rows[[*own, "usage"]][rows.baseColour.isin(rows.baseColour.value_counts().index[:7])],
    ]


def drawn(way, table, column, gaps, rng):
    """The places of what is shown, and their numbers. For marks, the first is the query."""
    values = table[column].to_numpy()
    counts = pd.Series(values).value_counts()
    common = counts.index[counts >= 6].to_numpy()
    if way == Way.EXAMPLES:
        rows = table[[column, *(each for each in table if each not in (column, "look"))]]
        equal = column != "look" and rng.random() < 0.6
        places = example_sets(rows, column, 1, rng, rng.choice([2, 3, 4, 4, 4, 6]), equal)[0]
        return list(places), list(range(len(places)))
    if way == Way.GROUPS:
        chosen, shots = (
            rng.permutation(common)[: rng.choice([2, 3, 4, 4, 6])],
            rng.choice([2, 2, 3, 5]),
        )
        groups = [rng.permutation(np.flatnonzero(values == each))[:shots] for each in chosen]
        return list(np.concatenate(groups)), list(np.arange(len(groups)).repeat(shots))
    query = rng.choice(np.flatnonzero(np.isin(values, common)))
    count = rng.choice([3, 6, 10, 20, 20, 30])
    # The first hits, or some among more of them, as in a second round or with a gentler user.
    near = gaps[query].argsort().numpy()[1 : 1 + count * rng.choice([1, 1, 4])]
    places = [query, *rng.permutation(near)[:count]]
    if rng.random() < 0.2:
        places = [query, *rng.permutation(np.flatnonzero(values == values[query]))[: count // 3]]
    places = list(dict.fromkeys(places))
    return places, [0 if values[each] == values[query] else DISLIKED for each in places]


def task(known, points, embeddings, values, way, places, numbers, rng):
    """The evidence, and every term's distances from a few queries to some of the gallery."""
    terms, rest = Terms(known, Shown.of(way, embeddings[places], numbers)), np.arange(len(values))
    rest = np.setdiff1d(rest, places)
    queries = [places[0]] * QUERIES if way == Way.MARKS else rng.choice(rest, QUERIES)
    right = [rng.permutation(rest[values[rest] == values[each]])[:3] for each in queries]
    ids = np.concatenate([*right, rng.choice(rest, CANDIDATES)])[:CANDIDATES]
    liked = [each for each, number in zip(places, numbers, strict=True) if number == 0]
    origins = liked if way == Way.MARKS else list(queries)
    some = [*origins, *ids]
    tables = terms.tables(known.gallery.sample[some], [each[some] for each in points])
    tables = tables[:, : len(origins), len(origins) :]
    same = torch.tensor(values[ids] == values[queries][:, None])
    counts = torch.tensor(ids != np.array(queries)[:, None])
    if way == Way.MARKS:
        tables = tables.mean(dim=1, keepdim=True).expand(-1, QUERIES, -1)
    seen = terms.evidence
    return seen.kinds, {
        "statistics": seen.statistics[0],
        "agreement": seen.agreement[0].half(),
        "distances": tables.half(),
        "right": same & counts,
        "wrong": ~same & counts,
    }


@torch.no_grad()
def draw_tasks(data, work):
    """By collection, a list of sets of tasks that have the same terms."""
    if (kept := work / "tasks.pt").exists():
        return torch.load(kept)
    rng, found = np.random.default_rng(0), defaultdict(list)
    for name, reader, embeddings, table in tqdm(list(galleries(data, work)), desc="Galleries"):
        known = known_terms(Fits(Sample(reader, embeddings.numpy(), ""), Vocabulary(reader, {})))
        points = [each.points(known.gallery.sample[None])[0] for each in known.aspects]
        gaps, columns, is_real = torch.cdist(points[0], points[0]), list(table), name in PICTURES
        looks = [KMeans(k, random_state=0).fit_predict(points[0].numpy()) for k in (5, 10, 20)]
        for way in Way:
            tasks = []
            for _ in range(TASKS if is_real else TASKS_IN_GRID):
                table["look"] = looks[rng.integers(len(looks))]
                column = "look" if is_real and rng.random() < WORDLESS else rng.choice(columns)
                if len((shown := drawn(way, table, column, gaps, rng))[0]) > 1:
                    values = pd.factorize(table[column])[0]
                    kinds, one = task(known, points, embeddings, values, way, *shown, rng)
                    tasks.append(one)
            stacked = {key: torch.stack([each[key] for each in tasks]) for key in tasks[0]}
            found[name].append((kinds, stacked))
    torch.save(dict(found), kept)
    return dict(found)


def ranking_loss(distances, plain, batch):
    """One less average precision, with ranks made smooth (Brown et al. 2020), and the regret."""
    chosen = (batch["right"] + 1e-9).flatten(0, 1).multinomial(8, True).view(-1, QUERIES, 8)

    def loss(each):
        ahead = (2 * (each.gather(2, chosen)[..., None] - each[:, :, None])).sigmoid()
        right, wrong = ((ahead * batch[key][:, :, None]).sum(dim=3) for key in ("right", "wrong"))
        return (wrong / (right + 0.5 + wrong) * batch["right"].any(2, True)).mean(dim=(1, 2))

    ours = loss(distances)
    return (ours + REGRET * (ours - loss(50 * plain)).relu()).mean()


def fit(tasks):
    torch.manual_seed(0)
    network, sets = new_network(), [each for own in tasks.values() for each in own]
    odds = torch.tensor([SHARES[name] / len(own) for name, own in tasks.items() for _ in own])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 3e-3, total_steps=STEPS, pct_start=0.1
    )
    with torch.enable_grad():
        for _ in tqdm(range(STEPS), desc="Training", mininterval=5):
            optimiser.zero_grad()
            for place in odds.multinomial(3, replacement=True):
                kinds, own = sets[place]
                rows = torch.randint(len(own["right"]), (BATCH,))
                # With terms missing, it cannot lean on any one that these collections happen to have.
                kept = (torch.rand(len(kinds)) < torch.where(kinds >= LOOKS, 0.95, 0.7)).nonzero()[
                    :, 0
                ]
                exact = own["statistics"][rows][:, kept]
                noisy = exact + 0.05 * torch.randn_like(exact) * (exact != 0)
                agreement = own["agreement"][rows][:, kept][:, :, kept].float()
                weights = network(Evidence(kinds[kept], noisy, agreement, exact[..., 0]))
                distances = own["distances"][rows][:, kept].float()
                batch = {key: own[key][rows] for key in ("right", "wrong")}
                ours = torch.einsum("bt,btqn->bqn", weights, distances)
                ranking_loss(ours, own["distances"][rows, 0].float(), batch).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimiser.step()
            schedule.step()
    return network.eval()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    parser.add_argument("--keep", type=Path, help="a folder to keep the indexes and tasks in")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        save_file(fit(draw_tasks(args.data, args.keep or Path(folder))).state_dict(), WEIGHTS)
