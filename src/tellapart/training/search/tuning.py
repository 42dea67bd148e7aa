"""Fine-tuning as a step of the search: a tuned copy of a DINOv2's last blocks votes beside the frozen head.

It is cross-validated like the frozen head. The folds' answers judge and calibrate it, and a last run learns
from all the photos. Alone, a tuned head loses on many sets, and beside the frozen one on few.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from typing import TYPE_CHECKING

import numpy as np

from tellapart.arrays import FEATURES, Features, Flags, Floats, Labels, Rows
from tellapart.data.rows import Picked, rows_by_value
from tellapart.data.split import Part, deal_folds
from tellapart.encoders.backbone import Backbone
from tellapart.encoders.dinov2 import Dinov2
from tellapart.encoders.encoder import Encoder
from tellapart.encoders.extraction import Pass, unchanged
from tellapart.encoders.layout import feature_count
from tellapart.encoders.tuned import Tokens, Tuned, extract_with_tokens
from tellapart.errors import TellapartError
from tellapart.machine import memory_allowance
from tellapart.progress import Progress, quiet
from tellapart.tasks.calibration import Temperature
from tellapart.tasks.cross_validation import fit_linear
from tellapart.tasks.familiarity import fit_familiarity
from tellapart.tasks.head import Head, finished_graph
from tellapart.tasks.regression import Regression
from tellapart.tasks.ridge import Ridge, Scaler
from tellapart.tasks.task import Answers, HeadTask, Linear
from tellapart.training.search.plan import Plan
from tellapart.training.search.search import Search
from tellapart.training.search.validation import Validation
from tellapart.training.search.wishes import Design
from tellapart.training.trained import Trained

if TYPE_CHECKING:
    from tellapart.training.torch.tuning import Tuner

# The tasks that have an objective to train by.
TASKS = ("label", "number")
# The tuned head's share of the joined outputs. The rest is the frozen head's, once it is calibrated.
TUNED_SHARE = 0.4
FEWEST_FOLDS, USUAL_FOLDS, MOST_FOLDS = 2, 3, 5
BATCH = 16
# Beyond this many photos, fewer epochs give as many steps.
MANY_PHOTOS, EPOCHS, FEWEST_EPOCHS = 1000, 10, 2
# A step through the last block, in `Costs.unit` for each million of its weights.
STEP_PER_MILLION = 0.3
# Loading PyTorch and timing a step takes a few seconds.
SECONDS_TO_START = 10
# Of the memory: for all the photos' tokens, and for training.
TOKENS_SHARE, TRAINING_SHARE = 0.25, 0.25
# Float32 numbers held while training: per weight, and per token and unit of width in each block.
PER_WEIGHT, PER_ACTIVATION = 5, 20
NO_TIME = "More time would let it try fine-tuning."


@dataclass(frozen=True)
class Depth:
    """How many of an encoder's last blocks are tuned, and what follows from that."""

    encoder: Dinov2
    blocks: int

    @property
    def rate(self) -> float:
        if self.blocks == 1:
            return 3e-4 if self.encoder.width < 768 else 1e-4
        return 1e-4 if self.blocks < self.encoder.depth else 3e-5

    @property
    def length(self) -> int:
        return 1 + math.prod(self.encoder.grid)

    @property
    def training_bytes(self) -> int:
        activations = (self.blocks - 1) * BATCH * self.length * self.encoder.width
        return 4 * (PER_WEIGHT * self.blocks * 12 * self.encoder.width**2 + PER_ACTIVATION * activations)

    def steps(self, photos: float) -> int:
        return math.ceil(max(EPOCHS * min(photos, MANY_PHOTOS), FEWEST_EPOCHS * photos) / BATCH)

    def all_steps(self, photos: int, folds: int) -> int:
        return folds * self.steps(photos * (1 - 1 / folds)) + self.steps(photos)


def can_tune(encoder: Encoder, photos: int) -> bool:
    if not isinstance(encoder, Dinov2) or encoder.framing.views > 1:
        return False
    return 2 * photos * Depth(encoder, 1).length * encoder.width <= TOKENS_SHARE * memory_allowance()


