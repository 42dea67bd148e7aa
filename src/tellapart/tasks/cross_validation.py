"""Chooses a head's settings, and answers every photo with a head that never saw its fold.

Settings are compared on a sample of bounded size. There one inverted kernel serves every fold, and every fold
within a fold, since holding photos out changes a closed-form head only through their own block of it.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from tellapart.arrays import Flags, Floats, Labels, Rows, Targets
from tellapart.data.rows import ROWS_AT_ONCE, ManyFeatures, Picked, in_batches, rows_by_value
from tellapart.data.split import Part, deal_folds
from tellapart.parallel import in_parallel
from tellapart.records.card import HeadSettings, Trust, Vectors
from tellapart.records.results import CurvePoint
from tellapart.tasks.ridge import Ridge, Scaler
from tellapart.tasks.task import Calibration, HeadTask, Linear

MOST_PHOTOS, MOST_STRATA = 1200, 100
# Up to here, and to the number of features, one inverted kernel is quicker than a fit for each fold.
MOST_IN_ONE_KERNEL = 3000
# The usual settings stand unless others save at least this much of one clear mistake's loss.
WORTH_SWITCHING = 0.1
# The weights of the classes' captions, the usual one first. A head's logits fall as its penalty rises, so
# these are divided by it.
NAME_WEIGHTS = (1.75, 7.0, 0.0)
CURVE_SHARES = (1 / 8, 1 / 4, 1 / 2)


@dataclass(frozen=True)
class Candidate:
    """The sample's out-of-fold outputs; and their loss, over all folds (None) and over all but each one."""

    outputs: Floats
    losses: dict[int | None, float]


