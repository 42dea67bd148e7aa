"""Photos labelled by the rows of a table, or of several tables that together describe a set."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import PurePath
from typing import NamedTuple

from tellapart.data.layouts.columns import Columns, NoLabelsError, choose_columns, labels_of
from tellapart.data.layouts.label_sets import joined_cell
from tellapart.data.layouts.labels import Draft
from tellapart.data.layouts.listing import File
from tellapart.data.layouts.names import SPLITS, name_key, split_filed_in, split_flagged, split_named
from tellapart.data.layouts.quantities import is_number
from tellapart.data.layouts.sheets import Row
from tellapart.data.layouts.tables import LABEL_NAMES, Table, TableOptions, family_of, split_of_table
from tellapart.data.samples import Photo, SplitName
from tellapart.data.transfer.archives import parts_of
from tellapart.errors import DataError
from tellapart.records.skipped import Skipped
from tellapart.wording import amount, listed, series


@dataclass(frozen=True)
class Matched:
    """A table's rows with their photos. `missing` are the rows that have none."""

    table: Table
    columns: Columns
    rows: list[tuple[File, Row]]
    missing: list[Row]


def match_rows(table: Table, columns: Columns) -> Matched:
    own_split = split_of_table(table)
    candidates = cache(partial(_candidates, table, _foreign_splits(table, columns)))
    others = [column for column in table.columns if column not in (columns.image, *columns.labels)]
    matched = Matched(table, columns, [], [])
    for row in table.rows:
        split = own_split if columns.split is None else _split_in(table, row, columns.split)
        found, by_folder = candidates(row[columns.image], split)
        # Where several photos have the name, another cell may name the folder, or one lies beside the table.
        for clue in (*filter(None, map(row.__getitem__, (*others, *columns.labels))), ""):
            if len(found) > 1:
                found = found & by_folder.get(name_key(clue), set()) or found
        if len(found) > 1:
            raise DataError(
                f'"{row[columns.image]}" in row {row.number} of {table.path} could be any of '
                f"{listed(sorted('/'.join(file.parts) for file in found))}. "
                "Write the photo's folder and full name."
            )
        if found:
            matched.rows.append((next(iter(found)), row))
        else:
            matched.missing.append(row)
    return matched


def _candidates(
    table: Table, foreign: set[SplitName], cell: str, split: SplitName | None
) -> tuple[set[File], dict[str, set[File]]]:
    """Also by the names of their folders, so that a row costs the same however many share its name."""
    found = table.find(cell)
    if len(parts_of(cell)) == 1:
        found = [file for file in found if _folder_split(table, file) not in foreign - {split}]
    by_folder: dict[str, set[File]] = defaultdict(set)
    if len(found) > 1:
        found = [file for file in found if split and _folder_split(table, file) == split] or found
        for file in found:
            for folder in file.parts[table.lookup.depth : -1] or [""]:
                by_folder[name_key(folder)].add(file)
    return set(found), by_folder


def _foreign_splits(table: Table, columns: Columns) -> set[SplitName]:
    """Split folders that a bare name does not reach into: `test/4.jpg` is not the 4 of `train.csv`."""
    present = set(filter(None, map(split_filed_in, table.lookup.folders)))
    if columns.split is None:
        return present - {own} if (own := split_of_table(table)) in present else set()
    # A split column may divide the photos anew, unless the folders number theirs alike.
    names_repeat = any(len(table.find(cell)) > 1 for cell in table.values(columns.image))
    return {"test"} if names_repeat and len(present) > 1 else set()


def _folder_split(
    table: Table, file: File, label: str = "", split_of: Callable[[str], SplitName | None] = split_filed_in
) -> SplitName | None:
    folders = (name for name in file.parts[table.lookup.depth : -1] if split_of(name))
    return next((split_of(name) for name in folders if name_key(name) != name_key(label)), None)


def _split_in(table: Table, row: Row, column: int) -> SplitName | None:
    return split_named(row[column]) or split_flagged(table.names[column], row[column])


class Entry(NamedTuple):
    """What a row says of its photo. An empty split cell leaves it out, as it may be meant for testing."""

    label: str
    split: SplitName | None
    lacks_split: bool
    table: Table
    row: Row


