"""Files that a release wrote open whole in every later one. Never regenerate tests/stored."""

import gzip
import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from unittest.mock import ANY

import pytest
import torch
from clients import client_of
from datasets import load_dataset
from hosts import Host
from servers import postgres_programs
from transformers import AutoModel, pipeline

from aspect_fsl import AspectCTMModel, Index, InputError, build_index
from aspect_fsl.data.answer_store import AnswerStore
from aspect_fsl.data.votes import read_votes
from aspect_fsl.model.bundled import REVISION, TOWER
from aspect_fsl.sources import open_catalog
from aspect_fsl.stores import store_at
from aspect_fsl.stores.batch import Batch
from aspect_fsl.study.turns import join, turn

STORED = Path(__file__).parent / "stored/v1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
QUERY, CANDIDATES, EXAMPLES = (
    [str(STORED / f"gallery/{name}.png") for name in ([names] if isinstance(names, str) else names)]
    for names in EXPECTED["task"].values()
)


def assert_alike(found, expected):
    assert len(found) == len(expected)
    for each, wanted in zip(found, expected, strict=True):
        assert each.get("file_name") == wanted.get("file_name")
        assert {key: each[key] for key in wanted} | {"file_name": 0} == pytest.approx(
            wanted | {"file_name": 0}, rel=2e-3, abs=1e-6
        )


@pytest.mark.parametrize("name", EXPECTED["rankings"])
def test_a_checkpoint_gives_the_same_ranking(name):
    matcher = pipeline("aspect-matching", model=str(STORED / name), dtype=torch.float32)
    ranking = matcher({"query": QUERY[0], "candidates": CANDIDATES, "examples": EXAMPLES})
    assert_alike(ranking, EXPECTED["rankings"][name])


def test_an_index_gives_the_same_hits_and_can_be_updated(tmp_path):
    copy = shutil.copytree(STORED, tmp_path / "copy")
    assert_alike(Index(copy / "index").search(QUERY[0], EXAMPLES), EXPECTED["search"])
    updated = build_index(copy / "gallery", copy / "index")
    assert_alike(updated.search(QUERY[0], aspect="size"), EXPECTED["search_by_name"])


def test_a_data_set_gives_the_same_rows():
    expected, catalog = EXPECTED["shapes"], open_catalog(STORED / "shapes")
    task = load_dataset(str(STORED / "shapes"), "episodes-unseen", split="test")[0]["tasks"][0]
    assert task == expected["first_test_task"]
    assert len(catalog) == expected["images"]
    assert catalog.episodes["test"].candidates[0].tolist() == task["candidates"]
    assert catalog.table.iloc[task["query"]].to_dict() == expected["its_query"]
    assert catalog.read(task["query"]).size == (224, 224)


def test_a_study_gives_the_same_answers_and_goes_on(tmp_path):
    store = AnswerStore(shutil.copytree(STORED, tmp_path / "copy") / "answers.sqlite")
    store.export(tmp_path / "answers.jsonl")
    assert (tmp_path / "answers.jsonl").read_text() == (STORED / "answers.jsonl").read_text()
    assert read_votes(store.path, open_catalog(STORED / "gallery")).counts.sum() == 3
    assert (store.path.read_bytes(), turn(store, "first")[::2]) == (
        (STORED / "answers.sqlite").read_bytes(),
        (2, 2),
    )
    assert join(store, "First", True) == ("first", False)
    store.export(tmp_path / "answers.jsonl")
    assert (tmp_path / "answers.jsonl").read_text() == (STORED / "answers.jsonl").read_text()
    store.record("first", 2, 0, 1.0)
    assert AnswerStore(store.path).answered("first") == [0, 1, 2]
    with closing(sqlite3.connect(store.path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match=r"answers\.sqlite has format version 99"):
        AnswerStore(store.path)


@pytest.mark.parametrize(
    ("file", "opener"),
    [
        ("ctm/config.json", AspectCTMModel.from_pretrained),
        ("ctm/config.json", AutoModel.from_pretrained),
        ("index/index.json", Index),
        ("shapes/aspect-shapes.json", open_catalog),
    ],
)
def test_a_newer_format_is_refused_by_name(tmp_path, file, opener):
    folder = shutil.copytree((STORED / file).parent, tmp_path / "from-the-future")
    path = folder / Path(file).name
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match=r"from-the-future has format version 99.*upgrade"):
        opener(folder)


