"""Conditions on typed columns, in both stores."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pictures import disc
from shops import NAMES, Shop

from aspect_fsl import Index, InputError
from aspect_fsl.data import cell_typing

ID = 1790000000000000100
# Each column with some conditions, and for each the pictures that pass or the words of its refusal.
CASES = {
    "equal numbers": (
        ["10", "10.0", "10.00", "12.5", "12.50", ""],
        [
            *((each, [0, 1, 2]) for each in (10, "10", 10.0, "10.000", Decimal(10), np.int8(10))),
            ("12,5", [3, 4]),
            (11, []),
            ("ten", "Unknown value of x 'ten'"),
            (None, [5]),
            ("", [5]),
            (pd.NA, [5]),
            (pd.Series([12.5]), [3, 4]),
            ("20..10", "lower end first"),
            ("10%..", "'10%' is no number"),
            ({"not": None}, [0, 1, 2, 3, 4]),
            ({"not": 10}, [3, 4, 5]),
            ({"not": [10, None]}, [3, 4]),
            ({"not": {"max": 11}}, [3, 4, 5]),
            ({"min": 5, "not": 12.5}, [0, 1, 2]),
            ([{"not": 10}, {"not": 12.5}], [5]),
            (["..10", None], [0, 1, 2, 5]),
            ("1..2, 12..13", [3, 4]),
            ([], []),
            ({"max": 10**400}, [0, 1, 2, 3, 4]),
            ({"min": "9" * 400}, []),
            ({"min": float("nan")}, "Cannot read the range"),
            ({"min": "2024-01-01"}, "has numbers"),
            ({"not": {"not": 10}}, "inside"),
            (["12..13", "1..20", "2..3"], [0, 1, 2, 3, 4]),
            ({}, "give a min, a max or both"),
            *(
                (each, 'Unknown operator \'gt\'.* "min", "max" and "not"')
                for each in ({"gt": 5}, {"max": 20, "gt": 5}, {"not": {"gt": 5}}, [10, {"gt": 5}])
            ),
        ],
    ),
    "long ids": (
        [ID + 1, ID + 2, ID + 3, f"{ID}{ID}", 0.1, "0.10000000000000000001"],
        [
            (ID + 2, [1]),
            (str(ID + 2), [1]),
            (ID + 10, []),
            (int(f"{ID}{ID}"), [3]),
            (0.1, [4]),
        ],
    ),
    "ranges of long ids": (
        [ID + 1, ID + 2, ID + 3, ID + 4],
        [({"min": ID + 2, "max": ID + 3}, [1, 2]), (f"{ID + 4}..", [3])],
    ),
    "codes": (
        ["007", "7", "12E4", "120000", "0042"],
        [("007", [0]), (7, [1]), ("7", [1]), (120000, [3]), ("12e4", [2]), (42, [4])],
    ),
    "codes like prices": (["100", "RS100", "RM5", "X1"], [(100, [0]), ("rs100", [1])]),
    "powers": (["1.234E+05", "7"], [("1000..", [0])]),
    "a comma that parts values": (
        ["7", "7.5", "8", "5", "9", "8.5"],
        [("7,5", [0, 3]), ("7, 5", [0, 3]), ("8,9", [2, 4]), ("5,7..9", "ambiguous")],
    ),
    "decimal commas": (
        ["7", "7,5", "1.200", "9", "1 234,5"],
        [
            ("7,5", [1]),
            ("7,50", [1]),
            (7.5, [1]),
            (1200, [2]),
            ("7,1..9", [1, 3]),
            ({"min": 1000}, [2, 4]),
            ("7,9", [0, 3]),
            ("7,95", "ambiguous"),
            ("7, 9", [0, 3]),
        ],
    ),
    "thousands or a fraction": (
        ["950", "1.200", "2.500", "80"],
        [
            *((each, r"'1\.200'.*ambiguous.*--decimal") for each in ({"max": 100}, 1200, 1.2)),
            ("1.200", [1]),
            (950, [0]),
        ],
    ),
    "a bound with two meanings": (["950", "1200"], [("..1.200", "two meanings"), ("1,200", [1])]),
    "two decimal marks": (
        ["1,5", "2.5"],
        [(each, "'1,5', which is no clear number") for each in ({"min": 1}, 1.5)],
    ),
    "prices": (
        ["$9.99", "$19.99", "$25.00", "$1,200.00", "-$5", "15"],
        [
            ({"min": 10, "max": 20}, [1, 5]),
            ("$10..$30", [1, 2, 5]),
            (25, [2]),
            ("1,200.00", [3]),
            ("..0", [4]),
            ({"min": "€10"}, r"are in \$"),
        ],
    ),
    "whole prices": (["$950", "$1,200"], [({"min": 1000}, [1])]),
    "dinars": (["1.250 KWD", "3 KWD"], [("1..2", "ambiguous")]),
    "fuel": (["$1.299", "$2"], [("1..2", "ambiguous")]),
    "dollars in two ways": (["$19.99", "15.00 USD"], [("$10..", [0, 1])]),
    "an apostrophe": (["'4006381333931", "4006381333932"], [(4006381333931, [0])]),
    "prices with codes": (
        ["15.00 USD", "USD 1'200.50", "1,00,000 usd"],
        [({"min": 16}, [1, 2]), (100_000, [2])],
    ),
    "prices in euros": (["9,99 €", "1.299,00\u00a0€", "499,- EUR"], [("..500", [0, 2])]),
    "two currencies": (
        ["$10", "€10", "€30"],
        [({"max": 20}, r"in \$ and €"), (10, r"in \$ and €"), ("..€20", [1]), ("$10", [0])],
    ),
    "missing numbers": (["3", "N/A", "NA", "5", "-"], [("1..4", [0]), (None, [1, 2, 4, 5])]),
    "words for nothing": (["None", "NA", "red"], [(None, [3, 4, 5]), ("none", [0])]),
    "dates": (
        ["2024-01-15", "2024-02-01 00:00:00", "2024-04-30T23:59:59", "2024/5/1", "1 March 2024"],
        [
            ({"min": "2024-02-01", "max": "2024-04-30"}, [1, 2, 4]),
            ("2024-02-01..", [1, 2, 3, 4]),
            ({"max": date(2024, 2, 1)}, [0, 1]),
            ({"max": datetime(2024, 4, 30, 12)}, [0, 1, 4]),
            ("2024-04-30", [2]),
            ("Mar 1, 2024", [4]),
            ("2024-01-15,2024-05-01", [0, 3]),
            ("2023-01-01", []),
            ({"min": 2024}, "has dates"),
            ({"min": "01/02/2024"}, "two meanings"),
            ({"min": "2024-02-30"}, "Cannot read the range"),
        ],
    ),
    "a day that there is not": (["2024-02-30", "2024-01-01"], [("2024-01-01..", "no clear date")]),
    "day first": (["01/02/2024", "25/03/2024", "5.3.2024"], [("..2024-02-01", [0])]),
    "month first": (["01/02/2024", "03/25/2024 2:30 PM"], [("2024-01-02", [0])]),
    "day or month first": (
        ["01/02/2024", "03/04/2024"],
        [("..2024-02-01", "ambiguous date"), ("2024-02-01", "ambiguous"), ("01/02/2024", [0])],
    ),
    "time zones": (
        ["2024-01-15T23:30:00-05:00", "2024-01-16 01:00:00 +0000"],
        [("2024-01-15", [0]), ({"min": datetime(2024, 1, 16, 2, tzinfo=UTC)}, [0])],
    ),
    "booleans": (
        ["TRUE", "false", "yes", "0"],
        [
            (True, [0, 2]),
            ("true", [0, 2]),
            (False, [1, 3]),
            (0, [1, 3]),
            ({"not": "no"}, [0, 2, 4, 5]),
        ],
    ),
    "booleans with a gap": (["yes", "N", "N/A", "WAHR"], [(True, [0, 3]), (None, [2, 4, 5])]),
    "all true": (["True", "True"], [(False, [])]),
    "text": (
        ["Arla", "arla ", "Oatly", "Milk, whole", "wait..what"],
        [
            ({"not": "ARLA"}, [2, 3, 4, 5]),
            ({"not": "Arla,Oatly"}, [3, 4, 5]),
            ("milk, whole", [3]),
            ("wait..what", [4]),
            ("Arlla", "did you mean"),
            ("2024-01-01", "Unknown value of x '2024-01-01'"),
            (["Arlla", "Alpro"], "did you mean"),
        ],
    ),
}


@pytest.mark.filterwarnings("ignore:Took")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("fewest", [1, 7], ids=["by shape", "one by one"])
def test_a_condition_gives_the_right_pictures_or_says_why_not(six, case, fewest, monkeypatch):
    monkeypatch.setattr(cell_typing, "FEWEST_TOGETHER", fewest)
    cells, conditions = CASES[case]
    six.with_column(cells)
    for wanted, expected in conditions:
        if isinstance(expected, list):
            assert six.passing(wanted) == expected, wanted
        else:
            with pytest.raises(InputError, match=expected):
                six.passing(wanted)


def test_a_value_that_leaves_nothing_out_is_pointed_out(six):
    six.with_column(["Arla", "Oatly"])
    with pytest.warns(UserWarning, match="did you mean Arla"):
        assert len(six.passing({"not": "Arlla"})) == 6


@pytest.mark.parametrize(
    ("wanted", "expected", "said"),
    [
        (["Kurtas", "Sandals"], [0, 2], "Unknown value of x 'Sandals'"),
        ("Sandals,Kurtas", [0, 2], "Unknown value of x 'Sandals'"),
        (["Sandals", None], [3, 4, 5], "Unknown value of x 'Sandals'"),
        (["Sandals", "Shirts", "Caps"], [1], "'Sandals'.*No picture has Caps either"),
    ],
)
def test_a_value_that_no_picture_has_is_only_pointed_out_beside_others(six, wanted, expected, said):
    six.with_column(["Kurtas", "Shirts", "kurtas"])
    with pytest.warns(UserWarning, match=said):
        assert six.passing(wanted) == expected


def test_a_cell_that_was_put_right_no_longer_stops_a_range(place):
    index = Index(place)
    name, count = index.rows(limit=1)[0]["file_name"], len(index.rows(where={"price": "-1.."}))
    index.update(name, {"price": "on request"})
    with pytest.raises(InputError, match="'on request', which is no clear number"):
        index.rows(where={"price": "-1.."})
    index.update(name, {"price": 5})
    assert len(index.rows(where={"price": "-1.."})) == count


@pytest.mark.parametrize("delimiter", ",;")
def test_three_decimals_in_every_cell_may_be_thousands_so_a_range_is_refused(six, delimiter):
    with pytest.raises(InputError, match=r"ambiguous.*--decimal"):
        six.with_column(["45.000", "2.375"], delimiter).passing("..50")
    assert six.with_column(["0.250", "2.375"], delimiter).passing("..2") == [0]


def test_the_user_may_name_the_decimal_mark_and_it_is_remembered(tmp_path, command):
    shop = Shop(tmp_path, tmp_path / "index").with_column(["950", "1.200", "80"])
    assert "'1.200' is an ambiguous number" in shop.said
    for mark, expected in {"comma": [2], "point": [1, 2]}.items():
        command("index", tmp_path / "pictures", "--output", shop.place, "--decimal", mark)
        assert shop.read("table.csv").passing({"max": 100}) == expected


def test_lists_pass_by_any_value_and_are_shown_as_text(six):
    tags = [["sale", "new"], ["Sale"], ["a; b", "c, d"], [], None, [7, 1.125]]
    lines = (json.dumps({"image": name, "x": each}) for name, each in zip(NAMES, tags, strict=True))
    six.read("table.jsonl", "\n".join(lines))
    assert six.cells() == ["sale; new", "Sale", "a; b; c, d", "", "", "7; 1.125"]
    wanted = ["sale", "a; b", "c, d", None, {"not": "sale"}, 1.125, "sale; new"]
    assert list(map(six.passing, wanted)) == [[0, 1], [2], [2], [3, 4], [2, 3, 4, 5], [5], [0]]


@pytest.mark.parametrize("cells", [["a; b", "b", "c"], ["['a', 'b']", "['b']", "[]"]])
def test_text_that_seems_to_be_a_list_is_pointed_out(six, cells):
    assert "--multiple x" in six.with_column(cells).said
    assert six.with_column(cells, multiple=["x"]).passing("b") == [0, 1]
    assert (six.cells()[0], "--multiple" in six.said) == (["a", "b"], False)


def test_a_list_is_not_parted_inside_its_values(six):
    six.with_column(["38,5; 39", r"Shoes\, Boots, Sale", "['red' 'Sale']", "7,8"], multiple=["x"])
    assert six.cells()[:4] == [
        ["38,5", "39"],
        ["Shoes, Boots", "Sale"],
        ["red", "Sale"],
        ["7", "8"],
    ]


def test_what_is_written_keeps_its_type_and_only_that_is_read_again(place, monkeypatch):
    index, other, read = Index(place), Index(place), []
    first, second = (each["file_name"] for each in index.rows(limit=2))
    assert len(other.rows(where={"price": "..2"})) == 2
    original = cell_typing.quantities_of
    monkeypatch.setattr(cell_typing, "quantities_of", lambda e: read.append(e) or original(e))
    index.update(first, {"price": 1.125, "sizes": ["S", "M"], "since": date(2024, 1, 31)})
    index.add("new.png", disc("red"), {"price": 999})
    index.remove(second)
    (row,) = other.rows(where={"price": {"min": 1.1, "max": 1.2}})
    assert len(read) <= 2
    assert [row["row"][key] for key in ("Price", "sizes", "since")] == [
        "1.125",
        "S; M",
        "2024-01-31",
    ]
    assert other.rows(where={"sizes": "m", "since": "..2024-01-31"}) == [row]
    assert [each["file_name"] for each in other.rows(where={"price": "500.."})] == ["new.png"]
    assert len(other.rows(where={"sizes": None})) == 179


def test_a_saved_search_keeps_its_typed_conditions(place):
    index, query = Index(place), "images/blue-large-left-0-0.png"
    index.update(query, {"since": "2024-01-31"})
    where = {"since": {"not": {"min": date(2024, 1, 1)}}, "price": {"max": Decimal("9.125")}}
    index.define("early", aspect="colour", where=where)
    assert index.search(query, aspect="early") == index.search(query, aspect="colour", where=where)


def test_what_is_seen_takes_not_and_follows_a_new_picture(place):
    index = Index(place)
    index.define("hue", values=["red", "green", "blue"])
    assert index.rows(where={"hue": {"not": "red"}}) == index.rows(where={"colour": "green,blue"})
    index.add("images/red-small-left-0-0.png", index.folder / "images/blue-small-left-0-0.png")
    assert len(index.rows(where={"hue": "red"})) == 59


def test_the_command_takes_not_empty_and_ranges(six, command):
    six.with_column(["2024-01-15", "2024-02-15", "2024-03-15"])
    for conditions, expected in [
        (["x!=2024-02-15", "x>=2024-02-01"], [2]),
        (["x="], [3, 4, 5]),
        (["x!="], [0, 1, 2]),
        (["x=2024-01-01..2024-02-29"], [0, 1]),
    ]:
        flags = (f"--where={each}" for each in conditions)
        hits = map(
            json.loads, command("search", six.place, NAMES[0], "--json", *flags).splitlines()
        )
        assert sorted(hit["file_name"] for hit in hits) == [NAMES[each] for each in expected]