@dataclass
class Reading:
    """The labels that some tables give. `column` is the name of the first one's label column."""

    tables: list[Matched]
    entries: dict[File, Entry]
    column: str
    is_sure: bool
    unseen_labels: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    @property
    def labels(self) -> dict[File, str]:
        return {file: entry.label for file, entry in self.entries.items() if entry.label}

    @property
    def paths(self) -> str:
        return series([matched.table.path for matched in self.tables[:3]])

    def add(self, other: "Reading") -> None:
        """A photo in two splits stays in the later one, so that nothing scored was learned from."""
        self.tables += other.tables
        self.unseen_labels += other.unseen_labels
        self.notes += other.notes
        for file, entry in other.entries.items():
            known = self.entries.setdefault(file, entry)
            splits = [split for split in (known.split, entry.split) if split]
            kept = known if known.label else entry
            self.entries[file] = kept._replace(split=max(splits, key=SPLITS.index, default=None))


def read_table(table: Table, options: TableOptions) -> Reading:
    columns = choose_columns(table, options)
    labels, matched = labels_of(table, columns, options), match_rows(table, columns)
    column = ",".join(table.names[column] for column in columns.labels)
    reading = Reading([matched], {}, column, columns.is_sure, notes=list(table.notes))
    reading.unseen_labels.update(labels[row.number] for row in matched.missing if row[columns.image])
    merged = 0
    for file, row in matched.rows:
        cell = "" if columns.split is None else row[columns.split]
        split = None if columns.split is None else _split_in(table, row, columns.split)
        if cell and labels[row.number] and not split:
            raise DataError(
                f'Row {row.number} of {table.path} has "{cell}" in the column '
                f'"{table.names[columns.split or 0]}". Write train, val or test there.'
            )
        entry = Entry(labels[row.number], split, columns.split is not None and not cell, table, row)
        earlier = reading.entries.setdefault(file, entry)
        if options.several and earlier.label and entry.label and earlier.label != entry.label:
            earlier, merged = earlier._replace(label=joined_cell([earlier.label, entry.label])), merged + 1
        else:
            _refuse_contradiction(file, "label", (earlier.label, entry.label), earlier, entry)
        _refuse_contradiction(file, "split", (earlier.split, entry.split), earlier, entry)
        reading.entries[file] = earlier if earlier.label else entry
    if repeats := len(matched.rows) - len(reading.entries) - merged:
        reading.notes.append(f"Ignored {amount(repeats, 'row')} for a photo that already has one.")
    return reading


def _refuse_contradiction(
    file: File, role: str, values: tuple[str | None, str | None], first: Entry, second: Entry
) -> None:
    one, other = values
    if one and other and one != other and name_key(one) != name_key(other):
        rows = f"Rows {first.row.number} and {second.row.number} of {first.table.path}"
        if first.table is not second.table:
            rows = " and ".join(f"{entry.table.path}, row {entry.row.number}," for entry in (first, second))
        are_measured = all(is_number(value) and not value.isdecimal() for value in (one, other))
        may_be_several = role == "label" and first.table is second.table and not are_measured
        raise DataError(
            f'{rows} give {"/".join(file.parts)} several {role}s, "{one}" and "{other}", '
            "and a photo can have only one. Keep one of the rows"
            + (", or use train --several." if may_be_several else ".")
        )


def read_family(tables: Sequence[Table], options: TableOptions) -> Reading:
    """A table for each split. The training table says which column has the labels; another may have none."""
    first, *others = sorted(tables, key=lambda table: SPLITS.index(split_of_table(table) or "train"))
    readings = [read_table(first, options)]
    column, is_one_hot = readings[0].column, len(readings[0].tables[0].columns.labels) > 1
    for table in others:
        if not is_one_hot and table.has(column):
            readings.append(read_table(table, replace(options, label=column)))
        elif is_one_hot or table.named(LABEL_NAMES, table.columns):
            with suppress(NoLabelsError):
                readings.append(read_table(table, replace(options, label=None)))
    readings[1:] = [reading for reading in readings[1:] if reading.is_sure and not _is_filler(reading)]
    if len(readings) > 1 or options.is_found:
        for reading in readings:
            split = split_of_table(reading.tables[0].table)
            reading.entries = {f: e._replace(split=e.split or split) for f, e in reading.entries.items()}
    family, *rest = readings
    twice = 0
    for reading in rest:
        for file in family.entries.keys() & reading.entries.keys():
            known, entry = family.entries[file], reading.entries[file]
            _refuse_contradiction(file, "label", (known.label, entry.label), known, entry)
            twice += known.split != entry.split
        family.add(reading)
    if twice:
        family.notes.append(f"Kept {amount(twice, 'photo')} that two splits list out of the earlier one.")
    return family


