"""Weighs the ways to read a folder or an archive: by its tables, its folder names or its file names.

The reading with the best evidence wins, and a tie is refused with both named.
"""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath

from tellapart.data.layouts.columns import SPECIMEN_LIKE, locating_columns
from tellapart.data.layouts.file_names import read_file_names
from tellapart.data.layouts.folders import read_class_folders
from tellapart.data.layouts.formats import UNREAD, is_table_name
from tellapart.data.layouts.labels import Draft
from tellapart.data.layouts.listing import File
from tellapart.data.layouts.names import (
    DIGITS,
    are_storage,
    is_generic,
    is_photo_store,
    name_key,
    stem_of,
    words_of,
)
from tellapart.data.layouts.pictures import Pictures, unread_format
from tellapart.data.layouts.quantities import is_number
from tellapart.data.layouts.rows import Matched, Reading, are_one_to_one, best_reading, draft_of, match_rows
from tellapart.data.layouts.sheets import MAX_TABLE_BYTES
from tellapart.data.layouts.tables import (
    IMAGE_NAMES,
    LABEL_NAMES,
    Table,
    TableOpener,
    TableOptions,
    column_key,
    photos_named,
)
from tellapart.errors import DataError, OptionError, PhotoError
from tellapart.records.composition import SHARE_COLUMNS
from tellapart.wording import amount, listed

SORT_THEM = "`tellapart sort` makes such folders, from the names of the classes or from looks alone."
NO_TABLE = "none"
GO_BY = f"To go by the {{}} names, add --label-column {NO_TABLE}."
USE_FOLDERS = GO_BY.format("folder")
MOST_TABLES = 10_000
# A table so much larger than its photos could need is about something else.
BYTES_A_PHOTO, BYTES_ANYWAY = 20_000, 5_000_000
_GUESSES = re.compile(r"submission|predictions?", re.IGNORECASE)
# What `--csv` writes, for any task: answers, scored photos, or shares.
_OWN_HEADER = re.compile(
    rf"path,(.*,verdict,(\w+,)?error|true,predicted,|error,pixels_right,)|{','.join(SHARE_COLUMNS[:4])}"
)
_ABOUT_LABELS = re.compile("label|annotation|metadata|train", re.IGNORECASE)
_ABOUT_OTHER_FACTS = re.compile("groups?|specimens?|k?folds?|exif|credits|attributions?|licen[cs]es?")
# Folders with such names may be classes, but any table is better evidence.
_BATCHES = re.compile(r"(batch|folder|dir|volume|vol|patient|subject|case|session)[\W_]*\d+|0\d+")
# Usual names for a label that are as usual for any other fact about a photo.
_VAGUE_COLUMNS = re.compile(r"type|tags?")


class PileError(DataError):
    """There are photos, and nothing labels them."""

    def __init__(self, message: str, pictures: Pictures | None = None) -> None:
        super().__init__(message)
        self.pictures = pictures


def read_best(pictures: Pictures, options: TableOptions, *, is_on_disk: bool) -> tuple[Draft, list[Matched]]:
    """The labelled photos, and the tables that say anything about them."""
    refusal = None
    try:
        folders = read_class_folders(pictures, options.classes, grouped=options.grouped)
    except DataError as error:
        folders, refusal = Draft(), error
    names = {photo.label for photo in folders.photos}
    is_declared = not options.classes.isdisjoint(map(name_key, names))
    has_classes = len(names) > 1 and (
        is_declared or not (are_storage(names) or any(map(is_photo_store, names)))
    )

    # The app keeps its labels in the folder names, and does not bring a table up to date.
    is_app_project = has_classes and os.path.isdir(PurePath(pictures.top, ".tellapart"))
    ignores_tables = options.label.lower() == NO_TABLE if options.label else is_app_project
    rivals = set(map(name_key, names)) if has_classes and not (options.numbers or options.several) else set()
    options = replace(options, is_found=True, class_folders=rivals)
    tables, obstacles = _tables_among(pictures, options, is_on_disk=is_on_disk)
    try:
        reading = None if ignores_tables else _reading_of(tables, obstacles, folders, pictures, options)
    except DataError as error:
        other = "folder" if options.is_beside_classes else read_file_names(pictures.photos) and "file"
        raise DataError(f"{error} {GO_BY.format(other)}") if other else error from None

    draft = None
    if reading and options.is_beside_classes and not options.label:
        draft = _against_folders(reading, folders, pictures)
    elif reading and (options.label or not refusal or not _is_minor(reading, pictures)):
        draft = draft_of(reading, pictures.photos)
    matches = list(reading.tables) if reading and draft else []
    draft = draft or (folders if has_classes or is_declared else _without_classes(pictures, folders, refusal))
    if reading and not matches and 2 * len(reading.labels) < len(pictures.photos):
        draft.notes.append(
            f"Did not use {reading.paths}, which labels only {len(reading.labels):,} of the photos."
        )
    elif reading and not matches:
        draft.notes.append(
            f'Did not take the column "{reading.column}" of {reading.paths} for labels. '
            f'If it holds them, add --label-column "{reading.column}".'
        )
    used = {matched.table.file for matched in matches}
    for table in tables:
        with suppress(DataError):
            matches += [] if table.file in used else [match_rows(table, locating_columns(table, options))]
    return draft, matches


