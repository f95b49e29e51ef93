"""Every picture at once: neighbours, and the sets of copies."""

import shutil

import pytest
from pictures import write_copies
from PIL import Image

from aspect_fsl import Index, InputError, build_index

PAIR = ["scene0.jpg", "cropped.jpg"]


@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"aspect": "size", "where": {"session": "s1"}},
        {"aspect": {"side": 1, "colour": 2}, "one_per": "session"},
        {"aspect": "colour", "where": {"colour": "red"}, "min_score": 0.5},
    ],
)
def test_neighbours_are_the_hits_of_a_search(place, rows, asked):
    table = (index := Index(place)).neighbours(**asked, top_k=5)
    assert list(table) == ["file_name", "rank", "neighbour", "distance", "score"]
    assert len(table)
    for name in rows.Photo[::31]:
        own = table[table.file_name == name]
        hits = index.search(name, **asked, top_k=5, exclude_query=True)
        assert own["rank"].tolist() == list(range(1, len(hits) + 1))
        for key in ("distance", "score"):
            assert own[key].tolist() == pytest.approx([e[key] for e in hits], rel=0.02, abs=2e-3)
        # Neighbours are chosen by products in float32, so near ties fall either way, by the CPU.
        every = index.search(name, **asked | {"one_per": None}, top_k=len(rows), exclude_query=True)
        distances = {hit["file_name"]: hit["distance"] for hit in every}
        assert own.neighbour.is_unique
        assert [distances[e] for e in own.neighbour] == pytest.approx(
            [hit["distance"] for hit in hits], abs=3e-5
        )


def test_neighbours_of_a_trained_model_and_of_nothing(index, built, worded):
    table = index.neighbours("colour", top_k=3)
    assert len(table) == 3 * len(index)
    assert (table.file_name.str[:3] == table.neighbour.str[:3]).all()
    assert Index(built / "index").neighbours(where={"price": {"min": 1000}}).empty
    with pytest.raises(InputError, match="limit is 1,000"):
        index.neighbours(top_k=1001)


def test_a_saved_search_brings_its_filter_but_no_change(place):
    (index := Index(place)).define("reds", aspect="side", where={"colour": "red"})
    assert index.neighbours("reds").neighbour.str.contains("red").all()
    index.define("other", differ="side")
    with pytest.raises(InputError, match="saved search with words or a change"):
        index.neighbours("other")


@pytest.fixture(params=["folder", pytest.param("postgres", marks=pytest.mark.slow)])
def copied(request, worded, tmp_path):
    write_copies(folder := tmp_path / "photos", 2, 2, ["cropped"])
    shutil.copy(folder / "blue1.jpg", folder / "blue1 (copy).jpg")
    is_folder = request.param == "folder"
    place = (
        tmp_path / "index"
        if is_folder
        else f"{request.getfixturevalue('postgres').url}#{tmp_path.name}"
    )
    return build_index(folder, place, model=worded)


def test_duplicates_puts_the_best_first_and_deletes_nothing(copied):
    before = sorted(copied.folder.iterdir())
    assert copied.duplicates() == [["blue1.jpg", "blue1 (copy).jpg"], PAIR]
    assert (sorted(copied.folder.iterdir()), len(copied)) == (before, 6)
    copied.remove("cropped.jpg")
    assert len(copied.duplicates()) == 1


def test_one_hit_for_each_set_of_copies(copied):
    hits = [hit["file_name"] for hit in copied.search("scene1.jpg", one_per="copies")]
    assert (len(hits), len(set(hits) & set(PAIR))) == (4, 1)
    hits = copied.search(PAIR[0], one_per="copies", exclude_query=True)
    assert (len(hits), {hit["file_name"] for hit in hits} & set(PAIR)) == (3, set())
    table = copied.neighbours(one_per="copies")
    assert table.groupby("file_name").size().tolist() == [3] * 6


@pytest.mark.parametrize("copied", ["folder"], indirect=True)
def test_a_file_that_is_gone_is_named(copied):
    (copied.folder / "scene1.jpg").unlink()
    with pytest.warns(UserWarning, match=r"gone \(scene1.jpg\)"):
        assert PAIR in copied.duplicates()


@pytest.mark.parametrize("copied", ["folder"], indirect=True)
def test_embeddings_alone_make_no_copies(copied):
    shutil.rmtree(copied.folder)
    with pytest.warns(UserWarning, match="gone"):
        assert copied.duplicates(edited=True) == [["blue1.jpg", "blue1 (copy).jpg"]]


def test_an_edited_picture_joins_its_source_with_its_own_copies_and_says_where(worded, tmp_path):
    write_copies(folder := tmp_path / "photos", 20, 0, ["stamped"])
    for name in ("scene0", "stamped"):
        Image.open(folder / f"{name}.jpg").reduce(2).save(folder / f"small-{name}.png")
    index = build_index(folder, tmp_path / "index", model=worded)
    sets = [["scene0.jpg", "small-scene0.png"], ["stamped.jpg", "small-stamped.png"]]
    assert index.duplicates() == sets
    (found,) = index.duplicates(edited=True)
    assert (found, found.spare) == (sets[0] + sets[1], [sets[0][1], sets[1][1]])
    assert found.differences == {"stamped.jpg": [pytest.approx((0.54, 0.85, 0.93, 0.95), abs=0.04)]}
    hits = index.search("scene0.jpg", one_per="copies", top_k=30)
    assert len(hits) == 21


@pytest.mark.slow
@pytest.mark.parametrize("copied", ["postgres"], indirect=True)
def test_postgres_compares_its_thumbnails_if_it_has_no_files(copied):
    shutil.rmtree(copied.folder)
    assert sorted(map(sorted, copied.duplicates()))[1] == sorted(PAIR)
