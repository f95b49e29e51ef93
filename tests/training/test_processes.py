import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from toys import QUICK, toy

from aspect_fsl import AspectCTMModel, Index, build_index, evaluate_model, train
from aspect_fsl.model.backbones import TimmStages

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def weights(folder):
    return load_file(folder / "model.safetensors")


def history(folder, key):
    log = json.loads((folder / "trainer_state.json").read_text())["log_history"]
    return {entry["step"]: entry[key] for entry in log if key in entry}


# Stands in for a download, so that the backbone is fine-tuned as a pretrained one is.
SITE = """
import sys, runpy, torch
from aspect_fsl.model import modeling_aspect_ctm as modeling
start = torch.load(sys.argv.pop(1))
modeling.pretrained_weights = lambda *_: start
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def on_two_ranks(*words):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = f"--multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port {port}"
    subprocess.run(
        [sys.executable, "-m", "accelerate.commands.launch", *launch.split(), *map(str, words)],
        env=os.environ
        | {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
        check=True,
    )


def test_two_ranks_match_one_process(toys, tmp_path, monkeypatch):
    torch.manual_seed(0)
    start = TimmStages("test_resnet", 32, pretrained=False).state_dict()
    torch.save(start, tmp_path / "start.pt")
    (tmp_path / "launch.py").write_text(SITE)
    # One plain step of size 1, so that the change in each weight is its gradient.
    options = {
        **{"backbone": "test_resnet", "image_size": 32, "dropout": 0, "precision": "fp32"},
        **{"optim": "sgd", "learning_rate": 1.0, "backbone_lr_scale": 1.0, "weight_decay": 0},
        **{"lr_scheduler_type": "constant", "max_grad_norm": 0, "max_steps": 1},
        # The gallery term ranks each process's own batch, so it is the one loss that differs.
        "loss": "triangle",
    }
    on_two_ranks(
        *[tmp_path / "launch.py", tmp_path / "start.pt", ROOT / "train.py", toys, "--fine-tune"],
        *["--output_dir", tmp_path / "two", "--per_device_train_batch_size=3"],
        *[f"--{name}={value}" for name, value in options.items()],
    )
    monkeypatch.setattr("aspect_fsl.model.modeling_aspect_ctm.pretrained_weights", lambda *_: start)
    # As many tasks as the two ranks had.
    monkeypatch.setattr("aspect_fsl.training.recipes.base.TRAINING_TASKS", 90_000)
    monkeypatch.setattr("aspect_fsl.training.recipes.base.VALIDATION_TASKS", 6000)
    monkeypatch.setattr("aspect_fsl.evaluation.held_out.TEST_TASKS", 6000)
    one = train(
        toys, output_dir=tmp_path / "one", fine_tune=True, per_device_train_batch_size=6, **options
    )
    two = AspectCTMModel.from_pretrained(tmp_path / "two")

    assert [each.config.provenance["training"]["processes"] for each in (one, two)] == [1, 2]
    assert (two.backbone.net.conv1[0].weight - start["net.conv1.0.weight"]).abs().max() > 1e-2
    torch.testing.assert_close(two.state_dict(), one.state_dict(), atol=2e-3, rtol=2e-3)
    for key in ("loss", "grad_norm", "eval_loss", "eval_fsl_accuracy"):
        assert history(tmp_path / "two", key) == pytest.approx(
            history(tmp_path / "one", key), rel=5e-3
        )
    results = [each.config.provenance["results"] for each in (one, two)]
    assert results[0]["tasks"] == results[1]["tasks"]
    assert results[0]["fsl_accuracy"] == pytest.approx(results[1]["fsl_accuracy"], abs=5e-3)


# Each rank notes how many images its backbone met in each job, and the tasks of each step.
JOBS = """
import json, os, sys, torch, aspect_fsl
from aspect_fsl.model.backbones import TimmStages
from aspect_fsl.training import batches
from aspect_fsl.training.recipes import base
toys, trained, out, options = *sys.argv[1:4], json.loads(sys.argv[4])
os.environ["ASPECT_FSL_CACHE"] = out
met, steps, forward, collate = [], [], TimmStages.forward, batches.TaskBatches.collate
def counting(self, pixels):
    met[-1] += len(pixels) * bool(pixels.std(dim=(2, 3)).sum() > 1e-4)
    return forward(self, pixels)
