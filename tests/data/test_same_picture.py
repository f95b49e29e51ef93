"""Only the very same picture is a copy, however alike others look."""

import io

import numpy as np
import pytest
import tifffile
from pictures import EDITS, scene
from PIL import Image, ImageDraw, ImageOps

from aspect_fsl.data.copies import sets_among, where_they_differ


def saved(picture, format="png", **options):
    picture.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def sets_of(*files):
    pairs = np.transpose(np.triu_indices(len(files), 1))
    return sets_among(len(files), pairs, files.__getitem__)


def best(*files):
    return sets_of(*files).best.tolist()


def with_grain(picture, seed, strength=3):
    grain = np.random.default_rng(seed).normal(0, strength, (picture.height, picture.width, 1))
    return Image.fromarray((np.asarray(picture) + grain).clip(0, 255).astype(np.uint8))


def form(amount):
    pen = ImageDraw.Draw(page := Image.new("RGB", (900, 1270), "white"))
    pen.rectangle((60, 60, 840, 170), "navy")
    for row, top in enumerate(range(260, 1100, 60)):
        pen.line((60, top, 840, top), "black", 2)
        pen.text((70, top + 20), f"Item {row}", "black", font_size=18)
        pen.text((740, top + 20), amount if row == 5 else "10.00", "black", font_size=18)
    return page


@pytest.mark.parametrize("edit", [e for e in EDITS if e != "stamped"])
def test_a_copy_has_its_source_as_the_best(edit):
    source = with_grain(scene(3), 0)
    copy = saved(EDITS[edit](source), "jpeg", quality=25 if edit == "recompressed" else 85)
    assert best(copy, saved(source)) == [1, 1]


@pytest.mark.parametrize("format", ["webp", "avif", "bmp"])
def test_a_copy_in_another_format_is_found(format):
    assert len(set(best(saved(scene(3)), saved(scene(3), format)))) == 1


def test_a_copy_of_a_coarse_copy_is_found():
    coarse = Image.open(io.BytesIO(saved(scene(3), "jpeg", quality=50)))
    assert best(saved(scene(3)), saved(coarse.reduce(2), "jpeg", quality=90)) == [0, 0]


def test_one_digit_makes_another_form_and_is_pointed_out():
    first, second = saved(form("38.00")), saved(form("88.00"))
    found = sets_of(first, second, saved(form("88.00"), "jpeg", quality=70))
    assert found.best[0] != found.best[1] == found.best[2]
    assert len(set(found.edited)) == 1
    ((left, top, right, bottom),) = where_they_differ(first, second)
    assert left < 745 / 900 < right < left + 0.1
    assert top < 590 / 1270 < bottom < top + 0.1


@pytest.mark.parametrize("quality", [95, 60])
def test_a_small_scratch_makes_another_part(quality):
    ImageDraw.Draw(scratched := scene(3)).line((110, 100, 120, 104), "black")
    assert best(*(saved(e, "jpeg", quality=quality) for e in (scene(3), scratched))) == [0, 1]


def test_a_mirrored_copy_says_where_it_differs_in_its_own_frame():
    ImageDraw.Draw(marked := ImageOps.mirror(scene(3))).rectangle((24, 20, 48, 40), "white")
    assert where_they_differ(saved(scene(3)), saved(marked)) == [
        pytest.approx((0.1, 0.1, 0.2, 0.2), abs=0.05)
    ]


@pytest.mark.parametrize("format", ["png", "jpeg"])
def test_frames_of_a_fixed_camera_differ_in_their_grain(format):
    still = scene(3).crop((80, 60, 170, 140)).resize((360, 320), Image.Resampling.BICUBIC)
    frames = [saved(with_grain(still, seed), format, quality=92) for seed in range(3)]
    assert best(*frames) == [0, 1, 2]
    assert len(set(sets_of(*frames).edited)) == 1


def test_two_crops_that_each_show_more_are_spare_only_beside_their_source():
    crops = [saved(scene(3).crop((left, 0, left + 220, 200))) for left in (0, 20)]
    assert best(*crops) == [0, 1]
    assert best(*crops, saved(scene(3))) == [2, 2, 2]


def test_a_crop_of_two_pictures_does_not_join_them():
    first, second, crop = scene(3), EDITS["stamped"](scene(3)), scene(3).crop((0, 0, 240, 150))
    assert best(saved(second), saved(first), saved(crop)) == [0, 1, 1]


def test_an_arrow_to_the_left_is_no_copy_of_one_to_the_right():
    pen = ImageDraw.Draw(arrow := Image.new("RGB", (160, 160), "white"))
    pen.polygon([(20, 65), (90, 65), (90, 30), (140, 80), (90, 130), (90, 95), (20, 95)], "black")
    assert best(saved(arrow), saved(ImageOps.mirror(arrow)), saved(arrow.reduce(2))) == [0, 1, 0]


@pytest.mark.parametrize("format", ["tiff", "png", "gif"])
def test_every_page_must_agree(format):
    def file(*seeds, **options):
        first, *others = map(scene, seeds)
        return saved(first, format, save_all=True, append_images=others, **options)

    assert best(file(0, 1, 2), file(0, 1, 3), file(0, 1), file(0)) == [0, 1, 2, 3]
    assert len(set(best(file(0, 1, 2), file(0, 1, 2, dpi=(30, 30))))) == 1


def deep(values):
    layout = {"planarconfig": "contig"} if values.ndim == 3 else {}
    tifffile.imwrite(file := io.BytesIO(), values, photometric="minisblack", **layout)
    return file.getvalue()


def test_a_warmer_frame_is_another_measurement_though_it_is_shown_alike():
    kelvin = np.asarray(scene(3).convert("L"), np.float32) / 50 + 293
    assert best(deep(kelvin), deep(kelvin + 10), deep(kelvin.astype(float))) == [2, 1, 2]


def test_files_that_may_differ_in_a_band_that_is_not_shown_are_no_copies():
    bands = [np.dstack([scene(3), scene(seed)]).astype(np.uint16) for seed in (4, 5)]
    assert best(*map(deep, bands)) == [0, 1]
