"""A Dask cluster as an executor: photos go out in batches, and checked outcomes come back in order."""

# mypy: allow-untyped-calls

import logging
import os
import pickle
import re
import sys
import time
import uuid
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic
from urllib.parse import urlsplit

import dask
import msgspec
from distributed import Client, KilledWorker, SchedulerPlugin, Security, WorkerPlugin
from distributed.client import ClosedClientError
from distributed.core import rpc
from distributed.utils import LoopRunner, sync
from distributed.versions import VersionMismatchWarning

from tellapart.data.transfer.urls import without_secrets
from tellapart.encoders.executors.jobs import ClusterError, Done, Job, R, Sign, Work, attempt, do
from tellapart.encoders.executors.worker import BatchResult, Packed, Stored, packed, run_batch, weight
from tellapart.errors import DataError, OptionError, PhotoError
from tellapart.parallel import in_parallel
from tellapart.places import PathLike
from tellapart.progress import Note, OnProgress, Progress
from tellapart.version import VERSION
from tellapart.wording import quoted

SECONDS_TO_CONNECT = 10
TLS_ADVICE = "Set ca-file, client.cert and client.key under distributed.comm.tls in Dask's configuration."
USUAL_PORT = 8786
HOST = re.compile(r"[\w.:%-]+")
POLL_SECONDS = 0.5
SAME_INSTALL = "Start every worker from the same environment as this program."
SAME_STORAGE = "Every worker must see the same files at the same path as this machine, as on shared storage."
# A task costs the scheduler and the client a few milliseconds, so batches grow with the cluster.
SECONDS_PER_BATCH, BATCHES_PER_SECOND = 0.5, 100
BATCHES_PER_THREAD = 3
MOST_IN_BATCH, MOST_BYTES_IN_BATCH, MOST_BYTES_PENDING = 500, 4_000_000, 250_000_000
DIFFERENT = (
    "The workers have another processor or other libraries than this machine. "
    "The results are theirs, and may differ slightly from a run here."
)


@contextmanager
def connect(given: PathLike, on_progress: OnProgress) -> Iterator["Cluster"]:
    address = _scheduler_address(
        given, encrypted=bool(dask.config.get("distributed.comm.require-encryption"))
    )
    on_progress(Progress(f"Connecting to {address}"))
    with _silenced(), ExitStack() as stack:
        try:
            _require_same_python(_schedulers_python(address), address)
            client = _client(address)
            stack.callback(_leave, client)
            client.register_plugin(_cleaner_for(client.id), client.id)
        except (OSError, RuntimeError, TypeError, ValueError, ImportError) as error:
            reason = str(error.__cause__ or error).rpartition(">: ")[2].rstrip(".") or "no answer"
            raise OptionError(
                f"Cannot connect to a Dask scheduler at {address} ({reason}). Check the address, "
                f"and that `dask scheduler` runs there. {TLS_ADVICE * address.startswith('tls')}".rstrip()
            ) from error
        yield Cluster(client, address, on_progress)


def _schedulers_python(address: str) -> str:
    """Is asked first, as Dask's client would wait for ever at a port that is open but silent."""

    async def ask() -> Any:
        security = Security().get_connection_args("client")
        async with rpc(address, connection_args=security, timeout=SECONDS_TO_CONNECT) as scheduler:
            return await scheduler.versions()

    runner = LoopRunner()  # on a thread of its own, since a notebook already runs a loop on this one
    runner.start()
    try:
        return str(sync(runner.loop, ask, callback_timeout=SECONDS_TO_CONNECT + 1)["host"]["python"])
    finally:
        runner.stop()


def _client(address: str) -> Any:
    with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
        return Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)


def _leave(client: Any) -> None:
    """The scheduler then drops this client's tasks."""
    with suppress(OSError):
        client.close()


def _require_same_python(theirs: str, address: str) -> None:
    """The cleaner travels as bytecode, on which another Python could crash."""
    if not theirs.startswith(ours := "{}.{}.".format(*sys.version_info)):
        raise OptionError(
            f"The scheduler at {address} runs Python {'.'.join(theirs.split('.')[:2])}, and this is "
            f"{ours[:-1]}. Start it from the same environment."
        )