def _is_filler(reading: Reading) -> bool:
    """A competition's test table may have a label column that is empty, or all 0."""
    labels = list(reading.labels.values())
    return not labels or (len(labels) > 5 and set(labels) == {"0"})


def best_reading(tables: Iterable[Table], options: TableOptions) -> Reading | None:
    """What a folder's tables say together. Where they disagree, the better wins, and a tie is refused."""
    families = defaultdict(list)
    for table in tables:
        families[family_of(table.file)].append(table)
    readings, doubts, lacking = [], list[DataError](), []
    for family in families.values():
        try:
            readings.append(read_family(family, options))
        except NoLabelsError as error:
            lacking.append(error)
        except DataError as error:
            if any(table.named(LABEL_NAMES, table.columns) for table in family):
                raise
            doubts.append(error)
    # Without class folders, numbers have to come from a table.
    doubts += lacking * (options.numbers and not options.is_beside_classes and not readings)
    if doubts and not any(reading.is_sure for reading in readings):
        raise doubts[0]
    if not (ranked := sorted((reading for reading in readings if reading.labels), key=_merit, reverse=True)):
        return None
    best, *others = ranked
    for other in others:
        if _belongs_with(best, other):
            best.add(other)
    return best


def _merit(reading: Reading) -> tuple[bool, int, bool]:
    """A usual name for the label column, then more photos, then words rather than numbers."""
    labels = reading.labels
    return reading.is_sure, len(labels), not all(map(is_number, labels.values()))


def _belongs_with(best: Reading, other: Reading) -> bool:
    ours, theirs = best.entries, other.labels
    shared = [file for file in theirs if file in ours and ours[file].label]
    pairs = {(name_key(ours[file].label), name_key(theirs[file])) for file in shared}
    is_rival = other.is_sure == best.is_sure and 2 * len(theirs) > len(ours)
    if not shared:
        _refuse_versions(best, other)
        if len({entry.split for entry in ours.values()}) > 1 and not any(
            e.split for e in other.entries.values()
        ):
            return False  # The set is divided already, and these photos are in none of its splits.
        return other.is_sure == best.is_sure and (other.is_sure or other.column == best.column)
    if all(one == two for one, two in pairs):
        splits = {(ours[file].split, other.entries[file].split) for file in shared}
        if is_rival and any(one and two and one != two for one, two in splits):
            raise DataError(
                f"{best.paths} and {other.paths} split the same photos differently. {_one_of(best)}"
            )
        return True
    if is_rival and not are_one_to_one(pairs):
        raise DataError(f"{best.paths} and {other.paths} label the same photos differently. {_one_of(best)}")
    return False


def _refuse_versions(best: Reading, other: Reading) -> None:
    ours, theirs = (
        {(PurePath(f.parts[-1]).stem, label) for f, label in r.labels.items()} for r in (best, other)
    )
    if len(theirs) >= 6 and len({label for _, label in theirs}) > 1 and ours == theirs:
        raise DataError(f"{best.paths} and {other.paths} look like two versions of one set. {_one_of(best)}")


def _one_of(reading: Reading) -> str:
    is_packed = not os.path.isfile(reading.tables[0].table.path)
    return "Unpack the archive, and give one of them." if is_packed else "Give one of them as the data."


def are_one_to_one(pairs: set[tuple[str, str]]) -> bool:
    """Whether two ways of labelling differ only in the names of the classes."""
    return len(pairs) == len({one for one, _ in pairs}) == len({two for _, two in pairs})


