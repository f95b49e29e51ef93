import csv
import shlex
import shutil

import datasets
import pandas as pd
import pyarrow.parquet as pq
import pytest
from PIL import Image
from toys import QUICK, QUICK_FLAGS, toy

from aspect_fsl import InputError, evaluate_model, train
from aspect_fsl.data.bins import bin_edges, binned
from aspect_fsl.data.catalog import Catalog
from aspect_fsl.model.uploading import upload
from aspect_fsl.sources import open_catalog


@pytest.fixture
def dataset(toys):
    table = pd.read_csv(toys / "metadata.csv")
    columns = {
        "image": [str(toys / name) for name in table.pop("file_name")],
        **table.to_dict("list"),
    }
    rows = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
    return rows.class_encode_column("colour")


@pytest.fixture
def messy(toys, tmp_path):
    folder = shutil.copytree(toys, tmp_path / "my toys")
    table = pd.read_csv(folder / "metadata.csv").drop(columns="session")
    table = table.assign(sku=range(len(table)), shop="ours", hue=table["colour"].str[0])
    table["price"] = (
        table["size"].map({"small": 1, "medium": 20, "large": 300}) + table["sku"] / 1000
    )
    table.loc[::9, "side"] = ""
    table[1:].to_csv(folder / "metadata.csv", index=False, quoting=csv.QUOTE_ALL)
    (folder / table["file_name"][1]).write_text("broken")
    (folder / table["file_name"][2]).unlink()
    return folder


@pytest.mark.slow
def test_a_dataset_dict_trains_on_its_own_splits(dataset, tmp_path):
    splits = dataset.train_test_split(50, seed=0)
    model = train(splits, output_dir=tmp_path, aspects="colour,size", max_steps=60, **QUICK)
    assert model.config.provenance["images"] == {"train": 104, "validation": 26, "test": 50}
    assert evaluate_model(model, splits["test"])["fsl_accuracy"] > 0.8
    assert open_catalog(dataset).values("colour") == ["blue", "green", "red"]


def test_a_hub_data_set_is_read_as_parquet_or_as_an_image_folder(hub, dataset, toys, tmp_path):
    embedded = dataset.with_format("arrow").map(datasets.table.embed_table_storage, batched=True)
    embedded.to_parquet(tmp_path / "train.parquet")
    upload({"data/train.parquet": tmp_path / "train.parquet"}, "user/parquet", "dataset")
    table = b"file_name,colour\na.png,red\n"
    upload({"metadata.csv": table, "a.png": toy(toys)}, "user/folder", "dataset")
    assert set(open_catalog("user/parquet").hashes) == set(open_catalog(toys).hashes)
    assert open_catalog("user/folder").read(0).size == (32, 32)
    with pytest.raises(InputError, match="user/none is no folder"):
        open_catalog("user/none")


def test_a_downloaded_table_cannot_reach_other_files(hub, dataset, toys, tmp_path):
    pq.write_table(dataset.data.table, tmp_path / "train.parquet")
    upload({"train.parquet": tmp_path / "train.parquet"}, "user/paths", "dataset")
    upload({"metadata.csv": f"file_name\n{toy(toys)}\n".encode()}, "user/reach", "dataset")
    with pytest.raises(InputError, match="not followed"):
        open_catalog("user/paths").read(0)
    with pytest.raises(InputError, match="outside"):
        open_catalog("user/reach")


def test_numbers_are_binned_and_other_text_is_refused():
    def catalog(*values):
        return Catalog("c", list("abcde"), [b""] * 5, pd.DataFrame({"price": values}, dtype=object))

    prices = catalog("10", "9", "", "1e2", "0.5")
    assert binned(prices, bin_edges(prices, "Price=2")).table["price"].tolist() == [
        "over 9",
        "up to 9",
        "",
        "over 9",
        "up to 9",
    ]
    with pytest.raises(InputError, match="'1,500', for b, is no clear number"):
        bin_edges(catalog("1", "1,500", "2", "3", "4"), "price")


@pytest.mark.slow
def test_inspect_explains_a_messy_folder_and_its_command_runs(
    messy, tmp_path, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    printed = command("inspect", messy, "--plot", "sheet.png")
    for line in (
        "177 readable images",
        "side can be learned",
        "sku cannot be learned: nearly every image",
        "shop cannot be learned: it is constant",
        "hue cannot be learned: it and colour determine each other",
        "pass --bins price",
        "18 of 18 combinations",
        "red-small-left-0-1.png: not an image",
        "red-small-left-1-0.png does not exist",
        "not in the table: 1\n  images/red-small-left-0-0.png",
    ):
        assert line in printed
    assert Image.open("sheet.png").height > 1000
    printed = command("inspect", messy, "--bins", "price=3", "--aspects", "colour,price")
    advice = next(line for line in printed.splitlines() if "aspect-fsl train" in line)
    assert " price " in command(*shlex.split(advice)[1:], *QUICK_FLAGS, "--max_steps", 2)
    assert " price " in command("evaluate", "runs/model", "--skip-unreadable")


def test_inspect_suggests_labels_for_class_folders_and_says_when_nothing_can_be_learned(
    toys, tmp_path, command
):
    assert "Nothing can be learned" in command("inspect", toys / "images")
    for name in ("train/a", "train/b", "test/a", "test/b"):
        (tmp_path / name).mkdir(parents=True)
        shutil.copy(toy(toys), tmp_path / name)
    assert open_catalog(tmp_path).values("label") == ["a", "b"]
    assert "--label label" in command("inspect", tmp_path)
