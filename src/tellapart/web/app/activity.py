"""Long work on a project, which the page follows and can stop."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from tellapart.errors import TellapartError
from tellapart.progress import Note, Progress

State = Literal["running", "finishing", "cancelling", "done", "cancelled", "failed"]


class CancelledError(Exception):
    """Raised from the progress callback, which abandons a run."""


@dataclass(frozen=True, slots=True)
class Status:
    """`budget` and `seconds` are the time allowed and the time taken."""

    kind: Literal["training", "suggesting", "sorting", "comparing"]
    budget: float | None = None
    state: State = "running"
    progress: Progress | None = None
    seconds: float = 0
    error: str | None = None


class Activity(threading.Thread):
    """Long work, which outlives the page that asked for it.

    The work reports to `on_progress`, and sets `can_finish` if it survives an interruption at times.
    """

    def __init__(self, status: Status, work: Callable[["Activity"], None]) -> None:
        super().__init__(daemon=True)
        self.can_finish: Callable[[], bool] = lambda: False
        self._status, self._work, self._began = status, work, time.monotonic()
        self._guard, self._is_interrupted = threading.Lock(), False

    @property
    def is_running(self) -> bool:
        return self._status.state in ("running", "finishing", "cancelling")

    @property
    def status(self) -> Status:
        return (
            replace(self._status, seconds=time.monotonic() - self._began) if self.is_running else self._status
        )

    def stop(self, *, keep: bool) -> None:
        """With `keep`, a run with a time budget ends with its best model so far."""
        with self._guard:
            if self.is_running and self._status.state != "cancelling":
                self._status = replace(self._status, state="finishing" if keep else "cancelling")

    def heed_cancel(self) -> None:
        if self._status.state == "cancelling":
            raise CancelledError

    def on_progress(self, event: Progress | Note) -> None:
        if isinstance(event, Note):
            return
        with self._guard:
            self._status = replace(self._status, progress=event)
            self.heed_cancel()
            if self._status.state == "finishing" and not self._is_interrupted and self.can_finish():
                self._is_interrupted = True
                raise KeyboardInterrupt

    def run(self) -> None:
        state: State = "failed"
        message = None
        try:
            self._work(self)
            state = "done"
        except (CancelledError, KeyboardInterrupt):
            state = "cancelled"
        except TellapartError as error:
            message = str(error)
        except Exception as error:  # The page would otherwise wait for ever.
            logging.getLogger(__name__).exception("The %s failed", self._status.kind)
            message = f"Something went wrong in tellapart ({error!r}). Your photos are unchanged."
        with self._guard:
            self._status = replace(self.status, state=state, error=message)
