"""Looks for a better frozen design, and then shows it more photos."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

from tellapart.data.samples import Photo
from tellapart.data.split import Split
from tellapart.encoders.hub import OutOfTimeError
from tellapart.errors import DownloadError, TellapartError
from tellapart.progress import Note, OnProgress
from tellapart.records.card import HeadSettings, Step
from tellapart.tasks.task import HeadTask
from tellapart.training.search.plan import Plan, fits_in_memory
from tellapart.training.search.validation import Choosers, Validation
from tellapart.training.search.wishes import Design, Move, Shape, Wish, described
from tellapart.training.trained import Trained
from tellapart.wording import amount, duration, percent

# A head's loss falls about as this power of the number of photos, which a slower design has to make up for.
WORTH_OF_PHOTOS = 0.15
# A design that has won may overrun the budget by this share, rather than be thrown away.
LEEWAY = 0.04


@dataclass
class Search:
    """It can be interrupted at any moment: `best` has always seen the first `photos` training photos."""

    wish: Wish
    plan: Plan
    choosers: Choosers
    shape: Shape
    on_progress: OnProgress
    best: Design
    photos: int
    settings: HeadSettings
    validation: Validation
    tried: dict[Design, Validation]
    closed: set[str] = field(default_factory=set)
    steps: list[Step] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    last_growth: float | None = None

    @classmethod
    def starting_from(
        cls, first: Split, seed: int, task: HeadTask, wish: Wish, plan: Plan, on_progress: OnProgress
    ) -> Self:
        """With a clock, the steps are many, so some photos are kept from choosing them and give the score."""
        samples, design = first.samples, plan.store.first
        choosers = Choosers.among(task, first, seed, keeps_some=plan.clock.is_running)
        shape = Shape.of(samples.facts, samples.preparation.crop)
        settings, validation = choosers.cross_validate(choosers.part.features[:], plan.store.vectors(design))
        search = cls(
            wish,
            plan,
            choosers,
            shape,
            on_progress,
            design,
            plan.first,
            settings,
            validation,
            {design: validation},
        )
        search.record(described(design), validation, True, since=0)
        return search

    def choice_without(self, photos: Sequence[Photo]) -> Design:
        """What these steps would have ended in, if those photos had had no say."""
        rest = ~self.choosers.part.holds(photos)
        (best, standing), *others = ((design, each[rest]) for design, each in self.tried.items())
        for design, validation in others:
            if standing.leaves_room(self.wish.tolerated) and validation.beats(standing, self.wish.margin):
                best, standing = design, validation
        return best

    def improve(self) -> None:
        while self.validation.leaves_room(self.wish.tolerated):
            affordable = (
                (move, design)
                for move in self._moves()
                for design in move.designs
                if self.plan.shortfall(design, self.best) <= 0
            )
            if not (chosen := next(affordable, None)):
                return
            move, design = chosen
            if not self._try(design, move.direction):
                self.closed.add(move.direction)
            if self.plan.clock.is_running:
                self.plan.store.keep_only(self.best)

    def grow(self) -> None:
        """To all the photos if there is time for them, and otherwise by doubling while that still helps."""
        plan, store, flat = self.plan, self.plan.store, 0
        while flat < 2 and (reach := plan.reach(self.best)) > self.photos:
            is_last = reach == len(plan.learning) or reach < 3 * self.photos
            self.photos, since = reach if is_last else 2 * self.photos, plan.clock.spent
            ending = store.still_needs(self.best, plan.scoring) + plan.closing(self.best, self.photos)
            photos = plan.learning[: self.photos]
            store.extract(self.best, photos, "Looking at more photos", self._spare(ending))
            if is_last:
                self.last_growth = plan.clock.spent - since
                return

            seen, vectors = store.extracted(self.best, photos), store.vectors(self.best)
            if validation := self.choosers.validate(seen, vectors, self.settings):
                self.record(f"learning from {amount(self.photos, 'photo')}", validation, True, since)
                flat = flat + 1 if validation.loss >= self.validation.loss else 0
                flat, self.validation = flat if validation.leaves_room() else 2, validation

    def record_growth(self, trained: Trained) -> None:
        """The last photos decide nothing, so they wait for the finished model's own cross-validation."""
        if self.last_growth is not None:
            since, self.last_growth = self.plan.clock.spent - self.last_growth, None
            validation = Validation.of_head(self.choosers.task, trained.head, self.choosers.part.photos)
            self.record(f"learning from {amount(sum(trained.card.photos), 'photo')}", validation, True, since)

    def with_more_time(self) -> Iterator[str]:
        budget = self.plan.clock.budget
        if not self.validation.leaves_room():
            yield "Validation shows next to no mistakes, so there was nothing more to gain."
        elif move := next(self._moves(), None):
            lacking = max(0, self.plan.shortfall(move.designs[0], self.best))
            longer = max(1.2 * (budget + lacking), 1.5 * budget)
            yield f"With about --time {duration(longer)} it would try {move.direction}."

    def record(self, tried: str, validation: Validation, kept: bool, since: float) -> None:
        # Without a clock, the same seed gives the same file.
        seconds = round(self.plan.clock.spent - since, 1) if self.plan.clock.is_running else None
        self.steps.append(Step(tried, validation.accuracy, kept, seconds))
        outcome = "" if len(self.steps) == 1 else ", kept" if kept else ", no clear gain"
        self.on_progress(Note(f"{tried}: {percent(validation.accuracy, 1)} in validation{outcome}."))

    def _spare(self, needed: float) -> float:
        return self.plan.clock.left + LEEWAY * self.plan.clock.budget - needed

    def _moves(self) -> Iterator[Move]:
        for move in self.wish.moves(self.best, self.shape) if self.wish.moves else ():
            designs = tuple(filter(fits_in_memory, move.designs))
            if designs and move.direction not in self.closed:
                yield replace(move, designs=designs)

    def _try(self, design: Design, direction: str) -> bool:
        plan, store, since = self.plan, self.plan.store, self.plan.clock.spent
        if not self._has_extracted(design, direction):
            return False

        # The newest encoder has seen everything that it would need to stand alone. With a clock, that is
        # for the sake of more photos: where there is time for all, a team is the safer choice.
        may_swap = self.wish.may_swap and (
            not plan.clock.is_running or plan.reach(design) < len(plan.learning)
        )
        results = {
            rival: self.choosers.cross_validate(
                store.extracted(rival, self.choosers.part.photos).features, store.vectors(rival)
            )
            for rival in dict.fromkeys([design, design[-1:] if may_swap else design])
        }
        reach = plan.reach(self.best)
        handicaps = {rival: max(1, reach / plan.reach(rival)) ** WORTH_OF_PHOTOS for rival in results}
        design = min(results, key=lambda rival: results[rival][1].loss * handicaps[rival])

        settings, validation = results[design]
        self.tried[design] = validation
        is_in_time = self._spare(plan.needs(design, plan.enough)) >= 0
        if kept := is_in_time and validation.beats(self.validation, self.wish.margin, handicaps[design]):
            self.best, self.settings, self.validation = design, settings, validation
        self.record(described(design), validation, kept, since)
        return kept

    def _has_extracted(self, design: Design, direction: str) -> bool:
        plan, photos = self.plan, self.plan.learning[: self.plan.first]
        if size := sum(encoder.missing_bytes() for encoder in design):
            why = f"Validation shows mistakes left to win ({percent(self.validation.accuracy)} right)"
            self.on_progress(
                Note(f"{why}, so {direction} is tried. That is a download of {size / 1e6:,.0f} MB.")
            )
        try:
            with suppress(OutOfTimeError):
                plan.store.extract(
                    design, photos, f"Trying {direction}", self._spare(plan.needs(self.best, plan.enough))
                )
                if not plan.store.still_needs(design, photos):
                    return True
            self.notes.append(f"Trying {described(design)} took too long, and was given up.")
        except DownloadError as error:
            self.notes.append(f"{design[-1].name} was not tried. {error}")
        except TellapartError as error:
            self.notes.append(f"{described(design)} was not tried. {error}")
        return False
