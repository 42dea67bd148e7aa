"""Settles the labels that a layout gives: as classes or sets of labels, merged by spelling, or as numbers."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tellapart.data.layouts.label_sets import split_cells
from tellapart.data.layouts.names import SPLITS, UNLABELLED, means_no_label, name_key, natural_key, tidy
from tellapart.data.layouts.quantities import are_measurements, is_number, name_and_unit, read_quantities
from tellapart.data.layouts.tables import LABEL_NAMES, column_key
from tellapart.data.masks import UNUSED
from tellapart.data.samples import BETWEEN_LABELS, NO_LABELS, Photo, Samples, SplitName, as_label
from tellapart.errors import DataError, OptionError
from tellapart.records.composition import LegendEntry
from tellapart.records.results import Finding
from tellapart.records.skipped import Skipped
from tellapart.wording import amount, listed


@dataclass(slots=True)
class Draft:
    """What a layout's reader gathers. Labels are still spelled as found.

    `typed_labels` says that they were typed one by one, in the `column` of the table `source`.
    `lost` has the classes that are left without a photo, and what each has instead.
    """

    photos: list[Photo] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    lost: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    typed_labels: bool = False
    source: str | None = None
    column: str | None = None
    has_decimal_point: bool = False


def settle_numbers(name: str, draft: Draft) -> Samples:
    where = f'the column "{draft.column}" of {draft.source}' if draft.column else f"the labels of {name}"
    labels = dict.fromkeys(photo.label for photo in draft.photos)
    if not draft.column and (word := next((label for label in labels if not is_number(label)), None)):
        raise DataError(
            f'The class "{word}" of {name} is not a number. Give a table with a column of numbers, '
            "or leave out --number."
        )
    values, unit = read_quantities(labels, where, has_decimal_point=draft.has_decimal_point)
    is_named = not (draft.column or "0").isdecimal()  # Without a header, columns go by number.
    quantity, named_unit = name_and_unit(draft.column or "") if is_named else (None, None)
    photos = [replace(photo, label=values[photo.label]) for photo in draft.photos]
    photos.sort(key=lambda photo: SPLITS.index(photo.split))
    return replace(_samples(name, [], photos, draft), quantity=quantity, unit=unit or named_unit)


def refuse_measurements(draft: Draft, *, is_chosen: bool) -> None:
    """`is_chosen` says that the user named the column."""
    labels, key = [photo.label for photo in draft.photos], column_key(draft.column or "")
    are_codes = key.isdecimal() or any(names.fullmatch(key) for names in LABEL_NAMES)
    has_unit = bool(name_and_unit(draft.column or "")[1])
    if draft.column and are_measurements(
        labels, are_chosen=is_chosen, are_codes=are_codes, has_unit=has_unit
    ):
        examples = list(filter(is_number, dict.fromkeys(labels)))[:3]
        may_be_classes = not are_measurements(labels, are_chosen=True, are_codes=are_codes)
        raise DataError(
            f'The column "{draft.column}" of {draft.source} holds measurements, such as '
            f"{listed(examples)}, and not classes. To learn them, use train --number."
            + (f' If they are classes, add --label-column "{draft.column}".' if may_be_classes else "")
        )


def _samples(name: str, classes: list[str], photos: list[Photo], draft: Draft) -> Samples:
    skipped = tuple(sorted(draft.skipped, key=lambda entry: natural_key(entry.path)))
    return Samples(
        name, tuple(classes), tuple(photos), skipped, tuple(draft.notes), findings=tuple(draft.findings)
    )


# How many photos each split has under each spelling.
Usage = Counter[tuple[str, SplitName]]


def settle_classes(name: str, draft: Draft, rename: Mapping[str, str]) -> Samples:
    rename = _without_unlabelled(draft, rename)
    usage: Usage = Counter((photo.label, photo.split) for photo in draft.photos)
    final = _final_names(draft, usage, rename)

    classes = sorted(set(final.values()), key=natural_key)
    position = {label: i for i, label in enumerate(classes)}
    photos = [p if final[p.label] == p.label else replace(p, label=final[p.label]) for p in draft.photos]
    photos.sort(key=lambda photo: (SPLITS.index(photo.split), position[photo.label]))
    draft.notes += _compare_splits([(photo.label, photo.split) for photo in photos])
    draft.findings += [
        Finding("lost-class", (), f'The class "{label}" is left out, as it has {what}', label=label)
        for label, what in draft.lost.items()
    ]
    return _samples(name, classes, photos, draft)


def settle_label_sets(name: str, draft: Draft, rename: Mapping[str, str]) -> Samples:
    """Each label is renamed and merged as a class is. One that is renamed to _unlabelled is taken off."""
    for new in rename.values():
        if BETWEEN_LABELS in new or new == NO_LABELS:
            raise OptionError(f'--rename gives the name "{new}", which is not one label. Choose another.')
    found = split_cells({photo.label for photo in draft.photos}, set(map(name_key, rename)))
    usage: Usage = Counter((label, photo.split) for photo in draft.photos for label in found[photo.label])
    final = {old: new for old, new in _final_names(draft, usage, rename).items() if new not in UNLABELLED}
    if not final:
        raise DataError(
            f"No photo of {name} has a label. Label some, or choose a column with --label-column."
        )
    joined = {
        cell: as_label(sorted({final[label] for label in labels if label in final}, key=natural_key))
        for cell, labels in found.items()
    }
    photos = [replace(photo, label=joined[photo.label]) for photo in draft.photos]
    photos.sort(key=lambda photo: SPLITS.index(photo.split))
    draft.notes += _compare_splits([(label, photo.split) for photo in photos for label in photo.labels])
    if bare := sum(not photo.labels for photo in photos):
        draft.notes.append(f"Taken to show none of the labels: {amount(bare, 'photo')}.")
    labels = tuple(sorted(set(final.values()), key=natural_key))
    return replace(_samples(name, [], photos, draft), labels=labels)


def settle_masks(
    name: str, draft: Draft, legend: Sequence[LegendEntry], rename: Mapping[str, str]
) -> Samples:
    """A photo's labels are the classes that its mask shows."""
    usage: Usage = Counter((entry.name, "train") for entry in legend if entry.name)
    final = {
        old: new.replace(BETWEEN_LABELS, ",")
        for old, new in _final_names(draft, usage, rename).items()
        if new not in UNLABELLED
    }
    photos = []
    for photo in sorted(draft.photos, key=lambda photo: SPLITS.index(photo.split)):
        assert photo.mask
        if (mask := photo.mask.renamed(final)).classes:
            photos.append(replace(photo, label=as_label(sorted(mask.classes, key=natural_key)), mask=mask))
        else:
            draft.skipped.append(Skipped(photo.path, f"Its mask {mask.path} labels nothing."))
            draft.skipped.append(Skipped(mask.path, UNUSED))
    shown = sorted({label for photo in photos for label in photo.labels}, key=natural_key)
    if absent := sorted(set(final.values()).difference(shown), key=natural_key):
        draft.notes.append(f"No mask shows {listed(absent)}.")
    entries = tuple(replace(entry, name=final.get(entry.name, "")) for entry in legend)
    return replace(_samples(name, [], photos, draft), labels=tuple(shown), legend=entries)


