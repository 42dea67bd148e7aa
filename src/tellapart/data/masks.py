"""A mask: the class of each pixel of a photo, read from grey values, a palette or colours."""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tellapart.arrays import Flags, Floats
from tellapart.data.photos.decoding import opened
from tellapart.data.photos.formats import LOSSY
from tellapart.data.photos.limits import PIXEL_MEMORY
from tellapart.data.photos.raster import kept_box, turn_upright, upright_size
from tellapart.data.samples import Photo, Samples
from tellapart.errors import DataError, PhotoError
from tellapart.parallel import in_parallel
from tellapart.records.composition import LegendEntry
from tellapart.records.preparation import Crop
from tellapart.records.skipped import Skipped

ClassGrid = NDArray[np.uint8]
"""Height x width, with the position of each pixel's class."""
UNLABELLED, MOST_CLASSES = 255, 64

# A mask that labels less of its photo is scribbles, which show neither the shares nor the hard places.
WHOLE_FROM = 0.5

STRIP_PIXELS = 2_000_000
SAME_SHAPE = 0.02
# How far compression moves a value. Classes that lie closer than twice this cannot be told apart after it.
RIPPLE = 40
BLACK_AND_WHITE = LegendEntry("0", 0), LegendEntry("255", 255)
# More shades than this that fill no area are soft edges, provided that the others cover most of the mask.
FEW_SHADES, SOLID_SHARE = 16, 0.75
# Pascal VOC's palette has this colour for the outlines that are left unlabelled.
VOC_OUTLINE = 255, (224, 224, 192)
NO_MASK = "If it is a photo, --masks names the wrong folder."
NO_LEGEND = (
    "Without a --legend, each value in the masks is a class. "
    "If one means unlabelled, give a legend that leaves it out."
)
UNUSED = "a mask that is not used"


@dataclass(frozen=True)
class Mask:
    """Kept compressed. `counts` has the pixels of each of its `names`, and a name of "" is unlabelled."""

    path: str
    size: tuple[int, int]
    names: tuple[str, ...]
    counts: tuple[int, ...]
    packed: bytes

    @classmethod
    def of(cls, path: str, grid: Image.Image, names: Sequence[str]) -> Self:
        counts = tuple(grid.histogram()[: len(names)])
        return cls(path, grid.size, tuple(names), counts, zlib.compress(grid.tobytes(), 1))

    @property
    def classes(self) -> set[str]:
        return {name for name, count in zip(self.names, self.counts, strict=True) if name and count}

    def grid(self, classes: Sequence[str]) -> ClassGrid:
        """Any other class is unlabelled."""
        places = bytes(classes.index(name) if name in classes else UNLABELLED for name in self.names)
        cells = zlib.decompress(self.packed).translate(places.ljust(256, bytes([UNLABELLED])))
        return np.frombuffer(cells, np.uint8).reshape(self.size[::-1])

    def areas(self, classes: Sequence[str]) -> Floats:
        """Each class's share of the whole photo."""
        owns = np.equal.outer(np.array(classes), np.array(self.names))
        areas: Floats = owns @ np.array(self.counts) / np.prod(self.size)
        return areas

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, names=tuple(names.get(name, "") for name in self.names))


def read_mask(path: str, data: bytes, legend: Sequence[LegendEntry]) -> tuple[Mask, dict[str, float]]:
    """Also gives the share of each value that the legend lacks, and under "" the share that is transparent.

    Without a legend, each value is a class.
    """
    with opened(data) as reader, PIXEL_MEMORY.reserve(2 * reader.memory(1)):
        if (count := reader.frames()) > 1:
            raise PhotoError(
                f"It has {count} layers or pages. Join them in one, with a value for each class."
            )
        orientation, is_lossy = reader.orientation, reader.format in LOSSY
        stored, palette = reader.load_stored()
        found, runs, lengths = _runs(stored)
    if palette is not None and np.array_equal(palette[::-1, :3].T, 3 * [range(256)]):
        palette = None  # ImageJ shows a mask inverted, and still means its values.
    shares = np.bincount(runs, lengths) / lengths.sum()
    is_rippled = is_lossy and len(found) > max(len(legend), 2)
    looks = _looks(found, palette)
    if not legend:
        is_solid = np.isin(np.arange(len(found)), runs[_fills_an_area(stored, lengths)])
        names = _own_names(found, looks, shares, is_solid, is_rippled=is_rippled)
    elif is_rippled:
        names = _nearest_names(looks, legend)
    else:
        names = _names(found, looks, shares, legend, is_grey=stored.shape[2] < 3 and palette is None)

    # A transparent pixel is left unlabelled on purpose.
    names = [name if look else "" for name, look in zip(names, looks, strict=True)]
    lacking = {_spelled(looks[at]): float(shares[at]) for at, name in enumerate(names) if name is None}
    if clear := [at for at, look in enumerate(looks) if not look]:
        lacking[""] = float(shares[clear].sum())
    known = sorted(set(filter(None, names)))
    places = np.array([known.index(name) if name else UNLABELLED for name in names], np.uint8)
    grid = Image.fromarray(places[runs].repeat(lengths).reshape(stored.shape[:2]))
    return Mask.of(path, turn_upright(grid, orientation), known), lacking