def _tables_among(
    pictures: Pictures, options: TableOptions, *, is_on_disk: bool
) -> tuple[list[Table], list[DataError]]:
    """Those that name the photos, other than a photo's own notes and a model's answers.

    Also the refusals of those that cannot be opened, where they seem to matter.
    """
    if not pictures.others:
        return [], []
    stems = {stem_of(photo.parts[-1]) for photo in pictures.photos}
    files = [
        file
        for file in pictures.others
        if is_table_name(name := file.parts[-1]) and not _GUESSES.search(name)
        if PurePath(name).stem not in stems and stem_of(PurePath(name).stem) not in stems
    ]
    limit = min(MAX_TABLE_BYTES, BYTES_ANYWAY + BYTES_A_PHOTO * len(pictures.photos))
    opener, tables, obstacles = TableOpener(pictures, options, is_on_disk=is_on_disk), [], []
    for file in sorted(files, key=lambda file: len(file.parts))[:MOST_TABLES]:
        try:
            content = file.read(limit + 1)
        except PhotoError:
            continue
        try:
            table = opener.open(file, content) if len(content) <= limit else None
        except DataError as error:
            matters = _ABOUT_LABELS.search(file.parts[-1]) and not options.is_beside_classes
            obstacles += [error] if matters or _seems_to_name(content, pictures.photos) else []
            continue
        if table is None or _OWN_HEADER.match(",".join(table.names)):
            continue
        count = photos_named(table, is_strict=options.is_beside_classes)
        if count and 2 * count >= min(len(table.rows), table.lookup.size):
            tables.append(table)
    unread = [(file, UNREAD.get(PurePath(file.parts[-1]).suffix.lower())) for file in pictures.others]
    folders = {name_key(name) for photo in pictures.photos for name in photo.parts[:-1]}
    if pictures.photos and not tables and all(re.search(r"\d", name) or is_generic(name) for name in folders):
        obstacles += [
            DataError(f"The labels may be in {file.path}. {advice}")
            for file, advice in unread
            if advice and _ABOUT_LABELS.search(file.parts[-1])
        ]
    return tables, obstacles


def _seems_to_name(content: bytes, photos: Collection[File]) -> bool:
    """For a table that cannot be opened, such as one in an encoding that cannot be told."""
    words = set(re.findall(rb"[\w-]+", content))
    firsts = (re.match(rb"[\w-]*", os.fsencode(photo.parts[-1])) for photo in photos)
    return bool(photos) and 2 * sum(bool(first and first[0] in words) for first in firsts) > len(photos)


def _reading_of(
    tables: list[Table], obstacles: list[DataError], folders: Draft, pictures: Pictures, options: TableOptions
) -> Reading | None:
    if obstacles:
        raise obstacles[0]
    chosen = [name for name in (options.image, options.label) if name]
    fitting = [table for table in tables if all(map(table.has, chosen))]
    # A table of other facts is the last place to look for labels.
    likely = [table for table in fitting if chosen or not _lists_other_facts(table, options)]
    if likely != fitting and (likely or options.is_beside_classes or read_file_names(pictures.photos)):
        fitting = likely
    if chosen and not fitting:
        for table in tables[:1]:
            is_label = options.label is not None and not table.has(options.label)
            table.given(chosen[-1 if is_label else 0], "--label-column" if is_label else "--image-column")
        raise OptionError(
            "--image-column and --label-column are for a label table, and no table here names the photos. "
            "Give the table as the data, or leave these options out."
        )
    try:
        return best_reading(fitting, options)
    except DataError:
        is_minor = 2 * sum(map(photos_named, fitting)) < len(folders.photos)
        if options.is_beside_classes and is_minor and not chosen:
            return None
        raise