def contents(folder):
    return {each.relative_to(folder): each.read_bytes() for each in folder.rglob("*.*")}


def assert_same_hits(index, query, aspect, hits):
    """An aspect that has values keeps its distances. One that was shown or named is read anew."""
    keeps = index.aspects()[aspect]["source"] == "saved" and aspect not in ("shown", "refined")
    found = index.search(query, aspect=aspect, top_k=len(hits) if keeps else len(index))
    found = {hit["file_name"]: hit for hit in found}
    for hit in hits:
        distance = pytest.approx(hit["distance"], rel=0.01, abs=1e-3) if keeps else ANY
        assert found[hit["file_name"]] == hit | {"distance": distance, "score": ANY}
    if keeps:
        vectors = index.vectors([query, *(hit["file_name"] for hit in hits)], aspect=aspect)
        assert ((vectors[1:] - vectors[0]) ** 2).sum(axis=1).tolist() == pytest.approx(
            [hit["distance"] for hit in hits], rel=0.01, abs=1e-3
        )


def assert_as_expected(index, version="v2"):
    expected = json.loads((STORED.with_name(version) / "expected.json").read_text())
    for aspect, hits in expected["hits"].items():
        assert_same_hits(index, expected["query"], aspect, hits)
    assert index.label("fitted").value.tolist() == expected["labels"]


def restore(postgres, version):
    dump = gzip.decompress((STORED.with_name(version) / "postgres.sql.gz").read_bytes())
    psql = [postgres_programs() / "psql", "--quiet", "--set=ON_ERROR_STOP=1", postgres.url]
    subprocess.run(psql, input=b"CREATE EXTENSION IF NOT EXISTS vector;\n" + dump, check=True)


def test_version_3_in_postgres_keeps_the_types_of_its_cells(postgres):
    restore(postgres, "v3-typed")
    expected = json.loads((STORED.with_name("v3-typed") / "expected.json").read_text())
    assert (index := Index(f"{postgres.url}#stored_v3")).rows() == expected["rows"]
    for each in expected["filters"]:
        assert [row["file_name"] for row in index.rows(where=each["where"])] == each["pass"]


def test_version_4_in_postgres_opens_whole(postgres):
    restore(postgres, "v6")
    expected = json.loads((STORED.with_name("v6") / "expected.json").read_text())
    assert_as_expected(index := Index(f"{postgres.url}#stored_v4"), "v6")
    assert index.rows() == expected["rows"]


@pytest.mark.parametrize(("version", "schema"), [("v2", "stored"), ("v3", "stored_v2")])
def test_a_collection_in_postgres_keeps_its_model_rows_and_aspects(postgres, version, schema):
    restore(postgres, version)
    for _ in ("upgrades it", "opens it"):
        assert_as_expected(index := Index(f"{postgres.url}#{schema}"), version)
    rows = index.rows()
    index.add("newer.png", QUERY[0], {"Size": "tiny"})
    assert [each for each in index.rows() if each["file_name"] != "newer.png"] == rows
    assert index.search(QUERY[0], where={"size": "tiny"})[0]["distance"] == pytest.approx(
        0, abs=1e-4
    )


