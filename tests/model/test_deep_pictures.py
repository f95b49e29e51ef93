"""One picture in every depth, layout and range that we read, and what is said of pages and bands."""

import io
import struct
import sys
import tracemalloc
import warnings

import datasets
import imagecodecs
import numpy as np
import pytest
import tifffile
from fastapi import HTTPException
from pictures import P3_SCARLET, SCARLET, disc, display_p3, icon, scene
from PIL import Image
from transformers import pipeline

import aspect_fsl
from aspect_fsl import InputError
from aspect_fsl.data.content import content_hash
from aspect_fsl.data.listing import list_folder
from aspect_fsl.data.pictures import pictures_of
from aspect_fsl.ingest import thumbnails
from aspect_fsl.migrations.pixels import was_misread
from aspect_fsl.model.images import (
    TURNS,
    WHITE,
    check_header,
    count_pages,
    pages,
    part_used,
    read_image,
    read_pixels,
    read_scaled,
)
from aspect_fsl.web.bodies import checked_upload


def photo(seed=0, bands=3):
    """In 8 bits, (height, width, bands). Every band goes from black to white."""
    values = np.array(scene(seed).resize((72, 56)))[..., :bands]
    values[20:26, 10:16], values[30:36, 50:56] = 0, 255
    return values


def tiff(*arrays, **options):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for each in arrays:
            values, own = each if isinstance(each, tuple) else (each, {})
            writer.write(values, **{"metadata": None} | options | own)
    return file.getvalue()


