"""Downloads files of the Hugging Face hub into its own cache, and checks them.

The hub's client makes the requests, so its proxies, mirrors and tokens hold. Its own download is not used,
since that cannot fetch part of a file, and starts again from nothing after a break.
"""

import json
import math
import os
import re
import time
import tomllib
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from tellapart.checksums import sha256_of
from tellapart.errors import DownloadError
from tellapart.progress import Note, OnProgress, Progress, quiet
from tellapart.scratch_files import rename

WEIGHTS_FILE, CONFIG_FILE = "model.safetensors", "config.json"
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
ATTEMPTS, FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 5, 0.5, 310
SHA256 = re.compile("[0-9a-f]{64}")
# safetensors' own limit.
LONGEST_HEADER = 100_000_000


class OutOfTimeError(Exception):
    """A download would pass its deadline. The next one resumes it."""


@dataclass(frozen=True)
class Pin:
    revision: str
    sha256: str | None = None
    size: int | None = None


PINS: dict[str, dict[str, Any]] = tomllib.loads(Path(__file__).with_name("pins.toml").read_text("utf-8"))


@dataclass(frozen=True)
class HubFile:
    """With `part`, only the tensors whose names have one of these starts, as a file of their own."""

    repository: str
    name: str = WEIGHTS_FILE
    part: tuple[str, ...] = ()

    def fetch(self, on_progress: OnProgress = quiet, deadline: float = math.inf) -> Path:
        """The hub is asked only for what is not here. For a part, the whole file serves too."""
        from filelock import FileLock, Timeout

        try:
            if sound := self._sound_copy():
                return sound
            (own := self._folder / ".tellapart").mkdir(parents=True, exist_ok=True)
            patience = max(0, deadline - time.monotonic()) if math.isfinite(deadline) else -1
            with FileLock(own / f"{self._saved_as}.lock", timeout=patience):
                return self._sound_copy() or self._download(_Connection(self, on_progress, deadline))
        except Timeout:
            raise OutOfTimeError from None
        except OSError as error:
            raise DownloadError(
                f"Cannot keep the weights in the Hugging Face cache ({error}). Delete {self._folder}, "
                "or set HF_HOME to a folder that you can write to and that has room."
            ) from error

    def missing_bytes(self) -> int | None:
        """Without the network. None if the file is not here and only the hub knows its size."""
        if any(file for each in (self, self._whole) for file in each._copies()):
            return 0
        if not (pin := self._pin) or not pin.size:
            return None
        with suppress(OSError):
            return max(1, pin.size - self._beside(pin.revision, "part").stat().st_size)
        return pin.size

    @property
    def _whole(self) -> "HubFile":
        return replace(self, part=())

    @property
    def _saved_as(self) -> str:
        return f"{self.part[0]}safetensors" if self.part else self.name

    @property
    def _pin(self) -> Pin | None:
        pins = PINS.get(self.repository)
        return Pin(pins["revision"], **pins.get(self._saved_as, {})) if pins else None

    @property
    def _folder(self) -> Path:
        return Path(_hub().constants.HF_HUB_CACHE, "--".join(["models", *self.repository.split("/")]))

    def _in_snapshot(self, revision: str) -> Path:
        return self._folder / "snapshots" / revision / self._saved_as

    def _beside(self, revision: str, ending: str) -> Path:
        return self._folder / ".tellapart" / f"{revision}.{self._saved_as.replace('/', '--')}.{ending}"

    def _copies(self) -> dict[Path, str]:
        """With their revisions. The one that was the newest when it came may hold the pinned file too."""
        revisions = [self._pin.revision] if self._pin else []
        with suppress(OSError):
            revisions += re.findall("[0-9a-f]{40}", (self._folder / "refs" / "main").read_text("latin-1"))
        return {file: each for each in revisions if os.path.isfile(file := self._in_snapshot(each))}

    def _sound_copy(self) -> Path | None:
        copies = ((each, *copy) for each in (self, self._whole) for copy in each._copies().items())
        return next((file for each, file, revision in copies if each._is_sound(file, revision)), None)

    def _is_sound(self, file: Path, revision: str) -> bool:
        """Damaged weights would load without a word. A note spares hashing a file that has not changed."""
        state, noted = _state(file), ""
        with suppress(OSError):
            noted = self._beside(revision, "checked").read_text("latin-1")
        # Where there are links, the hub's client names a large file by its SHA-256.
        claims = (self._pin and self._pin.sha256, noted[:64], file.resolve().name)
        expected = next((each for each in claims if each and SHA256.fullmatch(each)), None)
        if noted == f"{expected} {state}":
            return True
        if expected not in (None, found := _sha256(file, state)):
            return False
        self._note(file, revision, found)
        return True

    def _note(self, file: Path, revision: str, sha256: str) -> None:
        with suppress(OSError):  # a shared cache may be read-only
            (note := self._beside(revision, "checked")).parent.mkdir(exist_ok=True)
            note.write_text(f"{sha256} {_state(file)}")

    def _download(self, connection: "_Connection") -> Path:
        pin, on_progress = self._pin, connection.on_progress
        if not pin or not (pin.size or self.part):
            pin = connection.describe(pin.revision if pin else "main")
        file, partial = self._in_snapshot(pin.revision), self._beside(pin.revision, "part")
        header, start, stop = self._span(connection, pin.revision) if self.part else (b"", 0, pin.size or 0)
        total = len(header) + stop - start
        if self._copies():
            on_progress(
                Note(f"{next(iter(self._copies()))} is damaged. Downloading it from huggingface.co again.")
            )
        elif self.name != CONFIG_FILE:
            what = f"{max(1, round(total / 1e6))} MB of {self.repository}"
            on_progress(Note(f"Downloading {what} from huggingface.co. This happens once."))

        # What an earlier run left may be the cause of a wrong checksum, and then there is a second try.
        for _ in range(1 + partial.exists()):
            with partial.open("ab") as saved:
                saved.write(header[saved.tell() :])
                for chunk in connection.read(pin.revision, start + saved.tell() - len(header), stop):
                    saved.write(chunk)
                    on_progress(Progress("Downloading the backbone", saved.tell(), total))
            if (found := sha256_of(partial)) == (pin.sha256 or found):
                break
            partial.unlink()
        else:
            raise DownloadError(
                f"{self.name} of {self.repository} is not the expected file: its SHA-256 is {found}, not "
                f"{pin.sha256}. Nothing was kept. Try again later, or without a proxy or mirror."
            )
        file.parent.mkdir(parents=True, exist_ok=True)
        rename(partial, file.resolve())
        self._note(file, pin.revision, found)
        if not self._pin:
            (self._folder / "refs").mkdir(exist_ok=True)
            (self._folder / "refs" / "main").write_text(pin.revision)
        return file

    def _span(self, connection: "_Connection", revision: str) -> tuple[bytes, int, int]:
        """A header for the part's tensors, and where they lie in the whole file. They must be neighbours."""
        length = min(int.from_bytes(b"".join(connection.read(revision, 0, 8)), "little"), LONGEST_HEADER)
        try:
            listed = json.loads(b"".join(connection.read(revision, 8, 8 + length)))
            tensors = {name: entry for name, entry in listed.items() if name.startswith(self.part)}
            first, *_, last = sorted(offset for entry in tensors.values() for offset in entry["data_offsets"])
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise connection.explained(error) from error
        for entry in tensors.values():
            entry["data_offsets"] = [offset - first for offset in entry["data_offsets"]]
        header = json.dumps(tensors, sort_keys=True).encode()
        header += b" " * (-len(header) % 8)
        return len(header).to_bytes(8, "little") + header, 8 + length + first, 8 + length + last


