"""`evaluate` and `audit`: how good a model is, and how good its data is."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from tellapart.api.steps import (
    about_data,
    figures_folder,
    named_backbone,
    scored_photos,
    working_on,
    write_reports,
)
from tellapart.data.extracted import Extracted
from tellapart.data.layouts.frames import Column, Data, source_of
from tellapart.data.masks import with_fitted_masks
from tellapart.data.photos.facts import preparation_notes
from tellapart.data.subsets import FEWEST_TO_TRAIN, trial_subset
from tellapart.data.translation import in_models_terms
from tellapart.encoders.backbone import Backbone, Run
from tellapart.encoders.executors.executor import executor_at
from tellapart.errors import DataError
from tellapart.model.model import Model, load
from tellapart.model.specimens import score_by_specimen
from tellapart.places import PathLike
from tellapart.progress import OnProgress, Progress, quiet, steps_only, tell
from tellapart.records.card import Recipe
from tellapart.records.options import AuditOptions, DataOptions, picked, preparation_of, spelled_out
from tellapart.records.results import Audit, Evaluation, Finding
from tellapart.reports.files import report_outputs
from tellapart.reports.inputs import command_line, layout_sentences
from tellapart.reports.models import doubts
from tellapart.tasks.cross_validation import CrossValidation
from tellapart.tasks.registry import AnyTask, chosen_task
from tellapart.tasks.segmentation import Segmentation
from tellapart.tasks.task import Answers
from tellapart.training.evaluation import answer_unseen, scoring_task
from tellapart.training.frozen import extract_afresh, first_encoder
from tellapart.training.search.wishes import wish_for


@spelled_out
def evaluate(
    model: PathLike | Model,
    data: Data,
    *,
    labels: Column | None = None,
    groups: Column | None = None,
    device: str | None = None,
    cluster: PathLike | None = None,
    span: float | None = None,
    test_limit: int | None = None,
    seed: int = 0,
    report: PathLike | bool = True,
    csv: PathLike | None = None,
    figures: PathLike | None = None,
    on_progress: OnProgress = quiet,
    **options: Unpack[DataOptions],
) -> Evaluation[Any]:
    """Score a model on labelled photos that it did not learn from: the test split, if the data has one.

    The options are those of `tellapart evaluate`. `report` is a path, True for the usual name, or False.
    `data` may also be a DataFrame, or photos in memory with their `labels` and `groups`.
    """
    command = command_line(evaluate, locals())
    source = source_of(data, labels, groups)
    loaded = load(model)
    task = scoring_task(loaded, bool(options.get("masks")), span)
    with (
        executor_at(cluster, on_progress) as executor,
        working_on(source, on_progress, type(task), quantity=loaded.card.quantity, **options) as whole,
    ):
        page, sheet = report_outputs(
            report,
            Path(f"{loaded.stem}-evaluation.html"),
            csv,
            inputs=[data, *options.values(), *whole.tables],
            scored=task.scored_type,
        )
        charts = figures_folder(figures)
        given, scored = in_models_terms(whole, loaded.card)
        if test_limit is not None:
            given = trial_subset(given, scored, test_limit, seed)
        tell(layout_sentences(given), on_progress)
        unseen = answer_unseen(loaded, given, scored, Run(executor, device, on_progress), span)
        samples, notes = unseen.test.samples, unseen.notes + doubts(loaded.card)
        tell(notes, on_progress)

        # A wrong label shows among the mistakes, and a wrong mask would only blur the score.
        suspects = task.suspects(unseen.answers, unseen.test) if given.legend else ()
        result = Evaluation(
            **about_data(samples, suspects, command, page),
            classes=loaded.classes,
            skipped=samples.skipped,
            notes=samples.notes + notes,
            model=loaded.name,
            score=task.score(unseen.answers, unseen.test, unseen.on),
            left_out=unseen.left_out,
            card=loaded.card,
            scored=scored_photos(task, unseen.answers, unseen.test),
            by_specimen=score_by_specimen(loaded, unseen.answers, unseen.test, unseen.on),
        )
        # The report's pictures are reduced, and their tiles would be at the wrong scale for a heat map.
        write_reports(
            result, samples, None if unseen.by_tiles else loaded, page, sheet, on_progress, (), charts
        )
    return result


@spelled_out
def audit(
    data: Data,
    *,
    labels: Column | None = None,
    groups: Column | None = None,
    backbone: str | None = None,
    device: str | None = None,
    cluster: PathLike | None = None,
    seed: int = Recipe().seed,
    report: PathLike | bool = True,
    on_progress: OnProgress = quiet,
    **options: Unpack[AuditOptions],
) -> Audit:
    """Say what is wrong with labelled photos, or with an unsorted pile. Nothing is changed.

    The options are those of `tellapart audit`. `report` is a path, True for NAME-audit.html, or False.
    `data` may also be a DataFrame, or photos in memory with their `labels` and `groups`.
    """
    command = command_line(audit, locals())
    source = source_of(data, labels, groups)
    recipe = Recipe(wish_for(named_backbone(backbone)).backbone, seed=seed)
    preparation, kind = preparation_of(options), chosen_task(options)
    with (
        executor_at(cluster, on_progress) as executor,
        working_on(source, on_progress, kind, may_be_pile=True, **picked(DataOptions, options)) as given,
    ):
        page, _ = report_outputs(report, Path(f"{given.name}-audit.html"), inputs=[data, *options.values()])
        tell(layout_sentences(given), on_progress)
        run, encoder = Run(executor, device, on_progress), first_encoder(kind, recipe, on_progress)
        given = with_fitted_masks(given, preparation.crop) if given.legend else given
        network, samples = extract_afresh(given, recipe, preparation, run, [encoder])
        notes = preparation_notes(samples.preparation)
        tell(notes, on_progress)
        on_progress(Progress("Comparing photos"))

        about = about_data(samples, _suspects(kind, samples, network, recipe, on_progress), command, page)
        result = Audit(
            **about,
            is_labelled=any(photo.label for photo in samples.photos),
            classes=samples.names,
            skipped=samples.skipped,
            notes=samples.notes + notes,
        )
        write_reports(result, samples, None, page, None, on_progress)
    return result


def _suspects(
    kind: type[AnyTask], samples: Extracted, network: Backbone, recipe: Recipe, on_progress: OnProgress
) -> Iterable[Finding]:
    """Among the photos of all splits, as far as they can be learned from."""
    sizes = Counter(photo.label for photo in samples.photos)
    tiny = {name for name in samples.classes if sizes[name] < FEWEST_TO_TRAIN}
    learnable = (replace(photo, split="train") for photo in samples.photos if photo.label not in tiny)
    try:
        task = kind.to_learn(samples.only(learnable))
    except DataError:
        return ()
    if isinstance(task, Segmentation):
        from tellapart.training.masks import train_from_masks

        unsplit = replace(samples, photos=tuple(replace(photo, split="train") for photo in samples.photos))
        fitted = train_from_masks(task, network, unsplit, recipe, steps_only(on_progress)).head
        return task.suspects(fitted.answers, fitted.held_out)
    part = task.part(samples)
    values = CrossValidation(task, part, part.features, network.vectors, recipe.seed).values
    return task.suspects(Answers(values, np.zeros(len(part)), np.zeros(len(part), np.bool_)), part)
