"""A table's id names a picture wherever its `file_name` does."""

import json

import numpy as np
import pandas as pd
import pytest
from clients import WRITE, client_of
from pictures import disc
from shops import NAMES, Shop

from aspect_fsl import InputError
from aspect_fsl.ingest import table_ids

pytestmark = pytest.mark.filterwarnings("ignore:.* have no row")
BY_ID = "item,x\n" + "".join(f"{number},{'ab'[number // 3]}\n" for number in range(6))


def first(index, query):
    return index.search(query)[0]["file_name"]


def test_the_column_that_names_the_pictures_serves_in_every_role(six):
    index = six.read("table.csv", BY_ID).index
    assert [first(index, e) for e in ("4", 4, np.int64(4), 0)] == [*["4.png"] * 3, "0.png"]
    by_name = index.search("0.png", examples=NAMES[1:3], like=["3.png"], dislike=["5.png"])
    assert index.search(0, examples=[1, "2"], like=np.array([3]), dislike=pd.Series([5])) == by_name
    assert index.search(0, groups=[range(2), [4, 5]]) == index.search(
        "0.png", groups=[NAMES[:2], NAMES[4:]]
    )
    index.define("mine", labels={"0": "dark", "5": "light"})
    assert list(index.label("mine").query("given").file_name) == ["0.png", "5.png"]
    assert (index.vectors([2], aspect="mine") == index.vectors(["2.png"], aspect="mine")).all()
    index.forget("mine")
    with pytest.raises(InputError, match="no file_name of the index, nor in its column item"):
        index.search("6")
    with pytest.raises(InputError, match="no picture named '6', and none with that item"):
        index.search(6)


def test_the_command_and_the_service_take_it(six, command):
    six.read("table.csv", BY_ID)
    hit = json.loads(command("search", six.place, "4", "--json", "--top-k", "1"))
    assert hit["file_name"] == "4.png"
    with client_of(six.place) as client:
        assert client.post("/search", json={"query": "4"}).json()["hits"][0]["file_name"] == "4.png"
        client.patch("/rows/4", json={"x": "c"}, headers=WRITE)
        assert client.get("/rows/4").json() == {
            "file_name": "4.png",
            "row": {"item": "4", "x": "c"},
        }
        assert client.get("/thumbnails/4").content == client.get("/thumbnails/4.png").content
        assert client.get("/rows/6").status_code == 404


def test_each_of_the_ids_in_one_cell_names_its_own_picture(six):
    index = six.read("table.csv", 'item,x\n"0; 1",a\n"2; 3",b\n', file_column="item").index
    assert [first(index, id) for id in range(4)] == NAMES[:4]


def test_a_column_headed_id_serves_beside_one_of_file_names(six):
    ids = ["SKU-7", "15970.0", "twin", "twin", "007", "7"]
    table = pd.DataFrame({"photo": NAMES, "ID": ids})
    table.to_parquet(six.folder / "table.parquet")
    index = six.read("table.parquet", file_column="photo").index
    assert [first(index, e) for e in ("sku-7", 15970, "007", 7)] == [*NAMES[:2], *NAMES[4:]]
    with pytest.raises(InputError, match=r"2 pictures have the ID twin \(2.png, 3.png\)"):
        index.remove("twin")


def test_ids_follow_writes_and_give_way_to_names_and_paths(tmp_path, monkeypatch):
    index = Shop(tmp_path, tmp_path / "index").read("table.csv", BY_ID).index
    index.remove(1)
    with pytest.raises(InputError, match="none with that item"):
        index.search(1)
    # Only the new cell is read, however long the column is.
    read, key = [], table_ids._key
    monkeypatch.setattr(table_ids, "_key", lambda text: read.append(text) or key(text))
    index.add("new.png", disc("blue"), {"item": 77})
    assert (first(index, 77), set(read)) == ("new.png", {"77"})
    index.update(77, {"item": 1})
    assert first(index, 1) == "new.png"
    index.add("2", disc("green"))
    assert first(index, 2) == "2"
    monkeypatch.chdir(tmp_path)
    disc("blue").save("3", "png")
    assert (first(index, "3"), first(index, 3)) == ("new.png", "3.png")


@pytest.mark.parametrize("one", ["0.png", b"bytes", np.zeros((8, 8, 3)), np.zeros((8, 8)), 3])
def test_one_picture_is_no_list_of_them(six, one):
    with pytest.raises(InputError, match="as a list"):
        six.index.search("0.png", like=one)
