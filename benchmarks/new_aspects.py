"""Shapes with values, or a whole aspect, that training never showed."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import mean

import numpy as np
from common import finish, from_report, rounded, train_and_test

from aspect_fsl import write_shapes
from aspect_fsl.evaluation.evaluator import report
from aspect_fsl.model.default import light_model
from aspect_fsl.shapes.attributes import ATTRIBUTES
from aspect_fsl.shapes.dataset import NOVEL_CONFIG, read_shapes


def loosened(catalog, tasks, rng):
    """In each task one auxiliary image has another value of one other attribute."""
    names = list(catalog.table)
    codes = catalog.codes(names)
    ids = np.empty([6] * len(names), int)
    ids[tuple(codes.T)] = np.arange(len(codes))
    candidates, rows = tasks.candidates.copy(), np.arange(len(tasks))
    places = np.arange(candidates.shape[1])
    auxiliary = (places != tasks.answer[:, None]) & (places != tasks.negative[:, None])
    place = (rng.random(auxiliary.shape) * auxiliary).argmax(axis=1)
    aspect = np.array([names.index(name) for name in tasks.aspect])
    other = (aspect + rng.integers(1, len(names), len(tasks))) % len(names)
    values = codes[candidates[rows, place]]
    values[rows, other] = (values[rows, other] + rng.integers(1, 6, len(tasks))) % 6
    candidates[rows, place] = ids[tuple(values.T)]
    return replace(tasks, candidates=candidates, examples=candidates)


def new_values(folder, split):
    novel = read_shapes(folder, NOVEL_CONFIG)
    tasks, results = novel.episodes[split], {}
    for name, model in {
        "thesis_values": lambda: train_and_test(folder)[0],
        "generated_rings": lambda: train_and_test("generated-rings", max_steps=5000)[0],
        "default": light_model,
    }.items():
        trained = model()
        loose = report(trained, novel, loosened(novel, tasks, np.random.default_rng(0)))
        results[name] = from_report(report(trained, novel, tasks))
        results[name] |= {"loose": from_report(loose)["accuracy"]}
        results[name] |= {"loose_untrained": from_report(loose)["untrained"]}
    return results


def kept_out(folder, split):
    """Each aspect's own tasks, for a model whose episodes all lack it."""
    shapes, results = read_shapes(folder), {}
    for name in ATTRIBUTES:
        model, _ = train_and_test(folder, aspects=[each for each in ATTRIBUTES if each != name])
        found = report(model, shapes, shapes.episodes[split])
        results[name] = {
            key: 100 * scores["fsl_accuracy_by_aspect"][name]
            for key, scores in {"accuracy": found, **found["controls"]}.items()
            if key in ("accuracy", "context_free", "untrained")
        }
    return results | {"mean": mean(each["accuracy"] for each in results.values())}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", default="test", help="validation, to tune on")
    split = parser.parse_args().split
    with tempfile.TemporaryDirectory() as parent:
        folder = write_shapes(Path(parent, "shapes"))
        finish(
            rounded({"new_values": new_values(folder, split), "kept_out": kept_out(folder, split)})
        )
