"""A label never lands on another picture, and a light edit keeps it."""

import io
import shutil
from pathlib import Path

import pytest
from pictures import scene, stamped
from PIL import ExifTags, Image, ImageDraw, ImageEnhance, ImageOps
from toys import small_model

from aspect_fsl import Index, build_index
from aspect_fsl.stores import store_at

MODEL = small_model()
pytestmark = pytest.mark.filterwarnings("ignore:.* pictures are gone", "error:.* another picture")
REPLACED = "1 names .* now hold another picture"


def jpeg(picture, quality=92, orientation=1):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    picture.save(file := io.BytesIO(), "jpeg", quality=quality, exif=exif)
    return file.getvalue()


def frame(*places):
    """Of a fixed camera."""
    picture = scene(0)
    for left in places:
        picture.paste(scene(99).resize((34, 34)), (left, 140))
    return picture


SCENES = [jpeg(scene(number)) for number in range(8)]
EDITED = {
    "metadata": SCENES[0] + b"a comment",
    "recompressed": jpeg(scene(0), 70),
    "resized": jpeg(scene(0).resize((144, 120))),
    "brightened": jpeg(ImageEnhance.Brightness(scene(0)).enhance(1.2)),
    "cropped": jpeg(scene(0).crop((10, 6, 232, 190))),
    "turned": jpeg(scene(0), orientation=6),
    "stamped": jpeg(stamped(scene(0))),
}
OTHERS = {
    "unrelated": SCENES[7],
    "recoloured": jpeg(scene(0, (40, 60, 200))),
    "mirrored": jpeg(ImageOps.mirror(scene(0))),
}


class Camera:
    def __init__(self, folder, place):
        self.folder, self.place = folder, place
        folder.mkdir()

    def index(self, files=(), **options):
        for name, content in dict(files).items():
            file = self.folder / name
            file.unlink() if content is None else file.write_bytes(content)
        return build_index(self.folder, self.place, **options)

    def start(self, contents=SCENES[:5]):
        index = self.index({f"{n}.jpg": each for n, each in enumerate(contents)}, model=MODEL)
        index.define("kind", labels={"0.jpg": "first", "1.jpg": "second"})
        index.update("0.jpg", {"note": "mine"})
        return index


@pytest.fixture(params=["folder", pytest.param("postgres", marks=pytest.mark.slow)])
def camera(request, tmp_path):
    url = (
        request.param == "postgres" and f"{request.getfixturevalue('postgres').url}#{tmp_path.name}"
    )
    return Camera(tmp_path / "card", url or tmp_path / "index")


def first(index):
    """The names that have the first picture's label, which are those that have its cell."""
    labelled = index.label("kind").query("given and value == 'first'").file_name.tolist()
    assert labelled == [each["file_name"] for each in index.rows() if each["row"].get("note")]
    return labelled


@pytest.mark.parametrize("edit", EDITED)
def test_a_light_edit_keeps_labels_and_cells(camera, edit):
    camera.start()
    assert first(camera.index({"0.jpg": EDITED[edit]})) == ["0.jpg"]


@pytest.mark.parametrize("other", OTHERS)
def test_they_stay_with_the_old_picture_until_it_returns(camera, other):
    camera.start()
    with pytest.warns(UserWarning, match=rf"{REPLACED} \(0\.jpg\)"):
        assert first(camera.index({"0.jpg": OTHERS[other]})) == []
    assert first(camera.index({"saved.jpg": SCENES[0]})) == ["saved.jpg"]


@pytest.mark.parametrize(
    ("before", "after"),
    [([frame(20)], frame(90)), ([frame(), frame(150), frame(190)], frame(90))],
    ids=["something has moved", "one of a series"],
)
def test_the_next_frame_of_a_fixed_camera_is_another_picture(camera, before, after):
    camera.start([*map(jpeg, before), *SCENES[1:4]])
    with pytest.warns(UserWarning, match=REPLACED):
        assert first(camera.index({"0.jpg": jpeg(after)})) == []


def test_a_form_with_other_contents_is_another_picture(camera):
    def form(text):
        pen = ImageDraw.Draw(page := Image.new("RGB", (620, 870), "white"))
        pen.rectangle((40, 40, 580, 110), "navy")
        for top in range(200, 750, 35):
            pen.line((40, top, 580, top), "black")
        pen.text((250, 420), text, "black", font_size=16)
        return jpeg(page)

    camera.start([form("12 bolts, galvanised"), *SCENES[1:4]])
    with pytest.warns(UserWarning, match=REPLACED):
        assert first(camera.index({"0.jpg": form("40 washers of copper")})) == []


def test_they_follow_names_that_are_swapped_or_shifted(camera):
    camera.start()
    assert first(camera.index({"0.jpg": SCENES[1], "1.jpg": SCENES[0]})) == ["1.jpg"]
    shifted = {f"{number}.jpg": SCENES[each] for number, each in enumerate([7, 1, 0, 2, 3, 4])}
    assert first(camera.index(shifted)) == ["2.jpg"]


