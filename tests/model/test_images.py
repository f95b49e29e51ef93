import struct

import numpy as np
import pillow_heif
import pytest
from pictures import P3_SCARLET, SCARLET, disc, display_p3, icon
from PIL import Image, ImageCms, PngImagePlugin

from aspect_fsl import AspectCTMImageProcessor, InputError
from aspect_fsl.model import images
from aspect_fsl.model.images import read_image, read_pixels


def picture():
    """Grey on the left and black in one corner, so that any turn or clipping shows."""
    values = np.full((32, 48), 255, np.uint8)
    values[:, :16], values[:16, 32:] = 128, 0
    return Image.fromarray(values)


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture().rotate(90, expand=True).save(path, exif=exif, quality=98)


def transparent(path):
    black = Image.new("L", picture().size)
    Image.merge("RGBA", [black, black, black, picture().point(lambda value: 255 - value)]).save(
        path
    )


def palette_with_hole(path):
    image = picture().convert("P")
    image.putpalette([0, 0, 0] * 128 + [128, 128, 128] + [0, 0, 0] * 127)
    image.save(path, transparency=255)


def deep(path):
    Image.fromarray(np.asarray(picture(), np.uint16) * 257).save(path)


def mistyped(path):
    """Turned by its EXIF data, whose resolution unit is text and not a number."""
    tags = struct.pack("<HHIHH", 274, 3, 1, 6, 0) + struct.pack("<HHI4s", 296, 2, 2, b"x")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    picture().rotate(90, expand=True).save(path, exif=exif, quality=98)


def scaled(dtype, top):
    return lambda path: Image.fromarray((np.asarray(picture()) / 255 * top).astype(dtype)).save(
        path
    )


