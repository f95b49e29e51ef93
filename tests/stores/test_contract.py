"""What holds of an index in every store."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psycopg
import pytest
from pictures import disc
from toys import COLOURS, toy

from aspect_fsl import Index, InputError
from aspect_fsl.encoding.cache import cache_folder
from aspect_fsl.explorer.steps import Steps
from aspect_fsl.search.build import copy_index
from aspect_fsl.search.served import ServedIndex
from aspect_fsl.stores import store_at
from aspect_fsl.stores.batch import Batch, Embeddings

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
    """Hits that are as close as the last may take each other's place."""
    distances = [{hit["file_name"]: hit["distance"] for hit in hits} for hits in (found, expected)]
    assert list(distances[0].values()) == pytest.approx(list(distances[1].values()), abs=1e-4)
    for own, others in (distances, distances[::-1]):
        last = max(others.values())
        assert own == pytest.approx({name: others.get(name, last) for name in own}, abs=1e-5)
    assert (QUERY in names(found)) == (QUERY in names(expected))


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


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [({"min": -2, "max": 10}, [0, 1, 2]), ("9.5..", [2, 3]), (["..0", 100], [0, 3]), (10, [2])],
)
def test_numbers_are_compared_as_numbers(place, wanted, expected):
    index = Index(place)
    pictures = names(index.rows(limit=5))
    for name, cell in zip(pictures, ["-2", "9", "10.0", "100", "none"], strict=True):
        index.update(name, {"weight": cell})
    index.remove(pictures[4])
    assert names(index.rows(where={"weight": wanted})) == [pictures[each] for each in expected]


def test_a_picture_may_have_several_embeddings(place):
    store, parts = store_at(place), np.arange(24, dtype="<f2").reshape(2, 3, 4)
    with store.view() as view:
        ids = view.select()[:3]
        whole, hashes = view.embeddings(ids), np.array([each.hash for each in view.pictures(ids)])
    store.append(
        lambda view: Batch(
            view.settings,
            embeddings=[Embeddings(view.settings.encoder, hashes[:2], parts, region=7)],
        )
    )
    with store_at(place).view() as view:
        assert view.regions() == [0, 1, 7]
        assert np.array_equal(view.embeddings(ids[[1, 0]], region=7), parts[::-1])
        assert np.array_equal(view.embeddings(ids), whole)
        with pytest.raises(InputError, match="lost some regions"):
            view.embeddings(ids, region=7)


def test_names_are_found_together(place):
    index, long = Index(place), "語" * 700 + "é"
    for name in (f"{long}1.png", f"{long}2.png"):
        index.add(name, disc("red"))
    index.remove(QUERY)
    asked = [f"{long}2.png", QUERY, long[:-1] + "e\u03011.png", "\ud800", "a\0b", f"{long}2.png"]
    with store_at(place).view() as view:
        assert view.find_all(asked) == [181, None, 180, None, None, 181]
        assert [each.name for each in view.pictures(view.find_all([QUERY], False))] == [QUERY]
        assert view.find_all([]) == view.find_all(["\ud800"])[1:] == []


def test_a_batch_that_fails_leaves_nothing(place):
    def copies():
        yield 1, b"jpeg"
        raise KeyboardInterrupt

    def batch(view):
        gone = view.pictures([view.find(QUERY)])[0]._replace(present=False)
        return Batch(view.settings, [gone], copies=copies(), aspects={"half": b"done"})

    with pytest.raises(KeyboardInterrupt):
        store_at(place).append(batch)
    with store_at(place).view() as view:
        assert (len(view), view.copy_of(1), dict(view.aspects)) == (180, None, {})


def test_writers_take_turns_and_lose_no_label(place):
    pictures = names(Index(place).rows(limit=6))
    Index(place).define("hue", values=list(COLOURS))

    def write(name):
        index = ServedIndex(place)
        Steps(lambda: index).label("hue", [name], "red")
        index.update(QUERY, {name: "seen"})

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, pictures))
    assert Index(place).label("hue").query("given").file_name.tolist() == pictures
    assert names(Index(place).rows(where=dict.fromkeys(pictures, "seen"))) == [QUERY]


def test_a_label_follows_its_cell_in_every_service(place):
    first, second = Index(place), Index(place)
    assert first.label("side").set_index("file_name").value[QUERY] == "left"
    first.search(QUERY, aspect="Code")
    second.update(QUERY, {"side": "right", "Code": "X9"})
    assert first.label("side").set_index("file_name").value[QUERY] == "right"
    assert first.label("side").equals(second.label("side"))
    assert_same(first.search(QUERY, aspect="Code"), second.search(QUERY, aspect="Code"))


def test_aspects_that_agree_on_a_few_pictures_share_no_codes(place, large, monkeypatch):
    monkeypatch.setattr("aspect_fsl.search.derived.Derived._agrees", lambda *_: True)
    index = Index(place)
    for name, values in [
        ("one", ["red", "blue"]),
        ("two", ["left", "right"]),
        ("one", ["red", "green"]),
    ]:
        index.define(name, values=values)
        assert_same(index.search(QUERY, aspect=name), index.search(QUERY, aspect=name, exact=True))


def test_nothing_is_left_of_an_upload_that_is_removed_or_replaced(place, tmp_path):
    index, jpegs = ServedIndex(place), {}
    for name, colour in [
        ("a.png", "pink"),
        ("twin.png", "pink"),
        ("b.png", "teal"),
        ("b.png", "gold"),
    ]:
        index.add(name, disc(colour))
        jpegs[colour] = index.picture(name).hash, index.thumbnail(index.picture(name), 320)
    index.remove("b.png")
    index.remove("a.png")
    with store_at(place).view() as view:
        assert [bool(view.copy_of(hash)) for hash, _ in jpegs.values()] == [True, False, False]
    files = [*tmp_path.glob("index/*.*"), *cache_folder().glob("thumbnails/*/*")]
    assert not any(
        jpegs[each][1] in file.read_bytes() for file in files for each in ("teal", "gold")
    )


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
    with pytest.raises(InputError, match=r"exists.*--overwrite replaces"):
        copy_index(str(built / "index"), url)


def test_a_schema_that_is_not_ours_is_left_alone(postgres, built):
    with psycopg.connect(postgres.url) as connection:
        connection.execute("CREATE SCHEMA shop")
    with pytest.raises(InputError, match="did not make"):
        copy_index(str(built / "index"), f"{postgres.url}#shop", overwrite=True)
    with pytest.raises(InputError, match="is no collection"):
        Index(f"{postgres.url}#shop")


def test_codes_that_were_deleted_are_derived_again(postgres, built, worded, large):
    before = copy_index(str(built / "index"), url := f"{postgres.url}#dropped").search(QUERY)
    with psycopg.connect(postgres.url) as connection:
        assert connection.execute("DELETE FROM dropped.embeddings WHERE region < 0").rowcount
    shutil.rmtree(cache_folder() / "codes")
    assert Index(url).search(QUERY) == before
