"""The aspects that a collection has: discovered, in a user's words, as filters, and where they apply."""

import json

import pytest
from PIL import Image
from toys import COLOURS, SIDES

from aspect_fsl import Index, InputError, build_index
from aspect_fsl.explorer.steps import Steps
from aspect_fsl.search.served import ServedIndex
from aspect_fsl_cli.main import app, run

QUERY = "blue-large-left-0-0.png"
OWN = """
["Wall side"]
also = ["wall"]
applies_to = "red"
values = ["left", "right"]
"""


def names(found):
    return {each["file_name"] for each in found}


def holding(gallery, word):
    return {each.name for each in gallery.iterdir() if word in each.name}


def test_discovery_finds_each_aspect_once_with_its_counts(spoken):
    found = {each["name"]: each for each in spoken.discover()}
    # The toys' sizes have no words.
    assert all(value.startswith("group") for e in list(found.values())[2:] for value in e["values"])
    found = dict(list(found.items())[:2])
    assert {name: each["counts"] for name, each in found.items()} == {
        "colour": dict.fromkeys(COLOURS, 12),
        "side": dict.fromkeys(SIDES, 18),
    }
    for name, each in found.items():
        assert spoken.label(name).value.value_counts().to_dict() == each["counts"]
        assert all(value in own for value, typical in each["typical"].items() for own in typical)


def test_a_model_with_no_words_finds_groups(toys, trained, tmp_path):
    index = build_index(toys / "images", tmp_path / "index", model=trained)
    (found,) = index.discover()
    groups = index.label(found["name"]).groupby("value").file_name.agg(list)
    assert groups.map(len).to_dict() == found["counts"]
    # Each group is of one colour, one size or one side.
    assert all(set.intersection(*(set(e.split("-")[:3]) for e in group)) for group in groups)
    assert names(index.rows(where={"look": "group 1"})) == set(groups["group 1"])


def test_describe_prints_and_draws(spoken, tmp_path, command):
    printed = command("describe", tmp_path / "index", "--plot", tmp_path / "overview.png")
    assert "colour: 3 values" in printed
    assert Image.open(tmp_path / "overview.png").height > 500
    lines = command("describe", tmp_path / "index", "--json").splitlines()
    assert list(map(json.loads, lines)) == spoken.discover()


def test_only_the_values_that_it_has_are_shown(gallery, worded, tmp_path):
    for name in holding(gallery, "green"):
        (gallery / name).unlink()
    index = build_index(gallery, tmp_path / "index", model=worded)
    assert index.aspects()["colour"]["values"] == ["red", "blue"]
    with pytest.warns(UserWarning, match="No picture has 'green'.*it has red, blue"):
        assert index.rows(where={"colour": "green"}) == []
    (gallery / QUERY).unlink()
    assert build_index(gallery, tmp_path / "index").discover() == []


def test_where_takes_what_is_seen_and_the_labels_that_correct_it(spoken, gallery, tmp_path):
    assert names(spoken.rows(where={"color": "Red"})) == holding(gallery, "red")
    hits = spoken.search(QUERY, where={"colour": "red,green", "side": ["right"]}, top_k=99)
    assert names(hits) == holding(gallery, "right") - holding(gallery, "blue")
    steps = Steps(lambda: ServedIndex(tmp_path / "index"))
    steps.label("colour", [QUERY], "red")
    assert names(spoken.rows(where={"colour": "red"})) == holding(gallery, "red") | {QUERY}
    steps.label("colour", [QUERY], None)
    assert spoken.aspects()["colour"]["source"] == "built-in"
    for where, cause in [
        ({"colour": "rde"}, "did you mean red"),
        ({"colour": {"min": 1}}, "takes no range"),
        ({"colur": "red"}, "did you mean colour"),
    ]:
        with pytest.raises(InputError, match=cause):
            spoken.rows(where=where)


