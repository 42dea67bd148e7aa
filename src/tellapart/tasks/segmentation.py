"""The task of giving each pixel a class, learned from masks. A photo's answer is its classes' shares."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tellapart.arrays import Flags, Floats
from tellapart.data.masks import MOST_CLASSES, WHOLE_FROM, Mask, mask_of, paired_rows
from tellapart.data.samples import Photo, Samples
from tellapart.data.split import Part, scoring_split
from tellapart.errors import DataError
from tellapart.records.card import Card, Trust
from tellapart.records.composition import COVERAGE
from tellapart.records.prediction import Answer, Verdict
from tellapart.records.results import Finding
from tellapart.records.score import Interval, ScoredOn, VerdictCounts
from tellapart.records.skipped import Skipped
from tellapart.records.values import (
    ByClass,
    ClassColumns,
    IntervalsByClass,
    Row,
    SharesByClass,
    Shown,
    rows_of,
)
from tellapart.tasks.intervals import Z, as_scored, mean_with_interval
from tellapart.tasks.shares.intervals import Cells, Shares, bounds
from tellapart.tasks.task import Answers
from tellapart.wording import amount, listed, percent, quoted, series

if TYPE_CHECKING:
    from tellapart.data.extracted import Extracted

# An answer is sure if its widest interval is at most this share of the one that needs no photo.
SURE_WIDTH, MANY = 0.5, 0.25
# A mask is doubted if the map disagrees this many times as much as usual, and by this much more.
SUSPECT_TIMES, SUSPECT_MORE = 2.5, 0.1
# A few errors can agree by luck. Their deviation is taken to be at least this share of their mean.
LEAST_SPREAD = 0.7
SKETCH_SIDE = 384


@dataclass(frozen=True, slots=True, repr=False)
class Mixture(Answer):
    """The answer for one photo: the `shares` of its familiar area, the largest first, with 90% `intervals`.

    A model that had too few whole masks gives no intervals. `unfamiliar` is a share of the whole photo.
    """

    path: str | None
    shares: SharesByClass
    intervals: IntervalsByClass
    unfamiliar: float
    verdict: Verdict

    def in_words(self, unit: str | None = None) -> str:
        return in_words(self.shares)


@dataclass(frozen=True, slots=True, repr=False)
class ExplainedMixture(Mixture):
    """`picture` is the file that shows the photo with a heat map of its largest class."""

    picture: str


def in_words(shares: Mapping[str, float]) -> str:
    ordered = sorted(shares.items(), key=lambda each: -each[1])
    return (
        ", ".join(f"{percent(share, 1)} {name}" for name, share in ordered if share >= 0.0005) or "no shares"
    )


@dataclass(frozen=True, slots=True)
class ScoredShares:
    """All figures are of the part of the photo that its mask has `labelled`. `sketch` is the map, reduced."""

    path: str
    error: float
    pixels_right: float
    labelled: float
    verdict: Verdict
    true: Annotated[Mapping[str, float], ClassColumns(["true"])]
    shares: SharesByClass
    intervals: IntervalsByClass
    sketch: Mask = field(repr=False, compare=False)

    @property
    def predicted(self) -> str:
        return in_words(self.shares)

    @property
    def truth(self) -> str:
        return in_words(self.true)

    @property
    def holds(self) -> list[bool]:
        """For each interval. Scribbles cannot tell."""
        ranges = self.intervals.items() if self.labelled >= WHOLE_FROM else ()
        return [low - 1e-6 <= self.true[name] <= high + 1e-6 for name, (low, high) in ranges]

    @property
    def is_right(self) -> bool:
        return 2 * sum(self.holds) > len(self.holds)


@dataclass(frozen=True, slots=True)
class ShareOfClass:
    """The class's mean `true` and `found` share, and the mean distance between the two.

    `recall` is how much of its area was found, and `overlap` the intersection over the union.
    """

    name: str
    true: float
    found: float
    error: float
    recall: float | None
    overlap: float | None


@dataclass(frozen=True, slots=True)
class MeanGuess:
    """What always answering the scored photos' mean shares, and painting the largest class, would score."""

    error: float
    pixels_right: float