def written(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def error(source, expected):
    found = np.asarray(read_image(source), int)
    return abs(found - np.atleast_3d(expected)).max()


# The values of black and white.
RANGES = {
    "u1": [(0, 255)],
    "i1": [(-128, 127)],
    "u2": [(0, 255), (0, 1023), (0, 4095), (64, 16383), (0, 65535), (29_315, 29_900)],
    "i2": [(-1024, 3071), (0, 32767), (-32768, 32767)],
    "u4": [(0, 255), (0, 65535), (0, 2**32 - 1), (3e9, 3e9 + 999)],
    "i4": [(0, 4095), (-(10**8), 10**8)],
    "f2": [(0, 1), (-1, 1), (0, 255)],
    "f4": [(0, 1), (0, 255), (0, 65535), (-40, 35), (293.1, 293.9), (0, 1e-6), (0.3, 0.34)],
    "f8": [(0, 1), (1e9, 1e9 + 1), (-1e-30, 1e-30)],
}


def as_tiff(values, rng):
    def one_of(*options):
        return options[rng.integers(len(options))]

    is_grey, orientation = values.shape[2] == 1, int(rng.integers(1, 9))
    # Turning back is turning again, but for the two quarter turns.
    if (turn := TURNS.get({6: 8, 8: 6}.get(orientation, orientation))) is not None:
        places = np.arange(values[..., 0].size, dtype="i4").reshape(values.shape[:2])
        values = values.reshape(places.size, -1)[
            np.asarray(Image.fromarray(places).transpose(turn))
        ]
    options = {
        "photometric": "minisblack" if is_grey else one_of("rgb", "rgb", "minisblack"),
        "compression": one_of(None, None, "lzw", "zlib", "zstd", "packbits", "lzma"),
        "byteorder": one_of("<", ">"),
        "bigtiff": one_of(False, True),
        "extratags": [(274, "H", 1, orientation)],
        **one_of({}, {"tile": (16, 32)}, {"rowsperstrip": 5}),
    }
    if options["compression"] in ("lzw", "zlib"):
        options["predictor"] = one_of(False, True)
    if is_grey:
        return written(values[..., 0], **options), options
    if extra := one_of(0, 0, 1, 4):
        values = np.dstack([values, *[values[::-1, :, :1]] * extra])
        options["extrasamples"] = [0] * (extra + 2 * (options["photometric"] != "rgb"))
    options["planarconfig"] = one_of("contig", "separate")
    planes = values.transpose(2, 0, 1) if options["planarconfig"] == "separate" else values
    return written(planes, **options), options


def as_pnm(values, top):
    height, width, bands = values.shape
    header = f"P{5 + (bands == 3)}\n{width} {height}\n{top}\n"
    return header.encode() + values.astype(">u2").tobytes()


def files_of(values, rng):
    for _ in range(5):
        yield as_tiff(values, rng)
    if values.dtype == "u2":
        bits = max(9, int(values.max()).bit_length())
        yield imagecodecs.png_encode(values), "PNG"
        yield imagecodecs.jpeg2k_encode(values, level=0, codecformat="jp2"), "JPEG 2000"
        yield as_pnm(values, 65535), "PNM"
        if values.max() == 2**bits - 1:
            yield as_pnm(values, values.max()), "PNM with its own maximum"


@pytest.mark.parametrize("dtype", RANGES)
@pytest.mark.parametrize("bands", [1, 3])
def test_a_picture_in_any_depth_layout_and_range_is_its_8_bit_self(dtype, bands, tmp_path):
    rng = np.random.default_rng([bands, *dtype.encode()])
    for black, white in RANGES[dtype]:
        levels = photo(int(rng.integers(100)), bands)
        values = black + levels / 255 * (white - black)
        values = (values if dtype[0] == "f" else values.round()).astype(dtype)
        for array in (values, values.transpose(2, 0, 1), values.astype(f">{dtype}")):
            assert error(array, levels) <= 1, (black, white)
        for content, layout in files_of(values, rng):
            (file := tmp_path / "picture").write_bytes(content)
            assert error(file, levels) == error(content, levels) <= 1, (black, white, layout)


def packed(values):
    """12 bits each. The header of 16 is kept, but for the depth."""
    bits = np.unpackbits(values.astype(">u2").reshape(-1, 1).view("u1"), axis=1)[:, 4:]
    content = bytearray(tiff(values))
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        (start,), depth = file.pages[0].dataoffsets, file.pages[0].tags[258]
    struct.pack_into(f"<{depth.count}H", content, depth.valueoffset, *[12] * depth.count)
    content[start : start + bits.size // 8] = np.packbits(bits).tobytes()
    return bytes(content)


GREY, COLOUR = photo(bands=1)[..., 0], photo()
TWELVE = (COLOUR * (4095 / 255)).round().astype("u2")
RAMP = np.tile(np.arange(4096) * 16, (3, 1)).astype("u2")
LAYOUTS = {
    "packed grey": lambda: (packed(TWELVE[..., 0]), GREY),
    "packed colour": lambda: (packed(TWELVE), COLOUR),
    "lossless JPEG": lambda: (
        tiff(TWELVE[..., 0], compression="jpeg", compressionargs={"lossless": True}),
        GREY,
    ),
    "white is zero": lambda: (tiff(65535 - GREY * np.uint16(257), photometric=0), GREY),
    "white is zero in 12 bits": lambda: (tiff(4095 - TWELVE[..., 0], photometric=0), GREY),
    "white is zero in floats": lambda: (tiff(1 - GREY / 255, photometric=0), GREY),
    "white is zero in 8 bits": lambda: (tiff(~GREY, photometric=0, compression="zstd"), GREY),
    "one bit": lambda: (tiff(GREY > 99, photometric=0, compression="zstd"), 255 * (GREY <= 99)),
    "deep palette": lambda: (
        tiff(GREY * np.uint16(16), colormap=np.pad(RAMP, ((0, 0), (0, 61440))), photometric=3),
        GREY,
    ),
    "palette of 8 bits": lambda: (
        tiff(GREY, colormap=np.tile(np.arange(256, dtype="u2"), (3, 1)), photometric=3),
        GREY,
    ),
    "many bands as tifffile writes them": lambda: (
        written(np.tile(TWELVE, (2, 2, 7))),
        np.tile(COLOUR, (2, 2, 1)),
    ),
    "CMYK": lambda: (
        tiff(np.dstack([~COLOUR, 0 * GREY]) * np.uint16(257), photometric=5),
        COLOUR,
    ),
    "complex": lambda: (tiff(GREY * np.complex64(30 + 40j)), GREY),
    "plain PPM": lambda: (f"P3 72 56 4095 {' '.join(map(str, TWELVE.flat))}\n".encode(), COLOUR),
    "12-bit JPEG 2000": lambda: (imagecodecs.jpeg2k_encode(TWELVE, 0, bitspersample=12), COLOUR),
    "bands as tifffile writes them": lambda: (written(np.dstack([TWELVE, TWELVE])), COLOUR),
    "ImageJ channels": lambda: (
        written(TWELVE.transpose(2, 0, 1) * np.uint16([[[1]], [[2]], [[3]]]), imagej=True),
        COLOUR,
    ),
    "OME stack": lambda: (
        written(
            np.stack([TWELVE, TWELVE[::-1]]).transpose(3, 0, 1, 2),
            ome=True,
            photometric=1,
            metadata={"axes": "CZYX"},
        ),
        COLOUR,
    ),
    "thumbnail first": lambda: (tiff((COLOUR[::4, ::4], {"subfiletype": 1}), TWELVE), COLOUR),
    "undeclared thumbnail first": lambda: (tiff(COLOUR[::4, ::4], COLOUR), COLOUR),
    "thumbnail above": lambda: (
        tiff((COLOUR[::4, ::4], {"subfiletype": 1, "subifds": 1}), TWELVE),
        COLOUR,
    ),
    "pyramid": lambda: (
        tiff((TWELVE, {"subifds": 1}), (TWELVE[::2, ::2], {"subfiletype": 1}), tile=(16, 16)),
        COLOUR,
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_rarer_layout_gives_the_picture_too(layout):
    assert error(*LAYOUTS[layout]()) <= 1


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        (mode, compression)
        for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "LAB")
        for compression in (None, "tiff_lzw", "packbits", "jpeg")
        if compression != "jpeg" or mode in ("L", "RGB")
    ],
)
def test_an_ordinary_tiff_has_exactly_the_pixels_that_pillow_gives(mode, compression):
    image = Image.fromarray(np.dstack([COLOUR // 3, photo(1, 1) // 2]))
    image = image.convert("RGB").convert(mode) if mode in ("LAB", "P") else image.convert(mode)
    image.save(file := io.BytesIO(), "tiff", compression=compression)
    assert read_image(file.getvalue()) == read_image(Image.open(file).copy())
    assert not was_misread(file.getvalue(), WHITE, 3)


@pytest.mark.parametrize("compression", ["zstd", "lzma"])
def test_a_compression_that_some_builds_of_pillow_lack_keeps_every_pixel(compression):
    for values in (COLOUR, COLOUR[..., 0]):
        tifffile.imwrite(file := io.BytesIO(), values, compression=compression)
        assert read_image(file.getvalue()) == Image.fromarray(values).convert("RGB")


@pytest.mark.parametrize("size", [16, 56, 100])
def test_a_grey_picture_has_exactly_the_pixels_of_its_rgb_self(size):
    def read(values):
        squares = (read_image(values), read_image(values, size, (9, 99, 199)), *pages(values, size))
        return [*squares, read_scaled(values, size), read_pixels(values, size, (9, 99, 199), True)]

    for grey in (GREY, GREY[:, :56]):
        assert all(map(np.array_equal, read(grey), read(np.dstack([grey] * 3))))


HOLE = np.indices(GREY.shape)[0] < 15


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("u2", "1100"), ("i2", "-32768"), ("f4", "-3.4028235e+38"), ("f4", "nan")]
)
def test_declared_missing_values_are_black_and_count_for_nothing(dtype, nodata):
    values = np.where(HOLE, float(nodata), GREY + 500.0).astype(dtype)
    assert error(tiff(values, extratags=[(42113, "s", 0, nodata)]), GREY * ~HOLE) <= 1


@pytest.mark.parametrize("opaque", [4095, 65535])
@pytest.mark.parametrize("bands", [1, 3])
def test_what_is_transparent_counts_for_nothing(opaque, bands):
    values = np.where(HOLE[..., None], 9000, TWELVE[..., :bands])
    both = np.dstack([values, opaque * ~HOLE]).astype("u2")
    kind = {"photometric": 1 + (bands == 3)}
    masked = tiff((values.squeeze(), kind), (~HOLE, {"subfiletype": 4, "photometric": 4}))
    for source in (
        both,
        imagecodecs.png_encode(both),
        tiff(both, extrasamples=[2], **kind),
        masked,
    ):
        assert error(source, np.where(HOLE[..., None], 255, COLOUR[..., :bands])) <= 1
        assert part_used(source) is None


def test_premultiplied_alpha_is_undone():
    half = np.dstack([COLOUR * 128.5, np.full(GREY.shape, 32768)]).astype("u2")
    assert error(tiff(half, photometric=2, extrasamples=[1]), COLOUR / 2 + 127.5) <= 2


def test_alpha_may_fade():
    both = np.dstack([COLOUR, GREY[::-1]])
    for source in (written(both * np.uint16(257)), both / 255):
        assert error(source, read_image(both)) <= 1


def test_a_fourth_band_that_is_written_as_alpha_hides_nothing():
    values = np.dstack([TWELVE, TWELVE[::-1, :, 0]])
    values[5, 5, 3] = 65535
    for source in (values, written(values), written(values * np.uint16([1, 1, 1, 0]))):
        assert error(source, COLOUR) <= 1
        assert part_used(source) == "bands 1 to 3 of 4"


@pytest.mark.parametrize("compression", ["png", "jpeg2000", "jpegxl"])
def test_a_tile_that_is_larger_than_the_header_says_is_refused(compression):
    options = {} if compression == "png" else {"level": 101 * (compression == "jpegxl")}
    content = tiff(TWELVE[..., 0], compression=compression, compressionargs=options)
    assert error(content, GREY) <= 1
    with pytest.raises(InputError, match=r"tile is larger|buffer is smaller"):
        read_image(declaring(content, ImageWidth=8, ImageLength=8))


def test_a_deep_picture_is_read_through_its_profile():
    values = np.asarray(disc(P3_SCARLET), "u2") * 257
    shown = read_image(tiff(values, iccprofile=display_p3()))
    assert shown.getpixel((16, 16)) == pytest.approx(SCARLET, abs=4)


def test_a_dark_photograph_with_a_profile_stays_dark():
    values = (COLOUR * 40.1).astype("u2")
    assert np.max(read_image(tiff(values, iccprofile=display_p3()))) == 40
    assert np.max(read_image(tiff(values))) == 255


def test_an_empty_channel_does_not_drown_the_other_in_noise():
    noise = np.random.default_rng(0).poisson(100, GREY.shape)
    shown = np.asarray(read_image(written(np.uint16([TWELVE[..., 0], noise]), imagej=True)))
    assert abs(shown[..., 0] - GREY.astype(int)).max() <= 1
    assert shown[..., 1].mean() < 35


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_pil_images_and_data_sets_are_read_as_their_files(name, tmp_path):
    content = imagecodecs.png_encode(TWELVE) if name == "a.png" else tiff(TWELVE)
    (file := tmp_path / name).write_bytes(content)
    cells = [{"bytes": None, "path": str(file)}, {"bytes": content, "path": None}]
    data = datasets.Dataset.from_dict({"image": cells}).cast_column("image", datasets.Image())
    with Image.open(file) as opened:
        for source in (opened, *data[:]["image"], *pictures_of(data["image"], "pictures")):
            assert error(source, COLOUR) <= 1
        opened.paste((9, 9, 9), (0, 0, *opened.size))
        assert error(opened, 9) == 0


def test_a_pil_image_stays_at_its_frame():
    (image := Image.open(io.BytesIO(tiff(TWELVE, TWELVE[::-1])))).seek(1)
    assert error(image, COLOUR[::-1]) <= 1


def frames(format):
    first, *others = (Image.fromarray(photo(seed, 1)[..., 0]) for seed in range(3))
    first.save(file := io.BytesIO(), format, save_all=True, append_images=others, lossless=True)
    return file.getvalue()


@pytest.mark.parametrize("format", ["tiff", "gif", "png", "webp"])
def test_every_page_can_be_read(format):
    assert (count_pages(frames(format)), part_used(frames(format))) == (3, "page 1 of 3")
    found = [error(page, photo(seed, 1)) for seed, page in enumerate(pages(frames(format), 99))]
    assert found == [0, 0, 0]


def test_the_part_that_is_used_is_told():
    stack = np.zeros((40, 5, 8, 8), "u2")
    assert part_used(written(stack, imagej=True)) == "page 1 of 40 and bands 1 to 3 of 5"
    assert part_used(tiff(*stack[:, 0])) == "page 1 of 40"
    assert part_used(tiff(stack[0], photometric=1, planarconfig=2)) == "bands 1 to 3 of 5"
    assert part_used(tiff(stack[0, :2], photometric=1, planarconfig=2)) == "band 1 of 2"
    assert part_used(written(stack[:, 0], truncate=True)) == "page 1 of 40"
    assert part_used(stack[0]) == "bands 1 to 3 of 5"
    assert part_used(LAYOUTS["undeclared thumbnail first"]()[0]) == "page 2 of 2"
    for whole in ("thumbnail first", "pyramid", "ImageJ channels"):
        assert part_used(LAYOUTS[whole]()[0]) is None
    assert part_used(frames("mpo")) is None


def test_a_run_and_a_query_each_warn_once_of_pages(tmp_path, trained):
    for seed in range(8):
        (folder := tmp_path / "files" / "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
        (folder / f"{seed}.tif").write_bytes(tiff(photo(seed), photo(seed + 9)))

    def warned(run):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = run()
        (said,) = (str(each.message) for each in caught if "page 1 of 2" in str(each.message))
        return result, said

    files = tmp_path / "files"
    index, said = warned(lambda: aspect_fsl.build_index(files, tmp_path / "index", model=trained))
    assert "a/0.tif (page 1 of 2)" in said
    assert "and 5 more" in said
    assert "5 more" in warned(lambda: aspect_fsl.fit(files, model=trained))[1]
    (query := tmp_path / "query.tif").write_bytes(tiff(photo(3) * np.uint16(4), photo(7)))
    assert warned(lambda: index.search(query, top_k=1))[0][0]["file_name"] == "b/3.tif"


@pytest.mark.parametrize("task", ["image-classification", "image-feature-extraction"])
def test_the_pipelines_of_transformers_read_pictures_as_we_do(task, trained, tmp_path):
    pictures = [photo(seed) for seed in range(6)]
    model = aspect_fsl.fit(pictures, list("ababab"), model=trained)
    run = pipeline(task, model=model, image_processor=model.image_processor())
    (tmp_path / "deep.tif").write_bytes(tiff(TWELVE))
    icon(255).save(tmp_path / "icon.png")
    for file in tmp_path.iterdir():
        with Image.open(file) as opened:
            assert run(str(file)) == run(opened) == run(read_image(file))


def declaring(content, **tags):
    with tifffile.TiffFile(file := io.BytesIO(content), mode="r+") as opened:
        for name, value in tags.items():
            opened.pages[0].tags[name].overwrite(value, dtype="I")
    return file.getvalue()


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"ImageWidth": 20_000, "ImageLength": 20_000}, "limit of 120,000,000 pixels"),
        ({"ImageWidth": 10_000, "ImageLength": 10_000}, "limit of 1,500,000,000 bytes"),
        ({"TileWidth": 2**16, "TileLength": 2**16}, "limit of 1,500,000,000 bytes"),
        ({"PhotometricInterpretation": 32803}, "64-bit CFA samples is not read"),
    ],
)
def test_the_header_is_enough_to_refuse_a_tiff(tags, cause):
    with pytest.raises(InputError, match=cause):
        check_header(declaring(tiff(COLOUR / 255, photometric=2, tile=(16, 16)), **tags), "a.tif")


