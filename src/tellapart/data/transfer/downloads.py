"""Large files: saved whole and checked, resumed after a break, and kept in the cache for the next run."""

import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from enum import Enum, auto
from pathlib import Path

import httpx
import msgspec

from tellapart.checksums import parse_checksum, sha256_of
from tellapart.data.transfer.archives import GB, archive_kind
from tellapart.data.transfer.client import Client, Fetch, declared_size, too_large
from tellapart.data.transfer.politeness import AGAINST_A_PAGES_PHOTOS, Policy, refuse_tagged
from tellapart.data.transfer.urls import FetchError, UnavailableError, file_name, web_url, without_secrets
from tellapart.errors import DataError, DownloadError, OutputError
from tellapart.outputs import Output
from tellapart.places import cache_folder, safe_name
from tellapart.progress import Note, OnProgress, Progress, quiet
from tellapart.scratch_files import Scratch, hidden_beside, sweep
from tellapart.wording import printable, shortened

MAX_ARCHIVE_BYTES = 20 * GB
DOWNLOAD_SECONDS = 12 * 3600
UNFINISHED_FILES = ".tellapart-*"
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")

_Validators = dict[str, dict[str, str]]
"""By an archive's SHA-256, the headers with which the server can tell whether it has changed."""


def download_folder() -> Path:
    return cache_folder() / "downloads"


def kept_files() -> list[Path]:
    """For `cache` to measure and clear."""
    return list(download_folder().glob(f"url-{'[0-9a-f]' * 20}[.-]*"))


def download(
    url: str, to: Path, *, max_bytes: int, sha256: str | None = None, on_progress: OnProgress = quiet
) -> None:
    """Save `url` as `to`, which appears whole and checked or not at all. Progress counts bytes."""
    with closing(Client(Policy(), on_progress)) as client:
        _Download(client, web_url(url), to, max_bytes, sha256, on_progress).run({})


def kept_archive(
    client: Client, url: httpx.URL, checksum: str | None, on_progress: OnProgress, *, resuming: bool = False
) -> Path:
    """A kept copy serves if it has the checksum, or the server says that it is current.

    Where the server cannot say, it serves only a run that is `resuming` its work on it.
    """
    sha256 = None if checksum is None else parse_checksum(checksum)
    key = hashlib.sha256(str(url.copy_with(userinfo=b"")).encode()).hexdigest()[:20]
    archive = download_folder() / f"url-{key}-{safe_name(file_name(url))}"
    note = archive.with_name(f"url-{key}.json")
    conditions = {}
    with suppress(OSError, ValueError, KeyError, msgspec.DecodeError):
        if (found := sha256_of(archive)) == sha256:
            return archive
        if not sha256:
            noted = msgspec.json.decode(note.read_bytes(), type=_Validators)[found]
            conditions = {_CONDITIONS[name]: text for name, text in _validators(noted).items()}
            if resuming and not conditions:
                return archive
    validators = _Download(client, url, archive, MAX_ARCHIVE_BYTES, sha256, on_progress).run(conditions)
    if validators is None:
        return archive
    with archive.open("rb") as file:
        kind = archive_kind(file.read(512))
    if not kind:
        archive.unlink()
        raise DataError(
            f"{without_secrets(str(url))} is not a zip or tar archive. Give the address of the file itself, "
            "not of a page about it. For a gallery, use `tellapart collect`."
        )
    with suppress(OSError, OutputError):  # Without the note, the archive is only downloaded again.
        Output(note, b"").write([msgspec.json.encode({sha256 or sha256_of(archive): validators})])
    return archive


def _validators(headers: Mapping[str, str]) -> dict[str, str]:
    """Only such as can be sent, whatever has happened to a note of them."""
    return {name: headers[name] for name in _CONDITIONS if _HEADER_VALUE.fullmatch(headers.get(name, ""))}


class _Received(Enum):
    ALL = auto()
    PART = auto()
    NOT_MODIFIED = auto()


