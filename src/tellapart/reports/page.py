"""The report: one HTML file that needs nothing else. The score's own sections come from its task."""

import math
from collections.abc import Iterator, Sequence

from tellapart.arrays import Pixels
from tellapart.records.card import Card, Epoch
from tellapart.records.preparation import bands_text
from tellapart.records.results import Audit, ClassCount, Evaluation, Training
from tellapart.reports.charts import Axis, Chart, Point, percent_axis, round_ticks
from tellapart.reports.figures import figure
from tellapart.reports.findings import findings_section
from tellapart.reports.markup import (
    MOST_ROWS,
    OPEN_ROWS,
    PATH_LENGTH,
    Content,
    Html,
    Section,
    and_more,
    document,
    folded,
    name,
    note,
    picture,
    prose,
    shows_commands,
    table,
    tag,
)
from tellapart.reports.methods import methods_section
from tellapart.reports.models import kept_epoch, model_facts, what_is_seen
from tellapart.reports.summary import NEXT_STEP, in_classes, next_step, sentences, views_for, views_of
from tellapart.reports.terminal import step_rows
from tellapart.reports.thumbnails import Thumbnails, thumbnail
from tellapart.version import VERSION
from tellapart.wording import amount, shortened

SPLITS = {"train": "Train", "val": "Validation", "test": "Test"}
MOST_POINTS = 400
COMMAND_LENGTH = 10_000


def render_page(result: Audit, thumbnails: Thumbnails, augmented: Sequence[Sequence[Pixels]] = ()) -> str:
    """The report on an `Audit`, an `Evaluation` or a `Training`."""
    sections = sorted(_sections(result, thumbnails, augmented), key=lambda section: not section.leads)
    body = (
        tag("header", _opening(result)),
        tag(
            "nav",
            (tag("a", each.link, href=f"#{each.link.lower()}") for each in sections),
            aria_label="Contents",
        ),
        tag(
            "main",
            (tag("section", tag("h2", each.title), each.content, id=each.link.lower()) for each in sections),
        ),
    )
    return document(_kind(result), result.name, body)


def _kind(result: Audit) -> str:
    if isinstance(result, Evaluation):
        return "Training report" if isinstance(result, Training) else "Evaluation report"
    return "Data audit"


def _opening(result: Audit) -> Iterator[Content]:
    headline, *details = sentences(result)
    size = amount(result.used, "photo") + in_classes(result)
    synthetic = isinstance(result, Evaluation) and result.card.synthetic
    yield tag("p.kind", f"{_kind(result)} · {size}", " · trained on synthetic data" if synthetic else None)
    yield tag("h1", name(result.name))
    yield tag(
        "div.opening",
        tag("div", tag("p.headline", prose(headline)), tag("p", ((prose(text), " ") for text in details))),
        views_of(result.score).figure(result.score) if isinstance(result, Evaluation) else None,
    )
    yield tag("p.step", tag("b", NEXT_STEP), prose(next_step(result)))


def _sections(
    result: Audit, thumbnails: Thumbnails, augmented: Sequence[Sequence[Pixels]]
) -> Iterator[Section]:
    yield Section("Photos", "The photos", _photos(result, thumbnails))
    if isinstance(result, Evaluation):
        yield from views_of(result.score).sections(result, thumbnails)
        if result.card.steps:
            yield Section("Steps", "What was tried?", _steps(result.card))
        if result.card.history:
            yield Section(
                "Epochs", "How did training go?", _epochs(result.card.history, kept_epoch(result.card))
            )
    if augmented:
        yield Section("Variations", "How were the photos varied?", _augmentation(augmented))
    yield Section("Findings", "What should you check in the data?", findings_section(result, thumbnails))
    if shows_commands():
        command = tag("pre", shortened(result.command, COMMAND_LENGTH))
        yield Section("Repeat", "How to repeat this run", (command, _fact_list(result)))
    else:
        yield Section("Model", "About the model", _fact_list(result))
    if isinstance(result, Evaluation):
        yield Section("Methods", "Methods, for a paper", methods_section(result))


def _photos(result: Audit, thumbnails: Thumbnails) -> Iterator[Content]:
    card = result.card if isinstance(result, Evaluation) else None
    samples = tag(
        "div", _samples(card, thumbnails.samples(), "div.samples" if result.counts else "div.samples.pile")
    )
    counts = _counts(result.counts, result.used, is_imported=card is not None and card.kind == "imported")
    yield tag("div.columns", samples, tag("div", counts)) if result.counts else samples


def _samples(card: Card | None, samples: Sequence[tuple[Html | None, str]], grid: str) -> Iterator[Content]:
    if not samples:
        return
    title, seen = what_is_seen(card)
    yield tag("h3", title)
    yield note(f"{seen} If you cannot tell them apart here, the model may not either.")
    figures = (
        tag("figure", picture(source, "A sample photo"), tag("figcaption", name(label, 36)))
        for source, label in samples
    )
    yield tag(grid, figures)


