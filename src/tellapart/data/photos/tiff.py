"""TIFF, through tifffile: Pillow cuts 16-bit colour, and its libtiff writes complaints to the terminal."""

import json
import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffPage

from tellapart.data.photos.formats import CAMERA_RAW
from tellapart.data.photos.limits import check_bytes, check_pixels
from tellapart.data.photos.raster import BANDS, CHOICE, SOFTWARE, Raster
from tellapart.data.photos.readers import BandReader, capture_time, valid_orientation
from tellapart.errors import PhotoError
from tellapart.records.preparation import parse_bands

_COMPRESSIONS = {
    *(COMPRESSION.NONE, COMPRESSION.PACKBITS, COMPRESSION.LZW, COMPRESSION.LZMA, COMPRESSION.ZSTD),
    *(COMPRESSION.DEFLATE, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.JPEG, COMPRESSION.WEBP),
    *(COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4),
}
_MODES: dict[int, str] = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.PALETTE: "P",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.YCBCR: "YCbCr",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.CIELAB: "LAB",
}
_ALPHAS: dict[int, str] = {EXTRASAMPLE.UNASSALPHA: "A", EXTRASAMPLE.ASSOCALPHA: "a"}
_MOST_CHANNELS = 10_000
_DESCRIPTION = 270


class TiffReader(BandReader):
    """A band is a sample of each pixel or, in a microscope's file, a page that is declared a channel."""

    format = "TIFF"

    def __init__(self, stream: BinaryIO, file_size: int) -> None:
        self._file = TiffFile(stream)
        if not self._file.pages:
            raise EOFError("it lists no picture")
        if _is_camera_raw(self._file.pages.first):
            raise PhotoError(CAMERA_RAW)
        self._page = page = next(_full_size(self._file), self._file.pages.first)
        self._channels = _channels(self._file, page)
        for channel in self._channels:
            _check_readable(channel, file_size)
        check_bytes(page.nbytes * len(self._channels))
        self.size = int(page.imagewidth), int(page.imagelength)
        self.orientation = valid_orientation(page.tags.valueof("Orientation"))
        self.bits = int(page.bitspersample)
        self.profile = page.iccprofile

        count = page.samplesperpixel * len(self._channels)
        self._stored = self.mode = _mode(page, len(self._channels))
        if self._stored == "P":
            self.mode, count = "RGB", 3
        self.bands = range(1, count + 1)
        extras = enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples))
        self.alphas = {
            band: _ALPHAS[kind] for band, kind in extras if kind in _ALPHAS and self._stored != "P"
        }
        self.has_spare_bands = count not in (1, 3) or bool(self.alphas)
        if page.is_geotiff:  # A map's transparency only marks where it ends.
            self.most_translucent = 0.05
        # Palette entries, inks and Lab are colours at any depth.
        self.deep = self._stored not in ("P", "CMYK", "LAB") and page.dtype not in (np.uint8, np.bool_)
        if page.software == SOFTWARE and page.description.startswith(CHOICE):
            self.bands = parse_bands(page.description.removeprefix(CHOICE))
            self.choose(self.bands)
        elif len(self._channels) == 2:
            self.choose((1, 2))

    def load_every_band(self, scale: int) -> Raster:
        page = self._page
        values = np.dstack([*map(_samples, self._channels)]) if len(self._channels) > 1 else _samples(page)
        if self._stored == "P":
            return Raster(_palette(page)[values[..., 0].astype(np.uint16, copy=False)], BANDS, 8)
        if self._stored == "LAB":  # Its a and b are signed, so they can be cut to 8 bits but not scaled.
            return Raster((values >> (self.bits - 8)).astype(np.uint8), BANDS, 8)
        zero_is_white = page.photometric == PHOTOMETRIC.MINISWHITE and len(self._channels) == 1
        no_data = page.nodata if self.deep and "GDAL_NODATA" in page.tags else None
        return Raster(values, BANDS, self.bits, zero_is_white, no_data)

    def load_stored(self) -> tuple[NDArray[Any], NDArray[np.uint8] | None]:
        return (_samples(self._page), _palette(self._page)) if self._stored == "P" else super().load_stored()

    def _is_transparency(self, band: NDArray[Any], top: float) -> bool:
        return self._page.software == SOFTWARE or super()._is_transparency(band, top)

    def memory(self, scale: int) -> int:
        copies = 6 if self._stored == "P" else 3 if self._stored == "LAB" else 1
        copies += bool(self.chosen) + (len(self._channels) > 1)
        return self._page.nbytes * len(self._channels) * copies + 2 * _segment_bytes(self._page)

    def frames(self) -> int:
        with suppress(Exception):  # Damage in a later page does not spoil the first.
            planes = sum(page.imagedepth for page in _full_size(self._file) if not page.is_mask)
            return max(1, planes // len(self._channels))
        return 1

    def taken(self) -> float | None:
        tags = self._page.tags.valueof("ExifTag")
        return capture_time(tags) if isinstance(tags, dict) else None


def _full_size(file: TiffFile) -> Iterator[TiffPage]:
    """Each page once, but no previews. tifffile would follow a damaged file's looping pages for ever."""
    seen = set()
    for each in file.pages:
        if each.offset in seen:
            return
        seen.add(each.offset)
        if not (page := each.aspage()).is_reduced:
            yield page


def _channels(file: TiffFile, first: TiffPage) -> list[TiffPage]:
    """The pages that make the first picture. tifffile's `series` would open other files that this names."""
    numbers: Sequence[int] = ()
    if first.samplesperpixel == 1:
        if not first.description and _lists_description(file, first):
            raise EOFError("the description of its pages is missing")
        with suppress(ValueError, LookupError, TypeError, ElementTree.ParseError):
            numbers = _channel_pages(file, first)
    if len(numbers) < 2:
        return [first]
    pages = list(islice(_full_size(file), max(numbers) + 1))
    if len(pages) <= max(numbers) or any(
        (pages[at].shaped, pages[at].dtype) != (first.shaped, first.dtype) for at in numbers
    ):
        raise EOFError("some of its channels are missing")
    return [pages[at] for at in numbers]


def _lists_description(file: TiffFile, page: TiffPage) -> bool:
    """OME puts it last, and tifffile drops a tag that was cut off."""
    layout, handle = file.tiff, file.filehandle
    handle.seek(page.offset)
    [count] = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    codes = (struct.unpack_from(f"{layout.byteorder}H", handle.read(layout.tagsize))[0] for _ in range(count))
    return _DESCRIPTION in codes and _DESCRIPTION not in page.tags


def _channel_pages(file: TiffFile, first: TiffPage) -> Sequence[int]:
    if first.is_ome:
        return _ome_channel_pages(ElementTree.fromstring(first.description))
    if first.is_imagej:
        return range(min(int((file.imagej_metadata or {}).get("channels", 1)), _MOST_CHANNELS))
    described = json.loads(first.description)  # tifffile's own note, such as {"shape": ..., "axes": "ZCYX"}
    axes, shape = described["axes"], described["shape"]
    return _strided(shape[axes.index("C")], shape[axes.index("C") + 1 : axes.index("Y")])


def _ome_channel_pages(root: ElementTree.Element) -> Sequence[int]:
    pixels = root.findall("{*}Image/{*}Pixels")[0]
    faster = pixels.attrib["DimensionOrder"][2:].partition("C")[0]
    pages = _strided(int(pixels.attrib["SizeC"]), [int(pixels.attrib[f"Size{axis}"]) for axis in faster])
    placed = dict(enumerate(pages))
    blocks = pixels.findall("{*}TiffData")
    if len({block.findtext("{*}UUID") for block in blocks}) > 1:
        blocks = [block for block in blocks if block.findtext("{*}UUID") == root.get("UUID")]
        placed = {}  # The set has several files, perhaps one for each channel.
    for block in reversed(blocks):
        if all(block.get(key, "0") == blocks[0].get(key, "0") for key in ("FirstZ", "FirstT")):
            placed[int(block.get("FirstC", 0))] = int(block.get("IFD", 0))
    return [placed[channel] for channel in sorted(placed)]


def _strided(channels: int, faster: Sequence[int]) -> range:
    """The first page of each channel, where axes of these lengths are stepped through before the next."""
    step = math.prod(faster)
    return range(0, min(channels, _MOST_CHANNELS) * step, step)


def _samples(page: TiffPage) -> NDArray[Any]:
    planes = page.asarray(squeeze=False, maxworkers=1, buffersize=2**24)[:, 0]
    return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)


