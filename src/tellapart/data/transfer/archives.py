"""The one reader of zip and tar archives. A name in one never becomes a path on disk, so none can escape.

A zip and a plain tar are read in place. A compressed tar is unpacked into a single scratch file.
"""

import io
import lzma
import posixpath
import re
import stat
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import IO, NamedTuple

from tellapart.data.encodings import choose_encoding, is_utf8
from tellapart.errors import DataError
from tellapart.progress import OnProgress, counted, quiet
from tellapart.records.skipped import Skipped
from tellapart.scratch_files import Scratch, sweep
from tellapart.wording import quoted

GB = 1_000_000_000
MAX_ENTRIES, MAX_DEPTH = 1_000_000, 100
MAX_ENTRY_BYTES, MAX_UNPACKED_BYTES = 2 * GB, 100 * GB

# A Teachable Machine project is a zip that ends in .tm.
ARCHIVE_SUFFIX = re.compile(r"\.(zip|tm|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
# What the standard library's decompressors raise for bytes that are cut short or damaged.
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError)

_PART_SUFFIX = re.compile(r"\.(z\d\d|zip\.\d{3})$", re.IGNORECASE)
_ZIP_STARTS, _COMPRESSED_STARTS = (b"PK\x03\x04", b"PK\x05\x06"), (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
_ENCRYPTED_FLAG, _UTF8_FLAG, _UNICODE_NAME_FIELD = 0x1, 0x800, 0x7075
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_DEFLATE64 = 9  # Explorer chooses it for very large archives.
_LONGEST_LINK, _CHUNK = 4096, 1 << 20


@dataclass(frozen=True, slots=True)
class Member:
    """A file in an archive. `read(size)` works from any thread, takes -1 for all, and may raise OSError."""

    parts: tuple[str, ...]
    read: Callable[[int], bytes]


@dataclass(frozen=True, slots=True)
class Contents:
    """The paths in `skipped` start at the archive's top. `encoding` is that of names which state none."""

    members: list[Member]
    skipped: list[Skipped]
    encoding: str


class _Link(NamedTuple):
    """A symbolic link's target starts at its own folder, and a hard link's at the archive's top."""

    target: str | bytes
    is_symbolic: bool = True


class _Entry(NamedTuple):
    """A name is bytes where the archive does not say how it is encoded."""

    name: str | bytes
    content: Callable[[int], bytes] | _Link


def is_archive(path: Path) -> bool:
    return bool(ARCHIVE_SUFFIX.search(path.name)) or _kind(path) is not None


def archive_kind(head: bytes) -> str | None:
    """Whether a file that starts like this is a "zip" or a "tar"."""
    if head.startswith(_ZIP_STARTS):
        return "zip"
    return "tar" if head.startswith(_COMPRESSED_STARTS) or head[257:262] == b"ustar" else None


def parts_of(name: str) -> tuple[str, ...]:
    """Some Windows programs separate folders with backslashes."""
    return tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))


@contextmanager
def open_archive(
    path: Path, on_progress: OnProgress = quiet, encoding: str | None = None
) -> Iterator[Contents]:
    """The files of an archive, which can be read until the block ends.

    `encoding` is for names that are not Unicode. Without it one is chosen, and told in a Note.
    """
    with ExitStack() as stack:
        match _kind(path):
            case "zip":
                entries = _zip_entries(path)
            case "tar":
                entries = _tar_entries(path, cache(partial(_scratch, stack)), on_progress)
            case "part":
                raise DataError(
                    f"{path} is one part of a multi-part zip, which cannot be read. "
                    "Unpack it with 7-Zip or a similar program and give the folder."
                )
            case _:
                raise DataError(
                    f"{path} is not a zip or tar archive, whatever its name says. Download or copy it again."
                )
        try:
            listed = list(entries)
        except (zipfile.BadZipFile, tarfile.TarError, NotImplementedError, ValueError, *DAMAGE) as error:
            raise DataError(f"{path} is cut short or damaged. Download or copy it again.") from error
        yield _contents(listed, *_decoder(path, listed, encoding, on_progress))


