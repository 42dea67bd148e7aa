"""Photos labelled by their folders: which are wrappers, splits, classes, and groups within a class."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Set
from dataclasses import dataclass

from tellapart.data.layouts.labels import Draft
from tellapart.data.layouts.listing import File
from tellapart.data.layouts.names import (
    PLACEHOLDERS,
    is_generic,
    is_photo_store,
    means_no_label,
    name_key,
    split_filed_in,
    split_mentioned,
    split_named,
    subject_of,
    words_of,
)
from tellapart.data.layouts.pictures import (
    MASKS,
    NO_LABEL_REASON,
    UNSORTED_REASON,
    Folder,
    Pictures,
    set_aside_in,
    tree_of,
    unread_format,
)
from tellapart.data.samples import MASK_REASON, Photo, SplitName
from tellapart.errors import DataError
from tellapart.records.skipped import Skipped
from tellapart.wording import amount, listed

STRAY = "not in a class folder"
SKIPPED_PLACES = {
    STRAY: "outside the class folders",
    NO_LABEL_REASON: "in folders named unlabelled",
    UNSORTED_REASON: "in folders for photos without a label (--rename NAME=NAME makes one a class)",
    MASK_REASON: "in folders of masks or annotations",
}
NO_LABEL = frozenset({"unknown", "unlabelled", "unlabeled"})
# What the app calls the folder of one webcam recording. It is a group, and so its parent is a class.
RECORDING = re.compile(r"recording-\d{8}-\d{6}")
PERSON = re.compile(r"patient|paciente|subject|participant|donor|person|case[\W_]*\d")
# Subfolders with these words say how a photo was taken, and so may lie under every class.
VIEWS = {
    *("front", "back", "rear", "top", "bottom", "side", "left", "right", "upper", "lower", "inside"),
    *("outside", "near", "far", "close", "closeup", "wide", "macro", "day", "night", "morning", "evening"),
    *("indoor", "outdoor", "north", "south", "east", "west", "spring", "summer", "autumn", "winter"),
}
GIVE_ONE = "Give one of them as the data (unpacked, if it is in an archive)"


@dataclass(frozen=True, slots=True)
class ClassFolder:
    folder: Folder
    label: str
    split: SplitName


@dataclass(slots=True)
class Layout:
    """`skipped` gives the reason for whole folders. Any other photo outside `classes` is a stray."""

    classes: list[ClassFolder]
    skipped: dict[Folder, str]
    notes: list[str]


def layout_of(top: Folder, shown: str, declared_classes: Collection[str]) -> Layout:
    """`declared_classes` are names that the user gave to `--rename`, which settles that they are classes."""
    layout = Layout([], {}, [])
    while (inner := top.lone_folder) and _may_wrap(inner) and _wraps(inner):
        top = inner
    if top.parts:
        layout.notes.append(f'Looked inside the wrapper folder "{top.place}".')

    declared = set(map(name_key, declared_classes))
    named = _split_folders([folder for folder in top.folders if name_key(folder.name) not in declared])
    others = [folder for folder in top.folders if folder not in named]
    if named and (not others or sum(folder.is_nested for folder in named) >= 2):
        _read_splits(named, others, layout, shown)
        return layout
    for folder, reason in _beside_the_classes(others, declared).items():
        others.remove(folder)
        layout.skipped[folder] = f'"{folder.name}" {reason}'
        advice = f'If it is a class, add --rename "{folder.name}={folder.name}".'
        layout.notes.append(f'Skipped "{folder.place}", which {reason}. {advice}')
    _refuse_doubtful_classes(named, others, declared, shown)
    if declared.isdisjoint(name_key(folder.name) for folder in others):
        _refuse_whole_sets(others, shown)
        _refuse_versions(others, shown)
    _refuse_wrapper_among_classes(others, declared, shown)
    if named:
        layout.notes.append(f'"{named[0].name}" is taken as a class, like the folders beside it.')
    _read_classes([folder for folder in top.folders if folder not in layout.skipped], layout, shown)
    return layout


def _split_folders(folders: list[Folder]) -> list[Folder]:
    """One word makes a split only where the rest of the name is alike: `seg_train` beside `seg_test`."""
    alike = defaultdict(list)
    for folder in folders:
        if split_mentioned(folder.name):
            alike[subject_of(folder.name)].append(folder)
    sets = [each for each in alike.values() if len({split_mentioned(folder.name) for folder in each}) > 1]
    return [
        folder for folder in folders if split_named(folder.name) or (len(sets) == 1 and folder in sets[0])
    ]


def _split_of(folder: Folder) -> SplitName | None:
    return split_named(folder.name) or split_mentioned(folder.name)


def _may_wrap(folder: Folder) -> bool:
    return folder.is_nested and not any(map(RECORDING.fullmatch, folder.children))


def _wraps(lone: Folder) -> bool:
    """A lone `test` is a split, unless it is only what the folder around the real splits is called."""
    return not split_named(lone.name) or all(split_named(f.name) and f.is_nested for f in lone.folders)


def _read_splits(named: list[Folder], others: list[Folder], layout: Layout, shown: str) -> None:
    splits = _by_split(named, shown)
    known = {name_key(name) for folder in named for name in _unwrapped(folder, set()).children}
    training: set[str] = set()
    for split, outer in sorted(splits.items(), key=lambda item: item[0] != "train"):
        inner = _unwrapped(outer, known)
        if inner is not outer:
            layout.notes.append(f'Looked inside the wrapper folder "{inner.place}".')
        if not inner.children or _holds_unlabelled(inner, training):
            if split == "train" and any(folder.children for folder in named if folder is not outer):
                raise DataError(
                    f'The photos in "{outer.place}" of {shown} are not in class folders. '
                    "Put each class's photos in a folder named after it."
                )
            layout.skipped[outer] = f'no label: "{outer.name}" has no class folders'
            layout.notes.append(f'"{outer.name}" has no class folders, so its photos are not used.')
            continue
        layout.classes += [ClassFolder(folder, folder.name, split) for folder in inner.folders]
        if split == "train":
            training = set(map(name_key, inner.children))
    labels = {name_key(home.label) for home in layout.classes}
    if len(training) == 1 and training < labels:  # as in sets for finding defects, such as MVTec AD
        layout.classes = [ClassFolder(home.folder, home.label, "train") for home in layout.classes]
        layout.notes.append("The train split has only one class, so all splits are pooled and divided anew.")
    if others:
        layout.skipped |= dict.fromkeys(others, "outside the split folders")
        layout.notes.append(f"Skipped {listed(f.name for f in others)}, beside the split folders.")


def _by_split(folders: list[Folder], shown: str) -> dict[SplitName, Folder]:
    splits: dict[SplitName, Folder] = {}
    for folder in folders:
        if (split := _split_of(folder)) and splits.setdefault(split, folder) is not folder:
            raise DataError(
                f'{shown} has two folders for the {split} split, "{splits[split].place}" and '
                f'"{folder.place}". Merge them or move one away.'
            )
    return splits


def _unwrapped(folder: Folder, classes: Set[str]) -> Folder:
    """Steps through `train/images/`, but not into a split's only class, whose subfolders are groups."""
    while (inner := folder.lone_folder) and _may_wrap(inner) and name_key(inner.name) not in classes:
        folder = inner
    return folder


