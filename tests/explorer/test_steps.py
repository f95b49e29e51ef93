"""What the explorer writes can be taken back exactly."""

import pytest
from clients import QUERY, WRITE, client_of

from aspect_fsl import Index, InputError, build_index
from aspect_fsl.explorer.steps import Steps
from aspect_fsl.search.served import ServedIndex

OTHER = "images/red-small-left-0-0.png"


def steps_of(place):
    index = ServedIndex(place)
    return Steps(lambda: index)


def test_a_label_in_a_column_stays_until_the_table_says_something_new(place, rows, tmp_path):
    steps, files = steps_of(place), rows.Photo[:5].tolist()
    for value in ("tiny", "huge"):
        steps.label("size", files[:3], value)
    steps.turn(steps.label("size", files[3:4], "huge")["step"], undone=True)
    Index(place).update(files[2], {"size": "vast"})
    table = rows.copy()
    table.loc[[1, 3, 4], "size"] = "large"
    table.to_csv(tmp_path / "shop/styles.csv", sep=";", index=False)
    with pytest.warns(UserWarning, match="overrules 2 cells"):
        build_index(tmp_path / "shop", place, table=tmp_path / "shop/styles.csv", overwrite=True)
    index = build_index(tmp_path / "shop", place)
    sizes = index.label("size").set_index("file_name").value
    assert sizes[files].tolist() == ["huge", "large", "small", "large", "large"]
    assert list(index.rows(limit=1)[0]["row"]) == list(rows)
    steps.label("size", files[:1], None)
    assert index.label("size").set_index("file_name").value[files[0]] == "small"


def test_a_new_name_is_a_column_that_goes_with_its_last_label(place):
    steps, index = steps_of(place), Index(place)
    before = index.rows()
    first = steps.label("Shortlist", [QUERY, OTHER], "=yes")["step"]
    assert len(index.rows(where={"shortlist": "=yes"})) == 2
    steps.turn(first, undone=True)
    assert index.rows() == before
    steps.turn(first, undone=False)
    index.update(third := before[-1]["file_name"], {"shortlist": "no"})
    steps.turn(first, undone=True)
    assert [e["file_name"] for e in index.rows(where={"shortlist": {"not": None}})] == [third]


def test_undo_works_when_the_only_other_labelled_picture_is_gone(place):
    steps, index = steps_of(place), Index(place)
    index.define("hue", labels={OTHER: "red"}, values=["blue"])
    index.remove(OTHER)
    before = index.label("hue")
    step = steps.label("hue", [QUERY], "red")["step"]
    with pytest.raises(InputError, match="pictures that are gone, and would be lost"):
        steps.label("hue", [QUERY], None)
    steps.turn(step, undone=True)
    assert index.label("hue").equals(before)


def test_undo_leaves_what_another_has_written_since(place):
    steps, index = steps_of(place), Index(place)
    saving = steps.save("hue", replacing=False, values=["red", "blue"])["step"]
    labelling = steps.label("size", [QUERY], "small")["step"]
    index.define("hue", values=["red", "green"])
    index.update(QUERY, {"size": "medium"})
    for step in (saving, labelling):
        with pytest.raises(InputError, match="changed since"):
            steps.turn(step, undone=True)
    with pytest.raises(InputError, match="before a restart"):
        steps_of(place).turn(saving, undone=True)
    assert index.aspects()["hue"]["values"] == ["red", "green"]


def test_the_released_routes_of_the_piles_answer_as_they_did(place):
    client, move = client_of(place), {"aspect": "size", "file_name": QUERY, "value": "small"}
    assert client.post("/explorer/piles", json=move, headers=WRITE).json() == {"before": "large"}
    piles = client.get("/explorer/piles", params={"aspect": "size", "most": 2}).json()["piles"]
    assert [(e["value"], e["count"], len(e["pictures"])) for e in piles][::2] == [
        ("small", 61, 2),
        ("large", 59, 2),
    ]
    assert f"{QUERY},small," in client.get("/explorer/table?aspect=size").text
