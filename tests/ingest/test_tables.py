"""Tables as shops keep them."""

import csv
import json
import unicodedata
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pictures import disc
from shops import NAMES, Shop

from aspect_fsl import Index, InputError, build_index
from aspect_fsl.data.bins import bin_edges
from aspect_fsl.data.folders import read_folder
from aspect_fsl.data.joining import TableFile


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(folder := tmp_path_factory.mktemp("shop"), folder / "index")


@pytest.fixture
def own(tmp_path):
    return Shop(tmp_path, tmp_path / "index")


@pytest.mark.parametrize(
    "cell",
    ["Soft, warm, light.\n\nMachine wash.", 'A "5,5" pot;\n1.png,x\n', "long " * 30_000],
    ids=["lines", "quotes", "long"],
)
@pytest.mark.parametrize("delimiter", ",;\t")
def test_any_valid_cell_is_read(shop, cell, delimiter):
    with open(shop.folder / "table.csv", "w", newline="") as file:
        rows = [("image", "x"), (NAMES[0], cell), (NAMES[1], "plain")]
        csv.writer(file, delimiter=delimiter).writerows(rows)
    assert shop.read("table.csv").cells()[:2] == [" ".join(cell.split()), "plain"]


@pytest.mark.parametrize("rest", ["2.png,c\n", '2.png,"c"\n3.png,d\n'])
def test_a_quote_that_swallows_a_row_is_refused(shop, rest):
    with pytest.raises(InputError, match="line 3: a quote is not closed"):
        shop.read("table.csv", f'image,x\n0.png,a\n1.png,"b\n{rest}')


def test_a_stray_quote_within_a_line_loses_no_row(shop):
    assert shop.read("table.csv", 'image,x\n0.png,"a" \n1.png,5" pot\n').cells()[:2] == [
        "a",
        '5" pot',
    ]


def test_commas_in_the_cells_do_not_hide_the_delimiter(shop):
    rows = "".join(f"a,b,c,d;https://shop.example/{name}\n" for name in NAMES)
    assert shop.read("table.csv", f"x;image\n{rows}").cells() == ["a,b,c,d"] * 6


@pytest.mark.parametrize(
    "text",
    [
        "image;x;price, net\n0.png;a;9,99\n",
        "image,x,a;b\n0.png,a,c\n",
        "Products;;31.01.2024\n;;\nimage;x;price\n0.png;a;11\n",
        "Supplier:,Acme\nExport,2024-01-31\nimage,x,price\n0.png,a,11\n",
        "# Required | link,# Optional | x\nimage,x\n0.png,a\n",
        ",image,x\n0,gone.png,b\n1,0.png,a\n",
    ],
)
def test_the_header_is_told_from_titles_and_rows(shop, text):
    assert (shop.read("table.csv", text).cells()[0], shop.cells("image")[0]) == ("a", "0.png")


def test_json_may_wrap_its_rows_and_another_shape_is_named(shop):
    rows = pd.DataFrame({"image": NAMES[:2], "x": ["a", "b"]})
    for indent in (None, 2):
        wrapped = json.dumps({"count": 2, "products": rows.to_dict("records")}, indent=indent)
        assert shop.read("table.json", wrapped).cells()[:2] == ["a", "b"]
    for orient in ("split", "columns"):
        with pytest.raises(InputError, match="no list of rows"):
            shop.read("table.json", rows.to_json(orient=orient))


def test_a_workbooks_currencies_count_if_a_column_has_several(shop):
    def change(book):
        for cell, style in {
            "B2": '"$"#,##0.00',
            "B3": "#,##0.00 [$€-407]",
            "C2": "[$$-409]0",
        }.items():
            book["A"][cell].number_format = style

    shop.with_workbook(
        {"A": [["image", "x", "y"], ["0.png", 20, 5], ["1.png_x000D_", 25.5]]}, change
    )
    assert (shop.passing({"min": "€10"}), shop.cells("y")[0]) == ([1], "5")


