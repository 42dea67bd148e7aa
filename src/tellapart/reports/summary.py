"""The few plain sentences that open a report, and the views that each kind of score brings to the rest."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from tellapart.records.card import Card
from tellapart.records.results import Audit, Evaluation
from tellapart.records.score import Score
from tellapart.reports import label_page, label_sets, masks, numbers
from tellapart.reports.findings import KINDS, by_kind
from tellapart.reports.models import model_advice
from tellapart.reports.specimens import by_specimen_sentence
from tellapart.reports.views import Views
from tellapart.tasks.multilabel import LabelsScore
from tellapart.tasks.registry import TASKS
from tellapart.tasks.regression import NumberScore
from tellapart.tasks.segmentation import SharesScore
from tellapart.wording import amount, series

NEXT_STEP = "Next step: "
TRY_IT = "try the model on new photos, taken on another day, before you rely on it."


VIEWS: dict[type, Views] = {
    Score: label_page.VIEWS,
    NumberScore: numbers.VIEWS,
    LabelsScore: label_sets.VIEWS,
    SharesScore: masks.VIEWS,
    type(None): masks.WITHOUT_SCORE,
}
"""By the type of the score. A task without a line here gets the plain ones."""


def views_of(score: object) -> Views:
    return VIEWS.get(type(score), Views())


def views_for(card: Card[Any]) -> Views:
    return VIEWS.get(TASKS[card.task].score_type, Views())


def in_classes(result: Audit) -> str:
    return f" in {amount(len(result.classes), 'class')}" if result.classes else ""


def summary(result: Audit) -> tuple[str, ...]:
    """The first sentence is the headline, and the last is the next step."""
    return (*sentences(result), NEXT_STEP + next_step(result))


def sentences(result: Audit) -> Iterable[str]:
    if not isinstance(result, Evaluation):
        return _about_data(result)
    by_specimen = [by_specimen_sentence(result.by_specimen)] if result.by_specimen else []
    return *views_of(result.score).sentences(result), *by_specimen


def next_step(result: Audit) -> str:
    if isinstance(result, Evaluation):
        return next(chain(model_advice(result.card), views_of(result.score).advice(result)), TRY_IT)
    last = (
        "train a model on these photos." if result.is_labelled else "label these photos, and train a model."
    )
    return next((KINDS[kind].step for kind in by_kind(result.findings)), last)


def _about_data(audit: Audit) -> Iterator[str]:
    skipped = f", and {amount(len(audit.skipped), 'file')} that could not be used" if audit.skipped else ""
    yield f"The data has {amount(audit.used, 'usable photo')}{in_classes(audit)}{skipped}."
    titles = [KINDS[kind].title.lower() for kind in by_kind(audit.findings)]
    if len(titles) > 4:
        titles[3:] = [f"{len(titles) - 3} other kinds of problem"]
    yield f"The audit found {series(titles) if titles else 'nothing wrong'}."
