"""Codes, the scan over them, and the files that keep them."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from pictures import disc
from torch.nn import functional as F

from aspect_fsl import Index, build_index
from aspect_fsl.aspects.quantizer import Quantizer, scan
from aspect_fsl.model.blocks import greatest
from aspect_fsl.ranking import largest
from aspect_fsl.search.compiling import pursued
from aspect_fsl.search.snapshot import Snapshot

QUERY = "images/blue-large-left-0-0.png"
OTHERS = [f"images/{each}-small-right-0-0.png" for each in ("red", "green", "blue")]
SEARCHES = {
    "plain": {},
    "name": {"aspect": "colour"},
    "saved": {"aspect": "hue"},
    "mix": {"aspect": ["hue", "side"]},
    "typed": {"values": ["left", "right"]},
    "examples": {"examples": OTHERS},
    "marks": {"like": OTHERS[:1], "dislike": OTHERS[1:]},
    "name and marks": {"aspect": "hue", "dislike": OTHERS},
    "text": {"text": "green"},
    "change": {"change": {"hue": "red"}},
    "filter": {"aspect": "hue", "where": {"side": "right"}},
    "one_per": {"one_per": "price"},
}


def blocks(count=400, rank=20):
    torch.manual_seed(0)
    return F.normalize(torch.randn(3, count, rank) @ torch.randn(3, rank, 64), dim=2)


@pytest.fixture
def index(built, worded, large, tmp_path):
    (index := Index(shutil.copytree(built / "index", tmp_path / "index"))).define(
        "hue", values=["red", "green", "blue"]
    )
    return index


def test_a_scan_orders_pictures_by_their_weighted_distances_and_products():
    quantizer, direction = Quantizer(points := blocks(), 24), torch.randn(64) / 8
    codes = quantizer.encode(points)
    probes = [quantizer.near(e, codes[e, 7, :-2], weight) for e, weight in ((0, 1.0), (1, 0.3))]
    scores = scan([*probes, quantizer.along(2, direction)], [np.split(e, [100]) for e in codes])
    gaps = (points - points[:, 7:8]).square().sum(dim=2)
    wanted = points[2] @ direction - gaps[0] - 0.3 * gaps[1]
    assert np.corrcoef(scores, wanted)[0, 1] > 0.9995
    assert (quantizer.decode(codes) - points).norm(dim=2).max() < 0.02


def test_codes_do_not_depend_on_how_a_block_s_axes_are_turned():
    turn = torch.linalg.qr(torch.randn(64, 64))[0]
    one, other = (Quantizer(each, 24).encode(each) for each in (blocks(), blocks() @ turn))
    assert np.abs(one.astype(int) - other)[..., :-1].max() <= 1


def test_a_point_off_the_sample_s_axes_is_near_its_like_alone():
    sample, stray = F.pad(blocks()[:1], (0, 1)), 9 * F.one_hot(torch.tensor([[64] * 4]))
    codes = (quantizer := Quantizer(sample, 24)).encode(torch.cat([sample, stray], dim=1))[0]
    scores = scan([quantizer.near(0, codes[-1, :-2], 1.0)], [[codes]])
    assert set(scores.argsort()[-4:]) == {400, 401, 402, 403}


def test_the_pursuit_finds_the_block_that_a_distance_is_made_of():
    offsets = (points := blocks()) - points[:, :1]
    distances, shares = 2 * offsets[1].square().sum(dim=1), torch.full((400,), 1 / 400)
    (place, weight, _), *others = pursued(offsets, distances, shares)
    assert (place, weight) == (1, pytest.approx(2, abs=0.1))
    assert all(abs(each) < 0.05 for _, each, _ in others)


def test_directions_count_when_a_scan_is_refined():
    quantizer, directions = Quantizer(points := blocks(), 24), torch.randn(64, 3)
    codes = quantizer.encode(points)[0]
    scores = quantizer.near(0, codes[7, :-2], 0.5, directions).scores(codes)
    gaps = points[0] - points[0, 7]
    wanted = 0.5 * gaps.square().sum(dim=1) + (gaps @ directions).square().sum(dim=1)
    assert scores[7] - scores == pytest.approx(wanted, abs=0.15, rel=0.03)


@pytest.mark.parametrize("count", [1, 30, 5000, 30_000])
@pytest.mark.parametrize("period", [9, 20_000])
def test_the_largest_are_found_whatever_the_sample_shows(count, period):
    values = np.random.default_rng(0).integers(100, size=20_000) + 100 * (
        np.arange(20_000) % period == 0
    )
    assert sorted(values[largest(values, count)]) == sorted(values)[-count:]


@pytest.mark.parametrize("length", [20, 1000, 1024])
def test_the_greatest_are_those_of_topk(length):
    values = torch.randn(5, length, generator=torch.Generator().manual_seed(0))
    assert all(map(torch.equal, greatest(values, 17), values.topk(17)))


@pytest.mark.parametrize("asked", SEARCHES.values(), ids=SEARCHES)
@pytest.mark.parametrize("is_new", [False, True])
def test_every_way_of_asking_gives_the_exact_distances(index, toys, asked, is_new):
    query = toys / QUERY if is_new else QUERY
    found, exact = (index.search(query, **asked, exact=each) for each in (False, True))
    assert [e["distance"] for e in found] == pytest.approx([e["distance"] for e in exact], abs=1e-4)


def test_a_saved_aspect_reads_no_embedding_but_the_query_s(index, monkeypatch):
    monkeypatch.setattr(Snapshot, "stored_parts", None)
    assert {hit["row"]["colour"] for hit in index.search(QUERY, aspect="hue")} == {"blue"}


def test_pages_cut_one_list(index):
    pages = [
        index.search(QUERY, examples=OTHERS, offset=each, top_k=15) for each in (0, 15, 30, 45)
    ]
    names = [hit["file_name"] for page in pages for hit in page]
    assert {e["file_name"] for e in index.search(QUERY, examples=OTHERS, top_k=60)} == set(names)
    assert len(names) == 60


def test_only_a_picture_that_is_new_or_replaced_gets_a_new_code(worked_out, index, tmp_path, toys):
    index.add(OTHERS[0], toys / QUERY)
    index.add("new.png", disc("blue"))
    worked_out.clear()
    hits = Index(tmp_path / "index").search(QUERY, aspect="hue", top_k=2)
    assert {hit["file_name"] for hit in hits} == {QUERY, OTHERS[0]}
    # The second file is too short to be kept, and a few of the first's rows are checked.
    assert sum(worked_out) <= 181 - 128 + 1 + 4


def test_an_aspect_that_is_defined_anew_leaves_no_older_codes(index, tmp_path):
    (old,) = (folder := tmp_path / "index").glob("derived-*")
    (folder / "derived-an-older-kind.npy").touch()
    index.define("hue", values=["left", "right"])
    (new,) = folder.glob("derived-*")
    assert new != old


def test_only_the_oldest_aspects_lose_their_codes(index, tmp_path, monkeypatch):
    monkeypatch.setattr("aspect_fsl.search.derived.MOST_PASSING", 1)
    index.search(QUERY)
    for name in ("colour", "side", "size"):
        index.search(QUERY, aspect=name)
    kinds = sorted(file.name.split("-")[2][:5] for file in tmp_path.glob("index/derived-*"))
    assert kinds == ["aspec", "aspec", "plain"]


@pytest.mark.parametrize("different", [1, 3])
def test_many_copies_of_a_few_pictures_are_searched(
    built, worded, large, toys, tmp_path, different
):
    (folder := tmp_path / "copies").mkdir()
    for number in range(60):
        shutil.copy(toys / OTHERS[number % different], folder / f"{number}.png")
    index = build_index(folder, tmp_path / "index", model=Index(built / "index").model)
    for asked in ({}, {"aspect": "colour"}, {"text": "red"}):
        hits = index.search("0.png", **asked)
        assert [int(hit["file_name"][:-4]) % different for hit in hits] == [0] * 10


def test_what_is_kept_gives_the_labels_vectors_and_counts_of_the_embeddings(
    index, tmp_path, monkeypatch
):
    def answers(own):
        own.export(file := tmp_path / "vectors.parquet", aspect="hue")
        counts = [each["counts"] for each in own.discover()]
        return np.stack(pd.read_parquet(file).vector), own.label("hue").value.tolist(), counts

    answers(index)
    index.add("new.png", disc("red"))
    vectors, *kept = answers(index)
    monkeypatch.setattr(Snapshot, "is_large", False)
    exact, *measured = answers(Index(tmp_path / "index"))
    assert (vectors, kept) == (pytest.approx(exact, abs=1e-4), measured)


def test_labels_are_kept_for_the_next_process(index, tmp_path):
    before = index.label("hue")
    assert len(list(tmp_path.glob("index/derived-*"))) == 3
    assert Index(tmp_path / "index").label("hue").value.equals(before.value)
