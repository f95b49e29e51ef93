"""Nothing in a folder goes missing in silence, and nothing in it is written over."""

import os
import shutil
import sys

import datasets
import numpy as np
import pandas as pd
import pytest
from pictures import disc
from PIL import Image
from toys import QUICK, small_model, toy

from aspect_fsl import InputError, build_index, evaluate_model, train
from aspect_fsl.data.listing import list_folder
from aspect_fsl.data.splits import split_images
from aspect_fsl.sources import open_catalog
from aspect_fsl.training.output import checkpoints, resume_point


def put(folder, *names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        disc((20 * number, 0, 0)).save(folder / name, "PNG")
    return folder


def test_links_are_followed_once_and_the_rest_is_counted(tmp_path):
    folder = put(tmp_path / "a", "z/1.png", "z/@eaDir/1.png/THUMB.jpg", "x.svg", "y.SVG", "r.CR2")
    put(tmp_path, "drive/2.png", "beside.png")
    links = {"b": "z", "drive": "../drive", "z/loop": "..", "up": "..", "usb": "../unmounted"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    expected = r"2 \.svg, 1 \.cr2, 1 linked to nothing \(usb\), 1 hidden .*@eaDir\), 3 linked twice"
    with pytest.warns(UserWarning, match=expected):
        assert open_catalog(folder).file_names == ["drive/2.png", "z/1.png"]
    (folder / "metadata.csv").write_text("file_name,kind\ndrive/2.png,x\n")
    assert open_catalog(folder).file_names == ["drive/2.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.slow
def test_a_name_that_is_not_utf8_serves_everywhere(toys, tmp_path, command):
    folder, name = tmp_path / os.fsdecode(b"d\xe9j\xe0"), os.fsdecode(b"caf\xe9")
    for number, file in enumerate(sorted(toys.glob("images/*-0-0.png"))):
        (folder / f"{name}{number % 2}").mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / f"{name}{number % 2}" / f"{name}{number}.png")
    train(folder, output_dir=tmp_path / "run", label="label", max_steps=2, **QUICK)
    assert "2-way 1-shot" in command("evaluate", tmp_path / "run")
    index = build_index(folder, tmp_path / "i", model=tmp_path / "run")
    query = f"{name}0/{name}0.png"
    assert index.search(query)[0]["file_name"] == query
    assert "caf 0/caf 0.png" in command(
        "search", tmp_path / "i", query, "--plot", tmp_path / "a.png"
    )
    assert "18 readable" in command("inspect", folder)


def shard(file, *colours):
    rows = {"image": [disc(each) for each in colours], "colour": colours}
    datasets.Dataset.from_dict(rows).cast_column("image", datasets.Image()).to_parquet(file)


def test_a_stray_parquet_file_is_only_counted(tmp_path):
    put(tmp_path, "a/1.png", "b/2.png")
    pd.DataFrame({"price": [1]}).to_parquet(tmp_path / "sales.parquet")
    (tmp_path / "a/broken.parquet").write_text("no")
    with pytest.warns(UserWarning, match=r"2 \.parquet"):
        assert len(open_catalog(tmp_path)) == 2


def test_a_replaced_shard_gives_its_new_rows(tmp_path):
    (tmp_path / "README.md").write_text(
        "---\nconfigs:\n- config_name: default\n  data_files:\n  - split: train\n    path: '*.parquet'\n---\n"
    )
    for colours in (["red", "blue"], ["tan", "pink"]):
        shard(tmp_path / "train.parquet", *colours)
        assert list(open_catalog(tmp_path).table.colour) == colours


def test_an_updated_hub_data_set_gives_its_new_rows(hub, tmp_path):
    for name, colours in [("train-old", ["red", "blue"]), ("train-new", ["tan"])]:
        shard(tmp_path / "shard", *colours)
        files = {f"data/{name}.parquet": (tmp_path / "shard").read_bytes()}
        hub.repos["dataset", "user/moving"] = {"private": False, "branches": {"main": files}}
        assert list(open_catalog("user/moving").table.colour) == colours


def test_copies_stay_together_however_they_were_saved(tmp_path):
    """The labels are random, so only a copy on both sides could beat chance."""
    rng = np.random.default_rng(0)
    for number in range(60):
        coarse = Image.fromarray(rng.integers(60, 200, (4, 4, 3), np.uint8))
        picture, stem = coarse.resize((128, 128)), tmp_path / str(number % 5) / str(number)
        stem.parent.mkdir(exist_ok=True)
        for suffix in ("png", "copy.png", "bmp", "jpg"):
            picture.save(f"{stem}.{suffix}", quality=95)
        picture.resize((96, 96)).save(f"{stem}.small.png")
    catalog = open_catalog(tmp_path)
    splits = split_images(catalog, None, 0).values()
    stems = [{catalog.file_names[id].split(".")[0] for id in ids} for ids in splits]
    assert (sum(map(len, stems)), sum(map(len, splits))) == (60, 300)
    report = evaluate_model(small_model(), tmp_path, label="label", episodes=200)
    assert report["images"] == 60
    assert report["fsl_accuracy"] == pytest.approx(0.2, abs=0.05)


def test_pictures_that_differ_in_something_small_are_no_copies(tmp_path):
    for number in range(12):
        picture = Image.new("L", (256, 256), 255)
        picture.putpixel((20 * number, 9), 0)
        picture.save(tmp_path / f"{number}.png")
    assert len(set(open_catalog(tmp_path).contents)) == 12


@pytest.mark.parametrize(
    "name",
    ["errors.py", "images.py", "README.md", "config.json", "checkpoint-7/a", "checkpoint-7-best/a"],
)
def test_training_refuses_a_folder_with_a_users_file_of_its_names(toys, tmp_path, name):
    put(tmp_path, name)
    with pytest.raises(InputError, match=f"holds {name.removesuffix('/a')}"):
        train("no such data", output_dir=tmp_path, overwrite=True, **QUICK)
    assert list_folder(tmp_path).others == [name]


def test_a_half_deleted_checkpoint_is_ours_unless_it_holds_a_users_file(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    older = checkpoints(run)[0]
    for name in ("config.json", "trainer_state.json", "heads.py"):
        (older / name).unlink()
    assert resume_point(run, overwrite=True, resume=True) == checkpoints(run)[-1]
    put(older, "notes.txt")
    with pytest.raises(InputError, match=f"holds {older.name}"):
        resume_point(run, overwrite=True, resume=True)


def test_saving_replaces_an_earlier_releases_code_and_never_the_users(trained, tmp_path):
    model, run = small_model(), shutil.copytree(trained, tmp_path / "run")
    (run / "errors.py").write_text("# as an earlier release wrote it")
    model.save_pretrained(run)
    assert "InputError" in (run / "errors.py").read_text()
    (tmp_path / "errors.py").write_text("mine")
    for saved in (model, model.config, model.image_processor()):
        with pytest.raises(InputError, match=r"holds errors\.py"):
            saved.save_pretrained(tmp_path)
    assert (tmp_path / "errors.py").read_text() == "mine"


def test_an_index_replaces_no_other_index_json(toys, trained, tmp_path):
    (tmp_path / "index.json").write_text("{}")
    with pytest.raises(InputError, match=r"other files, such as index\.json"):
        build_index(toys, tmp_path, model=trained, overwrite=True)


def test_an_output_is_replaced_unless_it_is_an_input_or_the_users_own(
    toys, trained, tmp_path, command, refusal
):
    folder, query = shutil.copytree(toys, tmp_path / "toys"), shutil.copy(toy(toys), tmp_path)
    build_index(folder, tmp_path / "index", model=trained)
    (tmp_path / "link.png").symlink_to(toy(folder))
    study = ["study", folder, "--answers", tmp_path / "a.sqlite", "--simulate", 2, "--export"]
    for words in (
        ["match", toy(toys), query, "--model", trained, "--plot", query],
        ["search", tmp_path / "index", query, "--plot", query],
        ["search", tmp_path / "index", query, "--plot", tmp_path / "link.png"],
        ["inspect", folder, "--plot", toy(folder)],
        [*study, folder / "metadata.csv"],
    ):
        assert "would be lost" in refusal(*words)
    (folder / "answers.csv").write_text("my own")
    assert "would be lost" in refusal(*study, folder / "answers.csv")
    (folder / "answers.csv").unlink()
    for _ in range(2):
        command(*study, folder / "answers.csv")
    assert "participant" in (folder / "answers.csv").read_text("utf-8")
