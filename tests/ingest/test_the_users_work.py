"""Labels, cells, saved aspects and added pictures outlast every run of `index`."""

import json
import shutil

import pytest
import torch
from pictures import disc
from PIL import Image
from toys import COLOURS, small_model, toy

from aspect_fsl import AspectCTMModel, Index, InputError, build_index
from aspect_fsl.encoding.explorer_indexes import index_of
from aspect_fsl.ingest.build import Build
from aspect_fsl.ingest.moved import adopt_index
from aspect_fsl.model.bundled import REVISION, TOWER, VOCABULARY
from aspect_fsl.search.build import build_in_stages

pytestmark = pytest.mark.filterwarnings("ignore:In .* names the pictures")
QUERY = "images/blue-large-left-0-0.png"
EXAMPLES = [f"images/{colour}-small-right-0-0.png" for colour in COLOURS]


def row_of(index, name):
    return next(each["row"] for each in index.rows() if each["file_name"] == name)


def given(index, aspect):
    return index.label(aspect).query("given")[["file_name", "value"]].to_numpy().tolist()


@pytest.mark.filterwarnings("ignore:.* have no row")
def test_it_follows_a_renamed_folder_into_another_model(place, toys, tmp_path, encoded):
    index, outside = Index(place), shutil.copy(toy(toys, "green"), tmp_path / "outside.png")
    index.add("upload.png", disc("red"), {"colour": "pink"})
    index.update(QUERY, {"note": "mine"})
    index.define("hue", labels={QUERY: "blue", "upload.png": "red"})
    index.define("shown", examples=[*EXAMPLES[::2], outside, disc("blue")])
    outside.unlink()
    (tmp_path / "shop/images").rename(tmp_path / "shop/photos")
    encoded.clear()
    moved = QUERY.replace("images", "photos")
    for options in ({}, {"overwrite": True}, {"overwrite": True, "model": small_model()}):
        assert not encoded
        index = build_index(tmp_path / "shop", place, **options)
        assert (row_of(index, moved)["note"], row_of(index, "upload.png")["colour"]) == (
            "mine",
            "pink",
        )
        assert given(index, "hue") == [[moved, "blue"], ["upload.png", "red"]]
        assert index.search("upload.png", aspect="shown")[0]["file_name"] == "upload.png"
        assert index.model.config.joined == ("model" not in options)


@pytest.mark.filterwarnings("ignore:.* have no row")
def test_a_table_overrules_only_what_it_states(place, rows, tmp_path):
    index, (unlisted, blank) = Index(place), rows.Photo[[0, 1]]
    rows[1:].to_csv(tmp_path / "shop/styles.csv", index=False)
    index.update(unlisted, {"colour": "pink"})
    index.update(blank, {"Code": "X9", "note": "mine", "side": "neither"})
    with pytest.warns(UserWarning, match=r"overrules 1 cells .*side of .* was 'neither'"):
        index = build_index(tmp_path / "shop", place)
    assert {key: cell for key, cell in row_of(index, unlisted).items() if cell} == {
        "colour": "pink"
    }
    assert [row_of(index, blank)[key] for key in ("Code", "note", "side")] == ["X9", "mine", "left"]


def test_cells_need_no_table(toys, tmp_path):
    index, name = build_index(toys / "images", tmp_path, model=small_model()), QUERY[7:]
    for overwrite, row in [(False, {"a": "1"}), (True, {"b": "2"})]:
        index.update(name, row)
        index = build_index(toys / "images", tmp_path, overwrite=overwrite)
    assert row_of(index, name) == {"a": "1", "b": "2"}


def test_a_file_that_takes_an_uploads_name_is_told_of(place, tmp_path):
    Index(place).add(QUERY, disc("red"))
    with pytest.warns(UserWarning, match="1 added pictures are no longer hits"):
        assert len(build_index(tmp_path / "shop", place)) == 180


def test_the_explorer_finds_the_work_of_a_folder_that_was_renamed(toys, tmp_path, encoded):
    old, name = shutil.copytree(toys / "images", tmp_path / "old"), QUERY[7:]
    index = build_index(old, index_of(old), model=small_model())
    index.define("hue", labels={name: "blue", EXAMPLES[0][7:]: "red"})
    (tmp_path / "new").mkdir()
    old.rename(tmp_path / "new/sorted")
    (tmp_path / "other").mkdir()
    shutil.copy(toy(toys), tmp_path / "other")
    encoded.clear()
    for folder in ("other", "new"):
        adopt_index(tmp_path / folder, None)
    assert not index_of(tmp_path / "other").exists()
    for _ in build_in_stages(Build(tmp_path / "new", index_of(tmp_path / "new")), first=10):
        assert given(Index(tmp_path / "new"), "hue")[0] == [f"sorted/{name}", "blue"]
    assert not encoded


def test_a_copied_index_finds_its_folder_and_draws_added_pictures(built, tmp_path, command):
    index = Index(shutil.copytree(built / "index", tmp_path / "far/away"))
    assert index.folder == built / "shop"
    index.add("upload.png", disc("red"))
    command("search", tmp_path / "far/away", "upload.png", "--plot", tmp_path / "hits.png")
    assert Image.open(tmp_path / "hits.png").width > 500


def test_another_vocabulary_and_traversal_need_no_encoding(place, worded, tmp_path, encoded):
    Index(place).define("hue", values=list(COLOURS))
    before, model = Index(place).search(QUERY, aspect="hue"), AspectCTMModel.from_pretrained(worded)
    model.config.vocabulary["colour"]["values"][0] = "scarlet"
    with torch.no_grad():
        model.reader_traversal.last.bias += 1
    index = build_index(tmp_path / "shop", place, model=model)
    assert Index(place).aspects()["colour"]["values"][0] == "scarlet"
    assert (index.search(QUERY, aspect="hue"), encoded) == (before, [])
    with torch.no_grad():
        model.head.mean += 1
    with pytest.raises(InputError, match="built with another model"):
        build_index(tmp_path / "shop", place, model=model)


def test_the_default_models_index_reads_with_the_packages_vocabulary(
    published, toys, tmp_path, monkeypatch
):
    published("timm/resnet18.a1_in1k")
    published(TOWER, "config.json", revision=REVISION)
    (tmp_path / "pictures").mkdir()
    shutil.copy(toy(toys), tmp_path / "pictures")
    build_index(tmp_path / "pictures", tmp_path / "index")
    vocabulary = json.loads(VOCABULARY.read_bytes())
    vocabulary["colour"]["values"][0] = "a better word"
    (tmp_path / "newer.json").write_text(json.dumps(vocabulary))
    monkeypatch.setattr("aspect_fsl.model.bundled.VOCABULARY", tmp_path / "newer.json")
    assert Index(tmp_path / "index").aspects()["colour"]["values"][0] == "a better word"
    shutil.rmtree(*tmp_path.glob("index/model-*"))
    assert build_index(tmp_path / "pictures", tmp_path / "index").model.config.joined
