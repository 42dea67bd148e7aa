"""The app's small JSON files. They travel with a folder, so what they say is checked."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec

from tellapart.errors import DataError
from tellapart.outputs import Output, make_folder
from tellapart.web.app.store.paths import Place, inside

T = TypeVar("T")


def note_down(root: Path, place: Place, record: object) -> None:
    """Python's own encoder, since it can write a file name that is not valid text."""
    path = inside(root, place)
    make_folder(path.parent)
    Output(path, b"").write([json.dumps(msgspec.to_builtins(record)).encode()])


def recall(root: Path, place: Place, kind: type[T]) -> T | None:
    """None if the file is missing or damaged."""
    try:
        return msgspec.convert(json.loads(inside(root, place).read_bytes()), kind)
    except (OSError, ValueError, DataError, msgspec.ValidationError):
        return None