@contextmanager
def _silenced() -> Iterator[None]:
    """Dask gives itself a handler for standard error, unless the program has set up logging."""

    def nothing(_: logging.LogRecord) -> bool:
        return False

    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}))
        for handler in logging.getLogger("distributed").handlers:
            handler.addFilter(nothing)
            stack.callback(handler.removeFilter, nothing)
        yield


class _SchedulerFile(msgspec.Struct):
    address: str


def _scheduler_address(given: PathLike, *, encrypted: bool) -> str:
    """As scheme://host:port. Without a scheme it is tcp, or tls where Dask is set to be `encrypted`."""
    text = os.fspath(given).strip()
    is_like_file = text.lower().endswith(".json") or os.sep in text.rstrip("/")
    if isinstance(given, os.PathLike) or (is_like_file and "://" not in text):
        text = _in_file(text)
    if text.startswith("inproc://"):
        raise OptionError(
            f"{text} is a cluster of threads in one process, which is no quicker than none. "
            "Leave it out, or start the LocalCluster with processes=True."
        )
    try:
        parts = urlsplit(text if "://" in text else f"{'tls' if encrypted else 'tcp'}://{text}")
        host, port = parts.hostname or "", USUAL_PORT if parts.port is None else parts.port
        if (
            parts.scheme in ("tcp", "tls")
            and HOST.fullmatch(host)
            and not (parts.path.strip("/") or parts.username)
        ):
            return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{port}"
    except ValueError:
        pass
    raise OptionError(
        f"--cluster takes a Dask scheduler's address, such as tcp://node1:{USUAL_PORT} or "
        f"tls://node1:{USUAL_PORT}, or its scheduler file, not {quoted(without_secrets(text))}."
    )


def _in_file(path: str) -> str:
    """Dask itself would wait for ever for a file that is not there."""
    try:
        return msgspec.json.decode(Path(os.path.expanduser(path)).read_bytes(), type=_SchedulerFile).address
    except (OSError, msgspec.MsgspecError) as error:
        raise OptionError(
            f"The scheduler file {path} cannot be read: {getattr(error, 'strerror', error)}. "
            "Give the file that `dask scheduler --scheduler-file` has written."
        ) from error


def _cleaner_for(owner: str) -> SchedulerPlugin:
    """Takes a client's graphs off the cluster when the client leaves, even if it was killed.

    It goes by its owner's id, with which the names of the owner's worker plugins begin.
    """

    class Cleaner(SchedulerPlugin):  # A local class is pickled whole, so the scheduler needs no tellapart.
        def remove_client(self, scheduler: Any, client: str) -> None:
            if client == owner:
                scheduler.remove_plugin(owner)
                for name in scheduler.worker_plugins:
                    if name.startswith(owner):
                        scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, name)

    return Cleaner()


