"""A TIFF's pages, through tifffile. Pillow decodes the ordinary ones, of 8 bits or fewer."""

import logging
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import IO, Any

import numpy as np
from PIL import Image

from .pages import (
    MAX_BYTES,
    MAX_PIXELS,
    Page,
    codestream,
    in_array,
    in_pillow,
    library,
    with_orientation,
)
from .rasters import Raster

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
WHITE_IS_ZERO, GREY, RGB, PALETTE, CMYK, YCBCR, LAB = 0, 1, 2, 3, 5, 6, 8
# How many bands make the colour, by photometric interpretation.
COLOURS = {WHITE_IS_ZERO: 1, GREY: 1, RGB: 3, PALETTE: 1, CMYK: 4, YCBCR: 3, LAB: 3}
PREMULTIPLIED, ALPHA = 1, 2
PHOTOMETRIC, ORIENTATION, GDAL_NODATA = 262, 274, 42113
UNCOMPRESSED, JPEG, JPEG_2000 = 1, (6, 7, 33007, 34892), (33003, 33004, 33005, 34712)
# None, the fax kinds, LZW, JPEG, Deflate and PackBits, which every build of Pillow has.
IN_PILLOW = {*range(1, 9), 32771, 32773, 32809, 32946}
# Thumbnails, masks and a pyramid's levels are looked for among so many first directories.
INSPECTED = 32
THUMBNAIL = 256
MAX_PLANES = 1_000_000

