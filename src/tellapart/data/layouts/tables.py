"""Finds the table in a file: the right sheet or separator, the header below any title, and its photos."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain, takewhile
from pathlib import Path, PurePath

from tellapart.data.layouts.formats import sheets_in
from tellapart.data.layouts.listing import File, read_file
from tellapart.data.layouts.lookup import WHOLE_NUMBER, PhotoLookup
from tellapart.data.layouts.names import split_filed_in, split_mentioned, split_named, words_of
from tellapart.data.layouts.pictures import Pictures
from tellapart.data.layouts.sheets import Row, Sheet, TableFile
from tellapart.data.photos.formats import has_photo_suffix
from tellapart.data.samples import SplitName
from tellapart.data.transfer.archives import parts_of
from tellapart.errors import DataError, OptionError
from tellapart.wording import listed

Find = Callable[[str], list[File]]

TITLE_ROWS = 100
# A row of units may lie below the header.
_UNIT = re.compile(r"\W*|\(.*\)|\[.*\]|[a-zµ°]{1,2}")
# Usual column names, in ranks: a later rank counts only when no column has a name from an earlier one.
IMAGE_NAMES = (
    re.compile(r"(image|img|photo|picture|file)(file)?(name|path|id)?s?|path|fname"),
    re.compile(r"id|name|idcode"),
)
LABEL_NAMES = (
    re.compile(r"(class)?(label|class|category)(name)?s?|classes|classification"),
    re.compile(r"(label|class|category)id|target|species|diagnosis|dx|breed|type|tags?|choices?"),
)
# Names that mean a split in a table's name, though not in a folder's.
_TABLE_SPLITS: dict[str, SplitName] = {"trainval": "train", "dev": "val", "eval": "val", "holdout": "test"}


@dataclass(frozen=True, slots=True)
class TableOptions:
    """The user's choices, and whether the table was only found in a folder, perhaps beside `class_folders`.

    `classes` are the names given to --rename. Both sets hold keys. `grouped` says that --group was left out.
    `quantity` is what a model measures, and so names the likeliest column of numbers.
    """

    image: str | None = None
    label: str | None = None
    group: str | None = None
    group_table: Path | None = None
    numbers: bool = False
    several: bool = False
    quantity: str | None = None
    encoding: str | None = None
    classes: Set[str] = frozenset()
    grouped: bool = True
    is_found: bool = False
    class_folders: Set[str] = frozenset()

    @property
    def is_beside_classes(self) -> bool:
        return bool(self.class_folders)


@dataclass(frozen=True)
class Table:
    """Without a header row, the columns are named "1", "2" and so on. `find` gives a cell's photos."""

    file: File
    sheet: Sheet
    names: list[str]
    rows: list[Row]
    lookup: PhotoLookup
    find: Find
    notes: list[str] = field(default_factory=list)

    @property
    def path(self) -> str:
        return self.file.path

    @property
    def has_header(self) -> bool:
        return self.names != [str(column + 1) for column in range(len(self.names))]

    @property
    def columns(self) -> list[int]:
        return [column for column in range(len(self.names)) if any(row[column] for row in self.rows)]

    def values(self, column: int) -> list[str]:
        return [row[column] for row in self.rows if row[column]]

    def named(self, ranks: Iterable[re.Pattern[str]], columns: Iterable[int]) -> list[int]:
        """Those of `columns` whose names are in the first rank that has any."""
        keys = {column: column_key(self.names[column]) for column in columns}
        return next(filter(None, ([c for c in keys if names.fullmatch(keys[c])] for names in ranks)), [])

    def has(self, name: str) -> bool:
        """Whether there is such a column, or one for each of several names with commas between."""
        keys = set(map(column_key, self.names))
        return column_key(name) in keys or keys.issuperset(map(column_key, name.split(",")))

    def given(self, name: str, option: str) -> int:
        exact = [column for column, found in enumerate(self.names) if found == name]
        alike = [column for column, found in enumerate(self.names) if column_key(found) == column_key(name)]
        matches = exact or alike
        if not matches:
            names = listed(filter(None, self.names), most=20)
            raise OptionError(f'{option} names "{name}", but the columns of {self.path} are {names}.')
        if len(matches) > 1:
            raise DataError(f'{self.path} has {len(matches)} columns named "{name}". Give each its own name.')
        return matches[0]


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()) or name


