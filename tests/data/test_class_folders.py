"""What folders' names say of classes and splits."""

import warnings

import datasets
import pytest
from pictures import disc
from toys import small_model

from aspect_fsl import classify, fit
from aspect_fsl.data.class_folders import folder_columns
from aspect_fsl.data.split_names import split_named
from aspect_fsl.sources import open_catalog

MODEL = small_model()


def read(*folders):
    """Each folder's class and split, and what the user is told. A folder holds four pictures."""
    names = [f"{folder}/{number}.png".lstrip("/") for folder in folders for number in range(4)]
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        table = folder_columns(names)[::4]
    columns = (list(table.get(name, [""] * len(table))) for name in ("label", "split"))
    return *columns, " ".join(str(each.message) for each in said)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train/{}", "test/{}"),
        ("Training Set/{}", "TestSet/{}"),
        ("01_train/{}", "03_hold-out/{}"),
        ("train2017/{}", "test_images/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("archive/pets/train/{}", "archive/pets/test/{}"),
        ("train/images/{}", "test/{}"),
        ("train/{}/images", "test/{}"),
        ("train/{}/day1", "test/{}/2024-03-01"),
        ("{}/train", "{}/test"),
        ("pets/{}/train", "pets/{}/testing"),
        ("{}_train", "{}_test"),
        ("train/train_{}", "test/{}_test"),
        ("train/{}", "test/second visit/{}"),
        ("train/pets/{}", "test/{}"),
    ],
)
@pytest.mark.parametrize("stray", [None, "", "docs/figures"])
def test_the_splits_are_found_in_any_layout_and_beside_strays(train, test, stray):
    folders = [each.format(name) for each in (train, test) for name in ("cat", "dog")]
    labels, splits, said = read(*folders, *[stray] * (stray is not None))
    assert labels[:4] == ["cat", "dog"] * 2
    assert list(map(split_named, splits)) == [0, 0, 2, 2, -1][: len(labels)]
    assert labels[4:] in ([], [""])
    assert ("outside the class folders" in said) == (stray is not None) == bool(said)


@pytest.mark.parametrize(
    ("folders", "labels"),
    [
        ("car train bus", "car train bus"),
        ("valid invalid", "valid invalid"),
        ("test_tube train flask beaker", "test_tube train flask beaker"),
        ("car/day1 train/day1 train/day2", "car train train"),
        ("car/train car/test train/train train/test", "car car train train"),
        ("train/car train/train test/car test/train", "car train car train"),
        ("train/cat train/dog test/Cat test/zebra", "cat dog cat zebra"),
        ("train/a train/A test/A", "a A A"),
        ("train/0 train/1 test/1", "0 1 1"),
        ("photos/cat photos/dog", "cat dog"),
        ("red/day1 red/day2 blue/day1 blue/batch_b", "red red blue blue"),
        ("red/Monday red/20240105 blue/march_2024", "red red blue"),
        ("0/2024-01-05/cam1 0/2024-01-06/cam1 1/2024-01-05/cam2", "0 0 1"),
        ("red red/day2 blue", "red red blue"),
        ("red/red blue/blue", "red blue"),
        ("day1 day2", "day1 day2"),
        ("grade1_train grade2_train grade3_train grade1_test", "grade1 grade2 grade3 grade1"),
        ("TrainOak TrainB-12 TestOak TestB-12", "Oak B-12 Oak B-12"),
        ("1_cat_train 2_dog_train 3_cat_test 4_dog_test", "cat dog cat dog"),
        ("train/0_train train/1_train test/0_test test/1_test", "0 1 0 1"),
    ],
)
def test_a_class_is_its_folder_less_wrappers_and_batches(folders, labels):
    assert read(*folders.split())[::2] == (labels.split(), "")


@pytest.mark.parametrize(
    ("folders", "labels"),
    [
        ("ill/p01 ill/p02 well/p03", "ill ill well"),
        ("red red/more red/old blue", "red red red blue"),
        ("day1/red day1/blue day2/red", "red blue red"),
        ("patient1/0 patient1/1 patient2/0", "0 1 0"),
        ("exp1/control exp1/treated exp2/control", "control treated control"),
        ("red/red_1 red/red_2 blue/blue_1", "red red blue"),
        ("red/day1 red/day2 blue/day1 blue/retakes", "red red blue blue"),
    ],
)
def test_other_subfolders_that_count_as_their_class_are_pointed_out(folders, labels):
    found, _, said = read(*folders.split())
    assert (found, "only one level" in said) == (labels.split(), True)


