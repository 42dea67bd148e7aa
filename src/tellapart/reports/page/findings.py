"""The section on what is wrong with the data, and on the files that were not used."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from tellapart.records.finding import Finding
from tellapart.records.results import Audit, Evaluation
from tellapart.records.skipped import Skipped
from tellapart.reports.page.album import ILLUSTRATED_FINDINGS, THUMBNAILS_PER_FINDING
from tellapart.reports.page.kinds import KINDS, by_kind
from tellapart.reports.page.markup import Content, Html, and_more, folded, note, path, prose, tag
from tellapart.reports.page.wording import counted

MOST_FINDINGS = 20
MOST_PATHS = 4
MOST_REASONS, MOST_FILES = 12, 8
MOST_NOTES = 20


def findings_section(result: Audit, thumbnails: Mapping[str, Html | None]) -> Iterator[Content]:
    if not result.findings:
        yield tag("p", "No problems were found in the photos or their labels.")
    # A photo may be in many findings, but each copy of its thumbnail would add to the file.
    unshown = dict(thumbnails)
    for kind, findings in by_kind(result.findings).items():
        yield tag(
            "h3",
            KINDS[kind].title,
            " ",
            tag("span.count", f"{len(findings):,}") if len(findings) > 1 else None,
        )
        yield note(KINDS[kind].why)
        yield tag("div.findings", (_finding(each, unshown) for each in findings[:ILLUSTRATED_FINDINGS]))
        if rest := findings[ILLUSTRATED_FINDINGS:MOST_FINDINGS]:
            listed = tag("div.findings", (_finding(each, {}) for each in rest))
            yield folded(
                f"{len(findings) - ILLUSTRATED_FINDINGS:,} more",
                listed,
                and_more(len(findings) - MOST_FINDINGS),
            )
    if isinstance(result, Evaluation) and result.left_out:
        yield tag("h3", f"{counted(len(result.left_out), 'photo')} left out of the score")
        yield note("Scoring these would have flattered the model.")
        yield from _by_reason(result.left_out)
    if result.skipped:
        yield tag("h3", f"{counted(len(result.skipped), 'file')} skipped")
        yield from _by_reason(result.skipped)
    if result.notes:
        yield tag("h3", "Notes from this run")
        yield tag("ul", (tag("li", prose(text)) for text in result.notes[:MOST_NOTES]))
        yield and_more(len(result.notes) - MOST_NOTES)


def _finding(finding: Finding, unshown: dict[str, Html | None]) -> Html:
    sources = [
        source for each in finding.paths[:THUMBNAILS_PER_FINDING] if (source := unshown.pop(each, None))
    ]
    pictures = (tag("img", src=source, alt="A photo that this finding is about") for source in sources)
    return tag(
        "div.finding",
        tag("div.thumbnails", pictures) if sources else None,
        tag("div", tag("p", prose(finding.message)), _paths(finding.paths, MOST_PATHS)),
    )


def _by_reason(files: Sequence[Skipped]) -> Iterator[Content]:
    reasons = Counter(file.reason for file in files).most_common(MOST_REASONS)
    for reason, _ in reasons:
        paths = [file.path for file in files if file.reason == reason]
        yield tag("div.reason", tag("p", prose(reason[:1].upper() + reason[1:])), _paths(paths, MOST_FILES))
    yield and_more(len(files) - sum(count for _, count in reasons))


def _paths(paths: Sequence[str], most: int) -> Content:
    return map(path, paths[:most]), tag("small", f"and {len(paths) - most:,} more") if len(
        paths
    ) > most else None
