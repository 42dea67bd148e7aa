"""Steps that several verbs share."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from tellapart.auditing.findings import find_problems
from tellapart.data.extracted import Extracted
from tellapart.data.layouts.dataset import open_dataset
from tellapart.data.layouts.frames import Frame
from tellapart.data.layouts.synthetic import is_drawn
from tellapart.data.layouts.tile_names import with_tiles
from tellapart.data.samples import Samples
from tellapart.data.split import Part
from tellapart.errors import OptionError
from tellapart.model.model import Model
from tellapart.outputs import Output, make_folder
from tellapart.places import PathLike
from tellapart.progress import Note, OnProgress, Progress, quiet
from tellapart.records.options import DataOptions
from tellapart.records.results import Audit, Evaluation, Finding
from tellapart.reports.files import scored_lines, sheet_bytes
from tellapart.reports.inputs import class_counts
from tellapart.reports.thumbnails import Thumbnails
from tellapart.tasks.classification import Classification
from tellapart.tasks.segmentation import Segmentation
from tellapart.tasks.task import Answers, Task
from tellapart.wording import amount


def named_backbone(given: str | None) -> str | None:
    return os.environ.get("TELLAPART_BACKBONE") or None if given is None else given


@contextmanager
def working_on(
    data: PathLike | Frame,
    on_progress: OnProgress = quiet,
    task: type[Task] = Classification,
    *,
    may_be_pile: bool = False,
    quantity: str | None = None,
    **options: Unpack[DataOptions],
) -> Iterator[Samples]:
    """Opens the data. Meanwhile BLAS gets one thread: its own threads crawl when one core is busy."""
    if options.get("legend") and not options.get("masks"):
        raise OptionError("--legend names the classes in masks. Add --masks FOLDER, or leave it out.")
    if task is Segmentation and not options.get("masks"):
        raise OptionError("A model that learned from masks is scored against masks. Add --masks FOLDER.")
    if task is not Segmentation and options.get("masks"):
        raise OptionError("This needs photos with labels, and cannot use masks. Leave out --masks.")
    opening = open_dataset(
        data, **options, **task.reading, quantity=quantity, may_be_pile=may_be_pile, on_progress=on_progress
    )
    with threadpool_limits(1, "blas"), opening as samples:
        renamed = dict(options.get("rename") or {})
        samples = samples if samples.legend else with_tiles(samples)
        yield replace(samples, renamed=renamed, synthetic=is_drawn(samples.photos))


def about_data(
    samples: Extracted, suspects: Iterable[Finding], command: str, page: Output | None
) -> dict[str, Any]:
    """The fields that an audit, an evaluation and a training all fill in the same way."""
    return {
        "name": samples.name,
        "used": len(samples.photos),
        "counts": class_counts(samples),
        "findings": find_problems(samples, suspects),
        "command": command,
        "report": str(page.path) if page else None,
    }


def scored_photos(task: Task, answers: Answers, test: Part) -> tuple[Any, ...]:
    """In the order of the files."""
    order = np.argsort(test.rows)
    return task.scored(answers[order], test[order])


def figures_folder(given: PathLike | None) -> Path | None:
    """Made before the work, so that a bad path costs none."""
    return None if given is None else make_folder(Path(os.path.expanduser(given)))


def write_reports(
    result: Audit,
    samples: Extracted,
    model: Model | None,
    page: Output | None,
    sheet: Output | None,
    on_progress: OnProgress,
    augmented: Sequence[Sequence[NDArray[np.uint8]]] = (),
    figures: Path | None = None,
) -> None:
    if sheet and isinstance(result, Evaluation):
        sheet.write(sheet_bytes(scored_lines(result.scored)))
    if page or figures:
        from tellapart.reports.figures import gathered_figures, save_figures
        from tellapart.reports.page import render_page

        on_progress(Progress("Writing the report"))
        thumbnails = Thumbnails.of(samples, model)
        with gathered_figures() as drawn:
            text = render_page(result, thumbnails, augmented)
        if page:
            page.write([text.encode(errors="backslashreplace")])
        if figures:
            save_figures(drawn, figures)
            on_progress(Note(f"Wrote {amount(len(drawn), 'chart')} to {figures}, as SVG and CSV."))
