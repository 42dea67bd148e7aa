"""`evaluate`."""

from collections.abc import Mapping
from pathlib import Path

from tellapart.api.steps import (
    PathLike,
    score_model,
    scored_photos,
    tell,
    working_on,
    write_reports,
)
from tellapart.auditing.findings import find_problems
from tellapart.backbones.examining import examine
from tellapart.datasets.subsets import limited
from tellapart.grouping.copies import find_copies
from tellapart.grouping.unseen import photos_to_evaluate, unseen_rows
from tellapart.model.model import load
from tellapart.progress import OnProgress, quiet
from tellapart.records.results import Evaluation
from tellapart.reports.command import command_line
from tellapart.reports.files import page_output, scored_output
from tellapart.reports.layout import class_counts, layout_sentences


def evaluate(
    model: PathLike,
    data: PathLike,
    *,
    test_limit: int | None = None,
    seed: int = 0,
    rename: Mapping[str, str] | None = None,
    group: str | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    report: PathLike | bool = True,
    csv: PathLike | None = None,
    on_progress: OnProgress = quiet,
) -> Evaluation:
    """Score a model on labelled photos that it did not learn from: the test split, if the data has one.

    The options are those of `tellapart evaluate`. `report` is a path, True for the usual name, or False.
    """
    command = command_line(evaluate, locals())
    loaded = load(model)
    page, sheet = page_output(report, Path(f"{Path(model).stem}-evaluation.html")), scored_output(csv)
    with working_on(data, rename, group, image_column, label_column, on_progress) as whole:
        dataset, on = photos_to_evaluate(whole, loaded.classes)
        dataset = limited(dataset, None, test_limit, seed)
        tell(layout_sentences(dataset), on_progress)
        examined = examine(
            dataset.photos, loaded.runtime, loaded.card.preparation, on_progress, fit_value_range=False
        )
        copies = find_copies(examined)
        rows, left_out, notes = unseen_rows(dataset, examined, copies, loaded.card)
        tell(notes, on_progress)
        answers, outcome = score_model(loaded, examined, rows, copies, on)
        result = Evaluation(
            name=dataset.name,
            classes=loaded.classes,
            used=len(examined.photos),
            skipped=dataset.skipped + examined.skipped,
            counts=class_counts(dataset.classes, examined.photos),
            findings=find_problems(examined, copies, None),
            notes=dataset.notes + notes,
            command=command,
            report=str(page.path) if page else None,
            model=str(model),
            score=outcome,
            left_out=left_out,
            card=loaded.card,
            scored=scored_photos(examined, rows, answers),
        )
        write_reports(result, examined, loaded, page, sheet, on_progress)
    return result
