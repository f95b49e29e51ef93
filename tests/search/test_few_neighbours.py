"""More neighbours are asked for than there are pictures."""

from itertools import product

import pytest
from toys import small_model, write_toys

from aspect_fsl import build_index


@pytest.fixture
def index(tmp_path):
    return build_index(write_toys(tmp_path / "toys", 1, 1), tmp_path / "index", model=small_model())


def test_each_picture_gets_all_that_a_search_gives(index):
    name = index.rows()[0]["file_name"]
    for aspect, where, one_per in product(
        (None, "colour"), (None, {"side": "right"}), (None, "size", "copies")
    ):
        asked = {"aspect": aspect, "where": where, "one_per": one_per}
        table = index.neighbours(**asked, top_k=1000)
        hits = index.search(name, **asked, top_k=18, exclude_query=True)
        assert set(table.neighbour[table.file_name == name]) == {e["file_name"] for e in hits}
    assert len(index.neighbours(top_k=19)) == 18 * 17


def test_two_pictures_have_each_other_and_one_or_none_has_nobody(index):
    names = [each["file_name"] for each in index.rows()]
    for name in names[3:]:
        index.remove(name)
    for name, count in zip(names, (2, 0, 0), strict=False):
        index.remove(name)
        for one_per in (None, "copies"):
            table = index.neighbours(one_per=one_per)
            assert (len(table), table.shape[1]) == (count, 5)
        assert index.neighbours(one_per="colour").empty
