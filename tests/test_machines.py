"""What a CPU under Linux can show of other machines."""

import io
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F
from toys import QUICK, small_model, toy
from transformers import TrainingArguments

from aspect_fsl import AspectCTMModel, Index, InputError, build_index, train
from aspect_fsl.encoding.devices import in_turn
from aspect_fsl.model.backbones import usable_size
from aspect_fsl.model.heads import _quadrants
from aspect_fsl.training.arguments import training_arguments
from aspect_fsl_cli.main import app, run


@pytest.mark.parametrize("side", [1, 2, 3, 7, 14])
def test_quadrants_need_no_adaptive_pooling(side):
    maps = torch.randn(2, 3, side, side + 1)
    torch.testing.assert_close(_quadrants(maps), F.adaptive_avg_pool2d(maps, 2))


def test_threads_take_turns_on_apples_gpu():
    inside = []

    def job(number):
        with in_turn(torch.device("mps")):
            inside.append(number)
            torch.ones(300, 300).matrix_power(4)
            return len(inside), inside.pop()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(20))) == [(1, number) for number in range(20)]


def test_two_gpus_without_a_launcher_train_on_one(tmp_path, monkeypatch):
    monkeypatch.setattr(TrainingArguments, "n_gpu", 2)
    args = training_arguments(False, str(tmp_path), {"per_device_train_batch_size": 4})
    assert (args.n_gpu, args.train_batch_size) == (1, 4)


def test_training_heeds_the_wish_for_a_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.accelerator.is_available", lambda: True)
    monkeypatch.delenv("ACCELERATE_USE_CPU", raising=False)
    assert training_arguments(False, str(tmp_path), {}, "cpu").use_cpu
    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    assert training_arguments(False, str(tmp_path), {}).use_cpu


def test_every_command_that_runs_a_model_takes_a_device(toys, trained, tmp_path, command, refusal):
    path, model = tmp_path / "index", ["--model", trained]
    assert "180 images" in command("index", toys, "--output", path, *model, "--device", "cpu")
    for words in (
        ["index", toys, "--output", path],
        ["search", path, toy(toys)],
        ["match", toy(toys), toy(toys), *model],
        ["classify", toy(toys), "--support", toys, *model],
        ["evaluate", trained],
        ["train", toys, "--output-dir", tmp_path / "run"],
    ):
        assert "no --device cuda:9; choose from cpu" in refusal(*words, "--device", "cuda:9")


def test_an_index_on_windows_spans_drives_and_outlasts_a_mapped_file(toys, tmp_path, monkeypatch):
    def refuse(error):
        def call(*_, **__):
            raise error

        return call

    monkeypatch.setattr("os.path.relpath", refuse(ValueError("path is on mount 'D:'")))
    build_index(toys, tmp_path, model=small_model())
    unlink = Path.unlink
    with monkeypatch.context() as patch:
        patch.setattr(
            Path,
            "unlink",
            lambda path, **more: (refuse(PermissionError()) if path.suffix == ".bin" else unlink)(
                path, **more
            ),
        )
        build_index(toys, tmp_path, model=small_model(views=2), overwrite=True)
    assert Index(tmp_path).folder == toys
    build_index(toys, tmp_path)
    assert len(list(tmp_path.glob("embeddings-*.bin"))) == 1


def test_a_cp1252_console_gets_escapes(toys, trained, tmp_path, monkeypatch):
    file = shutil.copy(toy(toys), tmp_path / "猫é.png")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert run(app, ["match", toy(toys), str(file), "--model", str(trained)]) == 0
    assert b"\\u732b\xe9.png" in sys.stdout.buffer.getvalue()


def test_only_the_first_process_prints(trained, command, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ, RANK="1", LOCAL_RANK="1"))
    assert command("cache") == ""
    os.environ["RANK"] = "0"
    assert command("cache")


def test_a_card_comes_from_the_revision_that_was_loaded(hub, trained, tmp_path):
    model = AspectCTMModel.from_pretrained(trained)
    for revision in ("main", "second"):
        model.push_to_hub("user/branches", revision=revision)
    hub.repos["model", "user/branches"]["branches"]["second"]["README.md"] = b"the second"
    loaded = AspectCTMModel.from_pretrained("user/branches", revision="second", token=hub.TOKEN)
    assert loaded.hub_files(str(tmp_path))["README.md"] == b"the second"


def test_a_backbone_that_refuses_the_default_size_gets_its_own(toys, tmp_path):
    assert usable_size("test_vit", 112, insist=False) == 112
    assert usable_size("botnet26t_256", 112, insist=False) == 256
    with pytest.raises(InputError, match="does not run at 112 px; pass --image-size 256"):
        train(
            toys,
            output_dir=tmp_path,
            **QUICK | {"backbone": "botnet26t_256", "image_size": 112},
        )


def test_whoever_may_read_a_runs_or_an_indexs_other_files_may_read_its_weights(
    trained, toys, tmp_path
):
    build_index(toys, tmp_path / "index", model=trained)
    (tmp_path / "usual").touch()
    files = [trained / "model.safetensors", *(tmp_path / "index").rglob("*.*")]
    modes = {each.name: each.stat().st_mode for each in files if not each.name.startswith(".")}
    assert modes == dict.fromkeys(modes, (tmp_path / "usual").stat().st_mode)