class Cluster:
    """A connection to a scheduler, whose every failure is one clear refusal."""

    is_local = False

    def __init__(self, client: Any, address: str, on_progress: OnProgress) -> None:
        self._client, self._address, self.on_progress = client, address, on_progress
        self._threads, self._counted_at = 0, 0.0
        self._has_differed = False

    @contextmanager
    def running(self, work: Work[R], sign: Sign = bytes) -> Iterator["_Dispatcher[R]"]:
        self.threads()
        # In one pickle, so that the two share one graph.
        with self.distributing(pickle.dumps((work, sign))) as name:
            workers = _Workers(work, name, self)
            if not self._has_differed and workers.signature != sign():
                self._has_differed = True
                self.on_progress(Note(DIFFERENT))
            yield _Dispatcher(work, workers, self)

    def threads(self) -> int:
        """Of all workers together. Waits until there is one."""
        if time.monotonic() - self._counted_at > POLL_SECONDS:
            if not self._count_threads():
                self.on_progress(Note(f"{self._address} has no workers now. Waiting for one; Ctrl-C stops."))
            while not self._threads:
                self.on_progress(Progress("Waiting for workers"))
                time.sleep(POLL_SECONDS)
                self._count_threads()
        return self._threads

    @contextmanager
    def distributing(self, payload: bytes) -> Iterator[str]:
        """Meanwhile every worker, also one that joins later, has the payload in the plugin of this name."""
        name = f"{self._client.id}-{uuid.uuid4().hex}"
        plugin: Any = WorkerPlugin()  # Dask's own class, which does no harm to a worker without tellapart
        plugin.payload = payload
        with self._connected():
            try:
                self._client.register_plugin(plugin, name)
            except OSError:  # a worker died as it was told
                self._count_threads()
                self._client.register_plugin(plugin, name)
        yield name
        # After a failure or Ctrl-C this is left to the cleaner, so that nobody waits for it.
        with suppress(Exception):  # the work is done, whatever befalls the cluster now
            self._client.unregister_worker_plugin(name)

    def submit(self, function: Any, argument: bytes) -> Any:
        with self._connected():
            return self._client.submit(function, argument, key=f"tellapart-{uuid.uuid4().hex}")

    def failure(self, future: Any) -> BaseException | None:
        """Waits until the task has ended."""
        while True:
            with self._connected(), suppress(TimeoutError):
                error: BaseException | None = future.exception(POLL_SECONDS)
                return error
            self.threads()

    def result(self, future: Any) -> Any:
        with self._connected():
            return future.result()

    def _count_threads(self) -> int:
        with self._connected():
            self._threads, self._counted_at = sum(self._client.nthreads().values()), time.monotonic()
        return self._threads

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            if self._client.status != "running":
                raise CancelledError
            yield
        except (OSError, CancelledError, ClosedClientError) as error:
            raise ClusterError(
                f"The connection to the Dask scheduler at {self._address} was lost. "
                "See that it is running, and run the same command again."
            ) from error


@dataclass(frozen=True)
class _Task:
    """Is carried out by being unpickled.

    Dask itself then sees only bytes: the scheduler needs no tellapart, and a worker without it fails a task
    instead of dropping its connection.
    """

    name: str
    batch: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return run_batch, (VERSION, self.name, self.batch)


class _Workers(Generic[R]):
    """The first worker to answer gives the `signature`, and all others must have the same."""

    def __init__(self, work: Work[R], name: str, cluster: Cluster) -> None:
        self._work, self._name, self._cluster = work, name, cluster
        if not (first := self._reply(self.submit([]))):
            raise ClusterError(
                "Workers die as they load the network. See their logs; they may need more memory."
            )
        self._first, self.signature = first.worker, first.signature

    def submit(self, photos: Sequence[Packed]) -> Any:
        """A Dask future."""
        return self._cluster.submit(pickle.loads, pickle.dumps(_Task(self._name, pickle.dumps(photos))))

    def reply(self, future: Any) -> BatchResult | None:
        """None if Dask gave up on the task, because one worker after another died while it held it."""
        reply = self._reply(future)
        if reply and reply.signature != self.signature:
            raise ClusterError(
                f"The workers {self._first} and {reply.worker} get different numbers from one photo, so the "
                "result would depend on which of them took it. Use workers with one kind of processor and "
                "the same libraries."
            )
        return reply

    def verified(
        self, job: Job[R], photo: Packed, worker: str, outcome: R | PhotoError, digest: bytes | None
    ) -> R | PhotoError:
        """A photo is skipped only if it fails here too, and a copy counts only if its bytes are the same."""
        if isinstance(outcome, PhotoError):
            if isinstance(own := attempt(self._work, job.photo), PhotoError):
                return own
            place, advice = (
                (photo.holder, SAME_STORAGE) if isinstance(photo, Stored) else (job.path, SAME_INSTALL)
            )
            raise DataError(
                f"The worker {worker} cannot read {place or 'a photo'}, though this machine can "
                f"({str(outcome).rstrip('.')}). {advice}"
            )
        if isinstance(photo, Stored) and digest is not None and digest != photo.digest():
            raise DataError(f"The worker {worker} has another file at {photo.holder}. {SAME_STORAGE}")
        return outcome

    def _reply(self, future: Any) -> BatchResult | None:
        error = self._cluster.failure(future)
        if isinstance(error, KilledWorker):
            return None
        if error:
            raise ClusterError(
                f"A worker cannot run tellapart {VERSION} ({error}). {SAME_INSTALL}"
            ) from error
        if isinstance(answer := self._cluster.result(future), str):
            raise ClusterError(f"{answer} {SAME_INSTALL}")
        reply: BatchResult = pickle.loads(answer)
        return reply


