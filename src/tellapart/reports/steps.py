"""The steps that a time budget tried, as rows and as lines for a terminal."""

from collections.abc import Iterator, Sequence

from tellapart.records.card import Step
from tellapart.reports.columns import table
from tellapart.wording import duration, percent

HEADINGS = ("Step", "Time", "Validation", "Kept")
CAVEAT = "Validation figures only choose among the steps. They are not the score."


def step_rows(steps: Sequence[Step]) -> list[tuple[str, ...]]:
    return [
        (step.tried, duration(step.seconds), percent(step.accuracy, 1), "yes" if step.kept else "no")
        for step in steps
    ]


def step_lines(steps: Sequence[Step]) -> Iterator[str]:
    if steps:
        yield from table([HEADINGS, *step_rows(steps)])
        yield from (CAVEAT, "") if len(steps) > 1 else ("",)