@dataclass(frozen=True)
class CrossValidation:
    """If `is_nested`, no photo has a say in the settings, calibration or thresholds that answer it."""

    task: HeadTask
    part: Part
    features: ManyFeatures
    vectors: Vectors
    seed: int
    is_nested: bool = False
    _answered: dict[float, tuple[Floats, Flags]] = field(default_factory=dict, init=False)

    @cached_property
    def folds(self) -> Labels:
        return deal_folds(self.part.strata, self.part.groups.suspected, self.seed)

    @cached_property
    def settings(self) -> HeadSettings:
        """What all the photos together favour."""
        return self._choose(None)

    @cached_property
    def calibration(self) -> Calibration:
        return self._calibrate(self._outputs, np.arange(len(self.part)))

    def linear(self) -> Linear:
        """The head from all the photos."""
        return fit_linear(self.task, self._ridge, self.part.targets)

    def trust(self, level: float) -> Trust:
        return self.task.trust(self._outputs, self.calibration, self.part, level)

    @property
    def values(self) -> Floats:
        """Out of fold, with the settings and the calibration that all the photos favour."""
        batches = in_batches(np.arange(len(self.part)), ROWS_AT_ONCE)
        return np.concatenate(
            [self.calibration.apply(self._outputs[rows]) for rows in batches], dtype=np.float32
        )

    def answers(self, level: float) -> tuple[Floats, Flags]:
        """Each photo's calibrated values, and whether they are sure."""
        if level not in self._answered:
            self._answered[level] = self._answers(level)
        return self._answered[level]

    def _answers(self, level: float) -> tuple[Floats, Flags]:
        task, values = self.task, self.values
        if not self.is_nested:
            return values, task.is_sure(values, self.trust(level))

        # Taking the folds by their choice means that one choice's outputs are dropped before the next's come.
        by_choice, is_sure = defaultdict(list), np.empty(len(values), np.bool_)
        for fold in np.unique(self.folds).tolist():
            by_choice[self._choose(fold)].append(self.folds == fold)
        for settings, folds in by_choice.items():
            outputs = self._outputs if settings == self.settings else self._out_of_fold(settings)
            for own in folds:
                calibration, rest = self._calibrate(outputs, np.flatnonzero(~own)), self.part.within(~own)
                # The model's own thresholds rest on all the groups.
                more = self.part.groups.count() / rest.groups.count()
                trust = task.trust(outputs[~own], calibration, rest, level, more)
                values[own] = calibration.apply(outputs[own])
                is_sure[own] = task.is_sure(values[own], trust)
        return values, is_sure

    def learning_curve(self, values: Floats) -> tuple[CurvePoint, ...]:
        """The last point is the cross-validation itself; the others learn from part of the sample."""
        part, strata = self.part, self.part.strata[self._sample]
        accuracy = float(self.task.accuracies(values, part.targets).mean())
        whole = CurvePoint(round(len(part) * (1 - 1 / len(np.unique(self.folds[self._sample])))), accuracy)
        if len(np.unique(strata)) <= part.strata.max():  # a sample of the classes is an easier task
            return (whole,)
        # The sample may hold the strata in other proportions than the whole set.
        weights = (np.bincount(part.strata) / np.bincount(strata))[strata]
        # Photos arrive a group at a time, as they would be collected.
        groups = part.groups.suspected[self._sample]
        order = np.lexsort((np.random.default_rng(self.seed).permutation(groups.max() + 1)[groups], strata))
        points = dict(self._with_fewer(order, share, weights) for share in CURVE_SHARES)
        return (*(CurvePoint(*point) for point in sorted(points.items()) if point[0] < whole.photos), whole)

    def _with_fewer(self, order: Rows, share: float, weights: Floats) -> tuple[int, float]:
        """How many photos a fold's head learned from, and the accuracy."""
        strata, targets = self.part.strata[self._sample], self._sampled_targets
        outputs, sizes = np.empty_like(self._trials[self.settings].outputs), []
        for held in rows_by_value(self.folds[self._sample]):
            rest = order[~np.isin(order, held)]
            kept = [rest[rows[: max(1, round(share * len(rows)))]] for rows in rows_by_value(strata[rest])]
            rows = np.concatenate([held, *kept])
            answered = self._holdout(self.settings, rows)(np.arange(len(held)))
            outputs[held] = answered
            sizes.append(len(rows) - len(held))
        sample = replace(self.part.within(self._sample), targets=targets)
        values = self.task.calibrate(outputs, sample, np.arange(len(targets)), None).apply(outputs)
        accuracy = np.average(self.task.accuracies(values, targets), weights=weights)
        return round(float(np.mean(sizes))), float(accuracy)

    def _choose(self, without_fold: int | None) -> HeadSettings:
        def loss(settings: HeadSettings) -> float:
            losses = self._trials[settings].losses
            return losses.get(without_fold, losses[None])

        usual, *others = self._trials
        best = min(others, key=loss)
        return best if (loss(usual) - loss(best)) * len(self._sample) > 2 * WORTH_SWITCHING else usual

    @cached_property
    def _trials(self) -> dict[HeadSettings, Candidate]:
        members = {
            int(self.folds[self._sample[rows[0]]]): rows for rows in rows_by_value(self.folds[self._sample])
        }
        everything, targets = np.arange(len(self._sample)), self._sampled_targets

        def trial(settings: HeadSettings) -> Candidate:
            holdout = self._holdout(settings, everything)
            outputs = _in_turn(holdout, list(members.values()))
            losses: dict[int | None, float] = {None: self.task.loss(outputs, targets)}
            if self.is_nested:
                inner = {fold: np.empty_like(outputs) for fold in members}
                for one, other in combinations(members, 2):
                    both = np.concatenate([members[one], members[other]])
                    inner[one][both] = inner[other][both] = holdout(both)
                for fold, blind in inner.items():
                    rest = np.delete(everything, members[fold])
                    losses[fold] = self.task.loss(blind[rest], targets[rest])
            return Candidate(outputs, losses)

        candidates = [
            HeadSettings(mix, penalty, names)
            for names in ((0.0,) if self._name_scores is None else NAME_WEIGHTS)
            for penalty in self.task.penalties
            for mix in self._kernels
        ]
        return dict(zip(candidates, in_parallel(trial, candidates), strict=True))

    def _holdout(self, settings: HeadSettings, rows: Rows) -> Callable[[Rows], Floats]:
        """Among these rows of the sample."""
        inverse = _inverse(self._kernels[settings.mix][np.ix_(rows, rows)], settings.penalty)
        held_out = self.task.holdout(inverse, self._sampled_targets[rows], settings.penalty)
        if (scores := self._name_scores) is None:
            return held_out
        return lambda some: held_out(some) + settings.names / settings.penalty * scores[rows[some]]

    @cached_property
    def _name_scores(self) -> Floats | None:
        """For the sample, unless it lacks a class."""
        names = self._scaler.names
        if not names or len(names.bias) != len(np.unique(self._sampled_targets)):
            return None
        return names.outputs(self.features[self._sample])

    @cached_property
    def _kernels(self) -> dict[str, Floats]:
        sampled, scaler = self.features[self._sample], self._scaler

        def kernel(mix: str) -> Floats:
            scaled = scaler.apply(sampled, mix)
            return scaled @ scaled.T

        return dict(zip(scaler.mixes, in_parallel(kernel, scaler.mixes), strict=True))

    @cached_property
    def _sample(self) -> Rows:
        return bounded_sample(self.part.strata, self.seed)

    @cached_property
    def _sampled_targets(self) -> Targets:
        return self.task.narrowed(self.part.targets[self._sample])

    @cached_property
    def _scaler(self) -> Scaler:
        return Scaler.of(self.features, self.vectors)

    @cached_property
    def _ridge(self) -> Ridge:
        return Ridge(self.features, self.part.strata, self._scaler, self.settings)

    @cached_property
    def _outputs(self) -> Floats:
        return self._out_of_fold(self.settings)

    def _out_of_fold(self, settings: HeadSettings) -> Floats:
        if len(self._sample) == len(self.part):
            return self._trials[settings].outputs
        ridge = self._ridge if settings == self.settings else replace(self._ridge, settings=settings)
        members = rows_by_value(self.folds)
        if len(self.part) <= min(MOST_IN_ONE_KERNEL, ridge.width) and not settings.names:
            scaled = self._scaler.apply(self.features[:], settings.mix)
            inverse = _inverse(scaled @ scaled.T, settings.penalty)
            holdout = self.task.holdout(inverse, self.part.targets, settings.penalty)
            return _in_turn(holdout, members).astype(np.float32)

        def answer(rows: Rows) -> Floats:
            return fit_linear(self.task, ridge, self.part.targets, rows).outputs(Picked(self.features, rows))

        # A fit to many photos uses every core by itself.
        answered = list(in_parallel(answer, members, most=2 if ridge.has_few_photos else 1))
        outputs = np.empty((len(self.part), answered[0].shape[1]), np.float32)
        for rows in reversed(members):
            outputs[rows] = answered.pop()
        return outputs

    def _calibrate(self, outputs: Floats, rows: Rows) -> Calibration:
        return self.task.calibrate(outputs, self.part, rows, np.bincount(self.part.strata))


