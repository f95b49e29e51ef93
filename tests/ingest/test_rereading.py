"""`index` encodes again exactly the files that an earlier release misread, and only once."""

import io
from dataclasses import replace

import datasets
import numpy as np
import pytest
from hosts import Host
from pictures import scene
from PIL import Image
from toys import about, small_model

from aspect_fsl import Index, build_index
from aspect_fsl.stores import store_at
from aspect_fsl.stores.batch import WHOLE, Batch

MODEL = small_model()
REREAD = "pictures that an earlier release read wrongly"
pytestmark = pytest.mark.filterwarnings("ignore:.* pictures are gone", f"ignore:.* {REREAD}")


def content(picture, format):
    picture.save(file := io.BytesIO(), format)
    return file.getvalue()


def thermal(number):
    """It was read as flat grey."""
    return Image.fromarray(np.asarray(scene(number).convert("L"), np.uint16) + 30_000)


DEEP = {"a.tif": content(thermal(0), "tiff"), "b.png": content(thermal(1), "png")}
FILES = DEEP | {
    f"{name}.{format}": content(scene(number), format)
    for number, (name, format) in enumerate(
        zip("cdef", ["tiff", "png", "jpeg", "png"], strict=True), 2
    )
}


@pytest.fixture(params=["folder", pytest.param("postgres", marks=pytest.mark.slow)])
def output(request, tmp_path):
    url = (
        request.param == "postgres" and f"{request.getfixturevalue('postgres').url}#{tmp_path.name}"
    )
    return url or str(tmp_path / "index")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pictures").mkdir()
    for name, each in FILES.items():
        (tmp_path / "pictures" / name).write_bytes(each)
    return tmp_path / "pictures"


def as_misread(output):
    """Leaves the index as version 3 did, with flat grey for each deep file."""
    store, grey = store_at(output), content(Image.new("RGB", (240, 200), "grey"), "jpeg")
    with Index(output)._collection.now() as now:
        deep = [e.hash for e in now.view.pictures() if e.name.rpartition("/")[2] in DEEP]
        old, row = now.view.by_hash(np.array(deep)), now.encode([grey])[WHOLE]
    store.keep(old._replace(rows=row.repeat(len(deep), axis=0)))
    store.keep_fetched((), dict.fromkeys(deep, grey))
    store.append(
        lambda view: Batch(replace(view.settings, reading=3, oldest_reading=3), whole=True)
    )
    return Index(output)


def thumbnail_is_flat(index, name):
    with index._collection.now() as now:
        jpeg = now.view.copy_of(now.view.pictures([now.view.find(name)])[0].hash)
    return np.asarray(Image.open(io.BytesIO(jpeg))).std() < 2


def test_a_folder_ends_as_a_fresh_index_does_and_keeps_the_users_work(
    folder, output, encoded, large
):
    def taught(index):
        index.define("kind", labels={"a.tif": "x", "b.png": "y", "d.png": "y"})
        index.define("shown", examples=["a.tif", "e.jpeg"])
        return index

    def results(index):
        hits = [index.search("a.tif", aspect=each) for each in (None, "kind", "shown")]
        return hits, index.label("kind")

    hits, labels = results(taught(build_index(folder, folder.parent / "fresh", model=MODEL)))
    build_index(folder, output, model=MODEL)
    results(opened := taught(as_misread(output)))
    encoded.clear()
    with pytest.warns(UserWarning, match=f"2 {REREAD}"):
        build_index(folder, output)
    build_index(folder, output)
    assert sum(encoded) == 2
    for index in (opened, Index(output)):
        found, table = results(index)
        assert found == [about(each, 1e-3, 1e-4) for each in hits]
        assert table.given.tolist() == labels.given.tolist()
        assert table.confidence.tolist() == pytest.approx(labels.confidence.tolist(), abs=1e-3)
    assert not thumbnail_is_flat(opened, "a.tif")


def test_a_datasets_files_are_read_again_too(folder, output, encoded):
    paths = [str(folder / name) for name in FILES]
    dataset = datasets.Dataset.from_dict({"image": paths}).cast_column("image", datasets.Image())
    build_index(dataset, output, model=MODEL)
    as_misread(output)
    encoded.clear()
    for _ in range(2):
        assert not thumbnail_is_flat(build_index(dataset, output), "b.png")
    assert sum(encoded) == 2


def test_one_that_is_away_is_encoded_when_it_returns(folder, output, encoded):
    build_index(folder, output, model=MODEL)
    as_misread(output)
    (folder / "a.tif").unlink()
    encoded.clear()
    build_index(folder, output)
    (folder / "back.tif").write_bytes(DEEP["a.tif"])
    assert sum(encoded) == 1
    for _ in range(2):
        build_index(folder, output)
        assert sum(encoded) == 2


@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_feed_fetches_only_what_may_be_deep_until_that_has_worked(output, tmp_path, encoded):
    with Host(FILES) as host:
        (feed := tmp_path / "feed.csv").write_text(
            "image\n" + "".join(f"{host.url}/{e}\n" for e in FILES)
        )
        build_index(feed, output, model=MODEL, private_hosts=True)
        as_misread(output)
        host.faults["b.png"] = lambda request: request.answer(403)
        for sent, count in [(["a.tif", "c.tiff"], 1), (["b.png"], 1), ([], 0)]:
            host.sent(), encoded.clear()
            index = build_index(feed, output, private_hosts=True, skip_unreadable=True)
            assert (host.sent(), sum(encoded), len(index)) == (sent, count, 6)
            host.faults.clear()
    assert not any(thumbnail_is_flat(index, f"{host.name}/{name}") for name in DEEP)
