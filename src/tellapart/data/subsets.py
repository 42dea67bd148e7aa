"""Seeded, stratified subsets, for a quick trial."""

import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from tellapart.data.samples import Photo, Samples, SplitName
from tellapart.errors import OptionError
from tellapart.wording import amount

FEWEST_TO_TRAIN = 2


def limited(samples: Samples, limit: int | None, test_limit: int | None, seed: int) -> Samples:
    """At most `limit` training photos and `test_limit` test photos. Validation photos all stay."""
    if limit is not None:
        needed = sum(
            min(FEWEST_TO_TRAIN, len(members))
            for members in _by_class(samples, lambda photo: photo.split == "train").values()
        )
        if limit < needed and not samples.legend:  # One mask shows several classes.
            raise OptionError(
                f"--limit {limit} is too small: training needs {FEWEST_TO_TRAIN} photos of each class. "
                f"Use --limit {needed} or more."
            )
        samples = _capped(samples, "train", "--limit", limit, FEWEST_TO_TRAIN, seed)
    if test_limit is not None:
        samples = _capped(samples, "test", "--test-limit", test_limit, 1, seed)
    return samples


def _capped(samples: Samples, split: SplitName, option: str, limit: int, fewest: int, seed: int) -> Samples:
    if limit < 1:
        raise OptionError(f"{option} must be 1 or more, not {limit}.")
    queue = _queue(_by_class(samples, lambda photo: photo.split == split), fewest, f"{seed}/{split}")
    if not queue:
        return replace(
            samples, notes=(*samples.notes, f"{option} has no effect: there are no {split} photos.")
        )
    left_out = set(queue[limit:])
    if not left_out:
        return samples
    photos = tuple(photo for index, photo in enumerate(samples.photos) if index not in left_out)
    remaining = {photo.label for photo in photos}
    note = f"{option} keeps {limit:,} of the {len(queue):,} {split} photos and leaves out {len(left_out):,}."
    classes = tuple(label for label in samples.classes if label in remaining)
    return replace(
        samples,
        classes=classes,
        photos=photos,
        notes=(*samples.notes, note),
        is_subset=samples.is_subset or split == "train",
    )


def in_fair_order(
    samples: Samples, is_wanted: Callable[[Photo], bool], fewest: int, seed: int
) -> list[Photo]:
    """Shuffled, with `fewest` of each class first."""
    return [samples.photos[index] for index in _queue(_by_class(samples, is_wanted), fewest, str(seed))]


def _queue(classes: dict[str, list[int]], fewest: int, seed: str) -> list[int]:
    """Each class queues at even spacing, so every start of the queue is in proportion, and a longer start
    only adds photos to a shorter one.
    """
    places: list[tuple[bool, float, float, int]] = []
    for label, members in classes.items():
        rng = random.Random(f"{seed}/{label}")
        members.sort(key=lambda _: rng.random())
        for rank, index in enumerate(members):
            places.append((rank >= fewest, (rank + 0.5) / len(members), rng.random(), index))
    return [index for *_, index in sorted(places)]


def _by_class(samples: Samples, is_wanted: Callable[[Photo], bool]) -> dict[str, list[int]]:
    """Photos that have numbers are all of one kind."""
    members = defaultdict(list)
    for index, photo in enumerate(samples.photos):
        if is_wanted(photo):
            members[photo.label if samples.classes else ""].append(index)
    return members


def trial_subset(samples: Samples, split: SplitName, limit: int, seed: int) -> Samples:
    """A limit asks for a quick look, so the other splits are not even read."""
    scored = tuple(replace(photo, split="test") for photo in samples.photos if photo.split == split)
    kept = limited(replace(samples, photos=scored), None, limit, seed)
    others = len(samples.photos) - len(scored)
    notes = (*kept.notes, f"Not read: {amount(others, 'photo')} of other splits.") if others else kept.notes
    return replace(kept, photos=tuple(replace(photo, split=split) for photo in kept.photos), notes=notes)
