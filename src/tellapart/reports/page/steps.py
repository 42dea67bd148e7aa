"""The section on what a time budget tried."""

from collections.abc import Iterator, Sequence

from tellapart.records.card import Step
from tellapart.reports.page.markup import Content, note, table, tag
from tellapart.reports.steps import CAVEAT, HEADINGS, step_rows


def steps_section(steps: Sequence[Step]) -> Iterator[Content]:
    yield tag(
        "p",
        "A change to the network was kept only if its answers were better by more than luck would explain, "
        "counting how sure they were as well as how often they were right.",
    )
    yield table("table", HEADINGS, step_rows(steps))
    yield note(CAVEAT) if len(steps) > 1 else None
