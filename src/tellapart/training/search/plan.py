"""Which photos a search uses, in which order, how long its work takes here, and what it can afford."""

import math
import time
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tellapart.data.samples import Photo, Samples
from tellapart.data.split import scoring_split
from tellapart.data.subsets import FEWEST_TO_TRAIN, in_fair_order
from tellapart.encoders.backbone import Run
from tellapart.encoders.encoder import Encoder
from tellapart.encoders.layout import feature_count
from tellapart.errors import OptionError
from tellapart.machine import cpu_allowance, memory_allowance
from tellapart.records.card import Recipe
from tellapart.records.preparation import Preparation
from tellapart.tasks.cross_validation import MOST_PHOTOS
from tellapart.tasks.regression import FEWEST_PHOTOS
from tellapart.tasks.task import HeadTask
from tellapart.training.clock import Clock
from tellapart.training.search.store import FeatureStore
from tellapart.training.search.wishes import Design
from tellapart.wording import amount, duration

# The next four are in units of `Costs.unit`: the time that one core takes for 10**9 float32 operations.
# Reading a million weights, rounding them to int8 and starting a runtime on them.
OPENING_PER_MILLION = 2.5
# Finding a photo's copies and bursts, scoring it and auditing it.
BOOKKEEPING_PER_PHOTO = 0.15
# Choosing the head's settings on a full sample, with the learning curve and the report.
CHOOSING = 400
# Fitting one class map, for each feature. Unlike its mosaics, that takes no less time with fewer pixels.
MAP_PER_FEATURE = 0.09
# The head's solver holds a few square matrices of this side, in float64: 3 GB at most.
LARGEST_SYSTEM = 10_000
HEAT_MAPS = 12
# At the peak a weight is held as float32, in two graphs, and in their bytes and runtimes.
BYTES_PER_WEIGHT, SHARE_OF_MEMORY = 12, 0.7
USUAL_FEATURES = 3072


@dataclass(frozen=True)
class Costs:
    """In seconds."""

    unit: float

    @classmethod
    def measured(cls) -> Self:
        square = np.ones((794, 794), np.float32)  # its product with another is 10**9 operations

        def timed() -> float:
            started = time.perf_counter()
            square @ square.copy()
            return time.perf_counter() - started

        return cls(float(np.median([timed() for _ in range(5)])))

    def opening(self, *encoders: Encoder) -> float:
        return self.unit * OPENING_PER_MILLION * _weights(encoders) / 1e6

    def finishing(self, design: Design, photos: int, scored: int, pace: float) -> float:
        """Everything that follows the features of that many photos: learning, scoring, saving, reporting."""
        features = _features(design)
        system = min(photos, features)
        fits = 11 if photos > MOST_PHOTOS else 1
        products = (2 * photos * system + fits * system**2 / 2) * features / 1e9
        choosing = CHOOSING * math.sqrt(min(1, photos / MOST_PHOTOS))
        bookkeeping = BOOKKEEPING_PER_PHOTO * (photos + scored) * math.sqrt(max(1, features / USUAL_FEATURES))
        # Assembling the graph, then loading it, cutting it and saving it.
        graph = 2 * self.opening(*design)
        heat_maps = pace * max(HEAT_MAPS, cpu_allowance())
        return self.unit * (products + choosing + bookkeeping) + graph + heat_maps

    def mapping(self, design: Design, pace: float) -> float:
        """Fitting the class map that `--compose` asks for."""
        from tellapart.tasks.shares.fitting import FOLDS, PASSES, TRAINING_MOSAICS, TRIAL_MOSAICS

        fitting = math.ceil((FOLDS + 1) / cpu_allowance()) * MAP_PER_FEATURE * _features(design)
        return max(PASSES * pace, (TRAINING_MOSAICS + TRIAL_MOSAICS) * pace + self.unit * fitting)


def most_photos(design: Design) -> float:
    """That a head can be fitted to in bounded memory."""
    return math.inf if _features(design) <= LARGEST_SYSTEM else LARGEST_SYSTEM


def fits_in_memory(design: Design) -> bool:
    return BYTES_PER_WEIGHT * _weights(design) <= SHARE_OF_MEMORY * memory_allowance()


def _weights(design: Design) -> int:
    return sum(encoder.cost().weights for encoder in design)


def _features(design: Design) -> int:
    return sum(map(feature_count, design))


# Shares of the budget: for the first model's training photos, and for scoring any model.
FIRST_SHARE, SCORING_SHARE = 0.3, 0.45
# Enough to compare designs on. A set that is not much larger is seen whole at once.
ENOUGH_TO_CHOOSE, SEEN_WHOLE = 1500, 2500
FIRST_OF_A_CLASS = 5
FIRST_SCORED = 1000
# No design is worth learning from fewer photos than these, where the data has them.
ENOUGH, ENOUGH_OF_A_CLASS = 3000, 30