def test_version_2_keeps_its_model_rows_aspects_changes_and_answers(tmp_path):
    copy = shutil.copytree(STORED.with_name("v2"), tmp_path / "copy")
    expected = json.loads((copy / "expected.json").read_text())
    assert_as_expected(Index(copy / "index"))
    assert contents(copy) == contents(STORED.with_name("v2"))
    (upgraded := Index(copy / "index")).update(expected["query"], {})
    assert_as_expected(upgraded)
    assert_as_expected(Index(copy / "index"))
    assert len(build_index(copy / "gallery", copy / "index")) == 7
    assert (
        AspectCTMModel.from_pretrained(next(copy.glob("index/model-*"))).config.format_version == 4
    )
    store = AnswerStore(copy / "answers.sqlite")
    assert (store.answers(), store.settings["instruction"]) == (expected["answers"], "Look closely")


@pytest.mark.parametrize("kind", ["aspect", "copies", "embeddings", "hashes", "table", "files"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: os.truncate(file, 100)])
@pytest.mark.filterwarnings("ignore")
def test_version_2_is_mended_with_the_work_that_is_left(tmp_path, kind, damage):
    copy = shutil.copytree(STORED.with_name("v2"), tmp_path / "copy")
    rows, removed = Index(copy / "index").rows(), "red-medium-right-0-0.png"
    damage(min(copy.glob(f"index/{kind}-*")))
    index = build_index(copy / "gallery", copy / "index")
    assert [each for each in index.rows() if each["file_name"] != removed] == rows
    saved = {name for name, each in index.aspects().items() if each["source"] == "saved"}
    assert saved == {"shown", "fitted", *["words"] * (kind != "aspect")}
    assert all(len(index.search(QUERY[0], aspect=name)) == len(index) for name in saved)


def test_version_2_without_its_manifest_is_left_as_it_is(tmp_path):
    copy = shutil.copytree(STORED.with_name("v2"), tmp_path / "copy")
    (copy / "index/index.json").unlink()
    before = contents(copy)
    for attempt in (Index, lambda path: build_index(copy / "gallery", path, overwrite=True)):
        with pytest.raises(InputError, match=r"has lost index\.json.*another --output"):
            attempt(copy / "index")
    assert contents(copy) == before


def test_version_3_keeps_all_that_was_given(tmp_path, encoded):
    copy = shutil.copytree(STORED.with_name("v3"), tmp_path / "copy")
    assert_as_expected(Index(copy / "index"), "v3")
    assert contents(copy) == contents(STORED.with_name("v3"))
    rows = Index(copy / "index").rows()
    again = build_index(copy / "gallery", copy / "index", overwrite=True)
    assert (again.rows(), encoded) == (rows, [])


def test_version_2_of_the_default_model_keeps_all_through_a_renaming(published, tmp_path, encoded):
    published("timm/resnet18.a1_in1k")
    published(TOWER, "config.json", "tokenizer.json", "tokenizer_config.json", revision=REVISION)
    copy = shutil.copytree(STORED.with_name("v2-default"), tmp_path / "copy")
    expected = json.loads((copy / "expected.json").read_text())

    def assert_as_stored(index):
        for aspect, hits in expected["hits"].items():
            assert_same_hits(index, expected["query"], aspect, hits)
        assert index.rows() == sorted(expected["rows"], key=lambda row: row["file_name"])
        assert index.label("outline").drop(columns="unusual").to_dict("records") == [
            row | {"confidence": pytest.approx(row["confidence"], rel=2e-3, abs=1e-6)}
            for row in sorted(expected["labels"], key=lambda row: row["file_name"])
        ]

    assert_as_stored(Index(copy / "index"))
    (upgraded := Index(copy / "index")).update(expected["query"], {})
    assert_as_stored(upgraded)
    (copy / "gallery/circle").rename(copy / "gallery/round")
    (copy / "gallery/metadata.csv").unlink()
    index = build_index(copy / "gallery", copy / "index", model="default")
    assert not encoded
    found = {each["file_name"].replace("round", "circle"): each["row"] for each in index.rows()}
    assert found.items() >= {each["file_name"]: each["row"] for each in expected["rows"]}.items()
    given = index.label("outline").query("given").file_name.str.replace("round", "circle")
    assert set(given) >= {each["file_name"] for each in expected["labels"] if each["given"]}
    lighter = build_index(copy / "gallery", copy / "index", model="light", overwrite=True)
    assert len(lighter.search("uploads/first.png", aspect="shown", top_k=99)) == len(found)


