"""The test for copies, as the splits use it."""

from itertools import combinations

import numpy as np
import pytest
import torch
from pictures import EDITS, scene, write_copies
from PIL import Image, ImageDraw, ImageEnhance

from aspect_fsl.data.copies import to_compare
from aspect_fsl.data.copy_test import Likeness, judged
from aspect_fsl.data.splits import split_images
from aspect_fsl.sources import open_catalog


def verdict(*pictures):
    likeness, flaws, *_ = judged(torch.from_numpy(np.array([list(map(to_compare, pictures))])))
    return likeness.item(), flaws[0].tolist()


@pytest.mark.parametrize("edit", EDITS)
def test_a_copy_passes_in_either_order_and_another_colour_does_not(edit):
    copy, flawed = EDITS[edit](scene(7)), edit in ("cropped", "brightened", "stamped")
    forth, back = verdict(scene(7), copy), verdict(copy, scene(7))
    assert min(forth[0], back[0]) >= Likeness.STAMPED
    assert forth[1] == back[1][::-1] == [0, flawed]
    assert verdict(scene(7, (40, 60, 200)), copy)[0] < Likeness.STAMPED
    assert verdict(scene(8), copy)[0] == Likeness.NONE


@pytest.mark.parametrize("gain", [1.15, 1.3, 1.5])
def test_brightening_does_not_hide_another_colour(gain):
    for seed in range(12):
        copy = ImageEnhance.Brightness(scene(seed)).enhance(gain)
        assert verdict(scene(seed), copy)[0] >= Likeness.COPIES, seed
        assert verdict(scene(seed, (40, 60, 200)), copy)[0] < Likeness.STAMPED, seed


def test_a_grey_shirt_is_no_brightened_black_one():
    assert verdict(scene(7, (15,) * 3), scene(7, (130,) * 3))[0] < Likeness.STAMPED


def test_no_copy_leaks_from_one_split_to_another(tmp_path):
    pairs = write_copies(tmp_path / "photos", 25, blue=5)
    catalog = open_catalog(tmp_path / "photos")
    assert len(set(catalog.contents)) == 30
    for seed in range(5):
        splits = split_images(catalog, None, seed)
        split = {catalog.file_names[id]: name for name, ids in splits.items() for id in ids}
        assert all(split[first] == split[second] for first, second in pairs)


def test_a_stamp_does_not_join_two_colours(tmp_path):
    write_copies(tmp_path / "photos", 6, blue=6)
    catalog = open_catalog(tmp_path / "photos")
    numbers = dict(zip(catalog.file_names, catalog.contents, strict=True))
    assert numbers["blue5.jpg"] not in (numbers["scene5.jpg"], numbers["stamped.jpg"])


def test_a_family_of_icons_that_differ_in_one_part_is_no_set_of_copies(tmp_path):
    for number in range(8):
        pen = ImageDraw.Draw(icon := scene(0))
        pen.ellipse((20, 20, 60, 60), (240 - 25 * number, 200 - 22 * number, 160 - 18 * number))
        pen.regular_polygon((40, 40, 10), 3 + number % 2, fill="black")
        icon.save(tmp_path / f"{number}.png")
    Image.new("RGB", (9, 9)).save(tmp_path / "blank.png")
    assert len(set(open_catalog(tmp_path).contents)) == 9


def belt(colour, buckle):
    pen = ImageDraw.Draw(picture := Image.new("RGB", (224, 224), "white"))
    pen.ellipse((25, 90, 200, 135), outline=colour, width=14)
    pen.rectangle((buckle, 112, buckle + 30, 138), outline="silver", width=4)
    return picture


def test_small_products_on_white_in_other_colours_are_no_copies():
    colours = [(20, 20, 25), (70, 20, 25), (30, 40, 90), (190, 90, 110), (30, 90, 90)]
    for first, second in combinations(colours, 2):
        assert verdict(belt(first, 85), belt(second, 100))[0] < Likeness.STAMPED, (first, second)
