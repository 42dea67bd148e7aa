"""How library code, which never prints, tells its caller what is going on."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Progress:
    """`done` of `total` units of one step. `total` is None while it is unknown."""

    step: str
    done: int = 0
    total: int | None = None


@dataclass(frozen=True, slots=True)
class Note:
    """A sentence that the user should see now, before the result."""

    text: str


OnProgress = Callable[[Progress | Note], None]


def quiet(event: Progress | Note) -> None:
    """The default callback."""


def steps_only(on_progress: OnProgress) -> OnProgress:
    """For work whose notes would not be true of the result."""
    return lambda event: on_progress(event) if isinstance(event, Progress) else None


def counted(items: Iterable[T], step: str, total: int | None, on_progress: OnProgress) -> Iterator[T]:
    """Pass `items` through, reporting each as one unit of `step`."""
    on_progress(Progress(step, 0, total))
    for done, item in enumerate(items, start=1):
        yield item
        on_progress(Progress(step, done, total))


def tell(sentences: Iterable[str], on_progress: OnProgress) -> None:
    for sentence in sentences:
        on_progress(Note(sentence))
