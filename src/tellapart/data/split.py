"""The one splitter: which photos a model learns from, which validate it, and which give its score."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from tellapart.arrays import Flags, GroupNumbers, Labels, Rows, Targets
from tellapart.data.extracted import Extracted
from tellapart.data.groups import Groups, find_groups, is_starved, named_groups
from tellapart.data.rows import Picked, rows_by_value
from tellapart.data.samples import Photo, SplitName
from tellapart.data.subsets import FEWEST_TO_TRAIN
from tellapart.records.score import ScoredOn
from tellapart.records.skipped import Skipped
from tellapart.wording import amount, listed

MOST_FOLDS = 10
# More photos than these would pin the score down little better.
ENOUGH_TO_SCORE = 2000
FEWEST_TO_VALIDATE = 2
FEWEST_TO_CALIBRATE = 4


@dataclass(frozen=True)
class Part:
    """Some `rows` of the samples, in the order of their ranks, with a target and a stratum for each.

    A split gives every part its share of each stratum. `names` are what messages call the strata.
    """

    samples: Extracted
    rows: Rows
    targets: Targets
    strata: Labels
    names: tuple[str, ...]
    inherited: Groups | None = None

    @classmethod
    def of(cls, samples: Extracted, targets: Targets, strata: Labels, names: tuple[str, ...]) -> Self:
        """Without the photos whose stratum is negative."""
        rows = np.argsort(samples.ranks)
        return cls(samples, rows, targets[rows], strata[rows], names)[strata[rows] >= 0]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, some: Rows | Flags | slice) -> Self:
        return type(self)(self.samples, self.rows[some], self.targets[some], self.strata[some], self.names)

    def __or__(self, other: Self) -> Self:
        pairs = (self.rows, other.rows), (self.targets, other.targets), (self.strata, other.strata)
        rows, targets, strata = map(np.concatenate, pairs)
        both = type(self)(self.samples, rows, targets, strata, self.names)
        return both[np.unique(self.samples.ranks[rows], return_index=True)[1]]

    @property
    def photos(self) -> list[Photo]:
        return [self.samples.photos[row] for row in self.rows]

    @property
    def features(self) -> Picked:
        return Picked(self.samples.features, self.rows)

    @cached_property
    def groups(self) -> Groups:
        return self.inherited or find_groups(self.samples, self.rows, self.strata)

    @cached_property
    def named_by_row(self) -> GroupNumbers:
        """The groups of copies and named specimens, for all the samples. A photo that is not here has -1."""
        known = np.full(len(self.samples.photos), -1)
        known[self.rows] = named_groups(self.samples, self.rows)
        return known

    def within(self, some: Rows | Flags) -> Self:
        """Like `self[some]`, but with these groups, which more photos have shown."""
        return replace(self[some], inherited=self.groups[some])

    def holds(self, photos: Iterable[Photo]) -> Flags:
        wanted = set(photos)
        return np.array([photo in wanted for photo in self.photos], np.bool_)

    def is_apart_from(self, photos: Iterable[Photo]) -> Flags:
        """Whether none of `photos` is in a photo's group."""
        return ~np.isin(self.groups.suspected, self.groups.suspected[self.holds(photos)])

    @property
    def unverified(self) -> tuple[str, ...]:
        """The strata that no split can score on a new specimen."""
        return tuple(self.names[stratum] for stratum in self.groups.parted)

    def given_as(self, split: SplitName | None) -> Self:
        return self[np.array([photo.split == split for photo in self.photos], np.bool_)]

    def missing(self) -> list[str]:
        """The strata that have no photo here."""
        present = set(self.strata.tolist())
        return [name for stratum, name in enumerate(self.names) if stratum not in present]


@dataclass(frozen=True)
class Split:
    """No group lies in two parts, but in cross-validation the `test` photos are among the `train` ones.

    The exception is the `unverified` classes, whose specimens are too few or too uneven to hold one out.
    """

    train: Part
    validation: Part
    test: Part
    on: ScoredOn
    left_out: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    unverified: tuple[str, ...] = ()

    @property
    def samples(self) -> Extracted:
        return self.train.samples


def scoring_split(photos: Iterable[Photo]) -> SplitName | None:
    """Which of the data's own splits gives the score."""
    present = {photo.split for photo in photos}
    return "test" if "test" in present else "val" if "val" in present else None


