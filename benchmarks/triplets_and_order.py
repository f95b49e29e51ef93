"""Teaching by triplets and by ordered values, beside the simple methods on stock SigLIP 2.

Triplets are drawn among half of a specialist collection, with a tenth of them wrong: the chosen picture
has the query's value, and the rejected one has another. They are tested on clean ones among the other
half. DATA/materials has people's own choices.
"""

import json
import shutil
import sys
import tempfile
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from common import SEEDS, finish, rounded, timed
from photos import arguments, bare_index
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.preprocessing import normalize
from specialists import specialists_in
from stock_vectors import siglip

from aspect_fsl import Index, build_index

COUNTS, WRONG, TESTED = (30, 300, 3000), 0.1, 2000
LABELS, COMPONENTS = 5, 64
ROLES = ["query", "chosen", "rejected"]


@contextmanager
def copied(data, name, work):
    """A copy of the bare index, and its rows."""
    path, rows = bare_index(data, name, work)
    with tempfile.TemporaryDirectory() as folder:
        yield Index(shutil.copytree(path, Path(folder, "index"))), rows


def drawn(values, pool, count, rng, wrong=0.0):
    groups = {value: pool[values[pool] == value] for value in set(values[pool])}
    found = []
    for query in rng.choice([each for each in pool if len(groups[values[each]]) > 1], count):
        same, others = groups[values[query]], pool[values[pool] != values[query]]
        options = rng.choice(same[same != query]), rng.choice(others)
        found.append((query, *options[:: -1 if len(found) < wrong * count else 1]))
    return rng.permutation(found)


def leads(points, triplets):
    """Along each axis, by how much the rejected picture is farther than the chosen one."""
    query, chosen, rejected = points[triplets.T]
    return (query - rejected) ** 2 - (query - chosen) ** 2


def agreement(margins):
    return 50 * (float(np.sign(margins).mean()) + 1)


def logistic(stock, train, test):
    """A weight for each principal component, with the penalty that validates best."""
    points = PCA(COMPONENTS, svd_solver="full").fit_transform(stock)
    signs = np.resize([1, -1], len(train))
    features = signs[:, None] * leads(points, train) / points.var()
    model = LogisticRegressionCV(
        Cs=np.logspace(-5, 0, 6), cv=3, fit_intercept=False, scoring="neg_log_loss"
    )
    return model.fit(features, signs).decision_function(leads(points, test))


def from_triplets(index, names, stock, train, test):
    quality = index.define("tried", triplets=names[train])
    ours = index.vectors(list(names), aspect="tried")
    index.forget("tried")
    return {
        "ours": agreement(leads(ours, test).sum(axis=1)),
        "reported": 100 * quality["agreement"],
        "logistic": agreement(logistic(stock, train, test)),
    }


def untaught(index, names, stock, test):
    return {
        "plain": agreement(leads(index.vectors(list(names)), test).sum(axis=1)),
        "stock": agreement(leads(stock, test).sum(axis=1)),
        "chance": 50,
    }


def triplets(index, names, stock, values, seed):
    rng = np.random.default_rng(seed)
    first, second = np.array_split(rng.permutation(np.flatnonzero(values != "")), 2)
    test = drawn(values, second, TESTED, rng)
    return untaught(index, names, stock, test) | {
        str(count): from_triplets(
            index, names, stock, drawn(values, first, count, rng, WRONG), test
        )
        for count in COUNTS
    }


