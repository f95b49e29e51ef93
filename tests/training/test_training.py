import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from toys import QUICK, write_toys
from transformers import TrainerCallback
from transformers.integrations.integration_utils import INTEGRATION_TO_CALLBACK

from aspect_fsl import AspectCTMModel, InputError, train
from aspect_fsl.model.backbones import TimmStages
from aspect_fsl.training import demo
from aspect_fsl.training.output import checkpoints

ROOT = Path(__file__).parents[2]


def weights(folder):
    return load_file(folder / "model.safetensors")


def history(folder, key):
    log = json.loads((folder / "trainer_state.json").read_text())["log_history"]
    return {entry["step"]: entry[key] for entry in log if key in entry}


def test_the_best_checkpoint_is_the_one_kept(trained):
    scores = history(trained, "eval_fsl_accuracy")
    best, final = weights(trained / f"checkpoint-{max(scores, key=scores.get)}"), weights(trained)
    assert all(torch.equal(best[name], final[name]) for name in final if name != "aspect_masks")


def test_training_stops_early_and_reports_to_a_logger(toys, tmp_path):
    logged = []

    class Logger(TrainerCallback):
        def on_log(self, args, state, control, logs, **_):
            logged.extend(logs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(INTEGRATION_TO_CALLBACK, "recorder", Logger)
        options = {"learning_rate": 0, "max_steps": 100, "eval_steps": 2, "patience": 2}
        model = train(toys, output_dir=tmp_path, report_to="recorder", **QUICK, **options)
    assert model.config.provenance["training"]["steps"] == 6
    assert {"loss", "eval_fsl_accuracy"} <= set(logged)


@pytest.mark.slow
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(toys, tmp_path):
    options = QUICK | {"max_steps": 12, "eval_steps": 4, "save_total_limit": 5}
    train(toys, output_dir=tmp_path / "whole", **options)
    broken = tmp_path / "broken"
    for name in ("checkpoint-4", "checkpoint-8"):
        shutil.copytree(tmp_path / "whole" / name, broken / name)
    (broken / "checkpoint-8/trainer_state.json").write_text('{"cut')
    with pytest.raises(InputError, match="--resume"):
        train(toys, output_dir=broken, **options)
    with pytest.raises(InputError, match="seed 0, not 1"):
        train(toys, output_dir=broken, resume=True, seed=1, **options)
    train(toys, output_dir=broken, resume=True, **options)
    whole, resumed = weights(tmp_path / "whole/checkpoint-12"), weights(broken / "checkpoint-12")
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)


def test_a_demo_goes_on_with_the_settings_that_it_began_with(trained, tmp_path, monkeypatch):
    def stop(data, max_steps="default", **_):
        raise StopIteration(max_steps)

    monkeypatch.setattr(demo, "train", stop)
    shutil.copytree(checkpoints(trained)[-1], tmp_path / "checkpoint-1")
    for options, steps in [
        ({"image_size": 32, "dropout": 0.2}, "750"),
        ({"overwrite": True}, "750"),
        ({}, "default"),
    ]:
        with pytest.raises(StopIteration, match=steps):
            demo.run_demo(tmp_path, **options)


def test_a_finished_run_is_replaced_only_on_request(trained, toys, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    with pytest.raises(InputError, match=r"finished run.*--overwrite"):
        train(toys, output_dir=folder, **QUICK)
    with pytest.raises(InputError, match="no column"):
        train(toys, output_dir=folder, overwrite=True, aspects="colour,smell", **QUICK)
    assert (folder / "model.safetensors").read_bytes() == (
        trained / "model.safetensors"
    ).read_bytes()
    train(toys, output_dir=folder, overwrite=True, max_steps=1, **QUICK)
    assert AspectCTMModel.from_pretrained(folder).config.provenance["training"]["steps"] == 1


def test_fine_tuning_encodes_each_distinct_image_once_a_step(toys, tmp_path, monkeypatch):
    batches, forward = [], TimmStages.forward

    def spy(self, pixels):
        if torch.is_grad_enabled():
            batches.append(pixels.flatten(1))
        return forward(self, pixels)

    monkeypatch.setattr(TimmStages, "forward", spy)
    train(toys, output_dir=tmp_path, fine_tune=True, max_steps=2, **QUICK)
    assert len(batches) == 2
    assert all(len(batch.unique(dim=0)) == len(batch) for batch in batches)


def test_ctm_trains_on_a_table_with_four_examples(toys, tmp_path):
    model = train(toys, output_dir=tmp_path, traversal="ctm", loss="triplet", max_steps=1, **QUICK)
    assert (model.config.traversal, model.config.num_members) == ("ctm", 4)


def test_a_tiny_table_with_two_aspects_trains(tmp_path):
    folder = write_toys(tmp_path / "toys", sessions=1, shots=2)
    model = train(folder, output_dir=tmp_path / "run", aspects="side,colour", max_steps=60, **QUICK)
    assert model.config.provenance["results"]["fsl_accuracy"] > 0.7