@dataclass
class _Connection:
    """The hub raises its HTTP client's errors as they are, and that client differs between its versions."""

    file: HubFile
    on_progress: OnProgress
    deadline: float
    failures: int = field(default=0, init=False)
    has_received: bool = field(default=False, init=False)

    def describe(self, revision: str) -> Pin:
        while True:
            try:
                found = _hub().get_hf_file_metadata(self._url(revision), timeout=self._timeout())
            except Exception as error:
                self._wait_after(error)
                continue
            if not re.fullmatch("[0-9a-f]{40}", found.commit_hash or "") or found.size is None:
                raise self.explained(ValueError())
            is_hash = SHA256.fullmatch(found.etag or "") and not self.file.part
            return Pin(found.commit_hash, found.etag if is_hash else None, found.size)

    def read(self, revision: str, start: int, stop: int) -> Iterator[bytes]:
        while start < stop:
            try:
                for chunk in self._request(revision, start, stop):
                    if chunk:
                        start, self.failures, self.has_received = start + len(chunk), 0, True
                    yield chunk
            except Exception as error:
                self._wait_after(error)

    def explained(self, error: Exception) -> DownloadError:
        name, repository, status = self.file.name, self.file.repository, _status(error)
        by_hand = (
            f"copy {WEIGHTS_FILE} and {CONFIG_FILE} from https://huggingface.co/{repository} into a folder "
            "and pass --backbone FOLDER."
        )
        from huggingface_hub.errors import OfflineModeIsEnabled  # slow, since it loads the HTTP client

        if isinstance(error, OfflineModeIsEnabled):
            return DownloadError(
                f"Cannot download {repository}, since offline mode is on. "
                f"Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE, or {by_hand}"
            )
        if status in (401, 403, 404):
            return DownloadError(
                f"huggingface.co does not give out {name} of {repository} (HTTP {status}). Check the name. "
                "A gated model needs `hf auth login`, and one without safetensors weights cannot be used."
            )
        if status in PASSING_STATUSES:
            return DownloadError(
                f"huggingface.co is too busy to give out {repository} (HTTP {status}). Try again in a few "
                "minutes. It allows more requests after `hf auth login`."
            )
        occasion = "Replacing its damaged weights" if self.file.missing_bytes() == 0 else "The first run"
        return DownloadError(
            f"Cannot download {repository} from huggingface.co ({type(error).__name__}). {occasion} "
            f"needs the internet. Connect and try again, or {by_hand}"
        )

    def _request(self, revision: str, start: int, stop: int) -> Iterator[bytes]:
        """A server that ignores the range sends the whole file, whose start then gives empty chunks."""
        client: Any = import_module("huggingface_hub.utils")
        headers = client.build_hf_headers() | {
            "Range": f"bytes={start}-{stop - 1}",
            "Accept-Encoding": "identity",
        }
        url, timeout = self._url(revision), self._timeout()
        with client.get_session().stream(
            "GET", url, headers=headers, timeout=timeout, follow_redirects=True
        ) as reply:
            client.hf_raise_for_status(reply)
            position = start if reply.status_code == 206 else 0
            for chunk in reply.iter_bytes():
                yield chunk[max(0, start - position) : stop - position]
                if (position := position + len(chunk)) >= stop:
                    return
                self._timeout()
        raise ConnectionError("the server sent only a part")

    def _url(self, revision: str) -> str:
        return str(_hub().hf_hub_url(self.file.repository, self.file.name, revision=revision))

    def _timeout(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTimeError
        return float(min(left, _hub().constants.HF_HUB_DOWNLOAD_TIMEOUT))

    def _wait_after(self, error: Exception) -> None:
        """Without a network, this gives up at once."""
        from tellapart.data.transfer.politeness import retry_after

        self._timeout()
        status, seconds = _status(error), FIRST_WAIT_SECONDS * 2**self.failures
        if status:
            headers = error.response.headers  # type: ignore[attr-defined]
            reset = re.search(r"\br=0;\s*t=(\d+)", headers.get("RateLimit", ""))
            seconds = int(reset[1]) + 1 if reset else retry_after(headers) or seconds
        self.failures += 1
        may_pass = status in PASSING_STATUSES if status else self.has_received
        if not may_pass or self.failures >= ATTEMPTS or seconds > LONGEST_WAIT_SECONDS:
            raise self.explained(error) from error
        if time.monotonic() + seconds > self.deadline:
            raise OutOfTimeError from error
        if seconds >= 5:
            self.on_progress(Note(f"huggingface.co is busy. Trying again in {seconds:.0f} s."))
        time.sleep(seconds)


def _state(file: Path) -> str:
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


@cache
def _hub() -> Any:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    # The hub imports tqdm, which in a notebook asks for widgets that we never show.
    warnings.filterwarnings("ignore", "IProgress not found")
    import huggingface_hub.constants

    return huggingface_hub


@cache
def _sha256(file: Path, state: str) -> str:
    """For a cache in which no note can be kept."""
    return sha256_of(file)
