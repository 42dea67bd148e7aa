"""Scores a model that was trained earlier, on the photos that it has not seen."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tellapart.data.copies.recognition import recognised
from tellapart.data.extracted import changed
from tellapart.data.layouts.arrays import encoded
from tellapart.data.masks import mask_of, with_fitted_masks
from tellapart.data.samples import Photo, Samples, SplitName
from tellapart.data.split import Part
from tellapart.encoders.backbone import Run, extract_on_device
from tellapart.encoders.executors.jobs import Job
from tellapart.encoders.extraction import extract
from tellapart.errors import DataError, OptionError, PhotoError
from tellapart.model.model import Model
from tellapart.model.shares import measure, require_scale
from tellapart.model.windows import Measurement
from tellapart.parallel import in_parallel
from tellapart.progress import counted
from tellapart.records.card import Card
from tellapart.records.preparation import Crop
from tellapart.records.score import ScoredOn
from tellapart.records.skipped import Skipped
from tellapart.tasks.segmentation import Checked, Segmentation
from tellapart.tasks.task import Answers, Task
from tellapart.wording import amount


@dataclass(frozen=True)
class Unseen:
    """A model's answers for the `test` photos. With `by_tiles`, each is pooled from the photo's tiles."""

    task: Task
    test: Part
    answers: Answers
    on: ScoredOn
    left_out: tuple[Skipped, ...]
    notes: tuple[str, ...]
    by_tiles: bool


def scoring_task(model: Model, has_masks: bool, span: float | None = None) -> Task:
    """Masks can check any model that measures shares."""
    if not has_masks:
        if span is not None:
            raise OptionError(
                "--span sets the scale for a check against masks. Add --masks, or leave it out."
            )
        return model.task
    require_scale(model, span, None, None)
    return Segmentation(model.classes)


def answer_unseen(
    model: Model, given: Samples, scored: SplitName, run: Run, span: float | None = None
) -> Unseen:
    """`given` is in the model's terms, and its `scored` split is answered."""
    card, side, task = model.card, model.card.tile, scoring_task(model, bool(given.legend), span)
    if given.legend:
        given = with_fitted_masks(given, Crop() if side else card.preparation.crop)
    samples = as_learned = extract_on_device(given, model.runtime, card.preparation, run)
    by_tiles = side is not None and any(
        (facts.width, facts.height) != (side, side) for facts in samples.facts
    )
    if by_tiles:
        # The model remembers the tiles that it learned from, so only by a tile can it recognise a photo.
        tiles = samples.only(
            replace(each, read=partial(_middle_tile, model, each)) for each in samples.photos
        )
        as_bytes = replace(card.preparation, value_range=None)
        as_learned = extract(tiles, model.runtime, as_bytes, run.executor, run.on_progress)
        samples = replace(samples.of(as_learned.photos), skipped=as_learned.skipped)

    whole = task.part(samples)
    held = whole.given_as(scored)
    unread = "".join(
        f" {amount(len(reasons), 'photo')} cannot be used, such as {first.path}: {first.reason}"
        for reasons in [samples.skipped[len(given.skipped) :]]
        for first in reasons[:1]
    )
    if not len(held):
        raise DataError(f"{given.name} has no usable photo to score.{unread}")
    known = (
        "were used in importing the model" if card.kind == "imported" else "were in the model's training data"
    )
    is_known = recognised(as_learned.hashes, as_learned.appearance, card.seen)
    seen = np.isin(whole.named_by_row[held.rows], whole.named_by_row[is_known])
    if not len(test := held[~seen]):
        raise DataError(
            f"All {amount(len(held), 'usable photo')} to score in {given.name} {known}. "
            f"Give photos that it has not seen; `tellapart info` shows its own score.{unread}"
        )

    reason = f"It, a copy of it or its specimen {known.replace('were', 'was')}."
    left_out = tuple(
        Skipped(photo.path, reason) for photo in (samples.photos[row] for row in np.sort(held.rows[seen]))
    )
    notes = (f"Not scored, as they {known}: {amount(len(left_out), 'photo')}.",) if left_out else ()
    if by_tiles or model.reads_map:
        answers = answer_each(model, task, test, run, span)
    else:
        answers = model.answer_encoded(samples.outputs, test.rows)
    on: ScoredOn = "test" if scored == "test" else "validation"
    return Unseen(task, test, answers, on, left_out, notes, by_tiles)


def answer_each(model: Model, task: Task, test: Part, run: Run, span: float | None = None) -> Answers:
    """From the photos themselves, as `predict` or `compose` does."""
    if isinstance(task, Segmentation):
        checked = check_each(task, model.card, partial(measure, model, span=span), test.photos)
        return Checked.joined(list(counted(checked, "Scoring", len(test), run.on_progress)))
    each = []
    with run.executor.running(partial(model.answer, threads=1), model.signature) as runner:
        done = runner.map(Job(photo.path, photo.read) for photo in test.photos)
        for job, answers in counted(
            done, "Looking at tiles" if model.card.tile else "Scoring", len(test), run.on_progress
        ):
            if isinstance(answers, PhotoError):
                raise changed(job.path)
            each.append(answers)
    return Answers.joined(each)


def check_each(
    task: Segmentation, card: Card[Any], measuring: Callable[[bytes], Measurement], photos: Iterable[Photo]
) -> Iterator[Checked]:
    """Against their masks. Two at a time, so that one is decoded while the other is mapped."""

    def check(photo: Photo) -> Checked:
        try:
            found = measuring(photo.read())
        except PhotoError as error:
            raise DataError(f"{photo.path} cannot be scored. {error}") from error
        answer = task.answer(found.shares, found.doubts, found.unfamiliar, card)
        return task.checked(answer, found.doubts, found.cells, mask_of(photo))

    return in_parallel(check, photos, most=2)


def _middle_tile(model: Model, photo: Photo) -> bytes:
    side = model.card.tile or 1
    with model.for_tiles(photo.read(), side) as picture:
        left, top = (length // side // 2 * side for length in picture.size)
        return encoded(np.asarray(picture.crop((left, top, left + side, top + side))))
