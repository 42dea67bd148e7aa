"""Lays a heat map over a photo."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

# Cold to hot. Lightness rises all the way, so the order survives colour blindness and a grey printer.
RAMP = ((10, 14, 52), (58, 34, 120), (168, 52, 110), (246, 134, 44), (255, 246, 130))
# With more heat than photo in the mix, black that is hot comes out lighter than white that is cold.
HEAT_SHARE = 0.56
SMALLEST_SIDE, LARGEST_SIDE = 256, 1600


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
