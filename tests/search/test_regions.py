"""Searching by a part. Each picture is two toys side by side, one of each `side`."""

import json
import shutil

import numpy as np
import pytest
import torch
from fastapi.testclient import TestClient
from PIL import Image
from torch.nn import functional as F
from towers import HALVES, side_by_side
from toys import about

from aspect_fsl import Index, InputError, build_index
from aspect_fsl.regions import WINDOW_BOXES, packed, unpacked
from aspect_fsl.search.served import ServedIndex
from aspect_fsl.stores.folder.view import FolderView
from aspect_fsl.web.explorer import service
from aspect_fsl.web.guard import Access
from aspect_fsl.web.opening import Opening
from aspect_fsl_cli.gallery import search

QUERY = "red-large-left-0-0+blue-large-right-0-0.png"
LEFT, RIGHT = HALVES


@pytest.fixture
def pairs(toys, tmp_path):
    (tmp_path / "pairs").mkdir()
    for names, pixels in side_by_side(sorted(toys.glob("images/*"))).items():
        Image.fromarray(pixels).save(tmp_path / "pairs" / f"{'+'.join(names)}.png")
    return tmp_path / "pairs"


@pytest.fixture(params=["folder", pytest.param("postgres", marks=pytest.mark.slow)])
def output(request, tmp_path):
    if request.param == "folder":
        return tmp_path / "index"
    return f"{request.getfixturevalue('postgres').url}#{tmp_path.name[-40:]}"


@pytest.fixture
def paired(pairs, worded, tmp_path):
    return build_index(pairs, tmp_path / "index", model=worded)


def half_shown(hit):
    """The name of the toy that the hit's box lies in."""
    left, _, right, _ = hit["box"]
    assert right <= 0.5 or left >= 0.5
    return hit["file_name"].removesuffix(".png").split("+")[left >= 0.5]


def test_windows_lose_little_in_four_bits():
    torch.manual_seed(0)
    whole = F.normalize(torch.randn(3, 768))
    windows = F.normalize(whole[:, None] + 0.03 * torch.randn(3, len(WINDOW_BOXES), 768), dim=2)
    windows[0, 0] = whole[0]
    rows = packed(windows, whole)
    found = unpacked(torch.from_numpy(rows), whole)
    assert rows[0].nbytes == 9650
    assert torch.equal(found[:, 0], whole)
    assert F.cosine_similarity(found[:, 1:], windows, dim=2).min() > 0.995


@pytest.mark.parametrize(
    ("asked", "toy"),
    [
        ({"box": LEFT}, "red-large-left-0-0"),
        ({"box": RIGHT}, "blue-large-right-0-0"),
        ({"box": RIGHT, "aspect": "colour"}, "blue-large-right-0-0"),
        ({"focus": "left"}, "red-large-left-0-0"),
        ({"focus": "left", "aspect": "colour"}, "red-large-left-0-0"),
        ({"focus": "right", "values": ["red", "green", "blue"]}, "blue-large-right-0-0"),
        ({"query": None, "text": "green right"}, "green-large-right-0-0"),
    ],
)
def test_hits_have_the_part_wherever_it_lies(pairs, worded, output, asked, toy):
    """Four of the twelve have each toy, two on each half."""
    hits = build_index(pairs, output, model=worded).search(**{"query": QUERY, "top_k": 4} | asked)
    assert list(map(half_shown, hits)) == [toy] * 4


@pytest.mark.parametrize("asked", [{"box": LEFT}, {"focus": "left"}, {"text": "left"}])
def test_a_file_finds_what_its_name_does_with_marks_too(paired, pairs, asked):
    liked = "green-large-left-0-0+red-large-right-0-0.png"
    by_name = paired.search(QUERY, like=[liked], **asked)
    by_file = paired.search(pairs / QUERY, like=[pairs / liked], **asked)
    assert by_file == about(by_name, 0.01)


def test_a_large_collection_finds_parts_too(paired, large):
    for asked in ({"query": QUERY, "box": LEFT}, {"text": "red left"}):
        assert set(map(half_shown, paired.search(top_k=4, **asked))) == {"red-large-left-0-0"}


def test_other_searches_read_no_region(paired, tmp_path, monkeypatch):
    read = []
    for name in ("embeddings", "by_hash"):

        def spy(view, keys, region=0, original=getattr(FolderView, name)):  # noqa: B008
            read.append(region)
            return original(view, keys, region)

        monkeypatch.setattr(FolderView, name, spy)
    for asked in ({}, {"aspect": "colour"}, {"like": [QUERY]}):
        assert "box" not in Index(tmp_path / "index").search(QUERY, **asked)[0]
    assert set(read) == {0}


