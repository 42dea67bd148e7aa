"""Two models side by side: in the terminal, on a page, and in one line after training."""

from collections import Counter
from collections.abc import Iterator

from tellapart.records.comparison import Comparison
from tellapart.records.results import Training
from tellapart.reports.text import file_lines, text_table
from tellapart.tasks.multilabel import Multilabel
from tellapart.tasks.segmentation import Segmentation
from tellapart.wording import amount, listed, measured, percent

MOST_CLASSES = 20


def sentences(result: Comparison) -> Iterator[str]:
    yield _outcome(result)
    yield f"On {_photos(result)} that neither learned from, {_figures(result)}."
    yield f"The new one fixed {amount(result.fixed, 'photo')} and broke {result.broken:,}."
    if result.error:
        yield "That counts the photos whose error changed by more than the usual error."
    for which, classes in ("old", result.lacks.old), ("new", result.lacks.new):
        if classes:
            yield f"The {which} model lacks {listed(classes)}, and such photos count against it."
    if result.p_value < 1:
        chance = percent(result.p_value)
        yield f"Between equally good models, luck gives such a difference {chance} of the time."


def _outcome(result: Comparison) -> str:
    if result.better:
        return f"The {result.better} model is better, by more than luck explains."
    return "These photos do not show that either model is better: any difference could be luck."


def _photos(result: Comparison) -> str:
    return amount(result.n, "photo") + f" ({amount(result.groups, 'group')})" * (result.groups < result.n)


def _figures(result: Comparison) -> str:
    if accuracy := result.accuracy:
        measure = "the share with every label right" if result.task == Multilabel.name else "accuracy"
        return f"{measure} went from {percent(accuracy.old, 1)} to {percent(accuracy.new, 1)}"
    assert result.error
    if result.task == Segmentation.name:
        wrong = percent(result.error.old, 1), percent(result.error.new, 1)
        return "the area given to the wrong class went from {} to {}".format(*wrong)
    old, new = (measured(each, result.unit) for each in (result.error.old, result.error.new))
    return f"the mean absolute error went from {old} to {new}"


def class_rows(result: Comparison) -> list[tuple[str, ...]]:
    """With the headings first, and then the classes that changed most."""
    if not result.accuracy or not result.changes:
        return []
    counts = Counter((change.true, change.change) for change in result.changes)
    classes = Counter(change.true for change in result.changes).most_common(MOST_CLASSES)
    rows = ((str(name), f"{counts[name, 'fixed']:,}", f"{counts[name, 'broken']:,}") for name, _ in classes)
    return [("Labels" if result.task == Multilabel.name else "Class", "Fixed", "Broken"), *rows]


def comparison_lines(result: Comparison) -> Iterator[str]:
    yield ""
    yield from file_lines("Skipped", result.skipped)
    yield from file_lines("Left out", result.left_out)
    if rows := class_rows(result):
        yield from (*text_table(rows), "")
    yield from sentences(result)
    yield from ("", f"Old:    {result.models.old}", f"New:    {result.models.new}")
    if result.report:
        yield f"Report: {result.report}"


def retraining_line(result: Training) -> str:
    if not (found := result.comparison):
        return (
            "This run cannot tell whether it beats the model that it replaces. To find out, on photos that "
            f"neither learned from: tellapart compare {result.previous} {result.model} DATA"
        ) + " --masks FOLDER" * (result.card.task == Segmentation.name)
    outcome = {"new": "Better than", "old": "Worse than", None: "Within luck of"}[found.better]
    lacks = f"; that one lacks {listed(found.lacks.old, 3)}" if found.lacks.old else ""
    photos = f"{_photos(found)} new to that one"
    trade = ", with the false alarms of --catch" if result.card.trust.catch else ""
    return f"{outcome} the model that it replaces: on {photos}, {_figures(found)}{trade}{lacks}."
