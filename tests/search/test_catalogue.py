"""An index with a table: filters, aspects from columns, labels and exported vectors."""

import csv
import re
import shutil

import faiss
import numpy as np
import pandas as pd
import pytest
from toys import COLOURS, small_model, toy

from aspect_fsl import Index, InputError, build_index

QUERY = "images/blue-large-left-0-0.png"


@pytest.fixture
def shop(built, worded, tmp_path):
    shutil.copytree(built, tmp_path, dirs_exist_ok=True)
    return Index(tmp_path / "index")


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ({"COLOUR": "Red"}, "colour == 'red'"),
        ({"colour": ["red", "green"], "side": "right"}, "colour != 'blue' and side == 'right'"),
        ({"colour": "red,green"}, "colour != 'blue'"),
        ({"price": {"min": 3, "max": 20.5}}, "3 <= index <= 20"),
        ({"price": "..4"}, "index < 4"),
        ({"price": 7.5}, "index == 7"),
        ({"tags": "left"}, "side == 'left'"),
        ({"price": {"min": 1000}}, "index < 0"),
    ],
)
def test_a_filter_comes_before_ranking(shop, rows, where, query):
    passing, everything = set(rows.query(query).Photo), shop.search(QUERY, top_k=999)
    expected = [hit["file_name"] for hit in everything if hit["file_name"] in passing][:10]
    assert [hit["file_name"] for hit in shop.search(QUERY, where=where)] == expected


def test_hits_carry_their_row_through_updates(shop, rows, tmp_path):
    row = rows.set_index("Photo", drop=False).loc[QUERY].to_dict() | {"tags": ["blue", "left"]}
    assert shop.search(QUERY)[0]["row"] == row
    rows.assign(shop="theirs").to_csv(tmp_path / "shop/styles.csv", index=False)
    assert (
        build_index(tmp_path / "shop", tmp_path / "index").search(QUERY)[0]["row"]["shop"]
        == "theirs"
    )
    (tmp_path / "shop/styles.csv").unlink()
    with pytest.warns(UserWarning, match="table is not read"):
        rebuilt = build_index(
            tmp_path / "shop", tmp_path / "index", model=small_model(), overwrite=True
        )
    assert rebuilt.search(QUERY)[0]["row"] == row | {"shop": "theirs"}


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ({"color": "red"}, "did you mean colour"),
        ({"colour": "gren"}, "did you mean green"),
        ({"colour": {"min": 1}}, "no clear number"),
        ({"price": {"min": 5, "max": 1}}, "Cannot read the range"),
    ],
)
def test_a_mistaken_filter_gets_the_nearest(shop, where, cause):
    with pytest.raises(InputError, match=cause):
        shop.search(QUERY, where=where)


def test_codes_in_a_half_empty_column_become_an_aspect(shop, rows, tmp_path):
    quality = shop.define("bulk", column="code")
    assert quality["labels"] == 60
    assert quality["map"] > 0.9 > 0.7 > quality["plain"]["map"]
    for name in ("bulk", "Code"):
        assert all(
            "large" in hit["file_name"]
            for hit in Index(tmp_path / "index").search(QUERY, aspect=name, top_k=30)
        )
    filled = shop.label("bulk").set_index("file_name").loc[rows.Photo]
    assert (filled.given.to_numpy() == (rows.Code != "")).all()
    truth = rows["size"].map({"small": "=1+1", "medium": "X2", "large": "X3"}).to_numpy()
    assert (filled.value == truth).mean() == pytest.approx(filled.confidence.mean(), abs=0.1)
    assert (filled.value == truth).mean() > 0.95
    with pytest.raises(
        InputError, match=r"shop has only one value, 'ours', as in the row of images/"
    ):
        shop.define("one", column="shop")