def order(index, names, stock, values, ordered, seed):
    """Spearman's correlation with the true rank, among the pictures that have no label."""
    rng, ranks = np.random.default_rng(seed), pd.Categorical(values, ordered).codes
    given = np.concatenate([rng.permutation(np.flatnonzero(values == e))[:LABELS] for e in ordered])
    rest = np.setdiff1d(np.flatnonzero(ranks >= 0), given)
    labels = dict(zip(names[given], values[given], strict=True))
    index.define("tried", labels=labels, values=ordered, ordered=True)
    ours = index.label("tried").set_index("file_name").position[names[rest]]
    index.forget("tried")
    centred = normalize(stock - stock.mean(axis=0))
    ridge = RidgeCV(np.logspace(-3, 1, 5)).fit(centred[given], ranks[given]).predict(centred[rest])
    # A stray has no position. It counts as lying in the middle.
    found = {"ours": ours.fillna((len(ordered) - 1) / 2), "ridge": ridge}
    return {key: 100 * spearmanr(e, ranks[rest])[0] for key, e in found.items()} | {"chance": 0}


def mean_of(runs):
    if isinstance(runs[0], dict):
        return {key: mean_of([run[key] for run in runs]) for key in runs[0]}
    return rounded(np.mean(runs), 2)


def specialist(data, name, work):
    about, found = json.loads((data / name / "about.json").read_text()), {}
    with copied(data, name, work) as (index, rows):
        stock = siglip([data / name / each for each in rows.file_name])
        for column in about["names"]:
            own = index, rows.file_name.to_numpy(), stock, rows[column].to_numpy()
            found[column] = {"triplets": mean_of([triplets(*own, seed) for seed in SEEDS])}
            if ordered := about.get("ordered", {}).get(column):
                found[column]["order"] = mean_of([order(*own, ordered, seed) for seed in SEEDS])
    print(name, found, file=sys.stderr)
    return found


def materials(data):
    """Agreement with the majority: by the number of votes, and for queries that no vote was about."""
    train, test = (pd.read_csv(data / f"answers-{each}.csv") for each in ("train", "test"))
    names = np.unique(train[ROLES])
    asked, tested = (names.searchsorted(each[ROLES].to_numpy()) for each in (train, test))
    turned = asked[:, [0, 2, 1]].repeat(train.votes_rejected, axis=0)
    votes = np.concatenate([asked.repeat(train.votes_chosen, axis=0), turned])
    tested = tested[test.votes_chosen > test.votes_rejected]

    def run(own, rng):
        new = rng.choice(len(names), len(names) // 5, replace=False)
        apart = votes[~np.isin(votes, new).any(axis=1)], tested[np.isin(tested[:, 0], new)]
        some = {str(e): from_triplets(*own, rng.permutation(votes)[:e], tested) for e in COUNTS}
        return some | {"new_materials": untaught(*own, apart[1]) | from_triplets(*own, *apart)}

    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(data / "images", Path(folder, "pictures/images"))
        index = build_index(Path(folder, "pictures"), Path(folder, "index"))
        own = index, names, siglip([data / each for each in names])
        every = rounded(untaught(*own, tested) | {"all": from_triplets(*own, votes, tested)}, 2)
        runs = [run(own, np.random.default_rng(seed)) for seed in SEEDS]
    return {"votes": len(votes), "untied": len(tested)} | every | mean_of(runs)


def seconds(data, work):
    """Of `define` among 1,000 photos, once their basis is fitted."""
    with copied(data, "actions", work) as (index, rows):
        values, rng = pd.factorize(rows.action)[0], np.random.default_rng(0)
        every = drawn(values, np.arange(len(rows)), 100_000, rng, WRONG)
        given = rows.file_name.to_numpy()[every]
        index.define("first", triplets=given[:1])
        return {
            str(count): round(timed(index.define, f"by {count}", triplets=given[:count])[1], 2)
            for count in (300, 100_000)
        }


if __name__ == "__main__":
    args = arguments(__doc__)
    warnings.simplefilter("ignore")
    data = args.data / "specialists"
    with tempfile.TemporaryDirectory() as folder:
        work = args.keep or Path(folder)
        every = specialists_in(data)
        found = {
            "seconds": seconds(args.data, work),
            "materials": materials(args.data / "materials"),
        }
        finish({"collections": {e: specialist(data, e, work) for e in every}} | found, SEEDS)
