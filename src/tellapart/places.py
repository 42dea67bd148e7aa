"""Paths as callers give them, and the folder for what tellapart can make again."""

import os
from pathlib import Path

from platformdirs import user_cache_path

PathLike = str | os.PathLike[str]


def cache_folder() -> Path:
    """`TELLAPART_CACHE`, or else the platform's cache folder. It may not exist yet."""
    chosen = os.environ.get("TELLAPART_CACHE")
    return Path(os.path.expanduser(chosen)) if chosen else user_cache_path("tellapart", appauthor=False)


def checkpoint_folder() -> Path:
    return cache_folder() / "checkpoints"


def checkpoint_files() -> list[Path]:
    """By name, since the cache's folder may hold other things too."""
    return list(checkpoint_folder().glob("tellapart-*"))