def _is_camera_raw(first: TiffPage) -> bool:
    """Most raw formats are TIFF files that start with a small preview, which must not pass for the photo."""
    sensor_data = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
    return first.is_dng or any(
        page.aspage().photometric in sensor_data for page in (first, *(first.pages or ()))
    )


def _check_readable(page: TiffPage, file_size: int) -> None:
    check_pixels(page.imagewidth, page.imagelength)
    check_bytes(max(page.nbytes, _segment_bytes(page)))
    if page.compression not in _COMPRESSIONS:
        raise _unsupported(f"{getattr(page.compression, 'name', page.compression)} compression")
    if page.photometric not in _MODES:
        raise _unsupported(f"the colour model {getattr(page.photometric, 'name', page.photometric)}")
    if page.dtype is None or page.dtype.kind not in "buif" or not isinstance(page.bitspersample, int):
        raise _unsupported("a rare type of number")
    # tifffile would fill what is missing with zeros.
    ends = [start + length for start, length in zip(page.dataoffsets, page.databytecounts, strict=True)]
    if len(ends) < math.prod(page.chunked) or max(ends) > file_size:
        raise EOFError("some of its pixels are missing")


def _unsupported(feature: str) -> PhotoError:
    return PhotoError(
        f"This TIFF file uses {feature}, which is not read. Export it as an ordinary TIFF or PNG."
    )


def _segment_bytes(page: TiffPage) -> int:
    """The size of one decoded strip or tile."""
    return math.prod(page.chunks) * (page.dtype.itemsize if page.dtype else 1)


def _mode(page: TiffPage, channels: int) -> str:
    """Pillow's name for the first bands."""
    if channels > 1:  # Any palette only tints them on a screen.
        return "RGB"
    is_converted = page.compression == COMPRESSION.JPEG and page.planarconfig == PLANARCONFIG.CONTIG
    return "RGB" if page.photometric == PHOTOMETRIC.YCBCR and is_converted else _MODES[page.photometric]


def _palette(page: TiffPage) -> NDArray[Any]:
    colours = np.asarray(page.colormap).T
    # The standard asks for 16-bit entries, but some writers store 8-bit ones.
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
