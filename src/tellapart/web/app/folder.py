"""What a project's folder holds, understood by the same rules as `tellapart train` uses."""

import os
import threading
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tellapart.data.layouts.folders import RECORDING, layout_of, subfolder_groups
from tellapart.data.layouts.listing import MAX_FILES, File, is_junk, read_file
from tellapart.data.layouts.names import (
    SPLITS,
    UNLABELLED,
    means_no_label,
    name_key,
    natural_key,
    split_named,
    tidy,
)
from tellapart.data.layouts.pictures import set_aside_in, tree_of
from tellapart.data.photos.formats import HEAD_BYTES, has_photo_suffix, looks_like_photo
from tellapart.data.samples import MASK_REASON, SplitName
from tellapart.errors import DataError, OptionError
from tellapart.web.app.history import Change, History
from tellapart.web.app.places import PILE, Place, class_name, free_name, inside
from tellapart.wording import quoted

# The readers see only folders with photos, so an empty class is given a phantom one.
PHANTOM = ""
# A first class gets a neighbour, or its groups would be taken for the classes. No folder has such a name.
NEIGHBOUR = "/neighbour"
# Tables are looked for in the folder and just below it.
TABLE_DEPTH, MOST_TABLES = 2, 20
TABLE_SUFFIXES = ".csv", ".tsv", ".xlsx", ".json", ".jsonl"

_order = lru_cache(maxsize=200_000)(natural_key)


@dataclass(slots=True)
class Scan:
    """`photos` has their sizes and times. `folders` has those that could be opened, and if they are empty."""

    photos: dict[Place, tuple[int, int]] = field(default_factory=dict)
    folders: dict[Place, bool] = field(default_factory=dict)
    links: list[Place] = field(default_factory=list)
    tables: list[Place] = field(default_factory=list)


def _scan(root: Path) -> Scan:
    """Quick enough to do after every change. It follows no link."""
    if not os.path.isdir(root):
        raise DataError(f"The project's folder {root} is gone. Put it back, or plug its drive in again.")
    found, seen = Scan(), 0
    pending: list[Place] = [()]
    while pending:
        folder = pending.pop()
        try:
            with os.scandir(root.joinpath(*folder)) as listing:
                entries = [entry for entry in listing if not is_junk(entry.name)]
        except OSError:
            continue
        if (seen := seen + len(entries)) > MAX_FILES:
            raise DataError(
                f"{root} holds more than {MAX_FILES:,} files. Open a folder with only the photos."
            )
        found.folders[folder] = not entries
        for entry in entries:
            place = (*folder, entry.name)
            if _is_link(entry):
                found.links.append(place)
            elif entry.is_dir():
                pending.append(place)
            elif len(place) <= TABLE_DEPTH and entry.name.lower().endswith(TABLE_SUFFIXES):
                found.tables.append(place)
            elif entry.is_file() and (
                has_photo_suffix(entry.name) or _holds_photo(entry.path, entry.inode())
            ):
                with suppress(OSError):
                    found.photos[place] = entry.stat().st_size, entry.stat().st_mtime_ns
    return found


def _is_link(entry: os.DirEntry[str]) -> bool:
    """A junction on Windows leads elsewhere without being a symbolic link."""
    return entry.is_symlink() or (entry.is_dir() and Path(os.path.realpath(entry)) != Path(entry))


@lru_cache(maxsize=100_000)
def _holds_photo(path: str, inode: int) -> bool:
    with suppress(OSError):
        return looks_like_photo(read_file(path, HEAD_BYTES))
    return False


class Filed(NamedTuple):
    """`shelf` is a class or PILE. `group` is the subfolders that a photo keeps when it is moved."""

    shelf: str
    split: SplitName = "train"
    group: Place = ()


