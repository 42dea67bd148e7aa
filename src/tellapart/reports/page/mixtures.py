from collections.abc import Iterator

from tellapart.reports.page.markup import Content


def mixtures_section(composing: object) -> Iterator[Content]:
    yield from ()
