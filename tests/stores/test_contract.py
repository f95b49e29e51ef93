"""What holds of an index in every store."""

import threading
from pathlib import Path

import psycopg
import pytest
from pictures import disc
from toys import COLOURS, toy

from aspect_fsl import Index, InputError, build_index
from aspect_fsl.search.build import copy_index

QUERY = "images/blue-large-left-0-0.png"
EXAMPLES = [f"images/{colour}-small-right-0-0.png" for colour in COLOURS]
SEARCHES = [
    {},
    {"aspect": "colour"},
    {"aspect": "Code", "where": {"side": "right"}},
    {"aspect": {"colour": 1, "side": 2}},
    {"examples": EXAMPLES, "where": {"price": "10..150", "tags": ["red", "left"]}},
    {"like": EXAMPLES[:1], "dislike": EXAMPLES[1:]},
    {"text": "green"},
]


def names(hits):
    return [hit["file_name"] for hit in hits]


def assert_same(found, expected):
    assert [hit["distance"] for hit in found] == pytest.approx(
        [hit["distance"] for hit in expected], abs=1e-4
    )
    assert (QUERY in names(found)) == (QUERY in names(expected))


@pytest.fixture
def large(monkeypatch):
    """Makes 180 pictures count as many, of which a search measures few."""
    monkeypatch.setattr("aspect_fsl.stores.folder.view.FolderView.is_quick", lambda *_: False)
    monkeypatch.setattr("aspect_fsl.stores.postgres.view.QUICK_ROWS", 0)
    monkeypatch.setattr("aspect_fsl.stores.postgres.view.MOST_UNFILLED", 2)
    monkeypatch.setattr("aspect_fsl.stores.folder.derived.LEAST_ROWS", 100)
    for name, value in {"SPARE": 5, "SHORTLIST": 60, "ROUND": 10}.items():
        monkeypatch.setattr(f"aspect_fsl.search.candidates.{name}", value)


def test_it_gives_the_hits_labels_and_vectors_of_the_folder(place, built):
    index, original = Index(place), Index(built / "index")
    for asked in SEARCHES:
        assert_same(index.search(QUERY, **asked), original.search(QUERY, **asked))
    assert index.search(QUERY)[0]["row"] == original.search(QUERY)[0]["row"]
    assert index.label("code").value.equals(original.label("code").value)
    assert (
        index.rows(where={"size": "large"}, offset=3, limit=2)
        == original.rows(where={"size": "large"})[3:5]
    )


def test_candidates_give_the_exact_hits_also_among_new_pictures(place, toys, large):
    index = Index(place)
    for number in range(4):
        for asked in SEARCHES:
            assert_same(index.search(QUERY, **asked), index.search(QUERY, **asked, exact=True))
        index.remove(names(index.search(QUERY, top_k=2))[1])
        index.add(
            f"new/{number}.png", toys / f"images/blue-large-left-{number}-1.png", {"side": "right"}
        )
    assert len(index.search(QUERY, aspect="colour", where={"price": "..2"})) == 2


def test_another_reader_sees_each_change(place, toys):
    index, other, odd = Index(place), Index(place), 'it\'s "%s" {pictures}'
    index.add("new/é.png", disc("red"), {"COLOUR": "pink", odd: odd})
    assert other.search("new/é.png", top_k=1)[0]["file_name"] == "new/é.png"
    assert names(other.search(QUERY, where={"colour": "pink", odd: odd})) == ["new/é.png"]
    index.add(QUERY, Path(toy(toys)).read_bytes())
    assert set(names(other.search(toy(toys), top_k=2))) == {QUERY, "images/red-small-left-0-0.png"}
    index.update(QUERY, {"colour": "red", "side": None})
    assert [
        other.search(QUERY, where={"photo": QUERY})[0]["row"][key]
        for key in ("colour", "side", "size")
    ] == ["red", "", "large"]
    index.remove(EXAMPLES[0])
    assert len(other) == len(other.search(QUERY, top_k=999)) == 180
    index.define("mine", values=list(COLOURS))
    assert "mine" in other.aspects()
    index.forget("mine")
    assert "mine" not in other.aspects()
    for mistake in (lambda: index.remove(EXAMPLES[0]), lambda: index.update("nowhere", {})):
        with pytest.raises(InputError, match="no picture named"):
            mistake()
    for name in ("../a.png", "/a.png", "C:/a.png", "", "a//b.png"):
        with pytest.raises(InputError, match="is no file_name"):
            index.add(name, disc("red"))


def test_a_reader_never_sees_half_an_update(place, toys):
    writer, reader = Index(place), Index(place)
    writer.add("turn.png", toy(toys), {"colour": "red", "shop": "turning"})

    def write():
        for colour in list(COLOURS) * 8:
            writer.add("turn.png", toy(toys, colour), {"colour": colour})

    (thread := threading.Thread(target=write)).start()
    seen = {True: [], False: []}
    while thread.is_alive():
        (hit,) = reader.search("images/red-small-left-0-0.png", where={"shop": "turning"})
        seen[hit["row"]["colour"] == "red"].append(hit["distance"])
    # Not 0: in bf16 a picture's embedding depends a little on its batch.
    assert max(seen[True]) < min(seen[False]) / 100


def test_indexing_again_keeps_what_was_added(built, worded, toys, tmp_path):
    index = build_index(built / "shop", tmp_path, model=worded, table=built / "shop/styles.csv")
    index.add("new.png", disc("red"), {"colour": "pink"})
    index.remove(QUERY)
    again = build_index(built / "shop", tmp_path)
    assert (len(again), names(again.rows(where={"colour": "pink"}))) == (181, ["new.png"])
    with pytest.warns(UserWarning, match=r"added from outside the folder \(new\.png\)"):
        assert len(build_index(built / "shop", tmp_path, model=worded, overwrite=True)) == 180


def test_a_lost_connection_is_named_and_made_again(postgres, built, worded):
    index = copy_index(str(built / "index"), url := postgres.url.replace("@", ":sesame@") + "#lost")
    before = index.search(QUERY)
    postgres.stop()
    try:
        with pytest.raises(InputError, match="No connection to PostgreSQL") as error:
            index.search(QUERY)
        assert "sesame" not in str(error.value)
    finally:
        postgres.start()
    assert index.search(QUERY) == before
    with pytest.raises(InputError, match="exists; pass --overwrite"):
        copy_index(str(built / "index"), url)


def test_a_schema_that_is_not_ours_is_left_alone(postgres, built):
    with psycopg.connect(postgres.url) as connection:
        connection.execute("CREATE SCHEMA shop")
    with pytest.raises(InputError, match="did not make"):
        copy_index(str(built / "index"), f"{postgres.url}#shop", overwrite=True)
    with pytest.raises(InputError, match="is no collection"):
        Index(f"{postgres.url}#shop")
