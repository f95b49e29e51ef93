"""A feed that is cut off, and a whole one with no final line break."""

import gzip
import json
from pathlib import Path

import pytest
from toys import small_model

from aspect_fsl import Index, InputError, build_index

MODEL = small_model()
pytestmark = pytest.mark.filterwarnings("ignore")


def index(text, name="feed.csv"):
    content = text if isinstance(text, bytes) else text.encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return build_index(name, "index", model=MODEL, skip_unreadable=True, private_hosts=True)


def lines(host, row="{0},{1},dark red"):
    rows = [row.format(place, f"{host.url}/{name}") for place, name in enumerate(host.files)]
    return [row.format("sku", "image").replace("dark red", "colour"), *rows]


@pytest.mark.parametrize("end", ["\n", ""])
@pytest.mark.parametrize(
    ("row", "name"),
    [("{0},{1},dark red", "f.csv.gz"), ('{0},{1},"dark red"', "f.csv"), ("{0}\t{1}", "f.tsv")],
)
def test_a_feed_that_is_cut_off_in_its_last_column_loses_no_picture(host, row, name, end):
    whole = lines(host, row)
    index("\n".join(whole) + end, name)
    with pytest.raises(InputError, match=r"line 10.*cut off"):
        index("\n".join(whole[:10])[:-3], name)
    assert len(Index("index")) == 12


@pytest.mark.parametrize(("rows", "lacking"), [(10, 0), (10, 8), (13, 2)])
def test_a_lost_line_break_shows_a_cut_wherever_it_is(host, rows, lacking):
    index("\n".join(whole := lines(host)) + "\n")
    with pytest.raises(InputError, match="cut off"):
        index((text := "\n".join(whole[:rows]))[: len(text) - lacking])


def test_a_whole_feed_needs_no_last_line_break_to_gain_and_lose_pictures(host):
    whole = lines(host)
    index("\n".join(whole[:11]) + "\n")
    assert len(index("\n".join(whole[:3] + whole[4:11]))) == 9
    assert len(index("\n".join(whole))) == 12
    rows = index("\n".join(whole[:10])).rows()
    assert [each["row"]["colour"] for each in rows] == ["dark red"] * 9


def test_json_lines_and_characters_that_are_cut_off_are_named_so(host):
    text = "\n".join(json.dumps({"image": f"{host.url}/{name}", "x": 12}) for name in host.files)
    with pytest.raises(InputError, match=r"line 12.*cut off"):
        index(text[:-2], "feed.jsonl")
    with pytest.raises(InputError, match="cut off"):
        index("\n".join(lines(host, "{0},{1},é")).encode()[:-1])