def _holds_unlabelled(split: Folder, training: Set[str]) -> bool:
    if not (lone := split.lone_folder) or name_key(lone.name) in training:
        return False
    if _split_of(split) == "train":  # Nothing to compare with: `train/raw` may be the only class.
        return name_key(lone.name) in PLACEHOLDERS | NO_LABEL or split_filed_in(lone.name) == "train"
    return is_generic(lone.name) or not NO_LABEL.isdisjoint(words_of(lone.name))


def _refuse_doubtful_classes(
    named: list[Folder], others: list[Folder], declared: Set[str], shown: str
) -> None:
    """Trains are a class beside buses, as "valid" is beside "invalid". Most other mixtures are doubtful."""
    if named:
        name = named[0].name
        numbered_splits = any(split_filed_in(folder.name) for folder in others)
        plausible = len(others) == 1 or name.lower() == "train"
        if len(named) > 1 or named[0].is_nested or numbered_splits or not plausible:
            raise DataError(
                f'In {shown}, "{name}" could be a split or a class, as it lies beside '
                f"{listed(folder.name for folder in [*named[1:], *others])}. If it is a split, keep only "
                f'train, val and test folders at that level. If it is a class, add --rename "{name}={name}".'
            )
    hinted = [f for f in others if split_mentioned(f.name) and name_key(f.name) not in declared]
    if len({split_mentioned(f.name) for f in hinted}) < 2:
        return
    inside = [_names_inside(folder) for folder in hinted]
    subjects = Counter(subject_of(folder.name) for folder in hinted)
    if max(subjects.values()) > 1 or any(inside[0] & names for names in inside[1:]):
        raise DataError(
            f"In {shown}, {listed(folder.name for folder in hinted)} look like splits. Put the class folders "
            'into folders named "train", "val" and "test", or name these in --rename if they are classes.'
        )


