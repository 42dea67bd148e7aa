"""Opens whatever the user gave as DATA."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tellapart.datasets.classes import settle_classes
from tellapart.datasets.dataset import Dataset
from tellapart.datasets.folders import read_class_folders
from tellapart.datasets.listing import list_archive, list_folder
from tellapart.datasets.patterns import group_by_pattern
from tellapart.errors import DataError
from tellapart.progress import OnProgress, quiet
from tellapart.transfer.archives import ARCHIVE_SUFFIX, open_archive


@contextmanager
def open_dataset(
    data: str | os.PathLike[str],
    *,
    rename: Mapping[str, str] | None = None,
    group: str | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    on_progress: OnProgress = quiet,
) -> Iterator[Dataset]:
    """The labelled photos in a folder or an archive, which can be read until the context ends."""
    path = Path(data)
    if not path.exists():
        raise DataError(f"{path} does not exist. Check the path.")
    with ExitStack() as stack:
        if path.is_dir():
            listing = list_folder(path, on_progress)
        else:
            listing = list_archive(str(path), stack.enter_context(open_archive(path, on_progress)))
        draft = read_class_folders(listing, list(rename or {}), group_subfolders=group is None)
        if group:
            group_by_pattern(draft, group)
        yield settle_classes(ARCHIVE_SUFFIX.sub("", path.resolve().name), draft, rename or {})
