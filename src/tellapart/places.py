"""Where tellapart keeps what it can make again."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """`TELLAPART_CACHE`, or else the platform's cache folder. It may not exist yet."""
    chosen = os.environ.get("TELLAPART_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("tellapart", appauthor=False)
