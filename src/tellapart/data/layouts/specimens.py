"""Which photos show one specimen, as a table or a pattern in the file names says."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tellapart.data.layouts.columns import (
    ASIDES,
    GROUP_NAMES,
    NEVER_LABELS,
    ROW_NUMBERS,
    SPECIMEN_LIKE,
    is_unknown,
    locating_columns,
    named_column,
    plain_value,
    refuse_formulas,
)
from tellapart.data.layouts.formats import is_table_name
from tellapart.data.layouts.labels import Draft
from tellapart.data.layouts.listing import File
from tellapart.data.layouts.names import name_key, stem_of, tidy
from tellapart.data.layouts.pictures import Pictures
from tellapart.data.layouts.quantities import are_measurements
from tellapart.data.layouts.rows import Matched, match_rows
from tellapart.data.layouts.sheets import table_content
from tellapart.data.layouts.tables import (
    LABEL_NAMES,
    TableOpener,
    TableOptions,
    column_key,
    names_photos,
    shared_depth,
)
from tellapart.data.samples import Photo
from tellapart.data.transfer.archives import parts_of
from tellapart.errors import DataError, OptionError
from tellapart.records.results import Finding
from tellapart.wording import amount, listed

MARK = "{group}"
WILDCARDS = {MARK: "([^/]+)", "*": "[^/]*?", "?": "[^/]"}

CAMERA_WORD = re.compile(r"(img|image|dsc[fn]?|dji|gopr|pxl|p|pic|picture|photo|foto|frame|scan|tile)?[\W_]*")
DATED = re.compile(r"[^\d]*(19|20)\d\d[-_.]?[01]\d([-_.]?[0-3]\d.*)?")
LONGEST_SHOT_NAME = 8


def group_by_tables(draft: Draft, tables: Sequence[Matched], name: str | None) -> None:
    """By the column `name`, or else by one with a usual name. Failing that, a likely one is pointed out."""
    columns = [(matched, _group_column(matched, name)) for matched in tables]
    if name and all(column is None for _, column in columns):
        tables[0].table.given(name, "--group")
    groups: dict[str, str] = {}
    for matched, column in columns:
        own = {} if column is None else _groups_in(matched, column)
        # In a table that gives no labels, a "group" with two values is more likely a treatment.
        if (
            name
            or matched.columns.labels
            or len(set(own.values())) > min(10, len({p.label for p in draft.photos}))
        ):
            if own and not groups:
                heading = matched.table.names[column or 0]
                draft.notes.append(f'The column "{heading}" of {matched.table.path} gives the groups.')
            if own:
                draft.skipped = [entry for entry in draft.skipped if entry.path != matched.table.path]
            groups = own | groups
    if not groups:
        draft.findings += _unused_specimen_columns(draft, tables)[:1]
        return
    draft.photos = [replace(photo, group=groups.get(photo.path, photo.group)) for photo in draft.photos]
    if lacking := sum(photo.group is None for photo in draft.photos):
        draft.notes.append(f"Found {amount(lacking, 'photo')} without a group.")


def group_by_file(draft: Draft, path: Path, tables: Sequence[Matched], encoding: str | None) -> None:
    """By a table of file and specimen. One inside the data, also in an archive, needs only its name."""
    inside = [
        m for m in tables if not os.path.isfile(path) and m.table.file.parts[-len(path.parts) :] == path.parts
    ]
    inside += [m for m in tables if Path(m.table.path) == path]
    matched = inside[0] if inside else _matched_to([photo.path for photo in draft.photos], path, encoding)
    group_by_tables(draft, [matched], matched.table.names[_specimen_column(matched, path)])


def specimens_of(paths: list[str], group: str) -> dict[str, str | None]:
    """Each unlabelled photo's specimen, as it is first spelled, by a pattern or a table."""
    places = list(map(os.path.abspath, paths))  # a pattern or a table may name the folders above
    if is_pattern(group):
        names = _spelled_groups(places, group)
        if not any(names):
            raise _fits_none(group, paths[0])
        keys = [name and name.casefold() for name in names]
    elif is_table_name(group):
        path = Path(os.path.expanduser(group))
        matched = _matched_to(places, path, None)
        column = _specimen_column(matched, path)
        found, cells = _groups_in(matched, column), {file.path: row[column] for file, row in matched.rows}
        keys = list(map(found.get, places))
        names = [tidy(cells.get(place, "")) for place in places]
    else:
        raise OptionError(
            f'--group "{group}" is neither a pattern nor a table. Give a table of file and specimen, or a '
            f'file-name pattern: "{MARK}_*" puts s12_03.jpg in the group s12.'
        )
    spellings: dict[str, str | None] = {}
    each = zip(paths, keys, names, strict=True)
    return {photo: spellings.setdefault(key, name) if key else None for photo, key, name in each}


