"""Chooses a table's columns for photos, labels and splits, and reads the labels in them."""

import re
from collections.abc import Iterable, Set
from dataclasses import replace
from string import digits
from typing import NamedTuple

from tellapart.data.layouts.label_sets import joined_cell, plain_cell
from tellapart.data.layouts.lookup import WHOLE_NUMBER
from tellapart.data.layouts.names import DIGITS, name_key, split_flagged, split_named, words_of
from tellapart.data.layouts.quantities import are_measurements, is_gap, is_number, name_and_unit
from tellapart.data.layouts.sheets import FORMULA_ERROR, UNCOMPUTED, Row
from tellapart.data.layouts.tables import IMAGE_NAMES, LABEL_NAMES, Table, TableOptions, column_key
from tellapart.data.samples import NO_LABELS
from tellapart.errors import DataError, OptionError
from tellapart.wording import listed

NOT_KNOWN = frozenset({"", "na", "n/a", "nan", "null", "none", "unknown", "-", "?", "n.a.", "n.d."})

# From the widest to the narrowest: keeping a patient together keeps each of their lesions together.
GROUP_NAMES = tuple(
    re.compile(f"{name}(id|no|number)?")
    for name in ("group", "(patient|subject|participant)", "specimen", "lesion")
)
SPECIMEN_LIKE = re.compile(
    r"(sample|site|plot|plant|tree|leaf|animal|individual|person|case|donor|slide|core|batch|lot|farm|field"
    r"|video|sequence|session|study|run|plate|location)(id|no|nr|number|name|code)?"
)
SPLIT_NAMES = re.compile(r"(data)?(split|set)|subset|partition|usage|phase|fold|traintest")
ROW_NUMBERS = re.compile(r"|#|unnamed0|index|row|no|nr")
# A name that ends in one of these may be a label, though not surely enough to outrank another.
LABEL_WORDS = {"label", "class", "category", "type", "value", "grade", "severity", "disease", "defect"}
NEVER_LABELS = (
    re.compile(
        r"(note|remark|comment)s?|date|time|url|index|id|[xy](min|max)|bbox"
        r"|annotator|annotationid|(created|updated)at|leadtime|agreement"  # Label Studio's bookkeeping
    ),
    *GROUP_NAMES[1:],
)
# Facts that are often listed beside class folders, and do not compete with them.
ASIDES = re.compile(
    r"(image|file|original)?(width|height|size|format|source|url|name|path)|licen[cs]e|author|photographer"
    r"|credit|camera|caption|text|description|title|year|md5|sha\d*|hash|group(id)?"
    r"|operator|observer|reviewer|checked|reviewed|verified|k?fold|pred(icted|iction)?(label|class)?"
)
FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]0*")
TICKED = re.compile(r"1([.,]0+)?(e\+?0+)?|true|yes|x", re.IGNORECASE)
UNTICKED = re.compile(r"0([.,]0+)?(e\+?0+)?|false|no|#?n/?a|nan|-", re.IGNORECASE)
PLAIN_LIST = re.compile(r"""\S\s*[;|]\s*\S|^(\{"choices": )?\[.*,.*\]\}?$|^\d+( \d+)+$""")


class NoLabelsError(DataError):
    """A table names photos, and says nothing of them that could be a label."""


class Columns(NamedTuple):
    """`labels` is one column, or a 0/1 column for each class. With `is_sure`, its name or shape says so."""

    image: int
    split: int | None
    labels: tuple[int, ...] = ()
    is_sure: bool = False


def is_unknown(cell: str) -> bool:
    return name_key(cell) in NOT_KNOWN or bool(FORMULA_ERROR.fullmatch(cell))


def _is_unmeasured(cell: str) -> bool:
    return is_unknown(cell) or is_gap(cell)


def named_column(table: Table, group: str | None) -> int | None:
    """The one that --group names, if this table has it."""
    return table.given(group, "--group") if group and table.has(group) else None


def locating_columns(table: Table, options: TableOptions, taken: Iterable[int] = ()) -> Columns:
    """The columns that say which photo a row is about. `taken` are those known to hold labels."""
    labels = set(taken)
    free = [column for column in table.columns if column not in labels]
    image = table.given(options.image, "--image-column") if options.image else _image_column(table, free)
    if image in labels:
        raise OptionError(f'"{table.names[image]}" cannot be both the image column and the label column.')
    free = [column for column in free if column not in (image, named_column(table, options.group))]
    return Columns(image, _split_column(table, free, has_label=bool(labels)))


