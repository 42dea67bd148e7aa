"""The one downloader."""

import hashlib
import tempfile
from pathlib import Path

import httpx

from tellapart.errors import DownloadError
from tellapart.progress import OnProgress, Progress, quiet

PATIENCE_SECONDS = 30
MAX_REDIRECTS = 5
# Without "identity", a server may label a .tar.gz as compressed in transit and change its checksum.
HEADERS = {"User-Agent": "tellapart", "Accept-Encoding": "identity"}


def download(
    url: str, to: Path, *, max_bytes: int, sha256: str | None = None, on_progress: OnProgress = quiet
) -> None:
    """Save `url` as `to`, which appears whole and checked or not at all. Progress counts bytes."""
    try:
        to.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=to.parent, prefix=".partial-") as scratch:
            partial = Path(scratch, to.name)
            _receive(url, partial, max_bytes, on_progress)
            if sha256 and (found := sha256_of(partial)) != sha256.lower():
                raise DownloadError(
                    f"{url} is not the expected file: its SHA-256 is {found}, not {sha256}. "
                    "Nothing was kept. Try again later or on another network."
                )
            partial.replace(to)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise DownloadError(
            f"{url} could not be downloaded ({str(error) or type(error).__name__}). "
            "Check the connection and try again."
        ) from error
    except OSError as error:
        raise DownloadError(
            f"The download cannot be saved in {to.parent}: {error.strerror}. "
            "Check that the folder is writable and has room."
        ) from error


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _receive(url: str, partial: Path, max_bytes: int, on_progress: OnProgress) -> None:
    client = httpx.Client(
        headers=HEADERS, timeout=PATIENCE_SECONDS, follow_redirects=True, max_redirects=MAX_REDIRECTS
    )
    with client, client.stream("GET", url) as reply, partial.open("wb") as file:
        if reply.status_code != httpx.codes.OK:
            raise DownloadError(
                f"{url} could not be downloaded: the server answered {reply.status_code} "
                f"{reply.reason_phrase}. Try again later."
            )
        declared = reply.headers.get("Content-Length", "")
        total = int(declared) if declared.isdecimal() else None
        for chunk in reply.iter_raw():
            if max(total or 0, file.tell() + len(chunk)) > max_bytes:
                raise DownloadError(
                    f"{url} is larger than the {max_bytes:,} bytes allowed. Nothing was kept."
                )
            file.write(chunk)
            on_progress(Progress(f"Downloading {partial.name}", file.tell(), total))