def _specimen_column(matched: Matched, path: Path) -> int:
    table = matched.table
    free = [
        column for column in table.columns if column not in (matched.columns.image, matched.columns.split)
    ]
    candidates = table.named([*GROUP_NAMES, SPECIMEN_LIKE], free) or [
        column for column in free if not table.named([*LABEL_NAMES, *NEVER_LABELS, ROW_NUMBERS], [column])
    ]
    if len(candidates) != 1:
        raise DataError(
            f"It is not clear which column of {path} names the specimens: {listed(table.names, most=20)}. "
            'Name that column "group".'
        )
    return candidates[0]


def _matched_to(paths: list[str], path: Path, encoding: str | None) -> Matched:
    places = [parts_of(photo) for photo in paths]
    shared = shared_depth([place[:-1] for place in places])
    photos = [File(photo, place[shared:], bytes) for photo, place in zip(paths, places, strict=True)]
    options = TableOptions(encoding=encoding)
    opener = TableOpener(Pictures("", photos, [], [], []), options, is_on_disk=False)
    table = opener.open(File(str(path), (path.name,), bytes), table_content(path))
    if not table or not names_photos(table):
        raise DataError(
            f'{path} names none of the photos, such as "{"/".join(photos[0].parts)}". '
            'It needs a column "file" with their names, and a column "group".'
        )
    return match_rows(table, locating_columns(table, options))


def _group_column(matched: Matched, name: str | None) -> int | None:
    table = matched.table
    if name:
        return named_column(table, name)
    return next(iter(table.named(GROUP_NAMES, _unused(matched))), None)


def _unused(matched: Matched) -> list[int]:
    image, split, labels, _ = matched.columns
    return [column for column in matched.table.columns if column not in (image, split, *labels)]


def _groups_in(matched: Matched, column: int) -> dict[str, str]:
    """Each photo's path -> its group."""
    refuse_formulas(matched.table, [column])
    groups: dict[str, str] = {}
    for file, row in matched.rows:
        group = name_key(plain_value(row[column]))
        if not is_unknown(group) and groups.setdefault(file.path, group) != group:
            raise DataError(
                f"Row {row.number} of {matched.table.path} gives {'/'.join(file.parts)} a second group, "
                f'"{row[column]}", and a photo can have only one. Keep one of the rows.'
            )
    return groups


def _unused_specimen_columns(draft: Draft, tables: Sequence[Matched]) -> list[Finding]:
    """A specimen has several photos, and mostly one label. Its name may say so too."""
    if any(photo.group for photo in draft.photos):
        return []
    labels, findings = {photo.path: photo.label for photo in draft.photos}, []
    for matched in tables:
        for column in _unused(matched):
            name = matched.table.names[column]
            key = column_key(name)
            cells = [
                (row[column], labels[f.path]) for f, row in matched.rows if f.path in labels and row[column]
            ]
            values = [value for value, _ in cells]
            count, is_named = len(set(values)), SPECIMEN_LIKE.fullmatch(key) or key.endswith("id")
            if not 4 <= count <= 0.7 * len(values) or any(n.fullmatch(key) for n in (*NEVER_LABELS, ASIDES)):
                continue
            is_pure = len(set(cells)) <= 1.1 * count and count > len(set(labels.values()))
            if (is_named and not re.match("class|label|category", key)) or (
                is_pure and not are_measurements(values)
            ):
                message = (
                    f'The column "{name}" of {matched.table.path} has {count:,} values for {len(values):,} '
                    "photos, as if it named specimens. A model that is scored on a specimen it has learned "
                    f'from looks better than it is. If it does name them, add --group "{name}".'
                )
                findings.append(Finding("group-pattern", (), message))
    return findings