def test_a_column_comes_first_and_the_command_says_so(place, large, capsys, tmp_path):
    (index := Index(place)).update(query := f"images/{QUERY}", {"colour": "red"})
    assert query in names(index.rows(where={"colour": "red"}))
    hits = index.search(query, aspect="side", where={"colour (seen)": "blue"}, top_k=20)
    assert hits[0]["file_name"] == query
    assert all("blue" in name and "left" in name for name in names(hits))
    assert {each["name"] for each in index.discover()[:2]} == {"colour (seen)", "side (seen)"}
    assert not run(app, ["search", place, query, "--aspect=side", "--where=colour=red"])
    said = capsys.readouterr().err
    assert "Took the built-in aspect side, and not the column" in said
    assert "Filtered by the column colour" in said


@pytest.mark.parametrize(
    "asked",
    [
        {"values": list(SIDES)},
        {"aspect": "side"},
        {"labels": {QUERY: "left", "blue-large-right-0-0.png": "right"}},
    ],
)
def test_a_picture_that_it_does_not_apply_to_has_no_label_and_ranks_last(spoken, gallery, asked):
    spoken.define("of blue", **asked, applies_to="blue")
    labels = spoken.label("of blue").set_index("file_name")
    assert set(labels.index[labels.value != ""]) == (blue := holding(gallery, "blue"))
    assert labels.confidence[labels.value == ""].max() == 0
    for more in ({}, {"like": ["blue-small-left-0-0.png"]}, {"aspect": {"of blue": 1, "side": 9}}):
        hits = spoken.search(QUERY, **{"aspect": "of blue"} | more, top_k=11)
        assert names(hits) <= blue
    with pytest.warns(UserWarning, match="does not seem to apply to the query"):
        spoken.search("red-large-left-0-0.png", aspect="of blue")


def test_a_users_vocabulary_is_added_with_no_encoding_and_stays(
    spoken, gallery, tmp_path, encoded, command
):
    (file := tmp_path / "own.toml").write_text(OWN.replace("\n", "\r\n"), "utf-8-sig")
    command("index", gallery, "--output", path := tmp_path / "index", "--vocabulary", file)
    assert encoded == []
    file.write_text('[tint]\nvalues = "red, green, blue,"')
    build_index(gallery, path, vocabulary=file)
    known = (index := build_index(gallery, path)).aspects()
    assert known["wall side"] == {"source": "vocabulary", "values": list(SIDES)}
    assert known["tint"] == {"source": "vocabulary", "values": list(COLOURS)}
    with pytest.warns(UserWarning, match="Took 'wall' as the aspect wall side"):
        labels = index.label("wall").query("value != ''")
    assert set(labels.file_name) == holding(gallery, "red")
    index.forget("Wall side")
    assert {"tint", "wall side"} & index.aspects().keys() == {"tint"}


def test_a_users_vocabulary_does_not_hide_a_column(place, tmp_path):
    (file := tmp_path / "own.toml").write_text('[size]\nvalues = ["left", "right"]')
    known = build_index(tmp_path / "shop", place, vocabulary=file).aspects()
    assert (known["size"]["source"], known["size (seen)"]["source"]) == ("column", "vocabulary")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no aspect"),
        ("[heel type]", "not TOML.*line 1"),
        ('values = ["a", "b"]', "'values'.*square brackets"),
        ('[heel]\nvalues = ["flat"]', "'heel'.*at least two values"),
        ('[heel]\nvalues = "flat, Flat"', "'heel'.*'flat' is given twice"),
        ("[heel]\nvalues = [1, 2]", "'heel'.*list of words"),
        ('[heel]\nvalue = ["a", "b"]', "'heel'.*did you mean values"),
        ('[heel]\nvalues = ["a", "b"]\nprompts = "a heel"', "'heel'.*no {}"),
        ('[heel]\nvalues = ["a", "b"]\napplies_to = 3', "'heel'.*applies_to"),
        ('[heel]\nvalues = "a, b"\n[Heel]\nvalues = "a, b"', "'Heel'.*given twice"),
        ("#" * 1_000_001, "over the limit"),
    ],
    ids=lambda each: each[:24],
)
def test_a_faulty_vocabulary_is_named_before_any_work(gallery, tmp_path, text, cause):
    (file := tmp_path / "own.toml").write_text(text)
    with pytest.raises(InputError, match=rf"own\.toml.*{cause}"):
        build_index(gallery, tmp_path / "index", model="no such model", vocabulary=file)
    assert not (tmp_path / "index").exists()
