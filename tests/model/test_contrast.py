"""The rule that brings deep values to 8 bits."""

from itertools import product

import numpy as np
import pytest
import torch
from pictures import scene

from aspect_fsl.model.images import read_image, read_scaled


def grey(seed=0):
    """From black to white."""
    values = np.array(scene(seed).convert("L"), float)
    return ((values - values.min()) * 255 / np.ptp(values)).round()


def shown(values):
    return np.asarray(read_image(values), float)[..., 0]


def spots(rng, count, width, side=256):
    y, x = np.indices((side, side))
    centres = rng.integers(10, side - 10, (count, 2))
    return np.max([np.exp(-((y - a) ** 2 + (x - b) ** 2) / (2 * width**2)) for a, b in centres], 0)


RECORDINGS = {
    "10 bits": lambda levels: (levels * 4).astype("u2"),
    "12 bits": lambda levels: (levels * 15 + 200).astype("u2"),
    "14 bits": lambda levels: (levels * 16383 / 255).astype("u2"),
    "thermal": lambda levels: (levels * 1.7 + 29_000).astype("u2"),
    "heights": lambda levels: (levels * 11 + 400).astype("i2"),
    "counts": lambda levels: (levels * 1000 + 3e9).astype("u4"),
    "degrees": lambda levels: (levels / 50 + 20).astype("f4"),
    "reflectance": lambda levels: (levels / 5000 + 0.3).astype("f4"),
    "albedo": lambda levels: (levels / 1700 + 0.4).astype("f4"),
    "amperes": lambda levels: (levels * 1e-12 + 1e-9).astype("f8"),
}