def test_variants_may_share_a_picture_and_keep_their_own_cells(shop):
    shop.read(
        "table.csv", "item_group_id,image_link,x,y\ncap,0.png,10,S\ncap,0.png,12,M\nhat,1.png,9,S\n"
    )
    assert (shop.passing("11..13"), shop.cells("y")[:2]) == ([0], ["S; M", "S"])
    rows = "cap,Cap,10,15,0.png,Red\ncap,,12,,1.png,\ncap,,,,2.png,\n"
    shop.read(
        "table.csv", f"Handle,Title,Variant Price,Variant Was,Image Src,Image Alt Text\n{rows}"
    )
    assert shop.cells("Variant Was")[:3] == ["15", "15", "15"]
    assert shop.cells("Image Alt Text")[:3] == ["Red", "", ""]


def test_a_column_with_no_heading_is_pointed_out(shop):
    said = shop.read("table.csv", ",image,,x,y\n0,0.png,lost,a,b\n").said
    assert "column 3 has no heading" in said
    assert "column 1" not in said


def test_parquet_keeps_its_types_and_loses_the_numbers_of_its_rows(shop):
    rows = pd.DataFrame({"image": NAMES[:3], "x": [19.99, 29.99, 1.125]}, index=[5, 2, 9])
    rows.astype({"x": "float32"}).to_parquet(shop.folder / "table.parquet")
    assert shop.read("table.parquet").passing({"min": 19.99, "max": 29.99}) == [0, 1]
    assert shop.index.rows()[0]["row"] == {"image": "0.png", "x": "19.99"}
    rows.assign(x=[1.125, 7, 2.375]).to_parquet(shop.folder / "table.parquet")
    assert shop.read("table.parquet").passing("..2") == [0]
    catalog = read_folder(shop.folder / "pictures", source=TableFile(shop.folder / "table.parquet"))
    assert bin_edges(catalog, "x=2") == {"x": [2.375]}
    sizes = pa.array([[0.1, 0.2], [0.3], None], pa.list_(pa.float32()))
    pq.write_table(pa.table({"image": NAMES[:3], "x": sizes}), shop.folder / "table.parquet")
    assert shop.read("table.parquet").passing(0.2) == [0]


def test_digits_that_are_typed_as_text_are_compared_as_text_and_still_take_a_range(shop):
    rows = [{"image": "0.png", "x": "1.1"}, {"image": "1.png", "x": "1.10"}]
    shop.read("table.json", json.dumps(rows, indent=2))
    assert [shop.passing(each) for each in ("1.1", "1.10", 1.1, "1..2")] == [
        [0],
        [1],
        [0, 1],
        [0, 1],
    ]


def test_a_workbook_gives_what_excel_shows(shop):
    def change(book):
        book["A"]["C2"].number_format = "00000"

    rows = [["image", "x", "zip", "sum"], ["0.png", datetime(2024, 1, 15), 123, 0.1 + 0.2]]
    shop.with_workbook({"A": [*rows, ["1.png", date(2024, 2, 1), "00124", 1]]}, change)
    assert (shop.passing("2024-01-15"), shop.passing({"min": date(2024, 1, 16)})) == ([0], [1])
    assert (
        shop.index.rows(where={"sum": 0.3, "zip": "00123"})[0]["row"]["x"] == "2024-01-15 00:00:00"
    )
    assert shop.cells("zip")[:2] == ["00123", "00124"]


def test_visible_sheets_with_one_header_are_joined_and_the_others_named(shop):
    sheets = {
        "Old": [["image", "x"], *([name, "old"] for name in NAMES)],
        "Shoes": [["Spring"], ["image", "x"], ["0.png", "a"]],
        "Bags": [["X", "Image"], ["b", "1.png"]],
        "Stock": [["image", "count"], ["0.png", 3]],
    }

    def hide(book):
        book["Old"].sheet_state, book.active = "hidden", 1

    assert shop.with_workbook(sheets, hide).cells()[:3] == ["a", "b", ""]
    assert "Shoes, Bags is read, and not Old, Stock" in shop.said
    with pytest.raises(
        InputError, match=r"line 3 of Bags: 0\.png is a duplicate of line 3 of Shoes"
    ):
        shop.with_workbook(sheets | {"Bags": [*sheets["Bags"], ["c", "0.png"]]}, hide)


