"""Cuts a photo into whole tiles, as files that lose nothing of what a model would see."""

import hashlib
import io
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tellapart.data.copies.statistics import picture_statistics
from tellapart.data.cover import require_tile
from tellapart.data.groups import find_sittings
from tellapart.data.layouts.listing import why_no_folder_name
from tellapart.data.layouts.tile_names import tile_name
from tellapart.data.photos.appearance import APPEARANCE, SKETCH, appearance
from tellapart.data.photos.decoding import decode, held_picture, opened
from tellapart.data.photos.facts import PhotoFacts, inspect
from tellapart.data.photos.limits import PIXEL_MEMORY
from tellapart.data.photos.raster import Box, Raster, as_tiff, kept_box, turn_upright
from tellapart.data.rows import joined, numbered, rows_by_value
from tellapart.data.samples import Photo, Samples
from tellapart.errors import DataError, PhotoError
from tellapart.records.preparation import Preparation
from tellapart.records.skipped import Skipped
from tellapart.wording import quoted

TILE_MARK = rb"(?s)\A(\x89PNG|II|MM).{,600}tellapart"


def places(width: int, height: int, size: int) -> Iterator[tuple[int, int]]:
    """Each whole tile's row and column."""
    return product(range(height // size), range(width // size))


def png_tiles(photo: bytes, size: int, preparation: Preparation) -> Generator[bytes]:
    """Upright and in sRGB, in the order of `places`."""
    mark = PngInfo()
    mark.add_text("Software", "tellapart")
    with held_picture(photo, preparation) as (picture, _):
        for row, column in places(*picture.size, size):
            tile = picture.crop(_tile(row, column, size))
            tile.info = {}  # The pixels are in sRGB now, so the photo's own profile no longer applies.
            tile.save(file := io.BytesIO(), "PNG", pnginfo=mark, compress_level=1)
            yield file.getvalue()


def tiff_tiles(photo: bytes, size: int, preparation: Preparation) -> Generator[bytes]:
    """For a deep photo, or one of bands. Tiles hold the bands that were chosen, or else all."""
    with opened(photo, preparation.bands) as reader, PIXEL_MEMORY.reserve(reader.memory(1)):
        samples = reader.load(1)
        assert isinstance(samples, Raster)
        samples, box = samples.whole or samples, kept_box(reader.size, reader.orientation, preparation.crop)
        upright = replace(samples, values=_upright(samples.crop(box).values, reader.orientation))
    height, width, _ = upright.values.shape
    for row, column in places(width, height, size):
        yield as_tiff(upright.crop(_tile(row, column, size)), chosen=reader.chosen)


def _tile(row: int, column: int, size: int) -> Box:
    return Box(column * size, row * size, (column + 1) * size, (row + 1) * size)


def _upright(values: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Pillow cannot hold deep colour, so it turns four numbered corners, and the values follow those."""
    corners = np.asarray(turn_upright(Image.frombytes("L", (2, 2), bytes(range(4))), orientation))
    first, beside = corners[0].tolist()
    flipped = values[:: -1 if first >= 2 else 1, :: -1 if first % 2 else 1]
    return flipped.swapaxes(0, 1) if abs(first - beside) == 2 else flipped


@dataclass(frozen=True)
class Original:
    """A photo to cut. `extent` is its size after the crop, and `digest` a hash of its file."""

    photo: Photo
    facts: PhotoFacts
    extent: tuple[int, int]
    digest: str
    appearance: NDArray[np.void]
    group: str = ""

    def files(self, size: int, *, in_splits: bool) -> Iterator[PurePath]:
        folder = PurePath(self.photo.split if in_splits else "", self.photo.label)
        suffix = "png" if self.facts.is_plain else "tif"
        for place in places(*self.extent, size):
            yield folder / f"{tile_name(self.photo.path, size, self.group, self.digest, *place)}.{suffix}"


def require_folder_names(samples: Samples) -> None:
    for name in samples.classes:
        if why_no_folder_name(name):
            raise DataError(f"The class {quoted(name)} cannot be a folder's name. Give it one with --rename.")


def as_original(size: int, preparation: Preparation, photo: Photo) -> Original | Skipped:
    try:
        data = photo.read()
        facts = inspect(data, preparation)
        box = kept_box((facts.width, facts.height), 1, preparation.crop)
        require_tile(box.width, box.height, size)
        # Only a photo with a capture time can be part of a sitting.
        is_timed = facts.taken is not None and facts.is_plain
        looks = (
            appearance(decode(data, replace(preparation, side=SKETCH)))
            if is_timed
            else np.zeros((), APPEARANCE)
        )
    except PhotoError as error:
        return Skipped(photo.path, str(error))
    return Original(photo, facts, (box.width, box.height), hashlib.sha256(data).hexdigest(), looks)


def grouped(originals: Sequence[Original]) -> list[Original]:
    """Tiles have no folders or capture times, so specimens and sittings are settled now."""
    named = [original.photo.group for original in originals]
    taken = np.array([None if each.photo.group else each.facts.taken for each in originals], np.float64)
    features = picture_statistics(np.stack([original.appearance for original in originals]).reshape(-1))
    sittings = find_sittings(features, numbered(original.photo.label for original in originals), taken)
    groups = joined(numbered(original.digest for original in originals), numbered(named), sittings)
    names = {groups[rows[0]]: min(originals[row].digest for row in rows) for rows in rows_by_value(groups)}
    return [replace(original, group=names[group]) for original, group in zip(originals, groups, strict=True)]
