"""Typing a column's cells by their shapes gives what the parser gives for each."""

import random
import re

import pytest

from aspect_fsl.data import cell_typing
from aspect_fsl.data.cell_typing import quantities_of
from aspect_fsl.data.cells import BETWEEN, marked_values
from aspect_fsl.data.quantities import LIST, Form
from aspect_fsl.data.typed_cells import Typist
from aspect_fsl.model.spelling import fold

# Each # stands for any digit, and each ? for 1 or 2.
WRITTEN = [
    *(
        "#",
        "-#.##",
        "#.###",
        "$#,###.##",
        "#.###,## €",
        "###,- EUR",
        "Rs. ##",
        "'####",
        "## zł",
        "+##",
    ),
    *("#.###\t", "###\v", "#.#e-0#\t", "#E#", "#.e#", "#²", "#" * 15, "0." + "#" * 14, "#" * 19),
    *("202#-0?-?#", "202#-02-##", "202#-0?-?#T1#:?#:?#", "19##-0?-?# 1#:?#:?#.###", "?/?#/202#"),
    *("202#-0?-?#T1#:?#Z", "202#-0?-?#T1#:?#:?#-0#:00", "?# March 202#"),
    *("SKU-###", "Größe ##", "É #", "N/A", "", f"#{BETWEEN}Sale{BETWEEN}#.#\t", "a#, b#"),
]


def cells_like(written, count):
    rng, digits = random.Random(0), {"#": "0123456789", "?": "12"}
    return [
        re.sub("[#?]", lambda found: rng.choice(digits[found[0]]), written) for _ in range(count)
    ]


def rows_of(typed):
    rows = (row for part in typed.parts for row in part.to_pylist())
    return sorted(
        (e["cell"], e["text"], typed.forms[e["form"]], str(complex(e["major"], e["minor"])))
        for e in rows
    )


@pytest.mark.parametrize("multiple", [False, True])
def test_each_value_gets_the_meanings_and_the_spelling_that_it_has_alone(multiple):
    cells = [cell for each in WRITTEN for cell in cells_like(each, 100)]
    expected = [
        (place, fold(value), form, str(key + 0j))
        for place, cell in enumerate(cells)
        for value in marked_values(cell, multiple)
        for key, form in quantities_of(value)
    ]
    lists = ((place, cell) for place, cell in enumerate(cells) if BETWEEN in cell)
    expected += [(place, fold(cell), Form(LIST), "(nan+0j)") for place, cell in lists]
    assert rows_of(Typist(cells, multiple).caught_up()) == sorted(expected)


@pytest.mark.parametrize("written", ["$?,?##.##", "?#?,## €", "202?-0?-1#T1?:?#:?#Z", "SKU-###"])
def test_the_parser_reads_each_shape_and_not_each_cell(written, monkeypatch):
    read = []
    monkeypatch.setattr(cell_typing, "quantities_of", lambda e: read.append(e) or quantities_of(e))
    Typist(cells_like(written, 5000), False).caught_up()
    assert len(read) < 100


def test_cells_that_come_one_by_one_are_typed_alike_and_kept_in_few_parts():
    cells = cells_like("$###.##", 2000)
    (typist := Typist(cells, False)).caught_up()
    for each in cells_like("#,#", 300):
        cells.append(each)
        typed = typist.caught_up()
    assert len(typed.parts) <= 2
    assert rows_of(typed) == rows_of(Typist(cells, False).caught_up())