def test_merged_cells_count_for_each_row_and_faulty_ones_are_named(shop):
    def merge(book):
        for cells in ("A1:C1", "B3:B5", "B6:C6"):
            book["A"].merge_cells(cells)

    rows = [["Spring"], ["image", "x", "y"], ["0.png", "red", "#N/A"], ["1.png", None, "=1+1"]]
    shop.with_workbook({"A": [*rows, ["2.png", None, 10**18], ["3.png", "blue"]]}, merge)
    assert shop.cells()[:4] == ["red", "red", "red", "blue"]
    assert shop.cells("y")[:4] == ["", "", str(10**18), "blue"]
    for note in ("(C3) hold an error", "(C4) hold a formula with no result", "(C5) hold a number"):
        assert note in shop.said


@pytest.mark.parametrize("table", ["table.csv", "pictures/metadata.csv"])
def test_urls_and_lists_name_their_pictures(own, table):
    for name in ("a b.png", "é.png", "c, d.png"):
        disc("blue").save(own.folder / "pictures" / name)
    cells = {
        "https://shop.example/w_3,h_2/0.png?v=17&crop=1,2, https://shop.example/a%20b.png#top": "red",
        "1.png|2.png; 3.png": "green",
        "//cdn.example/%C3%A9.png\n//cdn.example/4.png": "blue",
        "c, d.png": "grey",
        "/media/5.png?v=1" if table == "table.csv" else "5.png?v=1": "pink",
    }
    with open(own.folder / table, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("file_name", "x"), *cells.items()])
    build_index(
        own.folder / "pictures", own.place, table=own.folder / table if "/" not in table else None
    )
    assert own.cells() == ["red", *["green"] * 3, "blue", "pink", "red", "grey", "blue"]


def test_lists_of_ids_name_their_pictures_but_a_size_does_not(shop):
    rows = [{"ids": [0, 1], "x": "a"}, {"ids": [2], "x": "b"}]
    assert shop.read("table.json", json.dumps(rows)).cells()[:3] == ["a", "a", "b"]
    assert shop.read("table.csv", "id;x\n0;3,5\n1;4,5\n").cells()[:4] == ["3,5", "4,5", "", ""]


def test_a_list_of_pictures_beside_the_main_one_needs_no_choice(shop):
    shop.read("table.csv", "id,images,x\n0,0.png 1.png 5.png,a\n2,2.png 3.png 5.png,b\n")
    assert shop.cells() == ["a", "a", "b", "b", "", "a"]
    assert "among those of several rows (5.png)" in shop.said


def test_a_products_further_rows_get_its_cells(shop):
    header = "Handle,Title,x,Image Src,Position\n"
    rows = "cap,Cap,5,gone.png,1\ncap,,,0.png,2\ncap,,6,1.png,3\nhat,Hat,,2.png,1\nhat,,,3.png,2\n"
    shop.read("table.csv", header + rows, file_column="Image Src")
    assert shop.cells("Title")[:4] == ["Cap", "Cap", "Hat", "Hat"]
    assert (shop.cells()[:4], shop.cells("Position")[:2]) == (["5", "6", "", ""], ["2", "3"])
    assert "3 rows go on with the Handle" in shop.said


@pytest.mark.parametrize(
    "text",
    [
        "image,kind,x\n0.png,cap,red\n1.png,cap,\n",
        "image,sku,x\n0.png,cap,red\n1.png,cap,\n2.png,hat,\n3.png,hat,red\n",
    ],
)
def test_other_empty_cells_stay_empty(shop, text):
    assert shop.read("table.csv", text).cells()[:3] == ["red", "", ""]


