"""Decides which photos can fairly score a model that was trained earlier."""

from dataclasses import replace

import numpy as np

from tellapart.backbones.examining import Examined
from tellapart.datasets.dataset import Dataset, Split
from tellapart.datasets.names import match_classes
from tellapart.datasets.subsets import limited
from tellapart.errors import DataError
from tellapart.grouping.linking import Groups
from tellapart.grouping.recognition import recognised
from tellapart.grouping.roles import SCORED_ON, Roles, scoring_split
from tellapart.records.card import Card
from tellapart.records.skipped import Skipped
from tellapart.wording import amount, listed


def in_models_terms(dataset: Dataset, card: Card) -> tuple[Dataset, Split]:
    """The photos under the model's class names, and the split to score. Data without splits is all `test`."""
    split = scoring_split(dataset.photos)
    names, notes = _class_names(dataset, card)
    photos = tuple(
        replace(photo, label=names[photo.label], split=photo.split if split else "test")
        for photo in dataset.photos
        if photo.label in names
    )
    if not any(photo.split == (split or "test") for photo in photos):
        raise DataError(
            f"{dataset.name} has the classes {listed(dataset.classes)}, and the model knows "
            f"{listed(card.classes)}. Give photos of its classes, or match the names with --rename old=new."
        )
    strangers = [photo for photo in dataset.photos if photo.label not in names]
    skipped = tuple(Skipped(photo.path, f'The model has no class "{photo.label}".') for photo in strangers)
    if split and any(photo.split != split for photo in photos):
        notes.append(f"Only the {split} split is scored.")
    if strangers:
        unknown = listed(name for name in dataset.classes if name not in names)
        notes.append(
            f"Skipped, as the model does not know {unknown}: "
            f"{amount(len(strangers), 'photo')}. If that is one of its classes, use --rename old=new."
        )
    classes = tuple(name for name in card.classes if name in names.values())
    known = Dataset(dataset.name, classes, photos, dataset.skipped + skipped, (*dataset.notes, *notes))
    return known, split or "test"


def _class_names(dataset: Dataset, card: Card) -> tuple[dict[str, str], list[str]]:
    """Each of the data's classes that the model knows, by its own name or as training renamed it."""
    names, notes = match_classes(dataset.classes, card.classes), []
    for name, old in match_classes(dataset.classes, card.renamed).items():
        for new in match_classes([card.renamed[old]], card.classes).values():
            if name not in names:
                names[name] = new
                notes.append(f'"{name}" is scored as "{new}", as in training.')
            elif names[name] != new and not dataset.renamed:
                notes.append(
                    f'Training renamed "{name}" to "{new}". If this data has the old names, '
                    "give the same --rename again."
                )
    return names, notes


def trial_subset(dataset: Dataset, split: Split, limit: int, seed: int) -> Dataset:
    """A limit asks for a quick look, so the other splits are not even read."""
    scored = tuple(replace(photo, split="test") for photo in dataset.photos if photo.split == split)
    kept = limited(replace(dataset, photos=scored), None, limit, seed)
    others = len(dataset.photos) - len(scored)
    notes = (*kept.notes, f"Not read: {amount(others, 'photo')} of other splits.") if others else kept.notes
    return replace(kept, photos=tuple(replace(photo, split=split) for photo in kept.photos), notes=notes)


def evaluation_roles(name: str, examined: Examined, split: Split, copies: Groups, card: Card) -> Roles:
    """No photo teaches, and those that taught the model earlier do not score."""
    in_split = np.array([photo.split == split for photo in examined.photos], np.bool_)
    unread = "".join(
        f" {amount(len(examined.skipped), 'photo')} cannot be used, such as {first.path}: {first.reason}"
        for first in examined.skipped[:1]
    )
    if not in_split.any():
        raise DataError(f"{name} has no usable photo to score.{unread}")
    seen = in_split & np.isin(copies, copies[recognised(examined, card.seen)])
    if not (scoring := np.flatnonzero(in_split & ~seen)).size:
        raise DataError(
            f"All {amount(int(seen.sum()), 'usable photo')} to score in {name} were in the model's training "
            f"data. Give photos that it has not seen; `tellapart info` shows its own score.{unread}"
        )
    reason = "It, or a copy of it, was in the model's training data."
    left_out = tuple(Skipped(examined.photos[row].path, reason) for row in np.flatnonzero(seen))
    note = f"Not scored, as they were in the model's training data: {amount(len(left_out), 'photo')}."
    return Roles(card.classes, scoring[:0], scoring, SCORED_ON[split], left_out, (note,) if left_out else ())
