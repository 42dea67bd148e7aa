"""Decides which photos can fairly score a model that was trained earlier."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tellapart.backbones.examining import Examined
from tellapart.datasets.dataset import Dataset
from tellapart.datasets.names import match_classes
from tellapart.errors import DataError
from tellapart.grouping.linking import Groups
from tellapart.grouping.roles import SCORED_ON, scoring_split
from tellapart.records.card import Card
from tellapart.records.score import ScoredOn
from tellapart.records.skipped import Skipped
from tellapart.wording import amount, listed


def photos_to_evaluate(dataset: Dataset, classes: Sequence[str]) -> tuple[Dataset, ScoredOn]:
    """The test photos, else the validation photos, else all: as one test split, under the model's names."""
    split = scoring_split(dataset.photos)
    chosen = [photo for photo in dataset.photos if photo.split == (split or "train")]
    names = match_classes(dataset.classes, classes)
    photos = tuple(
        replace(photo, label=names[photo.label], split="test") for photo in chosen if photo.label in names
    )
    if not photos:
        raise DataError(
            f"{dataset.name} has the classes {listed(dataset.classes)}, and the model knows "
            f"{listed(classes)}. Give photos of its classes, or match the names with --rename old=new."
        )
    strangers = [photo for photo in chosen if photo.label not in names]
    notes = list(dataset.notes)
    if others := len(dataset.photos) - len(chosen):
        notes.append(f"Only the {split} split is scored; not read: {amount(others, 'other photo')}.")
    if strangers:
        unknown = listed(dict.fromkeys(photo.label for photo in strangers))
        notes.append(f"Not scored, as the model does not know {unknown}: {amount(len(strangers), 'photo')}.")
    skipped = tuple(Skipped(photo.path, f'The model has no class "{photo.label}".') for photo in strangers)
    present = {photo.label for photo in photos}
    kept = tuple(name for name in classes if name in present)
    narrowed = replace(
        dataset, classes=kept, photos=photos, skipped=dataset.skipped + skipped, notes=tuple(notes)
    )
    return narrowed, SCORED_ON[split or "test"]


def unseen_rows(
    dataset: Dataset, examined: Examined, copies: Groups, card: Card
) -> tuple[NDArray[np.intp], tuple[Skipped, ...], tuple[str, ...]]:
    """The rows that the model did not learn from, the others, and a sentence if there are any."""
    if not examined.photos:
        first = examined.skipped[0]
        raise DataError(f"No photo in {dataset.name} can be read. The first is {first.path}: {first.reason}")
    hashes = card.seen_hashes()
    seen = np.isin(copies, copies[[pixels in hashes for pixels in examined.hashes]])
    if seen.all():
        raise DataError(
            f"All {amount(len(seen), 'photo')} in {dataset.name} were in the model's training data, so they "
            "cannot score it. Give photos that it has not seen; `tellapart info` shows its own score."
        )
    left_out = tuple(
        Skipped(examined.photos[row].path, "It was in the model's training data.")
        for row in np.flatnonzero(seen)
    )
    note = f"Not scored, as they were in the model's training data: {amount(len(left_out), 'photo')}."
    return np.flatnonzero(~seen), left_out, (note,) if left_out else ()
