"""Runs the real command in a process of its own, reports each file operation, and strikes at a chosen one."""

import errno
import io
import os
import signal
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

from tellapart.cli.main import main
from tellapart.encoders import cache

IS_WINDOWS = sys.platform == "win32"
if not IS_WINDOWS:
    import resource

# The exit status after the fault "SIGKILL", which on Windows is TerminateProcess.
KILLED = 9 if IS_WINDOWS else -signal.SIGKILL
OPENINGS = {os.O_RDONLY: "read", os.O_WRONLY: "write", os.O_RDWR: "update"}
OPERATIONS = {"os.rename": "rename", "os.remove": "remove", "os.chmod": "chmod"}
STATEMENTS = ("PRAGMA", "CREATE", "BEGIN", "COMMIT")


@dataclass(frozen=True)
class Step:
    """An operation that is about to happen. `size` is the file's, and paths start at the run's root."""

    operation: str
    path: str
    size: int
    to: str | None = None

    @property
    def place(self):
        return self.path.partition("/")[0]

    @property
    def writes(self):
        return self.operation in ("write", "update", *STATEMENTS)


@dataclass(frozen=True)
class Fault:
    """At step `at`: "SIGKILL", "SIGTERM" or "pause"; or "die" or "full" once the file has `size` bytes."""

    kind: str
    at: int
    size: int = 0


def launch(root, words, fault, pipe):
    os.chdir(root / "out")
    os.environ.update(TELLAPART_CACHE=str(root / "cache"), TMPDIR=str(root / "temp"), TELLAPART_THREADS="1")
    sys.argv, sys.stdout, sys.stderr = ["tellapart", *words], _Stream("out", pipe), _Stream("err", pipe)
    # With one thread at a time and no clock, the same step has the same number in every run.
    ThreadPoolExecutor.submit = _waiting(ThreadPoolExecutor.submit)
    cache.SECONDS_BETWEEN_WRITES = -1
    watcher = _Watcher(root, fault, pipe)
    sys.addaudithook(watcher.audit)
    sqlite3.connect = watcher.tracing(sqlite3.connect)
    main()


def _waiting(submit):
    def submit_and_wait(*arguments, **options):
        wait([future := submit(*arguments, **options)])
        return future

    return submit_and_wait


class _Stream(io.TextIOBase):
    def __init__(self, name, pipe):
        self._name, self._pipe = name, pipe

    def write(self, text):
        self._pipe.send((self._name, text))
        return len(text)


class _Watcher:
    def __init__(self, root, fault, pipe):
        self._root, self._fault, self._pipe = root, fault, pipe
        self._count, self._filled = 0, None

    def audit(self, event, arguments):
        if event == "open" and not isinstance(arguments[0], int):
            self._step(OPENINGS[arguments[2] & (os.O_WRONLY | os.O_RDWR)], arguments[0])
        elif event in OPERATIONS:
            self._step(OPERATIONS[event], arguments[0], arguments[1] if event == "os.rename" else None)

    def tracing(self, connect):
        """SQLite writes from C, where no audit hook sees it."""

        def traced(file, **options):
            def trace(statement):
                if (word := statement.split()[0]) in STATEMENTS and file != ":memory:":
                    self._step(word, file)

            database = connect(file, **options)
            database.set_trace_callback(trace)
            return database

        return traced

    def _step(self, operation, path, to=None):
        path = Path(os.fsdecode(path)).absolute()
        if not path.is_relative_to(self._root):
            return
        size = path.stat().st_size if path.is_file() else 0
        step = Step(operation, path.relative_to(self._root).as_posix(), size, to and Path(to).name)
        self._pipe.send(("step", step))
        self._count += 1
        if self._fault and self._fault.at == self._count - 1:
            self._strike(step)
        if self._filled and step.writes:
            self._stay_full(step, path)

    def _strike(self, step):
        match self._fault.kind:
            case "pause":
                self._pipe.recv()
            case "full":
                self._filled = step
            case "die":
                # The kernel ends the process inside the write that passes the limit, as abruptly as SIGKILL.
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
                _limit_files(self._fault.size)
            case "SIGKILL":
                os.kill(os.getpid(), abs(KILLED))
            case name:
                signal.raise_signal(signal.Signals[name])

    def _stay_full(self, step, path):
        """Each of the run's folders stands for a disk of its own."""
        if step.place != self._filled.place:
            _limit_files(resource.RLIM_INFINITY)
        elif step.path == self._filled.path:
            _limit_files(self._fault.size)
        elif path.exists():
            _limit_files(step.size)
        else:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))


def _limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
