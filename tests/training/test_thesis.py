import importlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from toys import QUICK, pixels

from aspect_fsl import train
from aspect_fsl.shapes.dataset import read_shapes
from aspect_fsl.training.trainer import AspectTrainer


@pytest.mark.parametrize("backbone", ["cnn4", pytest.param("vgg16", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_the_preset_follows_section_6_5(toys, tmp_path, monkeypatch, backbone):
    trainers, original = [], AspectTrainer.train
    monkeypatch.setattr(
        AspectTrainer, "train", lambda self, **more: (trainers.append(self), original(self, **more))
    )
    model = train(
        toys, output_dir=tmp_path, preset="thesis", max_steps=1, **QUICK | {"backbone": backbone}
    )
    optimizer, scheduler = trainers[0].optimizer.optimizer, trainers[0].lr_scheduler
    assert type(optimizer) is torch.optim.Adam
    assert {group["lr"] for group in optimizer.param_groups} == {1e-4}
    assert max(group["weight_decay"] for group in optimizer.param_groups) == 1e-5
    assert isinstance(scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau)
    normalised = model.image_processor()(sorted((toys / "images").iterdir()))["pixel_values"]
    assert (normalised.mean(), normalised.std()) == pytest.approx((0, 1), abs=0.1)
    torch.testing.assert_close(model(pixels(1), pixels(1, 4)).points.norm(dim=2), torch.ones(1, 5))


def test_the_experiments_write_tables_and_figures_and_go_on_after_a_stop(
    shapes, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    thesis = importlib.import_module("thesis")
    catalog = read_shapes(shapes)
    catalog = replace(
        catalog,
        episodes={name: each.episodes(np.arange(30)) for name, each in catalog.episodes.items()},
    )
    rows = thesis.thesis_rows("cpu")
    names = ["Baseline", "deepset, defaults", "spread, defaults"]
    rows = {name: rows[name] | QUICK | {"max_steps": 1, "image_size": 16} for name in names} | {
        "Tuplet loss + VGG": rows["Tuplet loss + VGG"]
    }
    first = thesis.run(rows, catalog, tmp_path)
    assert first["Tuplet loss + VGG"] is None
    assert "| Tuplet loss + VGG | 19.73 | not measured |" in (tmp_path / "tables.md").read_text()
    assert {path.name for path in tmp_path.glob("*.png")} == {
        f"figure-{each}.png" for each in (4.2, 7.1, 7.2)
    }
    monkeypatch.setattr("aspect_fsl.train", None)
    assert thesis.run(rows, catalog, tmp_path) == first
