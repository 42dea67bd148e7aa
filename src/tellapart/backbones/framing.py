"""The start of every graph: any upright RGB photo becomes a square of a fixed size."""

import numpy as np

from tellapart.model.graph import OMITTED, Graph, ints
from tellapart.model.tensors import MARGINS, PHOTO
from tellapart.records.preparation import Crop


def framed_photo(graph: Graph, crop: Crop, side: int) -> str:
    """Add the photo input, and return it cropped and stretched: uint8, (1, side, side, 3)."""
    photo = graph.input(PHOTO, np.uint8, ["height", "width", 3])
    if crop:
        photo = _cropped(graph, photo, crop)
    return graph.op(
        "Resize",
        graph.op("Unsqueeze", photo, ints(0)),
        OMITTED,
        OMITTED,
        ints(1, side, side, 3),
        # Together these make Pillow's bicubic filter, which the weights were trained with.
        mode="cubic",
        cubic_coeff_a=-0.5,
        antialias=1,
        exclude_outside=1,
    )


def _cropped(graph: Graph, photo: str, crop: Crop) -> str:
    sides = (crop.top, crop.left, crop.bottom, crop.right)
    stored = [[side.amount if side.unit == unit else 0 for side in sides] for unit in ("px", "%")]
    margins = graph.optional_input(MARGINS, np.array(stored, np.float64))
    pixels, percent = (graph.op("Gather", margins, np.int64(row)) for row in (0, 1))

    size = graph.op("Shape", photo, end=2)
    lengths = graph.cast(graph.op("Concat", size, size, axis=0), np.float64)
    hundred = graph.cast(np.int64(100), np.float64)
    shares = graph.op("Div", graph.op("Mul", lengths, percent), hundred)
    cuts = graph.cast(graph.op("Round", graph.op("Add", pixels, shares)), np.int64)
    starts, far_cuts = graph.op("Gather", cuts, ints(0, 1)), graph.op("Gather", cuts, ints(2, 3))
    return graph.op("Slice", photo, starts, graph.op("Sub", size, far_cuts), ints(0, 1))