def choose_columns(table: Table, options: TableOptions) -> Columns:
    chosen = _chosen_labels(table, options.label) if options.label else ()
    columns = locating_columns(table, options, chosen)
    if chosen:
        columns = columns._replace(labels=chosen, is_sure=True)
    else:
        group = named_column(table, options.group)
        free = [column for column in table.columns if column not in (columns.image, group)]
        # A row of totals or of units says nothing about what a column holds.
        body = replace(
            table, rows=[row for row in table.rows if table.find(row[columns.image])] or table.rows
        )
        # Among columns for buses and cars, one called "train" is no split.
        if columns.split is not None and columns.split in _one_hot(body, free):
            columns = columns._replace(split=None)
        free = [column for column in free if column != columns.split]
        columns = Columns(columns.image, columns.split, *_label_columns(body, free, options))
    _refuse_broken_rows(table, options, may_run_on=_may_run_on(table, columns))
    refuse_formulas(table, [columns.image, columns.split, *columns.labels])
    return columns


def _chosen_labels(table: Table, names: str) -> tuple[int, ...]:
    is_one = column_key(names) in map(column_key, table.names) or not table.has(names)
    return tuple(table.given(name, "--label-column") for name in ([names] if is_one else names.split(",")))


def _image_column(table: Table, free: list[int]) -> int:
    def spells_out(column: int) -> bool:
        return any(table.find(cell) for cell in table.values(column) if not WHOLE_NUMBER.fullmatch(cell))

    # The usual case, which spares looking up every cell of the other columns.
    if len(named := table.named(IMAGE_NAMES[:1], free)) == 1 and spells_out(named[0]):
        return named[0]
    found = {column: [table.find(row[column]) for row in table.rows] for column in free}
    useful = [column for column in free if any(found[column])]
    # Row numbers, weights and numeric labels match numbered photos by chance, so numbers alone count last.
    spelled_out = list(filter(spells_out, useful))
    candidates = (
        table.named(IMAGE_NAMES[:1], useful)
        or named
        or spelled_out
        or table.named(IMAGE_NAMES, useful)
        or table.named(IMAGE_NAMES, free)
        or [column for column in useful if not table.named(LABEL_NAMES, [column])]
    )
    # A path tells more photos apart than a file name does.
    reach = {c: len({photos[0] for photos in found[c] if len(photos) == 1}) for c in free}
    exact = {
        c: all(table.lookup.is_exact(cell) for cell in table.values(c) if table.find(cell)) for c in free
    }
    merit = {column: (reach[column], exact[column]) for column in candidates}
    best = [column for column in candidates if merit[column] == max(merit.values())]
    if best and (leader := best[0]) in useful and leader not in spelled_out:
        # An "id" may only count the rows, so its name does not settle it against a column that fits as well.
        rivals = [
            column
            for column in useful
            if 2 * reach[column] > len(table.rows) and not table.named([ROW_NUMBERS, *LABEL_NAMES], [column])
        ]
        if closer := [column for column in rivals if exact[column] > exact[leader]]:
            best = closer + [column for column in best if reach[column] > reach[closer[0]]]
        elif not table.named(IMAGE_NAMES[:1], best):
            best += [
                c for c in rivals if c not in best and exact[c] == exact[leader] and reach[c] >= reach[leader]
            ]
    if not best or any(found[column] != found[best[0]] for column in best):
        raise DataError(
            f"It is not clear which column of {table.path} names the photos: "
            f"{listed((table.names[c] for c in best or free), most=20)}. Choose one with --image-column."
        )
    return best[0]


def _split_column(table: Table, free: list[int], *, has_label: bool) -> int | None:
    """A column called "set" or "phase" may be about something else, so its values have a say."""
    for column in table.named([SPLIT_NAMES], free):
        if column_key(table.names[column]) == "split" or any(map(split_named, table.values(column))):
            return column
    for column in free:
        splits = set(map(split_named, set(table.values(column))))
        # A stray value such as "holdout" is refused later. Among labels, it shows that these are classes.
        may_be_labels = not has_label and (len(free) == 1 or table.named(LABEL_NAMES, [column]))
        if len(splits - {None}) > 1 and not (None in splits and may_be_labels):
            return column
    flags = [c for c in free if split_flagged(table.names[c], "1")]
    flags = [c for c in flags if any(split_flagged(table.names[c], cell) for cell in table.values(c))]
    if len(flags) > 1:
        raise DataError(
            f"{table.path} marks splits in several columns, {listed(table.names[c] for c in flags)}. "
            'Replace them with one column, "split", that holds train, val or test.'
        )
    return flags[0] if flags and (has_label or len(free) > 1) else None