def test_the_padded_default_model_says_once_how_to_get_the_better_one(published, tmp_path):
    published("timm/resnet18.a1_in1k")
    published(TOWER, "config.json", "tokenizer.json", "tokenizer_config.json", revision=REVISION)
    copy = shutil.copytree(STORED.with_name("v2-default"), tmp_path / "copy")
    query = json.loads((copy / "expected.json").read_text())["query"]
    with pytest.warns(UserWarning, match="160 px.*--model default --overwrite") as caught:
        hits = [Index(copy / "index").search(query) for _ in range(2)]
    assert (len(caught), hits[0]) == (1, hits[1])
    with pytest.raises(InputError, match=r"no regions.*--model default --overwrite"):
        (old := Index(copy / "index")).search(query, focus="a circle")

    def given(index):
        """A built-in aspect has the values that each encoder sees."""
        aspects = {
            name: e for name, e in index.aspects().items() if e["source"] in ("saved", "column")
        }
        return index.rows(), aspects, index.label("outline").query("given").value.tolist()

    before = given(old)
    new = build_index(copy / "gallery", copy / "index", model="default", overwrite=True)
    assert given(new) == before
    assert new.model.config.image_size == 224
    assert len(new.search("uploads/first.png", focus="a circle", aspect="shown")[0]["box"]) == 4


def test_version_3_keeps_its_regions_and_a_squeezed_checkpoint(tmp_path, encoded, monkeypatch):
    # The hits were recorded in fp32. In bf16, two nested windows that nearly tie change places.
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: False)
    copy = shutil.copytree(STORED.with_name("v3-regions"), tmp_path / "copy")
    expected, index = json.loads((copy / "expected.json").read_text()), Index(copy / "index")
    for search in expected["searches"]:
        hits, first = index.search(expected["query"], **search["asked"]), search["hits"][0]
        assert hits[0] == first | {"distance": ANY, "score": ANY}
        assert len(hits) == len(search["hits"])
    encoded.clear()
    model = AspectCTMModel.from_pretrained(next(copy.glob("index/model-*")))
    build_index(copy / "gallery", copy / "index", model=model)
    assert (model.config.format_version, encoded) == (4, [])


def test_version_3_keeps_saved_searches_scopes_and_a_users_vocabulary(tmp_path):
    """They were saved in the index of `v3-regions`. None of them needs its text tower again."""
    copy = shutil.copytree(STORED.with_name("v3-regions"), tmp_path / "copy")
    saved = STORED.with_name("v3-searches")
    aspects = {each.stem: each.read_bytes() for each in saved.glob("*.safetensors")}
    store_at(copy / "index").append(lambda view: Batch(view.settings, aspects=aspects))
    expected = json.loads((saved / "expected.json").read_text())
    for name, hits in expected["hits"].items():
        assert_same_hits(Index(copy / "index"), expected["query"], name, hits)


def test_version_3_keeps_saved_changes(tmp_path):
    """They were saved beside those of `v3-searches`."""
    copy = shutil.copytree(STORED.with_name("v3-regions"), tmp_path / "copy")
    files = (
        e for name in ("v3-searches", "v3-changes") for e in STORED.with_name(name).glob("*.s*")
    )
    aspects = {each.stem: each.read_bytes() for each in files}
    store_at(copy / "index").append(lambda view: Batch(view.settings, aspects=aspects))
    search = Index(copy / "index").search
    for name, asked in {
        "in-red": {"change": {"tint": "red"}},
        "as-that": {"change": {"tint": "red-blue.png"}},
        "another": {"differ": "tint"},
    }.items():
        hits = search("blue-green.png", aspect=name)
        assert hits == search("blue-green.png", **asked)
        assert {hit["file_name"] for hit in hits} == {"red-blue.png", "green-blue.png"}


