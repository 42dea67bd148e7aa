"""What the terminal, the page and a notebook show of a task. By default, that is its records' fields."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from tellapart.records.card import Card
from tellapart.records.results import Evaluation
from tellapart.records.score import ScoredOn
from tellapart.records.values import in_words
from tellapart.reports.findings import KINDS, by_kind
from tellapart.reports.markup import (
    MOST_ROWS,
    Content,
    Html,
    Section,
    and_more,
    name,
    short_table,
    table,
    tag,
)
from tellapart.reports.models import score_caveats, when_sure, why_never_sure
from tellapart.reports.text import text_table
from tellapart.wording import amount, listed, percent

if TYPE_CHECKING:
    from tellapart.reports.thumbnails import Thumbnails

SCORED_ON = {
    "test": "on {} in the test set",
    "validation": "on {} in the validation set",
    "cross-validation": "by cross-validation over {}",
}
METHODS: dict[ScoredOn, str] = {
    "test": "These figures come from {photos} set aside for testing.",
    "validation": "These figures come from {photos} set aside for validation.",
    "cross-validation": (
        "These figures come from cross-validation: the {photos} were dealt into parts, "
        "and each part was answered by a model that had learned only from the other parts."
    ),
}
STEP_CAVEAT = "Validation figures only choose among the steps. They are not the score."
# About 2% of a model's own kind of photo are called unfamiliar by design.
MANY_UNFAMILIAR = 0.2
# Every task's score has these fields. They say what was scored, and the others how well.
SCORED = ("on", "n", "groups", "units", "unverified")


def scored_on(score: Any, synthetic: bool) -> str:
    photos = amount(score.n, "synthetic picture" if synthetic else "photo")
    groups = f" ({amount(score.groups, 'group')})" if score.groups < score.n else ""
    return SCORED_ON[score.on].format(photos + groups)


def few_trials(score: Any) -> str | None:
    """Why the photos count for fewer trials than they are, if they do so by much."""
    if score.units and score.units <= 0.75 * score.groups:
        return f"the photos come in only {amount(score.units, 'burst')} of look-alikes"
    if score.groups <= 0.75 * score.n:
        return f"the photos show only {amount(score.groups, 'specimen')}"
    return None


def caveats(result: Evaluation[Any]) -> Iterator[str]:
    yield from score_caveats(result.card)
    if result.score.unverified:
        yield (
            f"The result is unverified for {listed(result.score.unverified, most=4)}: the specimens are too "
            "few or too uneven to hold one out, so the model may fail on the next."
        )


def many_are_unfamiliar(score: Any) -> bool:
    return bool(score.verdicts.unfamiliar >= max(3, MANY_UNFAMILIAR * score.n))


def advice_on_doubts(result: Evaluation[Any]) -> Iterator[str]:
    """The next steps if the score may not mean what it seems to."""
    score, found = result.score, by_kind(result.findings)
    if score.unverified:
        yield f"photograph other specimens of {listed(score.unverified, most=4)}, then train again."
    yield from (KINDS[kind].step for kind in found if kind in ("group-pattern", "shortcut"))
    if many_are_unfamiliar(score):
        share = percent(score.verdicts.unfamiliar / score.n)
        yield f"train on photos like the scored ones too; {share} of them were unfamiliar to the model."


def main_figure(figure: str, meaning: Content, likely: str, guessing: str) -> Html:
    """Beside a page's opening."""
    context = tag("small", f"likely range, {likely}"), tag("small", f"guessing, {guessing}")
    return tag("aside", tag("strong", figure), tag("p", meaning), context)


def verdict_table(
    meanings: Mapping[str, Content], scored: Iterable[Any], right: Iterable[Any], heading: str
) -> Html:
    """How many of the `scored` photos got each verdict, and what share of those are `right`."""
    counts, hits = (Counter(photo.verdict for photo in photos) for photos in (scored, right))
    rows = (
        [
            (tag("b", verdict.capitalize()), tag("small", meaning)),
            f"{counts[verdict]:,}",
            percent(hits[verdict] / counts[verdict]) if counts[verdict] else "—",
        ]
        for verdict, meaning in meanings.items()
    )
    return table("table.verdicts", ["Verdict", "Photos", heading], rows)


def _figures(score: Any) -> list[tuple[str, str]]:
    """A field that lists records, such as one for each class, is left to --json."""
    values = ((field.name, getattr(score, field.name)) for field in fields(score) if field.name not in SCORED)
    return [
        (term.replace("_", " ").capitalize(), in_words(value))
        for term, value in values
        if not (isinstance(value, tuple) and any(map(is_dataclass, value)))
    ]


def _headline(score: Any, synthetic: bool) -> str:
    return f"{' '.join(_figures(score)[0])}, {scored_on(score, synthetic)}."


def _lines(score: Any, synthetic: bool) -> Iterable[str]:
    return *text_table(_figures(score)), ""


def _sentences(result: Evaluation[Any]) -> Iterable[str]:
    return _headline(result.score, result.card.synthetic), *caveats(result)


def _sections(result: Evaluation[Any], thumbnails: "Thumbnails") -> Iterator[Section]:
    yield Section("Scores", "How good is it?", table("table", ["Measure", "Figure"], _figures(result.score)))
    rows = result.rows()
    cells = ([name(in_words(cell)) for cell in row.values()] for row in rows[:MOST_ROWS])
    answers = table("table", list(rows[0]), cells), and_more(len(rows) - MOST_ROWS, "--csv lists them all.")
    yield Section("Answers", "What did it answer?", answers)


def _notebook_table(score: Any, where: str) -> Content:
    return short_table(["Measure", "Figure"], figures := _figures(score), len(figures), "")


class Views(NamedTuple):
    """A task's own views replace those that they can better. `advice` has the most pressing first."""

    headline: Callable[[Any, bool], str] = _headline
    lines: Callable[[Any, bool], Iterable[str]] = _lines
    sentences: Callable[[Evaluation[Any]], Iterable[str]] = _sentences
    advice: Callable[[Evaluation[Any]], Iterable[str]] = advice_on_doubts
    figure: Callable[[Any], Content] = lambda score: None
    sections: Callable[[Evaluation[Any], "Thumbnails"], Iterable[Section]] = _sections
    notebook_table: Callable[[Any, str], Content] = _notebook_table
    when_sure: Callable[[Card[Any]], str] = when_sure
    why_never_sure: Callable[[Card[Any]], str] = why_never_sure
    step_caveat: str = STEP_CAVEAT
    class_lines: Callable[[Card[Any]], Iterable[str]] = lambda card: card.classes
