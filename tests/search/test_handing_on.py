"""An index's aspects as models, models as its aspects, and asking it what to label."""

import base64
import json
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from clients import QUERY, WRITE, client_of
from toys import COLOURS, SIZES, small_model

from aspect_fsl import AspectCTMModel, Index, InputError, build_index, fit
from aspect_fsl.explorer.steps import Steps
from aspect_fsl.search.served import ServedIndex

EXAMPLES = [f"images/{each}-large-left-0-0.png" for each in COLOURS]


def truth(names, place):
    return {name: name.rpartition("/")[2].split("-")[place] for name in names}


@pytest.fixture
def index(place):
    return Index(place)


@pytest.fixture(scope="module")
def names(rows):
    return list(rows.Photo)


@pytest.fixture
def sizes(index, names):
    return index.define("bulk", labels=truth(names[::10], 1))


def choices(names, place, count):
    rng, values = np.random.default_rng(0), truth(names, place)
    drawn = rng.choice(names, (20 * count, 3)).tolist()
    return [tuple(e) for e in drawn if values[e[0]] == values[e[1]] != values[e[2]]][:count]


WAYS = {
    "labels": {"labels": truth(EXAMPLES, 0)},
    "values": {"values": ["left", "right"]},
    "ordered": {"column": "size", "values": list(SIZES), "ordered": True},
    "examples": {"examples": EXAMPLES},
    "marks": {"query": QUERY, "like": EXAMPLES[:1], "dislike": EXAMPLES[1:2]},
    "mix": {"aspect": {"colour": 1, "side": 2}, "applies_to": "red"},
    "triplets": {"triplets": [EXAMPLES, EXAMPLES[::-1]]},
}


@pytest.mark.parametrize("way", WAYS)
def test_any_saved_aspect_becomes_a_model_that_another_index_takes_in(
    way, built, gallery, worded, tmp_path, encoded
):
    index = Index(shutil.copytree(built / "index", tmp_path / "first"))
    index.define("mine", **WAYS[way])
    index.as_model("mine").save_pretrained(tmp_path / "model")
    model, files = AspectCTMModel.from_pretrained(tmp_path / "model"), sorted(gallery.iterdir())
    vectors = index.vectors(files, aspect="mine")
    assert model.encode(files, precision="auto") == pytest.approx(vectors, abs=0.02)
    other = build_index(gallery, tmp_path / "other", model=worded)
    encoded.clear()
    other.define("theirs", model=tmp_path / "model")
    found = Index(tmp_path / "other").vectors([e.name for e in files], aspect="theirs")
    assert found == pytest.approx(vectors, abs=0.02)
    assert len(other.search(files[0].name, aspect="theirs")) == 10
    assert encoded == []
    if model.taught["mine"].labels:
        labels = [each["label"] for each in model.predict(files)]
        assert list(other.label("theirs").value) == labels
        assert [each["label"] for each in index.predict(files, aspect="mine")] == labels
    else:
        with pytest.raises(InputError, match="no values"):
            model.predict(files)


@pytest.mark.parametrize("settings", [{"alignment_weight": 0.5}, {"traversal": "deepset"}])
def test_a_trained_models_examples_become_a_model_too(settings, gallery, tmp_path):
    index, files = (
        build_index(gallery, tmp_path / "index", model=small_model(**settings)),
        [*gallery.iterdir()],
    )
    index.define("shown", examples=files[:3])
    index.as_model("shown").save_pretrained(tmp_path / "model")
    found = AspectCTMModel.from_pretrained(tmp_path / "model").encode(files)
    assert found == pytest.approx(index.vectors(files, aspect="shown"), abs=1e-4)


def test_the_indexs_model_keeps_the_saved_aspects_under_their_names(index, names, toys, tmp_path):
    index.define("colour", labels=truth(names[::10], 2))
    index.define("shown", examples=EXAMPLES)
    index.model.save_pretrained(tmp_path / "model")
    model, files = (
        AspectCTMModel.from_pretrained(tmp_path / "model"),
        [toys / e for e in names[::9]],
    )
    sides = list(truth(names[::9], 2).values())
    assert [each["label"] for each in model.predict(files, aspect="Colour")] == sides
    with pytest.raises(InputError, match="taught colour, shown; name one"):
        model.predict(files)
    other = build_index(toys / "images", tmp_path / "other", model=tmp_path / "model")
    assert list(other.label("colour").value[::9]) == list(truth(sorted(names)[::9], 2).values())
    other.forget("colour")
    other.forget("shown")
    assert other.model.taught == {}
    assert set(other.label("colour").value) == set(COLOURS)


