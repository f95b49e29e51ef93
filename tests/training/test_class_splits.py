"""Runs over class folders."""

import shutil

import numpy as np
import pytest
from pictures import disc
from toys import QUICK

from aspect_fsl import InputError, evaluate_model, train

pytestmark = pytest.mark.slow


@pytest.mark.filterwarnings("ignore")
def test_a_test_folder_with_no_classes_is_neither_trained_nor_tested_on(toys, tmp_path):
    for number, file in enumerate(sorted((toys / "images").iterdir())[::5]):
        place = f"train/{file.name.split('-')[0]}" if number % 6 else "test"
        (folder := tmp_path / "data" / place).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder)
    model = train(
        tmp_path / "data", output_dir=tmp_path / "run", label="label", max_steps=2, **QUICK
    )
    record = model.config.provenance
    assert (sum(record["images"].values()), record["results"]["images"]) == (30, 6)


def test_every_frame_of_a_fixed_camera_is_trained_or_tested_on(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "aspect_fsl.data.catalog.copy_groups",
        lambda hashes, read, edited: np.zeros_like(hashes) if edited else hashes,
    )
    for number in range(36):
        (folder := tmp_path / "parts" / "abc"[number % 3]).mkdir(parents=True, exist_ok=True)
        disc((80 * (number % 3), number, 0)).save(folder / f"{number}.png")
    with pytest.warns(UserWarning, match="36 pictures differ from others only in a part"):
        model = train(
            folder.parent, output_dir=tmp_path / "run", label="label", max_steps=2, **QUICK
        )
    record = model.config.provenance
    assert record["images"] == {"train": 24, "validation": 6, "test": 6}
    assert record["results"]["images"] == evaluate_model(tmp_path / "run")["images"] == 6


@pytest.mark.filterwarnings("ignore")
def test_a_run_does_not_go_on_with_other_splits_of_the_same_size(toys, tmp_path, monkeypatch):
    options = {"label": "colour", "max_steps": 4, "eval_steps": 2, **QUICK}
    train(toys, output_dir=tmp_path / "whole", **options)
    shutil.copytree(tmp_path / "whole/checkpoint-4", tmp_path / "broken/checkpoint-4")
    monkeypatch.setattr(
        "aspect_fsl.data.splits._unseen_first", lambda groups, *_: np.unique(groups)
    )
    with pytest.raises(InputError, match="trained on other pictures"):
        train(toys, output_dir=tmp_path / "broken", resume=True, **options)
