import numpy as np
import pytest
import torch
from toys import small_model, write_toys

from aspect_fsl import evaluate_model
from aspect_fsl.data.classes import Classes
from aspect_fsl.evaluation.few_shot import episode_scores
from aspect_fsl.evaluation.intervals import picture_interval
from aspect_fsl.model.wilson import wilson_interval


def few_shot(rng, pictures, shots, episodes):
    """A test on new pictures of three classes that overlap."""
    points = np.eye(3).repeat(pictures, axis=0) + 0.45 * rng.normal(size=(3 * pictures, 3))
    classes = Classes(list("abc"), np.arange(len(points)), np.full(3, pictures))
    drawn = classes.episodes(episodes, 3, min(pictures, shots + 5), rng)
    return episode_scores(torch.tensor(points).float(), drawn, shots, "prototypes")


@pytest.mark.parametrize(("pictures", "shots"), [(2, 1), (6, 5), (30, 1)])
def test_the_interval_holds_the_accuracy_on_other_pictures(pictures, shots):
    rng = np.random.default_rng(0)
    truth = few_shot(rng, 10_000, shots, 5000)["fsl_accuracy"]
    tests = [few_shot(rng, pictures, shots, 200) for _ in range(100)]
    low, high = np.transpose([each["fsl_interval"] for each in tests])
    assert ((low <= truth) & (truth <= high)).mean() >= 0.9
    assert (high - low).mean() < 1.5 * 3.92 * np.std([each["fsl_accuracy"] for each in tests])


def test_ten_pictures_promise_little_however_often_they_are_asked():
    pictures = np.random.default_rng(0).integers(10, size=(5000, 3))
    low, high = picture_interval(np.ones((5000, 1), dtype=bool), pictures)
    assert (low < 0.7, high) == (True, 1)


def test_trials_with_no_picture_in_common_get_wilsons_interval():
    right, pictures = np.arange(100)[:, None] < 50, np.arange(300).reshape(100, 3)
    assert wilson_interval(0.5, 100) == pytest.approx([0.4038, 0.5962], abs=1e-4)
    assert picture_interval(right, pictures) == pytest.approx(wilson_interval(0.5, 100), abs=1e-3)


def test_more_tasks_on_the_same_pictures_do_not_narrow_a_report(tmp_path, monkeypatch):
    monkeypatch.setattr("aspect_fsl.evaluation.held_out.TEST_TASKS", 3000)
    toys = write_toys(tmp_path / "toys", sessions=1, shots=1)
    report = evaluate_model(small_model(), toys, aspects=["colour", "size", "side"])
    assert report["images"] == 18
    for scores in (report, report["controls"]["untrained"]):
        assert all(np.ptp(scores[f"{name}_interval"]) > 0.25 for name in ("fsl", "flip"))