def _lists_other_facts(table: Table, options: TableOptions) -> bool:
    """Its name or --group says so. Only a usual label column makes such a table a source of labels too."""
    is_groups = options.group_table and os.path.realpath(table.path) == os.path.realpath(options.group_table)
    title = words_of(PurePath(table.file.parts[-1]).stem)
    is_about_others = is_groups or (title and all(map(_ABOUT_OTHER_FACTS.fullmatch, title)))
    return bool(is_about_others) and not table.named(LABEL_NAMES, table.columns)


def _is_minor(reading: Reading, pictures: Pictures) -> bool:
    """Whether a table of a few photos would hide a doubt about the class folders of all the rest."""
    return 10 * len(reading.labels) < len(pictures.photos) and len(_subjects(pictures)) > 1


def _subjects(pictures: Pictures) -> set[str]:
    return {
        name for name in {n for photo in pictures.photos for n in photo.parts[:-1]} if not is_generic(name)
    }


def _against_folders(reading: Reading, folders: Draft, pictures: Pictures) -> Draft | None:
    """None where the table says too little, or is about something else than the classes."""
    table = draft_of(reading, pictures.photos)
    filed = {photo.path: photo for photo in folders.photos}
    shared = [(filed[photo.path], photo) for photo in table.photos if photo.path in filed]
    pairs = {(name_key(one.label), name_key(other.label)) for one, other in shared}
    known = {name_key(photo.label) for photo in folders.photos}
    are_batches = all(map(_BATCHES.fullmatch, known))
    are_codes = not are_batches and are_one_to_one(pairs) and all(is_number(label) for _, label in pairs)
    differing = sum(name_key(one.label) != name_key(other.label) for one, other in shared)
    agrees = are_codes or not differing if shared else {name_key(p.label) for p in table.photos} <= known
    if agrees:
        return _joined(folders, table, {other.label: one.label for one, other in shared}, reading)
    if 2 * len(table.photos) < len(folders.photos):
        return None
    # A table's own name speaks for its one column, and the more so against mere numbers.
    title = reading.tables[0].table.file.parts[-1].lower()
    is_titled = "label" in title or (_ABOUT_LABELS.search(title) and all(map(str.isdecimal, known)))
    labels = {label for _, label in pairs}
    is_related = not known.isdisjoint(labels)
    if len(labels) == 1 and not (is_related or are_batches):
        return None
    is_about_labels = reading.is_sure or "label" in title
    if not is_about_labels and _names_specimens(reading.column, pairs):
        return None
    # Other words for the same classes help only where the folders' names are codes.
    are_words = not any(map(DIGITS.search, known))
    if not is_about_labels and are_words and are_one_to_one(pairs) and not _ABOUT_LABELS.search(title):
        return None
    is_sure = reading.is_sure and (is_related or _ABOUT_LABELS.search(title) or not _is_vague(reading))
    if not (is_sure or is_titled or are_batches or are_one_to_one(pairs)):
        raise DataError(
            f"In {pictures.top}, the labels could be the folder names, {listed(sorted(known), 3)}, or the "
            f'column "{reading.column}" of {reading.paths}. To go by the table, add --label-column '
            f'"{reading.column}". {USE_FOLDERS}'
        )
    differ = f"which differ for {amount(differing, 'photo')}"
    note = f"The table outranks the folder names, {differ}. {USE_FOLDERS}"
    if labels <= known:
        return _corrected(folders, table, reading, note)
    table.photos = [replace(p, group=filed[p.path].group) if p.path in filed else p for p in table.photos]
    table.notes.append(note)
    return table


