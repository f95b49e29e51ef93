"""The counts, the values of a query, and the piles that the explorer shows."""

import pytest
from clients import QUERY, WRITE, client_of

from aspect_fsl import Index


@pytest.fixture
def ask(place):
    with client_of(place) as client:

        def post(route, **body):
            return client.post(f"/explorer/{route}", json=body, headers=WRITE).json()

        yield post


def counts(answer):
    return {e["name"]: {v["value"]: v["count"] for v in e["values"]} for e in answer["aspects"]}


def test_each_count_is_what_its_filter_passes(ask, place, rows):
    Index(place).define("hue", values=["red", "blue"])
    ask("labels", aspect="hue", pictures=[QUERY], value="teal")
    found = counts(ask("overview", where={"size": "large"}))
    assert found["colour (seen)"] == {"red": 20, "green": 20, "blue": 20}
    codes = rows[rows["size"] == "large"].Code
    assert found["Code"] == {"X3": (codes != "").sum(), None: (codes == "").sum()}
    assert ("teal" in found["hue"], found["tags"]["left"]) == (True, 30)
    assert not {"Price", "Photo", "shop"} & found.keys()
    for name, values in found.items():
        for value, count in values.items():
            assert len(Index(place).rows(where={"size": "large"} | {name: value})) == count


def test_a_large_collection_is_first_counted_from_a_draw(ask, monkeypatch):
    monkeypatch.setattr("aspect_fsl.explorer.facets.FIRST_COUNTED", 90)
    first, full = ask("overview"), ask("overview", fully=True)
    assert [(each["counted"], each["final"]) for each in (first, full)] == [
        (90, False),
        (180, True),
    ]
    assert counts(full)["side (seen)"] == {"left": 90, "right": 90}
    assert counts(first)["side (seen)"] == pytest.approx(counts(full)["side (seen)"], abs=20)


def test_a_grid_counts_each_pair_and_says_what_it_left_out(ask, monkeypatch):
    monkeypatch.setattr("aspect_fsl.explorer.facets.MOST_ON_A_SIDE", 2)
    found = ask("grid", across="colour (seen)", down="colour")
    assert (found["across"]["left_out"], found["down"]["left_out"]) == (1, 1)
    for row, cells in zip(found["down"]["values"], found["cells"], strict=True):
        for column, cell in zip(found["across"]["values"], cells, strict=True):
            assert cell["count"] == 60 * (row["value"] == column["value"])
    assert ask("grid", across="size", down="side", where={"Price": {"min": 999}})["total"] == 0


def test_a_query_has_its_cells_and_what_is_seen_and_a_part_only_the_latter(ask):
    def values(**asked):
        return {each["aspect"]: each["value"] for each in ask("values", **asked)["has"]}

    seen = {"colour (seen)": "blue", "side (seen)": "left"}
    assert values(query=QUERY).items() >= (seen | {"size": "large", "tags": "blue; left"}).items()
    of_part = values(query=QUERY, box=[0, 0, 0.6, 1])
    assert {name: each for name, each in of_part.items() if not name.startswith("look")} == seen
