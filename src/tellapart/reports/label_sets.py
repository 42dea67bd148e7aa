"""The views of a model that gives each photo any number of labels."""

from collections.abc import Iterator
from typing import Any

from tellapart.data.samples import labels_in
from tellapart.parallel import in_parallel
from tellapart.records.card import Card
from tellapart.records.results import Evaluation
from tellapart.reports.findings import by_kind
from tellapart.reports.markup import (
    MOST_ROWS,
    Content,
    Html,
    Section,
    and_more,
    name,
    note,
    path,
    prose,
    short_table,
    table,
    tag,
)
from tellapart.reports.models import promise, why_never_sure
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
from tellapart.tasks.multilabel import LabelsScore, ScoredLabels
from tellapart.wording import amount, listed, percent, percent_range, quoted

MEASURES = ("Measure", "This model", "95% interval", "Guessing")
BY_LABEL = ("Label", "Photos", "Precision", "Recall", "Average precision")
MOST_LINES = 30
WIDE_INTERVAL = 0.15
# A label is weak below this recall, and barely checked with fewer photos than this.
WEAK, FEW = 0.7, 5


def _headline(score: LabelsScore, synthetic: bool) -> str:
    return (
        f"F1 {percent(score.f1, 1)} (95% interval {percent_range(score.interval, 1)}), "
        f"{scored_on(score, synthetic)}."
    )


def _measures(score: LabelsScore) -> list[tuple[str, ...]]:
    ranking, guessed = (percent(each.mean_average_precision, 1) for each in (score, score.baseline))
    return [
        ("F1 (micro)", percent(score.f1, 1), percent_range(score.interval, 1), percent(score.baseline.f1, 1)),
        ("Mean average precision", ranking, "", guessed),
        ("Every label right", percent(score.all_right, 1), percent_range(score.all_right_interval, 1), ""),
    ]


def _by_label(score: LabelsScore) -> Iterator[tuple[str, ...]]:
    """The hardest labels come first."""
    for label in sorted(score.labels, key=lambda each: each.average_precision or 2):
        figures = label.precision, label.recall, label.average_precision
        yield label.name, f"{label.n:,}", *("-" if each is None else percent(each) for each in figures)


def _lines(score: LabelsScore, synthetic: bool) -> Iterator[str]:
    yield from (_headline(score, synthetic), "", *text_table([MEASURES, *_measures(score)]), "")
    yield from text_table([BY_LABEL, *list(_by_label(score))[:MOST_LINES]])
    if (more := len(score.labels) - MOST_LINES) > 0:
        yield f"And {more:,} more. --json lists them all."
    yield ""


def _weak(score: LabelsScore) -> list[str]:
    return [each.name for each in score.labels if each.n >= FEW and (each.recall or 0) < WEAK]


def _is_wide(score: LabelsScore) -> bool:
    return score.interval[1] - score.interval[0] > WIDE_INTERVAL


def _sentences(result: Evaluation[LabelsScore]) -> Iterator[str]:
    score = result.score
    source = scored_on(score, result.card.synthetic)
    yield f"The model got all of a photo's labels right {percent(score.all_right)} of the time, {source}."
    yield (
        f"Its F1, which counts both missed and wrongly given labels, is {percent(score.f1)}; "
        f"always answering {listed(score.baseline.labels, 3)} gets {percent(score.baseline.f1)}."
    )
    reason = few_trials(score) or f"it rests on only {amount(score.n, 'photo')}"
    wide = f": a wide range, as {reason}" if _is_wide(score) else ""
    yield f"On more photos taken the same way, expect an F1 of {percent_range(score.interval)}{wide}."
    yield from caveats(result)
    if weak := _weak(score):
        yield f"It often misses {listed(weak, 4)}."
    if rare := [each.name for each in score.labels if each.n < FEW]:
        yield f"Too few of the scored photos have {listed(rare, 4, 'or')} to tell how well that is found."
    if not result.card.trust.can_be_sure:
        yield f"It never calls an answer sure: {why_never_sure(result.card)}."


def _advice(result: Evaluation[LabelsScore]) -> Iterator[str]:
    score, found = result.score, by_kind(result.findings)
    yield from advice_on_doubts(result)
    if score.interval[0] <= score.baseline.f1:
        yield "check that the labels can be seen in the photos, and add more; it may not beat guessing."
    if "conflict" in found or "suspect-label" in found:
        yield "check the labels that may be wrong or missing."
    if weak := _weak(score):
        yield f"add training photos of {listed(weak, 4)}, or try --time."
    if _is_wide(score):
        yield "score the model on more photos, of new specimens, to narrow the range."


