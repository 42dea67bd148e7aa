"""The score of a model that gives each photo one label, as sections of the page and in a notebook."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from tellapart.parallel import in_parallel
from tellapart.records.results import Evaluation, ScoredPhoto, Training
from tellapart.records.score import ClassScore, Interval, Score
from tellapart.records.values import rows_of
from tellapart.reports import label_text
from tellapart.reports.charts import Axis, Chart, confusion_matrix, percent_axis, range_bar, round_ticks
from tellapart.reports.figures import figure
from tellapart.reports.label_text import f1_in_words, more_photos_help, sure_falls_short
from tellapart.reports.markup import (
    MOST_ROWS,
    OPEN_ROWS,
    Content,
    Html,
    Section,
    and_more,
    bar,
    folded,
    muted,
    name,
    note,
    path,
    prose,
    short_table,
    table,
    tag,
)
from tellapart.reports.mixtures import mixtures_section
from tellapart.reports.models import familiar_photos, is_calibrated, never_sure_caution, promise, when_sure
from tellapart.reports.mosaic import mosaic_figure
from tellapart.reports.thumbnails import Thumbnails, heat_note, most_heat_maps, pair_of
from tellapart.reports.views import METHODS, Views, verdict_table
from tellapart.wording import amount, percent, percent_range, series

MOST_MIX_UPS = 8
# With fewer classes the matrix says it all at a glance.
CLASSES_FOR_A_LIST = 7
# From this ratio of the largest class to the smallest, one figure for all of them misleads.
UNEVEN = 3
BY_CLASS = "Class by class, the weakest first"
NEVER = "Never given by this model."
OUTLOOKS = {
    True: ("Probably yes", "It was still rising, so more photos should raise it further."),
    False: (
        "Not more of the same",
        "More of the same would add little, though new specimens, places or lighting may still help.",
    ),
    None: ("This run cannot tell", "That step may be luck. With small classes, more photos usually help."),
}


def headline_figure(score: Score) -> Html:
    source = "in cross-validation" if score.on == "cross-validation" else f"on {score.on} photos"
    return tag(
        "aside",
        tag("strong", percent(score.accuracy)),
        tag("p", "right, estimated for the whole folder" if score.estimated else f"right {source}"),
        range_bar(score.accuracy, score.interval, score.baseline.accuracy),
        tag("small", tag("span.key.band"), f"likely range, {percent_range(score.interval)}"),
        tag("small", tag("span.key.tick"), f"guessing, {percent(score.baseline.accuracy)}"),
    )


def sections(result: Evaluation, thumbnails: Thumbnails) -> Iterator[Section]:
    score = result.score.counted
    sizes = [each.n for each in score.per_class if each.n]
    if max(sizes) >= UNEVEN * min(sizes):
        uneven = note(
            f"The classes have from {min(sizes):,} to {max(sizes):,} scored photos, "
            "so the accuracy says little about the small ones."
        )
        yield Section("Classes", BY_CLASS, (uneven, _per_class(score)), leads=True)
        yield Section("Scores", "How good is it?", _scores(score))
    else:
        yield Section("Scores", "How good is it?", (_scores(score), tag("h3", BY_CLASS), _per_class(score)))
    yield Section("Mistakes", "What does it get wrong?", _mistakes(result, thumbnails))
    trust = tag("div.columns", tag("div", _verdicts(result)), tag("div", _reliability(result.score)))
    yield Section("Trust", "Which answers can you trust?", trust)
    if result.card.composing:
        yield Section(
            "Mixtures",
            "How well does it measure mixtures?",
            mixtures_section(result.card.composing, mosaic_figure(thumbnails)),
        )
    if isinstance(result, Training) and result.card.kind == "frozen":
        yield Section("Growth", "Would more photos help?", _learning_curve(result))


def notebook_table(score: Score, where: str) -> Content:
    """`where` says where the classes are that it leaves out."""
    rows = (
        [
            (name(each.name), muted(" (unverified)") if each.name in score.unverified else None),
            f"{each.n:,}",
            *("—" if share is None else percent(share, 1) for share in (each.precision, each.recall)),
            "—" if each.f1 is None else bar(each.f1, f"{each.f1:.2f}"),
        ]
        for each in score.weakest_first
    )
    headings = ["Class, the weakest first", "Photos", "Precision", "Recall", "F1"]
    return short_table(headings, rows, len(score.per_class), where)


def _scores(score: Score) -> Iterator[Content]:
    units = score.units or score.groups
    specimens = f" Copies, repeat shots and bursts of look-alikes count once, which leaves {units:,}."
    yield tag(
        "p",
        METHODS[score.on].format(photos=amount(score.n, "photo")),
        " Other photos would give different figures, so each has a likely range,"
        " which holds the true figure 19 times in 20.",
        specimens if units < score.n else None,
    )
    yield table("table.measures", ["Measure", "This model", "", "Guessing"], _measures(score))
    yield note(
        "Guessing is what you would get by always answering “",
        name(score.baseline.label),
        "”, as no class is larger. For loss, it is answering with each class's share of the photos.",
    )


def _measures(score: Score) -> Iterator[list[Content]]:
    guess = score.baseline
    yield [
        _term("Accuracy", "The share of photos that it named correctly."),
        _share(score.accuracy, score.interval),
        range_bar(score.accuracy, score.interval, guess.accuracy),
        percent(guess.accuracy),
    ]
    yield [
        _term("Balanced accuracy", "The same, with small classes counting as much as large ones."),
        _share(score.balanced_accuracy, score.balanced_interval),
        range_bar(score.balanced_accuracy, score.balanced_interval, guess.balanced_accuracy),
        percent(guess.balanced_accuracy),
    ]
    if score.roc_auc is not None and score.roc_auc_interval:
        meaning = "How often it ranks one photo from each class in the right order. 1 is perfect."
        yield [_term("ROC AUC", meaning), _decimal(score.roc_auc, score.roc_auc_interval), "", "0.50"]
    meaning = "A penalty for doubt, and a heavy one for being confidently wrong. 0 is perfect."
    yield [_term("Loss", meaning), _decimal(score.loss, score.loss_interval), "", f"{guess.loss:.2f}"]


def _per_class(score: Score) -> Iterator[Content]:
    ranked = score.weakest_first
    shown = len(ranked) if len(ranked) <= OPEN_ROWS + 2 else OPEN_ROWS
    if shown < len(ranked):
        grades = Counter(_in_words(each, score.unverified) for each in reversed(ranked))
        tally = [f"{count:,} {grade or 'not scored'}" for grade, count in grades.items()]
        yield tag("p", f"The {len(ranked):,} classes come out as {series(tally)}.")
    yield _class_table(ranked[:shown], score.unverified)
    if rest := ranked[shown:MOST_ROWS]:
        label = f"The other {len(ranked) - shown:,} classes"
        yield folded(label, _class_table(rest, score.unverified), and_more(len(ranked) - MOST_ROWS))
    yield tag(
        "dl.terms",
        _definition("Precision", "When it names this class, how often it is right."),
        _definition("Recall", "Of the photos of this class, how many it finds."),
        _definition(
            "F1",
            "Both in one figure. Above 0.9 is very good, from 0.8 good, from 0.5 OK, and less is not good.",
        ),
    )
    if any(each.precision is None or each.recall is None for each in ranked):
        yield note("A dash means that the class was never given as an answer, or had no photos to score.")
    if score.unverified:
        yield note(
            "An unverified class has too few or too uneven specimens to hold one out, "
            "so its figures say nothing about another."
        )


def _class_table(classes: Sequence[ClassScore], unverified: Collection[str]) -> Html:
    rows = (
        [
            (name(each.name), tag("small", amount(each.n, "photo"))),
            _share(each.precision, each.precision_interval),
            _share(each.recall, each.recall_interval),
            (_decimal(each.f1, each.f1_interval), _grade(each, unverified)),
            range_bar(each.f1, each.f1_interval) if each.f1 is not None and each.f1_interval else "",
            _grade(each, unverified),
        ]
        for each in classes
    )
    return table("table.classes", ["Class", "Precision", "Recall", "F1", "", "In words"], rows)


def _in_words(score: ClassScore, unverified: Collection[str]) -> str | None:
    if score.name in unverified:
        return "unverified"
    return None if score.f1 is None else f1_in_words(score.f1)


def _grade(score: ClassScore, unverified: Collection[str]) -> Html | None:
    words = _in_words(score, unverified)
    return tag(f"span.grade.{words.lower().replace(' ', '-')}", words) if words else None


def _share(share: float | None, interval: Interval | None) -> Content:
    if share is None or interval is None:
        return "—"
    return tag("b", percent(share)), tag("small", percent_range(interval))


def _decimal(value: float | None, interval: Interval | None) -> Content:
    if value is None or interval is None:
        return "—"
    return tag("b", f"{value:.2f}"), tag("small", f"{interval[0]:.2f} to {interval[1]:.2f}")


def _term(term: str, meaning: str) -> Content:
    return tag("b", term), tag("small", meaning)


def _definition(term: str, meaning: str) -> Html:
    return tag("div", tag("dt", term), tag("dd", meaning))


def _mistakes(result: Evaluation, thumbnails: Thumbnails) -> Iterator[Content]:
    score, worst = result.score, _worst(result.scored, most_heat_maps(result))
    total = sum(cell.count for cell in score.mix_ups)
    if not total:
        yield tag("p", "It made no mistakes on the scored photos.")
    gallery = _gallery(result, worst, total, thumbnails) if worst else None
    many_classes = len(score.per_class) >= CLASSES_FOR_A_LIST
    if 0 < len(worst) <= 2 and not many_classes:
        yield tag("div.columns", tag("div", gallery), tag("div", confusion_matrix(score)))
    else:
        yield gallery, _mix_ups(score) if total and many_classes else None, confusion_matrix(score)


def _worst(scored: Sequence[ScoredPhoto], count: int) -> list[ScoredPhoto]:
    """The most confident, but no more than two of one mix-up while there are others to show."""
    seen: Counter[tuple[str, str]] = Counter()
    fresh: list[ScoredPhoto] = []
    repeats: list[ScoredPhoto] = []
    for photo in sorted((photo for photo in scored if not photo.right), key=lambda photo: -photo.probability):
        seen[photo.true, photo.predicted] += 1
        (fresh if seen[photo.true, photo.predicted] <= 2 else repeats).append(photo)
    return sorted((fresh + repeats)[:count], key=lambda photo: -photo.probability)


def _gallery(
    result: Evaluation, worst: Sequence[ScoredPhoto], total: int, thumbnails: Thumbnails
) -> Iterator[Content]:
    pairs = list(in_parallel(lambda photo: thumbnails.with_heat(photo.path, photo.predicted), worst))
    yield tag("h3", "The worst mistakes" if total > 1 else "The one mistake")
    yield note(
        f"These are {len(worst)} of the {total:,} mistakes, chosen because the model was confident. "
        if total > len(worst)
        else None,
        "Check each label first: sometimes the model is right.",
    )
    yield heat_note("evidence for its answer", result) if any(heat for _, heat in pairs) else None
    yield tag("div.mistakes", map(_mistake, worst, pairs))


def _mistake(photo: ScoredPhoto, pair: tuple[Html | None, Html | None]) -> Html:
    return tag(
        "figure",
        pair_of(pair),
        tag(
            "figcaption",
            tag("p", tag("b", name(photo.true)), " taken for ", tag("b", name(photo.predicted))),
            tag("small", f"Probability {percent(photo.probability)}, {photo.verdict}"),
            path(photo.path),
        ),
    )


def _mix_ups(score: Score) -> Iterator[Content]:
    photos = {each.name: each.n for each in score.per_class}
    rows = (
        [
            name(cell.true),
            name(cell.predicted),
            f"{cell.count:,} of {photos[cell.true]:,}",
            tag("span.bar", style=f"width:{cell.count / photos[cell.true]:.0%}"),
        ]
        for cell in score.mix_ups[:MOST_MIX_UPS]
    )
    yield tag("h3", "The commonest mix-ups")
    yield table("table.mix-ups", ["True class", "Taken for", "Photos", ""], rows)


def _verdicts(result: Evaluation) -> Iterator[Content]:
    sure_from, promised = result.card.trust.sure_from, promise(result.card)
    usual = familiar_photos(result.card)
    meanings: dict[str, Content] = {
        "sure": NEVER if sure_from is None else prose(f"Given {when_sure(result.card)}."),
        "unsure": "Comes with a shortlist to choose from.",
        "unfamiliar": f"Unlike {usual}. It may be none of the classes."
        if is_calibrated(result.card)
        else NEVER,
    }
    yield tag("h3", "Every answer comes with a verdict")
    yield verdict_table(meanings, result.scored, (each for each in result.scored if each.right), "Right")
    if sure_from is None:
        yield tag("p.caution", prose(never_sure_caution(result.card)))
    elif sure_falls_short(result):
        yield tag(
            "p.caution",
            f"Sure answers fell short of {promised} here. The promise is for photos like {usual}, "
            "so these probably differ from them.",
        )


def _reliability(score: Score) -> Iterator[Content]:
    ticks, wording = round_ticks(0, 1, 0.2), "{:.0%}".format
    chart = Chart(
        Axis("Probability that the model gave", ticks, wording),
        Axis("How often it was right", ticks, wording),
    )
    largest = max((each.n for each in score.reliability), default=1)
    dots = (
        chart.dot(
            (each.probability, each.accuracy),
            f"{amount(each.n, 'answer')} near {percent(each.probability)}: {percent(each.accuracy)} right",
            radius=2.5 + 8 * math.sqrt(each.n / largest),
        )
        for each in score.reliability
    )
    gap = f"On average it is off by {score.calibration_error * 100:.1f} percentage points."
    yield tag("h3", "Does 80% mean 80%?")
    drawing = chart.draw(f"Reliability plot. {gap}", chart.line([(0, 0), (1, 1)], "guide"), dots)
    yield figure("reliability", drawing, rows_of(score.reliability))
    yield note(
        "Each dot is a group of answers; small dots hold few and stray by chance. On the dashed line "
        f"a probability means what it says; below it the model is overconfident. {gap}"
    )


def _learning_curve(result: Training) -> Iterator[Content]:
    curve = result.learning_curve
    if len(curve) < 2:
        yield tag("p", "This run cannot tell: it did not try learning from fewer photos.")
        return
    before, last = curve[-2:]
    chart = Chart(
        Axis("Photos learned from", round_ticks(0, last.photos, 1), "{:,.0f}".format),
        percent_axis("Accuracy", [point.accuracy for point in curve]),
    )
    points = [(point.photos, point.accuracy) for point in curve]
    step = (
        f"Accuracy was {percent(before.accuracy)} with {amount(before.photos, 'photo')} "
        f"and {percent(last.accuracy)} with {last.photos:,}."
    )
    drawing = chart.draw(
        f"Learning curve. {step}",
        chart.line(points),
        (chart.dot(point, f"{amount(point[0], 'photo')}: {percent(point[1])}") for point in points),
        (chart.label(point, percent(point[1])) for point in points[-2:]),
    )
    answer, outlook = OUTLOOKS[more_photos_help(result)]
    words = (
        tag("h3", answer),
        tag("p", f"{step} {outlook}"),
        note(
            "To draw this learning curve, models learned from part of the training photos "
            "and were scored on others.",
            None
            if result.score.on == "cross-validation"
            else f" It does not use the {result.score.on} photos, "
            "so its figures can differ from those above.",
        ),
    )
    yield tag("div.columns", tag("div", words), tag("div", figure("learning-curve", drawing, rows_of(curve))))


VIEWS = Views(
    label_text.score_headline,
    label_text.score_lines,
    label_text.sentences,
    label_text.advice,
    headline_figure,
    sections,
    notebook_table,
    class_lines=label_text.class_lines,
)