def split(
    whole: Part, seed: int, *, validation: float = 0, test: float = 0, is_trained: bool = False
) -> Split:
    """Follows the data's own splits, and holds these shares out where it has none.

    With no `validation` share, validation photos are learned from. With no `test` share, data without splits
    is cross-validated. If the network `is_trained` already, the train split is what it has learned from.
    """
    scored = scoring_split(whole.photos)
    train, val = whole.given_as("train"), whole.given_as("val" if scored == "test" else None)
    on: ScoredOn = "test" if scored == "test" else "validation" if scored or test else "cross-validation"
    parts = Split(train, val, whole.given_as(scored), on, *_not_taking_part(whole, scored))
    apart = partial(_apart, whole)
    if is_trained:
        # What was learned cannot be unlearned, so here it is the held-out photos that give way.
        parts = apart(apart(apart(parts, "test", "train"), "validation", "train"), "validation", "test")
        return _for_calibration(parts, validation, seed)

    if len(val) and not validation:
        note = "The validation photos are learned from too: cross-validation chooses the settings."
        parts = replace(parts, train=train | val, validation=val[:0], notes=(*parts.notes, note))
    given, parts = parts, apart(apart(parts, "train", "test"), "validation", "test")
    if _is_starved(parts.train, given.train):
        note = (
            f"Too many training photos are copies of {scored} photos, or show the same specimens. "
            "So the data's splits are set aside, and the photos are split by specimen."
        )
        train, scored, on = whole, None, "validation" if test else "cross-validation"
        parts = Split(whole, whole[:0], whole[:0], on, given.left_out, (*given.notes, note))
    if on == "cross-validation":
        return replace(parts, test=train, unverified=train.unverified)
    if not scored:
        rest, held = hold_out(train, min(test, ENOUGH_TO_SCORE / len(train)), seed, may_part_lone=True)
        note = f"With no test photos, {amount(len(held), 'photo')} are set aside only for the score."
        parts = replace(parts, train=rest, test=held, notes=(*parts.notes, note), unverified=train.unverified)
    return (
        _with_validation(whole, parts, validation, seed, is_shared=scored == "val") if validation else parts
    )


def _with_validation(whole: Part, parts: Split, share: float, seed: int, *, is_shared: bool) -> Split:
    """If the data's validation photos are all that it holds out, they are shared with the score."""
    given = parts
    if is_shared:
        test, validation = hold_out(parts.test, 0.5, seed)
        note = (
            f"With no test photos, {amount(len(validation), 'validation photo')} choose the epoch, "
            f"and the other {len(test):,} give the score."
        )
        given = replace(parts, test=test, validation=validation, notes=(*parts.notes, note))
    given = _apart(whole, given, "train", "validation")
    missing = given.train.missing()
    if (
        len(given.validation) >= FEWEST_TO_VALIDATE
        and not missing
        and not _is_starved(given.train, parts.train)
    ):
        return given

    notes = parts.notes
    if len(given.validation):
        why = f"no other photo shows {listed(sorted(missing))}" if missing else "too few are separate"
        notes += (f"The validation photos cannot choose the epoch, as {why}.",)
    train, validation = hold_out(parts.train | parts.validation, share, seed)
    return replace(parts, train=train, validation=validation, notes=notes)


def _for_calibration(parts: Split, share: float, seed: int) -> Split:
    if len(parts.validation) >= FEWEST_TO_CALIBRATE or not len(held := parts.validation | parts.test):
        return parts
    validation, test = hold_out(held, 1 - share, seed, may_part_lone=True)
    return replace(parts, validation=validation, test=test, unverified=held.unverified)


def _is_starved(left: Part, given: Part) -> bool:
    sizes = np.bincount(given.strata)
    kept = np.bincount(left.strata, minlength=len(sizes))
    return bool((is_starved(kept, sizes) | (kept < np.minimum(sizes, FEWEST_TO_TRAIN))).any())


def _apart(whole: Part, parts: Split, yielding: str, staying: str) -> Split:
    """Without the photos of one part that have a copy, or another photo of their specimen, in another."""
    part, other = getattr(parts, yielding), getattr(parts, staying)
    if not len(part) or not len(other):
        return parts
    copies, known = whole.samples.copies, whole.named_by_row
    originals, mates = (
        dict(zip(each[other.rows].tolist(), other.photos, strict=True)) for each in (copies, known)
    )
    leaking, leaks = np.isin(known[part.rows], known[other.rows]), []
    for row in np.sort(part.rows[leaking]):
        mate = originals.get(copies[row]) or mates[known[row]]
        relation = "is a copy of" if copies[row] in originals else "shows the same specimen as"
        leaks.append(
            Skipped(whole.samples.photos[row].path, f"It {relation} the {mate.split} photo {mate.path}.")
        )
    if not leaks:
        return parts
    use = {"train": "training", "validation": "validation", "test": "the score"}[yielding]
    what = (
        "copies of"
        if np.isin(copies[part.rows[leaking]], copies[other.rows]).all()
        else "the same specimens as"
    )
    note = f"Left out of {use}, as {what} {other.photos[0].split} photos: {amount(len(leaks), 'photo')}."
    return replace(
        parts, left_out=(*parts.left_out, *leaks), notes=(*parts.notes, note), **{yielding: part[~leaking]}
    )


