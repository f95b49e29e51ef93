"""Cells stay with their product, and labels with their picture."""

import io

import pandas as pd
import pytest
from hosts import Host
from pictures import scene
from toys import small_model

from aspect_fsl import build_index

MODEL = small_model()
pytestmark = pytest.mark.filterwarnings("ignore:.* pictures are gone", "ignore:.* have no URL")


def photo(number, quality=92):
    scene(number).save(file := io.BytesIO(), "jpeg", quality=quality)
    return file.getvalue()


PHOTOS = {f"{number}.jpg": photo(number) for number in range(6)}


@pytest.fixture(params=["folder", pytest.param("postgres", marks=pytest.mark.slow)])
def shop(request, tmp_path):
    """Indexes a feed that gives these products these files."""
    url = (
        request.param == "postgres" and f"{request.getfixturevalue('postgres').url}#{tmp_path.name}"
    )
    with Host(PHOTOS) as host:

        def index(**files):
            files = {"boot": "0.jpg", "cap": "1.jpg", "sock": "2.jpg"} | files
            urls = [name and f"{host.url}/{name}" for name in files.values()]
            pd.DataFrame({"id": list(files), "image": urls}).to_csv(tmp_path / "a.csv", index=False)
            place = url or tmp_path / "index"
            return build_index(tmp_path / "a.csv", place, model=MODEL, private_hosts=True)

        (first := index()).define("view", labels={"boot": "front", "cap": "back"})
        first.update("boot", {"shelf": "A3"})
        index.host = host
        yield index


def work(index):
    """By product."""
    rows = {each["file_name"]: each["row"] for each in index.rows()}
    labels = index.label("view").query("given")
    return (
        {row["id"]: row["shelf"] for row in rows.values() if row.get("shelf")},
        {
            rows[name]["id"]: value
            for name, value in zip(labels.file_name, labels.value, strict=True)
        },
    )


def test_a_new_photo_has_the_products_cells_and_not_the_old_ones_label(shop):
    index = shop(boot="3.jpg")
    assert work(index) == ({"boot": "A3"}, {"cap": "back"})
    index.update("boot", {"shelf": "B1"})
    assert work(shop()) == ({"boot": "B1"}, {"boot": "front", "cap": "back"})


def test_the_same_photo_keeps_both_under_a_new_url(shop):
    shop.host.files |= {"cdn/a.jpg": photo(0, 70), "cdn/b.jpg": PHOTOS["1.jpg"]}
    index = shop(boot="cdn/a.jpg", cap="cdn/b.jpg")
    assert work(index) == ({"boot": "A3"}, {"boot": "front", "cap": "back"})


def test_cells_wait_for_a_photo_that_comes_later(shop):
    assert work(shop(boot="")) == ({}, {"cap": "back"})
    assert work(shop(boot="3.jpg")) == ({"boot": "A3"}, {"cap": "back"})


def test_cells_do_not_go_with_a_photo_that_another_product_takes(shop):
    shop.host.files["hat.jpg"] = PHOTOS["0.jpg"]
    assert work(shop(boot="3.jpg", hat="hat.jpg"))[0] == {"boot": "A3"}


def test_a_url_that_gives_another_picture_passes_on_nothing_unless_its_version_changed(shop):
    shop.host.files["0.jpg"] = PHOTOS["4.jpg"]
    with pytest.warns(UserWarning, match="now hold another picture"):
        assert work(shop()) == ({}, {"cap": "back"})
    shop.host.files["0.jpg"] = PHOTOS["0.jpg"]
    assert work(shop()) == ({"boot": "A3"}, {"boot": "front", "cap": "back"})
    shop.host.files["0.jpg"] = PHOTOS["5.jpg"]
    with pytest.warns(UserWarning, match="now hold another picture"):
        assert work(shop(boot="0.jpg?v=2")) == ({"boot": "A3"}, {"cap": "back"})


@pytest.mark.parametrize(
    ("id", "title", "shelf"), [("B-7", "new boot", "A3"), (1, "boot", "A3"), (1, "hat", "")]
)
def test_a_folders_table_has_products_too_but_a_rows_number_is_none(tmp_path, id, title, shelf):
    (folder := tmp_path / "shop").mkdir()
    for first, titled in [("0.jpg", "boot"), ("3.jpg", title)]:
        (folder / "0.jpg").unlink(missing_ok=True)
        for name in (names := [first, "1.jpg"]):
            (folder / name).write_bytes(PHOTOS[name])
        rows = {"file_name": names, "id": [id, 2], "title": [titled, "cap"]}
        pd.DataFrame(rows).to_csv(folder / "metadata.csv", index=False)
        index = build_index(folder, tmp_path / "index", model=MODEL)
        if first == "0.jpg":
            index.update(first, {"shelf": "A3"})
    assert index.rows()[1]["row"].get("shelf", "") == shelf