@pytest.mark.parametrize(
    "folders",
    ["pets/cat pets/dog plants/fern", "greek/character01 greek/character02 latin/character01"],
)
def test_nested_classes_stay_apart_and_the_layout_is_named(folders):
    labels, _, said = read(*folders.split())
    assert (labels, "nested" in said, "--label level1" in said) == (folders.split(), True, True)


def test_a_lone_training_folder_is_a_split_beside_other_pictures():
    assert read("train/cat", "train/dog", "new")[:2] == (["cat", "dog", ""], ["train", "train", ""])


@pytest.mark.parametrize(
    ("test", "label"), [("test/cat", "cat"), ("cat/test", "cat"), ("test", "")]
)
def test_classes_beside_a_lone_test_folder_are_the_training_split(test, label):
    assert read("cat", "dog", test)[:2] == (["cat", "dog", label], ["train", "train", "test"])


@pytest.mark.parametrize(("taught", "label"), [("dog", ""), ("unknown", "unknown")])
def test_a_folder_that_only_holds_the_test_is_no_class(taught, label):
    assert read("train/cat", f"train/{taught}", "test/unknown")[0] == ["cat", taught, label]


def put(folder, colours):
    for name, colour in colours.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(2):
            disc(tuple(each + 9 * number for each in colour)).save(folder / name / f"{number}.png")
    return folder


RED, BLUE = (200, 0, 0), (0, 0, 200)


@pytest.mark.filterwarnings("ignore")
def test_classify_and_fit_learn_from_the_training_split_alone(tmp_path):
    folders = {"Training/a": RED, "Training/A": BLUE, "test/b": RED, "": BLUE}
    asked = [disc(RED), disc(BLUE)]
    for classifier in ("reader", "prototypes"):
        found = classify(asked, put(tmp_path, folders), model=MODEL, classifier=classifier)
        assert [each["label"] for each in found] == ["a", "A"]
    assert sorted(fit(tmp_path, model=MODEL).taught_aspect().labels) == ["A", "a"]


@pytest.mark.filterwarnings("ignore")
def test_a_level_of_nested_folders_may_be_chosen(tmp_path):
    put(tmp_path, {"red/anna": RED, "red/ben": RED, "blue/anna": BLUE})
    assert classify([disc(RED)], tmp_path, model=MODEL, label="level1")[0]["label"] == "red"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tables", [[""], ["all/train/", "all/test/"]])
def test_a_table_that_names_no_split_gets_those_of_the_folders(tmp_path, tables):
    put(tmp_path, {"all/train": RED, "all/test": BLUE, "": RED})
    for place in tables:
        names = [f"{e}/0.png" for e in ("all/train", "all/test") if e.startswith(place[:-1])]
        rows = "".join(f"{each.removeprefix(place)},x\n" for each in names)
        (tmp_path / place / "metadata.csv").write_text(f"file_name,kind\n{rows}")
    assert open_catalog(tmp_path).table.to_dict("list") == {
        "kind": ["x", "x"],
        "split": ["test", "train"],
    }


@pytest.mark.filterwarnings("ignore")
def test_a_stray_is_never_the_training_split(tmp_path):
    put(tmp_path, {"test/red": RED, "test/blue": BLUE, "": RED, "docs": RED})
    assert sorted(fit(tmp_path, model=MODEL).taught_aspect().labels) == ["blue", "red"]


def rows(labels, kind, **more):
    data = datasets.Dataset.from_dict({"image": [disc(RED)] * len(labels), "label": labels} | more)
    return data.cast_column("image", datasets.Image()).cast_column("label", kind)


@pytest.mark.parametrize("is_saved", [False, True])
def test_each_split_of_a_dataset_is_read_by_its_own_features(tmp_path, is_saved):
    data = datasets.DatasetDict(
        train=rows([0, 1, 2], datasets.ClassLabel(names=["red", "green", "blue"]), day=[1, 2, 3]),
        validation=rows([2, -1], datasets.Value("int64")),
        test=rows([1, 0], datasets.ClassLabel(names=["green", "blue"]), split=["train"] * 2),
    )
    for split, part in data.items() if is_saved else ():
        part.to_parquet(tmp_path / f"{split}.parquet")
    catalog = open_catalog(tmp_path if is_saved else data)
    assert catalog.table.to_dict("list") == {
        "label": ["red", "green", "blue", "blue", "", "blue", "green"],
        "day": ["1", "2", "3", "", "", "", ""],
        "split": ["train"] * 3 + ["validation"] * 2 + ["test"] * 2,
    }
    assert len(set(catalog.hashes)) == 1
