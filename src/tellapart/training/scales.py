"""Chooses the scale of a map from masks, and how many windows it can afford at that scale."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tellapart.arrays import Flags, Floats, Labels, Rows
from tellapart.data.masks import UNLABELLED, WHOLE_FROM, mask_of
from tellapart.data.photos.raster import kept_box
from tellapart.model.windows import count_windows
from tellapart.progress import OnProgress, Progress
from tellapart.records.composition import Scale
from tellapart.tasks.shares.masked_windows import Cutter, Fits

# Windows: to try a scale, to learn from, and to map held-out photos with.
TO_TRY, TO_LEARN, TO_SCORE = 160, 640, 1400
MOST_TOKEN_BYTES = 700_000_000
# More windows than this many for each that fits into the photos would only repeat them.
MOST_REPEATS, FEWEST_WINDOWS = 10, 24
STEPS_A_WINDOW, FEWEST_STEPS, MOST_STEPS = 5, 250, 1600

# The first window is this many of the masks' typical regions wide, and at most this share of a photo.
REGIONS_ACROSS, MOST_OF_PHOTO, SCRIBBLED_SHARE = 16, 0.4, 0.3
MOST_ENLARGED, RATIO, MOST_SCALES = 4 / 3, 1.6, 4
EFFORT_TO_TRY, LEAST_GAIN = 0.5, 0.01
# Photos that differ more in size may be framed alike, and not be magnified alike.
UNEVEN_SIZES = 1.4


@dataclass(frozen=True)
class ScaleSearch:
    """`folds` has each training photo's, and `effort` scales the number of windows."""

    cutter: Cutter
    folds: Labels
    effort: float
    on_progress: OnProgress

    @cached_property
    def shapes(self) -> Floats:
        """Each photo's width and height, after the crop."""
        samples = self.cutter.train.samples
        facts = (samples.facts[row] for row in self.cutter.train.rows)
        boxes = (kept_box((each.width, each.height), 1, samples.preparation.crop) for each in facts)
        return np.array([(box.width, box.height) for box in boxes], np.float64)

    @cached_property
    def sizes(self) -> Floats:
        sizes: Floats = np.sqrt(self.shapes.prod(axis=1))
        return sizes

    @cached_property
    def frame(self) -> tuple[int, int]:
        width, height = self.shapes[np.argsort(self.sizes, kind="stable")[len(self.sizes) // 2]]
        return int(width), int(height)

    @cached_property
    def first(self) -> Scale:
        def region(index: int) -> float:
            """Scribbles do not show how wide one is."""
            grid = mask_of(self.cutter.train.photos[index]).grid(self.cutter.classes)
            lines = grid[:: 1 + len(grid) // 200]
            if np.mean(lines != UNLABELLED) < WHOLE_FROM:
                return float(self.sizes[index] * SCRIBBLED_SHARE / REGIONS_ACROSS)
            edges = np.count_nonzero(lines[:, 1:] != lines[:, :-1]) + len(lines)
            return float(self.shapes[index, 0] * len(lines) / edges)

        typical = np.median([region(index) for index in range(min(len(self.sizes), 12))])
        window = min(REGIONS_ACROSS * typical, MOST_OF_PHOTO * math.sqrt(math.prod(self.frame)))
        return Scale(self._allowed(window), None, float(self.sizes.min()), float(self.sizes.max()))

    def _allowed(self, window: float) -> float:
        smallest = self.cutter.backbone.framing.side / MOST_ENLARGED
        return float(round(min(max(window, smallest), *self.frame)))

    def trials(self) -> list[Fits]:
        """Finer windows while they do better, or else wider ones. None, unless photos can be held out."""
        trials: list[Fits] = []

        def is_better(scale: Scale) -> bool:
            trials.append(self._fit(scale, f"Trying {scale}", is_trial=True))
            return best_trial(trials, self.folds >= 0) is trials[-1]

        if not self.folds.any() or self.effort < EFFORT_TO_TRY:
            return trials
        is_better(best := self.first)
        if best.largest > UNEVEN_SIZES * best.smallest:
            by_frame = replace(best, of_size=math.sqrt(math.prod(self.frame)))
            best = by_frame if is_better(by_frame) else best
        for ratio in 1 / RATIO, RATIO:
            while len(trials) < MOST_SCALES:
                other = replace(best, window=self._allowed(best.window * ratio))
                is_new = all(abs(math.log(other.window / each.scale.window, RATIO)) > 0.4 for each in trials)
                if not (is_new and is_better(other)):
                    break
                best = other
        return trials

    def learn(self, scale: Scale) -> Fits:
        return self._fit(scale, "Learning the map", is_trial=False)

    def _fit(self, scale: Scale, step: str, *, is_trial: bool) -> Fits:
        """The windows of all trials show the same spots, so that their losses can be compared."""
        wanted, backbone = TO_TRY if is_trial else TO_LEARN, self.cutter.backbone
        window = (self.first if is_trial else scale).window_in
        distinct = sum(max(1, (size / window(size)) ** 2) for size in self.sizes)
        token_bytes = 2 * math.prod(backbone.grid) * backbone.width * len(backbone.outputs[0].tokens)
        most = min(
            self.effort * wanted, MOST_REPEATS * distinct * wanted / TO_LEARN, MOST_TOKEN_BYTES / token_bytes
        )
        count = round(max(most, FEWEST_WINDOWS, min(2 * len(self.sizes), self.effort * TO_TRY)))
        steps = int(np.clip(STEPS_A_WINDOW * min(distinct, count), FEWEST_STEPS, MOST_STEPS))
        windows = self.cutter.cut(scale, count, step, self.on_progress)
        self.on_progress(Progress(step))
        return windows.fit(self.folds, steps, with_whole=not is_trial)

    def to_score(self, scale: Scale, fewest: int) -> Rows:
        """As many photos as the effort allows, from each group in turn."""
        groups = self.cutter.train.groups.suspected
        order = np.random.default_rng(self.cutter.seed).permutation(len(groups))
        turns = [np.count_nonzero(groups[order[:at]] == groups[row]) for at, row in enumerate(order)]
        order = order[np.argsort(turns, kind="stable")]
        costs = [count_windows(tuple(self.shapes[row] / scale.window_in(self.sizes[row]))) for row in order]
        affordable = int(np.searchsorted(np.cumsum(costs), self.effort * TO_SCORE))
        return np.sort(order[: max(affordable, fewest)])


def best_trial(trials: list[Fits], has_say: Flags) -> Fits:
    """A later trial must gain a standard error among the photos that have a say, and more if they are few."""
    best, among = trials[0], has_say[trials[0].photos]
    photos = np.unique(best.photos[among], return_inverse=True)[1]
    for trial in trials[1:]:
        gains = (best.losses - trial.losses)[among]
        error = np.linalg.norm(np.bincount(photos, gains - gains.mean())) * (1 + 4 / (photos.max() + 1))
        if gains.sum() > max(error, LEAST_GAIN * best.losses[among].sum()):
            best = trial
    return best