def tunable(search: Search, photos: int) -> list[Dinov2]:
    """The largest first. One that added nothing while frozen may still do so when tuned."""
    tried = chain(search.best, *search.tried)
    single = (each.at(replace(each.framing, tiles=1, mirrored=False)) for each in tried)
    found = dict.fromkeys([*search.plan.store.tokens, *single])
    able = (each for each in found if isinstance(each, Dinov2) and can_tune(each, photos))
    return sorted(able, key=lambda encoder: -encoder.cost().weights)


def forecast(plan: Plan, best: Design, encoder: Dinov2, photos: int, folds: int) -> float:
    """The seconds that tuning the last block adds, once the tokens are at hand. It needs no PyTorch."""
    step = plan.costs.unit * STEP_PER_MILLION * 12 * encoder.width**2 / 1e6
    closing = plan.closing(_with(best, encoder), photos)
    return SECONDS_TO_START + step * Depth(encoder, 1).all_steps(photos, folds) + closing


@dataclass(frozen=True)
class Tuning:
    """`frozen` is the search's best design, finished. Its score is on photos that chose nothing."""

    frozen: Trained
    search: Search

    def better(self, before: Callable[[], None]) -> Trained | None:
        """`before` is called if there is time to try."""
        plan, train, photos = self.search.plan, self._train, len(self.frozen.split.samples.photos)
        encoders = tunable(self.search, photos)
        if not encoders or not self._calibrating.any() or not self._folds.any():
            return None
        since = plan.clock.spent
        for encoder in encoders:
            least = forecast(plan, self.search.best, encoder, len(train), FEWEST_FOLDS)
            if least + self._seconds_for_tokens(Depth(encoder, 1)) > plan.clock.left:
                continue
            before()
            if chosen := self._deepest(encoder):
                return self._tuned(*chosen, since)
        self.search.notes.append(NO_TIME)
        return None

    @property
    def _train(self) -> Part:
        return self.frozen.split.train

    @property
    def _task(self) -> HeadTask:
        return self.search.choosers.task

    @cached_property
    def _folds(self) -> Labels:
        return deal_folds(self._train.strata, self._train.groups.suspected, self.frozen.card.recipe.seed)

    @cached_property
    def _calibrating(self) -> Flags:
        return ~np.isin(self._train.rows, self.frozen.split.test.rows)

    @cached_property
    def _frozen_head(self) -> tuple[Linear, Floats]:
        """With its outputs out of fold. For classes they are calibrated, and so are log probabilities."""
        task, train, features = self._task, self._train, self._train.features
        ridge = Ridge(
            features, train.strata, Scaler.of(features, self.frozen.card.vectors), self.search.settings
        )
        linear = fit_linear(task, ridge, train.targets)
        outputs = np.empty((len(train), len(linear.bias)), np.float32)
        for held in rows_by_value(self._folds):
            outputs[held] = fit_linear(task, ridge, train.targets, held).outputs(Picked(features, held))
        rows = np.flatnonzero(self._calibrating)
        scale = task.calibrate(outputs, train, rows, np.bincount(train.strata))
        if isinstance(scale, Temperature):
            return Linear(scale.inverse * linear.weight, scale.logits(linear.bias)), scale.logits(outputs)
        return linear, outputs

    def _deepest(self, encoder: Dinov2) -> tuple[Depth, "Tuner", int] | None:
        """That time and memory allow, with the most folds that they then allow."""
        from tellapart.encoders.torch.devices import OutOfMemoryError, choose_device
        from tellapart.training.torch.tuning import Tuner

        outputs = self._frozen_head[1].shape[1]  # first, so that its time needs no forecast
        weights, device, chosen = encoder.weights(), choose_device(self.search.plan.store.run.device), None
        for blocks in sorted({1, encoder.depth // 6, encoder.depth // 3, encoder.depth} - {0}):
            depth = Depth(encoder, blocks)
            if not device.is_gpu and depth.training_bytes > TRAINING_SHARE * memory_allowance():
                break
            tuner, step = Tuner(weights, blocks, depth.rate, device, self._task.name, outputs), math.inf
            with suppress(OutOfMemoryError):
                step = tuner.step_seconds(depth.length)
            seconds = self._seconds_to_train(depth) - self._seconds_for_tokens(depth)
            costs = {
                folds: step * depth.all_steps(len(self._train), folds)
                for folds in range(FEWEST_FOLDS if blocks == 1 else USUAL_FOLDS, MOST_FOLDS + 1)
            }
            if not (affordable := [folds for folds, cost in costs.items() if cost <= seconds]):
                break
            chosen = depth, tuner, min(max(affordable), int(self._folds.max()) + 1)
            if 2 * min(costs.values()) > seconds:
                break
        return chosen

    def _has_tokens(self, depth: Depth) -> bool:
        """Whether the search kept them, from photos that were decoded as this model's are."""
        store = self.search.plan.store
        is_alike = store.side((depth.encoder,)) == self.frozen.card.preparation.side
        return depth.blocks == 1 and depth.encoder in store.tokens and is_alike

    def _seconds_for_tokens(self, depth: Depth) -> float:
        plan, photos, design = self.search.plan, self.frozen.split.samples.photos, (depth.encoder,)
        if self._has_tokens(depth):
            return plan.store.still_needs(design, photos)
        return plan.store.pace(design) * len(photos) + plan.costs.opening(*design)

    def _seconds_to_train(self, depth: Depth) -> float:
        """What is left once the branch has answered every fold and every photo, and the model is saved."""
        plan, encoder = self.search.plan, depth.encoder
        answered = len(self._train) + len(self.frozen.split.samples.photos)
        whole = plan.store.pace((encoder,)) * answered + (MOST_FOLDS + 1) * plan.costs.opening(encoder)
        branch = whole * (depth.blocks - 0.5) / encoder.depth
        return plan.clock.left - branch - plan.closing(_with(self.search.best, encoder), len(self._train))

    def _looked_at(self, depth: Depth) -> tuple[Features, list[Tokens]]:
        """The encoder's frozen features and its tokens, for all of the frozen model's samples."""
        plan, samples, design = self.search.plan, self.frozen.split.samples, (depth.encoder,)
        store, step, seconds = plan.store, "Preparing to tune", self._seconds_to_train(depth)
        if self._has_tokens(depth):
            store.extract(design, samples.photos, step, seconds)
            seen, tokens = store.extracted(design, samples.photos), store.tokens[depth.encoder]
        else:
            store.tokens.clear()
            backbone = Backbone.of(design, samples.preparation.crop, quiet)
            options = Pass(deadline=time.monotonic() + seconds, step=step)
            seen, tokens = extract_with_tokens(
                backbone, depth.blocks, samples.only(samples.photos), samples.preparation, store.run, options
            )
            unchanged(seen)
        if len(seen.photos) < len(samples.photos):
            raise TellapartError("Preparing for it took too long.")
        return seen.features, [tokens[photo] for photo in samples.photos]

    def _tuned(self, depth: Depth, tuner: "Tuner", folds: int, since: float) -> Trained | None:
        task, train, search = self._task, self._train, self.search
        features, tokens = self._looked_at(depth)
        class_tokens = features[train.rows, -2 * depth.encoder.width : -depth.encoder.width]
        held_out = rows_by_value(self._folds % folds)
        runs = self._runs(depth, tuner, [tokens[row] for row in train.rows], class_tokens, held_out)

        outputs = (1 - TUNED_SHARE) * self._frozen_head[1]
        for held, (tuned, linear) in zip(held_out, runs, strict=False):
            answered = linear.outputs(tuned.class_tokens(tokens[row] for row in train.rows[held]))
            outputs[held] += TUNED_SHARE * answered
        calibration = task.calibrate(outputs, train, np.flatnonzero(self._calibrating), None)
        values, choosers = calibration.apply(outputs), train.holds(search.choosers.part.photos)
        validation = Validation.of(task, values[choosers], train.within(choosers))
        # The folds learn from fewer photos than the frozen head's did, so a draw is a gain.
        if Validation.of_head(task, self.frozen.head, search.choosers.part.photos).beats(validation):
            search.record(tuned.name, validation, False, since)
            return None

        tuned, linear = next(runs)
        backbone, features, linear, added = self._joined(depth.encoder, features, tuned, tokens, linear)
        learned, card = Picked(features, train.rows), self.frozen.card
        # By the tuned vector, the training photos would seem more familiar than any others can.
        blind = features[train.rows]
        blind[:, added] = 0
        familiarity, strangeness = fit_familiarity(blind, backbone.vectors, train.strata, self._folds)
        familiarity.scale[added] = 0
        trust = task.trust(
            outputs[self._calibrating], calibration, train.within(self._calibrating), card.recipe.sure
        )
        answers = Answers(values, strangeness, task.is_sure(values, trust))
        sample = learned[:: len(train) // 500 + 1]
        head = Head(trust, self.frozen.head.held_out, answers, linear, calibration, familiarity, sample)
        card = replace(
            card,
            kind="tuned",
            recipe=replace(card.recipe, backbone=backbone.name),
            licence=backbone.licence,
            trust=trust,
            vectors=backbone.vectors,
            head=search.settings,
        )
        graph = finished_graph(backbone, head, task)
        search.record(tuned.name, validation, True, since)
        return replace(self.frozen, graph=graph, card=card, head=head, encoded={FEATURES: features}, curve=())

    def _runs(
        self, depth: Depth, tuner: "Tuner", tokens: Sequence[Tokens], frozen: Features, held_out: list[Rows]
    ) -> Iterator[tuple[Tuned, Linear]]:
        """One without each fold, and then one on all the photos. They share the time by their steps."""
        task, train, clock = self._task, self._train, self.search.plan.clock
        targets = task.basis.expand(train.targets) if isinstance(task, Regression) else train.targets
        omitted = [*held_out, np.empty(0, np.intp)]
        steps, done = [depth.steps(len(train) - len(held)) for held in omitted], count(1)
        reserved = clock.left - self._seconds_to_train(depth)

        def on_step() -> None:
            self.search.on_progress(Progress("Tuning", next(done), sum(steps)))

        for run, held in enumerate(omitted):
            rows = np.delete(np.arange(len(train)), held)
            tensors, head = tuner.tune(
                [tokens[row] for row in rows.tolist()],
                targets[rows],
                frozen[rows],
                steps[run],
                (clock.left - reserved) * steps[run] / sum(steps[run:]),
                self.frozen.card.recipe.seed,
                on_step,
            )
            yield Tuned.beside(depth.encoder, depth.blocks, tensors), head

    def _joined(
        self, encoder: Dinov2, own: Features, tuned: Tuned, tokens: Sequence[Tokens], linear: Linear
    ) -> tuple[Backbone, Features, Linear, slice]:
        """Both heads as one, and where the tuned vector lies among the features.

        If the frozen head does not read the encoder, its `own` features weigh nothing.
        """
        best, samples, frozen = self.search.best, self.frozen.split.samples, self._frozen_head[0]
        design, features, weight = _with(best, encoder), samples.features, (1 - TUNED_SHARE) * frozen.weight
        if encoder not in best:
            features, weight = np.hstack([features, own]), np.pad(weight, [(0, own.shape[1]), (0, 0)])
        at = sum(map(feature_count, design[: design.index(encoder) + 1]))
        features = np.hstack([features[:, :at], tuned.class_tokens(tokens), features[:, at:]])
        weight = np.vstack([weight[:at], TUNED_SHARE * linear.weight, weight[at:]])
        bias = (1 - TUNED_SHARE) * frozen.bias + TUNED_SHARE * linear.bias
        encoders = [tuned if each == encoder else each for each in design]
        backbone = Backbone.of(encoders, samples.preparation.crop, quiet)
        return backbone, features, Linear(weight, bias), slice(at, at + encoder.width)


def _with(design: Design, encoder: Encoder) -> Design:
    return design if encoder in design else (*design, encoder)
