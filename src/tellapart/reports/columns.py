"""Lines up a table in plain text, for any console."""

import unicodedata
from collections.abc import Sequence

from tellapart.wording import printable


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """The first column is set left and the others right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        first, *gaps = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        lines.append("  ".join(["", row[0] + first, *map(str.__add__, gaps, row[1:])]).rstrip())
    return lines


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))
