"""An index of a `datasets.Dataset`."""

import io
import shutil

import datasets
import pytest
from clients import client_of
from datasets import ClassLabel, Dataset, DatasetDict, Features, List, Value
from pictures import disc
from PIL import Image
from toys import small_model

from aspect_fsl import Index, InputError, build_index
from aspect_fsl.data.hf_datasets import read_dataset

pytestmark = pytest.mark.filterwarnings("ignore:.* pictures are gone")
SHADES = [(40 * number, 0, 255 - 40 * number) for number in range(6)]


def discs(**columns):
    return Dataset.from_dict({"image": list(map(disc, SHADES)), "n": range(6), **columns})


def of_paths(*paths, **columns):
    return Dataset.from_dict({"image": paths, **columns}).cast_column("image", datasets.Image())


def column(index, heading):
    return {each["file_name"]: each["row"][heading] for each in index.rows()}


@pytest.fixture(scope="module")
def model():
    return small_model()


@pytest.fixture
def build(model, tmp_path):
    return lambda data, **options: build_index(data, tmp_path / "index", model=model, **options)


@pytest.fixture(params=["folder", pytest.param("postgres", marks=pytest.mark.slow)])
def output(request, tmp_path):
    if request.param == "folder":
        return tmp_path / "index"
    return f"{request.getfixturevalue('postgres').url}#{tmp_path.name}"


def test_its_columns_become_the_table_and_outlast_it(model, output, tmp_path, monkeypatch):
    monkeypatch.setattr("aspect_fsl.data.dataset_columns.ROWS_IN_A_PART", 4)
    features = {
        "image": datasets.Image(),
        "Label": ClassLabel(names=["blue", "red"]),
        "price": Value("float32"),
        "tags": List(Value("string")),
        "shop": {"id": Value("int64"), "marks": List(ClassLabel(names=["new", "sale"]))},
        "vector": List(Value("float32")),
    }
    rows = {
        "image": [*map(disc, SHADES[:5]), disc(SHADES[0])],
        "Label": [0, 0, -1, 1, 1, None],
        "price": [1.125, 19.99, 3, 200, None, 5],
        "tags": [["a, b"], ["a", "b"], [], None, ["B"], ["c"]],
        "shop": [{"id": number, "marks": [0, 1][:number]} for number in range(6)],
        "vector": [[0.5]] * 6,
    }
    Dataset.from_dict(rows, Features(features)).save_to_disk(tmp_path / "saved")
    with pytest.warns(UserWarning, match="leaves out the Dataset's columns vector,"):
        build_index(datasets.load_from_disk(tmp_path / "saved"), output, model=model)
    shutil.rmtree(tmp_path / "saved")
    index = Index(output)

    def passing(**where):
        return [int(each["file_name"][4:]) for each in index.rows(where=where)]

    assert index.rows()[1] == {
        "file_name": "row 1",
        "row": {
            "Label": "blue",
            "price": "19.99",
            "tags": "a; b",
            "shop.id": "1",
            "shop.marks": "new",
        },
    }
    assert (passing(label="red"), passing(label=None)) == ([3, 4], [2, 5])
    assert (passing(price={"max": 19.99}), passing(tags="b")) == ([0, 1, 2, 5], [1, 4])
    index.define("shade", column="label")
    assert index.label("shade").value[5] == "blue"
    assert index.duplicates() == [["row 0", "row 5"]]
    assert index.search(disc(SHADES[3]))[0]["file_name"] == "row 3"
    with client_of(output) as client:
        jpeg = client.get("/thumbnails/row 3").content
    assert Image.open(io.BytesIO(jpeg)).getpixel((16, 16)) == pytest.approx(SHADES[3], abs=6)


@pytest.mark.parametrize("names", [{}, {"file_name": ["same.png"] * 6}], ids=["rows", "repeated"])
def test_labels_stay_on_their_pictures_and_only_new_ones_are_encoded(model, output, encoded, names):
    data = discs(**names)
    index = build_index(data.select([0, 1, 2]), output, model=model)
    name = {number: name for name, number in column(index, "n").items()}
    index.define("mine", labels={name["0"]: "first", name["2"]: "third"})
    index.update(name["0"], {"note": "kept"})
    for rows, new, labelled in [
        ([3, 2, 4, 1], 2, {"2": "third"}),
        ([5], 1, {}),
        ([4], 0, {}),
        ([2, 1, 0], 0, {"0": "first", "2": "third"}),
    ]:
        encoded.clear()
        index = build_index(data.select(rows), output)
        numbers, given = column(index, "n"), index.label("mine").query("given")
        assert (list(numbers.values()), sum(encoded)) == (list(map(str, rows)), new)
        assert dict(zip(given.file_name.map(numbers), given.value, strict=True)) == labelled
    assert list(column(index, "note").values()) == ["", "", "kept"]


def test_it_may_lose_most_of_its_rows(build, monkeypatch):
    monkeypatch.setattr("aspect_fsl.ingest.fetching.run.FEW", 2)
    build(data := discs())
    assert column(build(data.filter(lambda n: n == 4, input_columns="n")), "n") == {"row 0": "4"}


