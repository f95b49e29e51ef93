"""The exports of Shopify, WooCommerce and Google, beside a folder and as a feed."""

import csv
from pathlib import Path

import pytest
from toys import small_model

from aspect_fsl import build_index
from aspect_fsl.data.cells import shown
from aspect_fsl.data.joining import TableFile, joined_table

MODEL = small_model()
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(params=["table", "feed"])
def read(request, host, monkeypatch):
    """From rows to some cells of each picture, by its number. `#3` in a cell is that picture's URL."""
    monkeypatch.setattr("aspect_fsl.data.tables.ROWS_IN_A_PART", 30)

    def read(lines, *columns, file_column=None):
        with open("export.csv", "w", newline="", encoding="utf-8") as file:
            for line in lines:
                cells = [each.replace("#", f"{host.url}/p/") for each in line.split("|")]
                csv.writer(file).writerow(cells)
        if request.param == "feed":
            options = {"model": MODEL, "file_column": file_column, "private_hosts": True}
            rows = build_index("export.csv", "index", overwrite=True, **options).rows()
            found = {e["file_name"]: [e["row"][name] for name in columns] for e in rows}
        else:
            source = TableFile(Path("export.csv"), file_column)
            table = joined_table(source, list(host.files), "utf-8").set_index("file_name")
            cells = table[[each.lower() for each in columns]].map(shown)
            found = dict(zip(table.index, cells.to_numpy().tolist(), strict=True))
        return {int(Path(name).stem): "|".join(cells) for name, cells in found.items()}

    return read


OPTIONS = "Option1 Name|Option1 Value|Option2 Name|Option2 Value"
SHOPIFY = [
    "cap|Cap|Colour|Red|Size|S|10|#0.png?v=7|blue cap|#1.png",
    "cap|||Red||M|12|#1.png?v=8|red cap|#1.png",
    "cap|||Blue||S|10|#2.png|detail|#0.png?v=9",
    "cap|||Green||S|11|||#3.png",
    "cap|||||||#4.png||",
    "sock|Sock|Size|S|||3|#5.png||",
    "sock|||M|||4|||",
    "sock|||||||#4.png||",
    "hat|Hat|Colour|Grey|||9|#6.png||",
    "hat|||||||#7.png||",
]


@pytest.mark.parametrize(
    "header",
    [
        f"Handle|Title|{OPTIONS}|Variant Price|Image Src|Image Alt Text|Variant Image",
        f"URL handle|Title|{OPTIONS}|Price|Product image URL|Image alt text|Variant image URL",
    ],
)
def test_a_shopify_picture_gets_the_variants_that_name_it_and_not_its_rows(read, header):
    _, title, _, colour, _, size, price, _, alt, variant = header.split("|")
    assert read([header, *SHOPIFY], title, colour, size, price, alt) == {
        0: "Cap|Blue|S|10|blue cap",
        1: "Cap|Red|S; M|10; 12|red cap",
        2: "Cap||S; M|10; 12; 11|detail",
        3: "Cap|Green|S|11|",
        4: "Cap||S; M|10; 12; 11|",
        5: "Sock|S; M||3; 4|",
        6: "Hat|Grey||9|",
        7: "Hat|Grey||9|",
    }
    own = read([header, *SHOPIFY[:5]], title, colour, file_column=variant)
    assert own == {0: "Cap|Blue", 1: "Cap|Red", 3: "Cap|Green"}


@pytest.mark.parametrize("parent", ["id:70", "top", "70"])
def test_a_woocommerce_variation_inherits_from_its_parent_wherever_that_stands(read, parent):
    names = [f"Attribute {n} {what}" for n in (1, 2, 3) for what in ("name", "value(s)")]
    lines = [
        "|".join(["ID|Type|SKU|Categories|Regular price|Images|Parent", *names]),
        f"80|variation|TOP-R||20|#1.png|{parent}|Colour|Red|Size|||",
        *(f"{n}|simple|P{n}|Pens|1||||||||" for n in range(100, 139)),
        "139|simple|P139|Pens|1|#5.png|||||||",
        "70|variable|TOP|Tops||#0.png, #1.png||Cloth|Wool|Colour|Red, Blue|Size|S, M",
        f"90|variation|TOP-B||25|#2.png|{parent}|Colour|Blue|Size|S||",
        f"91|variation|TOP-C||30||{parent}|Colour|Blue|Size|M||",
    ]
    assert read(lines, "SKU", "Categories", "Regular price", *names[1::2]) == {
        0: "TOP|Tops|20; 25; 30|Wool|Red, Blue|S, M",
        1: "TOP-R|Tops|20|Wool|Red|S, M",
        2: "TOP-B|Tops|25|Wool|Blue|S",
        5: "P139|Pens|1|||",
    }


def test_a_parent_in_another_kind_of_table_gives_nothing(read):
    lines = ["id|parent|hair|photo", "21||red|#0.png", "22|21||#1.png"]
    assert read(lines, "hair") == {0: "red", 1: ""}


@pytest.mark.parametrize("group", ["item_group_id", "g:item_group_id", "Group [item_group_id]"])
def test_a_google_feed_may_repeat_a_heading_and_each_row_is_whole(read, group):
    lines = [
        f"{group}|color|size|image_link|product_highlight|product_highlight",
        "cap|red|S|#0.png|warm|soft",
        "cap||M|#1.png|warm|",
        "cap||L|#1.png|warm|",
    ]
    assert read(lines, "color", "size", "product_highlight") == {
        0: "red|S|warm; soft",
        1: "|M; L|warm",
    }
