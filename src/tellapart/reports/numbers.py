"""The views of a model that gives each photo a number."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from tellapart.parallel import in_parallel
from tellapart.records.card import WITH_LAYOUT, Card
from tellapart.records.results import Evaluation, Training
from tellapart.records.values import rows_of
from tellapart.reports.charts import Axis, Chart, round_ticks
from tellapart.reports.figures import figure
from tellapart.reports.findings import by_kind
from tellapart.reports.markup import Content, Html, Section, name, note, path, short_table, table, tag
from tellapart.reports.text import text_table
from tellapart.reports.thumbnails import Thumbnails, heat_note, most_heat_maps, pair_of
from tellapart.reports.views import (
    METHODS,
    STEP_CAVEAT,
    Views,
    advice_on_doubts,
    caveats,
    few_trials,
    main_figure,
    scored_on,
    verdict_table,
)
from tellapart.tasks.quantiles import COVERAGE
from tellapart.tasks.regression import NumberScore, ScoredNumber
from tellapart.wording import amount, measured, percent, percent_range

MOST_DOTS, LARGEST_DOT = 600, 12
# An interval of the error is wide from this share of the error.
WIDE_INTERVAL = 0.6
# With more than this share of guessing's error left, the model has learned next to nothing.
GUESSING = 0.9
HEADINGS = ("Measure", "This model", "95% interval", "Guessing")
NEVER_SURE = "its intervals are not clearly narrower than one that needs no photo"


def _between(interval: tuple[float, float], unit: str | None) -> str:
    low, high = interval
    return f"{measured(low, None, high - low)} to {measured(high, unit, high - low)}"


def _headline(score: NumberScore, synthetic: bool) -> str:
    return (
        f"Mean absolute error {measured(score.error, score.unit)} "
        f"(95% interval {_between(score.interval, score.unit)}), {scored_on(score, synthetic)}."
    )


def _measures(score: NumberScore) -> list[tuple[str, ...]]:
    error, guess = (measured(each, score.unit) for each in (score.error, score.baseline.error))
    return [
        ("Mean absolute error", error, _between(score.interval, score.unit), guess),
        ("Inside the answer's interval", percent(score.coverage), percent_range(score.coverage_interval), ""),
    ]


def _lines(score: NumberScore, synthetic: bool) -> Iterator[str]:
    yield from (_headline(score, synthetic), "", *text_table([HEADINGS, *_measures(score)]), "")


def _sentences(result: Evaluation[NumberScore]) -> Iterator[str]:
    score, unit = result.score, result.score.unit
    start, noun = ("In cross-validation the", "photo")
    if score.on != "cross-validation":
        start, noun = "The", f"{score.on} photo"
    yield (
        f"{start} model was off by {measured(score.error, unit)} on average, over {amount(score.n, noun)}; "
        f"always guessing {measured(score.baseline.value, unit)} is off by "
        f"{measured(score.baseline.error, unit)}."
    )
    reason = few_trials(score) or f"it rests on only {amount(score.n, 'photo')}"
    wide = f": a wide range, as {reason}" if _is_wide(score) else ""
    yield f"On more photos taken the same way, expect to be off by {_between(score.interval, unit)}{wide}."
    yield from caveats(result)
    shortfall = f", short of the {percent(COVERAGE)} it aims for" if _falls_short(score) else ""
    yield f"Each answer has an interval, and {percent(score.coverage)} of them held the truth{shortfall}."
    if not result.card.trust.can_be_sure:
        yield f"It never calls an answer sure: {NEVER_SURE}."
    if isinstance(result, Training):
        yield "It never answers beyond the smallest and the largest number that it learned from."


def _is_wide(score: NumberScore) -> bool:
    return score.interval[1] - score.interval[0] > WIDE_INTERVAL * score.error


def _falls_short(score: NumberScore) -> bool:
    return score.coverage_interval[1] < COVERAGE


def _advice(result: Evaluation[NumberScore]) -> Iterator[str]:
    score, found = result.score, by_kind(result.findings)
    yield from advice_on_doubts(result)
    if score.error > GUESSING * score.baseline.error:
        yield "check the numbers, and that they can be seen in the photos; it hardly beats guessing."
    if _falls_short(score):
        yield "add training photos from more days, places and specimens, as varied as the scored ones."
    if "conflict" in found or "suspect-label" in found:
        yield "check the numbers that may be wrong."
    if not result.card.trust.can_be_sure:
        yield "add more training photos, or try --time, to narrow its intervals."
    if _is_wide(score):
        yield "score the model on more photos, of new specimens, to narrow the range."


def _when_sure(card: Card[Any]) -> str:
    widest = measured(card.trust.widest_sure or 0, card.unit)
    return f"where its {percent(COVERAGE)} interval is at most {widest} wide"


def _figure(score: NumberScore) -> Html:
    return main_figure(
        measured(score.error),
        (name(score.unit or ""), " off on average"),
        _between(score.interval, score.unit),
        measured(score.baseline.error, score.unit),
    )


def _sections(result: Evaluation[NumberScore], thumbnails: Thumbnails) -> Iterator[Section]:
    score = result.score
    figures = (
        tag("p", METHODS[score.on].format(photos=amount(score.n, "photo"))),
        table("table", HEADINGS, _measures(score)),
        note(
            "The mean absolute error is how far an answer is from the true number, on average. Guessing is "
            f"always answering {measured(score.baseline.value, score.unit)}, the middle one of the numbers."
        ),
    )
    yield Section(
        "Scores", "How good is it?", tag("div.columns", tag("div", figures), tag("div", _plot(result)))
    )
    yield Section("Errors", "Where is it furthest off?", _largest_errors(result, thumbnails))
    yield Section("Trust", "Which answers can you trust?", _verdicts(result))


def _plot(result: Evaluation[NumberScore]) -> Iterator[Content]:
    card, scored = result.card, sorted(result.scored, key=_error, reverse=True)
    numbers = [number for each in scored for number in (each.true, each.predicted)]
    ticks = round_ticks(min(numbers), max(numbers), (max(map(abs, numbers)) or 1) * 1e-4)
    unit = f" ({card.unit})" if card.unit else ""
    chart = Chart(Axis(f"True{unit}", ticks), Axis(f"Predicted{unit}", ticks))
    # Grades fall on one another. The largest dots are drawn first, so that none is hidden.
    counts = Counter((each.true, each.predicted, _holds(each)) for each in scored)
    growth = min(3, LARGEST_DOT / max(counts.values()) ** 0.5)
    dots = (
        chart.dot(
            (true, predicted),
            _mistaken(true, predicted, card.unit) + f", {amount(count, 'photo')}" * (count > 1),
            radius=round(max(3, growth * count**0.5), 1),
            style="main" if holds else "second",
        )
        for (true, predicted, holds), count in counts.most_common()[:: -(-len(counts) // MOST_DOTS)]
    )
    yield tag("h3", "Predicted against true")
    drawing = chart.draw("Predicted against true", chart.line([(at, at) for at in ticks], "guide"), dots)
    yield figure("predicted-against-true", drawing, rows_of(scored))
    yield note(
        "Each dot is a photo, and a perfect answer lies on the dashed line. "
        "An orange dot's interval missed the true number.",
        " A larger dot stands for several photos." if max(counts.values()) > 1 else None,
        " Only some of the photos are drawn." if len(counts) > MOST_DOTS else None,
    )


def _error(photo: ScoredNumber) -> float:
    return abs(photo.predicted - photo.true)


def _holds(photo: ScoredNumber) -> bool:
    return photo.low <= photo.true <= photo.high


def _mistaken(true: float, predicted: float, unit: str | None) -> str:
    return " taken for ".join(measured(each, unit, abs(predicted - true)) for each in (true, predicted))


def _largest_errors(result: Evaluation[NumberScore], thumbnails: Thumbnails) -> Iterator[Content]:
    worst: Sequence[ScoredNumber] = sorted(result.scored, key=_error, reverse=True)[: most_heat_maps(result)]
    pairs, unit = list(in_parallel(lambda photo: thumbnails.with_heat(photo.path), worst)), result.card.unit
    yield note("These are the largest errors. Check each number first: sometimes the model is right.")
    reads_layout = result.card.head and result.card.head.mix == WITH_LAYOUT
    sought = "signs of the number that it gave" if reads_layout else "signs of a larger number"
    yield heat_note(sought, result) if any(heat for _, heat in pairs) else None
    captions = (
        tag(
            "figcaption",
            tag("p", tag("b", _mistaken(photo.true, photo.predicted, unit))),
            tag("small", f"Interval {_between((photo.low, photo.high), unit)}, {photo.verdict}"),
            path(photo.path),
        )
        for photo in worst
    )
    yield tag(
        "div.mistakes", (tag("figure", *each) for each in zip(map(pair_of, pairs), captions, strict=True))
    )


def _verdicts(result: Evaluation[NumberScore]) -> Iterator[Content]:
    card = result.card
    meanings = {
        "sure": f"Given {_when_sure(card)}." if card.trust.can_be_sure else f"Never given: {NEVER_SURE}.",
        "unsure": "The interval is wide. Go by the interval, and not by the number.",
        "unfamiliar": "Unlike the training photos, so the interval promises nothing.",
    }
    yield tag(
        "p", f"Every answer has a verdict, and an interval that should hold {percent(COVERAGE)} of the time."
    )
    yield verdict_table(meanings, result.scored, filter(_holds, result.scored), "Held")


VIEWS = Views(
    _headline,
    _lines,
    _sentences,
    _advice,
    _figure,
    _sections,
    lambda score, where: short_table(HEADINGS, _measures(score), 2),
    _when_sure,
    lambda card: NEVER_SURE,
    f"Validation is the share of guessing's error that is gone. {STEP_CAVEAT}",
)