SAVERS = {
    "phone.HEIC": lambda path: pillow_heif.from_pillow(picture().convert("RGB")).save(
        path, quality=98
    ),
    "mistyped.jpg": mistyped,
    "junk.png": lambda path: picture().save(path, exif=b"Exif\0\0junk"),
    "broken profile.png": lambda path: picture().save(path, icc_profile=b"junk"),
    "turned.tiff": lambda path: (
        picture().rotate(90, expand=True).save(path, tiffinfo={274: 6}, compression="tiff_lzw")
    ),
    "12-bit.tiff": scaled(np.uint16, 4095),
    "7-bit.png": scaled(np.uint16, 127),
    "just over 1.tiff": scaled(np.float32, 1.01),
    "millimetres.tiff": scaled(np.float32, 3000),
    "metres.tiff": scaled(np.float32, 4),
    "32-bit.tiff": scaled(np.int32, 10**8),
    "turned.jpg": turned,
    "transparent.png": transparent,
    "transparent.webp": transparent,
    "palette.png": palette_with_hole,
    "deep.png": deep,
    "deep.tiff": deep,
    "float.tiff": lambda path: Image.fromarray(np.asarray(picture(), np.float32) / 255).save(path),
    "print.jpg": lambda path: picture().convert("CMYK").save(path, quality=98),
    "moving.gif": lambda path: picture().save(path, append_images=[Image.new("L", (48, 32))]),
    "grey é.BMP": lambda path: picture().save(path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_file_as_people_save_it_gives_the_clean_pixels(tmp_path, name):
    SAVERS[name](tmp_path / name)
    processor = AspectCTMImageProcessor(size={"height": 48, "width": 48})
    clean = processor(picture().convert("RGB"))["pixel_values"]
    with Image.open(tmp_path / name) as opened:
        for source in (tmp_path / name, str(tmp_path / name), opened):
            assert (processor(source)["pixel_values"] - clean).abs().mean() < 0.02


def test_one_bit_images_and_arrays_are_read():
    bits = picture().point(lambda value: 255 * (value > 200))
    for source in (bits.convert("1"), np.asarray(bits), np.asarray(bits)[None] / 255):
        assert read_image(source) == bits.convert("RGB")


def test_a_picture_keeps_its_proportions_on_the_background():
    fitted = np.asarray(read_image(Image.new("RGB", (100, 50)), 20, background=(0, 0, 255)))
    assert (fitted[5:15] == 0).all()
    assert (fitted[[0, 4, 15, 19]] == (0, 0, 255)).all()


def test_bad_files_are_named(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (64, 64, 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:1500])
    (tmp_path / "text.png").write_text("hello")
    Image.new("1", (11_000, 11_000)).save(tmp_path / "huge.png")
    causes = {
        "cut.jpg": "truncated",
        "text.png": "not an image",
        "huge.png": "limit",
        "no.png": "exist",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_image(tmp_path / name, 32)


def test_a_value_that_is_no_number_is_black_and_spoils_no_other():
    values = np.asarray(picture(), np.float32) / 255
    values[values == 0] = np.nan
    assert read_image(values) == picture().convert("RGB")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp", "alpha.png", "palette.png"])
def test_a_colour_profile_is_applied_once(tmp_path, name):
    mode = {"alpha.png": "RGBA", "palette.png": "P"}.get(name, "RGB")
    wide = disc(P3_SCARLET).convert(mode, palette=Image.Palette.ADAPTIVE)
    wide.save(tmp_path / name, icc_profile=display_p3(), quality=100)
    shown = read_image(tmp_path / name)
    assert shown.getpixel((16, 16)) == pytest.approx(SCARLET, abs=10)
    assert read_image(shown) == shown


def test_an_srgb_profile_changes_nothing(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    disc(SCARLET).save(tmp_path / "a.png", icc_profile=profile)
    assert read_image(tmp_path / "a.png").tobytes() == disc(SCARLET).tobytes()


@pytest.mark.parametrize(
    ("colour", "background", "behind"), [(255, 255, 64), (245, 255, 64), (0, 0, 192), (0, 255, 255)]
)
def test_an_icon_gets_a_backdrop_that_shows_it(colour, background, behind):
    shown = np.asarray(read_image(icon(colour).crop((0, 2, 32, 30)), 32, (background,) * 3))
    assert (shown[16, 16, 0], shown[16, 0, 0], shown[0, 0, 0]) == (colour, behind, behind)


@pytest.mark.filterwarnings("ignore:.*decompression bomb")
@pytest.mark.parametrize("size", [(12_000, 9000), (16_320, 12_240)])
def test_the_largest_photos_of_phones_are_read(tmp_path, size):
    Image.new("L", size, 100).save(tmp_path / "a.jpg")
    limit = Image.MAX_IMAGE_PIXELS
    assert read_image(tmp_path / "a.jpg", 32).getpixel((16, 16)) == (100, 100, 100)
    assert limit == Image.MAX_IMAGE_PIXELS


def test_a_heic_that_only_names_display_p3_is_converted(tmp_path):
    tags = {"color_primaries": 12, "transfer_characteristics": 13, "matrix_coefficients": 6}
    image = pillow_heif.from_pillow(Image.new("RGB", (32, 32), P3_SCARLET))
    image.save(tmp_path / "p3.heic", quality=98, save_nclx_profile=True, full_range_flag=1, **tags)
    assert read_image(tmp_path / "p3.heic").getpixel((9, 9)) == pytest.approx(SCARLET, abs=4)


def test_a_png_may_hold_megabytes_of_xmp(tmp_path):
    (text := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", "<a/>" * 10**6, zip=True)
    picture().save(tmp_path / "edited.png", pnginfo=text)
    assert read_image(tmp_path / "edited.png").tobytes() == picture().convert("RGB").tobytes()


def test_a_squeezed_tower_sees_no_padding_and_the_backbone_the_proportions():
    pixels = read_pixels(Image.new("RGB", (64, 16), "red"), 32, (255, 255, 255), squeezed=True)
    assert (pixels[..., 3:] == (255, 0, 0)).all()
    assert (pixels[..., :3] == (255, 0, 0)).all(axis=2).mean() == 0.25


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P", "1", "CMYK", "I;16", "I;16B", "I", "F"])
def test_tiles_give_the_pixels_of_the_whole_picture(mode, tmp_path, monkeypatch):
    rng, file = np.random.default_rng(0), tmp_path / ("a.png" if mode == "P" else "a.tiff")
    noise = Image.fromarray(rng.integers(256, size=(37, 50, 4), dtype=np.uint8))
    if kind := {"I;16": "<u2", "I;16B": ">u2", "I": "i4", "F": "f4"}.get(mode):
        values = np.arange(37 * 50).reshape(37, 50).astype(kind)
        if mode == "F":
            values[:16, :16] = np.nan
        Image.fromarray(values).save(file)
    else:
        noise.convert(mode).save(file, icc_profile=display_p3())
    whole, sizes, to_rgb = read_image(file), [], images.to_rgb
    monkeypatch.setattr(images, "TILE", 16)
    monkeypatch.setattr(images, "to_rgb", lambda e, to: sizes.extend(e.size) or to_rgb(e, to))
    assert read_image(file) == whole
    # Grey is scaled before it becomes RGB.
    assert max(sizes, default=None) == (None if kind else 16)


def test_a_very_long_picture_is_refused_however_thin():
    with pytest.raises(InputError, match="a side is over the limit of 1,000,000 pixels"):
        read_image(Image.new("1", (1_000_001, 1)), 32)
