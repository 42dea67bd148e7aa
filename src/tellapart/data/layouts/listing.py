"""Walks folders in order, and lists a folder or an archive alike, so that the same rules read both."""

import heapq
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from tellapart.data.layouts.names import natural_key
from tellapart.data.photos.formats import HEAD_BYTES, has_photo_suffix, looks_like_photo, why_unread
from tellapart.errors import DataError, PhotoError
from tellapart.places import DEVICE, FORBIDDEN, expanded
from tellapart.progress import OnProgress, Progress
from tellapart.records.skipped import Skipped
from tellapart.wording import printable

if TYPE_CHECKING:
    from tellapart.data.transfer.archives import Contents

Named = tuple[str, str]
"""A name, and a word that goes along with it."""

MOST_HELD = 10_000


def in_natural_order(items: Iterator[Named]) -> Iterator[Named]:
    """Takes in all of `items` before it gives the first. Many are sorted in runs, in a temporary file."""
    run = sorted(islice(items, MOST_HELD), key=_key)
    if len(run) < MOST_HELD:
        yield from run
        return
    with tempfile.TemporaryFile() as file:
        runs = []
        while run:
            runs.append(_read(file, file.tell(), len(run)))
            file.writelines(f"{json.dumps(item)}\n".encode() for item in run)
            run = sorted(islice(items, MOST_HELD), key=_key)
        yield from heapq.merge(*runs, key=_key)


def _key(item: Named) -> Any:
    return natural_key(item[0])


def _read(file: IO[bytes], place: int, count: int) -> Iterator[Named]:
    for _ in range(count):
        file.seek(place)
        line = file.readline()
        place += len(line)
        name, word = json.loads(line)
        yield name, word


MANIFEST = "tellapart-manifest.csv"  # `collect` keeps it beside the photos.
SORTING_PAGE = "tellapart-sorted.html"  # `sort` leaves it beside the class folders.
JUNK = frozenset({"__macosx", "@eadir", "thumbs.db", "desktop.ini", "icon\r", MANIFEST, SORTING_PAGE})
FOLDER, FILE = "folder", "file"
NOT_A_FILE = "not an ordinary file"


@dataclass(frozen=True, slots=True)
class Entry:
    """A file at `parts` below the walk's start or, with a `problem`, something that was not entered."""

    path: str
    parts: tuple[str, ...]
    problem: str | None = None
    is_repeat: bool = False


def is_junk(name: str) -> bool:
    return name.startswith(".") or name.lower() in JUNK


def find_photos(paths: Iterable[str | os.PathLike[str]]) -> Iterator[str]:
    """Each path that is no folder, as given, and the photos in each folder, found as they are needed.

    What cannot be opened is yielded too, so that it gets an error instead of being passed over.
    """
    for path in map(expanded, paths):
        if not os.path.isdir(path):
            yield path
            continue
        yield from (entry.path for entry in walk(path) if not entry.is_repeat and _may_be_photo(entry))


def read_file(path: str | Path, size: int) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(size)


def _may_be_photo(entry: Entry) -> bool:
    if entry.problem:
        return entry.problem != NOT_A_FILE
    try:
        if has_photo_suffix(name := entry.parts[-1]):
            return True
        return looks_like_photo(head := read_file(entry.path, HEAD_BYTES)) or bool(why_unread(head, name))
    except OSError:
        return True


def walk(top: str, *, with_manifests: bool = False) -> Iterator[Entry]:
    real_top = Path(os.path.realpath(top))
    followed: set[Path] = set()
    # The folders that are being read: what is left of each, and its real location, to recognise a loop.
    unread: list[Iterator[tuple[Entry, bool]]] = [iter([(Entry(top, ()), True)])]
    above: list[Path] = []
    while unread:
        entry, is_folder = next(unread[-1], (None, False))
        if entry is None:
            del unread[-1], above[-1:]
            continue
        if not is_folder:
            yield entry
            continue
        real = Path(os.path.realpath(entry.path))
        if above and real != above[-1] / entry.parts[-1]:
            if real in followed or _is_read_anyway(real, real_top, above):
                yield Entry(entry.path, entry.parts, "a link that loops or repeats a folder", is_repeat=True)
                continue
            followed.add(real)
        unread.append(_children(entry, with_manifests))
        above.append(real)


def _children(folder: Entry, with_manifests: bool) -> Iterator[tuple[Entry, bool]]:
    """Each with whether it is a folder to enter."""

    def scanned() -> Iterator[Named]:
        with os.scandir(folder.path) as scan:
            for child in scan:
                if not is_junk(child.name) or (with_manifests and child.name == MANIFEST):
                    yield child.name, _kind(child)

    try:
        for name, kind in in_natural_order(scanned()):
            path = os.path.join(folder.path, name)  # noqa: PTH118 - a Path would respell what the user typed
            yield Entry(path, (*folder.parts, name), None if kind in (FOLDER, FILE) else kind), kind == FOLDER
    except OSError as error:
        yield Entry(folder.path, folder.parts, f"the folder cannot be opened: {error.strerror}"), False