def is_pattern(group: str) -> bool:
    return any(sign in group for sign in "{*")


def compile_pattern(pattern: str) -> re.Pattern[str]:
    if pattern.count(MARK) != 1:
        raise OptionError(
            f'--group "{pattern}" is not a file-name pattern. Write {MARK} once where the name of the '
            f'specimen stands, and * for the rest: "{MARK}_*" fits s12_03.jpg.'
        )
    pieces = re.split(r"(\{group\}|\*|\?)", tidy(pattern).replace("\\", "/"))
    return re.compile("".join(WILDCARDS.get(piece) or re.escape(piece) for piece in pieces), re.IGNORECASE)


def group_by_pattern(draft: Draft, pattern: str) -> None:
    groups, depth = groups_by_pattern(draft.photos, pattern), _depth(pattern)
    unmatched = [photo for photo, group in zip(draft.photos, groups, strict=True) if group is None]
    example = _tail((unmatched or draft.photos)[0].path, depth)
    if len(unmatched) == len(groups):
        raise _fits_none(pattern, draft.photos[0].path)
    draft.photos = [replace(photo, group=group) for photo, group in zip(draft.photos, groups, strict=True)]
    found = f'The pattern "{pattern}" gives {amount(len(set(groups) - {None}), "group")}'
    if unmatched:
        draft.notes.append(
            f'{found}. It does not fit {amount(len(unmatched), "photo")}, such as "{example}".'
        )
    else:
        draft.notes.append(f'{found}: "{example}" is in "{groups[0]}".')


def groups_by_pattern(photos: Sequence[Photo], pattern: str) -> list[str | None]:
    return [name and name.casefold() for name in _spelled_groups([photo.path for photo in photos], pattern)]


def _spelled_groups(paths: Sequence[str], pattern: str) -> list[str | None]:
    compiled, depth = compile_pattern(pattern), _depth(pattern)
    return [_group(compiled, _tail(path, depth)) for path in paths]


def _depth(pattern: str) -> int:
    return len(re.findall(r"[/\\]", pattern))


def _fits_none(pattern: str, path: str) -> OptionError:
    return OptionError(
        f'--group "{pattern}" fits none of the file names, such as "{_tail(path, _depth(pattern))}". '
        f"Write {MARK} where the name of the specimen stands, and * for the rest."
    )


def propose_group_pattern(photos: Sequence[Photo]) -> str | None:
    """A value for `--group`, where names look like a specimen followed by the number or name of a shot."""
    if not photos or any(photo.group for photo in photos):
        return None
    return next((f"{MARK}{sign}*" for sign in "_- ." if _names_specimens(photos, sign)), None)


def _names_specimens(photos: Sequence[Photo], separator: str) -> bool:
    sizes: Counter[str] = Counter()
    in_class: dict[str, set[str]] = defaultdict(set)
    for photo in photos:
        specimen, _, shot = stem_of(_tail(photo.path, 0)).casefold().rpartition(separator)
        if _is_specimen(specimen, shot, name_key(photo.label)):
            sizes[specimen] += 1
            in_class[photo.label].add(specimen)
    class_count = len({photo.label for photo in photos})
    return (
        sizes.total() >= 0.8 * len(photos)
        and sum(size for size in sizes.values() if size > 1) >= 0.6 * len(photos)
        # One prefix for each class is that class's name in other words.
        and len(sizes) > max(3, class_count)
        and 2 * sum(len(specimens) > 1 for specimens in in_class.values()) >= class_count
    )


def _is_specimen(specimen: str, shot: str, label: str) -> bool:
    if not 0 < len(shot) <= LONGEST_SHOT_NAME or label in (name_key(specimen), name_key(shot)):
        return False
    if CAMERA_WORD.fullmatch(specimen) or DATED.fullmatch(specimen):
        return False
    # Without a number of its own, a prefix is a specimen only if its shots are few: not so `web_0412`.
    return bool(re.search(r"\d", specimen) or re.fullmatch(r"0*1?\d", shot))


def _group(pattern: re.Pattern[str], name: str) -> str | None:
    match = pattern.fullmatch(stem_of(name)) or pattern.fullmatch(name)
    return match[1] if match else None


def _tail(path: str, folders: int) -> str:
    return tidy("/".join(re.split(r"[/\\]", path)[-1 - folders :]))
