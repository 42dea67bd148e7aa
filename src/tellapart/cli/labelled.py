"""The commands that take labelled photos: train, evaluate, audit and demo."""

from typing import Annotated

from typer import Option

import tellapart
from tellapart.cli import options
from tellapart.cli.console import progress_display, show, show_csv
from tellapart.cli.options import STANDARD_OUTPUT, csv_file, renames, report_wish
from tellapart.records.recipe import Recipe
from tellapart.reports.answers import plain_line
from tellapart.reports.documents import as_json
from tellapart.reports.sheets import scored_lines

DEFAULT = Recipe()


def train(
    data: options.Data,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="MODEL", help="The model file. By default NAME.onnx, here."),
    ] = None,
    backbone: options.Backbone = DEFAULT.backbone,
    size: Annotated[int, Option(metavar="N", help="Photos are stretched to N x N pixels.")] = DEFAULT.size,
    sure: Annotated[
        float, Option(metavar="SHARE", help="How often an answer called sure must be right.")
    ] = DEFAULT.sure,
    seed: options.Seed = DEFAULT.seed,
    limit: options.Limit = None,
    test_limit: options.TestLimit = None,
    rename: options.Rename = None,
    group: options.Group = None,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    crop_top: options.Margin = None,
    crop_bottom: options.Margin = None,
    crop_left: options.Margin = None,
    crop_right: options.Margin = None,
    report: options.Report = None,
    no_report: options.NoReport = False,
    csv: options.Csv = None,
    json: options.Json = False,
) -> None:
    """Learn from labelled photos, score the model, and write NAME.onnx and NAME.html."""
    with progress_display() as on_progress:
        result = tellapart.train(
            data,
            output,
            backbone=backbone,
            size=size,
            sure=sure,
            seed=seed,
            limit=limit,
            test_limit=test_limit,
            crop_top=crop_top,
            crop_bottom=crop_bottom,
            crop_left=crop_left,
            crop_right=crop_right,
            rename=renames(rename),
            group=group,
            image_column=image_column,
            label_column=label_column,
            report=report_wish(report, no_report),
            csv=csv_file(csv, json),
            on_progress=on_progress,
        )
    _show_scored(result, csv, json)


def evaluate(
    model: options.Model,
    data: options.Data,
    seed: options.Seed = DEFAULT.seed,
    test_limit: options.TestLimit = None,
    rename: options.Rename = None,
    group: options.Group = None,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    report: options.Report = None,
    no_report: options.NoReport = False,
    csv: options.Csv = None,
    json: options.Json = False,
) -> None:
    """Score a model on labelled photos, and write MODEL-evaluation.html."""
    with progress_display() as on_progress:
        result = tellapart.evaluate(
            model,
            data,
            test_limit=test_limit,
            seed=seed,
            rename=renames(rename),
            group=group,
            image_column=image_column,
            label_column=label_column,
            report=report_wish(report, no_report),
            csv=csv_file(csv, json),
            on_progress=on_progress,
        )
    _show_scored(result, csv, json)


def audit(
    data: options.Data,
    backbone: options.Backbone = DEFAULT.backbone,
    seed: options.Seed = DEFAULT.seed,
    rename: options.Rename = None,
    group: options.Group = None,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    crop_top: options.Margin = None,
    crop_bottom: options.Margin = None,
    crop_left: options.Margin = None,
    crop_right: options.Margin = None,
    report: options.Report = None,
    no_report: options.NoReport = False,
    json: options.Json = False,
) -> None:
    """Say what is wrong with labelled photos, and write NAME-audit.html. Nothing is changed."""
    with progress_display() as on_progress:
        result = tellapart.audit(
            data,
            backbone=backbone,
            seed=seed,
            crop_top=crop_top,
            crop_bottom=crop_bottom,
            crop_left=crop_left,
            crop_right=crop_right,
            rename=renames(rename),
            group=group,
            image_column=image_column,
            label_column=label_column,
            report=report_wish(report, no_report),
            on_progress=on_progress,
        )
    _show(result, json)


def demo(
    to: Annotated[
        str, Option(metavar="FOLDER", help="Where the pictures and the model go.")
    ] = "tellapart-demo",
    json: options.Json = False,
) -> None:
    """Try tellapart without any data, on synthetic pictures of gravel, sand and silt."""
    with progress_display() as on_progress:
        result = tellapart.demo(to=to, on_progress=on_progress)
    if json:
        show([as_json(result)])
        return
    _show(result.training, json)
    show(["", "Its answers for new synthetic pictures:", *map(plain_line, result.predictions)])
    show(["", "Now put your own photos in one folder per class, and run: tellapart train FOLDER"])


def _show_scored(result: "tellapart.Evaluation", csv: str | None, json: bool) -> None:
    if csv == STANDARD_OUTPUT:
        show_csv(scored_lines(result.scored))
    else:
        _show(result, json)


def _show(result: "tellapart.Audit", json: bool) -> None:
    from tellapart.reports.terminal import result_lines

    show([as_json(result)] if json else ["", *result_lines(result)])
