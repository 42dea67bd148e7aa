"""The report's charts as files of their own: an SVG that needs no page, and its data as CSV."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from tellapart.outputs import Output
from tellapart.records.values import Row
from tellapart.reports.files import in_full, row_lines, sheet_bytes
from tellapart.reports.markup import STYLE_SHEET, Html

SIGNATURE = "<!-- Drawn by tellapart -->"
FONT = "Helvetica, Arial, sans-serif"


class Figure(NamedTuple):
    name: str
    drawing: Html
    rows: Sequence[Row]


_drawn = ContextVar[list[Figure] | None]("drawn", default=None)


def figure(name: str, drawing: Html, rows: Iterable[Row]) -> Html:
    """Gives `drawing` back for the page. `rows` are all its data, even where it shows only a part."""
    if (figures := _drawn.get()) is not None:
        figures.append(Figure(name, drawing, list(rows)))
    return drawing


@contextmanager
def gathered_figures() -> Iterator[list[Figure]]:
    """Those of the page that is rendered meanwhile."""
    token = _drawn.set(figures := list[Figure]())
    try:
        yield figures
    finally:
        _drawn.reset(token)


def save_figures(figures: Iterable[Figure], folder: Path) -> None:
    """Nothing is written if any file would replace one that the user made or edited."""
    files = []
    for name, drawing, rows in (each for each in figures if each.rows):
        header = rb"\A(\xef\xbb\xbf)?%b\r?\n" % ",".join(rows[0]).encode()
        svg = _standalone(drawing).encode(errors="backslashreplace")
        lines = row_lines(
            [*rows[0]], ({column: in_full(cell) for column, cell in row.items()} for row in rows)
        )
        files.append((Output.checked(folder / f"{name}.svg", SIGNATURE.encode()), [svg]))
        files.append((Output.checked(folder / f"{name}.csv", header), [*sheet_bytes(lines)]))
    for output, pieces in files:
        output.write(pieces)


def _standalone(drawing: Html) -> str:
    """With a size and a style of its own, and without the cells that only show a hint on hovering."""
    opening, _, marks = drawing.partition(">")
    [(width, height)] = re.findall(r'viewBox="0 0 (\S+) (\S+)"', opening)
    opening = re.sub(r' style="[^"]*"', "", opening)
    marks = re.sub(r'<path class="hint".*?</path>', "", marks)
    return (
        f'{SIGNATURE}\n{opening} xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'font-family="{FONT}"><style>{_style()}</style>{marks}\n'
    )


def _style() -> str:
    """The page's rules for charts. Drawing programs know neither variables nor a page's layout."""
    sheet = STYLE_SHEET.read_text(encoding="utf-8")
    variables = dict(re.findall(r"(--[\w-]+): ([^;]+);", sheet))
    rules = sheet.partition("/* Charts */")[2].partition("@media")[0]
    rules = re.sub(r" (display|width|max-width|margin): [^;]+;|.*\.hint.*\n", "", rules)
    return re.sub(r"var\((--[\w-]+)\)", lambda found: variables[found[1]], rules)
