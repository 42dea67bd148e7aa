"""Moves that never replace a file, on any file system."""

import os
from contextlib import suppress
from pathlib import Path

from tellapart.web.app.store.naming import free_name


def move(source: Path, target: Path) -> None:
    """Raises an OSError if the target is taken, even by something that appears at the last moment."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if is_folder(source):
        source.rename(target)  # At most an empty folder gives way.
        return
    # Claiming the name is atomic. A hard link would be too, but memory sticks have none.
    target.touch(exist_ok=False)
    try:
        source.replace(target)
    except OSError:
        target.unlink()
        raise


def move_beside(source: Path, target: Path) -> None:
    """Like `move`, but a file takes a numbered name if need be, and a folder joins one that is there."""
    if is_folder(source) and is_folder(target) and not source.samefile(target):
        for inner in list(source.iterdir()):
            move_beside(inner, target / inner.name)
        source.rmdir()
    elif is_folder(source) and is_folder(target):
        move(source, target)  # The names differ only in case.
    else:
        move(
            source,
            target.with_name(free_name(target.name, lambda name: os.path.lexists(target.parent / name))),
        )


def drop_claim(one: Path, other: Path, size: int) -> None:
    """A crash in the middle of moving a file of this size leaves an empty one at the other end."""
    with suppress(OSError):
        sizes = {end.lstat().st_size: end for end in (one, other) if not is_folder(end)}
        if size and set(sizes) == {0, size}:
            sizes[0].unlink()


def is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not path.is_symlink()
