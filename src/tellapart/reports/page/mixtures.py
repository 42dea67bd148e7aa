"""The section on how well the class map measures mixtures."""

from collections.abc import Iterator

from tellapart.records.composition import COVERAGE, Composing
from tellapart.reports.mixtures import GRAINS, caution, mosaic_error
from tellapart.reports.page.markup import Content, note, prose, table, tag
from tellapart.wording import amount, percent


def mixtures_section(composing: Composing) -> Iterator[Content]:
    yield tag("p", f"On average, {mosaic_error(composing)}.")
    rows = (
        [GRAINS[trial.grain], f"{trial.mosaics:,}", percent(trial.error, 1), percent(trial.guess_error, 1)]
        for trial in composing.trials
    )
    yield table("table", ["Mosaics", "Count", "Error", "Guessing equal shares"], rows)
    if warning := caution(composing):
        yield tag("p.caution", warning)
    yield note(
        f"The mosaics were cut from {amount(composing.photos, 'training photo')}, and each was measured by a "
        f"map that had learned from other photos. The {percent(COVERAGE)} interval of every share comes from "
        "these errors. A real mixture may be harder than a mosaic."
    )
    yield note(
        prose(
            "A share is of the visible area, not of mass or volume. Take photos at the scale of the training "
            "photos, or say with --span how many of those would fit across."
        )
    )