class TableOpener:
    """Opens the tables among some pictures. With `is_on_disk`, a path in one may lead to any photo there."""

    def __init__(self, pictures: Pictures, options: TableOptions, *, is_on_disk: bool) -> None:
        self._pictures, self._options, self._is_on_disk = pictures, options, is_on_disk
        self._lookup = cache(self._new_lookup)
        self._below: dict[tuple[str, ...], tuple[list[File], list[File]]] = defaultdict(lambda: ([], []))
        self._reached: dict[str, File] = {}

    def open(self, file: File, content: bytes) -> Table | None:
        """Its photos are those below its own folder or, if it names none there, below the next one up.

        Where there are none, it is the table that its header suggests.
        """
        source = TableFile(file.path, content, self._options.encoding)
        sheets, tables = sheets_in(source), []
        for depth in reversed(range(len(file.parts))):
            lookup = self._lookup(file.parts[:depth])
            find = cache(partial(self._find, lookup, os.path.dirname(file.path)))  # noqa: PTH120
            tables = _tables_in(file, sheets, lookup, find, self._options)
            if tables and names_photos(tables[0]):
                break
        if len(tables) > 1 and tables[0].sheet.title:
            raise DataError(
                f"{file.path} names photos on the sheets {listed(str(t.sheet.title) for t in tables)}. "
                "Put all rows on one sheet, or hide the others."
            )
        return replace(tables[0], notes=source.notes) if tables else None

    def _new_lookup(self, folder: tuple[str, ...]) -> PhotoLookup:
        if not self._below:
            for kind, files in enumerate((self._pictures.photos, self._pictures.masks)):
                for file in files:
                    for depth in range(len(file.parts)):
                        self._below[file.parts[:depth]][kind].append(file)
        photos, masks = self._below[folder]
        return PhotoLookup(photos, len(folder), masks)

    def _find(self, lookup: PhotoLookup, folder: str, cell: str) -> list[File]:
        """A path that leads out of the table's folder is followed, if a photo is there."""
        path = os.path.expanduser(cell.replace("\\", "/").removeprefix("file://"))
        # A network path would make this machine contact whichever host the table names.
        if (".." in parts_of(path) or PurePath(path).is_absolute()) and not path.startswith("//"):
            shown = os.path.normpath(PurePath(folder, path))
            place = os.path.abspath(shown)  # noqa: PTH100 - a Path would keep the ".."
            if known := self._pictures.by_path.get(place) or self._reached.get(place):
                return [known]
            if self._is_on_disk and has_photo_suffix(place) and os.path.isfile(place):
                # The folders that it shares with the table say nothing about its split.
                shared = shared_depth([Path(place).parts, Path(folder).absolute().parts])
                parts = ("..",) * lookup.depth + Path(place).parts[shared:]
                file = File(shown, parts, partial(read_file, Path(place)))
                return [self._reached.setdefault(place, file)]
        return lookup.find(cell)


def _tables_in(
    file: File, sheets: list[Sheet], lookup: PhotoLookup, find: Find, options: TableOptions
) -> list[Table]:
    """The ways to read the file as a table, the one that names most photos first."""

    def headed(header_of: Callable[[Sheet], int | None]) -> list[Table]:
        headers = [(sheet, 0 if sheet.starts_with_header else header_of(sheet)) for sheet in sheets]
        return [Table(file, s, *_names_and_rows(s, at), lookup, find) for s, at in headers if at is not None]

    by_names = headed(lambda sheet: _header_by_names(sheet, options))
    tables = list(filter(names_photos, by_names)) or headed(lambda sheet: _header_by_photos(sheet, find))
    if not tables:
        return [table for table in by_names or headed(_header_by_suffix) if table.rows][:1]
    return sorted(tables, key=photos_named, reverse=True) if len(tables) > 1 else tables


