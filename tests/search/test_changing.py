"""The same in this, different in that."""

import pytest
from PIL import Image
from toys import toy

from aspect_fsl import Index, InputError, build_index

QUERY = "blue-large-left-0-0.png"
IN_SHOP = f"images/{QUERY}"


def looks(hits):
    """The colours and sides among them."""
    return {tuple(hit["file_name"].removeprefix("images/").split("-")[0:3:2]) for hit in hits}


@pytest.mark.parametrize("kept", [None, "side"])
@pytest.mark.parametrize("value", ["red", " RED", "red-small-right-0-1.png"])
def test_a_change_gives_the_new_value_and_keeps_the_rest(spoken, kept, value):
    hits = spoken.search(QUERY, aspect=kept, change={"colour": value}, top_k=4)
    assert looks(hits) == {("red", "left")}


def test_the_new_value_may_be_a_picture_from_elsewhere(spoken, toys):
    for shown in (toy(toys, "green", side="right"), Image.open(toy(toys, "green"))):
        hits = spoken.search(QUERY, aspect="side", change={"color": shown}, top_k=4)
        assert looks(hits) == {("green", "left")}


def test_differ_gives_any_other_value_and_joins_a_change(spoken):
    hits = spoken.search(QUERY, aspect="side", differ="colour", top_k=12)
    assert looks(hits) == {("red", "left"), ("green", "left")}
    hits = spoken.search(QUERY, change={"colour": "green"}, differ=["side"])
    assert looks(hits[:1]) == {("green", "right")}


@pytest.mark.parametrize("part", [{"box": (0, 0, 0.5, 1)}, {"focus": "left"}])
def test_a_change_applies_to_a_part(spoken, part):
    hits = spoken.search(QUERY, change={"colour": "red"}, top_k=3, **part)
    assert {colour for colour, _ in looks(hits)} == {"red"}
    assert all("box" in hit for hit in hits)


def test_a_change_takes_marks(spoken):
    like, dislike = "red-large-left-0-0.png", "blue-large-left-0-1.png"
    hits = spoken.search(QUERY, change={"colour": "red"}, like=[like], dislike=[dislike], top_k=99)
    assert looks(hits[:3]) == {("red", "left")}
    assert len(hits) == len(spoken) - 3
    assert not {QUERY, like, dislike} & {hit["file_name"] for hit in hits}


def test_a_value_that_the_aspect_lacks_is_taken_as_words(spoken):
    with pytest.warns(UserWarning, match="colour has no value 'reddish'.*taken as words"):
        hits = spoken.search(QUERY, aspect="side", change={"colour": "reddish"}, top_k=4)
    assert looks(hits) == {("red", "left")}


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"change": {"color": "red"}, "aspect": "colour"}, "keep colour and to change it"),
        ({"differ": "side", "aspect": {"colour": 1, "side": 2}}, "keep side and to change it"),
        ({"change": {"colour": "red"}, "differ": "colour"}, "colour is to change twice"),
        ({"change": {"colour": ["red", "green"]}}, "one new value of colour"),
        ({"change": {"colour": " "}}, "one new value of colour"),
        ({"change": {"colour": "gone.png"}}, "gone.png"),
        ({"change": "red"}, "as a mapping"),
        ({"differ": "qqq"}, "qqq"),
        ({"differ": "side", "query": None, "text": "red"}, "give a query too"),
    ],
)
def test_a_change_that_cannot_be_is_named(spoken, asked, message):
    with pytest.raises(InputError, match=message):
        spoken.search(**{"query": QUERY} | asked)


def test_filled_cells_decide_and_a_filter_still_holds(place):
    asked = {"where": {"session": "s3"}, "aspect": "side", "top_k": 99}
    hits = Index(place).search(IN_SHOP, change={"Colour": "red"}, **asked)
    assert {(hit["row"]["colour"], hit["row"]["session"]) for hit in hits} == {("red", "s3")}
    assert (len(hits), looks(hits[:6])) == (12, {("red", "left")})
    hits = Index(place).search(IN_SHOP, differ="tags", top_k=999)
    assert looks(hits) == {("red", "right"), ("green", "right")}


def test_an_empty_cell_is_read_from_the_picture(place):
    index, red = Index(place), "images/red-large-left-0-0.png"
    index.update(red, {"colour": None})
    index.update(green := red.replace("red", "green"), {"colour": None})
    hits = index.search(IN_SHOP, aspect="side", change={"colour": "red"}, top_k=30)
    assert {red, green} & {hit["file_name"] for hit in hits} == {red}


def test_a_large_collection_gives_the_changed_value(place, large):
    (index := Index(place)).define("hue", values=["red", "green", "blue"])
    assert looks(index.search(IN_SHOP, aspect="side", change={"hue": "red"})) == {("red", "left")}


@pytest.mark.parametrize("wanted", ["red", "green", "blue"])
@pytest.mark.parametrize("own", ["red", "green", "blue"])
def test_a_trained_aspect_changes_to_that_of_a_picture(index, own, wanted):
    change = {"colour": f"{wanted}-small-right-0-0.png"}
    hits = index.search(f"{own}-large-left-0-0.png", aspect="side", change=change, top_k=3)
    assert looks(hits) == {(wanted, "left")}


@pytest.mark.parametrize("value", ["red", "red-small-right-0-1.png"])
def test_a_saved_change_serves_any_query_and_outlasts_an_update(spoken, gallery, value):
    spoken.define("in red", aspect="side", change={"colour": value})
    again = build_index(gallery, gallery.parent / "index")
    assert looks(again.search(QUERY, aspect="in red", top_k=4)) == {("red", "left")}
    hits = again.search("green-small-right-0-0.png", aspect="in red", top_k=4)
    assert looks(hits) == {("red", "right")}


def test_a_typed_value_that_shares_its_pictures_with_others_can_be_the_new_one(spoken):
    spoken.define("hue", values=["red", "a red one", "reddish", "green", "blue"])
    hits = spoken.search(QUERY, aspect="side", change={"hue": "reddish"}, top_k=4)
    assert looks(hits) == {("red", "left")}