def _when_sure(card: Card[Any]) -> str:
    return (
        f"from a probability of {percent(card.trust.sure_from or 1, 1)} that every label is right, "
        f"to be so {promise(card)} of the time"
    )


def _class_lines(card: Card[Any]) -> list[str]:
    thresholds = zip(card.classes, map(percent, card.trust.thresholds), strict=True)
    return text_table([("Label", "Given from"), *thresholds])


def _figure(score: LabelsScore) -> Html:
    return main_figure(
        percent(score.f1), "F1, over all labels", percent_range(score.interval), percent(score.baseline.f1)
    )


def _sections(result: Evaluation[LabelsScore], thumbnails: Thumbnails) -> Iterator[Section]:
    score, card = result.score, result.card
    figures = (
        tag("p", METHODS[score.on].format(photos=amount(score.n, "photo"))),
        table("table", MEASURES, _measures(score)),
        note(
            "F1 is 100% if no label is missed and none is wrongly given. Guessing is the best fixed answer."
        ),
    )
    yield Section("Scores", "How good is it?", figures)
    thresholds = dict(zip(card.classes, card.trust.thresholds, strict=True))
    rows = [[name(label), *cells, percent(thresholds[label])] for label, *cells in _by_label(score)]
    labels = (
        table("table", [*BY_LABEL, "Given from"], rows[:MOST_ROWS]),
        and_more(len(rows) - MOST_ROWS),
        note(
            "Precision is how often a given label is right, and recall how often a true one is found. "
            "Average precision is 100% if all photos that have it get higher probabilities than the rest."
        ),
    )
    yield Section("Labels", "How well is each label found?", labels)
    if score.all_right < 1:
        yield Section("Mistakes", "Where does it go wrong?", _mistakes(result, thumbnails))
    yield Section("Trust", "Which answers can you trust?", _verdicts(result))


def _differences(photo: ScoredLabels) -> dict[str, str]:
    """What went wrong, by label."""
    true, said = labels_in(photo.true), labels_in(photo.predicted)
    added = {label: f"Wrongly gave {quoted(label)}" for label in said if label not in true}
    return added | {label: f"Missed {quoted(label)}" for label in true if label not in said}


def _mistakes(result: Evaluation[LabelsScore], thumbnails: Thumbnails) -> Iterator[Content]:
    wrong = (photo for photo in result.scored if not photo.right)
    worst = sorted(wrong, key=lambda photo: -photo.probability)[: most_heat_maps(result)]
    pairs = list(
        in_parallel(lambda each: thumbnails.with_heat(each.path, next(iter(_differences(each)))), worst)
    )
    yield note("These are the most confident mistakes. Check the labels first: sometimes the model is right.")
    yield heat_note("signs of the label named first", result) if any(heat for _, heat in pairs) else None
    captions = (
        tag(
            "figcaption",
            tag("p", tag("b", prose(". ".join(_differences(photo).values())))),
            tag("small", "Labelled ", name(photo.true), f", {photo.verdict}"),
            path(photo.path),
        )
        for photo in worst
    )
    yield tag(
        "div.mistakes", (tag("figure", *each) for each in zip(map(pair_of, pairs), captions, strict=True))
    )


def _verdicts(result: Evaluation[LabelsScore]) -> Html:
    card = result.card
    sure = f"Given {_when_sure(card)}." if card.trust.can_be_sure else f"Never given: {why_never_sure(card)}."
    meanings = {
        "sure": sure,
        "unsure": "Some label is in doubt. Look at the probabilities.",
        "unfamiliar": "Unlike the training photos, so the probabilities promise nothing.",
    }
    right = (photo for photo in result.scored if photo.right)
    return verdict_table(meanings, result.scored, right, "Every label right")


VIEWS = Views(
    _headline,
    _lines,
    _sentences,
    _advice,
    _figure,
    _sections,
    lambda score, where: short_table(
        BY_LABEL, ([name(a), *b] for a, *b in _by_label(score)), len(score.labels), where
    ),
    _when_sure,
    step_caveat=f"Validation is the share of photos with every label right. {STEP_CAVEAT}",
    class_lines=_class_lines,
)