def _not_taking_part(whole: Part, scored: SplitName | None) -> tuple[tuple[Skipped, ...], tuple[str, ...]]:
    """The photos of classes that are only in the scored split, and what to say of that split."""
    samples, notes = whole.samples, []
    if (wanted := scoring_split(samples.photos + samples.unread)) != scored:
        notes.append(f"No photo of the {wanted} split can be used, so the score does not come from it.")
    strangers = [samples.photos[row] for row in np.setdiff1d(np.arange(len(samples.photos)), whole.rows)]
    if strangers:
        missing = listed(name for name in samples.classes if name not in whole.names)
        notes.append(
            f"Not scored, as there is no training photo of {missing}: {amount(len(strangers), 'photo')}."
        )
    taught = {label for photo in samples.photos if photo.split != scored for label in photo.labels}
    if samples.legend and (
        untaught := sorted({name for each in samples.photos for name in each.labels} - taught)
    ):
        notes.append(f"Not scored, as no training mask shows it: the area of {listed(untaught)}.")
    left_out = (
        Skipped(each.path, f'No training photo is of its class, "{each.label}".') for each in strangers
    )
    return tuple(left_out), tuple(notes)


def hold_out(part: Part, share: float, seed: int, *, may_part_lone: bool = False) -> tuple[Part, Part]:
    """The rest, and about `share` of each stratum, in whole groups.

    A stratum gives at least one group if it can keep another. One that is all one specimen stays whole
    among the rest, unless `may_part_lone`, or nothing else can be held out.
    """
    strata, groups = part.strata, part.groups
    shuffled = _shuffled(groups.suspected, seed)
    sizes, held = Counter(strata.tolist()), np.zeros(len(part), np.bool_)
    taken: Counter[int] = Counter()
    for is_last_resort in (False, True):
        for rows in sorted(shuffled, key=len) if is_last_resort else shuffled:
            own = Counter(strata[rows].tolist())
            is_wanted = (
                not all(taken[stratum] for stratum in own)
                if is_last_resort
                else all(
                    taken[stratum] + count / 2 <= share * sizes[stratum] for stratum, count in own.items()
                )
            )
            if is_wanted and all(taken[stratum] + count < sizes[stratum] for stratum, count in own.items()):
                held[rows] = True
                taken.update(own)

    parted = np.isin(groups.known, groups.known[~held])
    if not may_part_lone and (held & ~parted).sum() >= FEWEST_TO_VALIDATE:
        held &= ~parted
    return part[~held], part[held]


def deal_folds(strata: Labels, groups: GroupNumbers, seed: int) -> Labels:
    """Each photo's fold. A group is never split, and goes where its strata are scarcest.

    There are no more folds than a typical stratum has groups. Otherwise the held-out photo's class is always
    the one with the fewest to learn from, and a set of three cats and three dogs scores far below chance.
    """
    typical = np.median([len(np.unique(groups[rows])) for rows in rows_by_value(strata)])
    dealt = np.zeros((int(np.clip(typical, 2, MOST_FOLDS)), strata.max() + 1))
    sizes, fold_sizes = np.bincount(strata), np.zeros(len(dealt))
    folds = np.empty(len(strata), np.intp)
    for rows in sorted(_shuffled(groups, seed), key=len, reverse=True):
        own = strata[rows]
        crowding = (dealt[:, own] / sizes[own] ** 2).sum(axis=1)
        folds[rows] = fold = np.lexsort((fold_sizes, crowding))[0]
        np.add.at(dealt[fold], own, 1)
        fold_sizes[fold] += len(rows)
    return folds


def _shuffled(groups: GroupNumbers, seed: int) -> list[Rows]:
    members = rows_by_value(groups)
    return [members[index] for index in np.random.default_rng(seed).permutation(len(members))]