def _names_inside(folder: Folder) -> set[str]:
    """What would be its classes, if it were given as the data."""
    inner = _unwrapped(folder, set())
    splits = [_unwrapped(f, set()) for f in inner.folders if split_named(f.name) and f.is_nested]
    return {name_key(name) for home in splits or [inner] if _may_wrap(home) for name in home.children}


def _may_be_class(name: str) -> bool:
    """Specimens are numbered, from 1. Classes are words, perhaps after a number, or are numbered from 0."""
    word = re.sub(r"^\d{1,3}[_.-](?=[^\W\d_]{3})", "", name)
    if re.search(r"\d", word):
        return bool(re.fullmatch(r"c?0+|(class|type|grade|stage|level)[\W_]*\d+|n\d{8}", name))
    return not is_generic(word) and VIEWS.isdisjoint(words_of(word))


def _beside_the_classes(folders: list[Folder], declared: Set[str]) -> dict[Folder, str]:
    """`sorted/cat` and `sorted/dog` beside `cat` and `dog` are no third class, and nor is `test_images`."""
    names, reasons = {name_key(folder.name) for folder in folders}, {}
    total = sum(folder.size for folder in folders)
    for folder in folders:
        if (name := name_key(folder.name)) in declared or name.isdecimal():
            continue
        is_test = split_mentioned(folder.name) in ("val", "test")
        if len(_names_inside(folder) & names - {name}) > 1:
            reasons[folder] = "holds the same classes again"
        elif is_photo_store(folder.name) and not folder.is_nested and (is_test or 2 * folder.size < total):
            reasons[folder] = "is named for no class"
    return reasons if any(f not in reasons and not is_generic(f.name) for f in folders) else {}


def _refuse_whole_sets(folders: list[Folder], shown: str) -> None:
    """A specimen is in one split, as in `oak/train/tree1`. A class is in all, as in `bottle/train/good`."""
    for folder in folders:
        splits = [inner for inner in folder.folders if split_named(inner.name)]
        names = Counter(name_key(inner.name) for split in splits for inner in _subfolders(split))
        if any(count > 1 and _may_be_class(name) for name, count in names.items()):
            raise DataError(
                f"In {shown}, {listed(f.name for f in folders)} look like whole sets, with splits and "
                f'classes of their own. {GIVE_ONE}, such as "{shown}/{folder.place}". '
                f'If they are classes, add --rename "{folder.name}={folder.name}".'
            )


def _refuse_versions(folders: list[Folder], shown: str) -> None:
    """`raw/cat` and `augmented/cat` are one class twice, while `raw/day1` and `cooked/day1` are two."""
    inside = {folder: _names_inside(folder) for folder in folders}
    by_subject: dict[tuple[tuple[str, ...], str], Folder] = {}
    by_name: dict[str, Folder] = {}
    for folder, names in inside.items():
        for name in sorted(names):
            twin = by_subject.setdefault((subject_of(folder.name), name), folder)
            if words_of(twin.name) == words_of(folder.name):  # `A+` and `A-` differ by no word.
                twin = by_name.setdefault(name, folder)
                if twin is folder or not _may_be_class(name):
                    continue
                shared = names & inside[twin]
                if len(shared) < 2 or 2 * len(shared) <= min(len(names), len(inside[twin])):
                    continue
            raise DataError(
                f'In {shown}, "{twin.place}" and "{folder.place}" both hold '
                f"{listed(sorted(names & inside[twin]), 3)}, so they look like splits or versions of one "
                f'set. {GIVE_ONE}. If they are splits, rename them to "train" and "test". '
                f'If they are classes, add --rename "{folder.name}={folder.name}".'
            )