@dataclass(slots=True)
class Survey:
    """`homes` has each class's folder in each split. `problem` says why the folder cannot be understood."""

    photos: dict[Place, Filed] = field(default_factory=dict)
    homes: dict[str, dict[SplitName, Place]] = field(default_factory=dict)
    problem: str | None = None

    @property
    def classes(self) -> list[str]:
        return sorted(self.homes, key=natural_key)

    @property
    def splits(self) -> set[SplitName]:
        return {split for homes in self.homes.values() for split in homes}

    def class_like(self, name: str) -> str | None:
        return next((label for label in self.homes if name_key(label) == name_key(name)), None)

    def home(self, shelf: str, split: SplitName) -> Place:
        """Where such photos belong. A new folder is laid out like those of the other classes."""
        if shelf == PILE:
            return (PILE,) if split == "train" else (PILE, split)
        if known := self.homes.get(shelf, {}).get(split):
            return known
        for label, homes in self.homes.items():
            if split in homes:
                depth = label_depth(homes[split], label)
                return (*homes[split][:depth], shelf, *homes[split][depth + 1 :])
        if split != "train":
            return self.home(shelf, "train")
        return ("train", shelf) if self.homes else (shelf,)


def label_depth(home: Place, label: str) -> int:
    """The last name in `train/oak`, but not in `oak/train`."""
    return len(home) - (1 if name_key(home[-1]) == name_key(label) else 2)


def _survey_of(found: Scan, known_homes: Collection[Place], shown: str) -> Survey:
    """An empty folder is a class if the app knows it as one, or if it lies beside the classes."""
    empty = [place for place, is_empty in found.folders.items() if is_empty and place and _is_fit(place[-1])]
    try:
        survey = understand(found.photos, [home for home in known_homes if home in found.folders], shown)
    except DataError as error:
        return Survey(dict.fromkeys(found.photos, Filed(PILE)), problem=str(error))
    if not survey.homes:
        with suppress(DataError):
            return understand(found.photos, empty, shown)
    for place in empty:
        if not survey.class_like(place[-1]) and survey.home(place[-1], "train") == place:
            survey.homes[tidy(place[-1])] = {"train": place}
    return survey


def understand(photos: Iterable[Place], class_folders: Collection[Place], shown: str) -> Survey:
    """A photo in no class is in the pile. Raises DataError where the command line would refuse the layout."""
    files = [File("", place, bytes) for place in (*photos, *_phantoms(class_folders))]
    aside = set_aside_in(tree_of(files), ())
    classes = layout_of(tree_of(file for file in files if file not in aside), shown, ()).classes
    groups, _ = subfolder_groups(classes)

    survey = Survey(dict.fromkeys((file.parts for file in files if file not in aside), Filed(PILE)))
    survey.photos |= {file.parts: _piled(file.parts) for file in aside if aside[file] != MASK_REASON}
    spellings: dict[str, str] = {}
    for home in sorted(classes, key=lambda home: (SPLITS.index(home.split), home.label)):
        label, place = spellings.setdefault(name_key(home.label), tidy(home.label)), home.folder.parts
        if survey.homes.setdefault(label, {}).setdefault(home.split, place) != place:
            raise DataError(
                f'The classes "{label}" and "{home.label}" differ only in case or spaces. '
                "Rename one of the two folders, or put their photos together."
            )
        plain = Filed(label, home.split)
        for file in home.folder.photos():
            is_grouped = file in groups
            survey.photos[file.parts] = (
                plain._replace(group=file.parts[len(place) : -1]) if is_grouped else plain
            )
    survey.photos = {place: filed for place, filed in survey.photos.items() if place[-1] != PHANTOM}
    survey.homes.pop(NEIGHBOUR, None)
    return survey


def recording_of(filed: Filed) -> str | None:
    return filed.group[0] if filed.group and RECORDING.fullmatch(filed.group[0]) else None


def _phantoms(homes: Collection[Place]) -> list[Place]:
    is_alone = len({home[-1] for home in homes}) == 1
    neighbours = [(*home[:-1], NEIGHBOUR) for home in homes if is_alone and not split_named(home[-1])]
    return [(*home, PHANTOM) for home in (*homes, *neighbours)]


def _piled(place: Place) -> Filed:
    """`_unlabelled/test/tree1/1.jpg` remembers the split and the group that the photo came from."""
    depth = next(at for at, name in enumerate(place) if _holds_pile(name))
    inner = place[depth + 1 : -1]
    if inner and (split := split_named(inner[0])):
        return Filed(PILE, split, inner[1:])
    return Filed(PILE, next(filter(None, map(split_named, reversed(place[:depth]))), "train"), inner)


def _holds_pile(name: str) -> bool:
    return f"_{name_key(name).removeprefix('_')}" in UNLABELLED or means_no_label(name)


