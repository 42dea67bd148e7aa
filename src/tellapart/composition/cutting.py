"""Cuts a photo into whole tiles, as files that lose nothing of what a model would see."""

import io
from collections.abc import Generator, Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tellapart.photos.decoding import held_picture
from tellapart.photos.geometry import Box, kept_box, turn_upright
from tellapart.photos.limits import PIXEL_MEMORY
from tellapart.photos.opening import opened
from tellapart.photos.samples import Samples
from tellapart.records.preparation import Crop, Preparation

TILE_MARK = rb"(?s)\A(\x89PNG|II|MM).{,600}tellapart"
GDAL_NODATA = 42113


def places(width: int, height: int, size: int) -> Iterator[tuple[int, int]]:
    """Each whole tile's row and column."""
    return product(range(height // size), range(width // size))


def png_tiles(photo: bytes, size: int, crop: Crop) -> Generator[bytes]:
    """Upright and in sRGB, in the order of `places`."""
    mark = PngInfo()
    mark.add_text("Software", "tellapart")
    with held_picture(photo, Preparation(crop=crop)) as (picture, _):
        for row, column in places(*picture.size, size):
            tile = picture.crop((column * size, row * size, (column + 1) * size, (row + 1) * size))
            tile.info = {}  # The pixels are in sRGB now, so the photo's own profile no longer applies.
            tile.save(file := io.BytesIO(), "PNG", pnginfo=mark, compress_level=3)
            yield file.getvalue()


def tiff_tiles(photo: bytes, size: int, crop: Crop) -> Generator[bytes]:
    """For a deep photo, whose values are kept as they are, since training chooses their range."""
    import tifffile

    with opened(photo) as reader, PIXEL_MEMORY.reserve(reader.memory(1)):
        samples = reader.load(1)
        assert isinstance(samples, Samples)
        box = kept_box(reader.size, reader.orientation, crop)
        values = _upright(samples.crop(box).values, reader.orientation)
    grey = "miniswhite" if samples.zero_is_white else "minisblack"
    no_data = [] if samples.no_data is None else [(GDAL_NODATA, "s", 0, str(samples.no_data), True)]
    for row, column in places(values.shape[1], values.shape[0], size):
        tile = Box(column * size, row * size, (column + 1) * size, (row + 1) * size)
        cut = values[tile.top : tile.bottom, tile.left : tile.right]
        tifffile.imwrite(
            file := io.BytesIO(),
            cut[..., 0] if cut.shape[2] == 1 else cut,
            photometric="rgb" if samples.mode.startswith("RGB") else grey,
            planarconfig="contig" if cut.shape[2] > 1 else None,
            extrasamples=["unassalpha" if "A" in samples.mode else "assocalpha"]
            if samples.has_alpha
            else None,
            software="tellapart",
            metadata=None,
            extratags=no_data,
        )
        yield file.getvalue()


def _upright(values: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Pillow cannot hold deep colour, so it turns four numbered corners, and the values follow those."""
    corners = np.asarray(turn_upright(Image.frombytes("L", (2, 2), bytes(range(4))), orientation))
    first, beside = corners[0].tolist()
    flipped = values[:: -1 if first >= 2 else 1, :: -1 if first % 2 else 1]
    return flipped.swapaxes(0, 1) if abs(first - beside) == 2 else flipped