@dataclass(frozen=True)
class Plan:
    """Every start of either queue holds the classes in proportion. Without splits, `scoring` is empty.

    The first model is scored on `first_scored` photos. It, and every design, is tried on `first` photos.
    No design is tried at the cost of the `reserved` seconds.
    """

    clock: Clock
    costs: Costs
    store: FeatureStore
    learning: Sequence[Photo]
    scoring: Sequence[Photo]
    first: int
    first_scored: int
    classes: int
    compose: bool
    reserved: float = 0.0

    @classmethod
    def of(
        cls,
        clock: Clock,
        task: HeadTask,
        samples: Samples,
        encoder: Encoder,
        recipe: Recipe,
        preparation: Preparation,
        run: Run,
    ) -> Self:
        """Refuses a budget that is too short for any model."""
        scored = scoring_split(samples.photos)
        classes = len(task.classes) if task.is_exclusive else FEWEST_PHOTOS
        learning = in_fair_order(samples, lambda photo: photo.split != scored, FIRST_OF_A_CLASS, recipe.seed)
        scoring = in_fair_order(samples, lambda photo: photo.split == scored, 1, recipe.seed)
        costs = Costs.measured() if clock.is_running else Costs(0)
        # Other networks join at the usual size, and a clock leaves no time to look at the photos again.
        least_side = Recipe().size * clock.is_running
        store = FeatureStore.opened(
            samples, encoder, preparation, run, costs.opening, learning * clock.is_running, least_side
        )
        wanted = len(learning) if len(learning) <= SEEN_WHOLE else ENOUGH_TO_CHOOSE
        if not clock.is_running:
            first = min(len(learning), max(wanted, FIRST_OF_A_CLASS * classes))
            first_scored = len(scoring) if len(scoring) <= SEEN_WHOLE and first == len(learning) else classes
            return cls(clock, costs, store, learning, scoring, first, first_scored, classes, recipe.compose)

        pace = store.pace(store.first)
        mapping = costs.mapping(store.first, pace) if recipe.compose else 0
        needed = mapping + pace * (min(len(learning), FEWEST_TO_TRAIN * classes) + min(len(scoring), classes))
        if needed > clock.budget:
            each = f" of each of {amount(classes, 'class')}" if task.is_exclusive else ""
            raise OptionError(
                f"--time {duration(clock.budget)} is too short on this machine for a few photos{each}"
                f"{' and for --compose' if mapping else ''}. Give it {duration(2 * needed)} or more."
            )
        affordable = int(FIRST_SHARE * (clock.budget - mapping) / pace)
        first = max(
            min(wanted, affordable),
            min(FIRST_OF_A_CLASS * classes, 2 * affordable),
            FEWEST_TO_TRAIN * classes,
        )
        first_scored = max(min(FIRST_SCORED, affordable // 2), classes)
        return cls(
            clock,
            costs,
            store,
            learning,
            scoring,
            min(first, len(learning)),
            first_scored,
            classes,
            recipe.compose,
        )

    @property
    def first_photos(self) -> list[Photo]:
        return [*self.learning[: self.first], *self.scoring[: self.first_scored]]

    def without_splits(self) -> Self:
        """For data whose own splits were set aside: every photo is there to learn from."""
        rest = [*self.learning[self.first :], *self.scoring[self.first_scored :]]
        first = self.first_photos
        return replace(self, learning=[*first, *rest], scoring=[], first=len(first), first_scored=0)

    def at_measured_pace(self) -> Self:
        """With all the scoring photos, unless even the first design is too slow for so many."""
        affordable = int(SCORING_SHARE * self.clock.budget / self.store.pace(self.store.first))
        return replace(self, scoring=self.scoring[: max(affordable, self.first_scored)])

    @property
    def enough(self) -> int:
        return min(len(self.learning), max(self.first, ENOUGH, ENOUGH_OF_A_CLASS * self.classes))

    def closing(self, design: Design, photos: int) -> float:
        """Seconds from the last photo's features to the end, having learned from that many."""
        costs, pace = self.costs, self.store.pace(design)
        mapping = costs.mapping(design, pace) if self.compose else 0
        return costs.finishing(design, photos, len(self.scoring), pace) + mapping

    def needs(self, design: Design, photos: int) -> float:
        """Seconds from now until the end, if the design is to learn from that many."""
        learning = self.store.still_needs(design, self.learning[:photos], learning=True)
        return learning + self.store.still_needs(design, self.scoring) + self.closing(design, photos)

    def shortfall(self, design: Design, incumbent: Design) -> float:
        """The seconds that are lacking to try the design, and then to finish whichever wins."""
        trying = self.store.still_needs(design, self.learning[: self.first], learning=True)
        lacking = (
            max(self.needs(design, self.enough), trying + self.needs(incumbent, self.enough))
            + self.reserved
            - self.clock.left
        )
        if self.enough < len(self.learning):
            scoring = self.store.pace(design) * len(self.scoring)
            lacking = max(lacking, scoring / SCORING_SHARE - self.clock.budget)
        return lacking

    def reach(self, design: Design) -> int:
        """How many photos the design could learn from in the time that is left."""
        counts = range(self.first, max(int(min(len(self.learning), most_photos(design))), self.first) + 1)
        fitting = bisect_right(counts, self.clock.left, key=lambda count: self.needs(design, count))
        return counts[max(0, fitting - 1)]
