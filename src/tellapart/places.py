"""Paths as callers give them, names that are safe on every system, and the cache's folder."""

import os
import re
import unicodedata
from pathlib import Path

from platformdirs import user_cache_path

PathLike = str | os.PathLike[str]

MAX_NAME_BYTES = 120
FORBIDDEN = re.compile(r'[<>:"/\\|?*]')
DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\.|$)", re.IGNORECASE)


def cache_folder() -> Path:
    """`TELLAPART_CACHE`, or else the platform's cache folder. It may not exist yet."""
    chosen = os.environ.get("TELLAPART_CACHE")
    return Path(os.path.expanduser(chosen)) if chosen else user_cache_path("tellapart", appauthor=False)


def expanded(path: PathLike) -> str:
    """Windows' shells leave `~` to the program. A file may also have such a name."""
    return os.fspath(path) if os.path.lexists(path) else os.path.expanduser(path)


def checkpoint_folder() -> Path:
    return cache_folder() / "checkpoints"


def checkpoint_files() -> list[Path]:
    """By name, since the cache's folder may hold other things too."""
    return list(checkpoint_folder().glob("tellapart-*"))


def safe_name(name: str) -> str:
    """No separator, no leading dot to hide or climb with, and nothing that Windows refuses."""
    spaced = " ".join(unicodedata.normalize("NFC", name).split())
    plain = FORBIDDEN.sub("_", "".join(c if c.isprintable() else "_" for c in spaced))
    plain = re.sub(r"^\.", "_", plain).encode()[:MAX_NAME_BYTES].decode(errors="ignore").rstrip(". ")
    return f"_{plain}" if not plain or DEVICE.match(plain) else plain