def _kind(child: os.DirEntry[str]) -> str:
    """FOLDER, FILE, or why it cannot be used."""
    try:
        if child.is_dir() or child.is_file():
            return FOLDER if child.is_dir() else FILE
        child.stat()
    except OSError:
        return "a link that leads nowhere"
    return NOT_A_FILE


def _is_read_anyway(target: Path, top: Path, above: list[Path]) -> bool:
    """A link that leads back up, or to a folder nearer the top: `oak/more -> ../elm` holds no oaks."""
    if any(folder.is_relative_to(target) for folder in above):
        return True
    if not target.is_relative_to(top):
        return False
    place = target.relative_to(top).parts
    return len(place) < len(above) and not any(map(is_junk, place))


MAX_FILES = 1_000_000


@dataclass(frozen=True, slots=True, eq=False)
class File:
    """`path` is how the user knows it, and `parts` lead to it from the listing's top.

    `fetch` can be pickled for a cluster's worker. It is a partial whose first argument is the file on disk.
    """

    path: str
    parts: tuple[str, ...]
    fetch: Callable[[int], bytes]

    def read(self, size: int = -1) -> bytes:
        try:
            return self.fetch(size)
        except OSError as error:
            raise PhotoError(f"cannot be read: {error.strerror or error}") from error

    @property
    def holder(self) -> str | None:
        """The file itself or its archive, in full. None for our own copy: a download, or an unpacked tar."""
        holder = str(self.fetch.args[0]) if isinstance(self.fetch, partial) else None
        return holder if holder and str(Path(self.path).absolute()).startswith(holder) else None


@dataclass(frozen=True, slots=True)
class Listing:
    top: str
    files: list[File]
    skipped: list[Skipped]


def list_folder(folder: Path, on_progress: OnProgress) -> Listing:
    listing = Listing(str(folder), [], [])
    start = folder.absolute()  # Photos stay readable if the working folder changes.
    for count, entry in enumerate(walk(str(folder)), start=1):
        if count > MAX_FILES:
            raise DataError(
                f"{folder} holds more than {MAX_FILES:,} files, which is the limit. "
                "Give a folder that holds only the photos."
            )
        if count % 1000 == 0:
            on_progress(Progress("Finding photos", count))
        path = str(Path(entry.path))
        if entry.problem and not entry.parts:
            raise DataError(f"{folder}: {entry.problem}.")
        if entry.problem:
            listing.skipped.append(Skipped(path, entry.problem))
        else:
            listing.files.append(File(path, entry.parts, partial(read_file, start.joinpath(*entry.parts))))
    return listing


def list_archive(shown: str, contents: "Contents") -> Listing:
    order = cache(natural_key)
    members = [member for member in contents.members if not any(map(is_junk, member.parts))]
    members.sort(key=lambda member: [order(part) for part in member.parts])
    files = [File("/".join((shown, *member.parts)), member.parts, member.read) for member in members]
    skipped = [
        Skipped(f"{shown}/{entry.path}", entry.reason)
        for entry in contents.skipped
        if not any(is_junk(part) and part != ".." for part in entry.path.split("/"))
    ]
    return Listing(shown, files, skipped)


def photos_in(listing: Listing) -> tuple[list[File], list[Skipped]]:
    """The photos, and the reasons for all else. A broken `x.jpg` counts, for the decoder to explain."""
    photos, skipped = [], list(listing.skipped)
    for file in listing.files:
        try:
            name = file.parts[-1]
            head = b"" if has_photo_suffix(name) else file.read(HEAD_BYTES)
            if reason := why_unread(head, name):
                skipped.append(Skipped(file.path, reason))
            elif has_photo_suffix(name) or looks_like_photo(head):
                photos.append(file)
            else:
                skipped.append(Skipped(file.path, "not a photo"))
        except PhotoError as error:
            skipped.append(Skipped(file.path, str(error)))
    return photos, skipped


LONGEST_BYTES = 200  # which leaves room for a number


def why_no_folder_name(name: str) -> str | None:
    """The rest of a sentence that starts with the name."""
    if len(name.encode()) > LONGEST_BYTES:
        return "is too long. Shorten it"
    if found := FORBIDDEN.search(name):
        return f"cannot be used, as a folder's name cannot hold the sign {found[0]}. Leave that out"
    if printable(name) != name:
        return "holds an invisible sign. Type it afresh"
    if name.startswith(".") or name.endswith("."):
        return "cannot be used, as a folder's name cannot start or end with a dot. Leave that out"
    if DEVICE.match(name) or is_junk(name):
        return "has a special meaning to Windows or macOS. Put another word in front of it"
    return None
