"""What the audit needs to know of a photo's pixels, small enough to keep for every photo."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

APPEARANCE = np.dtype([("sketch", np.uint8, (48, 48))])


def appearance(pixels: NDArray[np.uint8]) -> NDArray[np.void]:
    """One APPEARANCE record."""
    record = np.zeros((), APPEARANCE)
    record["sketch"] = Image.fromarray(pixels).convert("L").resize((48, 48), Image.Resampling.BILINEAR)
    return record