def faults(dtype):
    """Where a recording is spoilt, and by which value."""
    rng, (y, x) = np.random.default_rng(0), np.indices(grey().shape)
    top = 60_000 if dtype.kind == "f" else np.iinfo(dtype).max
    yield "hot pixel", (y == 0) & (x == 7), top
    yield "hot pixels", rng.random(y.shape) < 0.01, rng.uniform(top * 0.9, top, y.shape)
    yield "dead pixels", rng.random(y.shape) < 0.01, 0
    yield "hot column", x == 50, top - 9
    yield "hot columns", abs(x - 50) < 2, rng.uniform(top * 0.9, top, y.shape)
    yield "hot blob", np.hypot(y - 80, x - 90) < 12, rng.uniform(top * 0.9, top, y.shape)
    yield "saturated half", x > y + 20, 65535 if dtype.kind == "f" else top
    yield "clipped patch", x < 30, top - 1234
    if dtype.kind != "u":
        yield "three fills", x < 90, -9999 + 1111 * (x // 30)
        yield "fill", x < 100, -9999
        yield "two fills", abs(x - 120) > 90, np.where(x < 120, -9999, 32767)
    if dtype.kind == "f":
        yield "lowest float", y < 120, -3.4e38
        yield "no number", y < 50, np.where(x < 100, np.nan, np.inf)


@pytest.mark.parametrize("kind", RECORDINGS)
def test_no_outlier_upsets_a_recording(kind):
    clean = RECORDINGS[kind](levels := grey())
    assert abs(shown(clean) - levels).max() <= 1
    # Under a small offset, zeros are no outliers, and pass for the darkest value.
    for fault, where, value in faults(clean.dtype):
        found, rest = (
            shown(np.where(where, value, clean).astype(clean.dtype))[~where],
            levels[~where],
        )
        expected = (rest - rest.min()) * 255 / np.ptp(rest)
        assert min(abs(found - each).mean() for each in (rest, expected)) < (
            20 if fault == "dead pixels" else 3
        ), fault


@pytest.mark.parametrize(("lowest", "fill"), [(29_000, 0), (1500, 0), (-1000, -3024)])
def test_a_border_is_no_part_of_the_range(lowest, fill):
    framed = np.pad((grey() * 8 + lowest).astype("i2"), 100, constant_values=fill)
    assert abs(shown(framed) - np.pad(grey(), 100)).max() <= 1


def test_a_glint_that_fades_into_a_picture_leaves_it_most_of_its_contrast():
    levels = grey()[:200, :200]
    values = levels * 4 + 60_000 * spots(np.random.default_rng(0), 1, 2, 200)
    assert np.ptp(np.percentile(shown(values.astype("u2")), [5, 95])) > 0.7 * np.ptp(
        np.percentile(levels, [5, 95])
    )


@pytest.mark.parametrize(
    ("ground", "spot"),
    [
        *product(["black", "noisy", "vignetted"], ["soft", "flat"]),
        *product(["black", "noisy"], ["single pixels"]),
    ],
)
@pytest.mark.parametrize("has_hot_pixel", [False, True])
def test_a_few_bright_spots_stay_on_a_dark_ground(ground, spot, has_hot_pixel):
    rng = np.random.default_rng(1)
    signal = spots(rng, 8, 2)
    signal = signal if spot == "soft" else 1.0 * (signal > (0.5 if spot == "flat" else 0.99))
    light = 100 + 80 * (ground == "vignetted") * np.outer(*[np.hanning(400)[72:-72]] * 2)
    values = (3000 * signal + (ground != "black") * rng.poisson(light)).astype("u2")
    values[3, 3] = 65535 if has_hot_pixel else values[3, 3]
    found = shown(values)
    assert found[signal == 1].min() > 230
    assert np.percentile(found, 98) < 20
    assert abs(found - 255 * signal)[signal > 0.05].mean() < 25


@pytest.mark.parametrize("labels", [(0, 1), (0, 1, 2, 3), (0, 1, 2, 65535), (0, 1001, 1002, 1003)])
@pytest.mark.parametrize("dtype", ["u2", "i4", "i8"])
def test_each_label_of_a_mask_gets_a_grey_of_its_own(labels, dtype):
    mask = np.zeros((128, 128), dtype)
    for place, label in enumerate(labels):
        mask[20 * place : 20 * place + 9, 30:39] = label
    greys = np.unique(shown(mask))
    assert len(greys) == len(labels)
    assert np.diff(greys).min() > 60


@pytest.mark.parametrize("convert", [(257, "u2"), (256, "u2"), (1 / 255, "f2"), (1 / 255, "f8")])
@pytest.mark.parametrize("tones", [(0, 255), (0, 12), (100, 130), (230, 255), (77, 77)])
def test_a_converted_8_bit_picture_is_itself_however_dark_or_pale(convert, tones):
    levels = np.interp(np.asarray(scene(0)), (20, 200), tones).round()
    found = np.asarray(read_image((levels * convert[0]).astype(convert[1])))
    assert abs(found - levels).max() <= 1


@pytest.mark.parametrize(
    ("top", "dtype", "white"), [(65535, "u2", 80), (1, "f4", 40), (255, "f4", 90)]
)
def test_a_dark_photograph_keeps_its_brightness(top, dtype, white):
    levels = grey() * white / 255 + np.random.default_rng(0).random(grey().shape)
    assert abs(shown((levels * top / 255).astype(dtype)) - levels).max() <= 1


def test_a_night_photograph_with_lamps_keeps_its_brightness():
    levels = np.maximum(grey()[:200, :200] / 5, 255 * spots(np.random.default_rng(0), 3, 3, 200))
    assert abs(shown((levels * 257).astype("u2")) - levels).max() <= 1


def test_a_stretched_picture_tells_its_range():
    values = (grey() * 2 + 29_000).astype("u2")
    assert read_scaled(values, 32).info == {"range": (29_000, 29_510)}
    assert read_scaled((grey() * 257).astype("u2"), 32).info == {}


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2), (3, 3), (40, 40)])
@pytest.mark.parametrize("value", [0, 0.5, -5, 3e38, np.nan, np.inf])
@pytest.mark.filterwarnings("error")
def test_a_picture_of_one_value_is_of_one_grey(shape, value):
    assert np.ptp(shown(np.full(shape, value, "f4"))) == 0


def test_tensors_and_masked_arrays_follow_the_rule():
    levels = grey()
    masked = np.ma.array(levels + 5000, mask=np.eye(*levels.shape))
    masked.data[masked.mask] = 4900
    assert abs(shown(masked) - np.where(masked.mask, 0, levels)).max() <= 1
    for dtype in (torch.bfloat16, torch.float16, torch.float32):
        assert (
            abs(shown((torch.tensor(levels) / 255).to(dtype).expand(3, -1, -1)) - levels).max() <= 1
        )
    assert abs(shown(torch.tensor(levels * 9 - 1000).short()[None]) - levels).max() <= 1
