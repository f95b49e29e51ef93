"""Long jobs that are killed, interrupted, or run out of disk."""

import random
import shutil
import signal

import pytest
import torch
from faults import CONTEXT, job
from safetensors.torch import load_file
from toys import QUICK_FLAGS, toy

from aspect_fsl import AspectCTMModel, Index, build_index
from aspect_fsl.shapes.dataset import stored_files

pytestmark = pytest.mark.slow


@pytest.fixture
def start(tmp_path):
    """Gives a job's exit status. It works in `tmp_path`."""

    def call(*words, stop=None, size_limit=None):
        arguments = (list(map(str, words)), tmp_path, str(tmp_path / "cache"), stop, size_limit)
        process = CONTEXT.Process(target=job, args=arguments)
        process.start()
        process.join()
        return process.exitcode

    return call


def moments(folder, count):
    """Some of the changes that the last job made: at random, and among its last, where it saves."""
    last, rng = int((folder / "changes").read_text()), random.Random(0)
    return [*rng.sample(range(1, last // 2), 1), *rng.sample(range(last // 2, last - 1), count - 1)]


def last_line(folder):
    text = (folder / "stderr").read_text()
    assert "Traceback" not in text, text
    return text.splitlines()[-1]


def training(toys, output, *more):
    flags = ["--max-steps", 9, "--eval-steps", 3, "--aspects", "colour,size", *QUICK_FLAGS]
    return ["train", toys, "--output-dir", output, *flags, *more]


def same_weights(first, second):
    first, second = (load_file(each / "model.safetensors") for each in (first, second))
    return all(torch.equal(first[name], second[name]) for name in first)


def test_killed_training_resumes_to_the_weights_of_an_unbroken_run(start, toys, tmp_path):
    assert start(*training(toys, "whole")) == 0
    for moment in moments(tmp_path, 4):
        shutil.rmtree(tmp_path / "cache")
        folder = tmp_path / str(moment)
        assert start(*training(toys, folder), stop=(signal.SIGKILL, moment)) == -signal.SIGKILL
        if not (folder / "config.json").exists():
            assert start(*training(toys, folder, "--resume")) == 0, last_line(tmp_path)
        assert same_weights(folder, tmp_path / "whole")


def test_ctrl_c_and_a_full_disk_end_training_in_a_line_and_spare_the_old_model(
    start, toys, trained, tmp_path
):
    folder = shutil.copytree(trained, tmp_path / "run")
    words = training(toys, folder, "--overwrite")
    assert start(*words, size_limit=10_000) == 1
    assert "make room" in last_line(tmp_path)
    assert start(*words, stop=(signal.SIGINT, 60)) == 130
    assert last_line(tmp_path) == "interrupted"
    # The first is too little for the weights, and the second for the optimiser's state.
    size = (folder / "model.safetensors").stat().st_size
    for limit in (size - 10_000, size + 10_000):
        assert start(*words, size_limit=limit) == 1
        assert "make room" in last_line(tmp_path)
    assert same_weights(folder, trained)
    assert start(*words, "--resume") == 0
    assert AspectCTMModel.from_pretrained(folder).config.provenance["training"]["steps"] == 9


def test_an_index_is_the_old_or_the_new_after_any_fault(start, toys, trained, tmp_path):
    gallery, path = tmp_path / "gallery", tmp_path / "index"
    shutil.copytree(toys / "images", gallery, ignore=shutil.ignore_patterns("*-1.png"))
    old = build_index(gallery, tmp_path / "old", model=trained).search(toy(toys))
    shutil.copytree(toys / "images", gallery, dirs_exist_ok=True)
    shutil.copytree(tmp_path / "old", path)
    words = ["index", gallery, "--output", path]
    assert start(*words) == 0
    new = Index(path).search(toy(toys))
    kills = [{"stop": (signal.SIGKILL, moment)} for moment in moments(tmp_path, 5)]
    for fault in [*kills, {"size_limit": 2000}, {"size_limit": 20_000}]:
        shutil.rmtree(path)
        shutil.copytree(tmp_path / "old", path)
        assert start(*words, **fault) != 0
        assert "stop" in fault or "make room" in last_line(tmp_path)
        names = [[hit["file_name"] for hit in hits] for hits in (old, new)]
        assert [hit["file_name"] for hit in Index(path).search(toy(toys))] in names
        assert len(build_index(gallery, path)) == 180
    # Copies need no encoding, so the disk fills only as the list of files is written.
    for number in range(400):
        shutil.copy(toy(toys), gallery / f"{random.Random(number).randbytes(60).hex()}.png")
    assert start(*words, size_limit=20_000) != 0
    assert "make room" in last_line(tmp_path)
    assert len(Index(path)) == 180
    assert len(build_index(gallery, path)) == 580


def test_a_data_set_is_the_old_or_the_new_after_any_fault(start, tmp_path):
    folder = tmp_path / "shapes"
    assert start("dataset", folder) == 0
    assert start("dataset", folder, "--seed", 1) == 0
    kills = [{"stop": (signal.SIGKILL, moment)} for moment in moments(tmp_path, 4)]
    for fault in [*kills, {"size_limit": 2000}]:
        assert start("dataset", folder, **fault) != 0
        assert "stop" in fault or "make room" in last_line(tmp_path)
        files = [file for splits in stored_files(folder).values() for file in splits.values()]
        assert len(files) == 11
        assert all((folder / file).is_file() for file in files)
    assert start("dataset", folder) == 0
    assert not list(tmp_path.glob(".shapes-*/*"))
    assert len(list(folder.rglob("*.parquet"))) == 11