def _is_fit(name: str) -> bool:
    try:
        return bool(class_name(name))
    except OptionError:
        return False


class ProjectFolder:
    """Empty until the first `rescan`. Not for several threads at once: hold `lock`."""

    def __init__(self, path: Path) -> None:
        self.root, self.lock = Path(os.path.realpath(path)), threading.RLock()
        self.history, self.survey = History(self.root), Survey()
        self.links: list[Place] = []
        self.tables: list[Place] = []
        self.shelves: dict[str, list[Place]] = {}
        self._facts: dict[Place, tuple[int, int]] = {}
        self._sorted: set[str] = set()

    def rescan(self) -> None:
        found = _scan(self.root)
        self.links, self._facts = sorted(found.links), found.photos
        self.tables = sorted(found.tables, key=lambda place: (len(place), place))[:MOST_TABLES]
        self.survey = _survey_of(found, self.history.homes(), quoted(self.root.name))
        self.shelves, self._sorted = defaultdict(list), set()
        for place, filed in self.survey.photos.items():
            self.shelves[filed.shelf].append(place)

    def size(self, place: Place) -> int:
        return self._facts[place][0]

    def stamp(self, place: Place) -> str:
        """Tells a photo from another that takes its name later. It survives a move and its undoing."""
        return "{}-{}".format(*self._facts[place])

    def shelf(self, name: str) -> list[Place]:
        """The photos of a class or of the pile, in natural order."""
        places = self.shelves.get(name, [])
        if name not in self._sorted:
            places.sort(key=lambda place: [_order(part) for part in place])
            self._sorted.add(name)
        return places

    def fingerprint(self, shelves: Iterable[str]) -> int:
        """Changes when a photo joins or leaves one of them, or gives way to one of another size."""
        places = (place for name in shelves for place in self.shelves.get(name, ()))
        return sum(zlib.crc32(os.fsencode("/".join(place)), self.size(place)) for place in places)

    def filed(self, place: Place) -> Filed:
        if place not in self.survey.photos:
            raise DataError(f"{quoted('/'.join(place))} has been moved or removed since it was shown.")
        return self.survey.photos[place]

    def free_places(self, wanted: Iterable[Place]) -> list[Place]:
        """Numbers the names that are taken, on disk or by one another, whatever their case."""
        taken: dict[Place, set[str]] = {}
        places = []
        for *parents, name in wanted:
            if (parent := tuple(parents)) not in taken:
                path = inside(self.root, parent)
                taken[parent] = (
                    {other.name.casefold() for other in path.iterdir()} if path.is_dir() else set()
                )
            places.append((*parent, _reserve(name, taken[parent])))
        return places

    def make(self, change: Change) -> None:
        """The history learns of the classes, so that one which is left empty stays a class."""
        homes = {*change.homes, *self.class_folders()} - self.history.homes()
        with self.rescanning():
            self.history.make(replace(change, homes=tuple(sorted(homes))))

    @contextmanager
    def rescanning(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.rescan()

    def check(
        self, leaving: Iterable[Place], arriving: Mapping[Place, str], homes: Collection[Place]
    ) -> None:
        """Refuses a change after which the readers would not see each arriving photo on its shelf."""
        if self.survey.problem:
            raise DataError(self.survey.problem)
        staying = self.survey.photos.keys() - set(leaving)
        try:
            after = understand([*staying, *arriving], homes, quoted(self.root.name)).photos
        except DataError as error:
            cause = str(error).partition(". ")[0]
            raise DataError(f"That would make the folder unclear. {cause}. Try another name.") from error
        for place, shelf in arriving.items():
            if place not in after or after[place].shelf != shelf:
                raise DataError(
                    f"Photos in {quoted('/'.join(place[:-1]))} would not be read as {quoted(shelf)}, "
                    "as that name has a special meaning beside the other folders. Use another name."
                )

    def from_inside(self, text: str) -> str:
        """With the paths in it starting at the project's folder."""
        return text.replace(f"{self.root}{os.sep}", "")

    def class_folders(self) -> list[Place]:
        return [home for homes in self.survey.homes.values() for home in homes.values()]


def _reserve(name: str, taken: set[str]) -> str:
    name = free_name(name, lambda other: other.casefold() in taken)
    taken.add(name.casefold())
    return name
