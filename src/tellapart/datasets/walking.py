"""Walks folders in natural order, through links, past the files that systems leave behind."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tellapart.datasets.names import natural_key
from tellapart.photos.formats import HEAD_BYTES, has_photo_suffix, looks_like_photo

MANIFEST = "tellapart-manifest.csv"  # `collect` keeps it beside the photos.
JUNK = frozenset({"__macosx", "@eadir", "thumbs.db", "desktop.ini", "icon\r", MANIFEST})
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
    for given in paths:
        path = os.fspath(given)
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
        return has_photo_suffix(entry.parts[-1]) or looks_like_photo(read_file(entry.path, HEAD_BYTES))
    except OSError:
        return True


def walk(top: str, *, with_manifests: bool = False) -> Iterator[Entry]:
    real_top = Path(os.path.realpath(top))
    followed: set[Path] = set()
    # Each pending item carries the real locations of the folders above it, to recognise a loop.
    pending: list[tuple[Entry, tuple[Path, ...] | None]] = [(Entry(top, ()), ())]
    while pending:
        entry, above = pending.pop()
        if above is None:
            yield entry
            continue
        real = Path(os.path.realpath(entry.path))
        if above and real != above[-1] / entry.parts[-1]:
            if real in followed or _is_read_anyway(real, real_top, above):
                yield Entry(entry.path, entry.parts, "a link that loops or repeats a folder", is_repeat=True)
                continue
            followed.add(real)
        try:
            with os.scandir(entry.path) as scan:
                children = sorted(scan, key=lambda child: natural_key(child.name), reverse=True)
        except OSError as error:
            yield Entry(entry.path, entry.parts, f"the folder cannot be opened: {error.strerror}")
            continue
        for child in children:
            if not is_junk(child.name) or (with_manifests and child.name == MANIFEST):
                is_folder, problem = _inspect(child)
                below = Entry(child.path, (*entry.parts, child.name), problem)
                pending.append((below, (*above, real) if is_folder else None))


def _inspect(child: os.DirEntry[str]) -> tuple[bool, str | None]:
    """Whether it is a folder, and why it cannot be used."""
    try:
        if child.is_dir() or child.is_file():
            return child.is_dir(), None
        child.stat()
    except OSError:
        return False, "a link that leads nowhere"
    return False, NOT_A_FILE


def _is_read_anyway(target: Path, top: Path, above: tuple[Path, ...]) -> bool:
    """A link that leads back up, or to a folder nearer the top: `oak/more -> ../elm` holds no oaks."""
    if any(folder.is_relative_to(target) for folder in above):
        return True
    if not target.is_relative_to(top):
        return False
    place = target.relative_to(top).parts
    return len(place) < len(above) and not any(map(is_junk, place))
