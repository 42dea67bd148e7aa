"""The page that shows what a new model fixed and broke."""

from collections.abc import Iterator, Sequence

from tellapart.parallel import in_parallel
from tellapart.records.comparison import Change, Comparison
from tellapart.records.values import in_words
from tellapart.reports.comparison import class_rows, sentences
from tellapart.reports.markup import Content, and_more, document, name, note, path, picture, prose, table, tag
from tellapart.reports.thumbnails import Thumbnails

MOST_PICTURES = 60


def comparison_page(result: Comparison, data: str, thumbnails: Thumbnails) -> str:
    headline, *details = sentences(result)
    opening = (
        tag("p.kind", "Comparison · old: ", path(result.models.old), " · new: ", path(result.models.new)),
        tag("h1", name(data)),
        tag("p.headline", prose(headline)),
        tag("p", ((prose(text), " ") for text in details)),
    )
    main = tag("main", _sections(result, thumbnails))
    return document("Comparison", data, (tag("header", opening), main))


def _sections(result: Comparison, thumbnails: Thumbnails) -> Iterator[Content]:
    if rows := class_rows(result):
        cells = ([name(label), *counts] for label, *counts in rows[1:])
        yield tag("section", tag("h2", "Which classes changed most?"), table("table", rows[0], cells))
    for kind, title in ("broken", "What did the new model break?"), ("fixed", "What did it fix?"):
        changes = [each for each in result.changes if each.change == kind]
        yield tag(
            "section",
            tag("h2", title),
            _pictures(changes, thumbnails) if changes else note("Nothing."),
            id=kind,
        )


def _pictures(changes: Sequence[Change], thumbnails: Thumbnails) -> Content:
    shown = changes[:: -(-len(changes) // MOST_PICTURES)]  # spread over the classes
    sources = in_parallel(lambda change: thumbnails.small(change.path), shown)
    figures = (
        tag("figure", picture(source, f"A photo that was {change.change}"), _caption(change))
        for source, change in zip(sources, shown, strict=True)
    )
    return tag("div.samples.pile", figures), and_more(len(changes) - len(shown))


def _caption(change: Change) -> Content:
    true, old, new = (name(in_words(each), 80) for each in (change.true, change.old, change.new))
    lines = tag("b", true), ("Old: ", old), ("New: ", new), path(change.path)
    return tag("figcaption", (tag("div", line) for line in lines))
