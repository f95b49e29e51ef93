"""Learning curves of chosen and of random questions, with the quick model on the light features.

On the shapes a virtual participant errs 10% of the time. On the materials each answer is one recorded
vote. The curves go into runs/adaptive.png.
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
from aspect_fsl.study.learning import LEAST_ANSWERS, REFIT_AFTER
from aspect_fsl.study.questions import make_questions

SEEDS, CHOSEN, POOL = range(5), 500, 6000
CHOSEN_COUNTS = range(LEAST_ANSWERS, CHOSEN + 1, REFIT_AFTER)
RANDOM_COUNTS = (100, 200, 300, 400, 500, 750, 1000, 1500)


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
    """The mean accuracy by the number of answers. Questions are chosen as often as in a study."""
    runs = {"random": [], "chosen": []}
    for seed in SEEDS:
        rng = torch.Generator().manual_seed(seed)
        answers = odds.multinomial(1, generator=rng)[:, 0]
        order = torch.randperm(len(odds), generator=rng)[:POOL]

        def fitted(numbers, answers=answers):
            maps = quick_model.fit(features, asked[numbers], answers[numbers], len(numbers))
            picks = quick_model.predict(features, maps, tests).mean(dim=2).argmax(dim=1)
            return maps, 100 * float((picks == right).float().mean())

        runs["random"].append([fitted(order[:count])[1] for count in RANDOM_COUNTS])
        numbers, scores = order[:LEAST_ANSWERS], []
        for _ in CHOSEN_COUNTS:
            maps, score = fitted(numbers)
            pool = order[~torch.isin(order, numbers)]
            priorities = quick_model.priorities(quick_model.predict(features, maps, asked[pool]))
            numbers = torch.cat([numbers, pool[priorities.topk(REFIT_AFTER).indices]])
            scores.append(score)
        runs["chosen"].append(scores)
    counts = {"random": RANDOM_COUNTS, "chosen": CHOSEN_COUNTS}
    return {
        name: dict(zip(counts[name], np.mean(each, axis=0), strict=True))
        for name, each in runs.items()
    }


def ratio(found):
    """How many random answers match 500 chosen ones, over 500. It is 3 at most."""
    random = np.maximum.accumulate([*found["random"].values()])
    return np.interp(found["chosen"][CHOSEN], random, RANDOM_COUNTS) / CHOSEN


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    data, found, figure = parser.parse_args().data, {}, Figure((9, 3.5), layout="constrained")
    for source, axes in zip((materials, shapes), figure.subplots(1, 2), strict=True):
        found[source.__name__] = curves(*source(data))
        for name, curve in found[source.__name__].items():
            axes.plot(list(curve), list(curve.values()), label=name)
        axes.set(title=source.__name__, xlabel="answers", ylabel="accuracy, %")
        axes.legend()
    Path("runs").mkdir(exist_ok=True)
    figure.savefig("runs/adaptive.png")
    ratios = {name: ratio(each) for name, each in found.items()}
    finish(
        rounded({"random_over_adaptive": min(ratios.values()), "ratios": ratios, "curves": found}),
        SEEDS,
    )
