import shutil

import numpy as np
import pytest
import torch
from toys import small_model

from aspect_fsl import AspectCTMModel, InputError, evaluate_model
from aspect_fsl.data.folders import read_folder
from aspect_fsl.evaluation.held_out import unseen_images


def test_a_small_run_reads_the_aspect_and_the_controls_do_not(trained, monkeypatch):
    monkeypatch.setattr("aspect_fsl.evaluation.held_out.TEST_TASKS", 6000)
    report = evaluate_model(trained)
    assert report["fsl_accuracy"] > 0.9
    assert report["flip_accuracy"] > 0.8
    assert report["fsl_interval"][0] < report["fsl_accuracy"] <= report["fsl_interval"][1]
    plain, misled = report["controls"]["context_free"], report["controls"]["other_examples"]
    assert plain["fsl_accuracy"] == pytest.approx(0.5, abs=0.06)
    assert plain["pairwise_accuracy"] == pytest.approx(1 / 3, abs=0.01)
    assert plain["flip_accuracy"] == 0
    assert misled["fsl_accuracy"] < 0.1


def test_only_held_out_sessions_are_tested(trained, toys):
    model, catalog = AspectCTMModel.from_pretrained(trained), read_folder(toys)
    tested = set(catalog.column("session")[unseen_images(model, catalog)])
    assert tested == set(model.config.provenance["holdout_values"]["test"])
    assert len(tested) == 1


def test_training_images_are_known_by_content_not_by_name(trained, toys, tmp_path):
    copy = shutil.copytree(toys, tmp_path / "copy")
    (copy / "images").rename(copy / "photos")
    table = (
        (copy / "metadata.csv").read_text().replace("images/", "photos/").replace("session", "day")
    )
    (copy / "metadata.csv").write_text(table)
    model = AspectCTMModel.from_pretrained(trained)
    assert np.array_equal(
        unseen_images(model, read_folder(copy)), unseen_images(model, read_folder(toys))
    )
    model.seen_images = torch.from_numpy(read_folder(copy).hashes)
    with pytest.raises(InputError, match="hold no task"):
        evaluate_model(model, copy)


def test_a_collapsed_model_scores_nothing(toys):
    model = small_model()
    torch.nn.init.zeros_(model.head.mlp[-1].weight)
    assert evaluate_model(model, toys)["fsl_accuracy"] == 0
