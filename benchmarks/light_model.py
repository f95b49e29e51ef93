"""The light model on collections that it never saw, with an ablation and `--self-supervised`."""

import argparse
from copy import deepcopy
from pathlib import Path

import torch
from common import COLLECTIONS, finish, from_report, rounded, train_and_test

from aspect_fsl import evaluate_model
from aspect_fsl.data.folders import read_folder
from aspect_fsl.data.splits import split_images
from aspect_fsl.model.default import light_model


def ablations(model):
    """The model, and each of the two terms of its distance alone."""
    mask, free = deepcopy(model), deepcopy(model)
    mask.config.alignment_weight = 0.0
    with torch.no_grad():
        free.head.mlp[-1].weight.zero_()
    return {"default": model, "mask_alone": mask, "weight_free_alone": free}


def matching(model, catalog, aspects):
    report = evaluate_model(model, catalog, aspects=aspects)
    return from_report(report) | {"calibration_error_percent": 100 * report["calibration_error"]}


def plain_similarity(model, data):
    """Without examples, beside the cosine between the backbone's averaged features."""
    votes, letters = data / "materials", data / "omniglot-background"
    reports = {
        "materials": evaluate_model(model, votes, answers=votes / "answers-test.csv"),
        "letters": evaluate_model(model, letters, label="character", ways=20),
        "roles": evaluate_model(model, data / "people-emoji", label="role", ways=20),
    }
    return {
        name: {
            "accuracy": 100 * report["fsl_accuracy"],
            "context_free": 100 * report["controls"]["context_free"]["fsl_accuracy"],
        }
        for name, report in reports.items()
    }


def self_supervised(model, catalog, holdout, aspects):
    """The table only holds groups out, and makes the test."""
    test = catalog.subset(split_images(catalog, holdout, 0)["test"])
    adapted, _ = train_and_test(catalog, self_supervised=True, holdout=holdout)
    return {"default": matching(model, test, aspects), "adapted": matching(adapted, test, aspects)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    data, model = parser.parse_args().data, light_model()
    results = {"plain": plain_similarity(model, data)}
    for name, (holdout, aspects) in COLLECTIONS.items():
        catalog = read_folder(data / name)
        results[name] = {
            **{key: matching(each, catalog, aspects) for key, each in ablations(model).items()},
            "self_supervised": self_supervised(model, catalog, holdout, aspects),
        }
    finish(rounded(results))
