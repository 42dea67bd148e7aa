"""One open project: its folder, its model, and the one long activity that may run on it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import tellapart
from tellapart.errors import DataError, TellapartError
from tellapart.records.prediction import Sorted, Suggestion
from tellapart.reports.markup import without_commands
from tellapart.web.app.activity import Activity, Status
from tellapart.web.app.comparison import Contest, compared
from tellapart.web.app.drops import Drop, clear_abandoned
from tellapart.web.app.folder import ProjectFolder
from tellapart.web.app.history import Renames
from tellapart.web.app.places import OWN, PILE, Place, class_name, read_record, write_record
from tellapart.web.app.review import Doubt, Proposals, Suggestions, open_doubts
from tellapart.web.app.setups import Setup, prepared
from tellapart.web.app.trials import Trials
from tellapart.web.app.versions import MODEL, REPORT, SCORED, Version, Versions
from tellapart.web.app.wording import in_app_words
from tellapart.wording import quoted

SUGGESTIONS, PROPOSALS = (*OWN, "suggestions.json"), (*OWN, "proposals.json")

Way = Literal["model", "names", "heaps"]


class Project:
    """Hold `folder.lock` to ask it anything."""

    def __init__(self, path: Path) -> None:
        self.folder = ProjectFolder(path)
        self.root, self.versions = self.folder.root, Versions(self.folder)
        self.activity: Activity | None = None
        self.drops: dict[str, Drop] = {}
        self.contest: Contest | None = None
        self._suggestions, self._proposals = Suggestions(), Proposals()
        self._trials: tuple[str, Trials] | None = None

    def reload(self) -> None:
        """Reads the folder again. Other programs may have changed it, or put a new one in its place."""
        with self.folder.lock:
            self.folder.history.load()
            self.folder.rescan()
            clear_abandoned(self.root)
            self._suggestions = read_record(self.root, SUGGESTIONS, Suggestions) or Suggestions()
            self._proposals = read_record(self.root, PROPOSALS, Proposals) or Proposals()

    @property
    def is_busy(self) -> bool:
        return bool(self.activity and self.activity.is_running)

    @contextmanager
    def changing(self) -> Iterator[ProjectFolder]:
        """Training reads the photos as it goes, so they must stay where they are meanwhile."""
        with self.folder.lock:
            if self.is_busy:
                raise DataError("The model is at work on the photos. Wait until it is done, or cancel it.")
            try:
                yield self.folder
            except OSError as error:
                self.folder.rescan()
                raise DataError(
                    f"{quoted(Path(error.filename or self.root).name)} cannot be used ({error.strerror}). "
                    "Another program may have moved it. Reload the page, and try again."
                ) from error

    def version(self) -> Version:
        with self.folder.lock:
            if version := self.versions.current():
                return version
        raise DataError("There is no model yet. Train one first.")

    def trials(self) -> Trials:
        """The model, loaded, with its answers for the photos that the user has tried."""
        with self.folder.lock:
            version = self.version()
            if not self._trials or self._trials[0] != version.run:
                self._trials = version.run, Trials(tellapart.load(self.versions.path(version, MODEL)))
            return self._trials[1]

    def doubts(self) -> list[Doubt]:
        version = self.versions.current()
        return list(open_doubts(self.folder, version.doubts, self._renames(version))) if version else []

    def suggestions(self, *, outdated: bool = False) -> dict[Place, Suggestion]:
        """The model's, for the pile. With `outdated`, an earlier model's stand in until those are made."""
        version = self.versions.current()
        if not version or not (outdated or version.run == self._suggestions.run):
            return {}
        maker = self.versions.all().get(self._suggestions.run or "", version)
        return self._suggestions.for_pile(self.folder, self._renames(maker))

    def sortable(self) -> tuple[Way, dict[Place, Suggestion]]:
        """The least certain first. Proposals by names or in heaps go before the model's, until dismissed.

        An unfamiliar photo belongs to no class, so it is left to the user.
        """
        way: Way = "heaps" if self._proposals.are_heaps else "names"
        renames = self.folder.history.renames_since(self._proposals.renames)
        found = self._proposals.answers.for_pile(self.folder, renames)
        may_be_new = True
        if not found:
            version, way, found = self.versions.current(), "model", self.suggestions()
            # A model from elsewhere may bring classes. One of our own must not bring a removed one back.
            may_be_new = bool(version and version.source != "classes")
        fit = [
            (place, each)
            for place, each in found.items()
            if each.label and each.verdict != "unfamiliar"
            if may_be_new or each.label in self.folder.survey.homes
        ]
        return way, dict(sorted(fit, key=lambda item: item[1].probability or 0))

    def train(self, setup: Setup) -> None:
        with self.changing():
            self._start(Status("training", setup.seconds), partial(self._train, setup), setup)

    def suggest(self, *, retrain: bool) -> None:
        """Trains quickly first, if asked to or if there is no model that gives a photo one class."""

        def work(activity: Activity) -> None:
            if setup:
                self._train(setup, activity)
            with self.folder.lock:
                run, model, stamps = self.version().run, self.trials().model, self._pile_stamps()
            found = tellapart.suggest(
                [self.root / path for path in stamps], model, on_progress=activity.on_progress
            )
            suggestions = Suggestions(self._relative(found), stamps, run)
            with self.folder.lock:
                write_record(self.root, SUGGESTIONS, suggestions)
                self._suggestions = suggestions

        with self.changing():
            version = self.versions.current()
            setup = self._quick_setup(version) if retrain or not (version and version.sorts) else None
            self._start(Status("suggesting"), work, setup)

    def propose(self, typed: Mapping[str, str | None] | None, heaps: int | None) -> None:
        """Sorts the pile without a model: by the names of classes with their descriptions, or into heaps."""

        def work(activity: Activity) -> None:
            paths = [self.root / path for path in stamps]
            found = tellapart.propose(paths, classes=classes, into=heaps, on_progress=activity.on_progress)
            answers = [Suggestion(e.path, e.label, e.certainty) for e in found if isinstance(e, Sorted)]
            with self.folder.lock:
                activity.heed_cancel()
                renames = self.folder.history.renames()
                self.use_proposals(
                    Proposals(Suggestions(self._relative(answers), stamps), not classes, renames)
                )

        with self.changing() as folder:
            folder.rescan()
            stamps = self._pile_stamps()
            classes = typed and {
                folder.survey.class_like(name) or class_name(name): text for name, text in typed.items()
            }
            if len(classes or ()) < 2 and not heaps:
                raise DataError("Type two names or more, each on a line of its own.")
            if len(stamps) < (heaps or 1):
                raise DataError(f"There are too few photos for that: {len(stamps):,} without a class.")
            self._start(Status("sorting"), work)

    def use_proposals(self, proposals: Proposals) -> None:
        write_record(self.root, PROPOSALS, proposals)
        self._proposals = proposals

    def compare(self, run: str) -> None:
        """Sets that version against the one in use."""

        def work(activity: Activity) -> None:
            self.contest = compared(self.folder, self.versions, old, new, activity.on_progress)

        with self.changing():
            old, new = sorted([self.versions.named(run), self.version()], key=lambda each: each.run)
            if not old.is_comparable_to(new):
                raise DataError("Those two models answer different questions, so neither can be better.")
            self.contest = None
            self._start(Status("comparing"), work)

    def _start(self, status: Status, work: Callable[[Activity], None], setup: Setup | None = None) -> None:
        """With a `setup`, the work trains."""
        folder = self.folder
        folder.rescan()
        if folder.survey.problem and not (status.kind == "comparing" or (setup and setup.table)):
            raise DataError(folder.survey.problem)
        if folder.links:
            raise DataError(
                f"{quoted('/'.join(folder.links[0]))} is a link, and the app follows none. "
                "Remove the links on the Photos page, or put copies in their place."
            )
        if setup:
            setup.require_enough(folder)

        def in_own_terms(activity: Activity) -> None:
            try:
                work(activity)
            except TellapartError as error:
                raise DataError(folder.from_inside(str(error))) from error

        self.activity = Activity(status, in_own_terms)
        self.activity.start()

    def _train(self, setup: Setup, activity: Activity) -> None:
        with self.versions.training(setup) as version, prepared(setup, self.folder) as (data, options):
            model, report, scored = (self.versions.path(version, name) for name in (MODEL, REPORT, SCORED))
            # Before the first model, or after the last, an interruption would lose the run.
            activity.can_finish = lambda: model.exists() and not scored.exists()
            with without_commands(in_app_words):
                result = tellapart.train(
                    data, model, report=report, csv=scored, on_progress=activity.on_progress, **options
                )
            finished = self.versions.finished(version, result)
            with self.folder.lock:
                activity.heed_cancel()
                self.versions.add(finished)

    def _quick_setup(self, version: Version | None) -> Setup:
        """It keeps what was asked of the model, other than time."""
        if not version or version.source != "classes":
            return Setup()
        label = version.catch and self._renames(version).label(version.catch.label)
        if version.catch and label and self.folder.shelves.get(label):
            return Setup(compose=version.composes, catch=label, share=version.catch.share)
        return Setup(compose=version.composes)

    def _pile_stamps(self) -> dict[str, str]:
        return {"/".join(place): self.folder.stamp(place) for place in self.folder.shelf(PILE)}

    def _relative(self, found: Sequence[Suggestion]) -> tuple[Suggestion, ...]:
        return tuple(replace(each, path=Path(each.path).relative_to(self.root).as_posix()) for each in found)

    def _renames(self, version: Version) -> Renames:
        return self.folder.history.renames_since(version.renames)
