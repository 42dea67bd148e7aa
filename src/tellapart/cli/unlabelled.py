"""The commands that answer for new photos: predict and explain."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Annotated, TypeVar

from typer import Exit, Option

import tellapart
from tellapart.cli import options
from tellapart.cli.console import complain, progress_display, show, show_csv
from tellapart.cli.options import csv_file
from tellapart.errors import DataError
from tellapart.outputs import Output
from tellapart.progress import counted
from tellapart.records.prediction import Failure, Prediction
from tellapart.reports.answers import chatty_line, explanation_line, plain_line
from tellapart.reports.documents import as_json
from tellapart.reports.sheets import ANSWER_COLUMNS, answer_lines, encoded, header

T = TypeVar("T")


def predict(
    model: options.Model,
    paths: options.Paths,
    top: Annotated[int | None, Option(metavar="N", min=1, help="List the N likeliest classes.")] = None,
    chatty: Annotated[bool, Option("--chatty", help="Answer in friendly sentences.")] = False,
    csv: options.Csv = None,
    json: options.Json = False,
) -> None:
    """Label photos, and say how sure each answer is."""
    file = csv_file(csv, json)
    sheet = Output.checked(file, header(ANSWER_COLUMNS)) if file else None
    loaded = tellapart.load(model)
    top = top and min(top, len(loaded.classes))
    tally = _Tally(paths)
    answers = tally.watch(loaded.predict_all(paths))
    if sheet:
        with progress_display() as on_progress:
            answers = (
                _also_as_json(answers, top) if json else counted(answers, "Predicting", None, on_progress)
            )
            sheet.write(encoded(answer_lines(answers, top)))
        complain(f"Wrote {file}: {tally.photos:,} photos, {tally.failures:,} of which could not be read.")
    elif csv:
        show_csv(answer_lines(answers, top))
    elif json:
        show(_json_line(answer, top) for answer in answers)
    else:
        show((chatty_line if chatty else plain_line)(answer, top) for answer in answers)
    raise Exit(tally.status)


def explain(
    model: options.Model,
    paths: options.Paths,
    to: Annotated[
        str | None, Option(metavar="FOLDER", help="Where the pictures go. By default MODEL-explained, here.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Write each photo with a heat map of the evidence for its class."""
    with progress_display() as on_progress:
        results = tellapart.explain(model, *paths, to=to, on_progress=on_progress)
    tally = _Tally(paths)
    show(map(as_json if json else explanation_line, tally.watch(results)))
    raise Exit(tally.status)


class _Tally:
    """Counts answers as they stream past, for the exit status."""

    def __init__(self, paths: list[str]) -> None:
        self._paths, self.photos, self.failures = paths, 0, 0

    def watch(self, answers: Iterable[T]) -> Iterator[T]:
        for answer in answers:
            self.photos += 1
            self.failures += isinstance(answer, Failure)
            yield answer
        if not self.photos:
            raise DataError(f"There is no photo in {', '.join(self._paths)}. Check the path.")

    @property
    def status(self) -> int:
        return 1 if self.failures else 0


def _also_as_json(answers: Iterable[Prediction | Failure], top: int | None) -> Iterator[Prediction | Failure]:
    for answer in answers:
        show([_json_line(answer, top)])
        yield answer


def _json_line(answer: Prediction | Failure, top: int | None) -> str:
    if isinstance(answer, Prediction):
        answer = replace(answer, probabilities=dict(islice(answer.probabilities.items(), top)))
    return as_json(answer)