@pytest.mark.parametrize("forms", [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_name_is_found_in_either_unicode_form(place, tmp_path, forms):
    stored, typed = (unicodedata.normalize(each, "été/café.png") for each in forms)
    (tmp_path / "shop" / stored).parent.mkdir()
    disc("red").save(tmp_path / "shop" / stored)
    index = build_index(tmp_path / "shop", place)
    assert index.search(typed, top_k=1)[0]["file_name"] == stored
    index.add(typed, disc("blue"), {"shop": "theirs"})
    assert [each["file_name"] for each in index.rows(where={"shop": "theirs"})] == [stored]
    assert len(index) == 181


def test_any_name_that_a_folder_may_hold_can_be_added(place):
    index = Index(place)
    long = "".join(chr(0x4E00 + number * 7919 % 20_000) for number in range(1020))
    for name in (
        "Screenshot at 9.41.00\u202fAM.png",
        "👩\u200d🚀.png",
        f"{long}.png",
        f"{long}.jpg",
    ):
        index.add(name, disc("red"), {"shop": name[-9:]})
        assert index.rows(where={"shop": name[-9:]})[0]["file_name"] == name
    with pytest.raises(InputError, match="no picture named"):
        index.remove("\ud800.png")
    for name in ("\ud800.png", "a\nb.png"):
        with pytest.raises(InputError, match="is no file_name"):
            index.add(name, disc("red"))
    with pytest.raises(InputError, match="is no text"):
        index.define("\ud800", values=["red", "blue"])


WORDS = st.sampled_from(["red", "Dark blue", 'a "b"', "é, ü", "two\nlines", "007"])
TAGS = st.lists(st.sampled_from(["sale", "new", "gift"]), max_size=3, unique=True)
COLUMNS = {
    "text": WORDS,
    "price": st.decimals(-50, 2000, places=2),
    "count": st.integers(-(10**14), 10**14),
    "day": st.dates(date(1950, 1, 1), date(2050, 1, 1)),
    "sold": st.booleans(),
    "tags": TAGS,
}
ROWS = st.lists(
    st.fixed_dictionaries({name: st.none() | values for name, values in COLUMNS.items()}),
    min_size=6,
    max_size=6,
)


def write_everywhere(shop, rows):
    """Indexes with each format in turn."""

    def as_text(value, mark="."):
        if isinstance(value, Decimal):
            return str(value).replace(".", mark)
        return "|".join(value) if isinstance(value, list) else value

    rows = [
        {"image": name} | dict(sorted(row.items())) for name, row in zip(NAMES, rows, strict=True)
    ]
    for name, delimiter, mark in [("a.csv", ",", "."), ("b.csv", ";", ","), ("c.tsv", "\t", ".")]:
        with open(shop.folder / name, "w", newline="", encoding="utf-8") as file:
            cells = ([as_text(each, mark) for each in row.values()] for row in rows)
            csv.writer(file, delimiter=delimiter).writerows([rows[0], *cells])
        yield shop.read(name, multiple=["tags"], file_column="image")
    lines = (
        json.dumps(row, default=lambda e: str(e) if isinstance(e, date) else float(e))
        for row in rows
    )
    yield shop.read("d.jsonl", "\n".join(lines), file_column="image")
    pq.write_table(pa.Table.from_pylist(rows), shop.folder / "e.parquet")
    yield shop.read("e.parquet", file_column="image")
    cells = ([as_text(e) if isinstance(e, list) else e for e in row.values()] for row in rows)
    yield shop.with_workbook({"A": [list(rows[0]), *cells]}, multiple=["tags"], file_column="image")


# Shrinking a failure would take minutes.
@settings(max_examples=8, phases=[Phase.generate])
@given(rows=ROWS)
def test_a_typed_table_gives_the_same_results_in_every_format(six, rows):
    expected = []
    for name in COLUMNS:
        cells = [row[name] if isinstance(row[name], list) else [row[name]] for row in rows]
        cells = [[each for each in cell if each is not None] for cell in cells]
        values = sorted({each for cell in cells for each in cell})
        expected.append(({name: None}, [not cell for cell in cells]))
        for value in values:
            expected.append(({name: value}, [value in cell for cell in cells]))
            expected.append(({name: {"not": value}}, [value not in cell for cell in cells]))
        if values and name in ("price", "count", "day"):
            low, high = values[len(values) // 3], values[-1 - len(values) // 3]
            inside = [any(low <= each <= high for each in cell) for cell in cells]
            expected += [({name: e}, inside) for e in ({"min": low, "max": high}, f"{low}..{high}")]
    for shop in write_everywhere(six, rows):
        for where, passes in expected:
            found = [each["file_name"] for each in shop.index.rows(where=where)]
            assert found == [e for e, is_in in zip(NAMES, passes, strict=True) if is_in], where
