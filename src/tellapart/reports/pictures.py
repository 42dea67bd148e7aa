"""Draws over a photo: a heat map of the evidence, or a class map with its legend."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps

from tellapart.model.windows import BACKDROP_SIDE, Measurement
from tellapart.records.composition import Composition
from tellapart.reports.mixtures import assumption, share_in_words
from tellapart.tasks.shares.intervals import UNFAMILIAR
from tellapart.wording import percent, printable, shortened

# Cold to hot. Lightness rises all the way, so the order survives colour blindness and a grey printer.
RAMP = ((10, 14, 52), (58, 34, 120), (168, 52, 110), (246, 134, 44), (255, 246, 130))
# With more heat than photo in the mix, black that is hot comes out lighter than white that is cold.
HEAT_SHARE = 0.56
SMALLEST_SIDE, LARGEST_SIDE = 256, 1600

# Okabe and Ito's seven colours for colour-blind readers, and three more.
COLOURS = (
    "#e69f00",
    "#0072b2",
    "#009e73",
    "#cc79a7",
    "#f0e442",
    "#56b4e9",
    "#d55e00",
    "#6a3d9a",
    "#9acd32",
    "#800020",
)
OTHERS, STRIPES = "#999999", ("black", "white")
COLOUR_SHARE, SMALLEST_MAP, NAME_LENGTH = 0.42, 384, 40
# Pillow's own font has little beyond ASCII. These come with macOS, Windows and Linux.
WIDE_FONTS = ("Arial Unicode.ttf", "arial.ttf", "DejaVuSans.ttf", "NotoSans-Regular.ttf")


def heat_picture(pixels: NDArray[np.uint8], evidence: NDArray[np.float32]) -> Image.Image:
    """`evidence` is a grid from 0 to 1 over the whole photo.

    The photo is shown in grey, so that a red apple or a yellow leaf cannot pass for heat.
    """
    grey = Image.fromarray(pixels).convert("L")
    size = _viewing_size(*grey.size)
    grey = ImageOps.autocontrast(grey.resize(size, Image.Resampling.BICUBIC), cutoff=0.5)
    levels = (np.nan_to_num(evidence).clip(0, 1) * 255).round().astype(np.uint8)
    heat = Image.fromarray(levels).resize(size, Image.Resampling.BICUBIC)
    heat.putpalette(_palette())
    return Image.blend(grey.convert("RGB"), heat.convert("RGB"), HEAT_SHARE)


def _viewing_size(width: int, height: int) -> tuple[int, int]:
    longer = max(width, height)
    scale = min(max(longer, SMALLEST_SIDE), LARGEST_SIDE) / longer
    return max(1, round(width * scale)), max(1, round(height * scale))


def _palette() -> bytes:
    stops = np.linspace(0, 255, len(RAMP))
    channels = [np.interp(np.arange(256), stops, channel) for channel in np.transpose(RAMP)]
    return np.stack(channels, axis=1).round().astype(np.uint8).tobytes()


def painted(photo: Image.Image, paint: Image.Image) -> Image.Image:
    """The photo is grey, so that all colour is the paint's."""
    grey = photo.convert("L").resize(paint.size, Image.Resampling.BICUBIC)
    return Image.blend(grey.convert("RGB"), paint, COLOUR_SHARE)


def overlay(measured: Measurement, classes: Sequence[str], result: Composition) -> Image.Image:
    """The photo under its map, with a legend."""
    photo, labels = measured.backdrop, measured.sketch(BACKDROP_SIDE)
    scale = max(1, SMALLEST_MAP / max(photo.size))
    size = round(photo.width * scale), round(photo.height * scale)
    colours = _colours(classes, result)

    paint, stripes = Image.new("RGB", size, OTHERS), _stripes(size)
    layers = {classes.index(name): colour for name, colour in colours.items()} | {UNFAMILIAR: stripes}
    present = [label for label in layers if (labels == label).any()]
    masks = [~np.isin(labels, present), *(labels == label for label in present)]
    # Enlarging each class's mask, and not the grid, rounds off the cells' corners.
    smooth = Image.Resampling.NEAREST if result.votes else Image.Resampling.BILINEAR
    enlarged = (Image.fromarray(mask * np.uint8(255)).resize(size, smooth) for mask in masks)
    strongest = np.argmax([np.asarray(mask) for mask in enlarged], axis=0)
    for index, label in enumerate(present, start=1):
        paint.paste(layers[label], mask=Image.fromarray(strongest == index))
    return _with_legend(painted(photo, paint), colours, result, UNFAMILIAR in present)


def _colours(classes: Sequence[str], result: Composition) -> dict[str, str]:
    """While there are enough, a class has the same colour in every picture."""
    names = classes if len(classes) <= len(COLOURS) and result.shares else list(result.shares)
    return dict(zip(names, COLOURS, strict=False))


def _stripes(size: tuple[int, int]) -> Image.Image:
    stripes = Image.new("RGB", size, STRIPES[0])
    pen = ImageDraw.Draw(stripes)
    for x in range(0, sum(size), 10):
        pen.line((x, 0, x - size[1], size[1]), STRIPES[1], 3)
    return stripes


def _with_legend(
    picture: Image.Image, colours: dict[str, str], result: Composition, is_striped: bool
) -> Image.Image:
    em = max(14, max(picture.size) // 50)
    rows: list[tuple[str | Image.Image | None, str]] = [
        (colours[name], f"{printable(shortened(name, NAME_LENGTH))}: {share_in_words(result, name)}")
        for name in result.shares
        if name in colours
    ]
    if rest := sum(share for name, share in result.shares.items() if name not in colours):
        rows.append((OTHERS, f"other classes {percent(rest)}"))
    if result.unfamiliar:
        stripes = _stripes((em, em)) if is_striped else None
        rows.append((stripes, f"unfamiliar: {percent(result.unfamiliar)} of the photo"))
    rows.append((None, assumption(result)))

    font, step = _font(em, "".join(text for _, text in rows)), round(1.5 * em)
    width = max(picture.width, 3 * em + round(max(font.getlength(text) for _, text in rows)))
    sheet = Image.new("RGB", (width, picture.height + step * len(rows) + em), "white")
    sheet.paste(picture)
    for index, (swatch, text) in enumerate(rows):
        left, top = em // 2, picture.height + 3 * em // 4 + index * step
        if swatch is not None:
            sheet.paste(swatch, (left, top, left + em, top + em))
            left += step
        ImageDraw.Draw(sheet).text((left, top + em / 2), text, "black", font, "lm")
    return sheet


def _font(size: int, text: str) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in () if text.isascii() else WIDE_FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
