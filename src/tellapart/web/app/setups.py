"""What the user asks a training to learn from, and what `train` is given for that."""

import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tellapart.errors import DataError, OutputError
from tellapart.web.app import scribbles
from tellapart.web.app.folder import ProjectFolder
from tellapart.web.app.places import Place, inside
from tellapart.wording import quoted

Source = Literal["classes", "scribbles", "table"]
TableTask = Literal["label", "several", "number"]
MASKS = "masks"


@dataclass(frozen=True, slots=True)
class Table:
    """A label table in the project's folder. Without a `place` or a `column`, `train` finds them."""

    place: Place = ()
    column: str | None = None

    def data(self, folder: ProjectFolder) -> Path:
        return inside(folder.root, self.place) if self.place else folder.root


@dataclass(frozen=True, slots=True)
class Setup:
    """From classes, a model can `compose`, or `catch` a `share` of one. From a `table`, it has a `task`."""

    source: Source = "classes"
    seconds: float | None = None
    compose: bool = False
    catch: str | None = None
    share: float = 0.95
    table: Table | None = None
    task: TableTask = "label"

    def require_enough(self, folder: ProjectFolder) -> None:
        if self.table:
            if self.table.place and self.table.place not in folder.tables:
                raise DataError(f"The table {quoted(self.table.place[-1])} is gone. Reload the page.")
        elif self.source == "scribbles":
            if len({each.label for own in scribbles.scribbled(folder).values() for each in own}) < 2:
                raise DataError("Scribble on two classes or more first.")
        elif sum(bool(folder.shelves.get(name)) for name in folder.survey.homes) < 2:
            raise DataError("Training needs photos in two classes or more. Add some on the Photos page.")
        elif self.catch and not (self.catch in folder.survey.homes and folder.shelves.get(self.catch)):
            raise DataError(f"There are no photos of {quoted(self.catch)} to find. Add some first.")


@contextmanager
def prepared(setup: Setup, folder: ProjectFolder) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The data, and the options."""
    if setup.table:
        task: dict[str, Any] = {} if setup.task == "label" else {setup.task: True}
        options = {"time": setup.seconds, "label_column": setup.table.column, **task}
        yield setup.table.data(folder), options
    elif setup.source == "classes":
        catch = {setup.catch: setup.share} if setup.catch else None
        yield folder.root, {"time": setup.seconds, "compose": setup.compose, "catch": catch}
    else:
        with tempfile.TemporaryDirectory(prefix="tellapart-") as scratch:
            try:
                photos, masks, legend = scribbles.export(folder, Path(scratch))
            except OSError as error:
                raise OutputError(f"The scribbles could not be made into masks: {error.strerror}.") from error
            try:
                yield photos, {"masks": masks, "legend": legend}
            except DataError as error:
                raise DataError(str(error).replace(f"{scratch}{os.sep}", "")) from error


def fingerprint(folder: ProjectFolder, source: Source, table: Table | None) -> int:
    """Changes when there is something new to learn from that source."""
    if table:
        with suppress(OSError):
            places = [table.place] if table.place else folder.tables
            facts = [folder.root.joinpath(*place).stat() for place in places]
            return folder.fingerprint(folder.shelves) + sum(f.st_size + f.st_mtime_ns // 10**6 for f in facts)
        return 0
    if source == "classes":
        return folder.fingerprint(folder.survey.homes)
    strokes = (each for own in scribbles.scribbled(folder).values() for each in own)
    return sum(zlib.crc32(ascii((each.label, each.name)).encode()) for each in strokes)