TimmStages.forward = counting
batches.TaskBatches.collate = lambda *given: steps.append(given[2]) or collate(*given)
base.TRAINING_TASKS = 21
met.append(0)
aspect_fsl.build_index(toys, out + "/index", model=trained)
met.append(0)
report = aspect_fsl.evaluate_model(trained, toys, precision="fp32")
met.append(0)
for name, own in options.items():
    model = aspect_fsl.train(toys, output_dir=f"{out}/{name}", **own)
    torch.save(model.state_dict(), f"{out}/{name}-{os.environ['RANK']}")
json.dump([met, steps, report], open(f"{out}/{os.environ['RANK']}.json", "w"))
"""


def test_two_ranks_share_indexing_evaluation_an_uneven_epoch_and_mining(
    toys, trained, tmp_path, monkeypatch
):
    toys = shutil.copytree(toys, tmp_path / "toys")
    shutil.copy(toy(toys), toys / "images/copy.png")
    plain = QUICK | {"dropout": 0, "precision": "fp32", "optim": "sgd", "eval_strategy": "no"}
    mining = plain | {"label": "colour", "loss": "triplet", "mining": "semi-hard", "max_steps": 2}
    mining |= {"learning_rate": 1.0, "warmup_steps": 0}
    uneven = plain | {"aspects": "colour,size,side", "num_train_epochs": 1}
    options = {"mining": mining, "uneven": uneven | {"per_device_train_batch_size": 2}}
    options["tuned"] = plain | {"label": "colour", "fine_tune": True, "max_steps": 1}
    (tmp_path / "jobs.py").write_text(JOBS)
    on_two_ranks(tmp_path / "jobs.py", toys, trained, tmp_path, json.dumps(options))
    met, steps, reports = zip(
        *(json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)), strict=True
    )

    assert [each[:2] for each in met] == [[90, 18], [90, 18]]
    two, one = Index(tmp_path / "index"), build_index(toys, tmp_path / "one", model=trained)
    found = [
        {hit["file_name"]: hit["distance"] for hit in each.search(toy(toys), top_k=200)}
        for each in (two, one)
    ]
    assert len(two) == 181
    assert found[0] == pytest.approx(found[1], abs=1e-4)
    monkeypatch.setattr("aspect_fsl.evaluation.held_out.TEST_TASKS", 6000)
    alone = evaluate_model(trained, toys, precision="fp32")["fsl_accuracy"]
    assert [each["fsl_accuracy"] for each in reports] == pytest.approx([alone] * 2, abs=1e-3)

    # Seven episodes fill two steps of two ranks; the last batch is made up with a repeat.
    assert [len(each) for each in steps] == [2, 2]
    assert {number for rank in steps for batch in rank for number in batch} == set(range(7))
    ranks = [torch.load(tmp_path / f"uneven-{rank}") for rank in (0, 1)]
    torch.testing.assert_close(*ranks, atol=0, rtol=0)

    train(toys, output_dir=tmp_path / "alone", per_device_train_batch_size=2, **mining)
    mined = [weights(tmp_path / name) for name in ("mining", "alone")]
    torch.testing.assert_close(*mined, atol=1e-4, rtol=1e-3)
    # Each rank encodes a share of the pictures that teach a fine-tuned model its classes.
    for name in ("mining", "tuned"):
        assert AspectCTMModel.from_pretrained(tmp_path / name).predict(toy(toys))["label"] == "red"


def test_two_ranks_train_the_reader_as_one_does_with_twice_the_batch(toys, worded, tmp_path):
    options = {
        "max_steps": 3,
        "warmup_steps": 0,
        "aspects": "colour,size,side",
        "traversal": "spread",
    }
    flags = [f"--{key}={each}" for key, each in options.items()]
    on_two_ranks(
        ROOT / "train.py",
        toys,
        toys,
        "--reader",
        "--model",
        worded,
        "--output_dir",
        tmp_path / "two",
        "--per_device_train_batch_size=2",
        *flags,
    )
    train(
        [toys, toys],
        reader=True,
        model=worded,
        output_dir=tmp_path / "one",
        per_device_train_batch_size=4,
        **options,
    )
    one, two = (AspectCTMModel.from_pretrained(tmp_path / each) for each in ("one", "two"))
    assert two.config.provenance["reader"]["processes"] == 2
    gains = [each.reader_traversal.traversal.gain.item() for each in (one, two)]
    assert gains[0] == pytest.approx(gains[1], abs=1e-3)
    assert gains[0] != 1
