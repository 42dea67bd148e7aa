"""Learns a class map from masks: chooses its scale, fits it, and tries it on held-out photos."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tellapart.arrays import Flags, Floats, Labels, Rows
from tellapart.data.extracted import Extracted
from tellapart.data.masks import UNLABELLED, WHOLE_FROM, mask_of
from tellapart.data.photos.raster import kept_box
from tellapart.data.split import Part, Split, deal_folds
from tellapart.encoders.backbone import Backbone
from tellapart.encoders.runtime import Runtime
from tellapart.machine import cpu_allowance
from tellapart.model.windows import Mapper, count_windows
from tellapart.progress import OnProgress, Progress, counted, tell
from tellapart.records.card import Card, Recipe, Step, Trust
from tellapart.records.composition import COVERAGE, Composing, Scale
from tellapart.tasks.head import Fitted
from tellapart.tasks.segmentation import Checked, Segmentation
from tellapart.tasks.shares.intervals import fit_reach
from tellapart.tasks.shares.masked_windows import ClassMap, Cutter, Fits
from tellapart.tasks.shares.pixel_map import showing_inputs
from tellapart.training.clock import Clock
from tellapart.training.evaluation import check_each
from tellapart.training.trained import Trained, new_card, training_split
from tellapart.wording import amount, percent

FOLDS = 4
# Windows: to try a scale, to learn from, and to map held-out photos with. All the work costs about the last.
TO_TRY, TO_LEARN, TO_SCORE, IN_ALL = 160, 640, 1400, 4500
LEAST_EFFORT, FAST_EFFORT, MOST_EFFORT, MOST_TOKEN_BYTES = 0.1, 0.5, 2, 700_000_000
# More windows than this many for each that fits into the photos would only repeat them.
MOST_REPEATS, FEWEST_WINDOWS = 10, 24
STEPS_A_WINDOW, FEWEST_STEPS, MOST_STEPS = 5, 250, 1600

# The first window is this many of the masks' typical regions wide, and at most this share of a photo.
REGIONS_ACROSS, MOST_OF_PHOTO, SCRIBBLED_SHARE = 16, 0.4, 0.3
MOST_ENLARGED, RATIO, MOST_SCALES, LEAST_GAIN = 4 / 3, 1.6, 4, 0.01
UNEVEN_SIZES = 1.4
FEWEST_FOR_INTERVALS = 4


def train_from_masks(
    task: Segmentation,
    backbone: Backbone,
    samples: Extracted,
    recipe: Recipe,
    on_progress: OnProgress,
    clock: Clock | None = None,
    *,
    fast: bool = False,
) -> Trained:
    parts = training_split(task, samples, recipe.seed)
    train, runtime = parts.train, Runtime(showing_inputs(backbone))
    tell(notes := (*parts.notes, *train.groups.notes), on_progress)
    effort = _affordable(runtime, clock) if clock and clock.is_running else FAST_EFFORT if fast else 1
    folds = np.unique(
        deal_folds(train.strata, train.groups.suspected, recipe.seed) % FOLDS, return_inverse=True
    )[1]
    search = _Search(Cutter(backbone, runtime, train, task.classes, recipe.seed), folds, effort, on_progress)

    trials = search.trials()
    chosen = _best(trials, folds >= 0) if trials else None
    *held_out, whole = search.fit(chosen.scale if chosen else search.first, TO_LEARN, "Learning the map").maps
    for fold in range(len(held_out)) if trials else ():
        # So that no photo is scored at a scale that it had a say in.
        if (own := _best(trials, folds != fold)) is not chosen:
            held_out[fold] = own.maps[fold]

    framing = backbone.framing
    fitted = Fitted(Trust(None, COVERAGE), train[:0], Checked.none(len(task.classes)))
    recipe = replace(recipe, backbone=backbone.name, size=framing.side, compose=True)
    legend = tuple(next(each for each in samples.legend if each.name == name) for name in task.classes)
    composing = Composing(
        search.frame, (framing.height, framing.width), 0, None, (), None, whole.scale, legend
    )
    steps = (Step(str(each.scale), float(each.hits.mean()), each is chosen, None) for each in trials)
    card = replace(
        new_card(task, "frozen", parts, fitted, recipe, backbone.licence),
        framing=framing,
        composing=composing,
        steps=tuple(steps),
    )
    if held_out:
        rows = search.to_score(whole.scale)
        part = train.within(rows)
        answers = _map_held_out(task, backbone, card, held_out, part, folds[rows], on_progress)
        fitted, reach = _with_intervals(task, answers, part, folds[rows])
        error = float(task.losses(answers.values, part.targets).mean())
        card = replace(
            card, trust=fitted.trust, composing=replace(composing, photos=len(part), error=error, reach=reach)
        )
    if parts.on == "cross-validation":
        parts = replace(parts, test=fitted.held_out)
    tell(remarks := tuple(_remarks(task, parts, card)), on_progress)
    return Trained(whole.on(backbone).graph.serialised(), card, parts, fitted, {}, notes + remarks)


def _affordable(runtime: Runtime, clock: Clock) -> float:
    started = time.monotonic()
    assert runtime.fingerprint
    windows = clock.left * cpu_allowance() / (time.monotonic() - started)
    return float(np.clip(windows / IN_ALL, LEAST_EFFORT, MOST_EFFORT))


@dataclass(frozen=True)
class _Search:
    """For the scale, from a first guess that the masks give."""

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
        return float(
            round(min(max(window, self.cutter.backbone.framing.side / MOST_ENLARGED), min(self.frame)))
        )

    def trials(self) -> list[Fits]:
        """Finer windows while they do better, or else wider ones. None, unless photos can be held out."""
        trials: list[Fits] = []

        def is_better(scale: Scale) -> bool:
            trials.append(self.fit(scale, TO_TRY, f"Trying {scale}"))
            return _best(trials, self.folds >= 0) is trials[-1]

        if not self.folds.any() or self.effort < FAST_EFFORT:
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

    def fit(self, scale: Scale, wanted: int, step: str) -> Fits:
        """The windows of all trials show the same spots, so that their losses can be compared."""
        is_trial, backbone = wanted == TO_TRY, self.cutter.backbone
        window = (self.first if is_trial else scale).window_in
        distinct = sum(max(1, (size / window(size)) ** 2) for size in self.sizes)
        room = MOST_TOKEN_BYTES / (
            2 * math.prod(backbone.grid) * backbone.width * len(backbone.outputs[0].tokens)
        )
        most = min(self.effort * wanted, MOST_REPEATS * distinct * wanted / TO_LEARN, room)
        count = round(max(most, FEWEST_WINDOWS, min(2 * len(self.sizes), self.effort * TO_TRY)))
        steps = int(np.clip(STEPS_A_WINDOW * min(distinct, count), FEWEST_STEPS, MOST_STEPS))
        windows = self.cutter.cut(scale, count, step, self.on_progress)
        self.on_progress(Progress(step))
        return windows.fit(self.folds, steps, with_whole=not is_trial)

    def to_score(self, scale: Scale) -> Rows:
        """As many photos as the effort allows, from each group in turn."""
        groups, order = (
            self.cutter.train.groups.suspected,
            np.random.default_rng(self.cutter.seed).permutation(len(self.sizes)),
        )
        turns = [np.count_nonzero(groups[order[:at]] == groups[row]) for at, row in enumerate(order)]
        order = order[np.argsort(turns, kind="stable")]
        costs = [count_windows(tuple(self.shapes[row] / scale.window_in(self.sizes[row]))) for row in order]
        affordable = int(np.searchsorted(np.cumsum(costs), self.effort * TO_SCORE))
        return np.sort(order[: max(affordable, FEWEST_FOR_INTERVALS)])


def _best(trials: list[Fits], has_say: Flags) -> Fits:
    """A later trial must gain a standard error among the photos that have a say, and more if they are few."""
    best, among = trials[0], has_say[trials[0].photos]
    photos = np.unique(best.photos[among], return_inverse=True)[1]
    for trial in trials[1:]:
        gains = (best.losses - trial.losses)[among]
        error = np.linalg.norm(np.bincount(photos, gains - gains.mean())) * (1 + 4 / (photos.max() + 1))
        if gains.sum() > max(error, LEAST_GAIN * best.losses[among].sum()):
            best = trial
    return best


def _map_held_out(
    task: Segmentation,
    backbone: Backbone,
    card: Card[Any],
    maps: list[ClassMap],
    part: Part,
    folds: Labels,
    on_progress: OnProgress,
) -> Checked:
    """Each photo as `compose` would map it, had the model not learned from its fold."""

    def checked() -> Iterator[Checked]:
        assert card.composing
        for fold in np.unique(folds):
            own = replace(card, composing=replace(card.composing, scale=maps[fold].scale))
            mapper = Mapper(Runtime(maps[fold].on(backbone).graph.serialised()), own)
            yield from check_each(task, own, mapper.measure, part[folds == fold].photos)

    answers = Checked.joined(list(counted(checked(), "Mapping held-out photos", len(part), on_progress)))
    return answers[np.argsort(np.argsort(folds, kind="stable"))]


def _with_intervals(
    task: Segmentation, answers: Checked, part: Part, folds: Labels
) -> tuple[Fitted, tuple[float, float] | None]:
    """Each fold's intervals come from the other folds' errors, so that their coverage is measured."""
    shares = answers.values[:, : len(task.classes)]
    is_whole = np.array([task.labelled(photo) >= WHOLE_FROM for photo in part.photos])
    tells = is_whole & (answers.strangeness <= 1)

    def reach(among: Flags) -> tuple[float, float] | None:
        if tells.sum() < FEWEST_FOR_INTERVALS or not among.any():
            return None
        return fit_reach(shares[among], answers.doubts[among], part.targets[among])

    reaches = {fold: reach(tells & (folds != fold)) for fold in np.unique(folds)}
    each = zip(shares, answers.doubts, folds, strict=True)
    values = np.array([task.values(found, doubts, reaches[fold]) for found, doubts, fold in each])
    trust = task.trust(values, part)
    answers = replace(answers, values=values, is_sure=task.is_sure(values, trust))
    return Fitted(trust, part, answers), reach(tells)


def _remarks(task: Segmentation, parts: Split, card: Card[Any]) -> Iterator[str]:
    labelled = float(np.mean([task.labelled(photo) for photo in parts.train.photos]))
    if labelled < WHOLE_FROM:
        yield f"The masks label {percent(labelled)} of their photos, and the rest teaches nothing."
    if card.composing and not card.composing.reach:
        yield f"Its shares have no intervals: those need {FEWEST_FOR_INTERVALS} whole masks or more."
    if parts.on == "cross-validation" and 0 < len(parts.test) < len(parts.train):
        yield f"The score is on {amount(len(parts.test), 'photo')} drawn at random, to save time."