def _refuse_wrapper_among_classes(folders: list[Folder], declared: Set[str], shown: str) -> None:
    """`images/oak` and `images/elm` beside `figures/` must not become the classes "images" and "figures"."""
    nested = list(filter(_may_wrap, folders))
    generic = [folder for folder in folders if PLACEHOLDERS.intersection(words_of(folder.name)[-1:])]
    for folder in nested:
        # `PetImages` stands out beside `docs`, but `cat_images` does not beside `dog_images`.
        stands_out = nested == generic == [folder] and len(folder.children) > 1
        name = name_key(folder.name)
        if (stands_out or name in ("images", "data", "dataset")) and name not in declared:
            raise DataError(
                f'In {shown}, "{folder.place}" seems to hold the class folders, but there are other photos '
                f'beside it. Give that folder as the data, or add --rename "{folder.name}={folder.name}" '
                "if it is a class."
            )


def _read_classes(folders: list[Folder], layout: Layout, shown: str) -> None:
    """Class folders, which may each hold the splits: `oak/train`, `oak/test`."""
    divided = [f for f in folders if len({split_named(name) for name in f.children} - {None}) > 1]
    if not divided:
        layout.classes += [ClassFolder(folder, folder.name, "train") for folder in folders]
        return
    for folder in folders:
        if not folder.is_nested or not all(map(split_named, folder.children)):
            raise DataError(
                f'In {shown}, "{divided[0].place}" has split folders inside it, but "{folder.place}" has '
                "photos outside such folders. Give the folder that holds the splits, or divide every class."
            )
        splits = _by_split(folder.folders, shown)
        layout.classes += [ClassFolder(inner, folder.name, split) for split, inner in splits.items()]
    layout.notes.append("The split folders are inside the class folders.")


def subfolder_groups(classes: list[ClassFolder]) -> tuple[dict[File, str], list[str]]:
    """Each grouped photo's group, and notes. A name means the same in every split, so that leaks show."""
    groups, notes = _named_groups(classes)
    recorded = {
        photo: folder.name
        for home in classes
        for folder in home.folder.folders
        if RECORDING.fullmatch(folder.name)
        for photo in folder.photos()
    }
    if recorded:
        count = amount(len(set(recorded.values())), "recording")
        notes.append(f"Found {count}, each kept on one side of a split (--group none turns this off).")
    return groups | recorded, notes


def _named_groups(classes: list[ClassFolder]) -> tuple[dict[File, str], list[str]]:
    subfolders = [(name_key(home.label), inner) for home in classes for inner in _subfolders(home.folder)]
    owners: dict[str, set[str]] = defaultdict(set)
    for label, folder in subfolders:
        owners[name_key(folder.name)].add(label)
    labels = [label for labels in owners.values() for label in labels]
    if len(labels) == len(set(labels)):
        # With one subfolder in each class, only its name tells a specimen from a wrapper.
        subfolders = [(label, folder) for label, folder in subfolders if _names_specimen(folder.name, label)]
        owners = {name_key(folder.name): owners[name_key(folder.name)] for _, folder in subfolders}
        if len(owners) < 2:
            return {}, []

    repeated = [name for name, labels in owners.items() if len(labels) > 1]
    # `sample1` under most classes is a count that starts again. A rare repeat is an id, as is a person's.
    repeats_are_rare = 2 * len(repeated) < len(owners)
    shared = {
        name for name in repeated if PERSON.match(name) or (repeats_are_rare and re.search(r"\d", name))
    }
    groups: dict[File, str] = {}
    for label, folder in subfolders:
        name = name_key(folder.name)
        groups |= dict.fromkeys(folder.photos(), name if name in shared else f"{label}/{name}")

    notes = [
        f"Subfolders inside the classes are taken as {len(set(groups.values())):,} groups, each kept on one "
        "side of a split (--group none turns this off)."
    ]
    if shared:
        notes.append(
            f"Taken as one group under several classes: {listed(n for n in repeated if n in shared)}."
        )
    if separate := [name for name in repeated if name not in shared]:
        notes.append(
            f"Taken as a different group under each class: {listed(separate)} "
            '(--group "{group}/*" joins them).'
        )
    return groups, notes