def _corrected(folders: Draft, table: Draft, reading: Reading, note: str) -> Draft:
    """A table that moves photos between the folders' classes leaves those without a row where they are."""
    spelled = {name_key(photo.label): photo.label for photo in folders.photos}
    names = {photo.label: spelled.get(name_key(photo.label), photo.label) for photo in table.photos}
    labels = {photo.path: names[photo.label] for photo in table.photos}
    moved = [replace(photo, label=labels.get(photo.path, photo.label)) for photo in folders.photos]
    return _joined(replace(folders, photos=moved), table, names, reading, note)


def _names_specimens(column: str, pairs: set[tuple[str, str]]) -> bool:
    """Specimens are numbered or named as ids, and each class folder has some of its own."""
    folders, values = {folder for folder, _ in pairs}, {value for _, value in pairs}
    is_counted = bool(SPECIMEN_LIKE.fullmatch(column_key(column))) and all(map(DIGITS.search, values))
    return len(pairs) == len(values) > len(folders) and (is_counted or words_of(column)[-1:] == ["id"])


def _is_vague(reading: Reading) -> bool:
    """A `type` or some ticks may be any fact, and row numbers match numbered photos by chance."""
    table, columns = reading.tables[0].table, reading.tables[0].columns
    is_numbered = all(map(str.isdecimal, table.values(columns.image)))
    return (
        len(columns.labels) > 1
        or bool(table.named([_VAGUE_COLUMNS], columns.labels))
        or (is_numbered and not table.named(IMAGE_NAMES[:1], [columns.image]))
    )


def _joined(folders: Draft, table: Draft, names: dict[str, str], reading: Reading, note: str = "") -> Draft:
    """Where the two agree, the table adds its splits and the photos that are in no class folder."""
    rows = {photo.path: photo for photo in table.photos}
    splits = {file.path: entry.split for file, entry in reading.entries.items() if entry.split}
    photos = [replace(photo, split=splits.get(photo.path, photo.split)) for photo in folders.photos]
    # A photo that the table leaves without a split may be meant for testing.
    unsplit = {file.path for file, entry in reading.entries.items() if entry.lacks_split}
    filed = {photo.path for photo in photos}
    added = [replace(p, label=names.get(p.label, p.label)) for p in table.photos if p.path not in filed]
    skipped = [entry for entry in folders.skipped if entry.path not in rows]
    skipped += [entry for entry in table.skipped if entry.path in unsplit & filed]
    # The folders' notes on photos without a label no longer hold once the table labels them.
    notes = (
        [f"{reading.paths} labels {amount(len(added), 'photo')} outside the class folders."] if added else []
    )
    notes = notes or [*folders.notes]
    if note or not added:
        notes.append(note or f"The folder names agree with {reading.paths}.")
    notes += table.notes[-1:] if unsplit else []
    notes += reading.notes
    photos = [photo for photo in photos if photo.path not in unsplit] + added
    return replace(folders, photos=photos, skipped=skipped, notes=notes)


def _without_classes(pictures: Pictures, folders: Draft, refusal: DataError | None) -> Draft:
    """The file names are the last evidence. One class is left for the audit to point out."""
    names, subjects = sorted({photo.label for photo in folders.photos}), _subjects(pictures)
    if (names or len(subjects) <= 1 or are_storage(subjects)) and (draft := read_file_names(pictures.photos)):
        return draft
    if refusal:
        raise refusal
    if len(names) == 1:
        return folders
    advice = "Put each class's photos in a folder named after it, or add a table of file names and labels."
    if not pictures.photos:
        if unread := unread_format(pictures.others):
            raise DataError(f"{pictures.top} has no photos, but {unread}")
        among = f" among its {amount(len(pictures.others), 'file')}" if pictures.others else ""
        raise DataError(f"{pictures.top} has no photos{among}. {advice}")
    tables = (file for file in pictures.others if file.path.lower().endswith((".csv", ".tsv", ".xlsx")))
    if table := next((file for file in tables if not _GUESSES.search(file.parts[-1])), None):
        advice += f" If {table.path} is such a table, give it as the data (unpacked, if it is in an archive)."
    if names:
        advice = f"{listed(names)} may only say where they are kept. {advice} If they are classes, add "
        advice += f'--rename "{names[0]}={names[0]}".'
    found = f"{pictures.top} has {amount(len(pictures.photos), 'photo')} but no class folders."
    raise PileError(f"{found} {advice} {SORT_THEM}", pictures)