def _final_names(draft: Draft, usage: Usage, rename: Mapping[str, str]) -> dict[str, str]:
    """Each label as found -> its name, once renamed and merged by spelling."""
    if any(not tidy(label) for label, _ in usage):
        raise DataError("A class has a name of spaces only. Give it a name that can be read.")
    renamed = _renamed(usage, rename, draft.typed_labels)
    renamed_usage: Usage = Counter()
    for (label, split), count in usage.items():
        renamed_usage[renamed[label], split] += count
    if rivals := next(iter(_rivals(renamed_usage, draft.typed_labels).values()), None):
        first, second, *_ = rivals
        raise DataError(
            f'The classes "{first}" and "{second}" differ only in case or spaces. Merge them with '
            f'--rename "{second}={first}", or use --rename to give one a name of its own.'
        )
    spelling, merge_notes = _spellings(renamed_usage, {tidy(new) for new in rename.values()})
    draft.notes += [f'Renamed "{tidy(old)}" to "{tidy(new)}".' for old, new in rename.items() if old != new]
    draft.notes += merge_notes
    return {label: spelling[new] for label, new in renamed.items()}


def _without_unlabelled(draft: Draft, rename: Mapping[str, str]) -> dict[str, str]:
    """Skips the photos whose label means that they have none. Gives the renames that are left."""
    labels = {photo.label: name_key(photo.label) for photo in draft.photos}
    dropped = {name_key(old) for old, new in rename.items() if name_key(new) in UNLABELLED}
    dropped &= set(labels.values())
    kept = set(map(name_key, rename)) - UNLABELLED
    blank = {label for label, key in labels.items() if key in dropped}
    blank |= {label for label, key in labels.items() if key not in kept and means_no_label(label, labels)}
    if "-1" in labels and "-1" not in kept and _is_minus_one_blank(set(labels) - blank - {"-1"}):
        blank.add("-1")
    if blank and blank == set(labels):
        raise DataError(f"No photo has a label: all are {listed(sorted(blank))}. Label some of each class.")
    for label in sorted(blank):
        paths = [photo.path for photo in draft.photos if photo.label == label]
        draft.skipped += [Skipped(path, f'no label: it is marked "{label}"') for path in paths]
        note = f'Skipped {amount(len(paths), "photo")} marked "{label}", which is taken to mean no label.'
        is_meant = labels[label] in dropped | UNLABELLED
        draft.notes.append(note if is_meant else f'{note} If it is a class, add --rename="{label}={label}".')
    draft.photos = [photo for photo in draft.photos if photo.label not in blank]
    return {old: new for old, new in rename.items() if name_key(old) not in dropped}


