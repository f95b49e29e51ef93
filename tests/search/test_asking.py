"""Searching by words, examples, marks, and saved or mixed aspects."""

import json

import pytest
from PIL import Image
from toys import COLOURS, SIDES, small_model, toy
from transformers import pipeline

from aspect_fsl import Index, InputError, build_index, classify

QUERY = "blue-large-left-0-0.png"
EXAMPLES = [f"{colour}-small-right-0-0.png" for colour in COLOURS]


def share(hits, *words):
    return sum(all(word in hit["file_name"] for word in words) for hit in hits) / len(hits)


@pytest.mark.parametrize(
    ("asked", "word"),
    [
        ({"aspect": " Color"}, "blue"),
        ({"aspect": "side"}, "left"),
        ({"values": list(COLOURS)}, "blue"),
        ({"values": list(SIDES)}, "left"),
        ({"examples": EXAMPLES}, "blue"),
    ],
)
def test_the_hits_share_the_querys_value(spoken, asked, word):
    assert share(spoken.search(QUERY, **asked, top_k=12), word) == 1


def test_text_searches_alone_or_steers_a_query(spoken):
    assert share(spoken.search(text="a green square"), "green") == 1
    assert share(spoken.search(QUERY, text="green", aspect="side", top_k=6), "green", "left") == 1


def test_weights_say_which_aspect_gives_way(spoken):
    for first, second, word in [("colour", "side", "blue"), ("side", "colour", "left")]:
        hits = spoken.search(QUERY, aspect={first: 4, second: 1}, top_k=12)
        assert (share(hits[:6], "blue", "left"), share(hits, word)) == (1, 1)
    assert spoken.search(QUERY, aspect=["colour", "side"]) == spoken.search(
        QUERY, aspect={"colour": 2, "side": 2}
    )


@pytest.mark.parametrize("model", ["trained", "worded"])
def test_marks_teach_the_aspect_and_are_left_out(gallery, request, model):
    index = build_index(gallery, gallery.parent / "index", model=request.getfixturevalue(model))
    same_colour = [
        "blue-small-right-0-0.png",
        "blue-medium-right-0-1.png",
        "blue-small-left-0-0.png",
    ]
    same_side = ["red-large-left-0-0.png", "green-large-left-0-0.png", "red-small-left-0-0.png"]
    assert share(index.search(QUERY, like=same_colour, dislike=same_side, top_k=6), "blue") == 1
    hits = index.search(QUERY, like=same_side, dislike=[gallery / same_colour[0]], top_k=99)
    assert share(hits[:6], "left") == 1
    assert len(hits) == 32
    assert not {*same_side, same_colour[0]} & {hit["file_name"] for hit in hits}


def test_a_saved_aspect_outlives_updates_and_another_model(
    spoken, gallery, toys, trained, tmp_path
):
    path = tmp_path / "index"
    spoken.define("Where", values=list(SIDES))
    spoken.define("side", examples=EXAMPLES)
    assert Index(path).search(QUERY, aspect="where") == spoken.search(QUERY, values=list(SIDES))
    (gallery / "red-large-left-0-0.png").unlink()
    updated = build_index(gallery, path)
    known = updated.aspects()
    assert known["look"]["source"] == "discovered"
    assert {name: each for name, each in known.items() if each["source"] != "discovered"} == {
        "where": {"source": "saved", "values": list(SIDES)},
        "side": {"source": "saved", "values": []},
        "colour": {"source": "built-in", "values": list(COLOURS)},
    }
    assert share(updated.search(QUERY, aspect="side"), "blue") == 1
    rebuilt = build_index(gallery, path, model=trained, overwrite=True)
    assert rebuilt.search(QUERY, aspect="side") == rebuilt.search(QUERY, EXAMPLES)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"aspect": "smell"}, "choose from colour, side"),
        ({"aspect": {"colour": -1}}, "from 0 up"),
        ({"aspect": {"colour": 0}}, "No aspect has a weight"),
        ({"values": ["red"]}, "at least two values"),
        ({"values": ["red", " RED"]}, "'red' is given twice"),
        ({"values": "red,blue"}, "as a list"),
        ({"values": ["red", "blue"], "aspect": "side"}, "not both"),
        ({"like": EXAMPLES, "dislike": EXAMPLES[1:2]}, "both liked and disliked"),
        ({"text": " "}, "text is empty"),
    ],
)
def test_a_mistake_is_named(spoken, asked, cause):
    with pytest.raises(InputError, match=cause):
        spoken.search(QUERY, **asked)


def test_words_need_a_text_tower(gallery, tmp_path):
    index = build_index(gallery, tmp_path / "index", model=small_model())
    for asked in ({"values": ["red", "blue"]}, {"text": "red"}, {"aspect": "colour"}):
        with pytest.raises(InputError, match="no text tower"):
            index.search(QUERY, **asked)


def test_values_that_do_not_divide_the_gallery_get_a_warning(spoken):
    with pytest.warns(UserWarning, match="do not divide"):
        spoken.search(QUERY, values=["cat", "dog"])


def test_match_and_classify_take_words(worded, toys, command):
    task = {"query": toy(toys), "candidates": [toy(toys, "blue"), toy(toys, side="right")]}
    matcher = pipeline("aspect-matching", model=str(worded))
    assert matcher(task, aspect="side")[0]["index"] == 0
    assert matcher(task | {"values": list(COLOURS)})[0]["index"] == 1
    printed = command(
        "match", toy(toys), *task["candidates"], "--aspect=colour", "--model", worded, "--json"
    )
    assert json.loads(printed)[0]["index"] == 1
    for asked, labels in [
        ({"aspect": "colour"}, "blue red"),
        ({"values": list(SIDES)}, "left right"),
    ]:
        found = classify(task["candidates"], model=worded, **asked)
        assert [each["label"] for each in found] == labels.split()


def test_the_commands_mix_define_and_list(spoken, tmp_path, command):
    path = tmp_path / "index"
    command("aspects", path, "where", "--values", "left, right")
    assert json.loads(command("aspects", path, "--json").splitlines()[0])["name"] == "where"
    lines = command("search", path, QUERY, "--aspect=where:3", "--aspect=colour", "--json")
    expected = Index(path).search(QUERY, aspect={"where": 3, "colour": 1})
    assert list(map(json.loads, lines.splitlines())) == expected
    flags = ["--text", "$red$", "--like", QUERY, "--plot", tmp_path / "hits.png"]
    assert 'Most like "$red$" and the likes' in command("search", path, *flags)
    assert Image.open(tmp_path / "hits.png").width > 500