def _runs(stored: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp], NDArray[np.intp]]:
    """The distinct pixels, and which of them each run of equal pixels has, for how long."""
    firsts, lengths = [], []
    for strip in np.array_split(stored, min(len(stored), 1 + stored[..., 0].size // STRIP_PIXELS)):
        flat = strip.reshape(-1, strip.shape[2])
        if flat.dtype.kind == "f":
            flat = np.nan_to_num(flat, nan=-np.inf)
        is_new = np.logical_or.reduce([band[1:] != band[:-1] for band in flat.T])
        starts = np.concatenate([[0], 1 + np.flatnonzero(is_new)])
        firsts.append(flat[starts])
        lengths.append(np.diff(starts, append=len(flat)))
    pixels = np.concatenate(firsts)
    whole = pixels.view(f"V{pixels.itemsize * pixels.shape[1]}").ravel()
    _, rows, runs = np.unique(whole, return_index=True, return_inverse=True)
    return pixels[rows], runs, np.concatenate(lengths)


def _fills_an_area(stored: NDArray[Any], lengths: NDArray[np.intp]) -> Flags:
    """For each run, whether the pixels around its middle are all alike."""
    height, width = stored.shape[:2]
    down, across = np.divmod(lengths.cumsum() - (lengths + 1) // 2, width)
    above, own, below = (stored[np.clip(down + step, 0, height - 1), across] for step in (-1, 0, 1))
    is_inside: Flags = (lengths > 2) & ((above == own) & (own == below)).all(axis=1)
    return is_inside


_Look = tuple[float, ...]
"""A grey value, or red, green and blue. It is empty for a transparent pixel."""


def _looks(found: NDArray[Any], palette: NDArray[np.uint8] | None) -> list[_Look]:
    def look(bands: list[float]) -> _Look:
        *colour, alpha = bands if len(bands) in (2, 4) else [*bands[:3], 1]
        return () if not alpha else tuple(colour[: 1 if len(set(colour)) == 1 else 3])

    return list(map(look, (found if palette is None else palette[found[:, 0].astype(np.intp)]).tolist()))


def _spelled(look: _Look) -> str:
    return (
        "#{:02x}{:02x}{:02x}".format(*map(int, look)) if len(look) == 3 else "".join(f"{x:g}" for x in look)
    )


def _own_names(
    found: NDArray[Any], looks: list[_Look], shares: Floats, is_solid: Flags, *, is_rippled: bool
) -> list[str | None]:
    """Each value is a class, unless compression or a soft brush has made it."""
    if is_rippled:
        names = _nearest_names(looks, BLACK_AND_WHITE)
        is_named = np.array(names) != ""
        if "255" in names and is_named[is_solid].all() and shares[is_named].sum() >= SOLID_SHARE:
            return names
    else:
        is_soft = found.dtype == np.uint8 and (~is_solid).sum() > FEW_SHADES
        is_class = is_solid | (not is_soft or shares[is_solid].sum() < SOLID_SHARE)
        is_class &= [each != VOC_OUTLINE for each in zip(found[:, 0].tolist(), looks, strict=True)]
        names = [_spelled(look) if is_own else "" for look, is_own in zip(looks, is_class, strict=True)]
        if len(set(names) - {""}) <= MOST_CLASSES:
            return names
    raise PhotoError(
        f"It has {len(found):,} shades. Say in a --legend which of them are the classes. {NO_MASK}"
    )


def _names(
    found: NDArray[Any], looks: list[_Look], shares: Floats, legend: Sequence[LegendEntry], *, is_grey: bool
) -> list[str | None]:
    """By grey value, colour or place in the palette, whichever names most of the mask."""
    values: dict[Any, str] = {(each.value,): each.name for each in legend}
    uses = Counter(colour for colour, _ in {(each.colour, each.name) for each in legend})
    colours = {each.colour: each.name for each in legend if uses[each.colour] == 1}
    by_grey = [values.get(look) for look in looks]
    by_colour = [colours.get(_spelled((3 * look)[:3])) for look in looks]
    by_place = [values.get(tuple(pixel)) for pixel in found.tolist()]
    readings = (by_grey, by_colour) if is_grey else (by_colour, by_grey, by_place)
    return max(readings, key=lambda names: float(shares @ [name is not None for name in names]))


def _nearest_names(looks: list[_Look], legend: Sequence[LegendEntry]) -> list[str | None]:
    listed = np.array([each.rgb or 3 * (each.value,) for each in legend], np.float32)
    gaps = np.abs(listed[:, None] - listed).max(axis=2)
    if (gaps + 255 * np.eye(len(listed))).min() <= 2 * RIPPLE:
        raise PhotoError(
            f"Its compression has blurred the values together. Export the mask again, as PNG. {NO_MASK}"
        )
    distances = np.abs(np.array([(3 * look or (0, 0, 0))[:3] for look in looks])[:, None] - listed).max(
        axis=2
    )
    return [legend[row.argmin()].name if row.min() <= RIPPLE else "" for row in distances]


def with_fitted_masks(samples: Samples, crop: Crop) -> Samples:
    """Each mask is turned and cropped as its photo will be. A photo whose mask does not fit is skipped."""

    def fitted(photo: Photo) -> Photo | Skipped:
        try:
            return replace(photo, mask=_fitted(mask_of(photo), photo, crop))
        except PhotoError as error:
            return Skipped(photo.path, str(error))

    done = list(in_parallel(fitted, samples.photos))
    skipped = tuple(each for each in done if isinstance(each, Skipped))
    if len(skipped) == len(done):
        raise DataError(f"No photo of {samples.name} can be used. {skipped[0].path}: {skipped[0].reason}")
    photos = tuple(each for each in done if isinstance(each, Photo))
    lost = (photo for photo, each in zip(samples.photos, done, strict=True) if isinstance(each, Skipped))
    skipped += tuple(Skipped(mask_of(photo).path, UNUSED) for photo in lost)
    return replace(samples, photos=photos, skipped=samples.skipped + skipped)


def mask_of(photo: Photo) -> Mask:
    assert photo.mask
    return photo.mask


def _fitted(mask: Mask, photo: Photo, crop: Crop) -> Mask:
    """It may be drawn on the upright photo, on the cropped one or on the stored one, and at any size."""
    with opened(photo.read()) as reader:
        stored, orientation = reader.size, reader.orientation
    width, height = upright = upright_size(stored, orientation)
    box = kept_box(upright, 1, crop)
    frames = upright, (box.width, box.height), stored
    misfits = [abs(np.log(mask.size[0] * frame[1] / (mask.size[1] * frame[0]))) for frame in frames]
    if min(misfits) > SAME_SHAPE:
        advice = "If the mask leaves out a banner, crop that from the photos too, as with --crop-bottom."
        if abs(np.log(mask.size[0] * width / (mask.size[1] * height))) <= SAME_SHAPE:
            advice = "Turn the mask so that it lies on the photo."
        raise PhotoError(
            f"It is {width} x {height} pixels, and its mask {mask.path} is of another shape, "
            f"{mask.size[0]} x {mask.size[1]}. {advice}"
        )
    if (frame := mask.size if mask.size in frames else frames[np.argmin(misfits)]) == frames[1]:
        return mask
    grid = Image.frombytes("L", mask.size, zlib.decompress(mask.packed))
    grid = grid if frame == upright else turn_upright(grid, orientation)
    left, top, right, bottom = np.rint(np.multiply(box, 2 * [grid.width / width, grid.height / height]))
    grid = grid.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
    if not (cropped := Mask.of(mask.path, grid, mask.names)).classes:
        raise PhotoError(f"The crop leaves nothing of what its mask {mask.path} labels.")
    return cropped


def paired_rows(one: ClassGrid, other: NDArray[Any]) -> Iterator[tuple[ClassGrid, NDArray[Any]]]:
    """Strips of `one`, each with the same places of a grid of any other size."""
    down, across = (
        ((np.arange(own) + 0.5) * theirs / own).astype(np.intp)
        for own, theirs in zip(one.shape, other.shape, strict=True)
    )
    for rows in np.array_split(np.arange(len(one)), 1 + one.size // STRIP_PIXELS):
        yield one[rows], other[down[rows]][:, across]