def _kind(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            head = file.read(512)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from error
    is_last_part = (
        not head.startswith(_ZIP_STARTS) and path.suffix == ".zip" and path.with_suffix(".z01").exists()
    )
    return "part" if is_last_part or _PART_SUFFIX.search(path.name) else archive_kind(head)


def _decoder(
    archive: Path, entries: list[_Entry], given: str | None, on_progress: OnProgress
) -> tuple[Callable[[str | bytes], str], str]:
    """All names are weighed together, since a short one often makes sense in several encodings."""
    names = [entry.name for entry in entries if isinstance(entry.name, bytes) and not entry.name.isascii()]
    parts = list(dict.fromkeys(part for name in names for part in name.split(b"/") if not part.isascii()))
    # macOS and Linux write UTF-8 without saying so, and may have a few older files among the rest.
    legacy = [part for part in parts if not is_utf8(part)]
    if 3 * len(legacy) >= len(parts):
        legacy = parts
    encoding = choose_encoding(legacy, f"the names in {archive.name}", given, on_progress, are_names=True)
    decoded = {part: part.decode(encoding) for part in legacy}

    def decode(name: str | bytes) -> str:
        if isinstance(name, str):
            return name
        return "/".join(decoded.get(part) or part.decode(errors="replace") for part in name.split(b"/"))

    return decode, encoding


def _contents(entries: list[_Entry], decode: Callable[[str | bytes], str], encoding: str) -> Contents:
    latest: dict[tuple[str, ...], Callable[[int], bytes] | _Link] = {}
    members, skipped = [], []
    for entry in entries:
        # Only now can a backslash be told from the second half of a Japanese or Chinese character.
        if (name := decode(entry.name)).endswith(("/", "\\")):
            continue
        parts = parts_of(name)
        if ".." in parts or not parts:
            skipped.append(Skipped("/".join(parts), "its name leads outside the archive"))
            continue
        if parts in latest:
            skipped.append(Skipped("/".join(parts), "replaced by a later entry of the same name"))
        latest[parts] = entry.content
    for parts, content in latest.items():
        if isinstance(content, _Link):
            target = posixpath.join(*parts[:-1] if content.is_symbolic else (), decode(content.target))
            content = latest.get(parts_of(posixpath.normpath(target)), content)
        if isinstance(content, _Link):
            skipped.append(Skipped("/".join(parts), "a link that does not lead to a file in the archive"))
        else:
            members.append(Member(parts, content))
    return Contents(members, skipped, encoding)


@dataclass(slots=True)
class _Limits:
    """Counts entries by their declared sizes, so that too much is refused before it is unpacked."""

    archive: Path
    entries: int = 0
    unpacked: int = 0

    def check(self, name: str, size: int) -> None:
        self.entries += 1
        self.unpacked += size
        if self.entries > MAX_ENTRIES:
            excess = f"has more than {MAX_ENTRIES:,} entries, the limit for an archive"
        elif len(name) > 2 * MAX_DEPTH and (depth := len(parts_of(name)) - 1) > MAX_DEPTH:
            raise DataError(
                f"{self.archive} holds {quoted(name)}, {depth:,} folders deep; the limit is {MAX_DEPTH}. "
                "Pack the photos without those folders."
            )
        elif size > MAX_ENTRY_BYTES:
            limit = f"the limit for one file is {MAX_ENTRY_BYTES / GB:g} GB"
            excess = f"holds {quoted(name)} of {size / GB:.1f} GB; {limit}"
        elif self.unpacked > MAX_UNPACKED_BYTES:
            excess = f"unpacks to more than {MAX_UNPACKED_BYTES / GB:g} GB, the limit for an archive"
        else:
            return
        raise DataError(f"{self.archive} {excess}. If you trust it, unpack it and give the folder.")


def _zip_entries(archive: Path) -> Iterator[_Entry]:
    with zipfile.ZipFile(archive) as opened:
        entries = opened.infolist()
    limits, holder = _Limits(archive), archive.absolute()
    for entry in entries:
        limits.check(entry.filename, entry.file_size)
        if entry.flag_bits & _ENCRYPTED_FLAG:
            raise DataError(f"{archive} is protected by a password. Unpack it and give the folder.")
        if entry.compress_type not in _METHODS:
            method = "Deflate64" if entry.compress_type == _DEFLATE64 else f"method {entry.compress_type}"
            raise DataError(
                f"{archive} is compressed with {method}, which cannot be read. Unpack it and give the folder."
            )
        read = partial(_read_zipped, holder, entry)
        is_link = stat.S_ISLNK(entry.external_attr >> 16)
        yield _Entry(_zipped_name(entry), _Link(read(_LONGEST_LINK)) if is_link else read)


def _zipped_name(entry: zipfile.ZipInfo) -> str | bytes:
    """Some archivers add a UTF-8 copy of a legacy name, after a version byte and a checksum."""
    if entry.flag_bits & _UTF8_FLAG:
        return entry.filename
    extra = entry.extra
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_NAME_FIELD and length > 5:
            return extra[9 : 4 + length].decode(errors="replace")
        extra = extra[4 + length :]
    return entry.filename if entry.orig_filename.isascii() else entry.orig_filename.encode("cp437")


def _read_zipped(archive: Path, entry: zipfile.ZipInfo, size: int) -> bytes:
    """Each read has a handle of its own, so that threads inflate side by side without a lock."""
    with archive.open("rb") as file:
        try:
            file.seek(entry.header_offset)
            name_length, extra_length = struct.unpack("<26xHH", file.read(30))
            file.seek(name_length + extra_length, 1)
            with zipfile.ZipExtFile(file, "r", entry) as content:
                # Never -1, which would inflate all that is there, whatever size was declared.
                return content.read(entry.file_size + 1 if size < 0 else size)
        except (zipfile.BadZipFile, struct.error, *DAMAGE) as error:
            raise OSError("it is damaged inside the archive") from error


def _tar_entries(archive: Path, scratch: Callable[[], Path], on_progress: OnProgress) -> Iterator[_Entry]:
    """`scratch` gives the scratch file, which a plain archive does without."""
    limits, holder = _Limits(archive), archive.absolute()
    with archive.open("rb") as file, tarfile.open(fileobj=file, encoding="utf-8") as tar:
        for entry in counted(tar, f"Opening {archive.name}", None, on_progress):
            limits.check(entry.name, entry.size)
            name, target = (text.encode(errors="surrogateescape") for text in (entry.name, entry.linkname))
            if entry.issym() or entry.islnk():
                yield _Entry(name, _Link(target, entry.issym()))
            elif entry.isfile() and tar.fileobj is file and not entry.issparse():
                yield _Entry(name, partial(_read_range, holder, entry.offset_data, entry.size))
            elif content := tar.extractfile(entry):
                start = _append(content, scratch)
                yield _Entry(name, partial(_read_range, scratch(), start, entry.size))
        # tarfile takes a cut or garbled header for the end. A real end is zeros, and then the checksum.
        assert isinstance(tar.fileobj, io.IOBase)
        if tar.fileobj.tell() - tar.offset != tarfile.BLOCKSIZE or tar.fileobj.read(_CHUNK).strip(b"\0"):
            raise EOFError


def _read_range(holder: Path, start: int, length: int, size: int) -> bytes:
    with holder.open("rb") as file:
        file.seek(start)
        return file.read(length if size < 0 else min(size, length))


def _scratch(stack: ExitStack) -> Path:
    folder = Path(tempfile.gettempdir())
    sweep(folder)
    return stack.enter_context(Scratch(folder, mode=0o600)).path


def _append(content: IO[bytes], scratch: Callable[[], Path]) -> int:
    """Returns where `content` starts in the scratch file."""
    with _explaining_failure():
        start = scratch().stat().st_size
    while chunk := content.read(_CHUNK):
        with _explaining_failure(), scratch().open("ab") as file:
            file.write(chunk)
    return start


@contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"The archive cannot be unpacked in {tempfile.tempdir or 'the temporary folder'}: "
            f"{error.strerror}. Make room there, or unpack it yourself and give the folder."
        ) from error
