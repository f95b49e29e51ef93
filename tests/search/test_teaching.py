"""Few labels, words that say nothing, strays, corrections and marks."""

import shutil

import numpy as np
import pytest
from PIL import Image
from toys import COLOURS, SIZES

from aspect_fsl import Index, InputError, build_index, classify
from aspect_fsl.aspects.saved import Saved
from aspect_fsl.explorer.steps import Steps
from aspect_fsl.model.packing import pack
from aspect_fsl.search.served import ServedIndex

QUERY = "blue-large-left-0-0.png"


@pytest.fixture
def folder(toys, tmp_path):
    return shutil.copytree(toys / "images", tmp_path / "pictures")


@pytest.fixture
def every(folder, worded, tmp_path):
    return build_index(folder, tmp_path / "index", model=worded)


def few(folder, part, count, seed=0):
    """So many labels for each value of one part of the files' names."""
    names = np.random.default_rng(seed).permutation(sorted(e.name for e in folder.iterdir()))
    values = np.array([each.split("-")[part] for each in names])
    return {str(name): str(v) for v in sorted(set(values)) for name in names[values == v][:count]}


def guesses(index, aspect, part):
    table = index.label(aspect).query("not given")
    return table.assign(right=table.value == table.file_name.str.split("-").str[part])


def without(folder, word):
    """Takes those pictures away, and gives a function that brings them back."""
    away = folder.with_name("away")
    away.mkdir()
    for each in folder.glob(f"*{word}*"):
        each.rename(away / each.name)
    return lambda: shutil.copytree(away, folder, dirs_exist_ok=True)


def test_a_few_labels_teach_an_aspect_that_no_word_or_plain_likeness_shows(every, folder):
    every.define("size", labels=few(folder, 1, 5))
    table = guesses(every, "size", 1)
    assert table.right.mean() > 0.8
    assert 0.5 < table.confidence.mean() < table.right.mean() + 0.05
    by_size, plainly = (
        np.mean(["large" in hit["file_name"] for hit in every.search(QUERY, aspect=e, top_k=60)])
        for e in ("size", None)
    )
    assert by_size > max(0.85, plainly + 0.2)


@pytest.mark.parametrize(
    "names", [("kind 1", "kind 2", "kind 3"), ("left", "right", "other")], ids=["nothing", "else"]
)
def test_words_that_say_nothing_or_something_else_do_not_overrule_labels(every, folder, names):
    called = dict(zip(COLOURS, names, strict=True))
    every.define("hue", labels={name: called[each] for name, each in few(folder, 0, 3).items()})
    table = every.label("hue")
    assert (table.value == table.file_name.str.split("-").str[0].map(called)).mean() > 0.95


def test_typed_values_that_say_nothing_rank_as_plain_similarity_does_and_are_unsure(every):
    with pytest.warns(UserWarning, match="do not divide"):
        every.define("pets", values=["cat", "dog"])
    typed, plain = (
        {hit["file_name"] for hit in every.search(QUERY, aspect=each, top_k=30)}
        for each in ("pets", None)
    )
    assert len(typed & plain) >= 28
    assert every.label("pets").confidence.max() < 0.55


@pytest.mark.parametrize("count", [1, 2, 5])
def test_nothing_is_sure_of_an_aspect_that_cannot_be_seen(every, folder, count):
    confidences = []
    for seed in range(10):
        every.define(f"session {seed}", labels=few(folder, 3, count, seed))
        confidences.append(guesses(every, f"session {seed}", 3).confidence)
    assert np.max(confidences) < 0.9
    assert count == 1 or np.mean(confidences) < 1 / 5 + 0.15


def test_labels_of_one_value_make_nothing_sure(every, folder):
    labels = {name: each for name, each in few(folder, 1, 3).items() if each == "small"}
    every.define("size", labels=labels, values=list(SIZES))
    assert guesses(every, "size", 1).confidence.max() < 0.9


@pytest.mark.parametrize("way", ["labels", "values"])
@pytest.mark.parametrize("later", [False, True])
def test_a_stray_gets_no_value_and_the_last_rank(folder, worded, tmp_path, way, later):
    bring_back, path = without(folder, "green"), tmp_path / "index"
    if not later:
        shutil.copy(tmp_path / "away/green-large-left-0-0.png", folder)
    sides = {name: each for name, each in few(folder, 2, 4).items() if "green" not in name}
    index = build_index(folder, path, model=worded)
    index.define("wall", **{way: sides if way == "labels" else ["left", "right"]})
    before = index.vectors([QUERY], aspect="wall")
    if later:
        bring_back()
        index = build_index(folder, path)
        # Nor does a correction take them in.
        for _ in range(way == "labels"):
            assert (index.vectors([QUERY], aspect="wall") == before).all()
            Steps(lambda: ServedIndex(path)).label("wall", [QUERY], "left")
    table = index.label("wall")
    is_green = table.file_name.str.startswith("green")
    assert ((table.value == "") == is_green).all()
    assert table.confidence[is_green].max() == 0
    hits = index.search(QUERY, aspect="wall", top_k=len(index))[-is_green.sum() :]
    assert all("green" in hit["file_name"] and hit["score"] < 0.01 for hit in hits)


