"""Changes, scores, pages, the whole collection and files, on the command line."""

import json

import pandas as pd
import pytest
from pictures import write_copies

from aspect_fsl import Index, build_index
from aspect_fsl_cli.main import app, run

QUERY = "images/blue-large-left-0-0.png"


def test_search_takes_a_change_and_a_page_and_copies_its_hits(place, command, tmp_path):
    flags = ["--change", "colour=red", "--differ", "side", "--one-per", "session", "--offset", 1]
    flags += ["--exclude-query", "--copy-to", tmp_path / "out", "--plot", tmp_path / "hits.png"]
    hits = list(map(json.loads, command("search", place, QUERY, *flags, "--json").splitlines()))
    asked = {"change": {"colour": "red"}, "differ": "side", "one_per": "session", "offset": 1}
    assert hits == Index(place).search(QUERY, exclude_query=True, **asked)
    assert sorted(f"images/{each.name}" for each in (tmp_path / "out").iterdir()) == sorted(
        hit["file_name"] for hit in hits
    )
    assert len(hits) == 3


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--min-score", "0.5"], "Nothing fits: the best hit scores 0."),
        (["--offset", "60"], "no more hits after the first 60"),
    ],
)
def test_search_says_why_it_has_no_hits(built, worded, capsys, flags, said):
    words = ["search", str(built / "index"), QUERY, "--aspect", "colour", "--where", "colour=red"]
    assert run(app, [*words, *flags]) == 0
    output = capsys.readouterr()
    assert (output.out, said in output.err) == ("", True)


def test_label_sorts_links_into_folders(place, command, refusal, tmp_path):
    command("label", place, "--aspect", "code", "--into-folders", out := tmp_path / "out", "--link")
    assert sorted(each.name for each in out.iterdir()) == ["=1+1", "X2", "X3"]
    assert sum(each.is_symlink() for each in out.glob("*/*")) == 180
    assert "--into-folders" in refusal("label", place, "--aspect", "code")


def test_neighbours_writes_a_table_but_not_over_the_shops(place, command, refusal, tmp_path):
    flags = "--aspect", "size", "--where", "side=left", "--one-per", "session", "--output"
    assert "720 hits for 180" in command("neighbours", place, *flags, tmp_path / "near.csv")
    table = Index(place).neighbours("size", where={"side": "left"}, one_per="session")
    assert pd.read_csv(tmp_path / "near.csv").neighbour.tolist() == table.neighbour.tolist()
    assert "styles.csv" in refusal("neighbours", place, *flags, tmp_path / "shop/styles.csv")


def test_duplicates_lists_or_writes_the_sets(worded, command, tmp_path):
    (pair,) = write_copies(tmp_path / "photos", 2, 1, ["cropped"])
    command(
        "index", tmp_path / "photos", "--model", worded, "--output", place := tmp_path / "index"
    )
    assert command("duplicates", place).split() == pair
    printed = command("duplicates", place, "--json", "--output", tmp_path / "sets.csv")
    assert json.loads(printed) == {"file_names": pair}
    rows = pd.read_csv(tmp_path / "sets.csv").to_numpy().tolist()
    assert rows == [[1, pair[0], True], [1, pair[1], False]]


def test_a_stamped_picture_is_listed_only_on_request_and_never_as_spare(worded, command, tmp_path):
    (pair,) = write_copies(tmp_path / "photos", 2, 1, ["stamped"])
    build_index(tmp_path / "photos", place := tmp_path / "index", model=worded)
    assert command("duplicates", place) == ""
    assert command("duplicates", place, "--edited").split()[:4] == [*pair, "(differs", "at"]
    printed = command("duplicates", place, "--edited", "--json", "--output", tmp_path / "sets.csv")
    found, rows = json.loads(printed), pd.read_csv(tmp_path / "sets.csv")
    assert (found["file_names"], found["spare"], rows.best.tolist()) == (pair, [], [True, True])
    assert found["differences"] == {pair[1]: [list(map(float, rows.differs[1].split(",")))]}