def _other_reading(classes: list[ClassFolder]) -> list[str]:
    """A note where the subfolders could just as well be the classes. Numbered ones are specimens."""
    inside: dict[str, set[str]] = defaultdict(set)
    for home in classes:
        inside[name_key(home.label)] |= {name_key(folder.name) for folder in _subfolders(home.folder)}
    nested = [names for names in inside.values() if names]
    if len(inside) < 2 or not nested or all(re.search(r"\d", name) for name in nested[0]):
        return []
    home = next(home for home in classes if _subfolders(home.folder))
    if all(names == nested[0] for names in inside.values()):
        found = "Every class has the same subfolders"
    elif len(nested) == 1 and len(nested[0]) > 1:
        found = f'Only the class "{home.label}" has subfolders'
    else:
        return []
    return [
        f"{found}: {listed(sorted(nested[0]))}. If those are the real classes, give the folder "
        f'"{home.folder.place}" as the data.'
    ]


def _names_specimen(name: str, label: str) -> bool:
    """`cat/felix` does. `cat/raw`, `cat/cat_photos` and `cats/cat` do not."""
    subject = subject_of(name)
    spellings = {word.removesuffix("s") for word in (*subject, "".join(subject))}
    return bool(subject) and "".join(words_of(label)).removesuffix("s") not in spellings


def _subfolders(folder: Folder) -> list[Folder]:
    """`oak/images/` is only a wrapper, while `oak/tree1/` is a group even where it is alone."""
    inside = [inner for inner in folder.folders if not RECORDING.fullmatch(inner.name)]
    is_wrapper = len(inside) == 1 and name_key(inside[0].name) in PLACEHOLDERS | {name_key(folder.name)}
    return _subfolders(inside[0]) if is_wrapper else inside


def read_class_folders(pictures: Pictures, declared_classes: Collection[str], *, grouped: bool) -> Draft:
    """Without photos, if no folder can be a class. With `grouped`, subfolders of the classes are groups."""
    photos = pictures.photos
    set_aside = set_aside_in(tree_of(photos), declared_classes)
    layout = layout_of(tree_of(p for p in photos if p not in set_aside), pictures.top, declared_classes)
    groups, group_notes = subfolder_groups(layout.classes) if grouped else ({}, [])
    homes = {photo: home for home in layout.classes for photo in home.folder.photos()}
    reasons = {photo: reason for folder, reason in layout.skipped.items() for photo in folder.photos()}
    reasons |= set_aside
    draft = Draft(notes=layout.notes + _other_reading(layout.classes) + group_notes)
    for photo in photos:
        if home := homes.get(photo):
            draft.photos.append(Photo(photo.path, home.label, home.split, groups.get(photo), photo.read))
        else:
            draft.skipped.append(Skipped(photo.path, reasons.get(photo, STRAY)))
    for reason, place in SKIPPED_PLACES.items():
        if count := sum(entry.reason == reason for entry in draft.skipped):
            draft.notes.append(f"Skipped {amount(count, 'photo')} {place}.")
    draft.lost = _lost_classes(layout.classes, pictures.others)
    return draft


def _lost_classes(classes: list[ClassFolder], others: list[File]) -> dict[str, str]:
    """Folders that lie where the classes do, and hold only what cannot be read."""
    labels = {name_key(home.label) for home in classes}
    parents = {home.folder.parts[: home.folder.parts.index(home.label)] for home in classes}
    files = defaultdict(list)
    for file in others:
        for parent in parents:
            if file.parts[: len(parent)] == parent and len(file.parts) > len(parent) + 1:
                files[file.parts[len(parent)]].append(file)
    return {
        name: unread
        for name, own in files.items()
        if len(own) > 1 and name_key(name) not in labels | MASKS
        if not is_generic(name) and not means_no_label(name) and (unread := unread_format(own))
    }
