"""Training the traversal that weighs the blocks."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from toys import COLOURS

import aspect_fsl
from aspect_fsl import AspectCTMModel, build_index
from aspect_fsl.model.traversals import TRAVERSALS

QUERY = "images/blue-large-left-0-0.png"
EXAMPLES = [f"images/{colour}-small-right-0-0.png" for colour in COLOURS]
QUIET = ["--disable_tqdm", "true"]


@pytest.fixture
def collections(toys, tmp_path, monkeypatch):
    """One with a table, and one with a folder for each class."""
    monkeypatch.setattr("aspect_fsl.training.reader.run.MOST_DRAWS", 24)
    monkeypatch.setattr("aspect_fsl.training.reader.galleries.PARTS", 0)
    monkeypatch.setattr("aspect_fsl.training.reader.report.TASKS", 6)
    for row in pd.read_csv(toys / "metadata.csv")[::3].itertuples():
        (tmp_path / "classes" / row.size).mkdir(parents=True, exist_ok=True)
        shutil.copy(toys / row.file_name, tmp_path / "classes" / row.size)
    return [toys, tmp_path / "classes"]


def test_it_reports_each_collection_left_out_and_an_index_takes_it_with_no_encoding(
    collections, worded, tmp_path, command, encoded
):
    before = build_index(collections[0], tmp_path / "index", model=worded).search(QUERY, EXAMPLES)
    flags = ["--model", worded, "--aspects=colour,size,side,label", "--no-pretrained", *QUIET]
    printed = command(
        "train",
        *collections,
        "--reader",
        "--output_dir",
        run := tmp_path / "run",
        "--max_steps=40",
        *flags,
    )
    assert "trained without it" in printed
    assert "trained without it" in (run / "README.md").read_text()
    report = AspectCTMModel.from_pretrained(run).config.provenance["reader"]["collections"]
    assert set(report) == {"toys", "classes"}
    for scores in (
        each[way] for each in report.values() for way in ("examples", "groups", "marks")
    ):
        assert scores["left_out"] != scores["trained"] or scores["trained"] == 1
        assert scores["trained"] > scores["chance"] + 0.1
    assert report["classes"]["groups"]["trained"] > report["classes"]["groups"]["plain"] + 0.1
    old, new = (load_file(each / "model.safetensors") for each in (worded, run))
    changed = {key.split(".")[0] for key in old if not torch.equal(old[key], new[key])}
    assert changed == {"reader_traversal"}
    encoded.clear()
    after = build_index(collections[0], tmp_path / "index", model=run).search(QUERY, EXAMPLES)
    assert (encoded, after != before) == ([], True)


def test_a_registered_traversal_takes_its_place(collections, worded, tmp_path, monkeypatch):
    monkeypatch.setattr("aspect_fsl.model.traversals.TRAVERSALS", dict(TRAVERSALS))

    @aspect_fsl.register_traversal("between")
    class Between(aspect_fsl.Traversal):
        def __init__(self, config, channels):
            super().__init__(config, channels)
            self.power = torch.nn.Parameter(torch.ones(()))

        def forward(self, examples, present):
            spread = examples.mean(dim=2).var(dim=1).sum(dim=2, keepdim=True)
            return (spread + 1e-3) ** self.power

    options = {"traversal": "between", "max_steps": 4, "disable_tqdm": True, "loss": "gallery"}
    aspect_fsl.train(collections, reader=True, model=worded, output_dir=tmp_path / "run", **options)
    index = build_index(collections[0], tmp_path / "index", model=tmp_path / "run")
    assert index.model.reader_traversal.traversal.power != 1
    assert all("blue" in hit["file_name"] for hit in index.search(QUERY, EXAMPLES))
    assert len(index.search(QUERY, like=EXAMPLES[2:])) == 10
    monkeypatch.setattr("aspect_fsl.model.traversals.TRAVERSALS", TRAVERSALS)
    with pytest.raises(aspect_fsl.InputError, match="'between' is not registered; import"):
        aspect_fsl.Index(tmp_path / "index").search(QUERY)


def test_a_traversal_over_pairs_trains_where_all_marks_are_likes(collections, worded, tmp_path):
    options = {"traversal": "spread", "max_steps": 4, "disable_tqdm": True}
    model = aspect_fsl.train(collections, reader=True, model=worded, output_dir=tmp_path, **options)
    assert all(each.isfinite().all() for each in model.reader_traversal.parameters())


def test_a_model_that_was_trained_on_pictures_gains_one_with_no_encoding(
    collections, trained, tmp_path, encoded
):
    before = build_index(collections[0], tmp_path / "index", model=trained).search(QUERY, EXAMPLES)
    with pytest.warns(UserWarning, match="none can be left out"):
        model = aspect_fsl.train(
            collections[0],
            reader=True,
            model=trained,
            output_dir=tmp_path / "run",
            max_steps=2,
            disable_tqdm=True,
        )
    encoded.clear()
    index = build_index(collections[0], tmp_path / "index", model=model)
    assert (encoded, index.search(QUERY, EXAMPLES)) == ([], before)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--reader"], "name several as DATA"),
        (["A", "B"], "Only --reader trains on several"),
        (["A", "B", "--reader", "--fine-tune"], "--fine-tune does not apply"),
        (["A", "B", "--reader", "--loss=angular"], "Unknown loss"),
        (["A", "B", "--reader", "--aspects=color"], "did you mean colour"),
        (["A", "B", "--reader", "--aspects=colour"], "classes has no aspect"),
        (["A", "B", "--reader", "--traversal=ctm"], "cannot weigh blocks"),
    ],
)
def test_a_mistake_is_named_before_any_encoding(
    collections, worded, tmp_path, refusal, encoded, words, cause
):
    words = [dict(zip("AB", collections, strict=True)).get(each, each) for each in words]
    assert cause in refusal("train", *words, "--model", worded, "--output_dir", tmp_path / "run")
    assert (encoded, Path(tmp_path, "run").exists()) == ([], False)
