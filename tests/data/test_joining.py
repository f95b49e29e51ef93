"""A user's own table, joined with the pictures as it is."""

import pandas as pd
import pytest
from pictures import disc
from toys import QUICK

from aspect_fsl import InputError, evaluate_model, train
from aspect_fsl.data.folders import read_folder
from aspect_fsl.data.joining import TableFile

NAMES = ["images/007.jpg", "images/12.jpg", "images/2011.PNG"]
ROWS = {"Base Colour": ["red", "dark blue", "red"], "year": ["2011", "2011", "2011"]}
CLEAN = "id,Base Colour,year\n007,red,2011\n12,dark blue,2011\n2011,red,2011\n"
pytestmark = pytest.mark.filterwarnings("ignore:.*names the pictures")


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop/images").mkdir(parents=True)
    for name in NAMES:
        disc("red").save(tmp_path / "shop" / name)
    return tmp_path / "shop"


def read(shop, text, name="styles.csv", column=None):
    if text is not None:
        (shop / name).write_text(text, "utf-8")
    return read_folder(shop, source=TableFile(shop / name, column))


def assert_clean(catalog):
    assert catalog.file_names == NAMES
    assert catalog.table.to_dict("list") == {name.lower(): each for name, each in ROWS.items()}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace(",", ";"),
        "Spring range\n\n" + CLEAN.replace(",", "\t"),
        CLEAN.replace("007", "7").replace("12,", "12.0,"),
        CLEAN.replace("007", "007.JPG").replace("12,", "images/12,"),
        CLEAN.replace("007", "C:\\shop\\images\\007.jpg").replace(
            "12,", "https://a.example/p/12.jpg,"
        ),
    ],
)
def test_paths_names_and_ids_find_their_pictures(shop, text):
    with pytest.warns(UserWarning, match="the column id names the pictures"):
        assert_clean(read(shop, text))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.jsonl"])
def test_other_formats_give_the_same(shop, name):
    rows = pd.DataFrame({"id": [7, 12, 2011], **ROWS})
    {
        "a.xlsx": lambda path: rows.to_excel(path, index=False, startrow=1),
        "a.parquet": rows.to_parquet,
        "a.jsonl": lambda path: rows.to_json(path, orient="records", lines=True),
    }[name](shop / name)
    assert_clean(read(shop, None, name))


def test_a_folders_own_table_may_hold_ids_and_another_is_suggested(shop):
    (shop / "styles.csv").write_text(CLEAN)
    with pytest.warns(UserWarning, match="Skipped|--table") as said:
        assert list(read_folder(shop).table) == ["label"]
    assert f"--table {shop / 'styles.csv'}" in str(said[-1].message)
    (shop / "styles.csv").unlink()
    for heading in ("id", "file_name"):
        (shop / "metadata.csv").write_text(CLEAN.replace("id", heading))
        assert_clean(read_folder(shop))


def test_what_has_no_partner_is_reported(shop):
    with pytest.warns(UserWarning, match="no picture|no row") as said:
        assert read(shop, CLEAN.replace("007", "99"), column="ID").file_names == NAMES[1:]
    assert "'99' on line 2" in str(said[0].message)
    assert "no row in the table: images/007.jpg" in str(said[1].message)


@pytest.mark.parametrize(
    ("text", "column", "cause"),
    [
        (CLEAN + "12,green,2011\n", None, "line 5: 12 is a duplicate of line 3"),
        ("id,similar\n7,12\n12,7\n", None, "several columns name pictures: id, similar"),
        (CLEAN, "idd", "did you mean id"),
        (CLEAN, "Base Colour", "no cell of Base Colour names"),
        (CLEAN + "5,red,2011,x\n", None, "line 5: 4 cells under 3"),
    ],
)
def test_a_fault_is_named(shop, text, column, cause):
    with pytest.raises(InputError, match=cause):
        read(shop, text, column=column)


def test_an_id_that_fits_two_pictures_is_named(shop):
    disc("red").save(shop / "images/12.png")
    with pytest.raises(InputError, match=r"line 3: 12 fits 2 pictures"):
        read(shop, CLEAN)


@pytest.mark.slow
def test_a_run_remembers_its_table_and_reports_search(toys, tmp_path, command):
    rows = pd.read_csv(toys / "metadata.csv").rename(
        columns={"file_name": "photo", "side": "place"}
    )
    rows.to_csv(tmp_path / "t.csv", index=False)
    assert f"--table {tmp_path / 't.csv'}" in command(
        "inspect", toys, "--table", tmp_path / "t.csv"
    )
    options = {"table": tmp_path / "t.csv", "aspects": "colour,place", "max_steps": 60}
    report = train(toys, output_dir=tmp_path / "run", **QUICK | options).config.provenance[
        "results"
    ]
    again = evaluate_model(tmp_path / "run")["search"]
    assert again["colour"]["map"] == report["search"]["colour"]["map"] > 0.9
    assert again["colour"]["context_free"]["map"] < 0.9
    assert again["place"]["chance"] == pytest.approx(0.5, abs=0.05)
