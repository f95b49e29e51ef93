"""Learning curves of chosen and of random questions, with the quick model on the light features.

On the shapes a virtual participant errs 10% of the time. On the materials each answer is one recorded
vote. Three rules for choosing are compared. The curves go into runs/adaptive.png.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from common import finish, rounded
from matplotlib.figure import Figure

from aspect_fsl.data.answer_store import Question
from aspect_fsl.data.folders import read_folder
from aspect_fsl.data.votes import read_votes
from aspect_fsl.model.default import light_model
from aspect_fsl.sources import open_catalog
from aspect_fsl.study import quick_model
from aspect_fsl.study.questions import make_questions

SEEDS, STEP, CHOSEN, POOL = range(5), 50, 500, 6000
RANDOM_COUNTS = (100, 200, 300, 400, 500, 750, 1000, 1500)
RULES = {
    "doubt": lambda shares: torch.special.entr(shares.mean(dim=2)).sum(dim=1),
    "margin": lambda shares: shares.mean(dim=2).topk(2).values.diff()[:, 0],
    "disagreement": lambda shares: (
        torch.special.entr(shares.mean(dim=2)) - torch.special.entr(shares).mean(dim=2)
    ).sum(dim=1),
}


def prepared(catalog, questions, tests):
    used = np.unique([id for each in questions + tests for id in each.images])
    rows = np.zeros(len(catalog), int)
    rows[used] = np.arange(len(used))
    features = quick_model.quick_features(light_model(), catalog.subset(used))
    right = torch.tensor([each.options.index(each.expected) for each in tests])
    return features, quick_model.Asked.of(questions, rows), quick_model.Asked.of(tests, rows), right


def shapes(_):
    catalog = open_catalog("aspect-shapes")
    questions = make_questions(catalog, POOL)
    tasks = catalog.episodes["test"].episodes(np.arange(1000, 1200))
    tests = [
        Question(
            query,
            options,
            [id for id in options if id not in (options[answer], options[wrong])],
            options[answer],
        )
        for query, options, answer, wrong in zip(
            tasks.query, tasks.candidates.tolist(), tasks.answer, tasks.negative, strict=True
        )
    ]
    odds = [[0.9 if id == each.expected else 0.02 for id in each.options] for each in questions]
    return *prepared(catalog, questions, tests), torch.tensor(odds)


def materials(data):
    catalog = read_folder(data / "materials")
    known, tested = (
        read_votes(data / f"materials/answers-{split}.csv", catalog) for split in ("train", "test")
    )

    def questions(votes):
        rows = zip(
            votes.query.tolist(), votes.options.tolist(), votes.counts.argmax(axis=1), strict=True
        )
        return [Question(query, options, [], options[best]) for query, options, best in rows]

    return *prepared(
        catalog, questions(known), questions(tested.take(tested.untied))
    ), torch.tensor(known.counts).float()


def curves(features, asked, tests, right, odds):
    """For each rule, the mean accuracy by the number of answers."""
    runs = {name: [] for name in ("random", *RULES)}
    for seed in SEEDS:
        rng = torch.Generator().manual_seed(seed)
        answers = odds.multinomial(1, generator=rng)[:, 0]
        order = torch.randperm(len(odds), generator=rng)[:POOL]

        def fitted(numbers, answers=answers):
            maps = quick_model.fit(features, asked[numbers], answers[numbers], len(numbers))
            picks = quick_model.predict(features, maps, tests).mean(dim=2).argmax(dim=1)
            return maps, 100 * float((picks == right).float().mean())

        runs["random"].append([fitted(order[:count])[1] for count in RANDOM_COUNTS])
        for name, rule in RULES.items():
            numbers, scores = order[:STEP], []
            while len(numbers) <= CHOSEN:
                maps, score = fitted(numbers)
                pool = order[~torch.isin(order, numbers)]
                best = rule(quick_model.predict(features, maps, asked[pool])).topk(STEP).indices
                numbers, scores = torch.cat([numbers, pool[best]]), [*scores, score]
            runs[name].append(scores)
    counts = {name: range(STEP, CHOSEN + 1, STEP) for name in RULES} | {"random": RANDOM_COUNTS}
    return {
        name: dict(zip(counts[name], np.mean(each, axis=0), strict=True))
        for name, each in runs.items()
    }


def ratio(found, rule):
    """How many random answers match 500 chosen ones, over 500."""
    return (
        np.interp(
            found[rule][CHOSEN], np.maximum.accumulate([*found["random"].values()]), RANDOM_COUNTS
        )
        / CHOSEN
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    data, found, figure = parser.parse_args().data, {}, Figure((9, 3.5), layout="constrained")
    for source, axes in zip((materials, shapes), figure.subplots(1, 2), strict=True):
        found[source.__name__] = curves(*source(data))
        print(rounded(found[source.__name__]), flush=True)
        for name, curve in found[source.__name__].items():
            axes.plot(list(curve), list(curve.values()), label=name)
        axes.set(title=source.__name__, xlabel="answers", ylabel="accuracy, %")
        axes.legend()
    Path("runs").mkdir(exist_ok=True)
    figure.savefig("runs/adaptive.png")
    ratios = {rule: {name: ratio(each, rule) for name, each in found.items()} for rule in RULES}
    finish(
        rounded(
            {
                "random_over_adaptive": min(ratios["doubt"].values()),
                "ratios": ratios,
                "curves": found,
            }
        ),
        SEEDS,
    )
