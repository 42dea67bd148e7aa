"""Trains on pretrained networks: a first model, then better designs and, with time, fine-tuning."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from tellapart.data.samples import Photo, Samples
from tellapart.data.split import deal_folds, scoring_split
from tellapart.encoders.backbone import Run, side_of
from tellapart.encoders.gpus import check_device, gpu_for
from tellapart.errors import TellapartError
from tellapart.extras import TORCH
from tellapart.progress import Note, OnProgress, Progress, quiet, tell
from tellapart.records.card import Recipe, Step
from tellapart.records.preparation import Preparation
from tellapart.records.skipped import Skipped
from tellapart.tasks.classification import Classification
from tellapart.tasks.cross_validation import MOST_STRATA, CrossValidation
from tellapart.tasks.task import HeadTask
from tellapart.training.clock import Clock
from tellapart.training.frozen import Draft, extract_afresh, first_encoder, train_frozen
from tellapart.training.search.plan import Plan
from tellapart.training.search.search import LEEWAY, Search
from tellapart.training.search.store import FeatureStore
from tellapart.training.search.tuning import (
    FEWEST_FOLDS,
    TASKS,
    USUAL_FOLDS,
    Tuning,
    can_tune,
    forecast,
    tunable,
)
from tellapart.training.search.validation import Validation
from tellapart.training.search.wishes import Design, Wish, described
from tellapart.training.trained import Trained
from tellapart.wording import amount

T = TypeVar("T")
# After Ctrl-C, the best design looks at scoring photos for this long.
SECONDS_TO_SCORE_AFTER_STOP = 8
STOPPED = "It was stopped early. The same command goes on from the features that are in the cache."
TOO_FEW = "There are too few separate photos to tell one network from another, so no other was tried."
NOT_REACHED = "The time ran out before its turn."


def train_pretrained(
    task: HeadTask,
    samples: Samples,
    recipe: Recipe,
    wish: Wish,
    preparation: Preparation,
    run: Run,
    clock: Clock,
    keep: Callable[[Trained], None],
) -> Trained:
    """If the clock is running, `keep` saves a model while the work goes on."""
    run = replace(run, on_progress=_each_note_once(run.on_progress))

    def on_all_photos(design: Design) -> Trained:
        return train_frozen(
            task, *extract_afresh(samples, recipe, preparation, run, design), recipe, run.on_progress
        )

    check_device(run.device)
    encoder = first_encoder(task, recipe, run.on_progress)
    if not wish.moves:
        return on_all_photos((encoder,))
    wish = wish.given_labels(_class_sizes(task, samples))
    plan = Plan.of(clock, task, samples, encoder, recipe, preparation, run)
    store, photos = plan.store, plan.first_photos
    store.extract(store.first, photos, "Looking at photos")
    is_whole = len(photos) == len(samples.photos)
    # What a sample shows about the data would be untrue of the whole.
    tell_first = run.on_progress if is_whole or clock.is_running else quiet
    first = _draft(task, store, store.first, photos, recipe.seed, tell_first)
    plan = plan.without_splits() if first.split.on == "cross-validation" else plan
    if clock.is_running:
        trained = first.finished(replace(recipe, compose=False), tell_first)
        del first  # with its kernels
        return _Budget(task, wish, plan.at_measured_pace(), recipe, run, keep, trained).spend()

    values, _ = first.validation.answers(recipe.sure)
    search, validation = None, Validation.of(task, values, first.split.train)
    if validation.leaves_room(wish.tolerated):
        search = Search.starting_from(first.split, recipe.seed, task, wish, plan, run.on_progress)
        if search.choosers.can_tell or wish.tolerated is None:
            search.improve()
        tell(search.notes, run.on_progress)
    best = search.best if search else store.first
    # Beside an encoder that takes more pixels, the first would see the photos decoded otherwise.
    if not is_whole or side_of(best) > side_of(store.first):
        store.keep_only(tuple(store.entries) if is_whole else ())
        trained = on_all_photos(best)
    elif best == store.first:
        trained = first.finished(recipe, run.on_progress)
    else:
        store.extract(best, photos, "Looking at the photos to score")
        trained = _train(task, store, best, photos, recipe, run.on_progress)
    steps = [Step(described(store.first), validation.accuracy, True, None)] * wish.shows_first
    trained = replace(trained, card=replace(trained.card, steps=tuple(steps)))
    if not search:
        return trained

    if len(search.steps) > 1:
        trained = (
            _chosen_inside_folds(trained, search) if is_whole else search.choosers.barred_from_score(trained)
        )
        trained = replace(trained, card=replace(trained.card, steps=tuple(search.steps)))
    return replace(trained, notes=(*trained.notes, *search.notes))


def _class_sizes(task: HeadTask, samples: Samples) -> dict[str, int]:
    """Of the photos to learn from. Empty unless each has one class, and validation can hold them all."""
    if not isinstance(task, Classification) or len(task.classes) > MOST_STRATA:
        return {}
    scored = scoring_split(samples.photos)
    sizes = Counter(photo.label for photo in samples.photos if photo.split != scored)
    return {name: sizes[name] for name in task.classes}


def _chosen_inside_folds(trained: Trained, search: Search) -> Trained:
    """In cross-validation, each fold is answered by the design that the other folds would have chosen."""
    train, recipe, store = trained.split.train, trained.card.recipe, search.plan.store
    if trained.split.on != "cross-validation":
        return trained
    folds, dissent = deal_folds(train.strata, train.groups.suspected, recipe.seed), defaultdict(list)
    for fold in np.unique(folds):
        if (design := search.choice_without(train[folds == fold].photos)) != search.best:
            dissent[design].append(fold)

    answers = trained.head.answers
    for design, own in dissent.items():
        features, rows = store.extracted(design, train.photos).features, np.isin(folds, own)
        rival = CrossValidation(
            search.choosers.task, train, features, store.vectors(design), recipe.seed, True
        )
        values, is_sure = rival.answers(recipe.sure)
        values, is_sure = (
            np.where(rows[:, None], values, answers.values),
            np.where(rows, is_sure, answers.is_sure),
        )
        answers = replace(answers, values=values, is_sure=is_sure)
    return replace(trained, head=replace(trained.head, answers=answers))


def _train(
    task: HeadTask,
    store: FeatureStore,
    design: Design,
    photos: Sequence[Photo],
    recipe: Recipe,
    on_progress: OnProgress,
) -> Trained:
    return _draft(task, store, design, photos, recipe.seed, on_progress).finished(recipe, on_progress)


def _draft(
    task: HeadTask,
    store: FeatureStore,
    design: Design,
    photos: Sequence[Photo],
    seed: int,
    on_progress: OnProgress,
) -> Draft:
    wanted, given = set(photos), store.samples.photos
    samples = store.extracted(design, [photo for photo in given if photo in wanted])
    accounted = {photo.path for photo in samples.photos} | {skip.path for skip in samples.skipped}
    unreached = tuple(Skipped(photo.path, NOT_REACHED) for photo in given if photo.path not in accounted)
    return replace(Draft.of(task, store.backbone(design), samples, seed, on_progress), unreached=unreached)


@dataclass
class _Budget:
    """`trained` is the best finished model so far."""

    task: HeadTask
    wish: Wish
    plan: Plan
    recipe: Recipe
    run: Run
    keep: Callable[[Trained], None]
    trained: Trained

    def spend(self) -> Trained:
        search = self._despite_a_stop(self._begin_search)
        self._despite_a_stop(lambda: self._reach_best_frozen(search))
        can_tell, clock = search.choosers.can_tell, self.plan.clock
        search.notes += search.with_more_time() if can_tell else [TOO_FEW]
        try:
            if can_tell and search.validation.leaves_room() and not clock.is_cut_short:
                self._tune(search)
        except KeyboardInterrupt:
            self._stop()

        notes = [*([STOPPED] if clock.is_cut_short else search.notes), *self._coverage()]
        tell(notes, self.run.on_progress)
        card = replace(self.trained.card, steps=tuple(search.steps))
        return replace(self.trained, card=card, notes=(*self.trained.notes, *notes))

    def _despite_a_stop(self, work: Callable[[], T]) -> T:
        """After the first Ctrl-C the work starts again, with no time left. A second one is raised."""
        try:
            return work()
        except KeyboardInterrupt:
            if self.plan.clock.is_cut_short:
                raise
            self._stop()
            return work()

    def _stop(self) -> None:
        self.plan.clock.cut_short()
        self.run.on_progress(Note("Finishing with the best model so far."))

    def _begin_search(self) -> Search:
        if not self.plan.clock.is_cut_short:
            self.keep(self.trained)
        return Search.starting_from(
            self.trained.split, self.recipe.seed, self.task, self.wish, self.plan, self.run.on_progress
        )

    def _reach_best_frozen(self, search: Search) -> None:
        plan, store, clock = self.plan, self.plan.store, self.plan.clock
        if not clock.is_cut_short:
            if search.choosers.can_tell:
                self._improve(search)
            search.grow()

        spare = clock.left + 2 * LEEWAY * clock.budget - plan.closing(search.best, search.photos)
        step = "Looking at the photos to score"
        store.extract(
            search.best, plan.scoring, step, SECONDS_TO_SCORE_AFTER_STOP if clock.is_cut_short else spare
        )
        # One of each class at the least, or there would be nothing to score.
        store.extract(search.best, plan.scoring[: plan.classes], step)

        photos = [*plan.learning[: search.photos], *plan.scoring]
        is_same = search.best == store.first and not self.recipe.compose
        is_same &= len(store.extracted(search.best, photos).photos) == len(self.trained.split.samples.photos)
        trained = (
            self.trained
            if is_same
            else _train(self.task, store, search.best, photos, self.recipe, self.run.on_progress)
        )
        self.trained = search.choosers.barred_from_score(trained) if len(search.steps) > 1 else trained
        search.record_growth(self.trained)

    @property
    def _may_tune(self) -> bool:
        # A tuned network would have seen the photos that measure the class map.
        return self.task.name in TASKS and not self.recipe.compose

    def _improve(self, search: Search) -> None:
        """Tuning gains less for its time than a second or third network does, but more than the rest."""
        plan, store, will_tune = self.plan, self.plan.store, self._may_tune and TORCH.is_installed
        photos = len(plan.learning) + len(plan.scoring)
        if will_tune and not gpu_for(self.run.device, work=math.inf):
            smallest = store.first[0].cost().weights
            store.keeps_tokens = lambda each: each.cost().weights > smallest and can_tune(each, photos)
        search.improve()

        spare = plan.clock.left - plan.needs(search.best, len(plan.learning))
        for encoder in tunable(search, photos) if will_tune else ():
            with_folds = partial(forecast, plan, search.best, encoder, len(plan.learning))
            if with_folds(FEWEST_FOLDS) < spare:
                # At another framing, the tokens take a pass of their own.
                search.plan = replace(
                    plan, reserved=with_folds(USUAL_FOLDS) + store.pace((encoder,)) * photos
                )
                break
        search.wish = self.wish.later or self.wish
        search.improve()

    def _tune(self, search: Search) -> None:
        photos = len(self.trained.split.samples.photos)
        if not self._may_tune or not tunable(search, photos):
            return
        if not TORCH.is_installed:
            search.notes.append(
                f"With PyTorch it could also try fine-tuning the backbone. For that, run {TORCH.install}."
            )
            return
        frozen, steps = search.choosers.barred_from_score(self.trained), len(search.steps)
        try:
            tuned = Tuning(frozen, search).better(before=lambda: self.keep(self.trained))
        except TellapartError as error:
            search.notes.append(f"Fine-tuning was given up. {error}")
        else:
            self.trained = tuned or (frozen if len(search.steps) > steps else self.trained)

    def _coverage(self) -> Iterator[str]:
        parts = self.trained.split
        if unreached := len(self.trained.unreached):
            drawn = "drawn at random from each class" if self.task.is_exclusive else "drawn at random"
            yield (
                f"The model learned from {amount(len(parts.train), 'photo')} and is scored on "
                f"{len(parts.test):,}, {drawn}. It did not look at the other {unreached:,}."
            )
        elif parts.on == "cross-validation" and len(parts.test) < len(parts.train):
            yield f"The score is on the {amount(len(parts.test), 'photo')} that chose none of the steps."


def _each_note_once(on_progress: OnProgress) -> OnProgress:
    """Every model that is trained has much the same to say about the data."""
    said: set[str] = set()

    def relay(event: Progress | Note) -> None:
        if isinstance(event, Progress) or event.text not in said:
            on_progress(event)
        if isinstance(event, Note):
            said.add(event.text)

    return relay