def test_the_classes_that_a_run_kept_do_not_hide_a_column(toys, trained, tmp_path):
    files = [toys / each for each in EXAMPLES]
    model = fit(files, ["a", "b", "c"], name="session", model=trained)
    index = build_index(toys, tmp_path / "index", model=model)
    assert index.aspects()["session"]["source"] == "column"


def test_a_model_of_another_encoder_or_with_nothing_taught_is_refused(index, toys, worded):
    files = [toys / each for each in EXAMPLES]
    with pytest.raises(InputError, match="another encoder"):
        index.define("theirs", model=fit(files, list(COLOURS), model=small_model()))
    with pytest.raises(InputError, match="taught no aspect"):
        index.define("theirs", model=worded)
    assert "theirs" not in index.aspects()


def test_a_correction_keeps_what_a_model_knew_and_can_be_withdrawn(
    index, place, names, toys, worded
):
    known = truth(names[::10], 1)
    model = fit([toys / e for e in known], known.values(), unlabelled=toys, model=worded)
    index.define("theirs", model=model)
    before, steps = index.label("theirs"), Steps(lambda: ServedIndex(place))
    for name in names[:2]:
        steps.label("theirs", [name], "small")
    after = index.label("theirs")
    assert (after.given.sum(), (after.value == before.value).mean() > 0.95) == (2, True)
    steps.label("theirs", names[:2], None)
    assert index.label("theirs").equals(before)


def test_a_right_label_costs_a_model_none_of_its_confidence(index, names, toys, worded):
    known = truth(names[::5], 0)
    model = fit([toys / e for e in known], known.values(), unlabelled=toys, model=worded)
    assert index.define("theirs", model=model) is None
    assert (index.label("theirs", precision=0.9).value != "").mean() > 0.9
    quality = index.define("theirs", model=model, labels=pd.Series(truth(names[1:2], 0)))
    assert quality["expected_accuracy"] > 0.9
    assert (index.label("theirs", precision=0.9).value != "").mean() > 0.9


def test_a_model_of_other_pictures_says_so(index, names, toys, worded):
    known = truth([each for each in names if "red" in each], 2)
    with pytest.warns(UserWarning, match="67% of the index's pictures are unlike"):
        index.define("theirs", model=fit([toys / e for e in known], known.values(), model=worded))


def test_plain_similarity_is_exported(index, place, names, command, tmp_path):
    command("export", place, "--output", tmp_path / "v.parquet", "--as-model", tmp_path / "plain")
    table = pd.read_parquet(tmp_path / "v.parquet")
    vectors, query = np.stack(table.vector), index.vectors([QUERY])[0]
    gaps = dict(zip(table.file_name, np.square(vectors - query).sum(axis=1), strict=True))
    hits = index.search(QUERY, top_k=50)
    assert [gaps[e["file_name"]] for e in hits] == pytest.approx(
        [e["distance"] for e in hits], abs=1e-3
    )
    model = AspectCTMModel.from_pretrained(tmp_path / "plain")
    assert model.encode(index.folder / QUERY, precision="auto") == pytest.approx(query, abs=0.05)


def test_the_first_suggestions_cover_the_collection(index, place, command):
    first = index.suggest(count=6)
    assert len(set(zip(truth(first, 0).values(), truth(first, 2).values(), strict=True))) == 6
    assert index.suggest(count=9)[:6] == first == command("suggest", place, "--count", 6).split()
    assert len(set(index.suggest(count=1000))) == len(index)
    for count in (0, 1001, 2.5):
        with pytest.raises(InputError, match="from 1 to 1,000"):
            index.suggest(count=count)


def test_the_next_ones_are_unlabelled_and_find_a_value_that_no_label_has(index, names, toys):
    labels = {name: each for name, each in truth(names[::10], 0).items() if each != "green"}
    index.add("copy.png", toys / next(iter(labels)))
    index.define("hue", labels=labels)
    assert Counter(truth(index.suggest("hue", count=2), 0).values())["green"] == 2
    assert set(index.suggest("hue", count=1000)) == set(names) - set(labels)
    with pytest.raises(InputError, match="knows no aspect"):
        index.suggest("nothing")


