import numpy as np
import pytest
import torch
from matplotlib.colors import to_rgb
from toys import QUICK, QUICK_FLAGS

from aspect_fsl import AspectCTMModel, InputError, evaluate_model, train
from aspect_fsl.data.folders import read_folder
from aspect_fsl.generator import values
from aspect_fsl.generator.collections import changed, generated
from aspect_fsl.generator.layout import ASPECTS, IMAGES, LINE
from aspect_fsl.model.default import light_model
from aspect_fsl.shapes.attributes import NOVEL_ATTRIBUTES


@pytest.fixture(autouse=True)
def few_held_out(monkeypatch):
    monkeypatch.setattr("aspect_fsl.generator.collections.HELD_COLLECTIONS", 3)


def test_fresh_values_keep_their_margin_from_the_test_values():
    rng = np.random.default_rng(0)

    def least_gap(draw, known):
        drawn = np.array([draw(rng) for _ in range(2000)]).reshape(2000, 1, -1)
        return np.linalg.norm(drawn - np.array(known, float).reshape(len(known), -1), axis=2).min()

    colours = [to_rgb(name) for name in NOVEL_ATTRIBUTES["color"]]
    assert 0.12 < least_gap(values.colour, colours) < 0.14
    assert least_gap(lambda rng: values.shade(rng, np.array([1.0, 0.6, 0])), colours) > 0.12
    assert 0.015 < least_gap(values.thickness, NOVEL_ATTRIBUTES["thickness"]) < 0.02
    assert 10 < least_gap(values.line_angle, [45, 90, 135]) < 11
    stretches = np.log(np.array(NOVEL_ATTRIBUTES["stretch"], float))
    assert least_gap(lambda rng: np.log(values.stretch(rng)), stretches) > np.log(1.04)


def test_pictures_depend_on_their_place_alone_and_splits_share_none():
    small, large = generated("generated", 2), generated("generated", 12)
    assert len(set(large.hashes)) == len(large) == (12 + 6) * IMAGES
    for split in ("train", "test"):
        own, other = small.splits[split][40], large.splits[split][40]
        assert small.read(own, 32).tobytes() == large.read(other, 32).tobytes()
    assert len({large.read(id, 32).tobytes() for id in range(0, len(large), IMAGES)}) == 18


def test_a_task_has_one_right_answer_and_examples_that_vary_in_its_aspect_alone():
    made = generated("generated", 1)
    codes, tasks = made.codes_within.reshape(-1, ASPECTS), made.episodes["test"]
    varies = np.ptp(codes[tasks.examples], axis=1) > 0
    assert tasks.examples.shape[1] == LINE
    assert (varies.sum(axis=1) == 1).all()
    assert (codes[tasks.query] == codes[tasks.candidate(tasks.answer)])[varies].all()
    assert (codes[tasks.query] != codes[tasks.candidate(tasks.negative)])[varies].all()


@pytest.mark.slow
def test_training_on_generated_pictures_gives_a_model_that_can_be_tested_again(tmp_path, command):
    flags = ["--collections", 4, "--max-steps", 2, *QUICK_FLAGS]
    command("train", "generated-rings", "--output-dir", tmp_path, *flags)
    model = AspectCTMModel.from_pretrained(tmp_path)
    assert evaluate_model(tmp_path) == model.config.provenance["results"]
    assert "generator (`generated-rings`)" in (tmp_path / "README.md").read_text()


@pytest.mark.slow
def test_self_supervision_needs_no_table_and_learns_the_folders_aspects(toys, tmp_path):
    options = QUICK | {"collections": 16, "max_steps": 30}
    model = train(toys / "images", output_dir=tmp_path, self_supervised=True, **options)
    assert "with no labels" in (tmp_path / "README.md").read_text()
    report = evaluate_model(model, toys, aspects=["colour", "size", "side"])
    assert report["fsl_accuracy"] > max(
        each["fsl_accuracy"] for each in report["controls"].values()
    )
    # The weight-free term would pass that untrained, so the learned mask is tested alone too.
    model.config.alignment_weight = 0.0
    alone = evaluate_model(model, toys, aspects=["colour", "size", "side"])["fsl_accuracy"]
    assert alone > report["controls"]["context_free"]["fsl_accuracy"]


@pytest.mark.slow
def test_self_supervision_starts_from_the_light_model(random_backbone, toys, tmp_path, monkeypatch):
    monkeypatch.setattr("aspect_fsl.generator.collections.HELD_COLLECTIONS", 2)
    model = train(toys, output_dir=tmp_path, self_supervised=True, collections=2, max_steps=2)
    default = light_model()
    assert model.config.provenance["training"]["learning_rate"] == 2e-4
    torch.testing.assert_close(
        model.head.mlp.state_dict(), default.head.mlp.state_dict(), atol=1e-3, rtol=0
    )
    assert not torch.equal(model.head.mean, default.head.mean)


def test_changed_pictures_come_from_their_own_split(toys):
    catalog, splits = read_folder(toys), {"train": np.arange(4), "test": np.arange(4, 8)}
    other = splits | {"train": np.arange(8, 12)}
    first, second = (changed(catalog, each, 2) for each in (splits, other))
    assert (first.hashes == second.hashes).tolist() == [False] * 64 + [True] * 96
    with pytest.raises(InputError, match="fewer than 2 different images"):
        changed(catalog, {"train": np.array([0, 0])})


def test_flags_that_choose_tasks_are_refused(toys, tmp_path, refusal):
    assert "own tasks" in refusal("train", "generated", "--output-dir", tmp_path, "--label", "a")
    assert "--collections" in refusal("train", toys, "--output-dir", tmp_path, "--collections", 5)