def test_two_labels_and_one_more_value_do_as_well_as_words(shop):
    labels = {"images/red-small-left-0-0.png": "red", "images/green-large-right-0-0.png": "green"}
    shop.define("hue", labels=labels, values=["blue"])
    assert all(
        value in name for name, value in shop.label("hue")[["file_name", "value"]].to_numpy()
    )
    with pytest.raises(InputError, match=r"no picture named 'a\.png'"):
        shop.define("hue", labels={"a.png": "red"})


def test_wrong_labels_are_pointed_out_and_random_ones_get_no_confidence(shop, rows):
    labels = dict(zip(rows.Photo, rows.colour, strict=True)) | {QUERY: "red"}
    shop.define("hue", labels=labels)
    assert shop.label("hue").query("instead != ''")[
        ["file_name", "value", "instead"]
    ].to_numpy().tolist() == [[QUERY, "red", "blue"]]
    codes = np.random.default_rng(0).integers(150, size=120)
    quality = shop.define("noise", labels=dict(zip(rows.Photo, codes.tolist(), strict=False)))
    assert quality["accuracy"] < 0.1
    assert shop.label("noise").confidence.mean() < 0.1


@pytest.mark.parametrize("aspect", ["colour", "Code", {"side": 1, "Code": 2}])
def test_faiss_gives_our_hits_from_exported_vectors(shop, toys, tmp_path, aspect):
    assert shop.export(tmp_path / "v.parquet", aspect=aspect)["exact"]
    exported = pd.read_parquet(tmp_path / "v.parquet")
    database = faiss.IndexFlatL2(len(exported.vector[0]))
    database.add(np.stack(exported.vector))
    distances, places = database.search(shop.vectors([toy(toys)], aspect=aspect), 180)
    hits = shop.search(toy(toys), aspect=aspect, top_k=180)
    theirs = dict(zip(exported.file_name[places[0]], distances[0], strict=True))
    assert theirs == pytest.approx({hit["file_name"]: hit["distance"] for hit in hits}, abs=1e-4)


def test_an_approximation_says_its_recall(gallery, tmp_path, command):
    index = build_index(gallery, tmp_path / "index", model=small_model(alignment_weight=50.0))
    index.define("hue", examples=[f"{colour}-small-left-0-0.png" for colour in COLOURS])
    printed = command(
        "export", tmp_path / "index", "--aspect", "hue", "--output", tmp_path / "v.jsonl"
    )
    exported, shares = pd.read_json(tmp_path / "v.jsonl", lines=True), []
    vectors = np.stack(exported.vector)
    for name, vector in zip(exported.file_name, vectors, strict=True):
        theirs = exported.file_name[np.square(vectors - vector).sum(axis=1).argsort()[:10]]
        shares.append(
            theirs.isin([hit["file_name"] for hit in index.search(name, aspect="hue")]).mean()
        )
    assert float(printed.split("recall at 10: ")[1].rstrip(".\n")) == pytest.approx(
        np.mean(shares), abs=0.05
    )
    assert 0.5 < np.mean(shares) < 1


def test_the_commands_filter_and_write_text_as_text(shop, tmp_path, command, refusal):
    path = tmp_path / "index"
    printed = command(
        "search", path, QUERY, "--where", "price>=2", "--where", "price<=4", "--where", "side=left"
    )
    assert sorted(re.findall(r"\d+,5", printed)) == ["2,5", "3,5"]
    assert "plain similarity" in command("aspects", path, "--column", "Code")
    assert "120 values filled in" in command(
        "label", path, "--aspect", "code", "--output", tmp_path / "t.csv"
    )
    with open(tmp_path / "t.csv", encoding="utf-8-sig", newline="") as file:
        assert {row["value"] for row in csv.DictReader(file)} == {"'=1+1", "X2", "X3"}
    assert "would be lost" in refusal(
        "label", path, "--aspect", "code", "--output", tmp_path / "shop/styles.csv"
    )


def test_one_surprising_label_moves_no_other_picture(shop):
    shop.define("hue", labels={QUERY: "red"}, values=list(COLOURS))
    others = shop.label("hue").query("not given")
    assert all(value in name for name, value in others[["file_name", "value"]].to_numpy())