@pytest.mark.parametrize("place_in_name", [0, 1, 3], ids=["clear", "hard", "unseen"])
def test_it_expects_the_accuracy_that_it_gets(built, worded, tmp_path, names, place_in_name):
    index, every = (
        Index(shutil.copytree(built / "index", tmp_path / "index")),
        truth(names, place_in_name),
    )
    known = index.suggest(count=12)
    for _ in range(4):
        quality = index.define("mine", labels={each: every[each] for each in known})
        known += index.suggest("mine", count=6)
    table = index.label("mine").query("not given")
    # Of five sessions that cannot be seen, a fifth are right by chance.
    right = 0.2 if place_in_name == 3 else (table.value == table.file_name.map(every)).mean()
    low, high = quality["expected_interval"]
    assert low - 0.03 <= right <= high + 0.03
    assert high - low < 0.4
    assert quality["expected_accuracy"] == pytest.approx(right, abs=0.15)
    assert (low < 0.2) == (place_in_name == 3)


def test_it_names_the_values_that_it_confuses(index, names):
    labels = {
        name: f"red {place % 2}" if each == "red" else each
        for place, (name, each) in enumerate(truth(names[::3], 0).items())
    }
    assert index.define("hue", labels=labels)["confused"] == [["red 0", "red 1"]]


def test_a_wanted_precision_leaves_the_unsure_empty(index, names, place, command, tmp_path):
    every = {e: truth([e], 3)[e] if "red" in e else truth([e], 0)[e] for e in names}
    index.define("mixed", labels={each: every[each] for each in names[::3]})
    loose, strict = (index.label("mixed", precision=e).query("not given") for e in (None, 0.8))
    accepted = strict[strict.value != ""]
    assert (loose.value == loose.file_name.map(every)).mean() < 0.8
    assert (accepted.value == accepted.file_name.map(every)).mean() >= 0.8
    assert len(accepted) > len(strict) / 2
    words = "label", place, "--aspect", "mixed", "--precision", 0.8, "--output", tmp_path / "a.csv"
    assert f"{len(strict) - len(accepted)} left empty as too unsure" in command(*words)
    with pytest.raises(InputError, match="between 0 and 1"):
        index.label("mixed", precision=95)
    with pytest.raises(InputError, match="No labels have tested"):
        index.label("colour (seen)", precision=0.9)


def test_ordered_values_give_positions_and_the_worst_come_first(
    index, names, place, command, tmp_path
):
    labels = truth(names[::7], 1)
    pd.Series(labels, name="Grade").rename_axis("file_name").to_csv(file := tmp_path / "labels.csv")
    flags = "--labels", file, "--values", ",".join(SIZES), "--ordered"
    assert "It expects to get" in command("aspects", place, "grade", *flags)
    # A second table adds to the first.
    file.write_text(f"file_name;label\n{names[1]};None of these\n")
    command("aspects", place, "grade", "--labels", file)
    assert index.label("grade").given.sum() == len(labels) + 1
    command("label", place, "--aspect", "grade", "--output", output := tmp_path / "out.csv")
    table = pd.read_csv(output)
    ranks = table.file_name.map(truth(names, 1)).map(list(SIZES).index)
    assert table.position.corr(ranks) > 0.9
    assert table.position.dropna().is_monotonic_decreasing
    assert table.set_index("file_name").position.isna()[names[1]]
    assert ((table.position - ranks)[table.given].abs().max() < 0.5, ranks[:40].mean() > 1.9) == (
        True,
        True,
    )
    hits = [hit["file_name"] for hit in index.search(QUERY, aspect="grade", top_k=len(index))]
    order = pd.Series(range(len(hits))).groupby(list(truth(hits, 1).values())).median()
    assert list(order.sort_values().index) == ["large", "medium", "small"]


def test_a_table_of_labels_is_refused_if_it_holds_guesses_or_contradicts_itself(
    built, worded, command, refusal, tmp_path
):
    place = shutil.copytree(built / "index", tmp_path / "index")
    command("label", place, "--aspect", "colour", "--output", file := tmp_path / "a.csv")
    assert "holds guesses" in refusal("aspects", place, "mine", "--labels", file)
    file.write_text(f"file_name,label\n{QUERY},a\n{EXAMPLES[0]},b\n{QUERY},b\n")
    assert f"line 4: {QUERY} is 'b' here" in refusal("aspects", place, "mine", "--labels", file)


