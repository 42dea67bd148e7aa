"""`train`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tellapart.api.steps import (
    examine_afresh,
    parse_crop,
    score_model,
    scored_photos,
    tell,
    working_on,
    write_reports,
)
from tellapart.auditing.findings import find_problems
from tellapart.auditing.suspects import Opinions
from tellapart.backbones.backbone import Backbone
from tellapart.backbones.examining import Examined
from tellapart.datasets.dataset import Dataset
from tellapart.datasets.subsets import limited
from tellapart.grouping.copies import find_copies
from tellapart.grouping.kinship import find_kinship
from tellapart.grouping.linking import Groups
from tellapart.grouping.recognition import hashes_to_keep
from tellapart.grouping.roles import Roles, assign_roles, labels_of, learnable_classes
from tellapart.learning.assembly import finished_graph
from tellapart.learning.lesson import Lesson, learn
from tellapart.model.metadata import with_card
from tellapart.model.model import Model
from tellapart.model.saving import ModelOutput
from tellapart.photos.ranges import range_notes
from tellapart.places import PathLike
from tellapart.progress import OnProgress, Progress, quiet
from tellapart.records.card import FORMAT, Card
from tellapart.records.preparation import Crop
from tellapart.records.recipe import Recipe
from tellapart.records.results import Training
from tellapart.reports.command import command_line
from tellapart.reports.files import report_outputs
from tellapart.reports.layout import class_counts, layout_sentences
from tellapart.scoring.score import score
from tellapart.version import VERSION


def train(
    data: PathLike,
    output: PathLike | None = None,
    *,
    backbone: str = Recipe().backbone,
    size: int = Recipe().size,
    sure: float = Recipe().sure,
    seed: int = Recipe().seed,
    limit: int | None = None,
    test_limit: int | None = None,
    crop_top: str | int | None = None,
    crop_bottom: str | int | None = None,
    crop_left: str | int | None = None,
    crop_right: str | int | None = None,
    rename: Mapping[str, str] | None = None,
    group: str | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    report: PathLike | bool = True,
    csv: PathLike | None = None,
    on_progress: OnProgress = quiet,
) -> Training:
    """Learn from labelled photos, score the model, and write it with its report.

    The options are those of `tellapart train`. `report` is a path, True for NAME.html, or False for none.
    """
    command = command_line(train, locals())
    recipe = Recipe(backbone, size, sure, seed)
    crop = parse_crop(crop_top, crop_bottom, crop_left, crop_right)
    with working_on(data, rename, group, image_column, label_column, on_progress) as whole:
        dataset = limited(whole, limit, test_limit, recipe.seed)
        return train_on(dataset, recipe, crop, output, report, csv, command, on_progress)


def train_on(
    dataset: Dataset,
    recipe: Recipe,
    crop: Crop,
    output: PathLike | None,
    report: PathLike | bool,
    csv: PathLike | None,
    command: str,
    on_progress: OnProgress,
) -> Training:
    learnable_classes(dataset)
    target = ModelOutput.checked(output, dataset.name)
    page, sheet = report_outputs(report, target.current.path.with_suffix(".html"), csv, target.current.path)
    tell(layout_sentences(dataset), on_progress)
    backbone, examined = examine_afresh(dataset, recipe, crop, on_progress)

    on_progress(Progress("Learning"))
    copies = find_copies(examined)
    roles = assign_roles(dataset, examined, copies)
    is_cross_validated = roles.on == "cross-validation"
    labels = labels_of(examined, roles.learning, roles.classes)
    kinship = find_kinship(examined, roles.learning, labels, copies)
    notes = (*range_notes(examined.facts, examined.preparation.value_range), *roles.notes, *kinship.notes)
    tell(notes, on_progress)
    features = examined.features_of(roles.learning)
    lesson = learn(features, labels, roles.classes, kinship.dependence, recipe, nested=is_cross_validated)

    graph = finished_graph(backbone, lesson)
    card = _card(dataset, examined, roles, copies, recipe, backbone, lesson)
    model = Model(with_card(graph, card), str(target.current.path))
    if is_cross_validated:
        answers, unverified = lesson.held_out, [roles.classes[label] for label in kinship.lone_classes]
        outcome = score(answers, labels, kinship.dependence, roles.on, unverified)
    else:
        answers, outcome = score_model(model, examined, roles, copies)
    card = replace(card, score=outcome)

    opinions = Opinions(roles.learning, roles.classes, lesson.held_out.probabilities)
    findings = find_problems(examined, copies, opinions)
    previous = target.write(with_card(graph, card))
    result = Training(
        name=dataset.name,
        classes=roles.classes,
        used=len(examined.photos),
        skipped=dataset.skipped + examined.skipped,
        counts=class_counts(dataset.classes, examined.photos),
        findings=findings,
        notes=dataset.notes + notes,
        command=command,
        report=str(page.path) if page else None,
        model=str(target.current.path),
        score=outcome,
        left_out=roles.left_out,
        card=card,
        scored=scored_photos(examined, roles.scoring, answers),
        learning_curve=lesson.curve,
        previous=previous,
    )
    write_reports(result, examined, model, page, sheet, on_progress)
    return result


def _card(
    dataset: Dataset,
    examined: Examined,
    roles: Roles,
    copies: Groups,
    recipe: Recipe,
    backbone: Backbone,
    lesson: Lesson,
) -> Card:
    """Still without a score, which comes from the file that carries this card."""
    return Card(
        format=FORMAT,
        made_with=VERSION,
        classes=roles.classes,
        photos=tuple(np.bincount(labels_of(examined, roles.learning, roles.classes)).tolist()),
        recipe=replace(recipe, backbone=backbone.name, size=backbone.side),
        preparation=examined.preparation,
        licence=backbone.licence,
        head=lesson.head,
        trust=lesson.trust,
        synthetic=dataset.synthetic,
        renamed=dataset.renamed,
        seen=hashes_to_keep(examined, roles.learning, copies),
    )