def test_version_4_keeps_its_reader_and_what_it_was_taught(tmp_path):
    copy = shutil.copytree(STORED.with_name("v4"), tmp_path / "copy")
    expected, index = json.loads((copy / "expected.json").read_text()), Index(copy / "index")
    assert index.model.config.reader_traversal == "evidence"
    for aspect, hits in expected["hits"].items():
        assert_same_hits(index, expected["query"], aspect, hits)
    index.add("stray.png", copy / "stray.png")
    for aspect, rows in expected["labels"].items():
        assert index.label(aspect).drop(columns="unusual").to_dict("records") == [
            row | {"confidence": pytest.approx(row["confidence"], abs=0.02)} for row in rows
        ]


def test_version_5_keeps_a_taught_model_and_its_saved_aspects(published, tmp_path):
    stored = STORED.with_name("v5")
    source = json.loads((stored / "model/config.json").read_text())["published"]["backbone"]
    published(f"timm/{source['id']}", revision=source["revision"])
    expected, files = (
        json.loads((stored / "expected.json").read_text()),
        sorted(stored.glob("gallery/*")),
    )
    model = AspectCTMModel.from_pretrained(stored / "model")
    assert model.predict(files, aspect="grade") == [
        each | {key: pytest.approx(each[key], abs=1e-3) for key in ("score", "position")}
        for each in expected["predictions"]
    ]
    index = build_index(stored / "gallery", tmp_path / "index", model=stored / "model")
    aspects = {each.stem: each.read_bytes() for each in stored.glob("*.safetensors")}
    store_at(tmp_path / "index").append(lambda view: Batch(view.settings, aspects=aspects))
    for name, distances in expected["distances"].items():
        for vectors in (model.encode(files, aspect=name), index.vectors(files, aspect=name)):
            assert ((vectors[1:] - vectors[0]) ** 2).sum(axis=1) == pytest.approx(
                distances, rel=0.01
            )


def test_version_6_keeps_its_index_and_study_with_their_checksums(tmp_path, encoded):
    """They are an index of version 4 and a study of version 3."""
    copy = shutil.copytree(STORED.with_name("v6"), tmp_path / "copy")
    expected = json.loads((copy / "expected.json").read_text())
    assert_as_expected(index := Index(copy / "index"), "v6")
    assert (index.rows(), contents(copy)) == (expected["rows"], contents(STORED.with_name("v6")))
    again = build_index(copy / "gallery", copy / "index", overwrite=True)
    assert (again.rows(), encoded) == (expected["rows"], [])
    assert AnswerStore(copy / "answers.sqlite").answers() == expected["answers"]


def test_version_3_of_a_feed_keeps_its_names_thumbnails_and_tags(tmp_path, monkeypatch):
    copy = shutil.copytree(STORED.with_name("v3-feed"), tmp_path / "copy")
    expected = json.loads((copy / "expected.json").read_text())
    hits, gallery = expected["hits"], STORED.with_name("v3") / "gallery"
    with client_of(copy / "index") as client:
        found = client.post("/search", json={"query": hits[0]}).json()["hits"]
        assert (found[0]["file_name"], {hit["file_name"] for hit in found}) == (hits[0], set(hits))
        assert all(client.get(f"/thumbnails/{name}").is_success for name in hits)
    with Host(
        {e: (gallery / name).read_bytes() for e, name in expected["served"].items()}
    ) as proxy:
        monkeypatch.setattr("aspect_fsl.ingest.fetching.connections.proxy_bypass", lambda _: False)
        monkeypatch.setenv("http_proxy", proxy.url)
        again = build_index(copy / "feed.csv", copy / "index", private_hosts=True)
        assert again.rows() == expected["rows"]
    assert [each.status for each in proxy.seen] == [304] * 6
