"""A reader for each kind of photo but TIFF. A decoding library is imported when a photo needs it.

Pillow's plugins are called directly. `Image.open` would apply Pillow's pixel limit, which only a global
setting lifts, and would try any plugin that the host program has registered.
"""

import io
import re
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngImageFile

from tellapart.data.photos.limits import check_bytes, check_pixels
from tellapart.data.photos.raster import BANDS, MODE_BY_BANDS, Raster
from tellapart.errors import PhotoError
from tellapart.records.preparation import Bands, bands_text
from tellapart.wording import amount, series

_PLAIN_MODES = {"1": "L", "P": "RGB", "PA": "RGBA"}
_BLACK_AND_WHITE = np.array([[0], [255]], np.uint8)


class Reader(ABC):
    """A photo whose header has been read. Only `load` decodes pixels."""

    format: str
    size: tuple[int, int]  # As `load` gives it, before `orientation` is applied.
    orientation = 1
    bits = 8
    deep = False  # The values may be measurements that need a range, not shades that are ready to show.
    bands: Sequence[int]  # The numbers by which they can be chosen.
    chosen: Bands = ()
    has_spare_bands = False  # More than colours, so `load` may leave some unread.
    profile: bytes | None = None
    shortcuts: tuple[int, ...] = ()  # The scales besides 1 that `load` can shrink by, largest first.

    def choose(self, bands: Bands) -> None:
        """These are then read as they are stored, with no transparency and no colour profile."""
        if missing := [band for band in bands if band not in self.bands]:
            is_whole = list(self.bands) == list(range(1, len(self.bands) + 1))
            held = amount(len(self.bands), "band") if is_whole else f"only {series([*map(str, self.bands)])}"
            raise PhotoError(
                f"The photo has no band {missing[0]}: it has {held}, and the choice is {bands_text(bands)}. "
                "Use the original file with all its bands, or train with other --bands."
            )
        self.chosen, self.profile, self.has_spare_bands = bands, None, False

    def load(self, scale: int) -> Image.Image | Raster:
        """The pixels, which may be the caller's own and must not be changed. Deep ones are a `Raster`.

        Call it once, and last: the reader lets go of them, so that they are freed within the memory budget.
        """
        if not self.chosen:
            return self._picture(scale)
        every = self.load_every_band(scale)
        return replace(every, values=every.values[..., [self.bands.index(band) for band in self.chosen]])

    def load_every_band(self, scale: int) -> Raster:
        """In place of `load`."""
        pixels = self._picture(scale)
        if isinstance(pixels, Raster):
            return replace(pixels, mode=BANDS)
        plain = pixels.convert(_PLAIN_MODES[pixels.mode]) if pixels.mode in _PLAIN_MODES else pixels
        return Raster(np.atleast_3d(np.asarray(plain)), BANDS, 8)

    def load_stored(self) -> tuple[NDArray[Any], NDArray[np.uint8] | None]:
        """In place of `load`, for a mask: the file's own numbers, and any palette that they index."""
        pixels = self._picture(1)
        if isinstance(pixels, Raster):
            values, palette = pixels.values, None
        else:
            values, palette = np.atleast_3d(np.asarray(pixels)), _palette_of(pixels)
        return (values.astype(np.uint8), _BLACK_AND_WHITE) if values.dtype == bool else (values, palette)

    @abstractmethod
    def _picture(self, scale: int) -> Image.Image | Raster:
        """What the file is meant to show."""

    @abstractmethod
    def memory(self, scale: int) -> int:
        """About how many bytes `load` takes at its peak."""

    def frames(self) -> int:
        return 1

    def taken(self) -> float | None:
        return None


def _palette_of(image: Image.Image) -> NDArray[np.uint8] | None:
    if image.mode != "P":
        return None
    every = image.crop((0, 0, 256, 1))
    every.putdata(range(256))
    return np.asarray(every.convert("RGBA"), np.uint8).reshape(256, 4)