class _Download:
    """The bytes gather in a hidden file that outlasts a break, and even the run.

    They are built on only if a change of the file on the server would show: by the checksum, or by the ETag
    or date, which is noted beside them and sent as If-Range.
    """

    def __init__(
        self,
        client: Client,
        url: httpx.URL,
        to: Path,
        max_bytes: int,
        sha256: str | None,
        on_progress: OnProgress,
    ) -> None:
        self._client, self._url, self._to, self._on_progress = client, url, to, on_progress
        self._max_bytes, self._sha256 = max_bytes, sha256 and sha256.lower()
        self._name = printable(shortened(file_name(url) or url.host))
        self._lasting, self._version_note = hidden_beside(to, ".part"), hidden_beside(to, ".version")
        self._partial = Scratch(to.parent, resume=self._lasting)
        self._validators: dict[str, str] = {}
        self._version, self._furthest, self._has_resumed = "", 0, False

    def run(self, conditions: Mapping[str, str]) -> dict[str, str] | None:
        """The file's validators, or None if the server says that by `conditions` nothing has changed."""
        try:
            self._to.parent.mkdir(parents=True, exist_ok=True)
            if self._to.is_dir():
                self._to.rmdir()  # fails, before the download, if it holds anything
            sweep(self._to.parent)
            with self._partial:
                return self._save(conditions)
        except OSError as error:
            raise DownloadError(
                f"The download cannot be saved as {self._to}: {error.strerror}. "
                "Check that the folder is writable and has room."
            ) from error

    def _save(self, conditions: Mapping[str, str]) -> dict[str, str] | None:
        is_lasting = self._partial.path == self._lasting  # Otherwise another run has that file.
        with suppress(OSError, ValueError):
            if is_lasting and _HEADER_VALUE.fullmatch(version := self._version_note.read_text("ascii")):
                self._version = version
        try:
            if not self._fetch_checked(conditions):
                return None
        except (FetchError, KeyboardInterrupt, SystemExit) as error:
            self._partial.is_kept = is_lasting and self._start() > 0
            if self._partial.is_kept and isinstance(error, FetchError):
                self._on_progress(Note(f"The same command resumes the download of {self._name}."))
            raise
        finally:
            if is_lasting and not self._partial.is_kept:
                with suppress(OSError):
                    self._version_note.unlink()
        try:
            self._partial.publish(self._to)
        except FileNotFoundError:
            # Windows lets go of a file to rename it. Another run may then resume it, and finish first.
            if not self._to.is_file():
                raise
        return self._validators

    def _fetch_checked(self, conditions: Mapping[str, str]) -> bool:
        def headers() -> dict[str, str]:
            # Without "identity", a server may label a .tar.gz as compressed in transit, and change its bytes.
            asked = {"Accept-Encoding": "identity", **conditions}
            if start := self._start():
                asked |= {"Range": f"bytes={start}-"} | ({"If-Range": self._version} if self._version else {})
            return asked

        fetch = Fetch(self._url, self._url, self._receive, headers, DOWNLOAD_SECONDS)
        for _ in range(2):
            self._has_resumed, self._furthest = False, self._start()
            while (received := self._client.run(fetch)) is _Received.PART:
                pass
            if received is _Received.NOT_MODIFIED and conditions:
                return False
            if received is _Received.NOT_MODIFIED:
                raise FetchError(self._url, "the server answered 304 Not Modified", 304)
            self._partial.file.seek(0)
            found = self._sha256 and hashlib.file_digest(self._partial.file, "sha256").hexdigest()
            if found == self._sha256:
                return True
            self._partial.file.truncate(0)
            if not self._has_resumed:  # Otherwise the earlier part may have been the cause.
                break
        raise DownloadError(
            f"{without_secrets(str(self._url))} is not the expected file: its SHA-256 is {found}, "
            f"not {self._sha256}. Nothing was kept. Check the checksum, or try again later."
        )

    def _start(self) -> int:
        """The last byte is asked for again, so that the range is never empty."""
        return max(0, self._partial.file.seek(0, os.SEEK_END) - 1) if self._version or self._sha256 else 0

    def _receive(self, response: httpx.Response) -> _Received:
        if response.status_code == httpx.codes.NOT_MODIFIED:
            return _Received.NOT_MODIFIED
        if self._client.policy.obeys_robots:
            refuse_tagged(self._url, response.headers.get_list("X-Robots-Tag"), AGAINST_A_PAGES_PHOTOS)
        file, total = self._partial.file, self._begin(response)
        try:
            for chunk in response.iter_raw():
                if max(total or 0, file.tell() + len(chunk)) > self._max_bytes:
                    file.truncate(0)
                    raise too_large(self._url, self._max_bytes)
                file.write(chunk)
                self._on_progress(Progress(f"Downloading {self._name}", file.tell(), total))
            if file.tell() >= (total or 0):
                return _Received.ALL
            raise httpx.ReadError("the server sent only a part")
        except httpx.TransportError:
            # Only a break that brought nothing new uses up one of the client's attempts.
            if self._start() <= self._furthest:
                raise
            self._furthest = self._start()
            return _Received.PART

    def _begin(self, response: httpx.Response) -> int | None:
        """Cuts the file back to where the response starts. Returns the size of the whole, if it is known."""
        file, self._validators = self._partial.file, _validators(response.headers)
        strong = (text for text in self._validators.values() if not text.startswith("W/"))
        version = next(strong, "")
        if response.status_code in (httpx.codes.OK, httpx.codes.NON_AUTHORITATIVE_INFORMATION):
            file.truncate(file.seek(0))
            self._version = version
            if self._partial.path == self._lasting:
                self._version_note.write_text(version, "ascii")
            return declared_size(response)
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
        # Some servers ignore If-Range.
        is_same = not (version and self._version) or self._version in self._validators.values()
        if not (span and int(span[1]) <= self._start() and is_same):
            file.truncate(0)
            raise UnavailableError(self._url, "the server cannot resume it", response.status_code)
        file.truncate(file.seek(int(span[1])))
        self._has_resumed = True
        return int(span[2])
