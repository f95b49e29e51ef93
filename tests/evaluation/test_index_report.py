import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from towers import write_tower
from toys import toy

from aspect_fsl import Index
from aspect_fsl.evaluation.baselines import svm_on_labels, svm_on_marks
from aspect_fsl.evaluation.index_report import evaluate_index, summary
from aspect_fsl.evaluation.stock import Stock
from aspect_fsl.evaluation.trials import WAYS, Trial


@pytest.fixture
def labelled(built, toys, worded, tmp_path):
    rows = pd.read_csv(toys / "metadata.csv")
    rows[["file_name", "colour", "size", "session"]].to_csv(tmp_path / "labels.csv", index=False)
    return shutil.copytree(built, tmp_path / "copy") / "index", tmp_path / "labels.csv"


def contents(folder):
    return {each: each.read_bytes() for each in folder.rglob("*.*")}


def test_every_way_is_scored_and_the_index_stays_as_it_is(labelled, command):
    index, table = labelled
    before, words = contents(index), ["--table", table, "--aspects=Colour", "--queries=6"]
    ways = json.loads(command("evaluate", index, *words, "--json"))["columns"]["colour"]
    assert tuple(ways) == WAYS
    for way in ("name", "values", "text", "labels"):
        assert ways[way]["methods"]["ours"]["map"] > 0.99
        assert ways[way]["chance"] == pytest.approx(1 / 3, abs=0.1)
    assert set(ways["marks"]["methods"]) == {"ours", "stock", "average vector", "SVM"}
    assert "±" in command("evaluate", index, *words, "--by=plain")
    assert contents(index) == before


def test_the_score_is_that_of_a_users_own_search(labelled):
    """The `split` column names the query, and no hit may be of its session."""
    index, table = labelled
    rows = pd.read_csv(table)
    rows.assign(split=["test"] + ["train"] * 179).to_csv(table, index=False)
    report = evaluate_index(index, table, aspects=["size"], by=["plain"], holdout="session")
    hits = Index(index).search(rows.file_name[0], top_k=180)
    found = rows.set_index("file_name").loc[[hit["file_name"] for hit in hits]]
    right = (found[found.session != rows.session[0]]["size"] == rows["size"][0]).to_numpy()
    precisions = [right[: place + 1].mean() for place in np.flatnonzero(right)]
    scores = report["columns"]["size"]["plain"]
    assert (scores["queries"], scores["chance"]) == (1, pytest.approx(1 / 3))
    assert scores["methods"]["ours"]["map"] == pytest.approx(np.mean(precisions))


def test_a_table_of_objects_is_searched_by_text_and_by_box(labelled, refusal):
    index, table = labelled
    rows = pd.read_csv(table)[["file_name", "colour"]]
    rows = pd.concat([rows.assign(x0=x, y0=0, x1=x + 16, y1=32) for x in (0, 8, 16)])
    rows.rename(columns={"file_name": "photo"}).to_csv(table, index=False)
    with pytest.warns(UserWarning, match="photo names the pictures"):
        ways = evaluate_index(index, table, queries=4)["columns"]["colour"]
    assert {way: each["queries"] for way, each in ways.items()} == {"text": 3, "box": 4}
    for wrong in ({"x1": "wide"}, {"x1": 0}, {"x0": 0, "x1": 0.5, "y1": 1}):
        rows.assign(**wrong).drop_duplicates().to_csv(table, index=False)
        assert "line 2: x0, y0, x1, y1 must be" in refusal("evaluate", index, "--table", table)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--aspects=color"], "did you mean colour"),
        (["--by=box"], "Unknown way of searching by this table"),
        (["--holdout=shop"], "Unknown column 'shop'"),
        (["--aspects=file_name"], "no column whose values repeat"),
        (["--shots=5"], "--shots is for a model"),
    ],
)
def test_mistakes_are_named(labelled, refusal, words, message):
    assert message in refusal("evaluate", labelled[0], "--table", labelled[1], *words)


def test_an_index_needs_a_table_and_a_model_takes_no_way(labelled, trained, refusal):
    assert "give them with --table" in refusal("evaluate", labelled[0])
    assert "--by is for an index" in refusal("evaluate", trained, "--by=plain")


def test_the_interval_is_students_over_the_queries():
    right, counts = np.array([True, False]), np.ones(2, bool)
    good, bad = np.array([0, 1]), np.array([1, 0])
    trials = [Trial(right, counts, {"ours": each, "stock": bad}) for each in (good, good, bad)]
    found = summary([*trials, Trial(~counts, counts, {"ours": good, "stock": good})])
    assert (found["queries"], found["chance"], found["strongest"]) == (3, 0.5, "stock")
    assert (found["lead"], found["lead_margin"]) == pytest.approx((1 / 3, 4.3027 / 6), 1e-4)


def test_the_stock_model_is_transformers_own(toys, tmp_path):
    name, words = write_tower(tmp_path), ["red", "green left"]
    stock, model = Stock(name, None), transformers.AutoModel.from_pretrained(name)
    pixels = transformers.AutoImageProcessor.from_pretrained(name)(
        Image.open(toy(toys)), return_tensors="pt"
    )
    prompts = [f"this is a photo of {each}." for each in words]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(prompts, padding="max_length", max_length=16, return_tensors="pt").input_ids
    with torch.no_grad():
        theirs = model(input_ids=ids, **pixels)
    vectors = stock.pictures([Path(toy(toys))])
    np.testing.assert_allclose(vectors, theirs.image_embeds, atol=1e-6)
    np.testing.assert_allclose(
        stock.zero_shot(vectors, words), theirs.logits_per_image.softmax(1), 1e-4
    )


def test_the_svms_find_the_one_number_that_matters():
    vectors = np.random.default_rng(0).normal(size=(300, 8)) * [0.3, 1, 1, 1, 1, 1, 1, 1]
    right = vectors[:, 0] > 0
    shares = svm_on_labels(vectors[:200], right[:200], vectors[200:])
    assert (shares.argmax(axis=1) == right[200:]).mean() > 0.9
    marks = np.flatnonzero(right[:60]), np.flatnonzero(~right[:60])
    assert right[svm_on_marks(vectors, 10, *marks).argsort()[:100]].mean() > 0.9
    assert np.isfinite(svm_on_marks(vectors, 1, [0, 1], [])).all()
