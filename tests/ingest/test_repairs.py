"""A run that an error advises overrules nothing, and brings back no removed picture."""

import shutil

import pytest
from pictures import disc
from toys import small_model

from aspect_fsl import Index, build_index
from aspect_fsl.stores import is_url, store_at

pytestmark = pytest.mark.filterwarnings("ignore:In .* names the pictures", "ignore:.* have no row")
CORRECTED, REMOVED, UPLOADED = (f"images/blue-large-left-{each}-0.png" for each in range(3))


def lose(place, tmp_path, files, rows):
    if is_url(place):
        with store_at(place)._database.session(writing=True) as ask:
            ask(f"DELETE FROM {rows}")
    for file in () if is_url(place) else tmp_path.glob(f"index/{files}"):
        shutil.rmtree(file) if file.is_dir() else file.unlink()


@pytest.mark.parametrize(
    ("lost", "options"),
    [
        (("embeddings-*-1-*", "{embeddings} WHERE region = 1"), {}),
        (("embeddings-*-0-*", "{embeddings} WHERE region = 0"), {}),
        pytest.param(("model-*", "{model}"), {}, marks=pytest.mark.slow),
        pytest.param((), {"decimal": "comma"}, marks=pytest.mark.slow),
        ((), {"model": small_model(), "overwrite": True, "table": "shop/styles.csv"}),
    ],
    ids=["regions", "embeddings", "model", "decimal mark", "another model"],
)
def test_a_repair_undoes_nothing(place, tmp_path, monkeypatch, lost, options):
    monkeypatch.chdir(tmp_path)
    index = Index(place)
    index.update(CORRECTED, {"colour": "pink"})
    index.remove(REMOVED)
    index.add(UPLOADED, disc("red"))
    (tmp_path / "shop" / REMOVED).rename(tmp_path / "shop/images/renamed.png")
    if lost:
        lose(place, tmp_path, *lost)
    index = build_index("shop", place, **options)
    assert [each["file_name"] for each in index.rows(where={"colour": "pink"})] == [CORRECTED]
    assert (len(index), index.search(disc("red"))[0]["file_name"]) == (179, UPLOADED)


def test_a_repair_brings_back_nothing_even_if_all_files_were_removed(tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    disc("blue").save(folder / "a.png")
    index = build_index(folder, tmp_path / "index", model=small_model())
    index.add("upload.png", disc("red"))
    index.remove("a.png")
    lose("index", tmp_path, "embeddings-*", "")
    assert build_index(folder, tmp_path / "index").rows()[0]["file_name"] == "upload.png"
    with pytest.warns(UserWarning, match=r"1 pictures that you removed are back \(a\.png\)"):
        assert len(build_index(folder, tmp_path / "index")) == 2


def test_fetching_lost_thumbnails_undoes_nothing(host, tmp_path):
    rows = "".join(f"{host.url}/{name},red\n" for name in host.files)
    (tmp_path / "feed.csv").write_text(f"image,colour\n{rows}")
    index = build_index("feed.csv", "index", model=small_model(), private_hosts=True)
    index.update(f"{host.name}/p/0.png", {"colour": "pink"})
    index.remove(f"{host.name}/p/1.png")
    lose("index", tmp_path, "fetched-*", "")
    index = build_index("feed.csv", "index", private_hosts=True)
    assert (len(index), len(index.rows(where={"colour": "pink"}))) == (11, 1)