# It would print a line for each odd tag of each file.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffPages:
    """Thumbnails, masks and a pyramid's smaller levels are no pages. A stack's channels are one."""

    def __init__(self, file: IO[bytes]) -> None:
        # OME-TIFF can name further files, which are not to be opened.
        self._file, self._tiff = file, library("tifffile").TiffFile(file, _multifile=False)
        self._first = [self._directory(each) for each in range(len(self._tiff.pages))[:INSPECTED]]
        if not self._first:
            raise ValueError("the TIFF holds no picture, or is truncated")

    @cached_property
    def _stack(self) -> Any:
        """The series that the metadata of ImageJ, OME or tifffile describe, if it is the only one."""
        tiff = self._tiff
        # tifffile makes a list of all the planes that OME declares.
        sizes = re.findall(r'Size[CZT]="(\d+)"', self._first[0].description) if tiff.is_ome else []
        planes = sum(math.prod(map(int, sizes[at : at + 3])) for at in range(0, len(sizes), 3))
        if planes <= MAX_PLANES and (
            tiff.is_imagej or tiff.is_ome or tiff.is_shaped or tiff.is_stk
        ):
            # With broken metadata, its pages are still pictures.
            with suppress(Exception):
                (series,) = tiff.series
                return series
        return None

    @cached_property
    def _pages(self) -> list[Sequence[Any]]:
        """For each, the directory of each of its channels, or that directory's number."""
        count = len(self._tiff.pages)
        axes, shape = (self._stack.axes, self._stack.shape) if self._stack else ("", ())
        if "C" in axes[:-2] and axes.endswith("YX") and math.prod(shape[:-2]) == count:
            numbers = np.moveaxis(np.arange(count).reshape(shape[:-2]), axes.index("C"), -1)
            return list(numbers.reshape(-1, numbers.shape[-1]).tolist())
        below = list(self._first[0].pages or ()) if self._first[0].is_reduced else []
        whole = [
            each
            for each in below[:INSPECTED] + self._first
            if not (each.is_reduced or each.is_mask) and each.photometric in COLOURS
        ]
        return [[each] for each in [*(whole or self._first[:1]), *range(INSPECTED, count)]]

    @property
    def _is_by_rows(self) -> bool:
        """tifffile writes an array of (height, width, many bands) as a page for each row."""
        if not self._stack or self._stack.axes != "QYX":
            return False
        height, width, bands = self._stack.shape
        return (2 if bands <= 16 else 4) * bands < min(height, width)

    @property
    def shown(self) -> int:
        """The first, unless that is a thumbnail of the second and does not say so."""
        if self._is_by_rows or len(self._pages) < 2:
            return 0
        small, large = (_size(self._directory(each[0])) for each in self._pages[:2])
        scale = max(large) / max(*small, 1)
        is_alike = all(abs(a - b / scale) <= 1 for a, b in zip(small, large, strict=True))
        return int(max(small) <= THUMBNAIL and scale >= 2 and is_alike)

    def __len__(self) -> int:
        if self._is_by_rows or len(self._tiff.pages) > 1:
            return 1 if self._is_by_rows else len(self._pages)
        # One directory can stand for a whole stack, as in ImageJ's largest files.
        first = self._first[0]
        planes = (
            self._stack.size // max(first.size, 1)
            if self._stack and not self._stack.is_multifile
            else 1
        )
        return max(planes * first.imagedepth, 1)

    def page(self, number: int) -> Page:
        if self._is_by_rows:
            stack = self._stack
            page = in_array(np.broadcast_to(np.float32(0), stack.shape))
            page = replace(page, decode=lambda: in_array(_stacked(stack)).decode())
            return replace(page, nbytes=stack.nbytes).checked()
        if number >= len(self._pages):
            raise ValueError("the later pages of this kind of stack are not read")
        channels = self._pages[number]
        page = self.of_directories([self._directory(each) for each in channels[:3]])
        return replace(page, bands=(3, len(channels))) if len(channels) > 3 else page

    def of_directories(self, channels: Sequence[Any]) -> Page:
        channels = [self._fitting_level(self._directory(each)) for each in channels]
        first, mask = channels[0], self._mask(channels[0])
        nbytes = sum(max(e.nbytes, math.prod(e.chunks) * _itemsize(e)) for e in channels)
        page = Page(_size(first), partial(_decoded, channels, mask), nbytes).checked()
        if first.photometric not in COLOURS or first.dtype is None:
            kind = getattr(first.photometric, "name", first.photometric)
            raise ValueError(f"a TIFF of {first.bitspersample}-bit {kind} samples is not read")
        shown, alpha = _bands_of(first)
        if (count := first.samplesperpixel - (alpha is not None)) > shown:
            page = replace(page, bands=(shown, count))
        if alpha is not None and first.dtype != np.uint8:
            page = replace(page, has_doubtful_alpha=True)
        if len(channels) == 1 and mask is None and _is_ordinary(first):
            # Where Pillow lacks the layout, tifffile has it.
            with suppress(OSError, EOFError, SyntaxError, ValueError):
                (image := Image.open(self._file, formats=["TIFF"])).seek(first.index)
                return replace(in_pillow(image), bands=page.bands, is_plain=first.index == 0)
        return page

    def _directory(self, known: Any) -> Any:
        return self._tiff.pages.get(known, aspage=True) if isinstance(known, int) else known

    def _fitting_level(self, directory: Any) -> Any:
        """Of a pyramid that is over the limits, the largest level that is not."""
        if _fits(directory):
            return directory
        pyramid = next(
            (e for e in self._tiff.series if e.keyframe.offset == directory.offset), None
        )
        levels = [each.keyframe for each in pyramid.levels] if pyramid else []
        return next(filter(_fits, [*list(directory.pages or ())[:INSPECTED], *levels]), directory)

    def _mask(self, directory: Any) -> Any:
        masks = (each for each in self._first if each.is_mask and each.samplesperpixel == 1)
        return next((each for each in masks if _size(each) == _size(directory)), None)


def _size(directory: Any) -> tuple[int, int]:
    return int(directory.imagewidth), int(directory.imagelength)


def _itemsize(directory: Any) -> int:
    return directory.dtype.itemsize if directory.dtype else 1


def _fits(directory: Any) -> bool:
    return math.prod(_size(directory)) <= MAX_PIXELS and directory.nbytes <= MAX_BYTES


def _bands_of(directory: Any) -> tuple[int, int | None]:
    """How many first bands are shown, and which is alpha. Three or more of grey are shown as colour."""
    colours, count = COLOURS[directory.photometric], directory.samplesperpixel
    extras = list(directory.extrasamples)
    if not extras and (directory.photometric, count, directory.bitspersample) == (RGB, 4, 8):
        extras = [ALPHA]
    places = enumerate(extras, count - len(extras))
    alpha = next((place for place, kind in places if kind in (PREMULTIPLIED, ALPHA)), None)
    is_colour = directory.photometric == GREY and (alpha or count) >= 3
    return (3 if is_colour else min(colours, count)), alpha


