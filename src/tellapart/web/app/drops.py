"""Files that the user drops: checked one by one, kept out of sight, and then filed as one change."""

import filecmp
import os
import shutil
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, takewhile
from pathlib import Path
from typing import NamedTuple

from tellapart.data.encodings import UnknownEncodingError
from tellapart.data.layouts.folders import PERSON, RECORDING
from tellapart.data.layouts.formats import is_table_name
from tellapart.data.layouts.listing import File, is_junk, read_file
from tellapart.data.layouts.names import PLACEHOLDERS, name_key, natural_key, split_named
from tellapart.data.layouts.sheets import MAX_TABLE_BYTES
from tellapart.data.photos.decoding import preview
from tellapart.data.photos.formats import HEAD_BYTES, looks_like_photo, why_not_a_photo
from tellapart.data.samples import MASK_REASON, SplitName
from tellapart.data.transfer.archives import ARCHIVE_SUFFIX, open_archive, parts_of
from tellapart.errors import DataError, OptionError, OutputError, PhotoError
from tellapart.outputs import make_folder
from tellapart.parallel import in_parallel
from tellapart.records.skipped import Skipped
from tellapart.scratch_files import rename
from tellapart.web.app.edits import trash_place
from tellapart.web.app.folder import Filed, ProjectFolder, recording_of, understand
from tellapart.web.app.history import Change, move
from tellapart.web.app.places import INCOMING, PILE, Place, class_name, inside, unnumbered, upload_name
from tellapart.web.app.readings import Reading, pictures_among, reading_of
from tellapart.wording import amount, quoted

LARGEST_PHOTO = 500_000_000
SPARE_BYTES = 200_000_000
SECONDS_UNTIL_ABANDONED = 24 * 3600
UNUSED_TABLE = (
    "This table is not copied, and gave no photo its class. To learn from it, such as numbers or several "
    "labels a photo, go to Projects and choose “Open a folder”. Unpack an archive first."
)


@dataclass(frozen=True, slots=True)
class Arrival:
    """`parts` are its names as dropped, made safe. `stored` is its name in the drop's folder.

    It is `packed` if the first of its parts is an archive that was dropped by itself.
    """

    parts: Place
    stored: str
    packed: bool
    shown: str