def test_they_pass_to_a_copy_that_was_saved_before(camera):
    camera.start()
    camera.index({"saved.jpg": SCENES[0]})
    assert first(camera.index({"0.jpg": SCENES[7]})) == ["saved.jpg"]


def test_a_name_that_returns_brings_them_back_only_with_its_picture(camera):
    camera.start()
    camera.index({"0.jpg": None})
    with pytest.warns(UserWarning, match=REPLACED):
        assert first(camera.index({"0.jpg": SCENES[7]})) == []
    assert first(camera.index({"0.jpg": EDITED["metadata"]})) == ["0.jpg"]


@pytest.mark.parametrize("has_thumbnails", [True, False])
@pytest.mark.parametrize("model", [None, small_model(embedding_dim=24)], ids=["same", "another"])
def test_an_older_index_and_another_encoder_tell_them_apart(tmp_path, model, has_thumbnails):
    (camera := Camera(tmp_path / "card", tmp_path / "index")).start()
    for file in () if has_thumbnails else tmp_path.glob("index/fetched-*"):
        file.unlink()
    files = {"0.jpg": EDITED["metadata"], "1.jpg": SCENES[7]}
    with pytest.warns(UserWarning, match=REPLACED):
        index = camera.index(files, model=model, overwrite=True)
    assert index.label("kind").query("given").file_name.tolist() == ["0.jpg"]


def test_the_first_write_keeps_thumbnails_of_what_an_older_release_labelled(tmp_path):
    place = shutil.copytree(Path(__file__).parents[1] / "stored/v3", tmp_path / "copy") / "index"
    index = Index(place)
    labelled = index.label("fitted").query("given").file_name
    index.add("new.jpg", SCENES[0])
    with store_at(place).view() as view:
        hashes = view.hashes()[view.find_all(labelled.tolist())].tolist()
        assert hashes
        assert all(map(view.copy_of, hashes))


def test_an_upload_inherits_only_as_an_edit(camera):
    index = camera.start()
    index.add("0.jpg", EDITED["resized"])
    assert first(index) == ["0.jpg"]
    with pytest.warns(UserWarning, match=REPLACED):
        index.add("0.jpg", SCENES[7])
    assert (first(index), len(index)) == ([], 5)
    index.add("again.jpg", EDITED["resized"])
    assert (first(index), len(index)) == (["again.jpg"], 6)


def test_an_upload_keeps_the_row_that_came_with_its_name_and_nothing_set_later(camera):
    index = camera.start()
    index.add("upload.jpg", SCENES[6], {"price": "5"})
    index.update("upload.jpg", {"price": "6", "defect": "dent"})
    with pytest.warns(UserWarning, match=REPLACED):
        index.add("upload.jpg", SCENES[7])
    assert index.rows()[-1]["row"] == {"note": "", "price": "6", "defect": ""}
    index.add("upload.jpg", SCENES[6])
    assert index.rows()[-1]["row"] == {"note": "", "price": "6", "defect": "dent"}


def test_an_upload_keeps_the_tables_row_of_its_name(camera):
    table = "file_name,shelf\n" + "".join(f"{number}.jpg,A{number}\n" for number in range(5))
    (camera.folder / "metadata.csv").write_text(table)
    index = camera.start()
    with pytest.warns(UserWarning, match=REPLACED):
        index.add("0.jpg", SCENES[7])
    assert index.rows()[0] == {"file_name": "0.jpg", "row": {"shelf": "A0", "note": ""}}


@pytest.mark.parametrize(
    "way",
    [
        {"triplets": [("2.jpg", "3.jpg", "4.jpg"), ("0.jpg", "1.jpg", "4.jpg")] * 10},
        {"like": ["2.jpg"], "dislike": ["4.jpg"], "query": "3.jpg"},
        {"examples": ["2.jpg", "3.jpg"]},
    ],
    ids=["triplets", "marks", "examples"],
)
def test_a_place_in_a_saved_aspect_is_not_inherited(camera, way):
    index = camera.start()
    index.define("saved", **way)
    with index._collection.now() as now:
        id = now.view.find("2.jpg")
    with pytest.warns(UserWarning, match=REPLACED):
        camera.index({"2.jpg": SCENES[7]})
    with index._collection.now() as now:
        assert now.view.find("2.jpg") != id


def test_an_example_that_was_given_by_its_path_is_not_read_from_another_picture(tmp_path):
    (camera := Camera(tmp_path / "card", tmp_path / "index")).start()
    outside, other = tmp_path / "outside.jpg", small_model(embedding_dim=24)
    outside.write_bytes(SCENES[6])
    Index(camera.place).define("saved", examples=[outside, "3.jpg"])
    camera.index(model=other, overwrite=True)
    outside.unlink()
    expected = Index(camera.place).search("1.jpg", aspect="saved")
    outside.write_bytes(SCENES[7])
    assert Index(camera.place).search("1.jpg", aspect="saved") == expected
