"""The views of a score against masks."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from tellapart.data.masks import WHOLE_FROM, ClassGrid, mask_of
from tellapart.records.card import Card
from tellapart.records.composition import COVERAGE
from tellapart.records.results import Evaluation
from tellapart.reports.charts import Axis, Chart, round_ticks
from tellapart.reports.figures import figure
from tellapart.reports.findings import by_kind
from tellapart.reports.markup import (
    Content,
    Html,
    Section,
    data_url,
    name,
    note,
    path,
    picture,
    short_table,
    table,
    tag,
    within,
)
from tellapart.reports.pictures import COLOURS, OTHERS, painted
from tellapart.reports.text import text_table
from tellapart.reports.thumbnails import Thumbnails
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
from tellapart.tasks.segmentation import SKETCH_SIDE, ScoredShares, SharesScore
from tellapart.wording import amount, listed, percent, percent_range

HEADINGS = ("Measure", "This model", "95% interval", "Guessing")
CLASS_HEADINGS = ("Class", "True share", "Found", "Off by", "Area found", "Overlap")
NEVER_SURE = "it has no intervals that are clearly narrower than its photos differ"
MOST_DOTS, MOST_MAPS = 600, 4
# With more than this share of guessing's error left, the model has learned next to nothing.
GUESSING = 0.9
SHORT_OF_COVERAGE, HARDLY_FOUND = 0.8, 0.5


def _headline(score: SharesScore, synthetic: bool) -> str:
    return (
        f"{percent(score.error, 1)} of the area went to the wrong class (95% interval "
        f"{percent_range(score.interval, 1)}), and {percent(score.pixels_right, 1)} of the pixels were "
        f"right, {scored_on(score, synthetic)}."
    )


def _measures(score: SharesScore) -> list[tuple[str, ...]]:
    figures = (
        ("Area given to the wrong class", score.error, score.interval, score.baseline.error),
        ("Pixels right", score.pixels_right, score.pixels_interval, score.baseline.pixels_right),
    )
    rows = [
        (what, percent(ours, 1), percent_range(ends, 1), percent(guess, 1))
        for what, ours, ends, guess in figures
    ]
    held = (
        [] if score.coverage is None else [("Shares inside their interval", percent(score.coverage), "", "")]
    )
    return [*rows, *held]


def _class_rows(score: SharesScore) -> Iterator[tuple[str, ...]]:
    for each in sorted(score.per_class, key=lambda each: -each.true):
        figures = each.true, each.found, each.error, each.recall, each.overlap
        yield each.name, *("—" if share is None else percent(share, 1) for share in figures)


def _lines(score: SharesScore, synthetic: bool) -> Iterator[str]:
    yield from (_headline(score, synthetic), "", *text_table([HEADINGS, *_measures(score)]), "")
    yield from (*text_table([CLASS_HEADINGS, *_class_rows(score)]), "")


def _sentences(result: Evaluation[SharesScore]) -> Iterator[str]:
    score = result.score
    start, noun = (
        ("In cross-validation the", "photo")
        if score.on == "cross-validation"
        else ("The", f"{score.on} photo")
    )
    # The mean shares of one photo are its own.
    guess = f"; always guessing the mean shares gives {percent(score.baseline.error, 1)}" * (score.n > 1)
    yield (
        f"{start} model gave {percent(score.error, 1)} of the area to the wrong class, over "
        f"{amount(score.n, noun)}{guess}."
    )
    if count := score.verdicts.unfamiliar:
        yield f"It found {amount(count, 'photo')} unfamiliar, and a pixel without a class counts as wrong."
    if score.labelled < WHOLE_FROM:
        yield (
            f"That is only of the {percent(score.labelled)} that the masks label. Scribbles lie in "
            "the clear places, so expect more errors in a whole photo."
        )
    else:
        reason = f"; {few}" if (few := few_trials(score)) else ""
        yield f"On more photos taken the same way, expect {percent_range(score.interval, 1)}{reason}."
    yield f"Pixel by pixel, the map was {percent(score.pixels_right, 1)} right."
    yield from caveats(result)
    if score.coverage is not None:
        shortfall = f", short of the {percent(COVERAGE)} it aims for" * (score.coverage < SHORT_OF_COVERAGE)
        yield f"Each share has an interval, and {percent(score.coverage)} of them held the truth{shortfall}."
    if missed := _missed(score):
        yield f"It found less than half the area of {listed(missed, 4)}."


def _missed(score: SharesScore) -> list[str]:
    return [each.name for each in score.per_class if each.recall is not None and each.recall < HARDLY_FOUND]


def _advice(result: Evaluation[SharesScore]) -> Iterator[str]:
    score, is_from_mosaics = result.score, bool(result.card.composing and not result.card.composing.scale)
    yield from advice_on_doubts(result)
    if "0" in result.classes and len(_missed(score)) == len(result.classes) - 1 > 1:
        yield "if the masks are scribbles and 0 is unlabelled, give a --legend that leaves it out."
    if "suspect-label" in by_kind(result.findings):
        yield "check the masks that may be wrong."
    if score.labelled < WHOLE_FROM:
        yield "look at the maps, scribble where they are wrong, and train again."
    if is_from_mosaics and (score.coverage or 0) < SHORT_OF_COVERAGE:
        yield "check the --span, or train on masks like these; real mixtures are harder than its mosaics."
    if 2 * score.verdicts.unfamiliar > score.n:
        yield "train on photos like the scored ones too."
    if score.n > 1 and score.error > GUESSING * score.baseline.error:
        yield "add masks of photos whose shares differ more; its shares hardly beat guessing."
    if missed := _missed(score):
        yield f"add masks that show more of {listed(missed, 4)}."


def _figure(score: SharesScore) -> Html:
    return main_figure(
        percent(score.error, 1),
        "of the area is wrong",
        percent_range(score.interval, 1),
        percent(score.baseline.error, 1),
    )


def _sections(result: Evaluation[SharesScore], thumbnails: Thumbnails) -> Iterator[Section]:
    score = result.score
    figures = (
        tag("p", METHODS[score.on].format(photos=amount(score.n, "photo"))),
        table("table", HEADINGS, _measures(score)),
        note(
            "If a photo is 60% one class and 40% another, and the model says 57% and 43%, then 3% of the "
            "area went to the wrong class. Guessing is always answering the mean shares."
        ),
    )
    classes = (
        table("table", CLASS_HEADINGS, ((name(label), *rest) for label, *rest in _class_rows(score))),
        note("Overlap is the area that both mask and map give a class, as a share of what either does."),
    )
    columns = tag("div.columns", tag("div", figures), tag("div", _plot(result)))
    yield Section("Scores", "How good is it?", (columns, classes))
    yield Section("Maps", "Where is it furthest off?", _maps(result, thumbnails))
    yield Section("Trust", "Which answers can you trust?", _verdicts(result))


def _plot(result: Evaluation[SharesScore]) -> Iterator[Content]:
    pairs = [(each, label) for each in result.scored for label in result.classes]
    points = [(each.true[label], each.shares[label]) for each, label in pairs]
    ticks = round_ticks(0, float(np.max(points)), 0.05)
    axes = (Axis(title, ticks, "{:.0%}".format) for title in ("True share", "Found share"))
    chart = Chart(*axes)
    dots = (
        chart.dot(point, f"{label}: {percent(point[0], 1)} taken for {percent(point[1], 1)}", radius=3)
        for point, (_, label) in list(zip(points, pairs, strict=True))[:: -(-len(points) // MOST_DOTS)]
    )
    rows = (
        {"path": each.path, "class": label, "true": each.true[label], "found": each.shares[label]}
        for each, label in pairs
    )
    drawing = chart.draw("Found against true", chart.line([(at, at) for at in ticks], "guide"), dots)
    yield tag("h3", "Found against true")
    yield figure("found-against-true", drawing, rows)
    yield note("Each dot is one class in one photo, and a perfect answer lies on the dashed line.")


def _maps(result: Evaluation[SharesScore], thumbnails: Thumbnails) -> Iterator[Content]:
    """The worst few, and a typical one."""
    ordered: Sequence[ScoredShares] = sorted(result.scored, key=lambda each: -each.error)
    chosen = [*ordered[: MOST_MAPS - 1], *ordered[max(MOST_MAPS - 1, len(ordered) // 2) :][:1]]
    largest = [each.name for each in sorted(result.score.per_class, key=lambda each: -each.true)]
    colours = dict(zip(result.classes if len(largest) <= len(COLOURS) else largest, COLOURS, strict=False))
    masks = {photo.path: mask_of(photo) for photo in thumbnails.photos}
    key = [*colours.items(), ("unlabelled, or unfamiliar", OTHERS)]
    yield note(
        "The largest errors, and last a typical photo. Check each mask first: sometimes the map is right."
    )
    yield tag(
        "p.key", (tag("span", tag("i", style=f"background:{colour}"), name(label)) for label, colour in key)
    )
    for each in chosen:
        if (pixels := thumbnails.read(each.path)) is None:
            continue
        photo = within(Image.fromarray(pixels), SKETCH_SIDE)
        grids = (mask.grid(list(colours)) for mask in (masks[each.path], each.sketch))
        pictures = photo, *(_coloured(photo, grid, list(colours.values())) for grid in grids)
        panels = (
            tag("div", picture(data_url(image), title), tag("small", title))
            for image, title in zip(pictures, ("Photo", "Its mask", "The model's map"), strict=True)
        )
        figures = (
            f"{percent(each.error, 1)} of the area wrong, {percent(each.pixels_right, 1)} of pixels right "
        )
        yield tag("figure.maps", tag("div", panels), tag("figcaption", tag("b", figures), path(each.path)))


def _coloured(photo: Image.Image, grid: ClassGrid, colours: Sequence[str]) -> Image.Image:
    paint = Image.fromarray(grid).resize(photo.size, Image.Resampling.NEAREST)
    paint.putpalette(bytes.fromhex("".join(each[1:] for each in [*colours, *[OTHERS] * 256][:256])))
    return painted(photo, paint.convert("RGB"))


def _when_sure(card: Card[Any]) -> str:
    return (
        f"where no {percent(COVERAGE)} interval is more than {percent(card.trust.widest_sure or 0, 1)} wide"
    )


def _verdicts(result: Evaluation[SharesScore]) -> Iterator[Content]:
    card = result.card
    meanings = {
        "sure": f"Given {_when_sure(card)}." if card.trust.widest_sure else f"Never given: {NEVER_SURE}.",
        "unsure": "Go by the intervals, and look at the map.",
        "unfamiliar": "Most of it is unlike the training photos, so the shares promise nothing.",
    }
    if result.score.coverage is None:
        yield tag(
            "p", "The shares have no intervals that these masks could check, so look at each photo's map."
        )
    else:
        held = (each for each in result.scored if each.is_right)
        yield verdict_table(meanings, result.scored, held, "Most intervals held")


VIEWS = Views(
    _headline,
    _lines,
    _sentences,
    _advice,
    _figure,
    _sections,
    lambda score, where: short_table(HEADINGS, _measures(score), 3),
    _when_sure,
    lambda card: NEVER_SURE,
    f"Validation is the pixels that are right, with rare classes counted more. {STEP_CAVEAT}",
)

UNSCORED = "The model has no score, as that takes a photo which it has not learned from."
WITHOUT_SCORE = Views(
    headline=lambda score, synthetic: UNSCORED,
    lines=lambda score, synthetic: (),
    sentences=lambda result: [UNSCORED],
    advice=lambda result: ["look at its map with `tellapart compose`, and add masks of other photos."],
    sections=lambda result, thumbnails: (),
    notebook_table=lambda score, where: None,
)