def _counts(counts: Sequence[ClassCount], photos: int, is_imported: bool) -> Iterator[Content]:
    totals = {split: total for split in SPLITS if (total := sum(getattr(count, split) for count in counts))}
    headings = [SPLITS[split] for split in totals] if len(totals) > 1 else ["Photos"] * len(totals)
    largest = max(map(_size, counts), default=0) or 1

    def listing(some: Sequence[ClassCount], *last_rows: Sequence[Content]) -> Html:
        rows = (
            [
                name(count.name),
                *(f"{getattr(count, split):,}" for split in totals),
                tag("span.bar", style=f"width:{_size(count) / largest:.0%}"),
            ]
            for count in some
        )
        return table("table.counts", ["Class", *headings, ""], [*rows, *last_rows])

    yield tag("h3", "Photos in each class")
    many = len(counts) > OPEN_ROWS + 2
    ordered = tuple(sorted(counts, key=_size)) if many else counts
    if "train" in totals and "test" in totals and not is_imported:
        yield note("Train photos are for the model to learn from, and test photos are for scoring it.")
    if ordered != counts:
        yield note("The smallest classes come first.")
    shown = OPEN_ROWS if many else len(counts)
    every = f"All {amount(len(counts), 'class')}"
    total = [*(tag("b", text) for text in (every, *map("{:,}".format, totals.values()))), ""]
    # Where a photo has several labels, their sum counts nothing.
    yield listing(ordered[:shown], *[total] * (sum(totals.values()) == photos))
    if many:
        label = f"The other {len(counts) - shown:,} classes"
        yield folded(label, listing(ordered[shown:MOST_ROWS]), and_more(len(counts) - MOST_ROWS))


def _size(count: ClassCount) -> int:
    return count.train + count.val + count.test


def _steps(card: Card) -> Iterator[Content]:
    yield tag(
        "p",
        "A change to the network was kept only if its answers in validation were better, "
        "going by how near the truth they were and not only by how often they were right.",
    )
    headings, *rows = step_rows(card.steps)
    yield table("table", headings, rows)
    yield note(views_for(card).step_caveat) if len(card.steps) > 1 else None


def _epochs(history: Sequence[Epoch], kept: int) -> Iterator[Content]:
    yield tag(
        "p",
        "An epoch is one pass through the training photos. If the training line keeps improving while the "
        "validation line, from photos held back, gets worse, the model is memorising instead of learning.",
    )
    epochs = Axis("Epoch", round_ticks(0, len(history), 1))
    accuracy = _finite([e.accuracy for e in history]), _finite([e.validation_accuracy for e in history])
    loss = _finite([e.loss for e in history]), _finite([e.validation_loss for e in history])
    accuracy_axis = percent_axis("Accuracy", [1, *(y for line in accuracy for _, y in line)])
    loss_axis = Axis(
        "Loss (lower is better)", round_ticks(0, max((y for line in loss for _, y in line), default=1), 0.01)
    )

    def drawn(measure: str, axis: Axis, lines: tuple[list[Point], list[Point]]) -> Html:
        columns = {"training": measure, "validation": f"validation_{measure}"}
        rows = (
            {"epoch": number, **{key: getattr(each, field) for key, field in columns.items()}}
            | {"kept": number == kept}
            for number, each in enumerate(history, 1)
        )
        return figure(f"epochs-{measure}", _epoch_chart(Chart(epochs, axis), *lines, kept), rows)

    yield tag("div.columns", drawn("accuracy", accuracy_axis, accuracy), drawn("loss", loss_axis, loss))


def _finite(values: Sequence[float]) -> list[Point]:
    """A run that diverges logs NaN or infinity. A long run is thinned, keeping its last epoch."""
    points = [(epoch, value) for epoch, value in enumerate(values, 1) if math.isfinite(value)]
    return list(points[:: -(len(points) // MOST_POINTS + 1)][::-1])


def _epoch_chart(chart: Chart, training: Sequence[Point], validation: Sequence[Point], kept: int) -> Html:
    marks = (
        (
            chart.line(points, style),
            (chart.dot(last, chart.y.wording(last[1]), style=style) for last in points[-1:]),
        )
        for points, style in ((training, "second"), (validation, "main"))
    )
    description = f"{chart.y.title} in each epoch, for training and validation photos"
    return chart.draw(
        description,
        chart.marker(kept, f"Kept: epoch {kept:,}"),
        marks,
        chart.legend("Training", "Validation"),
    )


def _augmentation(augmented: Sequence[Sequence[Pixels]]) -> Iterator[Content]:
    yield tag(
        "p",
        "In training, each photo was changed a little every time it was shown, so that the network could not "
        "simply memorise it. Photos that validate or give the score are never changed.",
    )
    yield note(
        "If a change turns a photo into another class, as a mirror does to a left hand, leave it out of the "
        "recipe, or use ",
        tag("code.option", "--no-augment"),
        ".",
    )
    figures = (
        _figure(pixels, "Varied" if at else "Original") for row in augmented for at, pixels in enumerate(row)
    )
    yield tag(
        "div.samples", figures, style=f"grid-template-columns:repeat({len(augmented[0])},minmax(0,1fr))"
    )


def _figure(pixels: Pixels, caption: str) -> Html:
    source = thumbnail(pixels)
    return tag("figure", tag("img", src=source, alt=f"{caption} training photo"), tag("figcaption", caption))


def _fact_list(result: Audit) -> Html:
    return tag(
        "dl.facts", ((tag("dt", term), tag("dd", name(fact, PATH_LENGTH))) for term, fact in _facts(result))
    )


def _facts(result: Audit) -> Iterator[tuple[str, str]]:
    if isinstance(result, Evaluation):
        card = result.card
        yield "Model file", result.model
        if isinstance(result, Training) and result.previous:
            yield "Earlier model kept as", result.previous
        yield from model_facts(card).items()
        if card.preparation.crop:
            yield "Crop", str(card.preparation.crop)
        if card.preparation.bands:
            yield "Bands", bands_text(card.preparation.bands)
        if card.preparation.value_range:
            yield "Brightness set for", str(card.preparation.value_range)
    yield "Report written by", f"tellapart {VERSION}"
