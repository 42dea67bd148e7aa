"""`compare`: whether a new model is better than an old one."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from tellapart.api.steps import working_on
from tellapart.data.layouts.frames import Column, Data, source_of
from tellapart.data.layouts.quantities import unit_key
from tellapart.data.split import scoring_split
from tellapart.data.subsets import trial_subset
from tellapart.encoders.backbone import Run
from tellapart.encoders.executors.executor import executor_at
from tellapart.errors import ModelError
from tellapart.model.model import Model, load
from tellapart.places import PathLike
from tellapart.progress import OnProgress, Progress, quiet, tell
from tellapart.records.comparison import Comparison
from tellapart.records.options import DataOptions, spelled_out
from tellapart.reports.comparison_page import comparison_page
from tellapart.reports.files import report_outputs
from tellapart.reports.inputs import layout_sentences
from tellapart.reports.models import doubts, score_caveats
from tellapart.reports.thumbnails import Thumbnails
from tellapart.training.comparison import compare_models
from tellapart.training.evaluation import scoring_task


@spelled_out
def compare(
    old: PathLike | Model,
    new: PathLike | Model,
    data: Data,
    *,
    labels: Column | None = None,
    groups: Column | None = None,
    cluster: PathLike | None = None,
    test_limit: int | None = None,
    seed: int = 0,
    report: PathLike | bool = True,
    on_progress: OnProgress = quiet,
    **options: Unpack[DataOptions],
) -> Comparison:
    """Score two models on the same labelled photos, which neither learned from.

    The options are those of `tellapart compare`. `report` is a path, True for NEW-comparison.html, or False.
    """
    before, after = load(old), load(new)
    _, task = (scoring_task(model, bool(options.get("masks"))) for model in (before, after))
    if not options.get("masks"):
        _require_alike(before, after)
    usual = Path(f"{after.stem}-comparison.html")
    page, _ = report_outputs(report, usual, inputs=[before.name, after.name, data, *options.values()])
    with (
        executor_at(cluster, on_progress) as executor,
        working_on(
            source_of(data, labels, groups),
            on_progress,
            type(task),
            quantity=after.card.quantity,
            **options,
        ) as given,
    ):
        if test_limit is not None:
            given = trial_subset(given, scoring_split(given.photos) or "train", test_limit, seed)
        tell(layout_sentences(given), on_progress)
        result, samples = compare_models(before, after, given, Run(executor, on_progress=on_progress))
        caveats = dict.fromkeys(
            note for model in (before, after) for note in (*score_caveats(model.card), *doubts(model.card))
        )
        tell(tuple(caveats), on_progress)
        result = replace(result, notes=(*result.notes, *caveats), report=str(page.path) if page else None)
        if page:
            on_progress(Progress("Writing the report"))
            text = comparison_page(result, given.name, Thumbnails.of(samples, None))
            page.write([text.encode(errors="backslashreplace")])
    return result


def _require_alike(old: Model, new: Model) -> None:
    if old.card.task != new.card.task:
        raise ModelError(
            f'{old.name} is a model of the task "{old.card.task}", and {new.name} of "{new.card.task}". '
            "Give two models of one task."
        )
    if old.card.unit and new.card.unit and unit_key(old.card.unit) != unit_key(new.card.unit):
        raise ModelError(
            f'{old.name} answers in "{old.card.unit}", and {new.name} in "{new.card.unit}". '
            "Give two models of one unit."
        )