def draft_of(reading: Reading, photos: list[File]) -> Draft:
    """The order of `photos` is kept, whatever the rows' is."""
    entries, first = reading.entries, reading.tables[0]
    labelled = {file: entry for file, entry in entries.items() if entry.label}
    if not labelled:
        raise _nothing_found(first, len(photos))
    draft = Draft(typed_labels=True, column=reading.column, source=first.table.path)
    draft.has_decimal_point = all(m.table.sheet.separator in (",", None) for m in reading.tables)
    draft.notes += [*_understood(reading), *dict.fromkeys(reading.notes)]
    splits = _splits({file: entry for file, entry in labelled.items() if not entry.lacks_split}, draft.notes)
    if not splits:
        raise DataError(f"No labelled photo in {first.table.path} has a split. Write train, val or test.")

    for file in dict.fromkeys([*photos, *entries]):
        if not (entry := entries.get(file)):
            draft.skipped.append(Skipped(file.path, "no row in the table"))
        elif file in splits:
            draft.photos.append(Photo(file.path, entry.label, splits[file], None, file.read))
        else:
            lack = "split" if entry.label else "label"
            draft.skipped.append(Skipped(file.path, f"no {lack} in row {entry.row.number} of the table"))
    missing = [Skipped(*reason) for matched in reading.tables for reason in _missing_rows(matched)]
    draft.skipped += missing
    found = {name_key(entry.label) for entry in labelled.values()}
    draft.lost = {
        label: f"{amount(count, 'row')} and no photo that can be read. Check its files' names and formats."
        for label, count in reading.unseen_labels.items()
        if label and count > 1 and name_key(label) not in found
    }
    gaps = [
        (len(missing), "row", "without a photo"),
        (sum(file not in entries for file in photos), "photo", "without a row"),
        (len(entries) - len(labelled), "photo", "without a label"),
        (len(labelled) - len(splits), "photo", "without a split"),
    ]
    if lacks := [f"{amount(count, noun)} {lack}" for count, noun, lack in gaps if count]:
        draft.notes.append(f"Found {', '.join(lacks)}.")
    return draft


def _missing_rows(matched: Matched) -> Iterator[tuple[str, str]]:
    for row in matched.missing:
        cell = row[matched.columns.image]
        reason = f'no photo "{cell}" beside or below the table' if cell else "the row names no photo"
        yield f"{matched.table.path}, row {row.number}", reason


def _splits(entries: dict[File, Entry], notes: list[str]) -> dict[File, SplitName]:
    """Where no table says, the photos' folders do."""
    open_ones = [(file, entry) for file, entry in entries.items() if not entry.split]
    by_folder = {file: _folder_split(e.table, file, e.label) for file, e in open_ones}
    if len(set(by_folder.values())) == 1:  # A lone `test_images` is only where the photos are kept.
        by_folder = {file: _folder_split(e.table, file, e.label, split_named) for file, e in open_ones}
    if set(by_folder.values()) - {"train", None}:
        notes.append("The table has no split column, so the photos' split folders are used.")
    return {file: entry.split or by_folder[file] or "train" for file, entry in entries.items()}


def _understood(reading: Reading) -> Iterator[str]:
    table, (image, split, labels, _) = reading.tables[0].table, reading.tables[0].columns
    if len(reading.tables) > 1:
        yield f"Read the tables {listed('/'.join(matched.table.file.parts) for matched in reading.tables)}."
    roles = {"photos": [image], "labels": labels, "splits": [] if split is None else [split]}
    uses = [f"{listed(table.names[c] for c in roles[role])} for {role}" for role in roles if roles[role]]
    where = f' on the sheet "{table.sheet.title}"' if table.sheet.title else ""
    yield f"Columns{where}: {', '.join(uses)}."


def _nothing_found(matched: Matched, photo_count: int) -> DataError:
    table, image = matched.table, matched.columns.image
    if matched.rows or not (names := table.values(image)):
        return DataError(f"No row of {table.path} gives both a photo and a label. Fill in both columns.")
    return DataError(
        f'None of the names in the column "{table.names[image]}" of {table.path}, such as "{names[0]}", is '
        f"among the {amount(photo_count, 'photo')} near it. Move the table into the folder that holds the "
        "photos, or choose another column with --image-column."
    )