@dataclass
class _Batch(Generic[R]):
    """`line` has all its jobs in order, with None for the outcome of each that is `away`."""

    line: list[tuple[Job[R], R | PhotoError | None]] = field(default_factory=list)
    away: list[tuple[Job[R], Packed]] = field(default_factory=list)
    weight: int = 0
    future: Any = None


class _Dispatcher(Generic[R]):
    def __init__(self, work: Work[R], workers: _Workers[R], cluster: Cluster) -> None:
        self._work, self._workers, self._cluster = work, workers, cluster
        self.signature = workers.signature
        self._pending: deque[_Batch[R]] = deque()
        self._photos, self._seconds = 0.0, 1e-9

    def map(self, jobs: Iterable[Job[R]]) -> Iterator[Done[R]]:
        try:
            for batch in self._batches(jobs):
                if batch.away:
                    batch.future = self._workers.submit([photo for _, photo in batch.away])
                self._pending.append(batch)
                while self._pending and (self._is_full() or not self._pending[0].away):
                    yield from self._finish(self._pending.popleft())
            while self._pending:
                yield from self._finish(self._pending.popleft())
        finally:
            self._pending.clear()  # Dask cancels a task when its future is let go

    def _batches(self, jobs: Iterable[Job[R]]) -> Iterator[_Batch[R]]:
        batch: _Batch[R] = _Batch()
        for job, photo, outcome in in_parallel(self._pack, jobs):
            batch.line.append((job, outcome))
            if photo is not None:
                batch.away.append((job, photo))
                batch.weight += weight(photo)
            is_large = len(batch.line) >= MOST_IN_BATCH or batch.weight >= MOST_BYTES_IN_BATCH
            if is_large or len(batch.away) >= self._batch_size():
                yield batch
                batch = _Batch()
        yield batch

    def _pack(self, job: Job[R]) -> tuple[Job[R], Packed | None, R | PhotoError | None]:
        photo = packed(job.photo) if job.known is None else None
        return job, photo, do(self._work, job)[1] if photo is None else None

    def _batch_size(self) -> float:
        """One photo at first, and then by the workers' recent pace."""
        seconds = max(SECONDS_PER_BATCH, self._cluster.threads() / BATCHES_PER_SECOND)
        return max(1, seconds * self._photos / self._seconds)

    def _is_full(self) -> bool:
        return (
            len(self._pending) >= BATCHES_PER_THREAD * self._cluster.threads()
            or sum(batch.weight for batch in self._pending) > MOST_BYTES_PENDING
        )

    def _finish(self, batch: _Batch[R]) -> Iterator[Done[R]]:
        outcomes = iter(
            self._outcomes(batch.away, batch.future) or self._one_by_one(batch) if batch.away else ()
        )
        return ((job, next(outcomes) if outcome is None else outcome) for job, outcome in batch.line)

    def _outcomes(self, away: list[tuple[Job[R], Packed]], future: Any) -> list[R | PhotoError]:
        """Empty if workers died of them."""
        if not (reply := self._workers.reply(future)):
            return []
        self._photos, self._seconds = 0.9 * self._photos + len(away), 0.9 * self._seconds + reply.seconds
        return [
            self._workers.verified(job, photo, reply.worker, *outcome)
            for (job, photo), outcome in zip(away, reply.outcomes, strict=True)
        ]

    def _one_by_one(self, batch: _Batch[R]) -> Iterator[R | PhotoError]:
        """Dask blames every batch that a dead worker held. With nothing else running, the cause shows."""
        for other in self._pending:
            if other.away:
                self._cluster.failure(other.future)
        for job, photo in batch.away:
            if not (outcomes := self._outcomes([(job, photo)], self._workers.submit([photo]))):
                raise DataError(
                    f"Every worker that opened {job.path or 'one of the photos'} died. "
                    "Take that photo out, or give the workers more memory."
                )
            yield from outcomes