class Drop:
    """Takes files from several threads. Each ends up in `arrivals` or in `skipped`.

    `tables` are skipped too, and kept only until they have been read.
    """

    def __init__(self, root: Path) -> None:
        self.name = os.urandom(8).hex()
        self.path = make_folder(inside(root, (*INCOMING, self.name)))
        self.arrivals: list[Arrival] = []
        self.tables: list[Arrival] = []
        self.skipped: list[Skipped] = []
        self._numbers, self._lock = count(1), threading.Lock()

    def scratch(self, size: int) -> Path:
        """Where to write a file that is coming in."""
        if shutil.disk_usage(self.path).free < size + SPARE_BYTES:
            raise OutputError("The disk is nearly full. Make room on it, and add the photos again.")
        with self._lock:
            return self.path / str(next(self._numbers))

    def take(self, given: str, file: Path) -> None:
        """`given` is the path under which `file` was dropped."""
        if ARCHIVE_SUFFIX.search(given):
            self._unpack(given, file)
            file.unlink()
        else:
            self._admit(given, parts_of(given), file, packed=False)

    def file_of(self, arrival: Arrival) -> File:
        """As the readers of `train` take it."""
        return File(arrival.shown, arrival.parts, partial(read_file, self.path / arrival.stored))

    def set_masks_aside(self) -> None:
        masks = {file.path for file in pictures_among(list(map(self.file_of, self.arrivals))).masks}
        for arrival in (each for each in self.arrivals if each.shown in masks):
            self.skipped.append(Skipped(arrival.shown, f"This is {MASK_REASON}."))
            (self.path / arrival.stored).unlink()
        self.arrivals = [each for each in self.arrivals if each.shown not in masks]

    def discard(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def _unpack(self, given: str, archive: Path) -> None:
        def extract(parts: Place, read: Callable[[int], bytes]) -> None:
            shown = "/".join((given, *parts))
            try:
                contents = read(HEAD_BYTES)
                if looks_like_photo(contents):
                    contents = read(LARGEST_PHOTO + 1)
                elif is_table_name(shown):
                    contents = read(MAX_TABLE_BYTES + 1)
            except OSError as error:
                self.skipped.append(Skipped(shown, f"It cannot be read: {error}."))
                return
            file = self.scratch(len(contents))
            file.write_bytes(contents)
            outer = parts_of(ARCHIVE_SUFFIX.sub("", given))
            self._admit(shown, (*outer, *parts), file, packed=len(outer) == 1)

        try:
            with open_archive(archive) as contents:
                self.skipped += [Skipped(f"{given}/{skip.path}", skip.reason) for skip in contents.skipped]
                for _ in in_parallel(lambda member: extract(member.parts, member.read), contents.members):
                    pass
        except UnknownEncodingError:
            reason = "The names in it could be read in several ways. Unpack it, and drop the folder."
            self.skipped.append(Skipped(given, reason))
        except DataError as error:
            self.skipped.append(Skipped(given, str(error).replace(str(archive), "It")))

    def _admit(self, shown: str, parts: Place, file: Path, *, packed: bool) -> None:
        if reason := _objection(parts, file):
            self.skipped.append(Skipped(shown, reason))
            if not is_table_name(shown) or any(map(is_junk, parts)):
                file.unlink()
                return
        safe = tuple(map(upload_name, parts))
        rename(file, named := Path(f"{file}-{safe[-1]}"))
        (self.tables if reason else self.arrivals).append(Arrival(safe, named.name, packed, shown))


def _objection(parts: Place, file: Path) -> str | None:
    if not parts or ".." in parts:
        return "Its name leads outside the project."
    if any(map(is_junk, parts)):
        return "This is a hidden file that the computer keeps for itself."
    if not looks_like_photo(head := read_file(file, HEAD_BYTES)):
        return why_not_a_photo(head)
    if file.stat().st_size > LARGEST_PHOTO:
        return f"The photo is larger than {LARGEST_PHOTO // 10**6} MB. Scale it down."
    try:
        preview(file, 32)
    except PhotoError as error:
        return str(error)
    return None


def clear_abandoned(root: Path) -> None:
    """These are copies, from a page that was closed in the middle of a drop."""
    for left in inside(root, INCOMING).glob("*"):
        with suppress(OSError):
            if time.time() - left.lstat().st_mtime > SECONDS_UNTIL_ABANDONED:
                shutil.rmtree(left)


class Receipt(NamedTuple):
    """`added` counts the photos for each class and for the pile."""

    added: dict[str, int]
    skipped: list[Skipped]
    notes: list[str]


def labels_in(folder: ProjectFolder, drop: Drop) -> Reading:
    """Those that tables or file names give."""
    sets = _by_archive(folder, _in_order([*drop.arrivals, *drop.tables]))
    readings = [reading_of(pictures_among(list(map(drop.file_of, together)))) for together in sets]
    labels = {path: filed for each in readings for path, filed in each.labels.items()}
    return Reading(labels, sum((r.tables for r in readings), ()), sum((r.unused for r in readings), ()))


def unclear_labels(drop: Drop, reading: Reading) -> list[str]:
    """The classes of the reading, unless the folders say the same. Only the user knows which is meant."""
    labelled = (each for each in drop.arrivals if each.shown in reading.labels)
    if all(name_key(reading.labels[each.shown].shelf) in map(name_key, each.parts[:-1]) for each in labelled):
        return []
    return sorted({filed.shelf for filed in reading.labels.values()}, key=natural_key)


def file_drop(
    folder: ProjectFolder, drop: Drop, shelf: str | None, reading: Reading, *, recorded: bool
) -> Receipt:
    """Without a `shelf`, the `reading` or else the folders name the classes. Loose photos join the pile."""
    arrivals, notes = _in_order(drop.arrivals), list[str]()
    tables = {*reading.tables, *reading.unused}
    skipped = [skip for skip in drop.skipped if skip.path not in tables]
    skipped += [Skipped(path, UNUSED_TABLE) for path in reading.unused]
    for table in drop.tables:
        (drop.path / table.stored).unlink()
    if shelf is not None and shelf != PILE and shelf not in folder.survey.homes:
        raise DataError(f"There is no class {quoted(shelf)} any more. Reload the page.")
    if shelf is not None and _names_classes(folder, arrivals, shelf):
        shelf = None
        notes.append("The folders are named after classes, so their photos went to those.")
    if shelf is None:
        filings = _by_folder(folder, arrivals, reading, skipped)
    else:
        group = (_new_recording(folder),) if recorded else ()
        shared = _carrier_depth(folder, arrivals, shelf)
        filings = {each: Filed(shelf, "train", group or each.parts[shared:-1]) for each in arrivals}

    homes = _homes(folder, {(filed.shelf, filed.split) for filed in filings.values()}, notes)
    wanted = {each: (*homes[to.shelf, to.split], *to.group, each.parts[-1]) for each, to in filings.items()}
    for arrival in () if recorded else _already_there(folder, drop, wanted):
        skipped.append(Skipped("/".join(arrival.parts), "This photo is there already."))
        (drop.path / arrival.stored).unlink()
        del wanted[arrival]
    targets = dict(zip(wanted, folder.free_places(wanted.values()), strict=True))
    if targets:
        classes = tuple(home for (label, _), home in homes.items() if label != PILE)
        arriving = {place: filings[arrival].shelf for arrival, place in targets.items()}
        folder.check((), arriving, [*folder.class_folders(), *classes])
        # They come by way of the trash, so that undoing this puts them there.
        trash = trash_place()
        move(drop.path, inside(folder.root, trash))
        moves = tuple(folder.history.planned((*trash, each.stored), place) for each, place in targets.items())
        where = "" if shelf is None or shelf == PILE else f" to {quoted(shelf)}"
        folder.make(Change(f"Added {amount(len(moves), 'photo')}{where}", moves, classes))
    return Receipt(dict(Counter(filings[arrival].shelf for arrival in targets)), skipped, notes)


def unclear_folders(folder: ProjectFolder, drop: Drop, shelf: str) -> list[str]:
    """The folders of an archive that was dropped on a class, if they may be classes as well as specimens."""
    packed = [each for each in drop.arrivals if each.packed]
    if shelf == PILE or _has_groups(folder, shelf) or _names_classes(folder, drop.arrivals, shelf):
        return []
    names = set()
    for arrivals in _by_archive(folder, packed):
        if len(inner := {each.parts[-2] for each in arrivals}) > 1:
            names |= inner
    return [] if all(map(_names_group, names)) else sorted(names, key=natural_key)


def _in_order(arrivals: list[Arrival]) -> list[Arrival]:
    return sorted(arrivals, key=lambda each: [natural_key(part) for part in each.parts])


def _names_classes(folder: ProjectFolder, arrivals: list[Arrival], shelf: str) -> bool:
    """Whether several folders were dropped on a class, and one bears the name of another class."""
    folders = {each.parts[:-1] for each in arrivals}
    named = {folder.survey.class_like(name) for name in set(chain.from_iterable(folders))}
    return shelf != PILE and len(folders) > 1 and bool(named - {None, shelf})


def _already_there(folder: ProjectFolder, drop: Drop, wanted: dict[Arrival, Place]) -> list[Arrival]:
    """Also under a numbered name. One for the pile may have been labelled since it was first added."""
    present = defaultdict(list)
    for place in folder.survey.photos:
        present[unnumbered(place[-1]), folder.size(place)].append(place)
    return [
        arrival
        for arrival, target in wanted.items()
        if any(
            filecmp.cmp(inside(folder.root, place), drop.path / arrival.stored, shallow=False)
            for place in present[unnumbered(target[-1]), (drop.path / arrival.stored).stat().st_size]
            if target[0] == PILE or place[:-1] == target[:-1]
        )
    ]


def _by_archive(folder: ProjectFolder, arrivals: list[Arrival]) -> list[list[Arrival]]:
    """Each archive is a set of its own, unless it is named after a split or a class, as a folder would be."""
    sets = defaultdict(list)
    for each in arrivals:
        top = each.parts[0]
        is_own_set = each.packed and not split_named(top) and not folder.survey.class_like(top)
        sets[top if is_own_set else None].append(each)
    return list(sets.values())


def _by_folder(
    folder: ProjectFolder, arrivals: list[Arrival], reading: Reading, skipped: list[Skipped]
) -> dict[Arrival, Filed]:
    filings, spellings = {}, dict[str, str]()
    for together in _by_archive(folder, arrivals):
        # In a folder that bears a class's name, subfolders are groups, unless they name classes too.
        tops = {each.parts[:1]: folder.survey.class_like(each.parts[0]) for each in together}
        known = [
            top
            for top, label in tops.items()
            if label
            and not _names_classes(folder, [each for each in together if each.parts[:1] == top], label)
        ]
        try:
            if any(each.shown in reading.labels for each in together):
                dropped = {each.parts: reading.labels.get(each.shown, Filed(PILE)) for each in together}
            else:
                dropped = understand({each.parts for each in together}, known, "what you dropped").photos
            names = {filed.shelf for filed in dropped.values()} - {PILE}
            shelves = {name: _shelf_for(folder, name, is_alone=len(names) == 1) for name in names}
        except (DataError, OptionError) as error:
            raise DataError(
                f"Nothing was added. {str(error).partition('. ')[0]}. Make the classes here, and drop each "
                'one\'s photos on it. Where a name is refused, add a word to it, as in "train class".'
            ) from error
        for arrival in together:
            if filed := dropped.get(arrival.parts):
                shelf = shelves.get(filed.shelf, PILE)
                filings[arrival] = filed._replace(shelf=spellings.setdefault(name_key(shelf), shelf))
            else:
                skipped.append(Skipped("/".join(arrival.parts), f"This is {MASK_REASON}."))
    return filings


def _shelf_for(folder: ProjectFolder, label: str, *, is_alone: bool) -> str:
    """A lone folder called "Photos" names no class."""
    is_nameless = is_alone and name_key(label) in PLACEHOLDERS
    return folder.survey.class_like(label) or (PILE if is_nameless else class_name(label))


def _homes(
    folder: ProjectFolder, needed: set[tuple[str, SplitName]], notes: list[str]
) -> dict[tuple[str, SplitName], Place]:
    """A project without classes takes on the splits of what is dropped. Any other keeps its own."""
    survey = folder.survey
    splits = {split for shelf, split in needed if shelf != PILE}
    if not survey.homes and "train" in splits and len(splits) > 1:
        return {(shelf, s): survey.home(shelf, s) if shelf == PILE else (s, shelf) for shelf, s in needed}
    notes += [
        f"This project keeps no {split} photos apart, so those that were dropped joined the others."
        for split in sorted(splits - survey.splits - {"train"})
    ]
    return {(shelf, split): survey.home(shelf, split) for shelf, split in needed}


def _carrier_depth(folder: ProjectFolder, arrivals: list[Arrival], shelf: str) -> int:
    """A folder around all that is dropped is no group, unless it names a person or the class has groups."""
    levels = zip(*(each.parts[:-1] for each in arrivals), strict=False)
    shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    if not shared or any(len(each.parts) > len(shared) + 1 for each in arrivals):
        return len(shared)
    return len(shared) - (_has_groups(folder, shelf) or _names_group(shared[-1]))


def _has_groups(folder: ProjectFolder, shelf: str) -> bool:
    present = {folder.survey.photos[place] for place in folder.shelves.get(shelf, ())}
    return shelf != PILE and any(filed.group and not recording_of(filed) for filed in present)


def _names_group(name: str) -> bool:
    return bool(PERSON.match(name_key(name)) or RECORDING.fullmatch(name))


def _new_recording(folder: ProjectFolder) -> str:
    taken = set(map(recording_of, folder.survey.photos.values()))
    names = (time.strftime("recording-%Y%m%d-%H%M%S", time.localtime(at)) for at in count(int(time.time())))
    return next(name for name in names if name not in taken)
