"""Plain text for any console."""

import re
import unicodedata
from collections.abc import Sequence

# Control codes, and the marks that reorder text: in a file name, either could rewrite the screen.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def percent(fraction: float | None) -> str:
    """Never rounds up to 100%, which would claim a certainty that is not there."""
    if fraction is None:
        return "-"
    return f"{min(fraction, 0.999) if fraction < 1 else fraction:.1%}"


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
