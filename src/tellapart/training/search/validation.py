"""Whether held-out photos favour one design over another."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tellapart.arrays import Features, Flags, Floats
from tellapart.data.extracted import Extracted
from tellapart.data.groups import Groups
from tellapart.data.samples import Photo
from tellapart.data.split import Part, Split, hold_out
from tellapart.records.card import HeadSettings, Vectors
from tellapart.tasks.cross_validation import CrossValidation, bounded_sample, fit_linear
from tellapart.tasks.head import Fitted
from tellapart.tasks.intervals import variance_of_mean
from tellapart.tasks.ridge import Ridge, Scaler
from tellapart.tasks.task import HeadTask
from tellapart.training.trained import Trained

NEXT_TO_NONE = 0.003
# Without test photos, this share chooses nothing, so that it can give the score.
KEPT_FOR_SCORE = 0.25
FEWEST_TO_CHOOSE = 20


@dataclass(frozen=True)
class Validation:
    """How well each held-out photo was answered."""

    accuracies: Floats
    losses: Floats
    groups: Groups

    @classmethod
    def of(cls, task: HeadTask, values: Floats, part: Part) -> Self:
        return cls(task.accuracies(values, part.targets), task.losses(values, part.targets), part.groups)

    @classmethod
    def of_head(cls, task: HeadTask, head: Fitted, photos: Iterable[Photo]) -> Self:
        """On those of the photos that the head has answered."""
        rows = head.held_out.holds(photos)
        return cls.of(task, head.answers.values[rows], head.held_out.within(rows))

    @property
    def accuracy(self) -> float:
        return float(self.accuracies.mean())

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    def __getitem__(self, rows: Flags) -> Self:
        return type(self)(self.accuracies[rows], self.losses[rows], self.groups[rows])

    def leaves_room(self, tolerated: float | None = 0) -> bool:
        """Whether the error is clearly above `tolerated`. Mending one mistake could not be told from luck."""
        errors = 1 - self.accuracies
        if tolerated is None:
            return bool(errors.any())
        if errors.sum() <= max(1, NEXT_TO_NONE * len(errors)):
            return False
        return (
            not tolerated
            or float(errors.mean()) - math.sqrt(variance_of_mean(errors, self.groups)) > tolerated
        )

    def beats(self, other: "Validation", margin: float = 1, handicap: float = 1) -> bool:
        """On the same photos, by `margin` standard errors. `handicap` multiplies our losses."""
        gains = other.losses - handicap * self.losses
        is_clear = gains.mean() > margin * math.sqrt(variance_of_mean(gains, self.groups))
        return bool(is_clear) and self.accuracy >= other.accuracy


@dataclass(frozen=True)
class Choosers:
    """The photos on which every design is validated, in the same folds. The `kept` ones are for the score."""

    task: HeadTask
    part: Part
    kept: Sequence[Photo]
    seed: int
    can_tell: bool

    @classmethod
    def among(cls, task: HeadTask, first: Split, seed: int, *, keeps_some: bool) -> Self:
        free, kept, needs_kept = first.train, [], keeps_some and first.on == "cross-validation"
        if needs_kept:
            kept = hold_out(free, KEPT_FOR_SCORE, seed, may_part_lone=True)[1].photos
            free = free.within(~free.holds(kept))
        part = free.within(bounded_sample(free.strata, seed))
        is_enough = len(part) >= FEWEST_TO_CHOOSE and np.median(np.unique_counts(part.strata).counts) >= 2
        return cls(task, part, kept, seed, bool(is_enough and (kept or not needs_kept)))

    def cross_validate(self, features: Features, vectors: Vectors) -> tuple[HeadSettings, Validation]:
        """`features` are the choosers' own."""
        strata = np.unique(self.part.strata, return_inverse=True)[1]
        part = replace(self.part, targets=self.task.narrowed(self.part.targets), strata=strata)
        validation = CrossValidation(self.task, part, features, vectors, self.seed)
        return validation.settings, Validation.of(self.task, validation.values, part)

    def validate(self, seen: Extracted, vectors: Vectors, settings: HeadSettings) -> Validation | None:
        """As answered by a head that learned from the other groups of `seen`, if they have every class."""
        whole = self.task.part(seen)
        others = whole[whole.is_apart_from(self.part.photos)]
        if others.missing():
            return None
        ridge = Ridge(others.features, others.strata, Scaler.of(others.features, vectors), settings)
        outputs = fit_linear(self.task, ridge, others.targets).outputs(seen.of(self.part.photos).features)
        calibration = self.task.calibrate(outputs, self.part, np.arange(len(outputs)), None)
        return Validation.of(self.task, calibration.apply(outputs), self.part)

    def barred_from_score(self, trained: Trained) -> Trained:
        """Photos that had a say in the steps cannot give a cross-validated score, nor can their groups."""
        if trained.split.on != "cross-validation":
            return trained
        train = trained.split.train
        test = train.within(train.is_apart_from(self.part.photos) | train.holds(self.kept))
        return replace(trained, split=replace(trained.split, test=test)) if len(test) else trained
