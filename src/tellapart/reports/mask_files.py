"""Saves class maps as masks, with a legend, so that they can be corrected and learned from."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from tellapart.data.layouts.tables import shared_depth
from tellapart.data.masks import UNLABELLED
from tellapart.errors import OptionError
from tellapart.model.windows import Measurement
from tellapart.outputs import Output, make_folder
from tellapart.places import PathLike
from tellapart.records.card import Card
from tellapart.records.composition import LegendEntry
from tellapart.reports.files import PICTURE_MARK, record_lines, save_picture, sheet_bytes
from tellapart.reports.pictures import COLOURS

LEGEND, COLUMNS = "classes.csv", ("value", "colour", "name")
LEGEND_MARK = rb"\A\xef\xbb\xbfvalue,colour,name\r\n"


@dataclass(frozen=True)
class MaskFolder:
    """A mask is a palette PNG of its photo's size, after any crop. Unfamiliar parts are left unlabelled."""

    paths: list[Path]
    legend: list[LegendEntry]

    @classmethod
    def checked(cls, given: PathLike, card: Card[Any], photos: Sequence[str | None]) -> Self:
        """Writes the legend. No mask that the user has drawn or changed is replaced."""
        if len(card.classes) >= UNLABELLED:
            raise OptionError(f"A mask holds {UNLABELLED - 1} classes at most. Leave out --save-masks.")
        folder, legend = Path(os.path.expanduser(given)), _legend(card)
        paths = [folder / f"{name}.png" for name in _names(photos)]
        for path in (path for path in paths if os.path.lexists(path)):
            Output.checked(path, PICTURE_MARK, inputs=photos)

        Output.checked(make_folder(folder) / LEGEND, LEGEND_MARK).write(
            sheet_bytes(record_lines(legend, COLUMNS))
        )
        return cls(paths, legend)

    def save(self, index: int, measured: Measurement) -> str:
        # Unfamiliar cells are -1, which becomes the last of a byte's values.
        values, palette = [self.legend[-1].value or 0] * 256, np.zeros((256, 3), np.uint8)
        for place, entry in enumerate(self.legend):
            values[place], palette[entry.value] = entry.value or 0, entry.rgb or 0
        cells = Image.fromarray(measured.cells.astype(np.uint8))
        mask = cells.resize(measured.size, Image.Resampling.NEAREST).point(values)
        mask.putpalette(palette.tobytes())
        path = self.paths[index]
        save_picture(mask, make_folder(path.parent) / path.name)
        return str(path)


def _legend(card: Card[Any]) -> list[LegendEntry]:
    """In the values and colours of the model's own masks, as far as a palette can hold them."""
    own = (card.composing and card.composing.legend) or tuple(map(LegendEntry, card.classes))
    values = [each.value for each in own]
    if not all(value in range(256) for value in values):
        values = list(range(len(own)))
    colours = [each.colour or COLOURS[at % len(COLOURS)] for at, each in enumerate(own)]
    spare = max(set(range(256)).difference(values))
    grey = next(colour for colour in ("#808080", "#ffffff", "#404040") if colour not in colours)
    return [*map(LegendEntry, card.classes, values, colours), LegendEntry("unlabelled", spare, grey)]


def _names(photos: Sequence[str | None]) -> list[Path]:
    """Each photo's own, below the folder that holds them all. `x.jpg` and `x.tif` keep their suffixes."""
    places = [Path(os.path.abspath(photo or f"photo-{at}")) for at, photo in enumerate(photos, 1)]  # noqa: PTH100
    depth = shared_depth([place.parent.parts for place in places])
    names = [Path(*place.parts[max(depth, 1) :]) for place in places]
    uses = Counter(str(name.with_suffix("")).casefold() for name in set(names))
    return [
        name if uses[str(name.with_suffix("")).casefold()] > 1 else name.with_suffix("") for name in names
    ]