def test_a_stray_is_the_most_unusual_in_any_aspect(index, sizes):
    index.add("noise.png", np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8) // 8)
    for aspect in ("bulk", "colour (seen)"):
        unusual = index.label(aspect).set_index("file_name").unusual
        assert (unusual.idxmax(), unusual.between(0, 1).all()) == ("noise.png", True)
    table = index.label("bulk")
    assert ((table.unusual > 0.5) == (table.value == "")).all()


def test_triplets_teach_likeness_and_outlast_the_encoder(index, place, names, command, tmp_path):
    pd.DataFrame(choices(names, 1, 300), columns=["query", "chosen", "rejected"]).to_csv(
        file := tmp_path / "clicks.csv", index=False
    )
    printed = command("aspects", place, "similar", "--triplets", file, "--json")
    quality = json.loads(printed)["quality"]
    assert quality["agreement"] > max(0.85, quality["plain"]["agreement"])

    def share():
        hits = Index(place).search(QUERY, aspect="similar", top_k=40)
        return np.mean(["large" in hit["file_name"] for hit in hits])

    assert share() > 0.85
    build_index(tmp_path / "shop", place, model=small_model(alignment_weight=0.5), overwrite=True)
    assert share() > 0.7


def test_triplets_that_name_too_many_pictures_are_sampled(index, names, monkeypatch):
    monkeypatch.setattr("aspect_fsl.search.triplets.MOST_PICTURES", 90)
    quality = index.define("similar", triplets=choices(names, 0, 300))
    assert (30 <= quality["triplets"] < 90, quality["agreement"] > 0.9) == (True, True)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"triplets": [(QUERY, "nowhere.png", EXAMPLES[0])]}, "triplet names an unknown.*nowhere"),
        ({"triplets": [EXAMPLES], "labels": {QUERY: "a"}}, "either --triplets or --labels"),
        ({"model": "any", "values": ["a", "b"]}, "either --model or --values"),
        ({"labels": truth(EXAMPLES, 0), "ordered": True}, "need their order"),
        ({"labels": truth(EXAMPLES, 1)}, "only one value, 'large'"),
    ],
)
def test_a_mistake_in_teaching_is_named(built, worded, given, message):
    with pytest.raises(InputError, match=message):
        Index(built / "index").define("mine", **given)


def test_the_service_predicts_encodes_and_suggests_and_adds_nothing(
    index, place, sizes, toys, names
):
    content, count = (toys / QUERY).read_bytes(), len(index)
    pictures = [{"base64": base64.b64encode(content).decode()}, names[0]]
    with client_of(place) as client:

        def post(route, **body):
            return client.post(route, json=body).json()

        found = post("/predict", pictures=pictures, aspect="bulk")["predictions"]
        assert [each["label"] for each in found] == ["large", "small"]
        form = client.post("/predict", files={"pictures": content}, data={"aspect": "bulk"})
        assert form.json()["predictions"][0]["label"] == "large"
        for aspect in ("bulk", None):
            vectors = index.vectors([content, names[0]], aspect=aspect)
            found = post("/vectors", pictures=pictures, aspect=aspect)["vectors"]
            assert np.array(found) == pytest.approx(vectors, abs=1e-3)
        assert post("/suggest", aspect="bulk", count=3)["suggestions"] == index.suggest(
            "bulk", count=3
        )
        assert "no picture" in post("/vectors", pictures=[str(toys / QUERY)])["detail"]
        for body, status in (
            ({"triplets": choices(names, 0, 30)}, 200),
            ({"column": "size", "values": list(SIZES), "ordered": True}, 200),
            ({"triplets": "clicks.csv"}, 422),
            ({"model": "user/defects"}, 422),
        ):
            assert client.put("/aspects/mine", json=body, headers=WRITE).status_code == status
        row = client.get("/labels/mine?limit=1&precision=0.9").json()["labels"][0]
        assert (row["value"], round(row["position"]), row["unusual"] < 0.5) == ("large", 2, True)
    assert len(index) == count
