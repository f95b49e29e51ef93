"""The default model on drawn pictures that it never saw, beside the simple methods."""

import json
from itertools import product
from statistics import mean

import numpy as np
import pandas as pd

from aspect_fsl.generator.collections import KINDS
from aspect_fsl.generator.layout import plan
from aspect_fsl.model.bundled import REVISION, TOWER


def write_grid(folder, kind):
    """Every combination of four aspects, whose names and values say nothing."""
    rng, (odds, painter) = np.random.default_rng(36), KINDS[kind]
    paint, codes = painter(rng, plan(rng, odds), 224), np.array([*product(range(3), repeat=4)])
    folder.mkdir()
    for row, own in enumerate(codes):
        paint(own, np.random.default_rng(row)).save(folder / f"{row}.png")
    table = "kind " + pd.DataFrame(codes, columns=["q1", "q2", "q3", "q4"]).astype(str)
    table.insert(0, "file_name", [f"{row}.png" for row in range(len(codes))])
    table.to_csv(folder.with_suffix(".csv"), index=False)


def test_few_labels_examples_and_groups_beat_the_simple_methods(published, tmp_path, command):
    published("timm/resnet18.a1_in1k")
    files = "config.json", "tokenizer.json", "tokenizer_config.json", "preprocessor_config.json"
    published(TOWER, *files, revision=REVISION)
    write_grid(folder := tmp_path / "tokens", "tokens")
    command("index", folder, "--output", index := tmp_path / "index", "--no-regions")
    asked = "--table", folder.with_suffix(".csv"), "--queries", 20, "--json"
    report = json.loads(command("evaluate", index, *asked, "--by", "few-labels,examples,groups"))

    for way in ("examples", "groups"):
        methods = [
            (each[way]["methods"], each[way]["strongest"]) for each in report["columns"].values()
        ]
        assert mean(own["ours"]["map"] - own[rival]["map"] for own, rival in methods) > 0.05
    for shots, lead in (("1", 0), ("5", 0.05)):
        ours, rival = (
            pd.DataFrame(
                each[shots]["methods"][method] for each in report["few_labels"].values()
            ).mean()
            for method in ("ours", "logistic regression")
        )
        assert ours.accuracy > rival.accuracy + lead
        assert ours.sure_and_right >= 0.9 * ours.sure