def names_photos(table: Table) -> bool:
    return any(table.find(cell) for row in table.rows for cell in row.cells)


def _header_by_names(sheet: Sheet, options: TableOptions) -> int | None:
    def has(row: Row, given: str | None, usual: tuple[re.Pattern[str], ...]) -> bool:
        keys = [column_key(cell) for cell in row.cells]
        return column_key(given) in keys if given else any(n.fullmatch(key) for n in usual for key in keys)

    for index, row in enumerate(sheet.rows[:TITLE_ROWS]):
        if any(map(has_photo_suffix, row.cells)):
            break
        if has(row, options.image, IMAGE_NAMES) and has(row, options.label, LABEL_NAMES):
            return index
    return None


def _header_by_suffix(sheet: Sheet) -> int | None:
    """For a table whose photos are not there, so that the refusal can name one."""
    return _header_by_photos(sheet, has_photo_suffix)


def _header_by_photos(sheet: Sheet, find: Callable[[str], object]) -> int | None:
    """The row above the first that names a photo, or -1 where there is no header."""
    wide = [(index, row) for index, row in enumerate(sheet.rows) if len(row.filled) > 1]
    for position, (_, row) in enumerate(wide):
        if hits := [column for column in row.filled if find(row[column])]:
            # Rows whose photos are missing may lie between the header and the first photo that is found.
            above = [(i, r) for i, r in wide[:position][::-1] if not _looks_alike(r[hits[0]], row[hits[0]])]
            named = (i for i, r in above if any(n.fullmatch(column_key(r[hits[0]])) for n in IMAGE_NAMES))
            return next(chain(named, (i for i, r in above if not all(map(_UNIT.fullmatch, r.cells)))), -1)
    return None


def _looks_alike(cell: str, photo_name: str) -> bool:
    return has_photo_suffix(cell) or (not has_photo_suffix(photo_name) and bool(re.search(r"\d", cell)))


def _names_and_rows(sheet: Sheet, header: int) -> tuple[list[str], list[Row]]:
    rows = sheet.rows[header + 1 :]
    if header >= 0:
        names = sheet.rows[header].cells
        return names, [row for row in rows if row.cells != names]
    width = min(len(row.cells) for row in rows if len(row.filled) > 1)
    return [str(column + 1) for column in range(width)], rows


def shared_depth(paths: Sequence[Sequence[str]]) -> int:
    """How many folders all of `paths` start with."""
    return len(list(takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))))


def photos_named(table: Table, *, is_strict: bool = False) -> int:
    """How many rows name a photo. Numbers match by chance, so they count only in the column of ids.

    That is the first one, unless another has a name such as "id". With `is_strict` it must have such a name.
    """
    ids = table.named(IMAGE_NAMES, table.columns) or ([] if is_strict else [0])
    counts = (
        sum(
            bool(table.find(c)) and (column in ids or not WHOLE_NUMBER.fullmatch(c))
            for c in table.values(column)
        )
        for column in table.columns
    )
    return max(counts, default=0)


def split_of_table(table: Table) -> SplitName | None:
    """`valid.csv` is about the val split, and so is `valid/_classes.csv`, unless splits lie below it."""
    *folders, name = table.file.parts
    by_name = [split_mentioned(PurePath(name).stem), *map(_TABLE_SPLITS.get, words_of(name))]
    is_above_splits = len(set(map(split_filed_in, table.lookup.folders)) - {None}) > 1
    # `valid/labels/1.csv` is about the val split, while `test/pets/1.csv` only lies in a folder called test.
    depth = 2 if folders and words_of(folders[-1])[-1:] in (["labels"], ["annotations"]) else 1
    by_folder = [] if is_above_splits and table.lookup.depth == len(folders) else folders[::-1][:depth]
    return next(filter(None, [*by_name, *map(split_filed_in, by_folder)]), None)


def family_of(table: File) -> tuple[tuple[str, ...], ...]:
    """The same for tables whose paths differ only in the split that they name."""
    return tuple(
        tuple(word for word in words_of(part) if not split_named(word) and word not in _TABLE_SPLITS)
        for part in table.parts
    )
