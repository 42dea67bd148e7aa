"""Maps a photo of any size, through overlapping windows at the scale that the model learned."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from PIL import Image

from tellapart.arrays import Floats, Pixels
from tellapart.data.photos.decoding import PhotoInput, held_picture
from tellapart.data.photos.raster import window_of
from tellapart.encoders.runtime import CLASS_MAP, OFFSET, STRANGENESS_MAP, Runtime
from tellapart.errors import PhotoError
from tellapart.parallel import in_parallel
from tellapart.progress import OnProgress, counted, quiet
from tellapart.records.card import Card
from tellapart.records.composition import Composing, Scale
from tellapart.tasks.shares.intervals import UNFAMILIAR, Cells, Shares, tally

SMALLEST_SPAN = 0.25
# The least share of the detail that the model learned from. With less, fine grain is gone.
LEAST_DETAIL = 0.5
SAME_SHAPE, SAME_SIZE = math.log(1.15), 1.25
BACKDROP_SIDE = 1600
OVERLAP = 0.25

Size = tuple[int, int]
Extent = tuple[float, float]
"""A photo's width and height, in windows."""


@dataclass(frozen=True)
class Measurement:
    """`cells` lie over a photo of `size` pixels, and `backdrop` is that photo at a size for viewing."""

    shares: Shares
    doubts: Shares
    unfamiliar: float
    span: float
    cells: Cells
    size: Size
    backdrop: Image.Image
    votes: int | None = None

    def sketch(self, side: int) -> Cells:
        """No more cells than this, along either side."""
        step = math.ceil(max(self.cells.shape) / side)
        return (
            self.cells[step // 2 :: step, step // 2 :: step] if step < min(self.cells.shape) else self.cells
        )


def backdrop_of(picture: Image.Image) -> Image.Image:
    return picture.reduce(math.ceil(max(picture.size) / BACKDROP_SIDE))


@dataclass(frozen=True)
class Mapper:
    """A graph with a class map, and its card."""

    runtime: Runtime
    card: Card[Any]

    def measure(
        self, photo: PhotoInput, span: float | None = None, on_progress: OnProgress = quiet
    ) -> Measurement:
        def least(width: int, height: int) -> int:
            finest = max(self._extents(span, (width, height)))
            return math.ceil(2 * self.card.preparation.side * finest[height < width])

        with held_picture(photo, self.card.preparation, least) as (picture, size):
            return self.measure_picture(picture, size, span, on_progress)

    def measure_picture(
        self, picture: Image.Image, size: Size, span: float | None = None, on_progress: OnProgress = quiet
    ) -> Measurement:
        """For a photo that is prepared already, and had this `size` before it was reduced."""
        composing, extents = self._composing, self._extents(span, size)
        extent = min(extents, key=partial(self._offset, picture)) if extents[1:] else extents[0]
        shares, doubts, cells = tally(
            mapped_bands(self._look, picture, extent, self._window, composing.cells, on_progress)
        )
        across = extent[0] * (composing.scale.window / composing.frame[0] if composing.scale else 1)
        unfamiliar = int(np.count_nonzero(cells == UNFAMILIAR)) / cells.size
        return Measurement(shares, doubts, unfamiliar, across, cells, size, backdrop_of(picture))

    @property
    def _composing(self) -> Composing:
        assert self.card.composing
        return self.card.composing

    @property
    def _window(self) -> Size:
        assert self.card.framing
        return self.card.framing.width, self.card.framing.height

    def _look(self, pixels: Pixels) -> Floats:
        return np.dstack(self.runtime.run_photo(pixels, CLASS_MAP, STRANGENESS_MAP))

    def _extents(self, span: float | None, size: Size) -> list[Extent]:
        """More than one, if only its looks can tell the photo's scale."""
        frame = self._composing.frame
        if scale := self._composing.scale:
            if span:
                _require_detail(size[0], span, frame[0] * min(1, self._window[0] / scale.window))
            return [(size[0] / window, size[1] / window) for window in _windows(scale, frame, span, size)]
        if self.card.tile and span in (None, 1):
            return [(size[0] / frame[0], size[1] / frame[1])]
        return [_in_frames(frame, self.card.preparation.side, span or 1, *size)]

    def _offset(self, picture: Image.Image, extent: Extent) -> float:
        """How unlike the training photos a few windows are, spread over the photo."""

        def at(place: tuple[float, ...]) -> Floats:
            parts = [min(1, 1 / each) for each in extent]
            corner = np.multiply(place, np.subtract(1, parts))
            box = np.multiply([*corner, *(corner + parts)], 2 * picture.size)
            size = [round(side * min(1, each)) or 1 for side, each in zip(self._window, extent, strict=True)]
            pixels = window_of(picture, box, (size[0], size[1]), self._window)
            return self.runtime.run_photo(pixels, OFFSET)[0]

        return float(np.mean(np.log(list(in_parallel(at, product((0.1, 0.5, 0.9), repeat=2))))))


def _windows(scale: Scale, frame: Size, span: float | None, size: Size) -> list[float]:
    """A photo of an unusual size may show more or less than usual, or the same with other pixels."""
    if span:
        return [scale.window * size[0] / (span * frame[0])]
    if scale.smallest / SAME_SIZE <= (own := math.sqrt(math.prod(size))) <= scale.largest * SAME_SIZE:
        return [scale.window_in(own)]
    return [scale.window, scale.window * own / math.sqrt(math.prod(frame))]


def _in_frames(frame: Size, side: int, span: float, width: int, height: int) -> Extent:
    """Refuses a photo that has too few pixels for its span."""
    down = span * (height / width) * (frame[0] / frame[1])
    turned = (height / width) * (frame[1] / frame[0])
    if span == 1 and min(abs(math.log(down)), abs(math.log(turned))) < SAME_SHAPE:
        down = 1

    _require_detail(width, span, min(frame[0], side))
    if down < SMALLEST_SPAN / 2:
        raise PhotoError(
            f"The photo is too narrow for a span of {span:g}: at {width:,} x {height:,} pixels, it would be "
            f"{down:.2g} of a training photo high. Give its width in training photos with --span."
        )
    return span, down


def _require_detail(width: int, span: float, learned: float) -> None:
    """The model has `learned` from so many pixels across a training photo."""
    if width < (needed := math.ceil(LEAST_DETAIL * learned * span)):
        advice = "Use the full-size photo, or a smaller --span." if span > 1 else "Use the full-size photo."
        raise PhotoError(
            f"The photo is too small for a span of {span:g}: it is {width:,} pixels wide, and needs "
            f"{needed:,} to show the detail that the model learned from. {advice}"
        )


def mapped_bands(
    look: Callable[[Pixels], Floats],
    picture: Image.Image,
    extent: Extent,
    window: Size,
    cells: tuple[int, int],
    on_progress: OnProgress,
) -> Iterator[Floats]:
    """The map from the top down, a few rows at a time, so that memory does not grow with the photo's area.

    `look` turns `window` pixels, wide and high, into `cells` rows and columns of values.
    Windows fade into each other, which leaves no seam.
    """
    rows, columns = max(1, round(extent[1] * cells[0])), max(1, round(extent[0] * cells[1]))
    high, wide = min(rows, cells[0]), min(columns, cells[1])
    tops, lefts = _starts(rows, high), _starts(columns, wide)
    down, across = _fades(tops, high), _fades(lefts, wide)
    places = list(product(range(len(tops)), range(len(lefts))))

    def look_from(place: tuple[int, int]) -> Floats:
        top, left, (x, y) = tops[place[0]], lefts[place[1]], picture.size
        box = x * left / columns, y * top / rows, x * (left + wide) / columns, y * (top + high) / rows
        size = math.ceil(window[0] * wide / cells[1]), math.ceil(window[1] * high / cells[0])
        fade: Floats = np.outer(down[place[0]], across[place[1]])[..., None]
        return fade * look(window_of(picture, box, size, window))[:high, :wide]

    looks = in_parallel(look_from, places)
    if len(places) > 1:
        looks = counted(looks, "Mapping", len(places), on_progress)
    band = None
    for (row, column), values in zip(places, looks, strict=True):
        if band is None:
            band = np.zeros((high, columns, values.shape[2]), np.float32)
        band[:, lefts[column] : lefts[column] + wide] += values
        if column == len(lefts) - 1:
            finished = [*tops, rows][row + 1] - tops[row]
            yield band[:finished]
            band = np.concatenate([band[finished:], np.zeros_like(band[:finished])])


def count_windows(extent: Extent) -> int:
    return math.prod(1 + math.ceil(max(0, each - 1) / (1 - OVERLAP)) for each in extent)


def _starts(length: int, window: int) -> list[int]:
    count = 1 + math.ceil((length - window) / math.ceil(window * (1 - OVERLAP)))
    return [round(start) for start in np.linspace(0, length - window, count)]


def _fades(starts: list[int], window: int) -> Floats:
    """Each window's weights along one axis. They fall towards its edges, and add up to 1 everywhere."""
    tent = np.minimum(np.arange(window), np.arange(window)[::-1]) + 0.5
    places = np.add.outer(starts, np.arange(window))
    totals = np.bincount(places.ravel(), np.tile(tent, len(starts)))
    weights: Floats = (tent / totals[places]).astype(np.float32)
    return weights