def test_a_labelled_picture_is_no_stray(folder, worded, tmp_path):
    without(folder, "green")
    shutil.copy(tmp_path / "away" / (odd := "green-large-left-0-0.png"), folder)
    (index := build_index(folder, tmp_path / "index", model=worded)).define(
        "wall", labels=few(folder, 2, 4) | {odd: "left"}
    )
    ranked = [hit["file_name"] for hit in index.search(QUERY, aspect="wall", top_k=len(index))]
    assert ranked.index(odd) <= 60


def test_a_corrected_aspect_keeps_its_whole_list_open(folder, worded, tmp_path):
    bring_back, path = without(folder, "green"), tmp_path / "index"
    build_index(folder, path, model=worded)
    Steps(lambda: ServedIndex(path)).label("colour", [QUERY], "red")
    bring_back()
    table = guesses(index := build_index(folder, path), "colour", 0)
    assert table.right.all()
    assert len(index.rows(where={"colour": "green"})) == 60


def test_a_correction_gives_no_value_to_the_pictures_that_had_none(every, folder, tmp_path):
    (file := tmp_path / "own.toml").write_text('[wall]\napplies_to = "red"\nvalues = "left, right"')
    before = build_index(folder, path := tmp_path / "index", vocabulary=file).label("wall")
    Steps(lambda: ServedIndex(path)).label("wall", ["red-large-left-0-0.png"], "right")
    after = every.label("wall")
    assert (before.value == "").sum() == 120
    assert after.file_name[after.value != before.value].tolist() == ["red-large-left-0-0.png"]


def test_does_not_apply_is_a_label_that_teaches(every, folder):
    labels = {
        name: "Does not apply" if "green" in name else each
        for name, each in few(folder, 0, 3).items()
    }
    every.define("hue", labels=labels)
    table = every.label("hue")
    assert ((table.value == "") == table.file_name.str.startswith("green")).all()
    assert (table.given.sum(), every.aspects()["hue"]["values"]) == (9, ["blue", "red"])
    assert len(every.rows(where={"hue": None})) == 60


def test_a_filter_on_a_value_that_no_picture_has_passes_none(folder, worded, tmp_path):
    for each in folder.glob("[bg]*"):
        each.unlink()
    index = build_index(folder, tmp_path / "index", model=worded)
    for colour in ("green", "blue"):
        with pytest.warns(UserWarning, match=f"No picture has '{colour}'"):
            assert index.rows(where={"colour": colour}) == []
    assert len(index.rows(where={"colour": "red"})) == 60


@pytest.mark.parametrize(
    "asked", [{}, {"aspect": "colour"}, {"box": (0, 0, 0.5, 1)}, {"text": "blue"}], ids=str
)
@pytest.mark.parametrize("mark", ["like", "dislike"])
def test_one_right_mark_keeps_the_good_hits_and_their_scores(every, asked, mark):
    before = every.search(QUERY, **asked, top_k=11)
    marked = before[3]["file_name"] if mark == "like" else "red-small-right-0-0.png"
    after = every.search(QUERY, **asked, **{mark: [marked]}, top_k=10)
    kinds = [{tuple(hit["file_name"].split("-")[:1]) for hit in each} for each in (before, after)]
    assert kinds[0] == kinds[1]
    assert np.mean([e["score"] for e in after]) > np.mean([e["score"] for e in before]) - 0.1


def test_a_dislike_alone_corrects_plain_similarity_and_shows_no_aspect(every):
    plain = [hit["file_name"] for hit in every.search(QUERY, top_k=len(every))]
    for place in (30, 90, 179):
        found = every.search(QUERY, dislike=[plain[place]], top_k=10)
        assert len({hit["file_name"] for hit in found} & set(plain[:10])) >= 8


def test_classify_learns_the_aspect_from_its_support_and_refuses_a_stray(folder, worded, tmp_path):
    without(folder, "green")
    for name, size in (labels := few(folder, 1, 8)).items():
        (tmp_path / "support" / size).mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / name, tmp_path / "support" / size)
    files = [each for each in sorted(folder.iterdir()) if each.name not in labels]

    def right(**options):
        found = classify(files, tmp_path / "support", model=worded, **options)
        return np.mean(
            [each["label"] in file.name for each, file in zip(found, files, strict=True)]
        )

    assert right() > max(0.85, right(classifier="prototypes"))
    # The tiny tower sees toys of one colour and side as copies, so a few leave the reach to rounding.
    for file in files:
        shutil.copy(file, tmp_path / "support" / file.name.split("-")[1])
    stray = Image.open(tmp_path / "away/green-large-left-0-0.png")
    assert classify([stray], tmp_path / "support", model=worded) == [{"label": None, "score": 0}]


def test_a_saved_aspect_of_a_later_release_is_refused_by_name(every, folder, tmp_path):
    with pytest.raises(InputError, match="mine has format version 99"):
        Saved.from_bytes(pack({"format_version": 99}, {}), "mine")
    every.define("size", labels=few(folder, 1, 2))
    assert Index(tmp_path / "index").label("size").equals(every.label("size"))
