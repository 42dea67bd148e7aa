"""Pixels as a file stores them, at any depth, and their way to an upright, cropped sRGB picture."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from tellapart.errors import PhotoError
from tellapart.records.preparation import Bands, Crop, bands_text

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

# For each EXIF orientation: the turn that makes the photo upright, and where the stored left, top, right
# and bottom edges then lie.
_ORIENTATIONS = {
    1: (None, "left top right bottom"),
    2: (Image.Transpose.FLIP_LEFT_RIGHT, "right top left bottom"),
    3: (Image.Transpose.ROTATE_180, "right bottom left top"),
    4: (Image.Transpose.FLIP_TOP_BOTTOM, "left bottom right top"),
    5: (Image.Transpose.TRANSPOSE, "top left bottom right"),
    6: (Image.Transpose.ROTATE_270, "top right bottom left"),
    7: (Image.Transpose.TRANSVERSE, "bottom right top left"),
    8: (Image.Transpose.ROTATE_90, "bottom left top right"),
}


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def shorter_side(self) -> int:
        return min(self.width, self.height)

    def shrunk(self, scale: int) -> "Box":
        """The box in a copy `scale` times smaller, rounded inwards so that no cropped banner bleeds in."""
        return Box(-(-self.left // scale), -(-self.top // scale), self.right // scale, self.bottom // scale)


def upright_size(stored: tuple[int, int], orientation: int) -> tuple[int, int]:
    return stored[::-1] if orientation >= 5 else stored


def turn_upright(image: Image.Image, orientation: int) -> Image.Image:
    turn, _ = _ORIENTATIONS[orientation]
    return image if turn is None else image.transpose(turn)


def kept_box(stored: tuple[int, int], orientation: int, crop: Crop) -> Box:
    """The stored pixels that remain when `crop` is taken off the upright photo."""
    width, height = upright_size(stored, orientation)
    margins = {
        "left": crop.left.pixels(width),
        "top": crop.top.pixels(height),
        "right": crop.right.pixels(width),
        "bottom": crop.bottom.pixels(height),
    }
    _, edges = _ORIENTATIONS[orientation]
    left, top, right, bottom = (margins[edge] for edge in edges.split())
    box = Box(left, top, stored[0] - right, stored[1] - bottom)
    if box.shorter_side < 1:
        raise PhotoError(
            f"The crop ({crop}) leaves nothing of this photo of {width} x {height} pixels. "
            "Use the full-size photo, or use a smaller crop."
        )
    return box


def window_of(
    picture: Image.Image, box: Any, size: tuple[int, int], window: tuple[int, int]
) -> NDArray[np.uint8]:
    """The `box` at `size`, mirrored to fill the `window`, since enlarging would change its scale."""
    left, top, right, bottom = np.minimum(box, 2 * picture.size).tolist()
    pixels = np.asarray(picture.resize(size, Image.Resampling.BICUBIC, (left, top, right, bottom)))
    return np.pad(pixels, ((0, window[1] - size[1]), (0, window[0] - size[0]), (0, 0)), "symmetric")


MODE_BY_BANDS = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
BANDS = "bands"  # The mode of any number of bands, none of which is transparency.


@dataclass(frozen=True, slots=True)
class Raster:
    """Height x width x bands. `mode` names the bands as Pillow does, so alpha is a last "A" or "a".

    If the file has more bands than these, `whole` holds them all.
    """

    values: NDArray[Any]
    mode: str
    bits: int
    zero_is_white: bool = False
    no_data: float | None = None
    whole: "Raster | None" = None

    @property
    def top(self) -> float:
        """The value for full white, full ink or no transparency, going by the type of number alone."""
        kind = self.values.dtype.kind
        return 1.0 if kind == "f" else 2.0 ** (self.bits - (kind == "i")) - 1

    @property
    def colours(self) -> NDArray[Any]:
        return self.values[..., :-1] if self.has_alpha else self.values

    @property
    def has_alpha(self) -> bool:
        return self.mode[-1] in "Aa"

    @property
    def unread_bands(self) -> int:
        return self.whole.values.shape[2] - self.values.shape[2] if self.whole else 0

    def crop(self, box: Box) -> Self:
        return replace(self, values=self.values[box.top : box.bottom, box.left : box.right])

    def to_image(self, ranges: Sequence[tuple[float, float]] = ()) -> Image.Image:
        """8 bits a band. `ranges` has the values for black and white, once or for each band."""
        pixels = self.values
        if pixels.dtype != np.uint8 or self.bits != 8 or self.zero_is_white:
            pixels = _to_bytes(self.colours, ranges or [(0, self.top)])
            if self.zero_is_white:
                pixels = 255 - pixels
            if self.no_data is not None:
                pixels[self.colours == self.no_data] = 0
            if self.has_alpha:
                pixels = np.dstack([pixels, _to_bytes(self.values[..., -1], [(0, self.top)])])
        if self.mode == BANDS and pixels.shape[2] == 2:
            pixels = np.dstack([pixels, np.zeros_like(pixels[..., 0])])
        mode = MODE_BY_BANDS[pixels.shape[2]] if self.mode == BANDS else self.mode
        return Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), pixels.tobytes())


def _to_bytes(values: NDArray[Any], ranges: Sequence[tuple[float, float]]) -> NDArray[np.uint8]:
    black, white = np.array(ranges, np.float64).T
    scaled = values.astype(np.promote_types(values.dtype, np.float32))
    with np.errstate(all="ignore"):
        scaled -= black.astype(scaled.dtype)
        scaled *= (255 / (white - black)).astype(scaled.dtype)
    # Unlike `clip`, `fmax` also turns NaN into 0.
    pixels: NDArray[np.uint8] = np.rint(np.fmin(np.fmax(scaled, 0), 255)).astype(np.uint8)
    return pixels


BACKGROUND = "white"  # What most viewers and web pages put behind a transparent picture.


def opaque(image: Image.Image) -> Image.Image:
    """The image on the background, in a mode whose pixels can be averaged: L, RGB, CMYK or LAB."""
    grey = image.mode in ("1", "L", "LA", "La")
    if image.has_transparency_data:
        layer = image.convert("LA" if grey else "RGBA")
        canvas = Image.new("L" if grey else "RGB", image.size, BACKGROUND)
        canvas.paste(layer.convert(canvas.mode), mask=layer.getchannel("A"))
        return canvas
    return image if image.mode in ("L", "RGB", "CMYK", "LAB") else image.convert("L" if grey else "RGB")


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Takes what `opaque` returns."""
    if isinstance(profile, bytes) and image.mode != "LAB" and (transform := _transform(profile, image.mode)):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """None if the profile changes nothing, is damaged or is for another mode: viewers ignore those too."""
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    return None if mode == "RGB" and _changes_nothing(transform) else transform


