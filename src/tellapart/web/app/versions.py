"""A project's trained models. Each has a folder with its report, and one of them is "the model"."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import tellapart
from tellapart.errors import DataError, ModelError
from tellapart.model.model import Model
from tellapart.outputs import Output
from tellapart.records.card import Card, Catch
from tellapart.records.results import Training
from tellapart.records.score import Score
from tellapart.records.skipped import Skipped
from tellapart.reports.summary import summary, views_of
from tellapart.tasks.classification import Classification
from tellapart.web.app.folder import ProjectFolder, recording_of
from tellapart.web.app.places import MODELS, OWN, Place, inside, read_record, unnumbered, write_record
from tellapart.web.app.review import TO_REVIEW, Doubt, doubts_of
from tellapart.web.app.setups import MASKS, Setup, Source, Table, fingerprint
from tellapart.wording import amount, quoted

MODEL, REPORT, SCORED, RECORD = "model.onnx", "report.html", "scored.csv", "version.json"
TESTED = "tested.json"
CURRENT = (*OWN, "current.json")
# Where the first release kept the record of its latest model.
FIRST_RECORD = (*OWN, "outcome.json")
# A model that was given time, or came from a file, is kept for good.
QUICK_ONES_KEPT = 5


@dataclass(frozen=True, slots=True)
class Version:
    """`run` names its folder. `fingerprint` and `renames` are the project's at the time.

    While a class is `once_recorded`, there is no `score`. An `unfinished` model is the best so far of a
    training that was killed. Only a model that gives a photo one class has a `score`; any may have a
    `headline`. One that was trained elsewhere was `opened` from a file of that name.
    """

    run: str
    fingerprint: int | None = None
    composes: bool = False
    once_recorded: tuple[str, ...] = ()
    score: Score | None = None
    summary: tuple[str, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    renames: tuple[str, ...] = ()
    budget: float | None = None
    photos: int = 0
    unfinished: bool = False
    task: str = Classification.name
    table: Table | None = None
    opened: str | None = None
    headline: str | None = None
    catch: Catch | None = None
    has_heat_map: bool = True
    notes: tuple[str, ...] = ()

    @property
    def source(self) -> Source | Literal["file"]:
        if self.opened or self.table:
            return "file" if self.opened else "table"
        return "scribbles" if self.task == MASKS else "classes"

    @property
    def sorts(self) -> bool:
        return self.task == Classification.name

    def is_comparable_to(self, other: "Version") -> bool:
        """A model of several labels or of numbers is judged by the table that one of the two came from."""
        has_truth = self.sorts or bool(self.table or other.table)
        return self.run != other.run and self.task == other.task and has_truth


class Versions:
    """Looks at the disk each time, as the user may delete models. Hold the folder's lock."""

    def __init__(self, folder: ProjectFolder) -> None:
        self._folder, self._root = folder, folder.root
        self._known: dict[str, Version | None] = {}
        self._running: str | None = None

    def all(self) -> dict[str, Version]:
        """The oldest first."""
        runs = sorted(path.parent.name for path in inside(self._root, MODELS).glob(f"*/{MODEL}"))
        self._known = {
            run: self._known[run] if run in self._known else self._read(run)
            for run in runs
            if run != self._running
        }
        return {run: version for run, version in self._known.items() if version}

    def current(self) -> Version | None:
        versions = self.all()
        finished = (version for version in reversed(versions.values()) if not version.unfinished)
        return versions.get(read_record(self._root, CURRENT, str) or "") or next(finished, None)

    def named(self, run: str) -> Version:
        if not (version := self.all().get(run)):
            raise DataError("That model is no longer there. Reload the page.")
        return version

    def use(self, run: str) -> None:
        write_record(self._root, CURRENT, self.named(run).run)

    def open_file(self, name: str, contents: bytes) -> None:
        """A copy of a model from elsewhere becomes the model."""
        card = Model(contents, quoted(name)).card
        with self._beginning(opened=name) as version:
            Output(self.path(version, MODEL), b"").write([contents])
            self.add(replace(self._with_card(version, card), unfinished=False))

    def tested(self, version: Version) -> dict[str, str]:
        """Its answers in its own test, by each photo's `identity`."""
        return read_record(self._root, (*MODELS, version.run, TESTED), dict[str, str]) or {}

    def path(self, version: Version, name: str) -> Path:
        return inside(self._root, (*MODELS, version.run, name))

    def training(self, setup: Setup) -> AbstractContextManager[Version]:
        with self._folder.lock:
            taught = fingerprint(self._folder, setup.source, setup.table)
        return self._beginning(fingerprint=taught, table=setup.table)

    @contextmanager
    def _beginning(self, **known: Any) -> Iterator[Version]:
        """A new version, which stays only if it is `added` within the block, or if the app is killed."""
        folder, run = self._folder, datetime.now().strftime("%Y%m%d-%H%M%S-%f")
        with folder.lock:
            self._running = run
            version = Version(run, renames=folder.history.renames(), unfinished=True, **known)
        try:
            write_record(self._root, (*MODELS, run, RECORD), version)
            yield version
        finally:
            if self._running:
                shutil.rmtree(inside(self._root, (*MODELS, run)), ignore_errors=True)
            self._running = None

    def finished(self, version: Version, result: Training) -> Version:
        """With all that the page shows of a training."""
        folder, version = self._folder, self._with_card(version, result.card)
        is_of_classes = version.source == "classes"
        skipped = tuple(
            Skipped("/".join(place), skip.reason)
            for skip in result.skipped
            if (filed := folder.survey.photos.get(place := place_in(folder, skip.path)))
            and (filed.shelf in folder.survey.homes or not is_of_classes)
        )
        if is_of_classes and version.score:
            answers = {place_in(folder, each.path): each.predicted for each in result.scored}
            tested = {
                identity(folder, at): said for at, said in answers.items() if at in folder.survey.photos
            }
            write_record(self._root, (*MODELS, version.run, TESTED), tested)
        return replace(
            version,
            summary=_summary(result, version) if version.headline else (),
            skipped=skipped,
            notes=tuple(map(folder.from_inside, result.notes)) if version.source != "scribbles" else (),
            # Moving or removing a photo would not mend a table.
            doubts=doubts_of(result.findings, folder) if is_of_classes else (),
            photos=result.used,
            unfinished=False,
        )

    def add(self, version: Version) -> None:
        """It becomes the model. The oldest quick ones of its task go, and trainings that left nothing."""
        before = self.current()
        write_record(self._root, (*MODELS, version.run, RECORD), version)
        write_record(self._root, CURRENT, version.run)
        self._running = None
        quick = [
            each.run
            for each in self.all().values()
            if not (each.budget or each.opened) and each.task == version.task
        ]
        for path in list(inside(self._root, MODELS).glob("*")):
            is_spare = path.name in quick[:-QUICK_ONES_KEPT] and path.name != (before or version).run
            if path.name < version.run and (is_spare or not os.path.lexists(path / MODEL)):
                shutil.rmtree(path, ignore_errors=True)

    def _read(self, run: str) -> Version | None:
        places = (*MODELS, run, RECORD), FIRST_RECORD
        records = (read_record(self._root, place, Version) for place in places)
        version = next((each for each in records if each and each.run == run), Version(run))
        try:
            card = None if version.photos else tellapart.info(self.path(version, MODEL))
        except (ModelError, DataError):
            return None
        return self._with_card(version, card) if card else version

    def _with_card(self, version: Version, card: Card[Any]) -> Version:
        recorded = {filed.shelf for filed in self._folder.survey.photos.values() if recording_of(filed)}
        score = card.score if isinstance(card.score, Score) else None
        unverified = score.unverified if score and not version.opened else ()
        once = version.once_recorded or tuple(name for name in unverified if name in recorded)
        return replace(
            version,
            composes=card.composing is not None,
            once_recorded=once,
            score=None if once else version.score or score,
            headline=views_of(card.score).headline(card.score, card.synthetic)
            if card.score and not once
            else None,
            task=card.task,
            has_heat_map=card.has_heat_map,
            catch=card.trust.catch,
            budget=card.recipe.time,
            photos=sum(card.photos),
        )


def place_in(folder: ProjectFolder, path: str) -> Place:
    """Empty for a path outside the folder, as a table may name."""
    return Path(path).relative_to(folder.root).parts if Path(path).is_relative_to(folder.root) else ()


def identity(folder: ProjectFolder, place: Place) -> str:
    """Stays the same when the photo is moved to another class."""
    return f"{unnumbered(place[-1])}/{folder.stamp(place)}"


def _summary(result: Training[Any], version: Version) -> tuple[str, ...]:
    """The next step leaves the doubts out, since Review keeps track of which are answered."""
    reviewed = TO_REVIEW if version.source == "classes" else ()
    others = tuple(finding for finding in result.findings if finding.kind not in reviewed)
    *about, step = summary(replace(result, findings=others))
    if result.unreached:
        about.append(
            f"The time ran out before {amount(result.unreached, 'photo')}, so its score leaves them out."
        )
    elif version.budget and result.score.on != "test" and result.score.n < result.used - len(result.left_out):
        about.append(
            f"It is scored on {result.score.n:,} of the {result.used:,} photos: the others helped to choose "
            "among the networks that it had time to try, so they would flatter it."
        )
    return (*about, step)
