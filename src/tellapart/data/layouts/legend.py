"""Reads a legend: the table that names the classes behind the values or colours of masks."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile

from PIL import ImageColor

from tellapart.data.layouts.names import means_no_label, name_key
from tellapart.data.layouts.sheets import Row, TableFile, is_workbook, read_spreadsheet, sheet_of
from tellapart.data.layouts.tables import column_key
from tellapart.errors import DataError
from tellapart.records.composition import LegendEntry

NAMES = re.compile(r".*name|class|label|phase|category|description")
VALUES = re.compile(r"(pixel|mask|gr[ae]y|class|label)?(value|level|index|id|code|number)|gr[ae]y|pixel")
COLOURS = re.compile(r".*colou?r.*|rgb.*|hex.*")
CHANNELS = "r|red", "g|green", "b|blue"
# Not "void", which in a material is a class.
NO_CLASS = re.compile(r"|_?unlabell?ed|ignored?|nodata|excluded?")
# Each line of CVAT's labelmap.txt, of ITK-SNAP's label descriptions, and of lists with colours, with
# values and with neither.
LINES = (
    r"(?P<name>[^:]+):(?P<colour>\d+,\d+,\d+)?:[^:]*:[^:]*",
    r'(?P<value>\d+)(\s+[\d.]+){6}\s+"(?P<name>.*)"',
    r"(?P<colour>\d+ \d+ \d+)\s+(?P<name>[^\W\d][^,;|\t]*)",
    r"(?P<value>\d+) *[ :=] *(?P<name>[^\W\d][^,;|\t]*)",
    r"(?P<name>[^\W\d][^,;:|\t]*)",
)


def read_legend(file: TableFile) -> tuple[LegendEntry, ...]:
    """An entry that it calls unlabelled has the name ""."""
    for rows in _readings(file):
        if entries := _entries(rows, file.path):
            _refuse_two_names(entries, file.path)
            return entries
    raise DataError(
        f'{file.path} is not a legend. It needs a column "name", and a column "value" with numbers or '
        '"colour" with codes such as #ff0000.'
    )


def _readings(file: TableFile) -> Iterator[Sequence[Row]]:
    if file.path.lower().endswith(".json"):
        if isinstance(file.json, dict):
            yield sheet_of({"key": key, "is": value} for key, value in file.json.items()).rows[1:]
        elif isinstance(file.json, list):
            yield sheet_of(each for each in file.json if isinstance(each, dict)).rows
        return
    if not is_workbook(file):
        yield _listed(file)
    for sheet in read_spreadsheet(file):
        yield sheet.rows
        yield list(dropwhile(lambda row: len(row.filled) < 2, sheet.rows))  # below a title


def _listed(file: TableFile) -> list[Row]:
    """A list as annotation tools write it. Names alone, and CVAT's, count from 0."""
    lines = {n: line.strip() for n, line in enumerate(file.text.splitlines(), 1)}
    lines = {n: line for n, line in lines.items() if line[:1] not in "#" and line != "__ignore__"}
    form = next((form for form in LINES if all(re.fullmatch(form, line) for line in lines.values())), None)
    if form is None or len(lines) < 2:
        return []
    found = [match.groupdict("") for line in lines.values() if (match := re.fullmatch(form, line))]
    first = found[0]["name"].strip("_").casefold()
    if form == LINES[-1] and first != "background" and not NO_CLASS.fullmatch(first):
        raise DataError(
            f"{file.path} lists names, and does not say whether the first is the value 0 or 1. "
            'Put its value before each name, as in "1,rust".'
        )
    if form in (LINES[0], LINES[-1]):
        found = [each | {"value": str(at)} for at, each in enumerate(found)]
    rows = (
        Row(n, [each.get("value", ""), each.get("colour", ""), each["name"].strip("_ ")])
        for n, each in zip(lines, found, strict=True)
    )
    return [Row(0, ["value", "colour", "name"]), *rows]


def _entries(rows: Sequence[Row], path: str) -> tuple[LegendEntry, ...]:
    if len(rows) < 2:
        return ()
    has_header = all(_value(cell) is None and not _colour(cell) for cell in rows[0].cells)
    headings, rows = (list(map(column_key, rows[0].cells)), rows[1:]) if has_header else ([], rows)
    free = sorted({column for row in rows for column in row.filled})

    def take(heading: str | re.Pattern[str], read: Callable[[str], object] | None = None) -> int | None:
        """The column under such a heading or, failing that, the first that reads as one."""
        named = [at for at in free if at < len(headings) and re.fullmatch(heading, headings[at])]
        fitting = [at for at in free if read and all(read(row[at]) is not None for row in rows)]
        fitting = [at for at in fitting if headings[at : at + 1] != [""]]  # pandas numbers its rows there
        column = next(iter([at for at in named if at in fitting] or named or fitting), None)
        free[:] = [at for at in free if at != column]
        return column

    channels = [column for channel in CHANNELS if (column := take(channel)) is not None]
    numbers = [at for at in free if all(_value(row[at]) is not None for row in rows)]
    if not headings and len(numbers) >= 3:
        channels, free[:] = numbers[-3:], [at for at in free if at not in numbers[-3:]]
    colour, value = take(COLOURS, _colour), take(VALUES, _value)
    name = take(NAMES, lambda cell: cell if _value(cell) is None else None)
    if name is None or (colour is None and value is None and len(channels) < 3):
        return ()

    def entry(row: Row) -> LegendEntry:
        paint = " ".join(row[at] for at in channels) if colour is None else row[colour]
        is_blank = NO_CLASS.fullmatch(name_key(row[name])) or means_no_label(row[name])
        number = None if value is None else _value(row[value])
        text = re.sub(r"^'(?=[-+=@])", "", row[name])  # the mark that keeps it from being a formula
        found = LegendEntry("" if is_blank else text, number, _colour(paint, is_meant=True))
        if found.value is None and found.colour is None:
            raise DataError(
                f'Row {row.number} of {path} gives "{row[name]}" no value or colour that can be read. '
                "Write a whole number, or a code such as #ff0000."
            )
        return found

    return tuple(map(entry, rows))


def _value(cell: str) -> int | None:
    return int(match[1]) if (match := re.fullmatch(r"(-?\d{1,10})([.,]0+)?", cell)) else None


def _colour(cell: str, *, is_meant: bool = False) -> str | None:
    """Unless it `is_meant` as one, "red" and "facade" are names."""
    if re.fullmatch(r"(?i)(rgb)?[(\[]?\s*\d{1,3}([\s,;]+\d{1,3}){2}\s*[)\]]?", cell):
        cell = "rgb({},{},{})".format(*re.findall(r"\d+", cell))
    elif is_meant and re.fullmatch(r"(?i)(0x)?[\da-f]{6}|0", cell):
        cell = f"#{cell[-6:]:0>6}"  # A spreadsheet turns 000000 into 0.
    elif not (is_meant or cell.startswith("#")):
        return None
    with suppress(ValueError):
        return "#" + bytes(ImageColor.getrgb(cell)[:3]).hex()
    return None


def _refuse_two_names(entries: Sequence[LegendEntry], path: str) -> None:
    names: dict[int | str, str] = {}
    for entry in entries:
        code = entry.colour or "" if entry.value is None else entry.value
        if names.setdefault(code, entry.name) != entry.name:
            raise DataError(f'{path} calls {code} both "{names[code]}" and "{entry.name}". Keep one of them.')