def _is_minus_one_blank(others: set[str]) -> bool:
    """Beside 0, 1 and 2 it marks photos without a label. Beside 1 alone, or -2 or 0.5, it is a class."""
    if others == {"0", "1"}:
        raise DataError(
            'The labels are -1, 0 and 1, so -1 could be a class or mean no label. Add --rename="-1=-1" for a '
            'class, or --rename="-1=_unlabelled" to skip those photos.'
        )
    return len(others) > 1 and not any(re.match(r"[-+]\d|\d*[.,]\d", label) for label in others)


def _rivals(usage: Usage, typed: bool) -> dict[str, list[str]]:
    """Spellings of one name that may be meant as different classes.

    Folders side by side were made on purpose. In a table "Sand" and "sand" are a slip, but "Aa" and "aa"
    are a code.
    """
    together: dict[tuple[str, SplitName], set[str]] = defaultdict(set)
    for label, split in usage:
        together[name_key(label), split].add(tidy(label))
    return {
        key: sorted(spellings)
        for (key, _), spellings in together.items()
        if len(spellings) > 1 and (not typed or len(key) <= 2)
    }


def _renamed(usage: Usage, rename: Mapping[str, str], typed: bool) -> dict[str, str]:
    """All renames happen at once, so that two names can be swapped."""
    names = {label: tidy(label) for label, _ in usage}
    rivals = _rivals(usage, typed)
    changes: dict[str, str] = {}
    for old, new in rename.items():
        same = tidy if name_key(old) in rivals else name_key
        matches = [label for label in names if same(label) == same(old)]
        if not matches:
            known = listed(sorted(set(names.values()), key=natural_key), most=12)
            raise OptionError(f'--rename names "{old}", which is not a class. The classes are {known}.')
        if not tidy(new):
            raise OptionError(f'--rename gives "{old}" an empty name. Write it as "{old}=new name".')
        for label in matches:
            if changes.setdefault(label, tidy(new)) != tidy(new):
                raise OptionError(
                    f'--rename gives "{old}" two names, "{changes[label]}" and "{new}". Keep one.'
                )
    return names | changes


def _spellings(usage: Usage, chosen: set[str]) -> tuple[dict[str, str], list[str]]:
    """Each spelling -> the one that is kept: the user's own, or else the commonest in training."""
    alike: dict[str, list[str]] = defaultdict(list)
    for label in sorted({label for label, _ in usage}):
        alike[name_key(label)].append(label)
    spelling: dict[str, str] = {}
    notes = []
    for labels in alike.values():
        kept = max(labels, key=lambda label: (label in chosen, *(usage[label, split] for split in SPLITS)))
        spelling |= dict.fromkeys(labels, kept)
        if len(labels) > 1:
            notes.append(f'{listed(labels)} are taken as one class, "{kept}".')
    return spelling, notes


def _compare_splits(labels: list[tuple[str, SplitName]]) -> list[str]:
    present = {split: dict.fromkeys(label for label, own in labels if own == split) for split in SPLITS}
    training, notes = present["train"], []
    for split in SPLITS[1:]:
        if not training or not present[split]:
            continue
        unknown = [label for label in present[split] if label not in training]
        if len(unknown) == len(present[split]):
            raise DataError(
                f"The train and {split} splits have no class in common: train has {listed(training)}, "
                f"{split} has {listed(unknown)}. Match the names with --rename old=new."
            )
        if unknown:
            notes.append(f"In {split} but not in train: {listed(unknown)}.")
        if absent := [label for label in training if label not in present[split]]:
            notes.append(f"No {split} photos for {listed(absent)}.")
    return notes