@dataclass(frozen=True, slots=True, repr=False)
class SharesScore(Shown):
    """`error` is the share of a photo's area that is given to the wrong class: half the summed differences
    between found and true shares. `pixels_right` also asks for the right place. Each has a 95% interval.

    `coverage` is how many of the shares' own intervals held the truth, and `labelled` how much of a photo its
    mask labels. A sure answer counts as right if most of its intervals hold.
    `groups` and `units` are a Score's.
    """

    on: ScoredOn
    n: int
    error: float
    interval: Interval
    groups: int
    units: int
    pixels_right: float
    pixels_interval: Interval
    coverage: float | None
    labelled: float
    baseline: MeanGuess
    verdicts: VerdictCounts
    per_class: tuple[ShareOfClass, ...]
    unverified: tuple[str, ...] = ()

    _gist = "on n error interval pixels_right"

    def rows(self) -> list[Row]:
        """A row for each class."""
        return list(rows_of(self.per_class))


@dataclass(frozen=True, kw_only=True)
class Checked(Answers):
    """Answers for photos that have masks, with values that are of the labelled pixels only.

    `confusion` has the shares of these pixels by true and found class, with a last column for unfamiliar.
    """

    doubts: Floats
    confusion: Floats
    sketches: NDArray[np.object_]

    @classmethod
    def none(cls, classes: int) -> Self:
        values, confusion = np.empty((0, 3 * classes)), np.empty((0, classes, classes + 1))
        return cls(
            values,
            np.empty(0),
            np.empty(0, np.bool_),
            doubts=values,
            confusion=confusion,
            sketches=np.empty(0, object),
        )


