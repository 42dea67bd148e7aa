"""Everything that is fitted to a network's outputs, and how it is added to the network's graph."""

from dataclasses import dataclass

import numpy as np

from tellapart.arrays import FEATURES, Features, Floats
from tellapart.data.split import Part
from tellapart.encoders.backbone import Backbone
from tellapart.encoders.graph import Graph, ints
from tellapart.encoders.runtime import EVIDENCE, LOGITS, STRANGENESS
from tellapart.records.card import Trust
from tellapart.tasks.cross_validation import CrossValidation
from tellapart.tasks.familiarity import Familiarity, fit_familiarity
from tellapart.tasks.task import Answers, Calibration, Linear, Task


@dataclass(frozen=True)
class Head:
    """Without a `linear` layer, the network's own logits are calibrated.

    `answers` are for the `held_out` photos, from a head that did not learn from them.
    `sample` has the features of some photos that it learned from.
    """

    linear: Linear | None
    calibration: Calibration
    familiarity: Familiarity
    trust: Trust
    held_out: Part
    answers: Answers
    sample: Features | None = None


def cross_validated_head(validation: CrossValidation, level: float) -> Head:
    """It learns from all the photos, each of which is held out in its turn."""
    part, (values, is_sure), trust = validation.part, validation.answers(level), validation.trust(level)
    familiarity, strangeness = fit_familiarity(
        validation.features, validation.vectors, part.strata, validation.folds
    )
    answers = Answers(values, strangeness, is_sure)
    sample = validation.features[:: len(part) // 500 + 1]
    return Head(validation.linear(), validation.calibration, familiarity, trust, part, answers, sample)


def validated_head(
    task: Task, linear: Linear | None, familiarity: Familiarity, held_out: Part, outputs: Floats, level: float
) -> Head:
    """For a network that gradients trained. `outputs` are raw, for photos that it did not learn from."""
    calibration = task.calibrate(outputs, held_out, np.arange(len(held_out)), None)
    values = calibration.apply(outputs)
    trust = task.trust(outputs, calibration, held_out, level)
    answers = Answers(values, np.zeros(len(values)), task.is_sure(values, trust))
    return Head(linear, calibration, familiarity, trust, held_out, answers)


def with_answers(
    graph: Graph, calibration: Calibration, familiarity: Familiarity, linear: Linear | None = None
) -> Graph:
    """A branch with the outputs that follow from the graph's features and logits alone."""
    graph = graph.branch()
    features = graph.op("Reshape", graph.cast(FEATURES, np.float32), ints(-1))
    calibration.emit(graph, graph.linear(features, linear.weight, linear.bias) if linear else LOGITS)
    graph.output(STRANGENESS, familiarity.emit(graph, features), np.float32, [])
    return graph


def finished_graph(backbone: Backbone, head: Head, task: Task) -> bytes:
    """The evidence is each last-layer patch's vote for an output, times its likeness to the class token.

    Earlier layers are left out: their tokens carry their position, which draws stripes.
    Without classes, only the first output is mapped.
    """
    assert head.linear
    graph = with_answers(backbone.graph, head.calibration, head.familiarity, head.linear)
    op, patches, weight = (
        graph.op,
        backbone.patches(graph, -1),
        backbone.patch_weight(head.linear.weight[:, : len(task.classes) or 1], head.sample),
    )

    def above_lowest(rows: str) -> str:
        return op("Sub", rows, op("ReduceMin", rows, ints(0)))

    likeness = op("MatMul", graph.unit(patches), op("Transpose", backbone.summary(graph)))
    rivals = weight.mean(axis=1, keepdims=True) if len(head.held_out.names) > 1 else 0
    evidence = op("Mul", above_lowest(op("MatMul", patches, weight - rivals)), above_lowest(likeness))
    shape = weight.shape[1], *backbone.grid
    graph.output(EVIDENCE, op("Reshape", op("Transpose", evidence), ints(*shape)), np.float32, shape)
    return graph.serialised()
