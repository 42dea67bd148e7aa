"""The names that people give to splits."""

import re

from tellapart.datasets.dataset import Split

SPLITS: tuple[Split, ...] = ("train", "val", "test")
UNLABELLED = frozenset({"_unlabelled", "_unlabeled"})

_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def split_named(name: str) -> Split | None:
    """Only a whole name counts: `Test_Set` is a split and `test_tube` is not."""
    return _NAMES.get(re.sub(r"[ _-]?set$", "", name.strip().lower()))


def split_mentioned(name: str) -> Split | None:
    """The split that is a word of a longer name, as in `seg_train`, `test1` or `TrainImages`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return next(filter(None, map(split_named, words)), None)
