"""Groups, readings, and saving what a search used."""

import json

import numpy as np
import pytest
from PIL import Image
from toys import COLOURS, SIDES

from aspect_fsl import Index, InputError, build_index

QUERY, OTHER = "blue-large-left-0-0.png", "red-small-right-0-1.png"
EXAMPLES = [f"{colour}-small-right-0-0.png" for colour in COLOURS]
BY_COLOUR = [[f"{each}-small-left-0-0.png", f"{each}-medium-right-0-1.png"] for each in COLOURS]
BY_SIDE = [[f"red-small-{each}-0-0.png", f"green-medium-{each}-0-1.png"] for each in SIDES]
MARKS = {
    "like": ["blue-small-right-0-0.png", "blue-medium-right-0-1.png"],
    "dislike": ["red-large-left-0-0.png", "green-large-left-0-0.png"],
}


def share(hits, word):
    return sum(word in hit["file_name"] for hit in hits) / len(hits)


def assert_same(found, expected):
    assert [hit["file_name"] for hit in found] == [hit["file_name"] for hit in expected]
    assert [hit["distance"] for hit in found] == pytest.approx(
        [hit["distance"] for hit in expected], rel=1e-3, abs=1e-4
    )


@pytest.mark.parametrize("which", ["spoken", "index"])
def test_groups_show_the_aspect_that_their_members_share(request, which):
    index = request.getfixturevalue(which)
    assert share(index.search(QUERY, groups=BY_COLOUR, top_k=12), "blue") == 1
    assert share(index.search(QUERY, groups=BY_SIDE, top_k=12), "left") == 1
    ragged = [[*BY_COLOUR[0], "red-large-right-0-1.png"], *BY_COLOUR[1:]]
    assert share(index.search(QUERY, groups=ragged, top_k=12), "blue") == 1


@pytest.mark.parametrize("groups", [BY_COLOUR, BY_SIDE])
def test_the_order_of_groups_and_of_their_members_changes_nothing(spoken, groups):
    turned = [group[::-1] for group in groups[::-1]]
    assert_same(spoken.search(QUERY, groups=turned), spoken.search(QUERY, groups=groups))


def test_what_is_shown_is_named_with_its_other_readings(spoken, tmp_path, command):
    assert spoken.readings(groups=BY_COLOUR)[0] == "colour"
    assert spoken.readings(groups=BY_SIDE)[0] == "side"
    assert spoken.readings(QUERY, **MARKS)[0] == "colour"
    both = [
        [f"{c}-{size}-{s}-0-0.png" for size in ("small", "large")]
        for c, s in zip(COLOURS, SIDES, strict=False)
    ]
    assert {"colour", "side"} <= set(spoken.readings(groups=both))
    flags = [f"--group={','.join(group)}" for group in BY_SIDE]
    assert "in side (read from the groups)" in command("search", tmp_path / "index", QUERY, *flags)


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        ([BY_COLOUR[0], [QUERY]], f"Group 2 has only {QUERY}"),
        ([BY_COLOUR[0], []], "Group 2 has no picture"),
        ([[QUERY, OTHER], [EXAMPLES[0], QUERY]], f"{QUERY} is in group 2 and in group 1"),
        ([[QUERY, QUERY], BY_COLOUR[0]], f"{QUERY} is twice in group 1"),
        (BY_COLOUR[:1], "One group"),
        (BY_COLOUR[0], "as lists of images"),
        ([[QUERY, OTHER]] * 65, "limit is 64 groups"),
    ],
)
def test_a_faulty_group_is_named(spoken, groups, cause):
    for call in (spoken.search, lambda _, **asked: spoken.define("mine", **asked)):
        with pytest.raises(InputError, match=cause):
            call(QUERY, groups=groups)
    assert "mine" not in spoken.aspects()


@pytest.mark.parametrize(
    "asked",
    [
        {"aspect": "color"},
        {"aspect": {"colour": 3, "side": 1}},
        {"examples": EXAMPLES},
        {"groups": BY_SIDE},
        MARKS,
        {"like": MARKS["like"]},
        {"aspect": "side", **MARKS},
        {"values": list(SIDES), **MARKS},
        {"examples": EXAMPLES, "dislike": MARKS["dislike"]},
        {"aspect": "side", "text": "green", **MARKS},
        {"aspect": "colour", "focus": "blue"},
        {"aspect": "colour", "box": (0, 0, 0.5, 1)},
        {"aspect": "side", "where": {"colour": ["red", "blue"]}},
        {"aspect": "side", "applies_to": "blue"},
        {"groups": BY_SIDE, "applies_to": "blue", **MARKS},
    ],
    ids=lambda asked: "+".join(asked),
)
def test_from_the_same_query_a_saved_name_gives_the_same_hits(spoken, tmp_path, asked):
    expected = spoken.search(QUERY, **asked, top_k=20)
    # Neither a name that says something nor one that it refers to changes anything.
    for name in ("green", "side"):
        spoken.define(name, query=QUERY, **asked)
        assert_same(Index(tmp_path / "index").search(QUERY, aspect=name, top_k=20), expected)
        spoken.forget(name)


def test_saved_likes_need_no_query_and_an_upload_is_the_same_query(spoken, gallery):
    spoken.define("liked", like=MARKS["like"])
    assert_same(spoken.search(aspect="liked"), spoken.search(like=MARKS["like"]))
    upload = np.asarray(Image.open(gallery / QUERY))[::-1].copy()
    spoken.define("outside", query=upload, **MARKS)
    assert_same(spoken.search(upload, aspect={"outside": 1}), spoken.search(upload, **MARKS))


@pytest.mark.parametrize("which", ["spoken", "index"])
def test_saved_marks_are_an_aspect_for_another_query_and_for_export(request, which, tmp_path):
    (index := request.getfixturevalue(which)).define("mine", query=QUERY, **MARKS)
    hits = index.search("blue-small-left-0-1.png", aspect="mine", top_k=6)
    assert share(hits, "blue") == 1
    assert index.export(tmp_path / "vectors.jsonl", aspect="mine")["pictures"] == 36


def test_a_saved_search_keeps_what_it_named_and_can_be_refined(spoken, gallery, tmp_path, worded):
    spoken.define("inner", values=list(SIDES))
    spoken.define("outer", query=QUERY, aspect="inner", like=MARKS["like"])
    expected = spoken.search(QUERY, aspect="inner", **MARKS)
    spoken.forget("inner")
    assert_same(spoken.search(QUERY, aspect="outer", dislike=MARKS["dislike"]), expected)
    spoken.define("outer", query=QUERY, aspect="outer", dislike=MARKS["dislike"])
    assert_same(spoken.search(QUERY, aspect="outer"), expected)
    assert set(spoken.label("outer").value) == set(SIDES)
    again = build_index(gallery, tmp_path / "index", model=worded, precision="bf16", overwrite=True)
    assert share(again.search(QUERY, aspect="outer", top_k=4), "blue") == 1


def test_the_command_saves_a_mix_with_marks(spoken, tmp_path, command):
    flags = ["--aspect=side:2", "--aspect=colour", "--like", MARKS["like"][0]]
    command("aspects", path := tmp_path / "index", "mine", "--query", QUERY, *flags)
    found, expected = (
        list(map(json.loads, command("search", path, QUERY, *each, "--json").splitlines()))
        for each in (["--aspect=mine"], flags)
    )
    assert_same(found, expected)
