"""A run names the published weights that it leaves as they are, and does not store them."""

import shutil
from pathlib import Path

import pytest
import timm
import torch
from huggingface_hub import ModelCard, constants, hf_hub_download
from safetensors.torch import load_file, save
from towers import write_tower
from toys import small_model
from transformers import TrainerCallback

from aspect_fsl import AspectCTMModel, train
from aspect_fsl.model.backbones import pretrained_weights, repository_of
from aspect_fsl.model.towers import describe, tower_weights
from aspect_fsl.model.uploading import upload

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Training did not beat")]
BACKBONE, TOWER = repository_of("test_resnet"), "maker/tower"
SHORT = {"aspects": "colour,size", "max_steps": 4, "eval_steps": 2, "disable_tqdm": True}


@pytest.fixture
def joined(hub, tmp_path):
    """The folder of a whole model that is built as the default one is, from two published backbones."""
    torch.manual_seed(0)
    upload({"model.safetensors": save(timm.create_model("test_resnet").state_dict())}, BACKBONE)
    upload({e.name: e for e in Path(write_tower(tmp_path / "tower")).iterdir()}, TOWER)
    tower = describe(TOWER)
    model = small_model(tower=tower, reader_traversal="evidence", squeezed=True, backbone_size=32)
    model.backbone.load_state_dict(pretrained_weights("test_resnet", 32))
    model.tower.load_state_dict(tower_weights(tower))
    model.save_pretrained(tmp_path / "start")
    yield tmp_path / "start"
    for name in (BACKBONE, TOWER):
        shutil.rmtree(Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}"))


def stored(folder):
    parts = {key.partition(".")[0] for key in load_file(folder / "model.safetensors")}
    return parts & {"backbone", "tower"}


def assert_names_both(card):
    assert card.data.base_model == [TOWER, BACKBONE]
    for name in (TOWER, BACKBONE):
        revision = Path(hf_hub_download(name, "model.safetensors")).parent.name
        assert f"- {name} at revision `{revision}`".replace("_", "\\_") in card.text


def test_frozen_weights_are_in_no_checkpoint_and_no_push(joined, hub, toys, tmp_path):
    run = tmp_path / "run"
    model = train(toys, output_dir=run, model=joined, push_to_hub=True, **SHORT)
    for folder in (run, run / "checkpoint-2", run / "checkpoint-4"):
        assert stored(folder) == set()
    assert any(each.startswith("Training in progress") for each in hub.commits)
    files = hub.files("user/run")
    assert files["model.safetensors"] == (run / "model.safetensors").read_bytes()
    assert_names_both(ModelCard(files["README.md"].decode()))
    torch.testing.assert_close(AspectCTMModel.from_pretrained(run).state_dict(), model.state_dict())


@pytest.mark.parametrize("as_before", [False, True])
def test_a_run_resumes_from_a_small_checkpoint_or_an_earlier_releases(
    joined, toys, tmp_path, as_before
):
    train(toys, output_dir=tmp_path / "whole", model=joined, **SHORT)
    begun = shutil.copytree(tmp_path / "whole/checkpoint-2", tmp_path / "cut/checkpoint-2")
    if as_before:
        model = AspectCTMModel.from_pretrained(begun)
        del model.config.provenance["revisions"]
        model.save_pretrained(begun, with_backbones=True)
        assert stored(begun) == {"backbone", "tower"}
    train(toys, output_dir=tmp_path / "cut", model=joined, resume=True, **SHORT)
    for name in ("model.safetensors", "checkpoint-4/model.safetensors"):
        torch.testing.assert_close(
            *(load_file(tmp_path / each / name) for each in ("whole", "cut"))
        )


def test_a_fine_tuned_backbone_is_stored_and_its_origin_named(joined, toys, tmp_path):
    train(toys, output_dir=tmp_path / "tuned", model=joined, fine_tune=True, **SHORT)
    train(toys, output_dir=tmp_path / "further", model=tmp_path / "tuned", **SHORT)
    for run in (tmp_path / "tuned", tmp_path / "further"):
        assert stored(run) == {"backbone"}
        assert_names_both(ModelCard.load(run / "README.md"))


def test_a_best_checkpoint_from_before_the_backbone_changed_restores_it(joined, toys, tmp_path):
    class EverWorse(TrainerCallback):
        def on_evaluate(self, args, state, control, metrics, **_):
            metrics["eval_fsl_accuracy"] = 1 / state.global_step

    # The first step of the warm-up changes nothing.
    options = SHORT | {"eval_steps": 1, "fine_tune": True, "callbacks": [EverWorse()]}
    model = train(toys, output_dir=tmp_path / "run", model=joined, **options)
    assert stored(tmp_path / "run/checkpoint-1") == set()
    assert stored(tmp_path / "run/checkpoint-4") == {"backbone"}
    torch.testing.assert_close(model.backbone.state_dict(), pretrained_weights("test_resnet", 32))


def test_a_run_of_the_reader_is_as_small(joined, toys, tmp_path):
    options = {"max_steps": 1, "aspects": "colour", "disable_tqdm": True}
    with pytest.warns(UserWarning, match="one collection"):
        train([toys], reader=True, output_dir=tmp_path / "run", model=joined, **options)
    assert stored(tmp_path / "run") == set()
    assert_names_both(ModelCard.load(tmp_path / "run/README.md"))