def _changes_nothing(transform: "ImageCmsTransform") -> bool:
    """sRGB profiles come under dozens of names, so they are known by their effect."""
    colours = (np.indices((16, 16, 16), np.uint8) * 17).reshape(3, 64, 64).transpose(1, 2, 0)
    converted = np.asarray(transform.apply(Image.fromarray(colours)), dtype=np.int16)
    return bool(np.abs(converted - colours).max() <= 1)


GDAL_NODATA = 42113
SOFTWARE, CHOICE = "tellapart", "bands="


def as_tiff(
    raster: Raster, orientation: int = 1, compression: str | None = None, chosen: Bands = ()
) -> bytes:
    """With the values as they are, since training chooses their range. `chosen` are the bands' numbers."""
    import tifffile

    values, file = raster.values, io.BytesIO()
    grey = "miniswhite" if raster.zero_is_white else "minisblack"
    alpha = "unassalpha" if "A" in raster.mode else "assocalpha"
    turn = [] if orientation == 1 else [(ExifTags.Base.Orientation, "H", 1, orientation, True)]
    no_data = [] if raster.no_data is None else [(GDAL_NODATA, "s", 0, str(raster.no_data), True)]
    tifffile.imwrite(
        file,
        values[..., 0] if values.shape[2] == 1 else values,
        photometric="rgb" if raster.mode.startswith("RGB") else grey,
        planarconfig="contig" if values.shape[2] > 1 else None,
        extrasamples=[alpha] if raster.has_alpha else None,
        compression=compression,
        software=SOFTWARE,
        description=CHOICE + bands_text(chosen) if chosen else None,
        metadata=None,
        extratags=[*turn, *no_data],
    )
    return file.getvalue()
