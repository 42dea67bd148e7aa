"""`--catch`: lowers the probability from which one class is named, until enough of it is found.

It needs only a finished model's held-out answers, so it is the same on every route.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tellapart.arrays import Flags, Floats
from tellapart.data.groups import Groups
from tellapart.data.layouts.names import class_named
from tellapart.data.split import deal_folds
from tellapart.encoders.runtime import LABEL, PROBABILITIES
from tellapart.errors import OptionError
from tellapart.records.card import Catch
from tellapart.tasks.intervals import lower_bound
from tellapart.training.trained import Trained

# How confident the held-out photos must make us that the share is found.
CONFIDENCE = 0.9
# From here on a class is the likeliest, and so is named anyway.
LIKELIEST = 0.5


@dataclass(frozen=True)
class Goal:
    """To find this `share` of the photos of one class."""

    label: str
    share: float

    @classmethod
    def parse(cls, given: str | Mapping[str, float]) -> Self:
        pairs = (
            [f"{name}={share}" for name, share in given.items()] if isinstance(given, Mapping) else [given]
        )
        label, _, written = (
            part.strip() for part in str(pairs[0] if len(pairs) == 1 else "").rpartition("=")
        )
        try:
            share = float(written.removesuffix("%").replace(",", ".")) / (100 if written.endswith("%") else 1)
        except ValueError:
            share = math.nan
        if not label or not 0 < share < 1:
            raise OptionError(
                "--catch takes one class and the share of it to find, above 0 and below 1, such as "
                f"--catch crack=0.98, not {given!r}."
            )
        return cls(label, share)

    def among(self, classes: Sequence[str]) -> Self:
        return replace(self, label=class_named(self.label, classes, "--catch"))


def catching(trained: Trained, goal: Goal | None) -> Trained:
    """The same model, with the threshold in its graph and its card."""
    if goal is None:
        return trained
    card, held, answers = trained.card, trained.head.held_out, trained.head.answers
    column = card.classes.index(goal.label)
    # A photo whose likeliest class it is, is found at any threshold.
    scores, wanted = np.where(answers.best == column, 1, answers.values[:, column]), held.targets == column
    threshold = _threshold(scores, wanted, held.groups, goal.share)
    promised = lower_bound(scores[wanted] >= threshold, held.groups[wanted], CONFIDENCE)
    examples = held.groups[wanted].count()
    catch = Catch(goal.label, goal.share, threshold, min(promised, goal.share), CONFIDENCE, examples)

    thresholds = np.full(len(held), threshold, np.float32)
    if trained.split.on == "cross-validation":
        # These photos give the score too, so none may have a say in its own threshold.
        folds = deal_folds(held.strata, held.groups.suspected, card.recipe.seed)
        for rest in (folds != fold for fold in np.unique(folds)):
            thresholds[~rest] = _threshold(scores[rest], wanted[rest], held.groups[rest], goal.share)
    return replace(
        trained,
        graph=trained.graph + _label_output(len(card.classes), column, threshold),
        card=replace(card, trust=replace(card.trust, catch=catch)),
        head=replace(trained.head, answers=answers.catching(column, thresholds)),
    )


def _threshold(scores: Floats, wanted: Flags, groups: Groups, share: float) -> float:
    """The highest that is shown to find the `share`. Failing that, one that finds all the wanted photos."""
    own, groups = scores[wanted], groups[wanted]
    if not len(own):
        return LIKELIEST
    ordered = np.unique(own)
    too_high = bisect_left(
        ordered, True, key=lambda each: lower_bound(own >= each, groups, CONFIDENCE) < share
    )
    lowest = float(ordered[max(0, too_high - 1)])
    # Halfway to the next photo below costs no false alarm, and leaves room for rounding.
    below = scores[scores < lowest]
    return min(LIKELIEST, float(np.float32(math.sqrt(lowest * below.max()) if len(below) else lowest)))


def _label_output(classes: int, column: int, threshold: float) -> bytes:
    """What to append to a graph, since protocol buffers merge when they are concatenated."""
    from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper

    thresholds = np.where(np.arange(classes) == column, threshold, 2).astype(np.float32)
    nodes = [
        helper.make_node("GreaterOrEqual", [PROBABILITIES, "catch_from"], ["catch_flags"]),
        helper.make_node("Cast", ["catch_flags"], ["catch_lift"], to=TensorProto.FLOAT),
        helper.make_node("Add", [PROBABILITIES, "catch_lift"], ["catch_ranking"]),
        helper.make_node("ArgMax", ["catch_ranking"], ["catch_best"], keepdims=0),
        helper.make_node("Cast", ["catch_best"], [LABEL], to=TensorProto.INT32),
    ]
    graph = GraphProto(
        node=nodes,
        initializer=[numpy_helper.from_array(thresholds, "catch_from")],
        output=[helper.make_tensor_value_info(LABEL, TensorProto.INT32, [])],
    )
    return bytes(ModelProto(graph=graph).SerializeToString())