class BandReader(Reader):
    """For the formats that hold any number of bands, and cannot be trusted to say what each one is."""

    mode: str  # Of the first bands.
    alphas: Mapping[int, str] = {}  # "A" or "a", by the position of each band that is tagged so.
    most_translucent = 0.5  # The share of partly transparent pixels that real transparency may have.

    @abstractmethod
    def load_every_band(self, scale: int) -> Raster: ...

    def _picture(self, scale: int) -> Raster:
        every = self.load_every_band(scale)
        count, mode = len(self.bands), self.mode
        alpha = min(self.alphas, default=None)
        is_alpha = alpha is not None and self._is_transparency(every.values[..., alpha], every.top)
        if mode == "L" and count - is_alpha * len(self.alphas) >= 3:
            mode = "RGB"  # Satellite and microscope software stores colour as several grey bands.
        colours = Image.getmodebands(mode)
        values = every.values[..., :colours]
        if alpha is not None and is_alpha and mode in ("L", "RGB"):
            mode += self.alphas[alpha]
            values = every.values if count == colours + 1 else every.values[..., [*range(colours), alpha]]
        return replace(every, values=values, mode=mode, whole=every if values.shape[2] < count else None)

    def _is_transparency(self, band: NDArray[Any], top: float) -> bool:
        """Writers tag a fourth band as alpha unasked. Unlike alpha, infrared is seldom at its top."""
        step = max(1, min(band.shape) // 500)
        sample = band[::step, ::step]
        opaque, translucent = np.mean(sample >= top), np.mean((sample > 0) & (sample < top))
        return bool(translucent <= self.most_translucent and 10 * opaque > translucent)


_BAND_COUNTS = (1, 3, 4)


class ArrayReader(Reader):
    format = "array"

    def __init__(self, array: NDArray[Any], *, has_range: bool, has_bands: bool) -> None:
        """With a model's range any type of number will do, and with its bands any count of them."""
        _check_shape(array.shape, has_bands)
        kind = array.dtype.kind
        if not (kind == "b" or (kind == "u" and array.itemsize <= 2) or (has_range and kind in "uif")):
            raise PhotoError(
                f"The array holds {array.dtype} values, whose scale is unknown. "
                "Convert it to uint8, from 0 for black to 255 for white."
            )
        self._values = np.atleast_3d(np.asarray(array))
        self.size, self.bands = (array.shape[1], array.shape[0]), _numbered(self._values.shape[2])
        self.bits = 1 if kind == "b" else 8 * array.itemsize
        self.deep = array.dtype not in (np.uint8, np.bool_)

    def _picture(self, scale: int) -> Raster:
        return Raster(self._values, MODE_BY_BANDS.get(len(self.bands), BANDS), self.bits)

    def memory(self, scale: int) -> int:
        return 0


def _check_shape(shape: tuple[int, ...], has_bands: bool) -> None:
    if len(shape) == 2 or (len(shape) == 3 and shape[2] in _BAND_COUNTS):
        return
    if len(shape) == 3 and has_bands and (shape[2] <= shape[0] or shape[0] == shape[1]):
        return
    if len(shape) == 3 and (has_bands or shape[0] in _BAND_COUNTS):
        advice = "Its channels seem to come first: pass array.transpose(1, 2, 0)."
    elif len(shape) == 4:
        advice = "If it holds several photos, pass list(array)."
    else:
        advice = "Grey (height x width) and RGBA work too."
    raise PhotoError(f"The array has shape {shape}, but a photo is height x width x 3 (RGB). {advice}")


IN_MEMORY = "Pillow"  # The format of an image that the caller has decoded.
_LARGE_PIXELS = 8_000_000


class PillowReader(Reader):
    def __init__(self, image: Image.Image, format: str, bytes_per_pixel: int = 4) -> None:
        self._image = image
        self._bytes_per_pixel = bytes_per_pixel
        self.format = format
        self.size = image.size
        self.bands = _numbered(Image.getmodebands(_PLAIN_MODES.get(image.mode, image.mode)))
        self.orientation = orientation_of(image)
        self.profile = image.info.get("icc_profile")
        if _is_deep(image):
            self.deep = image.format != "HEIF"
            self.bits = 16 if image.mode.startswith("I;16") else 32

    def _picture(self, scale: int) -> Image.Image | Raster:
        image = self._image
        del self._image
        if self.format not in (IN_MEMORY, "GIF") and image.width * image.height > _LARGE_PIXELS:
            # Pillow allocates in 16 MB pieces, which glibc keeps for each thread after they are freed.
            # One block goes straight back to the system. GIF's plugin has to prepare its own canvas.
            image.im = Image.core.new_block(image.mode, image.size)  # type: ignore[attr-defined]
        image.load()
        if not _is_deep(image):
            return image
        # Pillow applies this TIFF tag only up to 8 bits.
        zero_is_white = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
        return Raster(np.asarray(image)[..., None], "L", self.bits, zero_is_white)

    def memory(self, scale: int) -> int:
        return self.size[0] * self.size[1] * (self._bytes_per_pixel + 8 * bool(self.chosen))

    def frames(self) -> int:
        with suppress(Exception):  # Damage in a later frame does not spoil the first.
            return int(getattr(self._image, "n_frames", 1))
        return 1

    def taken(self) -> float | None:
        return capture_time_of(self._image)


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


class JpegReader(PillowReader):
    """JPEG and MPO, which can skip most of the work when a smaller picture will do."""

    shortcuts = (8, 4, 2)

    def __init__(self, data: bytes) -> None:
        from PIL.JpegImagePlugin import jpeg_factory

        super().__init__(jpeg_factory(io.BytesIO(data)), "JPEG")

    def _picture(self, scale: int) -> Image.Image | Raster:
        if scale > 1:
            self._image.draft(None, (self.size[0] // scale, self.size[1] // scale))
        return super()._picture(scale)

    def memory(self, scale: int) -> int:
        # A progressive file is held whole, as 16-bit coefficients, at any scale.
        coefficients = 2 * len(self._image.getbands()) if self._image.info.get("progressive") else 0
        return super().memory(scale) // scale**2 + self.size[0] * self.size[1] * coefficients


def _by_plugin(plugin: str, format: str, data: bytes, bytes_per_pixel: int = 4) -> Reader:
    image_file = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")
    return PillowReader(image_file(io.BytesIO(data)), format, bytes_per_pixel)


_FIRST_CHUNK = 8
_BIT_DEPTH, _COLOUR_TYPE, _GREY_AND_ALPHA = 24, 25, 4


class PngReader(PillowReader):
    """Pillow would cut 16-bit colour to 8 bits, so libpng reads the 16-bit files."""

    def __init__(self, data: bytes) -> None:
        image = PngImageFile(io.BytesIO(data))
        if exif := _exif_chunk(data):
            image.info["exif"] = exif
        self._data = data
        self.bits = data[_BIT_DEPTH]
        self.deep = self.bits == 16
        super().__init__(image, "PNG", bytes_per_pixel=8 if self.deep else 4)
        if data[_COLOUR_TYPE] == _GREY_AND_ALPHA:  # At 16 bits, Pillow calls that RGBA.
            self.bands = _numbered(2)

    def _picture(self, scale: int) -> Image.Image | Raster:
        if not self.deep:
            return super()._picture(scale)
        from imagecodecs import png_decode

        values = np.atleast_3d(png_decode(self._data))
        return Raster(values, MODE_BY_BANDS[values.shape[2]], self.bits)


def _exif_chunk(data: bytes) -> bytes | None:
    """It may follow the pixels, where Pillow finds it only by decoding them."""
    start = _FIRST_CHUNK
    while start + 8 <= len(data):
        length, name = struct.unpack_from(">I4s", data, start)
        if name == b"eXIf":
            return data[start + 8 : start + 8 + length]
        if name == b"IEND":
            break
        start += length + 12
    return None


_HEADER_BYTES = 65536


class HeicReader(Reader):
    """libheif applies the container's rotation, and EXIF only repeats it.

    As in AVIF, 10 and 12 bits are finer steps between the same black and white, and need no fitted range.
    """

    format = "HEIC"

    def __init__(self, data: bytes) -> None:
        from pillow_heif import open_heif

        _check_declared_sizes(data)
        self._file = open_heif(io.BytesIO(data))
        self.size = self._file.size
        self.bands = _numbered(Image.getmodebands(self._file.mode.partition(";")[0]))
        self.bits = self._file.info["bit_depth"]
        self.profile = self._file.info.get("icc_profile")

    def _picture(self, scale: int) -> Raster:
        primary = self._file[self._file.primary_index]
        del self._file
        values = np.atleast_3d(np.asarray(primary))
        return Raster(values, primary.mode.replace("I;16", "L"), 8 * values.itemsize)

    def memory(self, scale: int) -> int:
        return self.size[0] * self.size[1] * (8 if self.bits == 8 else 14)

    def frames(self) -> int:
        return len(self._file)

    def taken(self) -> float | None:
        carrier = Image.Image()
        carrier.info["exif"] = self._file.info["exif"]
        return capture_time_of(carrier)


def _read_avif(data: bytes) -> Reader:
    _check_declared_sizes(data)
    reader = _by_plugin("Avif", "AVIF", data, bytes_per_pixel=14)
    if depth := re.search(rb"pixi\0{4}[\1-\4]([\x0a\x0c])", data[:_HEADER_BYTES]):
        reader.bits = ord(depth[1])
    return reader


def _check_declared_sizes(data: bytes) -> None:
    """Both decoders have size limits of their own, and report a photo past them as an invalid file."""
    for size in re.findall(rb"\0\0\0\x14ispe\0{4}(.{8})", data[:_HEADER_BYTES], re.DOTALL):
        check_pixels(*struct.unpack(">II", size))


class NetpbmReader(Reader):
    """Pillow reads the header. It would cut 16-bit colour to 8 bits, and rescales values one by one."""

    def __init__(self, format: str, data: bytes) -> None:
        from PIL.PpmImagePlugin import PpmImageFile

        image = PpmImageFile(io.BytesIO(data))
        _, _, start, arguments = image.tile[0]
        usual = 65535 if _is_deep(image) else 255
        self._white: int = arguments[-1] if isinstance(arguments, tuple) else usual
        self._body, self._is_text = memoryview(data)[start:], data[:2] in (b"P2", b"P3")
        self.format, self.size, self.bands = format, image.size, _numbered(len(image.getbands()))
        self.bits = max(8, self._white.bit_length())
        self.deep = self.bits > 8

    def _picture(self, scale: int) -> Raster:
        count, dtype = self.size[0] * self.size[1] * len(self.bands), np.uint16 if self.deep else np.uint8
        values: NDArray[Any]
        if self._is_text:
            values = np.fromstring(re.sub(rb"#.*", b"", self._body), np.uint16, sep=" ")[:count]
        else:
            values = np.frombuffer(self._body, np.dtype(dtype).newbyteorder(">"), count)
        if self._white != (top := 2**self.bits - 1):
            values = np.rint(np.minimum(values, self._white) * np.float32(top / self._white))
        values = values.astype(dtype, copy=False).reshape(*self.size[::-1], len(self.bands))
        return Raster(values, MODE_BY_BANDS[len(self.bands)], self.bits)

    def memory(self, scale: int) -> int:
        return self.size[0] * self.size[1] * len(self.bands) * 10


class Jpeg2000Reader(BandReader):
    """Pillow reads palettes and subsampled colour. It cuts deep colour, and knows no more than four bands."""

    format = "JPEG 2000"

    def __init__(self, data: bytes) -> None:
        from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

        start = data.index(b"\xff\x4f\xff\x51")
        right, bottom, left, top, count, depth = struct.unpack_from(">4I16xHB", data, start + 8)
        self._data, self.size = data, (right - left, bottom - top)
        self.bits = (depth & 0x7F) + 1
        self.deep = depth >= 8  # A sign sets the highest bit.
        self._image = None if self.deep or count > 4 else Jpeg2KImageFile(io.BytesIO(data))
        stated = _PLAIN_MODES.get(self._image.mode, self._image.mode) if self._image else ""
        count = Image.getmodebands(stated) if stated else count
        self.bands, self.mode = _numbered(count), "CMYK" if stated == "CMYK" else "L"
        self.has_spare_bands = count not in (1, 3)
        if count in (2, 4) and self.mode == "L":
            self.alphas = {count - 1: "A"}
        if self._image and (box := re.search(rb"(....)colr\x02..", data[:start], re.DOTALL)):
            self.profile = data[box.end() : box.start() + int.from_bytes(box[1])]
        check_pixels(*self.size)
        check_bytes(self.memory(1) // 4)

    def load_every_band(self, scale: int) -> Raster:
        if self._image:
            image, self._image = self._image, None
            return PillowReader(image, self.format).load_every_band(1)
        from imagecodecs import jpeg2k_decode

        return Raster(np.atleast_3d(jpeg2k_decode(self._data, planar=False)), BANDS, self.bits)

    def memory(self, scale: int) -> int:
        return self.size[0] * self.size[1] * len(self.bands) * 8


READERS: dict[str, Callable[[bytes], Reader]] = {
    "JPEG": JpegReader,
    "PNG": PngReader,
    "WebP": partial(_by_plugin, "WebP", "WebP", bytes_per_pixel=16),
    "AVIF": _read_avif,
    "HEIC": HeicReader,
    "BMP": partial(_by_plugin, "Bmp", "BMP"),
    "GIF": partial(_by_plugin, "Gif", "GIF"),
    "JPEG 2000": Jpeg2000Reader,
    "PPM": partial(NetpbmReader, "PPM"),
    "PGM": partial(NetpbmReader, "PGM"),
    "PBM": partial(_by_plugin, "Ppm", "PBM"),
}


def _numbered(count: int) -> range:
    return range(1, count + 1)


# EXIF is read for two things. If damaged it counts as none, since the pixels are still good.


def orientation_of(image: Image.Image) -> int:
    with suppress(Exception):
        return valid_orientation(_exif(image).get(ExifTags.Base.Orientation))
    return 1


def valid_orientation(tag: Any) -> int:
    return int(tag) if tag in range(1, 9) else 1


def capture_time_of(image: Image.Image) -> float | None:
    with suppress(Exception):
        tags = _exif(image).get_ifd(ExifTags.IFD.Exif)
        return capture_time({ExifTags.TAGS.get(code, ""): value for code, value in tags.items()})
    return None


def capture_time(tags: Mapping[str, Any]) -> float | None:
    """Seconds since 1970 on the camera's own clock, since most cameras record no time zone."""
    try:
        moment = datetime.fromisoformat(str(tags["DateTimeOriginal"])[:19].replace(":", "-", 2))
    except (KeyError, ValueError):
        return None
    digits = str(tags.get("SubsecTimeOriginal", "")).strip("\0 ")
    return moment.replace(tzinfo=UTC).timestamp() + (float(f"0.{digits}") if digits.isdecimal() else 0)


def _exif(image: Image.Image) -> Image.Exif:
    return Image.Image.getexif(image)  # The PNG plugin's own method would decode every pixel first.
