"""The photos in a list of URLs, one to a line, or in a table with a column of them."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

import httpx

from tellapart.collecting.candidates import Candidate, Candidates, Credit, FolderNames, interleaved
from tellapart.data.layouts.names import name_key, split_named, tidy
from tellapart.data.layouts.sheets import FORMULA_ERROR, UNCOMPUTED, Row, Sheet, TableFile, read_spreadsheet
from tellapart.data.layouts.tables import LABEL_NAMES, column_key
from tellapart.data.photos.formats import has_photo_suffix
from tellapart.data.transfer.urls import FetchError, is_url, web_url, without_password, without_secrets
from tellapart.errors import DataError, OptionError
from tellapart.records.skipped import Skipped
from tellapart.wording import listed, quoted

NO_COLUMN = "none"
PHOTO_URL = re.compile(r"(image|img|photo|picture|file|download)(url|link|src)?|url|src")
AUTHOR = re.compile(r"author|artist|credit|photographer|creator|attribution")
LICENCE, LICENCE_URL = re.compile(r"licen[cs]e"), re.compile(r"licen[cs]e(url|link)")
PAGE = re.compile(r"(source|landing)?page(url)?|source(url)?")
SPLIT = re.compile(r"split|set|subset")
NO_LABEL = re.compile(
    r"(note|remark|comment)s?|date|time|(image|photo)?id|index|title|caption|description|"
    r"file(name)?|width|height|unnamed0|#|"
)


@dataclass(frozen=True, slots=True)
class UrlTable:
    """`names` is empty without a header."""

    path: str
    names: list[str]
    rows: list[Row]

    @property
    def columns(self) -> list[int]:
        return sorted({column for row in self.rows for column in row.filled})

    def named(self, pattern: re.Pattern[str]) -> int | None:
        return next((n for n, name in enumerate(self.names) if pattern.fullmatch(column_key(name))), None)

    def url_column(self, chosen: str | None) -> int:
        if chosen:
            return self._given(chosen, "--image-column")
        found = self._url_columns()
        likeliest = [column for column in found if column == self.named(PHOTO_URL)] or [
            column for column in found if any(_names_a_photo(row[column]) for row in self.rows)
        ]
        if len(found := likeliest or found) > 1:
            raise DataError(f"{self.path} has URLs in {self._listed(found)}. Choose with --image-column.")
        return found[0]

    def label_column(self, chosen: str | None) -> int | None:
        if chosen:
            return None if chosen.lower() == NO_COLUMN else self._given(chosen, "--label-column")
        if named := [column for column in map(self.named, LABEL_NAMES) if column is not None]:
            return named[0]
        known = {*self._url_columns(), *map(self.named, (AUTHOR, LICENCE, PAGE, SPLIT))}
        others = [
            c for c in self.columns if c not in known and not NO_LABEL.fullmatch(column_key(self._name(c)))
        ]
        is_unique = len(self.rows) > 2 and all(
            len({row[c] for row in self.rows}) == len(self.rows) for c in others
        )
        if len(others) > 1 or (others and is_unique):
            raise DataError(
                f"It is unclear whether {self.path} has classes in {self._listed(others)}. Name their column "
                f"with --label-column, or put all photos in one folder with --label-column {NO_COLUMN}."
            )
        return others[0] if others else None

    def _url_columns(self) -> list[int]:
        return [column for column in self.columns if any(is_url(row[column]) for row in self.rows)]

    def _name(self, column: int) -> str:
        return self.names[column] if column < len(self.names) else str(column + 1)

    def _listed(self, columns: list[int]) -> str:
        return f"the column{'s' * (len(columns) > 1)} {listed(map(self._name, columns))}"

    def _given(self, name: str, option: str) -> int:
        for column in self.columns:
            if column_key(self._name(column)) == column_key(name):
                return column
        raise OptionError(
            f"{option} {quoted(name)} is not in {self.path}, which has {self._listed(self.columns)}."
        )


def read_table(file: TableFile) -> UrlTable:
    path, sheets = file.path, read_spreadsheet(file)
    tables = [table for sheet in sheets if (table := _as_table(path, sheet))]
    if len(tables) > 1 and sheets[0].title:
        raise DataError(f"{path} has URLs on several sheets. Put all rows on one, or hide the others.")
    if tables:
        return max(tables, key=lambda table: len(table.names))
    if not any(sheet.title for sheet in sheets):
        lines = enumerate(file.text.splitlines(), start=1)
        rows = [Row(number, [tidy(line).strip('"')]) for number, line in lines if tidy(line)]
        if body := _from_first_url(rows):
            return UrlTable(path, [], body)
    raise DataError(
        f"{path} holds no URLs. Each needs a line or a cell of its own, and starts with https://."
    )


def _as_table(path: str, sheet: Sheet) -> UrlTable | None:
    if not (body := _from_first_url(sheet.rows)):
        return None
    above = [row for row in sheet.rows if row.number < body[0].number and not row[0].startswith("# ")]
    header = next((row for row in above if any(PHOTO_URL.fullmatch(column_key(c)) for c in row.cells)), None)
    header = header or (above[-1] if above else None)
    has_columns = header is not None and len(header.cells) > 1
    # In a plain list, a comma is a part of its URL: .../w_800,h_600/1.jpg
    if not (sheet.title or has_columns or all(_is_split_cleanly(row, sheet) for row in body)):
        return None
    if sheet.unclosed_quote:
        raise DataError(f"{path} has a quote that is never closed, in row {sheet.rows[-1].number}.")
    if header:
        body = [row for row in sheet.rows if row.number > header.number and not _is_comment(row)]
    return UrlTable(path, header.cells if header else [], body)


def _is_split_cleanly(row: Row, sheet: Sheet) -> bool:
    if len(row.cells) < 2:
        return False
    if sheet.separator == "\t" or any(is_url(cell) and _names_a_photo(cell) for cell in row.cells):
        return True
    return not any(
        re.search(r"[/=]", cell) or has_photo_suffix(cell) for cell in row.cells if not is_url(cell)
    )


def _from_first_url(rows: list[Row]) -> list[Row]:
    rows = [row for row in rows if not _is_comment(row)]
    return next((rows[at:] for at, row in enumerate(rows) if any(map(is_url, row.cells))), [])


def _is_comment(row: Row) -> bool:
    return row[0].startswith("#") and not any(map(is_url, row.cells[1:]))


def _names_a_photo(cell: str) -> bool:
    return has_photo_suffix(cell.partition("?")[0])


class ListReader:
    """Each URL in the user's own file is theirs. Of a list on the web, only its address, `home`, is."""

    def __init__(
        self, table: UrlTable, image_column: str | None, label_column: str | None, home: httpx.URL | None
    ) -> None:
        self._table, self._home = table, home
        self._url, self._label = table.url_column(image_column), table.label_column(label_column)
        self._credit = [table.named(name) for name in (AUTHOR, LICENCE, LICENCE_URL)]
        self._page, self._split = table.named(PAGE), table.named(SPLIT)
        if not all(split_named(_cell(row, self._split)) for row in table.rows):
            self._split = None
        self._folder_names = FolderNames()
        self._spellings: dict[str, str] = {}

    def candidates(self) -> Candidates:
        found = [self._candidate(row) for row in self._table.rows]
        labels: dict[str, set[str]] = defaultdict(set)
        for candidate in found:
            if isinstance(candidate, Candidate) and self._label is not None:
                labels[candidate.address].add(candidate.folders[-1])
        for candidate in interleaved(found):
            if isinstance(candidate, Candidate) and len(several := labels[candidate.address]) > 1:
                yield Skipped(
                    without_secrets(candidate.address), f"it has the labels {listed(sorted(several))}"
                )
            else:
                yield candidate

    def _candidate(self, row: Row) -> Candidate | Skipped:
        cell, label = row[self._url], _cell(row, self._label)
        shown = without_secrets(cell) if is_url(cell) else f"row {row.number}"
        if len(self._table.names) > 1 and row.filled[-1] >= len(self._table.names):
            return Skipped(shown, f"row {row.number} has more cells than the header; put the URL in quotes")
        if self._label is not None and (label in ("", UNCOMPUTED) or FORMULA_ERROR.fullmatch(label)):
            return Skipped(shown, f"row {row.number} has no label")
        try:
            url = web_url(cell)
        except FetchError as error:
            return Skipped(shown, error.reason)
        folders: list[str | None] = [split_named(_cell(row, self._split))]
        if label:  # Sand and sand are one class, as they are for `train`.
            key = name_key(label) if len(label) > 2 else label
            folders.append(self._folder_names(self._spellings.setdefault(key, label)))
        credit = Credit(*(_cell(row, column) for column in self._credit))
        candidate = Candidate(url, self._home or url, without_password(_cell(row, self._page)), credit=credit)
        return replace(candidate, folders=tuple(filter(None, folders)))


def _cell(row: Row, column: int | None) -> str:
    return "" if column is None else row[column]
