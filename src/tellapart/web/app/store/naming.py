"""Names that mean the same on every system, and to our own readers."""

import re
from collections.abc import Callable
from itertools import count
from pathlib import PurePosixPath

from tellapart.datasets.filing import PLACEHOLDERS
from tellapart.datasets.layout import RECORDING
from tellapart.datasets.names import name_key, tidy
from tellapart.datasets.splits import UNLABELLED, split_named
from tellapart.datasets.walking import is_junk
from tellapart.errors import OptionError
from tellapart.wording import printable, quoted

LONGEST_NAME, LONGEST_FILE_NAME = 60, 200  # characters; bytes, which leaves room for a number
FORBIDDEN = re.compile(r'[<>:"/\\|?*]')
DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)", re.IGNORECASE)


def folder_name(typed: str) -> str:
    """The name, tidied, if it can be a folder's on Windows, macOS and Linux."""
    name = tidy(typed)
    if not name:
        raise OptionError("Type a name first.")
    if len(name) > LONGEST_NAME or len(name.encode()) > LONGEST_FILE_NAME:
        cause = f"is too long. Keep it to {LONGEST_NAME} letters"
    elif found := FORBIDDEN.search(name):
        cause = f"cannot be used, as a folder's name cannot hold the sign {found[0]}. Leave that out"
    elif printable(name) != name:
        cause = "holds an invisible sign. Type it afresh"
    elif name.startswith(".") or name.endswith("."):
        cause = "cannot be used, as a folder's name cannot start or end with a dot. Leave that out"
    elif DEVICE.match(name) or is_junk(name):
        cause = "has a special meaning to Windows or macOS. Put another word in front of it"
    else:
        return name
    raise OptionError(f"The name {quoted(name)} {cause}.")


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


def safe_name(given: str) -> str:
    """The nearest name to an upload's that every system can store, and that is not hidden."""
    name = FORBIDDEN.sub("_", printable(tidy(given))).strip(". ") or "photo"
    if DEVICE.match(name) or is_junk(name):
        name = f"_{name}"
    stem, suffix = _split(name)
    return stem.encode()[: LONGEST_FILE_NAME - len(suffix.encode())].decode(errors="ignore") + suffix


def free_name(name: str, is_taken: Callable[[str], bool]) -> str:
    """`1.jpg`, or else `1 (2).jpg` and so on."""
    if not is_taken(name):
        return name
    stem, suffix = _split(name)
    return next(other for n in count(2) if not is_taken(other := f"{stem} ({n}){suffix}"))


def _split(name: str) -> tuple[str, str]:
    suffix = PurePosixPath(name).suffix
    return (name.removesuffix(suffix), suffix) if len(suffix) <= 6 else (name, "")
