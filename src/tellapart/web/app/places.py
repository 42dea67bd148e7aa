"""Names and places in a project's folder, and the one gate through which they become paths on disk."""

import json
import os
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TypeVar

import msgspec

from tellapart.data.layouts.folders import RECORDING
from tellapart.data.layouts.listing import LONGEST_BYTES, is_junk, why_no_folder_name
from tellapart.data.layouts.names import PLACEHOLDERS, UNLABELLED, name_key, split_named, tidy
from tellapart.errors import DataError, OptionError
from tellapart.outputs import Output, make_folder
from tellapart.places import DEVICE, FORBIDDEN
from tellapart.wording import printable, quoted

T = TypeVar("T")

Place = tuple[str, ...]
"""The names that lead from the project's folder to a file or folder."""

LONGEST_NAME = 60
PILE = "_unlabelled"
# Hidden, so that the command line reads past all that the app keeps.
OWN: Place = (".tellapart",)
TRASH, CHANGES, INCOMING, MODELS = ((*OWN, name) for name in ("trash", "changes", "incoming", "models"))


def inside(root: Path, place: Place, *, may_be_link: bool = False) -> Path:
    """`root` is a real path. Refuses a place that would leave it, by its names or through a link."""
    if place and all(
        name not in ("", "..") and "\0" not in name and Path(name).name == name for name in place
    ):
        path = root.joinpath(*place)
        # Only what exists: Windows respells a missing path if another thread makes its parent meanwhile.
        solid = next(filter(os.path.lexists, (path, *path.parents)[may_be_link:]), root)
        if Path(os.path.realpath(solid)) == solid:
            return path
    raise DataError(f"{quoted('/'.join(place))} is a link or lies outside the project, so it is left alone.")


def photo_id(place: Place) -> str:
    """A file name need not be valid text, so the page knows a photo by this."""
    return urlsafe_b64encode(os.fsencode("/".join(place))).decode()


def place_of(identifier: str) -> Place:
    try:
        place = tuple(os.fsdecode(urlsafe_b64decode(identifier)).split("/"))
    except ValueError:
        place = ()
    if not place or any(map(is_junk, place)):
        raise DataError("There is no such photo in this project. Reload the page.")
    return place


def write_record(root: Path, place: Place, record: object) -> None:
    """Python's own encoder, since it can write a file name that is not valid text."""
    path = inside(root, place)
    make_folder(path.parent)
    Output(path, b"").write([json.dumps(msgspec.to_builtins(record)).encode()])


def read_record(root: Path, place: Place, kind: type[T]) -> T | None:
    """None if the file is missing or damaged. It travels with the folder, so what it says is checked."""
    try:
        return msgspec.convert(json.loads(inside(root, place).read_bytes()), kind)
    except (OSError, ValueError, DataError, msgspec.ValidationError):
        return None


def folder_name(typed: str) -> str:
    """The name, tidied, if it can be a folder's on Windows, macOS and Linux."""
    name = tidy(typed)
    if not name:
        raise OptionError("Type a name first.")
    if len(name) > LONGEST_NAME:
        raise OptionError(f"The name {quoted(name)} is too long. Keep it to {LONGEST_NAME} letters.")
    if cause := why_no_folder_name(name):
        raise OptionError(f"The name {quoted(name)} {cause}.")
    return name


def class_name(typed: str) -> str:
    name = folder_name(typed)
    key = name_key(name)
    if split_named(name):
        meaning = "photos that are set apart for training or scoring"
    elif UNLABELLED & {key, f"_{key}"}:
        meaning = "photos that have no label yet"
    elif key in PLACEHOLDERS or RECORDING.fullmatch(name):
        meaning = "a folder that only holds other folders or photos"
    else:
        return name
    raise OptionError(f'The name {quoted(name)} is kept for {meaning}. Add a word, as in "{name} class".')


def upload_name(given: str) -> str:
    """The nearest name to an upload's that every system can store, and that is not hidden."""
    name = FORBIDDEN.sub("_", printable(tidy(given))).strip(". ") or "photo"
    if DEVICE.match(name) or is_junk(name):
        name = f"_{name}"
    stem, suffix = _split(name)
    return stem.encode()[: LONGEST_BYTES - len(suffix.encode())].decode(errors="ignore") + suffix


def free_name(name: str, is_taken: Callable[[str], bool]) -> str:
    """`1.jpg`, or else `1 (2).jpg` and so on."""
    if not is_taken(name):
        return name
    stem, suffix = _split(name)
    return next(other for n in count(2) if not is_taken(other := f"{stem} ({n}){suffix}"))


def unnumbered(name: str) -> str:
    """The same for all the names that `free_name` may give for one, also in several steps."""
    stem, suffix = _split(name.casefold())
    return re.sub(r"( \(\d+\))+$", "", stem) + suffix


def _split(name: str) -> tuple[str, str]:
    suffix = PurePosixPath(name).suffix
    return (name.removesuffix(suffix), suffix) if len(suffix) <= 6 else (name, "")