def test_an_image_folder_keeps_its_paths_and_originals(build, tmp_path, encoded):
    for number, name in enumerate(["cat/1.png", "cat/2.png", "dog/1.png"]):
        (file := tmp_path / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
        disc(SHADES[number]).save(file)
    data = datasets.load_dataset("imagefolder", data_dir=str(tmp_path / "pets"), split="train")
    index = build(data.shuffle(seed=0).with_format("torch"))
    assert column(index, "label") == {"cat/1.png": "cat", "cat/2.png": "cat", "dog/1.png": "dog"}
    (copy,) = index.copy_files(["dog/1.png"], tmp_path / "out").values()
    assert copy.read_bytes() == file.read_bytes()
    encoded.clear()
    assert (column(build(data.select([2])), "label"), encoded) == ({"dog/1.png": "dog"}, [])
    with pytest.raises(InputError, match=r"is of a Dataset of .*pets; choose another"):
        build(tmp_path / "pets")
    build(tmp_path / "pets", overwrite=True)
    with pytest.raises(InputError, match=r"is of .*pets; choose another"):
        build(data)


def test_pictures_are_read_from_the_zip_file_that_they_were_left_in(build, tmp_path):
    (tmp_path / "pets/cat").mkdir(parents=True)
    disc("red").save(file := tmp_path / "pets/cat/1.png")
    archive = shutil.make_archive(tmp_path / "pets", "zip", tmp_path / "pets")
    data = of_paths(f"zip://cat/1.png::{archive}", f"zip://dog/1.png::{archive}", n=[0, 1])
    with pytest.warns(UserWarning, match=r"Cannot read dog/1.png in .*pets.zip"):
        assert column(build(data, skip_unreadable=True), "n") == {"cat/1.png": "0"}
    assert read_dataset(data, "pets", trust_paths=True).sources[0] == file.read_bytes()


def test_no_name_loses_a_row_leads_elsewhere_or_holds_a_secret(build):
    names = ["a.png", "a.png", None, "../../b.png", "https://me:pw@shop.test/c.png?key=1", "d  d"]
    index = build(discs(file_name=names, id=range(10, 16)))
    assert column(index, "n") == {
        "a.png~row 0": "0",
        "a.png~row 1": "1",
        "row 2": "2",
        "b.png": "3",
        "shop.test/c.png": "4",
        "d  d": "5",
    }
    assert index.search(13)[0]["file_name"] == "b.png"


def test_splits_may_differ_in_their_columns(build):
    data = discs()
    test = data.select([5]).remove_columns("n")
    index = build(DatasetDict(train=data.select([1, 2]), empty=data.select([]), test=test))
    assert [(each["file_name"], *each["row"].values()) for each in index.rows()] == [
        ("test row 0", "", "test"),
        ("train row 0", "1", "train"),
        ("train row 1", "2", "train"),
    ]


def test_one_of_several_image_columns_is_chosen(build):
    data = discs(mask=list(map(disc, SHADES[::-1]))).remove_columns("n")

    def nearest(index):
        return index.search(disc(SHADES[0]))[0]["file_name"]

    with pytest.raises(InputError, match="several image columns; choose image or mask"):
        build(data)
    assert nearest(build(data, file_column="mask")) == nearest(build(data)) == "row 5"
    assert nearest(index := build(data["image"])) == "row 0"
    assert index.search("row 2", examples=data.select([0, 5])["image"]) == index.search(
        "row 2", examples=[disc(SHADES[0]), disc(SHADES[5])]
    )


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (None, "row 1: its cell in the Dataset holds no picture"),
        ({"bytes": b"text", "path": None}, "row 1: not an image"),
        ({"bytes": None, "path": "/no/such.png"}, r"No such file or directory \(/no/such.png\)"),
        ({"bytes": None, "path": "hf://datasets/a/b.png"}, "row 1: its path is a URL"),
    ],
)
def test_a_bad_picture_is_named_or_skipped(build, cell, cause):
    good = discs().select([0, 1]).cast_column("image", datasets.Image(decode=False))
    build(good)
    data = of_paths(good[0]["image"], cell, n=[0, 9])
    with pytest.raises(InputError, match=cause):
        build(data)
    with pytest.warns(UserWarning, match=cause):
        assert column(build(data, skip_unreadable=True), "n") == {"row 0": "0"}


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (lambda data: data.remove_columns("image"), {}, r"no column with .*Image\(\), among n"),
        (lambda data: data["n"], {}, "no image column 'n'; choose image"),
        (lambda data: data.select([]), {}, "has no rows"),
        (lambda data: data.add_column("N", range(6)), {}, "columns n and N; rename one"),
        (Dataset.to_iterable_dataset, {}, "IterableDataset .* without streaming=True"),
        (Dataset.to_pandas, {}, "type DataFrame; give a folder"),
        (lambda data: None, {}, "type NoneType"),
        (lambda data: data, {"table": "a.csv"}, "columns are its table"),
        (lambda data: data, {"ray": "local"}, "leave out ray"),
    ],
)
def test_what_cannot_be_indexed_is_refused_with_its_cause(build, make, options, cause):
    with pytest.raises(InputError, match=cause):
        build(make(discs()), **options)