def _label_columns(table: Table, free: list[int], options: TableOptions) -> tuple[tuple[int, ...], bool]:
    """The best candidate, and whether its name or shape speaks for it. A tie is refused."""
    possible = _possible_labels(table, free, options)
    hinted = [c for c in possible if LABEL_WORDS.intersection(words_of(table.names[c])[-1:])]
    named = table.named(LABEL_NAMES, possible if options.numbers else free)
    one_hot = () if options.numbers or named else _one_hot(table, free, are_sparse=options.several)
    if named:
        key = column_key(table.names[named[0]])
        # "label 2" is a second label, while "dx_type" only describes "dx".
        rivals = table.named([re.compile(re.escape(key) + r"\d")], free)
        if not LABEL_NAMES[0].fullmatch(key):
            rivals += [column for column in hinted if not column_key(table.names[column]).startswith(key)]
        candidates = list(dict.fromkeys(named + rivals))
    else:
        candidates = _likeliest(table, [c for c in possible if c not in one_hot], hinted, options)
    if one_hot and options.several:  # Beside flags, a column such as "site" is no rival.
        candidates = [c for c in candidates if c in hinted or any(map(PLAIN_LIST.search, table.values(c)))]
    if one_hot and not candidates:
        return one_hot, True
    if not candidates:
        what = "numbers" if options.numbers else "labels"
        raise NoLabelsError(
            f'{table.path} has no column of {what}. Add one named "label", or choose one with --label-column.'
        )
    candidates = _without_codes(table, candidates)
    stems = {column_key(table.names[column]).rstrip(digits) for column in candidates}
    if options.several and len(stems) == 1 and table.has_header and not one_hot:  # "label 1", "label 2"
        return tuple(candidates), bool(named)
    if len(candidates) > 1 or one_hot:
        names = [table.names[column] for column in candidates]
        names += [",".join(table.names[column] for column in one_hot)] if one_hot else []
        raise DataError(
            f"It is not clear which column of {table.path} holds the label: {listed(names, most=20)}. "
            f"Choose one with --label-column{_about_flags(table, candidates, options)}."
        )
    return (candidates[0],), bool(named)


def _about_flags(table: Table, candidates: list[int], options: TableOptions) -> str:
    if options.several or options.numbers:
        return ""
    if any(are_measurements(table.values(column)) for column in candidates):
        return ", and add --number if it holds measurements"
    return "; without --several, a photo can have only one label"


def _possible_labels(table: Table, free: list[int], options: TableOptions) -> list[int]:
    """Remarks and a box's corners are not taken for labels merely because nothing else is left."""
    keys = {column: column_key(table.names[column]) for column in free}
    never = [*NEVER_LABELS, ROW_NUMBERS, *([ASIDES] if options.is_beside_classes else [])]
    if {"width", "height"} <= set(keys.values()):
        never.append(re.compile("width|height"))
    possible = [column for column in free if not any(names.fullmatch(keys[column]) for names in never)]
    numeric = [c for c in possible if _are_numbers([v for v in table.values(c) if not _is_unmeasured(v)])]
    if not table.has_header and len(numeric) >= 4 and numeric[-4:] == possible[-4:]:
        return possible[:-4]
    own = [
        c
        for c in numeric
        if column_key(name_and_unit(table.names[c])[0]) == column_key(options.quantity or "")
    ]
    return (own or numeric) if options.numbers else possible


