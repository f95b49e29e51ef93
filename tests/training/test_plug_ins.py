"""What a researcher plugs in: a traversal, a loss, callbacks and a model."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import mean, stdev

import numpy as np
import pytest
import torch
from pytorch_metric_learning.losses import ProxyAnchorLoss
from toys import QUICK, QUICK_FLAGS, pixels, small_model, write_toys
from transformers import TrainerCallback

from aspect_fsl import (
    AspectCTMModel,
    InputError,
    Traversal,
    evaluate_model,
    register_traversal,
    train,
)
from aspect_fsl.model.traversals import TRAVERSALS, SpreadTraversal

pytestmark = pytest.mark.slow
SHORT = QUICK | {"max_steps": 4, "eval_steps": 2}
TABLE = SHORT | {"aspects": "colour,size"}


class Range(Traversal):
    def __init__(self, config, channels):
        super().__init__(config, channels)
        self.gain = torch.nn.Parameter(torch.ones(channels, 1, 1))

    def forward(self, examples, present):
        members = examples.mean(dim=2)
        members = torch.where(present[..., None, None, None], members, members[:, :1])
        return self.gain * (members.amax(dim=1) - members.amin(dim=1))


class Doubled(SpreadTraversal):
    def forward(self, examples, present):
        return 2 * super().forward(examples, present)


@pytest.fixture(autouse=True)
def registered():
    register_traversal("range")(Range)
    register_traversal("doubled")(Doubled)
    yield
    for name in ("range", "doubled"):
        TRAVERSALS.pop(name, None)


def entropy(distances, answer):
    assert distances.isfinite().all()
    assert answer.shape == distances.shape[:1]
    return torch.nn.functional.cross_entropy(-distances, answer)


@pytest.mark.parametrize("name", [*TRAVERSALS, "range", "doubled"])
def test_every_traversal_keeps_the_contract(name, tmp_path):
    model = small_model(traversal=name, num_members=4)
    embeddings = model.embed(pixels(9))
    examples = torch.tensor([[1, 2, 3, 4], [5, 6, 7, 8]])
    parts = model.parts(embeddings)

    def distances(ids):
        everything = torch.arange(9).expand(len(ids), -1)
        return model.read(embeddings, ids).distances(
            parts.take(everything[:, :1]), parts.take(everything)
        )

    found = distances(examples)
    assert found[:, 0].tolist() == [0, 0]
    assert (found[:, 1:] > 0).all()
    assert not torch.equal(found[0], found[1])
    torch.testing.assert_close(distances(examples[1:]), found[1:])
    if not model.config.fixed_members:
        torch.testing.assert_close(
            distances(torch.nn.functional.pad(examples, (0, 2), value=-1)), found
        )
    found.sum().backward()
    assert all(each.grad.isfinite().all() for each in model.traversal.parameters())
    model.save_pretrained(tmp_path)
    loaded = AspectCTMModel.from_pretrained(tmp_path)
    assert type(loaded.traversal) is TRAVERSALS[name]
    task = pixels(1), pixels(1, 4)
    torch.testing.assert_close(loaded(*task).distances, model(*task).distances)


def test_a_plugged_in_model_trains_resumes_evaluates_and_is_named(toys, tmp_path):
    options = TABLE | {"traversal": "range", "loss": entropy, "weight_free": False}
    whole = train(toys, output_dir=tmp_path / "whole", **options)
    assert (whole.traversal.gain != 1).any()
    assert whole.config.alignment_weight == 0
    card = (tmp_path / "whole/README.md").read_text()
    assert "| traversal | range, from " in card
    assert "| loss | entropy |" in card
    assert evaluate_model(tmp_path / "whole")["fsl_accuracy"] == pytest.approx(
        whole.config.provenance["results"]["fsl_accuracy"]
    )
    shutil.copytree(tmp_path / "whole/checkpoint-2", tmp_path / "cut/checkpoint-2")
    resumed = train(toys, output_dir=tmp_path / "cut", resume=True, **options)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())


def test_loading_without_the_plug_in_says_what_to_import(tmp_path, refusal):
    small_model(traversal="range").save_pretrained(tmp_path)
    del TRAVERSALS["range"]
    with pytest.raises(InputError, match=f"import {__name__}"):
        AspectCTMModel.from_pretrained(tmp_path)
    assert f"--import {__name__}" in refusal("evaluate", tmp_path)
    assert "importing nowhere failed" in refusal("--import", "nowhere", "evaluate", tmp_path)


@pytest.mark.parametrize("launcher", [[], ["-m", "accelerate.commands.launch", "--cpu"]])
def test_the_training_script_imports_a_plug_in(toys, tmp_path, launcher):
    (tmp_path / "mine.py").write_text(
        "import aspect_fsl\nfrom aspect_fsl.model.traversals import SpreadTraversal\n"
        "@aspect_fsl.register_traversal('mine')\nclass Mine(SpreadTraversal): ...\n"
    )
    script = Path(__file__).parents[2] / "train.py"
    flags = ["--traversal", "mine", "--label", "side", "--output_dir", "run", "--max_steps", "1"]
    words = [*launcher, script, "--import", "mine", toys, *flags, *QUICK_FLAGS]
    subprocess.run([sys.executable, *words], cwd=tmp_path, check=True)
    assert json.loads((tmp_path / "run/config.json").read_text())["traversal_module"] == "mine"


def test_a_name_of_ours_cannot_be_taken():
    with pytest.raises(InputError, match="another name"):
        register_traversal("spread")(Range)


@pytest.mark.parametrize("kind", ["label", "answers", "self_supervised"])
def test_a_loss_of_distances_serves_every_recipe(toys, tmp_path, kind):
    names, calls = sorted(f"images/{each.name}" for each in toys.glob("images/*")), []
    with open(tmp_path / "a.csv", "w", newline="") as file:
        rows = np.random.default_rng(0).permutation(names).reshape(-1, 3)
        csv.writer(file).writerows([["query", "chosen", "rejected"], *rows])
    options = {
        "label": {"label": "colour"},
        "answers": {"answers": tmp_path / "a.csv"},
        "self_supervised": {"self_supervised": True, "collections": 2},
    }[kind]

    def counted(distances, answer):
        calls.append(distances.requires_grad)
        return entropy(distances, answer)

    train(toys, output_dir=tmp_path / "run", loss=counted, **SHORT | options)
    assert sum(calls) == 4


def test_a_loss_of_embeddings_has_its_own_weights_trained(toys, tmp_path):
    loss = ProxyAnchorLoss(3, 128)
    before = loss.proxies.detach().clone()
    model = train(toys, output_dir=tmp_path, label="colour", loss=loss, **SHORT)
    assert not torch.equal(loss.proxies, before)
    assert model.config.provenance["training"]["loss"] == "ProxyAnchorLoss"
    with pytest.raises(InputError, match="needs label="):
        train(toys, output_dir=tmp_path / "other", loss=loss, **TABLE)
    with pytest.raises(InputError, match="scalar"):
        train(toys, output_dir=tmp_path / "other", loss=lambda distances, _: distances, **TABLE)


@pytest.mark.slow
def test_a_given_model_is_trained_in_place_and_callbacks_see_it(toys, tmp_path):
    class Watch(TrainerCallback):
        def on_step_end(self, args, state, control, model, **_):
            seen.append(model)

    seen, model = [], small_model(embedding_dim=8)
    before = model.head.mlp[-1].weight.detach().clone()
    assert train(toys, output_dir=tmp_path, model=model, callbacks=[Watch()], **TABLE) is model
    assert seen == [model] * 4
    assert not torch.equal(model.head.mlp[-1].weight, before)
    more = write_toys(tmp_path / "more", sessions=6)
    again = train(more, output_dir=tmp_path / "again", model=tmp_path, seed=1, **TABLE)
    assert set(model.seen_images.tolist()) < set(again.seen_images.tolist())
    with pytest.raises(InputError, match="its own traversal"):
        train(toys, output_dir=tmp_path / "other", model=model, traversal="ctm")


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [TABLE, TABLE | {"holdout": "session"}, SHORT | {"label": "size"}]
)
def test_training_on_with_another_seed_keeps_the_test_images(toys, tmp_path, options):
    first = train(toys, output_dir=tmp_path / "first", **options)
    again = train(toys, output_dir=tmp_path / "again", model=tmp_path / "first", seed=1, **options)
    assert len(first.seen_images) == 180 - 36
    assert torch.equal(again.seen_images, first.seen_images)


@pytest.mark.slow
def test_several_seeds_give_mean_and_deviation(toys, tmp_path):
    found = train(toys, output_dir=tmp_path, seeds=2, **TABLE).config.provenance["results"]
    second = json.loads((tmp_path / "seed-1/config.json").read_text())["provenance"]
    each = [found["fsl_accuracy"], second["results"]["fsl_accuracy"]]
    assert second["seed"] == 1
    assert found["seeds"]["fsl_accuracy"] == {
        "mean": mean(each),
        "deviation": stdev(each),
        "each": each,
    }
    assert "over the seeds 0, 1" in (tmp_path / "README.md").read_text()


def test_a_number_of_epochs_keeps_the_rest_of_the_recipes_schedule(
    toys, random_backbone, tmp_path, monkeypatch
):
    monkeypatch.setattr("aspect_fsl.generator.collections.HELD_COLLECTIONS", 2)
    model = train(
        toys, output_dir=tmp_path, self_supervised=True, collections=2, num_train_epochs=2
    )
    training = model.config.provenance["training"]
    assert (training["learning_rate"], training["steps"]) == (2e-4, 2)


def test_a_misspelt_setting_is_refused():
    with pytest.raises(InputError, match="did you mean image_size"):
        AspectCTMModel.from_backbone("test_resnet", pretrained=False, imagesize=32)