@dataclass(frozen=True)
class Segmentation:
    """All photos are one stratum, and a photo's targets are its classes' shares of the labelled pixels.

    An answer's values are the shares, then their intervals' low ends and high ends, or else 0 and 1.
    Its strangeness is twice the unfamiliar share of the photo.
    """

    classes: tuple[str, ...]

    name: ClassVar[str] = "masks"
    gives: ClassVar[str] = "the shares of classes"
    is_exclusive: ClassVar[bool] = False
    needs_layout: ClassVar[bool] = False
    tensors: ClassVar[tuple[str, ...]] = ()
    reading: ClassVar[Mapping[str, Any]] = {}
    answer_type: ClassVar[type] = Mixture
    explanation_type: ClassVar[type] = ExplainedMixture
    scored_type: ClassVar[type] = ScoredShares
    score_type: ClassVar[type] = SharesScore

    @classmethod
    def to_learn(cls, samples: Samples) -> Self:
        scoring = scoring_split(samples.photos)
        shown = _shown([photo for photo in samples.photos if photo.split != scoring], samples.name, ())
        return cls(tuple(name for name in samples.labels if name in shown))

    def part(self, samples: Extracted) -> Part:
        areas = np.array([mask_of(photo).areas(self.classes) for photo in samples.photos])
        labelled = areas.reshape(-1, len(self.classes)).sum(axis=1, keepdims=True)
        targets = areas.reshape(-1, len(self.classes)) / np.where(labelled, labelled, 1)
        return Part.of(samples, targets, np.where(labelled[:, 0], 0, -1), (samples.name,))

    def require_enough(self, train: Part, lost: Sequence[Skipped]) -> None:
        _shown(train.photos, train.samples.name, lost)

    def trust(self, values: Floats, held_out: Part) -> Trust:
        """An answer is sure if its intervals are clearly narrower than the photos differ, as many must be."""
        blind = np.quantile(held_out.targets, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2], axis=0)
        widest = SURE_WIDTH * float(np.ptp(blind, axis=0).max())
        return Trust(
            None, COVERAGE, widest_sure=widest if np.mean(_widths(values) <= widest) >= MANY else None
        )

    def is_sure(self, values: Floats, trust: Trust) -> Flags:
        return _widths(values) <= (trust.widest_sure or -1)

    def values(self, shares: Shares, doubts: Shares, reach: tuple[float, float] | None) -> Floats:
        return np.hstack(
            [shares, *(bounds(shares, doubts, reach) if reach else (0 * shares, 0 * shares + 1))]
        )

    def answer(self, shares: Shares, doubts: Shares, unfamiliar: float, card: Card[Any]) -> Answers:
        """One row."""
        values = self.values(shares, doubts, card.composing.reach if card.composing else None)[None]
        return Answers(values, np.array([2 * unfamiliar]), self.is_sure(values, card.trust))

    def checked(self, answers: Answers, doubts: Shares, cells: Cells, mask: Mask) -> Checked:
        """For one photo. Where its mask is unlabelled, what the map found there is taken off the shares."""
        count = len(self.classes)
        pairs = np.zeros((count + 1) ** 2)
        for true, found in paired_rows(mask.grid(self.classes), cells):
            codes = np.minimum(true, count).astype(np.int32) * (count + 1) + found.astype(np.int32) % (
                count + 1
            )
            pairs += np.bincount(codes.ravel(), minlength=len(pairs))
        every = pairs.reshape(count + 1, -1)
        inside, whole = (_normalised(each[:, :-1].sum(axis=0)) for each in (every[:-1], every))
        shares, low, high = np.split(answers.values[0], 3)
        moved = _normalised(np.maximum(shares + inside - whole, 0)) - shares
        ends = [np.clip(end + moved * (high - low < 1).any(), 0, 1) for end in (low, high)]

        step = 1 + max(cells.shape) // SKETCH_SIDE
        sketch = Mask.of("", Image.fromarray(cells[::step, ::step].astype(np.uint8)), self.classes)
        return Checked(
            np.hstack([shares + moved, *ends])[None],
            answers.strangeness,
            answers.is_sure,
            doubts=doubts[None],
            confusion=every[None, :-1] / (every[:-1].sum() or 1),
            sketches=np.array([sketch]),
        )

    def prediction(self, answers: Answers, row: int, path: str | None, trust: Trust) -> Mixture:
        shares, intervals = self._by_class(answers.values[row])
        order = sorted(shares, key=lambda name: -shares[name])
        shares, intervals = (
            ByClass((name, each[name]) for name in order if each) for each in (shares, intervals)
        )
        return Mixture(path, shares, intervals, float(answers.strangeness[row]) / 2, answers.verdicts[row])

    def _by_class(self, values: Floats) -> tuple[ByClass[Any], ByClass[Any]]:
        shares, low, high = values.reshape(3, -1).tolist()
        ends = list(zip(low, high, strict=True))
        intervals = () if set(ends) == {(0, 1)} else zip(self.classes, ends, strict=True)
        return ByClass(zip(self.classes, shares, strict=True)), ByClass(intervals)

    def losses(self, values: Floats, targets: Floats) -> Floats:
        """Shares that were withheld are all wrong."""
        wrong: Floats = np.maximum(targets - values[:, : len(self.classes)], 0).sum(axis=1)
        return wrong

    def accuracies(self, values: Floats, targets: Floats) -> Floats:
        return 1 - self.losses(values, targets)

    def score(self, answers: Answers, test: Part, on: ScoredOn) -> SharesScore:
        assert isinstance(answers, Checked)
        photos, true, groups = self.scored(answers, test), test.targets, as_scored(test.groups, on)
        error, (low, high) = mean_with_interval(self.losses(answers.values, true), groups)
        wrong, (fewest, most) = mean_with_interval(
            np.array([1 - each.pixels_right for each in photos]), groups
        )
        reach = error * Z * LEAST_SPREAD / groups.count() ** 0.5
        low, high = max(0, min(low, error - reach)), max(high, error + reach)
        if groups.count() < 2:  # nothing shows how photos vary
            low, high, fewest, most = 0, 1, 0, 1
        holds, mean = [each for photo in photos for each in photo.holds], true.mean(axis=0)
        return SharesScore(
            on,
            len(test),
            error,
            (low, min(high, 1)),
            len(np.unique(groups.known)),
            groups.count(),
            1 - wrong,
            (max(0, 1 - most), 1 - fewest),
            float(np.mean(holds)) if holds else None,
            float(np.mean([each.labelled for each in photos])),
            MeanGuess(float(self.losses(mean[None], true).mean()), float(mean.max())),
            answers.counts(np.array([each.is_right for each in photos])),
            tuple(self._per_class(answers, true)),
        )

    def _per_class(self, answers: Checked, true: Floats) -> Iterator[ShareOfClass]:
        confusion = answers.confusion.sum(axis=0)
        for at, name in enumerate(self.classes):
            found, both, area = answers.values[:, at], float(confusion[at, at]), float(confusion[at].sum())
            either = area + float(confusion[:, at].sum()) - both
            true_share, found_share, error = np.mean(
                [true[:, at], found, abs(found - true[:, at])], axis=1
            ).tolist()
            recall, overlap = (both / whole if whole else None for whole in (area, either))
            yield ShareOfClass(name, true_share, found_share, error, recall, overlap)

    def scored(self, answers: Answers, test: Part) -> tuple[ScoredShares, ...]:
        assert isinstance(answers, Checked)
        errors = self.losses(answers.values, test.targets).tolist()
        return tuple(
            ScoredShares(
                photo.path,
                errors[row],
                float(answers.confusion[row].trace()),
                self.labelled(photo),
                answers.verdicts[row],
                ByClass(zip(self.classes, test.targets[row].tolist(), strict=True)),
                *self._by_class(answers.values[row]),
                sketch=answers.sketches[row],
            )
            for row, photo in enumerate(test.photos)
        )

    def labelled(self, photo: Photo) -> float:
        return float(mask_of(photo).areas(self.classes).sum())

    def suspects(self, answers: Answers, held_out: Part) -> Iterator[Finding]:
        """Masks that a map from the other photos disagrees with far more than usual."""
        if not isinstance(answers, Checked) or not len(held_out):
            return
        mixed_up, photos = answers.confusion[..., :-1] * (1 - np.eye(len(self.classes))), held_out.photos
        wrong = mixed_up.sum(axis=(1, 2))
        limit = max(SUSPECT_TIMES * np.median(wrong), SUSPECT_MORE + np.median(wrong))
        for row in np.argsort(-wrong, kind="stable")[: int((wrong > limit).sum())]:
            label, likelier = (self.classes[at] for at in divmod(mixed_up[row].argmax(), len(self.classes)))
            found = (
                f"{percent(wrong[row])} of what its mask {mask_of(photos[row]).path} labels looks like "
                f"another class, most of all {quoted(label)} like {quoted(likelier)}."
            )
            yield Finding("suspect-label", (photos[row].path,), found, label, likelier).advising(
                "A mask that is shifted, mirrored, of another photo or in other values misleads the model "
                "and its score. Look before you change it: the model may be the one that is wrong."
            )


def _normalised(areas: Floats) -> Floats:
    shares: Floats = areas / (areas.sum() or 1)
    return shares


def _widths(values: Floats) -> Floats:
    _, low, high = np.split(values, 3, axis=1)
    widths: Floats = (high - low).max(axis=1)
    return widths


def _shown(photos: Sequence[Photo], name: str, lost: Sequence[Skipped]) -> set[str]:
    """The classes that these masks can teach."""
    shown = {label for photo in photos for label in photo.labels}
    if len(shown) > MOST_CLASSES:
        raise DataError(
            f"The masks of {name} show {len(shown):,} classes, and the limit is {MOST_CLASSES}. "
            "Give several values one name in the legend."
        )
    if len(shown) < 2:
        what = f"only {listed(shown)}" if shown else "no class"
        why = series([f" {skip.path} cannot be used: {skip.reason}" for skip in lost[:1]])
        raise DataError(
            f"The {amount(len(photos), 'training mask')} of {name} show {what}, so there is nothing to tell "
            f"apart. Label a second class, and check that the legend has its value.{why}"
        )
    return shown