def test_a_pyramid_over_the_limit_is_read_at_a_level_within_it(monkeypatch):
    monkeypatch.setattr("aspect_fsl.model.tiff.MAX_PIXELS", GREY.size // 2)
    levels = [(COLOUR[::step, ::step], {"subfiletype": int(step > 1)}) for step in (1, 2, 4)]
    for content in (tiff(*levels, tile=(16, 16)), LAYOUTS["pyramid"]()[0]):
        assert error(content, COLOUR[::2, ::2]) <= 1


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_deep_file_that_is_cut_short_is_refused():
    for content in (tiff(TWELVE), imagecodecs.png_encode(TWELVE), as_pnm(TWELVE, 4095)):
        for length in (6, 30, len(content) // 2):
            with pytest.raises(InputError, match="Cannot read an image"):
                read_image(content[:length])


def test_a_large_picture_is_never_held_as_floats(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", values := np.tile(TWELVE[..., 0], (70, 60)))
    tracemalloc.start()
    read_image(tmp_path / "a.tif", 32)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * values.nbytes


def test_without_the_libraries_ordinary_files_are_read_and_deep_ones_name_them(monkeypatch):
    ordinary, deep = tiff(COLOUR), [tiff(TWELVE), imagecodecs.png_encode(TWELVE)]
    for name in ("tifffile", "imagecodecs"):
        monkeypatch.setitem(sys.modules, name, None)
    assert error(ordinary, COLOUR) == 0
    for each in deep:
        with pytest.raises(InputError, match="pip install tifffile imagecodecs"):
            read_image(each)


@pytest.mark.parametrize("version", [1, 3])
def test_only_files_whose_pixels_changed_count_as_misread(version):
    full = COLOUR * np.uint16(257)
    scene(0).save(jpeg := io.BytesIO(), "jpeg")
    right = [
        jpeg.getvalue(),
        frames("tiff"),
        tiff(full),
        tiff(full[..., 0]),
        tiff(np.float32(GREY / 255)),
    ]
    assert not any(was_misread(each, WHITE, version) for each in right)
    wrong = [tiff(TWELVE), tiff(GREY + np.uint16(29_000)), imagecodecs.png_encode(TWELVE)]
    wrong += [LAYOUTS[each]()[0] for each in ("white is zero", "thumbnail first")]
    assert all(was_misread(each, WHITE, version) for each in wrong)
    assert was_misread(tiff(TWELVE[..., 0]), WHITE, version) == (version == 1)


def test_an_upload_counts_by_its_bytes_too():
    content = declaring(tiff(COLOUR / 255, photometric=2), ImageWidth=4000, ImageLength=4000)
    with pytest.raises(HTTPException, match="208,000,000 bytes when decoded"):
        checked_upload(content, "the query")


def test_a_thumbnail_is_cached_only_for_its_own_content_and_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(thumbnails, "cache_folder", lambda: tmp_path)
    (file := tmp_path / "a.tif").write_bytes(tiff(TWELVE))
    name = f"{content_hash(file) % 2**64:016x}"
    (stale := tmp_path / "thumbnails" / name[:2] / f"{name}-99.jpg").parent.mkdir(parents=True)
    stale.write_bytes(thumbnails.as_jpeg(0 * COLOUR, 99))
    for hash in (content_hash(file), 5):
        assert thumbnails._cached_jpeg(file, hash, 99) == thumbnails.as_jpeg(COLOUR, 99)
    assert len(list(tmp_path.rglob("*.jpg"))) == 2


@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_folder_with_no_pictures_is_refused_with_the_kinds_that_it_holds(tmp_path, trained):
    assert str(list_folder(tmp_path).no_images("x")) == "x holds no images; check the path."
    for name in ("a.NEF", "b.nef", "c.dcm"):
        (tmp_path / name).touch()
    for run in (aspect_fsl.fit, lambda e, **rest: aspect_fsl.build_index(e, e / "index", **rest)):
        with pytest.raises(InputError, match=r"holds no images .* only 2 \.nef, 1 \.dcm; convert"):
            run(tmp_path, model=trained)