def _is_ordinary(directory: Any) -> bool:
    is_planar = directory.planarconfig == 2 and directory.samplesperpixel > 1
    return (
        directory.dtype in (np.uint8, bool)
        and directory.compression in IN_PILLOW
        and not _has_shallow_palette(directory)
        and not (directory.is_subifd or directory.imagedepth > 1)
        and not (is_planar and directory.compression == UNCOMPRESSED)
        and _bands_of(directory)[0] <= COLOURS[directory.photometric]
    )


def _has_shallow_palette(directory: Any) -> bool:
    """Some writers fill a palette's 16 bits with colours of 8."""
    return directory.photometric == PALETTE and 0 < np.max(directory.colormap) < 256


def _values(directory: Any) -> np.ndarray:
    """(height, width, bands)"""
    library("imagecodecs")
    spans = zip(directory.dataoffsets, directory.databytecounts, strict=False)
    if max(map(sum, spans), default=0) > directory.parent.filehandle.size:
        raise ValueError("image file is truncated")
    if directory.compression in library("tifffile").TIFF.IMAGE_COMPRESSIONS:
        _check_segments(directory)
    planes = directory.asarray(squeeze=False, maxworkers=1, buffersize=2**24)[:, 0]
    values = planes[0] if len(planes) == 1 else planes[..., 0].transpose(1, 2, 0)
    return abs(values) if values.dtype.kind == "c" else values


def _stacked(series: Any) -> np.ndarray:
    if series.keyframe.compression in library("tifffile").TIFF.IMAGE_COMPRESSIONS:
        return np.stack([_values(each.aspage())[..., 0] for each in series])
    return series.asarray(maxworkers=1)


def _check_segments(directory: Any) -> None:
    """A tile in an image format has a header of its own, and tifffile would decode any size."""
    compression, room = directory.compression, 4 * math.prod(directory.chunks)
    decode = library("tifffile").TIFF.DECOMPRESSORS[compression]
    known = {"tables": directory.jpegtables, "header": directory.jpegheader}
    spans = directory.dataoffsets, directory.databytecounts
    for segment, _ in directory.parent.filehandle.read_segments(*spans, buffersize=2**24):
        if segment and compression in JPEG_2000:
            if math.prod((codestream(segment) or ())[:3]) > room:
                raise ValueError("a tile is larger than the header says")
        elif segment:
            # Given a buffer, these decoders refuse first what does not fit.
            buffer = np.empty(room * _itemsize(directory), np.uint8).data
            decode(segment, out=buffer, **known if compression in JPEG else {})


def _decoded(channels: Sequence[Any], mask: Any) -> Image.Image:
    first, (shown, alpha) = channels[0], _bands_of(channels[0])
    values = np.dstack(list(map(_values, channels))) if len(channels) > 1 else _values(first)
    info = with_orientation({"icc_profile": first.iccprofile}, first.tags.valueof(ORIENTATION))
    bits = np.max(first.bitspersample) - (values.dtype.kind == "i")
    raster = Raster(
        values if len(channels) > 1 else values[..., :shown],
        _values(mask)[..., 0] > 0 if mask else None if alpha is None else values[..., alpha],
        top=2 ** int(bits) - 1,
        nodata=_nodata(first),
        white_is_zero=first.tags.valueof(PHOTOMETRIC) == WHITE_IS_ZERO,
        premultiplied=PREMULTIPLIED in first.extrasamples,
        are_channels=len(channels) > 1,
        info=info,
    )
    if first.photometric == PALETTE:
        palette = first.colormap.T >> (0 if _has_shallow_palette(first) else 8)
        colours = palette.astype(np.uint8)[values[..., 0].astype(np.uint16)]
        return Raster(colours, raster.alpha, info=info).image()
    if first.photometric == LAB or (first.photometric == YCBCR and first.compression not in JPEG):
        mode = "LAB" if first.photometric == LAB else "YCbCr"
        top_bytes = (values[..., :3] >> 8 * (values.itemsize - 1)).astype(np.uint8)
        image = Image.frombytes(mode, _size(first), top_bytes.tobytes()).convert("RGB")
        image.info = {"exif": info["exif"]}
        return image
    return raster.image()


def _nodata(directory: Any) -> float | None:
    """tifffile's own is 0 where a file declares none. Ordinary pictures are shown as they are."""
    with suppress(TypeError, ValueError):
        # It is text, which some write with a decimal comma.
        declared = float(str(directory.tags.valueof(GDAL_NODATA)).replace(",", "."))
        return None if directory.dtype == np.uint8 else declared
    return None
