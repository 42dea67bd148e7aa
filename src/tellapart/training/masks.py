"""Learns a class map from masks, and tries it on whole photos that it has not learned from."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tellapart.arrays import Flags, Labels
from tellapart.data.extracted import Extracted
from tellapart.data.masks import WHOLE_FROM
from tellapart.data.split import Part, Split, deal_folds
from tellapart.encoders.backbone import Backbone
from tellapart.encoders.runtime import Runtime
from tellapart.machine import cpu_allowance
from tellapart.model.windows import Mapper
from tellapart.progress import OnProgress, counted, tell
from tellapart.records.card import Card, Recipe, Step, Trust
from tellapart.records.composition import COVERAGE, Composing
from tellapart.tasks.head import Fitted
from tellapart.tasks.segmentation import Checked, Segmentation
from tellapart.tasks.shares.intervals import fit_reach
from tellapart.tasks.shares.masked_windows import ClassMap, Cutter
from tellapart.tasks.shares.pixel_map import showing_inputs
from tellapart.training.clock import Clock
from tellapart.training.evaluation import check_each
from tellapart.training.scales import ScaleSearch, best_trial
from tellapart.training.trained import Trained, new_card, training_split
from tellapart.wording import amount, percent

FOLDS = 4
FEWEST_FOR_INTERVALS = 4
# How much is looked at, beside the default. At 1, all the work costs as much as so many windows.
LEAST_EFFORT, FAST_EFFORT, MOST_EFFORT, WINDOWS_IN_ALL = 0.1, 0.5, 2, 4500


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
    dealt = deal_folds(train.strata, train.groups.suspected, recipe.seed) % FOLDS
    folds = np.unique(dealt, return_inverse=True)[1]
    search = ScaleSearch(
        Cutter(backbone, runtime, train, task.classes, recipe.seed), folds, effort, on_progress
    )

    trials = search.trials()
    chosen = best_trial(trials, folds >= 0) if trials else None
    *held_out, whole = search.learn(chosen.scale if chosen else search.first).maps
    for fold in range(len(held_out)) if trials else ():
        # So that no photo is scored at a scale that it had a say in.
        if (own := best_trial(trials, folds != fold)) is not chosen:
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
        rows = search.to_score(whole.scale, FEWEST_FOR_INTERVALS)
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
    runtime.encode(np.zeros((8, 8, 3), np.uint8))
    windows = clock.left * cpu_allowance() / (time.monotonic() - started)
    return float(np.clip(windows / WINDOWS_IN_ALL, LEAST_EFFORT, MOST_EFFORT))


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
