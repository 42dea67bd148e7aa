from collections.abc import Iterator

from tellapart.reports.page.markup import Content


def augmentation_section(augmented: object) -> Iterator[Content]:
    yield from ()