def _likeliest(table: Table, possible: list[int], hinted: list[int], options: TableOptions) -> list[int]:
    """Among columns without a usual name. Classes repeat, which measurements and captions do not."""
    if options.numbers:
        return [c for c in possible if not SPECIMEN_LIKE.fullmatch(column_key(table.names[c]))] or possible
    possible = [column for column in possible if table.values(column)]
    values = {column: table.values(column) for column in possible}
    varied = [column for column in possible if 2 * len(set(values[column])) > len(values[column])]
    fractional = [column for column in possible if any(map(FRACTION.search, values[column]))]
    measured = [
        c for c in fractional if _are_numbers(values[c]) and (c in varied or len(set(values[c])) > 12)
    ]
    classes = [column for column in possible if column not in measured]
    if options.is_found:
        fewest = 2 if table.has_header else 1  # A bare list may be that of one class.
        classes = [c for c in classes if fewest <= len(set(values[c])) < max(6, len(values[c]))]
    vague = [c for c in classes if table.named([SPECIMEN_LIKE], [c]) or _are_numbers(values[c])]
    if options.is_beside_classes:
        # `site1` and `plot 7` count specimens or places.
        places = table.named([SPECIMEN_LIKE], classes)
        counted = [c for c in places if all(map(DIGITS.search, values[c])) and not _are_numbers(values[c])]
        repeated = [column for column in classes if column not in varied and column not in counted]
        filed = [
            c for c in classes if c not in vague and set(map(name_key, values[c])) <= options.class_folders
        ]
        return filed + [c for c in repeated if c in hinted and c not in filed] if filed else repeated
    if vague == classes or not table.has_header:
        return sorted(classes + measured)
    return sorted(classes + [column for column in measured if column in hinted])


def _are_numbers(cells: list[str]) -> bool:
    return bool(cells) and sum(map(is_number, cells)) >= 0.8 * len(cells)


def _one_hot(table: Table, free: list[int], *, are_sparse: bool = False) -> tuple[int, ...]:
    """Columns of 0 and 1, of which most rows have a 1 in some, unless they `are_sparse`."""
    flags = [column for column in free if _are_flags(table, column)]
    if (
        len(flags) < 2
        or not table.has_header
        or all(split_flagged(table.names[column], "1") for column in flags)
    ):
        return ()
    ticks = [sum(bool(TICKED.fullmatch(row[column])) for column in flags) for row in table.rows]
    if max(ticks) > 1 and (kept := [c for c in flags if not split_flagged(table.names[c], "1")]) != flags:
        return _one_hot(table, kept, are_sparse=are_sparse)
    return tuple(flags) if are_sparse or 2 * ticks.count(0) < len(ticks) else ()


def _are_flags(table: Table, column: int) -> bool:
    return all(TICKED.fullmatch(cell) or UNTICKED.fullmatch(cell) for cell in set(table.values(column)))


def _without_codes(table: Table, candidates: list[int]) -> list[int]:
    """`label` as 0 and 1 beside `label_name` as cat and dog is one label, twice."""
    texts = [column for column in candidates if not _are_numbers(table.values(column))]
    codes = [column for column in candidates if table.named(LABEL_NAMES, [column]) and column not in texts]
    together = {tuple(row[column] for column in candidates) for row in table.rows}
    agree = all(len({row[column] for row in table.rows}) == len(together) for column in candidates)
    return texts if agree and len(texts) == 1 and len(codes) == len(candidates) - 1 else candidates


def _may_run_on(table: Table, columns: Columns) -> bool:
    """In the last column, several labels need no quotes, and nor does a number with a comma."""
    return bool(table.sheet.separator) and columns.labels == (len(table.names) - 1,)


def _as_one_number(table: Table, row: Row) -> str:
    """The last column's cell, with what a comma cut off it. Empty unless they make a number."""
    joined = ",".join(row.cells[len(table.names) - 1 : row.filled[-1] + 1])
    return joined if table.sheet.separator == "," and is_number(joined) else ""


def _refuse_broken_rows(table: Table, options: TableOptions, *, may_run_on: bool) -> None:
    if table.sheet.unclosed_quote:
        raise DataError(
            f'Row {table.sheet.rows[-1].number} of {table.path} opens a quote (") that is never closed. '
            "Close or remove it."
        )
    if not table.sheet.separator or (may_run_on and options.several):
        return
    for row in (row for row in table.rows if row.filled[-1] >= len(table.names)):
        is_one_number = may_run_on and _as_one_number(table, row)
        if not (is_one_number and options.numbers):
            flags = ", or add --number if this is one number" if is_one_number else ""
            flags += "" if options.numbers else ", or add --several if these are labels"
            raise DataError(
                f"Row {row.number} of {table.path} has {row.filled[-1] + 1} cells ({listed(row.cells)}) for "
                f"{len(table.names)} columns. Put quotes around a value that holds "
                f"{table.sheet.separator!r}{flags}."
            )


