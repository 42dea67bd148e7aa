"""Decides which photos teach the model and which score it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from tellapart.backbones.examining import Examined
from tellapart.datasets.dataset import Dataset, Photo, Split
from tellapart.datasets.subsets import FEWEST_TO_TRAIN
from tellapart.errors import DataError
from tellapart.grouping.linking import Groups
from tellapart.records.score import ScoredOn
from tellapart.records.skipped import Skipped
from tellapart.wording import amount, listed

SCORED_ON: dict[Split, ScoredOn] = {"test": "test", "val": "validation"}


@dataclass(frozen=True)
class Roles:
    """`learning` and `scoring` are rows of the examined photos. With cross-validation they are the same."""

    classes: tuple[str, ...]
    learning: NDArray[np.intp]
    scoring: NDArray[np.intp]
    on: ScoredOn
    left_out: tuple[Skipped, ...]
    notes: tuple[str, ...]


def scoring_split(photos: Iterable[Photo]) -> Split | None:
    present = {photo.split for photo in photos}
    return next((split for split in SCORED_ON if split in present), None)


def learnable_classes(dataset: Dataset) -> tuple[str, ...]:
    """The classes to learn. Refuses, before any photo is read, data that cannot make a model."""
    scoring = scoring_split(dataset.photos)
    learning = [photo for photo in dataset.photos if photo.split != scoring]
    present = {photo.label for photo in learning}
    classes = tuple(name for name in dataset.classes if name in present)
    if len(classes) < 2:
        found = f"only one class, {listed(classes)}," if classes else "no photos"
        raise DataError(
            f"{dataset.name} has {found} to train on; training needs two classes or more. "
            "Put each class's photos in a folder of its own."
        )
    _require_enough(classes, learning, dataset, ())
    return classes


def assign_roles(dataset: Dataset, examined: Examined, copies: Groups) -> Roles:
    classes, photos = learnable_classes(dataset), examined.photos
    known = set(classes)
    split = scoring_split(photo for photo in photos if photo.label in known)
    originals = {copies[row]: photo for row, photo in enumerate(photos) if photo.split == split}

    learning, scoring, leaks, strangers = [], [], [], []
    for row, photo in enumerate(photos):
        if photo.label not in known:
            strangers.append(Skipped(photo.path, f'No training photo is of its class, "{photo.label}".'))
        elif photo.split == split:
            scoring.append(row)
        elif original := originals.get(copies[row]):
            leaks.append(Skipped(photo.path, f"It is a copy of the {split} photo {original.path}."))
        else:
            learning.append(row)
    _require_enough(classes, [photos[row] for row in learning], dataset, [*examined.skipped, *leaks])

    notes = []
    if (wanted := scoring_split(dataset.photos)) != split:
        notes.append(f"No photo of the {wanted} split can be used, so the score does not come from it.")
    if split == "test" and any(photo.split == "val" for photo in photos):
        notes.append("The validation photos are learned from too: cross-validation chooses the settings.")
    if leaks:
        notes.append(f"Left out of training, as copies of {split} photos: {amount(len(leaks), 'photo')}.")
    if strangers:
        missing = listed(name for name in dataset.classes if name not in known)
        notes.append(
            f"Not scored, as there is no training photo of {missing}: {amount(len(strangers), 'photo')}."
        )
    return Roles(
        classes,
        np.array(learning, np.intp),
        np.array(scoring or learning, np.intp),
        SCORED_ON[split] if split else "cross-validation",
        (*leaks, *strangers),
        tuple(notes),
    )


def labels_of(examined: Examined, rows: NDArray[np.intp], classes: Sequence[str]) -> NDArray[np.intp]:
    position = {name: index for index, name in enumerate(classes)}
    return np.array([position[examined.photos[row].label] for row in rows], np.intp)


def _require_enough(
    classes: Sequence[str], usable: Sequence[Photo], dataset: Dataset, lost: Sequence[Skipped]
) -> None:
    counts = Counter(photo.label for photo in usable)
    short = [name for name in classes if counts[name] < FEWEST_TO_TRAIN]
    if not short:
        return
    name, *others = short
    paths = [photo.path for photo in dataset.photos if photo.label == name and photo.split != "test"]
    why = next((f" {skip.path} cannot be used: {skip.reason}" for skip in lost if skip.path in paths), "")
    also = f" The same goes for {listed(others)}." if others else ""
    where = "among those that --limit kept" if dataset.is_subset else f"in {PurePath(paths[0]).parent}"
    advice = "Raise --limit." if dataset.is_subset else "Add photos or remove the class."
    raise DataError(
        f'Class "{name}" has {amount(counts[name], "usable photo")} {where}; '
        f"training needs {FEWEST_TO_TRAIN}. {advice}{also}{why}"
    )