def test_regions_can_be_left_out_and_added_later(pairs, worded, output, encoded):
    index = build_index(pairs, output, model=worded, regions=False)
    index.add("added.png", pairs / QUERY)
    plain = index.search(QUERY)
    with pytest.raises(InputError, match=r"has no regions.*--regions"):
        index.search(QUERY, focus="left")
    assert "box" not in build_index(pairs, output).search(text="red")[0]
    # The box is then a crop.
    assert index.search(QUERY, box=LEFT) == index.search(
        np.array(Image.open(pairs / QUERY))[:, :32]
    )
    index = build_index(pairs, output, regions=True)
    assert index.search(QUERY) == plain
    index.add("newer.png", Image.open(pairs / QUERY).transpose(Image.Transpose.FLIP_TOP_BOTTOM))
    hits = index.search("added.png", box=LEFT, top_k=6)
    assert {"added.png", "newer.png"} <= {hit["file_name"] for hit in hits}
    encoded.clear()
    assert "box" not in build_index(pairs, output, regions=False).search(text="red")[0]
    assert not encoded


@pytest.mark.parametrize("damage", [b"", b"\xff" * 9000])
def test_lost_regions_stop_only_searches_in_parts_and_are_computed_again(paired, pairs, damage):
    hits, (file,) = paired.search(text="red"), pairs.parent.glob("index/embeddings-*-1-*.bin")
    file.write_bytes(damage)
    assert Index(file.parent).search(QUERY)[0]["file_name"] == QUERY
    with pytest.raises(InputError, match="lost some regions; run aspect-fsl index"):
        Index(file.parent).search(text="red")
    again = build_index(pairs, file.parent).search(text="red")
    assert again == about(hits, abs=1e-3)


def test_a_box_is_of_the_upright_picture(paired, pairs, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = Image.open(pairs / QUERY).transpose(Image.Transpose.ROTATE_90)
    turned.save(tmp_path / "turned.png", exif=exif)
    assert paired.search(tmp_path / "turned.png", box=RIGHT) == paired.search(QUERY, box=RIGHT)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([QUERY, "--box=10,0,30,30"], "lies outside the picture"),
        ([QUERY, "--box=-0.1,0,1,1"], "lies outside the picture"),
        ([QUERY, "--box=nan,0,1,1"], "lies outside the picture"),
        ([QUERY, "--box=0.5,0,0.5,1"], "has no area"),
        ([QUERY, "--box=0,0.9,1,0.1"], "has no area"),
        ([QUERY, "--box=0,0,1"], "four numbers"),
        ([QUERY, "--box=top"], "four numbers"),
        ([QUERY, "--focus= "], "focus is empty"),
        ([QUERY, "--focus=left", "--box=0,0,1,1"], "either --box or --focus"),
        (["--focus=left"], "give a picture too"),
    ],
)
def test_a_wrong_part_is_refused_with_its_cause(paired, tmp_path, refusal, words, message):
    assert message in refusal("search", tmp_path / "index", *words)


def test_a_box_needs_the_file_and_a_focus_does_not(paired, pairs):
    shutil.rmtree(pairs)
    assert half_shown(paired.search(QUERY, focus="left")[0]) == "red-large-left-0-0"
    with pytest.raises(InputError, match="has changed or is gone"):
        paired.search(QUERY, box=LEFT)


def test_a_model_without_regions_says_so(pairs, trained, tmp_path):
    with pytest.raises(InputError, match=r"gives regions.*leave out --regions"):
        build_index(pairs, tmp_path / "index", model=trained, regions=True)


def test_the_plot_draws_the_boxes_on_the_pictures(paired, tmp_path, command, monkeypatch):
    figures = []
    monkeypatch.setattr(
        "aspect_fsl.evaluation.figures.save_figure", lambda *own: figures.append(own)
    )
    monkeypatch.setattr("aspect_fsl.evaluation.figures.MOST_SHOWN", 3)
    with pytest.warns(UserWarning, match="first 3 of 10"):
        search(str(tmp_path / "index"), QUERY, box="0.5,0,1,1", plot=tmp_path / "hits.png")
    drawn = [each.patches[0].get_bbox().extents for each in figures[0][0].axes if each.patches]
    assert len(drawn) == 4
    # The picture is twice as wide as it is high, and lies in the middle of 224 px.
    assert drawn[0] == pytest.approx([111.5, 55.5, 223.5, 167.5])
    lines = command("search", tmp_path / "index", QUERY, "--focus=left", "--json").splitlines()
    assert len(json.loads(lines[0])["box"]) == 4


def test_the_service_takes_a_box_and_a_focus(paired, pairs, tmp_path):
    app = service(Opening(ServedIndex(tmp_path / "index")), Access())
    with TestClient(app, "http://127.0.0.1") as client:
        upload = {"query": (pairs / QUERY).read_bytes()}
        found = client.post("/search", data={"box": json.dumps(LEFT)}, files=upload).json()
        assert list(map(half_shown, found["hits"][:4])) == ["red-large-left-0-0"] * 4
        found = client.post("/search", json={"query": QUERY, "focus": "left"}).json()
        assert found["hits"] == about(paired.search(QUERY, focus="left"), abs=1e-5)
        refused = client.post("/search", json={"query": QUERY, "box": [0, 0, 2, 2]})
        assert (refused.status_code, "outside the picture" in refused.text) == (400, True)
