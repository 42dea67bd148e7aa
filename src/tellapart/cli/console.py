"""The terminal: results go to standard output, progress and errors to standard error, and paths come in."""

import codecs
import errno
import glob
import io
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

from tellapart.errors import DataError
from tellapart.places import expanded
from tellapart.progress import Note, Progress
from tellapart.wording import printable

if TYPE_CHECKING:
    from tqdm import tqdm

STANDARD_INPUT = "-"
# No system allows a longer path.
LONGEST_LINE = 32_768
BAR = "{desc} [{bar:20}] {percentage:.0f}%, {remaining} left"
# A terminal redraws one line; a log gets a new one, and so far fewer.
SECONDS_BETWEEN_LINES = 5.0


def survive_any_console() -> None:
    # They are None under pythonw, or when the caller has closed them.
    sys.stdout, sys.stderr = (stream or io.TextIOWrapper(io.BytesIO()) for stream in (sys.stdout, sys.stderr))
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


@contextmanager
def silence() -> Iterator[None]:
    with (
        Path(os.devnull).open("w", errors="ignore") as nowhere,
        redirect_stdout(nowhere),
        redirect_stderr(nowhere),
    ):
        yield


def show(lines: Iterable[str]) -> None:
    for line in lines:
        _write(sys.stdout, f"{printable(line)}\n")


def show_csv(lines: Iterable[str]) -> None:
    """A pipe or a file gets the exact names, as UTF-8; a terminal gets what it can safely show."""
    if sys.stdout.isatty():
        show(line.removesuffix("\r\n") for line in lines)
    else:
        for line in lines:
            _write(sys.stdout.buffer, line.encode(errors="backslashreplace"))


def complain(message: str) -> None:
    _write(sys.stderr, f"{printable(message)}\n")


def _write(stream: IO[Any], text: str | bytes) -> None:
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        if error.errno == errno.EINVAL:  # how Windows says that the reader has left
            raise BrokenPipeError from error
        raise


class ProgressDisplay:
    """An `on_progress` callback for the length of a `with` block. It draws in ASCII, for legacy consoles."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._bar: tqdm | None = None
        self._shown, self._shown_at = Progress(""), 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def __call__(self, event: Progress | Note) -> None:
        if isinstance(event, Note):
            self.clear()
            complain(event.text)
        elif self._is_terminal:
            self._draw(event)
        else:
            self._log(event)

    def notes_only(self, event: Progress | Note) -> None:
        if isinstance(event, Note):
            self(event)

    def clear(self) -> None:
        """Makes way for other text. The next event draws the bar again."""
        if self._bar is not None:
            self._bar.clear()

    def _draw(self, event: Progress) -> None:
        from tqdm import tqdm

        bar = self._bar
        if bar is None or event.step != self._shown.step or event.done < bar.n:
            if bar is None:
                tqdm.set_lock(threading.RLock())  # Its own lock is a semaphore for many processes.
            else:
                bar.close()
            size = shutil.get_terminal_size()  # tqdm alone draws nothing where a terminal gives no size.
            # A long memory for the pace, since quick work arrives in spurts.
            bar = self._bar = tqdm(
                **_meter(event),
                desc=printable(event.step),
                initial=event.done,
                miniters=0,
                smoothing=0.05,
                leave=False,
                ncols=size.columns - 1,
                nrows=size.lines,
            )
        self._shown = event
        bar.total, bar.bar_format = event.total, _meter(event)["bar_format"]
        bar.update(event.done - bar.n)

    def _log(self, event: Progress) -> None:
        now, is_new = time.monotonic(), event.step != self._shown.step
        if not is_new and now - self._shown_at < SECONDS_BETWEEN_LINES:
            return
        line = f"{event.step}..."
        if not is_new and event.done > self._shown.done:
            from tqdm import tqdm

            # The pace since the last line, as photos from the cache fly by at the start.
            elapsed = now - self._shown_at
            line = tqdm.format_meter(
                event.done, elapsed=elapsed, prefix=event.step, initial=self._shown.done, **_meter(event)
            )
        self._shown, self._shown_at = event, now
        complain(line)


def _meter(event: Progress) -> dict[str, Any]:
    form = "{desc}..." if not event.done else BAR if event.total else "{desc}... {n:,}"
    return {"total": event.total, "bar_format": form, "ascii": "-#"}


def named_photos(paths: list[str]) -> Iterator[str]:
    """Windows shells leave `*.jpg` to the program."""
    for path in paths:
        if path == STANDARD_INPUT:
            yield from _listed_on_input()
        else:
            found = [] if os.path.lexists(path) else glob.glob(expanded(path))  # noqa: PTH207
            yield from sorted(found) or [path]


def _listed_on_input() -> Iterator[str]:
    """Read as they are needed. Spaces and quotes around a path are dropped, unless a file has them."""
    if not sys.stdin:
        return
    with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
        lines = io.TextIOWrapper(stream, _encoding(stream.peek()), errors="surrogateescape")
        try:
            for line in iter(partial(lines.readline, LONGEST_LINE), ""):
                if "\0" in line or len(line) == LONGEST_LINE:
                    raise _not_a_list()
                exact = line.removesuffix("\n")
                if bare := exact.removeprefix("\ufeff").strip().removeprefix('"').removesuffix('"'):
                    yield exact if exact == bare or os.path.lexists(exact) else bare
        except UnicodeError as error:
            raise _not_a_list() from error


def _encoding(start: bytes) -> str:
    """Windows PowerShell saves lists as UTF-16."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8" if start.startswith(codecs.BOM_UTF8) else sys.getfilesystemencoding()


def _not_a_list() -> DataError:
    return DataError(
        f'"{STANDARD_INPUT}" reads paths from standard input, which holds something else. '
        "Give it text with one path on each line."
    )
