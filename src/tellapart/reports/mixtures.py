"""A photo's shares, and how well a model measures them, for a terminal, the page and a notebook."""

from collections.abc import Iterator

from tellapart.records.card import Card
from tellapart.records.composition import COVERAGE, Composing, Composition, MeanShares
from tellapart.records.prediction import Failure
from tellapart.reports.answers import plain_line
from tellapart.reports.markup import (
    Content,
    bar,
    embedded,
    name,
    note,
    paragraph,
    photo_name,
    prose,
    short_table,
    table,
    tag,
)
from tellapart.reports.text import text_table
from tellapart.wording import amount, percent, percent_range

GRAINS = {
    "whole": "One class only",
    "coarse": "Large patches",
    "fine": "Patches under an eighth of the width",
}
TRIAL_HEADINGS = ("Mosaics", "Count", "Error", "Guessing equal shares")
ROUGH_FROM = 0.15
# Among many classes, those below this share are summed up.
MANY_CLASSES, TRACE = 6, 0.005


def composition_line(result: Composition | Failure) -> str:
    if isinstance(result, Failure):
        return plain_line(result)
    files = [file for file in (result.picture, result.mask) if file]
    wrote = f" Wrote {' and '.join(files)}" if files else ""
    return f"{result.path}: {shares_in_words(result)}{wrote}"


def mean_line(mean: MeanShares) -> str:
    start = "All photos" if mean.group is None else mean.group
    left_out = f"; {amount(mean.left_out, 'unfamiliar photo')} left out" if mean.left_out else ""
    few = len(mean.shares) <= MANY_CLASSES
    parts = [
        f"{percent(share, 1)} {name}"
        + (f" (SD {percent(mean.deviations[name], 1)})" if mean.deviations else "")
        for name, share in mean.shares.items()
        if few or share >= TRACE
    ]
    said = f"{', '.join(parts)}; the mean of {amount(mean.photos, 'photo')}" if parts else "no shares"
    return f"{start}: {said}{left_out}."


def shares_in_words(result: Composition) -> str:
    few = len(result.shares) <= MANY_CLASSES
    named = [name for name, share in result.shares.items() if few or share >= TRACE]
    parts = [share_in_words(result, name, f" {name}") for name in named]
    if len(named) < len(result.shares):
        parts.append(f"under {percent(TRACE)} each of the other {len(result.shares) - len(named)}")
    said, strange = ", ".join(parts), percent(result.unfamiliar)
    if result.verdict == "unfamiliar":
        said = f"unfamiliar, {strange} of it is unlike the training photos" + (
            f" (a vote not to rely on: {said})" if said else ""
        )
    elif result.unfamiliar >= TRACE:
        said += f"; {strange} of the photo is unfamiliar{'' if result.votes else ' and left out'}"
    return f"{said}; {assumption(result)}, {result.seconds:.2f} s."


def share_in_words(result: Composition, name: str, between: str = "") -> str:
    interval = result.intervals.get(name)
    return (
        percent(round(result.shares[name], 3)) + between + (f" ({_outwards(interval)})" if interval else "")
    )


def _outwards(interval: tuple[float, float]) -> str:
    """Whole percents that never make an interval look narrower than it is."""
    low, high = interval
    return percent_range((int(100 * low) / 100, -int(-100 * high // 1) / 100))


def assumption(result: Composition) -> str:
    span = f"span {round(result.span, 2):g}"
    return f"{span}, by a vote of {amount(result.votes, 'tile')}" if result.votes else span


def composition_view(result: Composition) -> Iterator[Content]:
    yield paragraph(photo_name(result.path), ": ", prose(shares_in_words(result)))
    if drawn := embedded(result.picture, "The photo, coloured by class, with each share"):
        yield drawn
    else:
        rows = ([name(each), bar(s, share_in_words(result, each))] for each, s in result.shares.items())
        yield short_table(["Class", "Share"], rows, len(result.shares))


def mixture_facts(card: Card) -> dict[str, str]:
    facts = {}
    if card.tile:
        facts["Tiles"] = f"{card.tile} x {card.tile} pixels; a larger photo is cut into such tiles"
    if card.composing and card.composing.scale:
        facts["Map"] = f"from masks, in {card.composing.scale}"
    elif card.composing:
        facts["Mixtures"] = _mosaic_error(card.composing)
    return facts


def mixture_lines(card: Card) -> Iterator[str]:
    if (composing := card.composing) and composing.trials:
        yield f"Mixtures: {_mosaic_error(composing)}."
        yield from text_table([TRIAL_HEADINGS, *_trial_rows(composing)])
        yield from filter(None, [_caution(composing)])
        yield ""


def mixtures_section(composing: Composing, example: Content) -> Iterator[Content]:
    yield tag("p", f"On average, {_mosaic_error(composing)}.")
    yield table("table", TRIAL_HEADINGS, _trial_rows(composing))
    if warning := _caution(composing):
        yield tag("p.caution", warning)
    yield example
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


def _trial_rows(composing: Composing) -> list[tuple[str, ...]]:
    return [
        (GRAINS[trial.grain], f"{trial.mosaics:,}", percent(trial.error, 1), percent(trial.guess_error, 1))
        for trial in composing.trials
    ]


def _mosaic_error(composing: Composing) -> str:
    mosaics = amount(sum(trial.mosaics for trial in composing.trials), "mosaic")
    wrong = percent(composing.error or 0, 1)
    return f"{wrong} of the area goes to the wrong class, on {mosaics} of held-out photos"


def _caution(composing: Composing) -> str | None:
    if (composing.error or 0) < ROUGH_FROM:
        return None
    return "Its shares are rough. They are best where each training photo shows its class from edge to edge."
