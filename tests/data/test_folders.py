import json
import unicodedata

import pandas as pd
import pytest
from PIL import Image

from aspect_fsl import InputError
from aspect_fsl.data.folders import read_folder
from aspect_fsl.data.numbers import as_numbers
from aspect_fsl.data.tables import read_table
from aspect_fsl.data.votes import read_votes
from aspect_fsl.sources import open_checked

CLEAN = "file_name,code,kind\nimg/a b.png,007,None\nimg/test_1.PNG,7,NA\nimg/é.png,7,None\n"
NAMES = ["img/a b.png", "img/test_1.PNG", "img/é.png"]
TABLE = {"code": ["007", "7", "7"], "kind": ["None", "NA", "None"]}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data/img").mkdir(parents=True)
    for name in NAMES:
        Image.new("RGB", (4, 4)).save(tmp_path / "data" / name)
    for stray in (".DS_Store", "Thumbs.db", "._a.png"):
        (tmp_path / "data/img" / stray).write_bytes(b"junk")
    return tmp_path / "data"


def assert_clean(catalog):
    assert catalog.file_names == NAMES
    assert catalog.table.to_dict("list") == TABLE


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("None\n", "None,\n"),
        "My pictures, by file_name order\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("file_name,code,kind", " File_Name , CODE,Kind "),
        CLEAN.replace("7,None", "7, None "),
        CLEAN.replace("img/", ".\\img\\"),
        CLEAN.replace("PNG", "png"),
        unicodedata.normalize("NFD", CLEAN),
        CLEAN + CLEAN,
        CLEAN.replace("file_name", "File Name"),
        CLEAN.replace("file_name", "filename"),
        CLEAN.replace("NA", "NA\0"),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(folder, text):
    (folder / "metadata.csv").write_bytes(text.encode())
    assert_clean(read_folder(folder))


def test_values_that_differ_in_case_are_one(folder):
    (folder / "metadata.csv").write_text(
        "file_name,c\nimg/a b.png,\uff32ed\nimg/test_1.PNG,red\nimg/é.png,red\n"
    )
    assert read_folder(folder).values("C") == ["red"]


def test_json_lines_and_parquet_read_like_csv(folder):
    rows = pd.DataFrame({"file_name": NAMES, **TABLE})
    (folder / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows.to_dict("records"))))
    assert_clean(read_folder(folder))
    rows.to_parquet(folder / "metadata.parquet")
    with pytest.raises(InputError, match="keep one"):
        read_folder(folder)
    (folder / "metadata.jsonl").unlink()
    assert_clean(read_folder(folder))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_never_guessed(folder, encoding):
    (folder / "metadata.csv").write_bytes(CLEAN.encode(encoding))
    with pytest.raises(InputError, match=r"not UTF-8.*--encoding"):
        read_folder(folder)
    assert_clean(read_folder(folder, encoding))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,code\na,1\n", "no cell of name, code names one of the pictures"),
        ("file_name,code\n", "no rows"),
        ("file_name,code,Code\na,1,2\n", "two columns named 'code'"),
        (CLEAN + "img/x.png,1,dark,red\n", "line 5: 4 cells under 3"),
        (CLEAN + ",1,2\n", "line 5: no file_name"),
        (CLEAN + "img/é.png,8,None\n", "line 5: img/é.png is listed again"),
        (CLEAN.replace(",007", ',"007'), "quote"),
        (CLEAN + "../secret.png,1,2\n", "line 5.*outside"),
        (CLEAN + "/etc/secret.png,1,2\n", "line 5.*outside"),
        (CLEAN + "img/link.png,1,2\n", "line 5.*outside"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(folder, text, message):
    (folder / "img/link.png").symlink_to(folder.parent / "secret.png")
    (folder / "metadata.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_folder(folder)


def test_without_a_table_folders_are_labels_and_stray_files_are_passed_over(folder):
    catalog = read_folder(folder)
    assert catalog.file_names == NAMES
    assert catalog.values("label") == ["img"]


def test_tables_in_subfolders_name_the_splits(tmp_path):
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        Image.new("RGB", (4, 4)).save(tmp_path / split / "a.png")
        (tmp_path / split / "metadata.csv").write_text("file_name,kind\na.png,x\n")
    catalog = read_folder(tmp_path)
    assert catalog.file_names == ["test/a.png", "train/a.png"]
    assert catalog.column("split").tolist() == ["test", "train"]


def test_a_workbook_reads_like_csv_from_the_sheet_that_has_the_table(folder):
    with pd.ExcelWriter(folder / "metadata.xlsx") as book:
        pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(book, sheet_name="About")
        pd.DataFrame({"File Name": NAMES, **TABLE}).to_excel(book, startrow=2, index=False)
    table = read_table(folder / "metadata.xlsx", "file_name", "utf-8")
    assert table.to_dict("list") == {"file_name": NAMES, **TABLE}


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,50", "1.234,5", "1,234", "7"], [1.5, 1234.5, 1.234, 7]),
        (["1.50", "1,234.5", "1,234", "1e3"], [1.5, 1234.5, 1234, 1000]),
        (["1 234,5", "-0,125"], [1234.5, -0.125]),
        (["1.234", "7"], [-1, 7]),
        (["1.234", "0.5"], [1.234, 0.5]),
        (["1,234", "7", "inf", ""], [-1, 7, -1, -1]),
        (["1,5", "2.5"], [-1, 2.5]),
    ],
)
def test_a_column_settles_its_decimal_mark_or_stays_unread(cells, numbers):
    assert as_numbers(pd.Series(cells, dtype=object)).fillna(-1).tolist() == numbers


@pytest.mark.parametrize("header", ["Votes Chosen,Votes Rejected", "votesChosen,VOTES-REJECTED"])
def test_votes_count_however_their_header_is_spelt(folder, tmp_path, header):
    file = tmp_path / "answers.csv"
    file.write_text(f"Query,Chosen,Rejected,{header}\n{','.join(NAMES)},1.2E+01,3.0\n", "utf-8")
    assert read_votes(file, read_folder(folder)).counts.tolist() == [[12, 3]]
    file.write_text(f"query,chosen,rejected,for,against\n{','.join(NAMES)},12,3\n", "utf-8")
    with pytest.warns(UserWarning, match="not used: for, against"):
        read_votes(file, read_folder(folder))


def test_unknown_splits_and_pictures_with_no_row_are_named(folder):
    (folder / "metadata.csv").write_text(
        "file_name,split\nimg/a b.png,train\nimg/test_1.PNG,tset\n"
    )
    with pytest.warns(UserWarning, match="no row|no split|Skipped") as said:
        open_checked(folder)
    assert "no row in the table: img/é.png" in str(said[1].message)
    assert "1 rows have a value that is no split ('tset')" in str(said[2].message)