def _inverse(kernel: Floats, penalty: float) -> Floats:
    penalised = kernel.astype(np.float64)
    penalised[np.diag_indices(len(kernel))] += penalty
    upper, _ = dpotri(dpotrf(penalised.T, overwrite_a=True)[0], overwrite_c=True)
    inverse: Floats = upper + upper.T
    np.fill_diagonal(inverse, upper.diagonal())
    return inverse


def _in_turn(holdout: Callable[[Rows], Floats], folds: list[Rows]) -> Floats:
    """Each photo's outputs while its fold is held out."""
    return np.concatenate([holdout(rows) for rows in folds])[np.argsort(np.concatenate(folds))]


def fit_linear(task: HeadTask, ridge: Ridge, targets: Targets, without: Rows | None = None) -> Linear:
    """On the features as the graph gives them."""
    fitted = task.fit(ridge, targets, np.empty(0, np.intp) if without is None else without)
    head, settings = ridge.scaler.folded_into(fitted, ridge.settings.mix), ridge.settings
    if not (settings.names and (names := ridge.scaler.names)):
        return head
    share = settings.names / settings.penalty
    return Linear(head.weight + share * names.weight, head.bias + share * names.bias)


def bounded_sample(strata: Labels, seed: int) -> Rows:
    """All the photos if they are few. Otherwise some strata, with the largest cut down first."""
    rng = np.random.default_rng(seed)
    members = [rng.permutation(rows) for rows in rows_by_value(strata)]
    members = [members[index] for index in rng.permutation(len(members))[:MOST_STRATA]]
    ranks = np.concatenate([np.arange(len(rows)) for rows in members])
    return np.sort(np.concatenate(members)[np.argsort(ranks, kind="stable")[:MOST_PHOTOS]])