def refuse_formulas(table: Table, columns: Iterable[int | None]) -> None:
    for column in columns:
        if column is not None and UNCOMPUTED in table.values(column):
            raise DataError(
                f'The column "{table.names[column]}" of {table.path} holds formulas whose results were never '
                "saved. Open it in Excel or LibreOffice and save it again."
            )


def labels_of(table: Table, columns: Columns, options: TableOptions) -> dict[int, str]:
    """The label in each row, by the row's number. It is empty where there is none."""
    if options.several:
        return _label_sets(table, columns)
    if len(columns.labels) > 1:
        names = _class_names(table, columns)
        cells = {r.number: ";".join(names[c] for c in names if TICKED.fullmatch(r[c])) for r in table.rows}
    else:
        cells = {row.number: row[columns.labels[0]] for row in table.rows}
    if options.numbers:
        if _may_run_on(table, columns):
            cells |= {row.number: whole for row in table.rows if (whole := _as_one_number(table, row))}
        return {number: "" if _is_unmeasured(cell) else cell for number, cell in cells.items()}
    plain = {cell: plain_value(cell) for cell in set(cells.values())}
    labels = {number: plain[cell] for number, cell in cells.items()}
    _refuse_several_labels(table, labels, table.names[columns.labels[0]], options.classes)
    return labels


def _class_names(table: Table, columns: Columns) -> dict[int, str]:
    """Of 0/1 columns. pandas writes the column's name before each class."""
    return {c: re.sub(r"(?i)^(label|class|category)_", "", table.names[c]) for c in columns.labels}


def _label_sets(table: Table, columns: Columns) -> dict[int, str]:
    """An empty cell is a photo with none, unless all are empty."""
    if len(columns.labels) > 1 and all(_are_flags(table, column) for column in columns.labels):
        names = _class_names(table, columns)
        cells = {r.number: joined_cell(names[c] for c in names if TICKED.fullmatch(r[c])) for r in table.rows}
    else:
        cells, runs_on = {}, _may_run_on(table, columns)
        for row in table.rows:
            own = range(columns.labels[0], len(row.cells)) if runs_on else columns.labels
            first, *more = [plain_value(row[column]) for column in own] or [""]
            is_broken = any(FORMULA_ERROR.fullmatch(row[column]) for column in own)
            cell = joined_cell([first, *more]) if any(more) else plain_cell(first)
            cells[row.number] = "" if is_broken else cell
    return cells if set(cells.values()) - {NO_LABELS} else dict.fromkeys(cells, "")


def plain_value(cell: str) -> str:
    """pandas writes every number as 1.0 once a single cell is empty, and a list of one label as ['a']."""
    if FORMULA_ERROR.fullmatch(cell) or cell == "[]":
        return ""
    return re.sub(r"""^(-?\d+)\.0$|^\[['"]([^'"]*)['"]\]$""", r"\1\2", cell)


def _refuse_several_labels(table: Table, labels: dict[int, str], column: str, classes: Set[str]) -> None:
    """`Sand, coarse` and `silt loam` are one label each; `sand, silt` is two when both are found alone."""
    rows = {label: number for number, label in reversed(labels.items())}
    alone = set(map(name_key, filter(None, rows)))
    # Soils have "clay loam" and "silt loam" beside their parts, but not only such names, nor more of them.
    phrases = [set(map(name_key, label.split())) for label in rows if " " in label]
    is_spaced = len(phrases) > 2 and all(map(alone.issuperset, phrases))
    separator = r"[,+&\s]+" if is_spaced or column_key(column) in ("labels", "tags") else r"[,+&]"
    # Names in two parts keep each part in its place, while the labels of a list come in any.
    lists = [
        list(map(name_key, re.split(r"[,\s]+" if column_key(column) == "tags" else ",", c))) for c in rows
    ]
    moving = {each[0] for each in lists} & {piece for each in lists for piece in each[1:]}
    for label, number in sorted(rows.items(), key=lambda item: item[1]):
        pieces = [name_key(piece) for piece in re.split(separator, label)]
        is_decimal = bool(re.fullmatch(r"-?\d+,\d+", label)) and table.sheet.separator != ","
        is_list = PLAIN_LIST.search(label) or (
            len(pieces) > 1 and (alone | moving).issuperset(pieces) and not is_decimal
        )
        if is_list and name_key(label) not in classes:
            raise DataError(
                f'Row {number} of {table.path} gives one photo several labels, "{label}". To learn them, use '
                f'train --several. Or keep one, or add --rename "{label}=name" if this is a class of its own.'
            )
