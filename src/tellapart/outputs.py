"""Writes results: whole or not at all, and never over a file that tellapart did not write."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from tellapart.errors import OutputError

HEAD_BYTES = 65536


@dataclass(frozen=True)
class Output:
    """A file to write. `mark` is a pattern found near the start of our own files of this kind."""

    path: Path
    mark: bytes

    @classmethod
    def checked(cls, path: str | os.PathLike[str], mark: bytes) -> Self:
        """Fails now, before any work, if writing would fail or destroy something."""
        output = cls(Path(os.path.expanduser(path)), mark)
        output._refuse_stranger()
        with output._scratch() as scratch:
            scratch.touch(exist_ok=False)
        return output

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The file takes its name only when the block ends without an error."""
        with self._scratch() as scratch:
            with scratch.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            self._refuse_stranger()
            with suppress(OSError):
                shutil.copymode(self.path, scratch)
            scratch.replace(self.path)

    def write(self, pieces: Iterable[bytes]) -> None:
        with self.open() as file:
            file.writelines(pieces)

    def write_keeping(self, contents: bytes, previous: "Output") -> bool:
        """Also keep the file that is replaced, if there is one, as `previous`. Says whether there was.

        Repeating a run changes nothing, so it does not push out the last file that differs.
        """
        with self.open() as file:
            file.write(contents)
            file.flush()
            if replaces := self.path.exists() and (old := self.path.read_bytes()) != contents:
                # A copy, not a rename, so that there is no moment without a file under the name.
                previous.write([old])
                shutil.copymode(self.path, previous.path)
        return replaces

    def _refuse_stranger(self) -> None:
        with self._explaining_failure():
            if not self.path.exists():
                return
            if self.path.is_file():
                with self.path.open("rb") as file:
                    head = file.read(HEAD_BYTES)
                if re.search(self.mark, head) or not head:
                    return
        raise OutputError(
            f"{self.path} exists and was not written by tellapart, so it is not replaced. "
            "Move it, or choose another name."
        )

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        scratch = self.path.parent / f".tellapart-{os.urandom(6).hex()}.tmp"
        try:
            with self._explaining_failure():
                yield scratch
        finally:
            with suppress(OSError):
                scratch.unlink()

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            cause = (
                error.strerror
                if os.path.isdir(self.path.parent)
                else f"there is no folder {self.path.parent}"
            )
            raise OutputError(f"Cannot write {self.path}: {cause}. Choose another place.") from error


def make_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(
            f"Cannot make the folder {folder}: {error.strerror}. Choose another place."
        ) from error
    return folder
