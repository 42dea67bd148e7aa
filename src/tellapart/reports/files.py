"""What results are saved as: JSON, CSV and pictures, each with the mark by which we know our own files."""

import csv
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from tellapart.errors import OptionError
from tellapart.outputs import Output, make_folder, require_different
from tellapart.places import PathLike
from tellapart.records.options import OTHER_FORMATS
from tellapart.records.prediction import Failure, Prediction, specimen_row
from tellapart.records.results import ScoredPhoto
from tellapart.records.values import Row, class_columns, columns_of, row_of

# One entry per photo: `--csv` lists the first, and the second is of no use to a reader.
BULKY = {"scored", "seen"}
# Excel takes a file for UTF-8 only if it starts with a byte order mark.
BYTE_ORDER_MARK = "\ufeff"
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r\n])")
PAGE_MARK = rb'(?s)\A.{,200}<meta name="generator" content="tellapart">'
PICTURE_MARK = rb"(?s)\A.{,200}Software\x00tellapart"


def as_json(result: object) -> str:
    """One line of ASCII, which survives any console's encoding."""
    return json.dumps(result, default=_members, allow_nan=False)


def _members(record: Any) -> dict[str, object]:
    return {field.name: getattr(record, field.name) for field in fields(record) if field.name not in BULKY}


def report_outputs(
    report: PathLike | bool | None,
    default: Path,
    csv: PathLike | None = None,
    model: Path | None = None,
    *,
    inputs: Sequence[object],
    scored: type = ScoredPhoto,
) -> tuple[Output | None, Output | None]:
    """The page and the sheet, where wanted, checked against the disk, the verb's `inputs` and each other."""
    page = Output.checked(default if report is True else report, PAGE_MARK, inputs=inputs) if report else None
    sheet = sheet_output(csv, scored, columns_of(scored), inputs) if csv else None
    require_different(
        [model, *(each.path for each in (page, sheet) if each)], "The model, --report and --csv"
    )
    return page, sheet


def sheet_output(path: PathLike, kind: type, columns: Sequence[str], inputs: Iterable[object]) -> Output:
    """A sheet to which the user has added a column is theirs now, so the mark is the whole header.

    After the `columns` come runners-up, or the columns that the `kind` of record has for each class.
    """
    starts = "|".join(class_columns(kind, [""])).encode()
    more = (
        rb'((%b)[^,"\r\n]*|"(%b)([^"]|"")*")' % (starts, starts) if starts else rb"label_\d+,probability_\d+"
    )
    mark = rb"\A(\xef\xbb\xbf)?%b(,%b)*\r?\n" % (",".join(columns).encode(), more)
    if (suffix := Path(path).suffix.lower()) in OTHER_FORMATS:
        raise OptionError(
            f"--csv writes CSV, and {path} would pass for a {suffix} file. "
            f"Name it {Path(path).with_suffix('.csv')}, which any spreadsheet opens."
        )
    return Output.checked(path, mark, inputs=inputs)


def answer_lines(
    answers: Iterable[Prediction | Failure], columns: Sequence[str], top: int | None
) -> Iterator[str]:
    """`top` adds a label and a probability column for each runner-up."""
    ranks = range(2, (top or 1) + 1)
    header = [*columns, *(f"{name}_{rank}" for rank in ranks for name in ("label", "probability"))]
    yield _line(header)
    for answer in answers:
        runners_up = islice(getattr(answer, "probabilities", {}).items(), 1, top or 1)
        cells = [*_cells(answer, columns), *chain.from_iterable(runners_up)]
        yield _line(cells + [""] * (len(header) - len(cells)))


def scored_lines(photos: Sequence[object]) -> Iterator[str]:
    columns = list(dict.fromkeys(column for photo in photos for column in columns_of(photo)))
    yield from [_line(columns)] if photos else ()
    yield from (_line(_cells(photo, columns)) for photo in photos)


def _cells(record: object, columns: Sequence[str]) -> Iterator[object]:
    row = specimen_row(cast(Any, record), columns) if "group" in columns else row_of(record, columns)
    return (cell if column == "probability" else in_full(cell) for column, cell in row.items())


def in_full(cell: Any) -> Any:
    """A sheet's six decimals suit a probability, and would wipe out a small measurement."""
    return (
        np.format_float_positional(cell, 7, fractional=False, trim="-") if isinstance(cell, float) else cell
    )


def record_lines(records: Iterable[object], columns: Sequence[str]) -> Iterator[str]:
    return row_lines(columns, (row_of(record, columns) for record in records))


def row_lines(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    yield _line(columns)
    for row in rows:
        yield _line(map(row.get, columns))


def sheet_bytes(lines: Iterable[str]) -> Iterator[bytes]:
    """The lines as a file holds them."""
    return (line.encode(errors="backslashreplace") for line in chain([BYTE_ORDER_MARK], lines))


def _line(cells: Iterable[object]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, cells))
    return text.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet opens it as text or a number, never as a formula."""
    if isinstance(value, float):
        return f"{value:.6f}"
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def save_picture(picture: Image.Image, path: Path, description: str | None = None) -> None:
    mark = PngInfo()
    mark.add_text("Software", "tellapart")
    if description:
        mark.add_text("Description", description)
    with Output(path, PICTURE_MARK).open() as file:
        picture.save(file, "PNG", pnginfo=mark, compress_level=3)


def save_picture_of(photo: str | None, kind: str, picture: Image.Image, folder: Path) -> str:
    """Returns its path. The checksum in it keeps oak/1.jpg and elm/1.jpg apart, also in separate runs."""
    name = f"{Path(photo or 'photo').stem[:50]}.{kind}-{zlib.crc32(picture.tobytes()):08x}.png"
    save_picture(picture, path := make_folder(folder) / name)
    return str(path)
