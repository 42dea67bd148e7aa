"""Everything that is fitted to a network's outputs, and how it is added to the network's graph."""

from dataclasses import dataclass

import numpy as np

from tellapart.arrays import FEATURES, Features, Floats
from tellapart.data.split import Part
from tellapart.encoders.backbone import Backbone
from tellapart.encoders.graph import Graph, ints
from tellapart.encoders.layout import LAYOUT, layout_votes
from tellapart.encoders.runtime import EVIDENCE, LOGITS, STRANGENESS
from tellapart.records.card import Trust, Vectors
from tellapart.tasks.cross_validation import CrossValidation
from tellapart.tasks.familiarity import Familiarity, fit_familiarity
from tellapart.tasks.task import Answers, Calibration, HeadTask, Linear


@dataclass(frozen=True)
class Fitted:
    """The `answers` are for the `held_out` photos, from a fit that did not learn from them."""

    trust: Trust
    held_out: Part
    answers: Answers

    @property
    def vectors(self) -> Vectors:
        return ()


@dataclass(frozen=True)
class Head(Fitted):
    """Without a `linear` layer, the network's own logits are calibrated.

    `sample` has the features of some photos that it learned from.
    """

    linear: Linear | None
    calibration: Calibration
    familiarity: Familiarity
    sample: Features | None = None

    @property
    def vectors(self) -> Vectors:
        return self.familiarity.vectors


def cross_validated_head(validation: CrossValidation, level: float) -> Head:
    """It learns from all the photos, each of which is held out in its turn."""
    part, (values, is_sure), trust = validation.part, validation.answers(level), validation.trust(level)
    familiarity, strangeness = fit_familiarity(
        validation.features, validation.vectors, part.strata, validation.folds
    )
    answers = Answers(values, strangeness, is_sure)
    sample = validation.features[:: len(part) // 500 + 1]
    return Head(trust, part, answers, validation.linear(), validation.calibration, familiarity, sample)


def validated_head(
    task: HeadTask,
    linear: Linear | None,
    familiarity: Familiarity,
    held_out: Part,
    outputs: Floats,
    level: float,
) -> Head:
    """For a network that gradients trained. `outputs` are raw, for photos that it did not learn from."""
    calibration = task.calibrate(outputs, held_out, np.arange(len(held_out)), None)
    values = calibration.apply(outputs)
    trust = task.trust(outputs, calibration, held_out, level)
    answers = Answers(values, np.zeros(len(values)), task.is_sure(values, trust))
    return Head(trust, held_out, answers, linear, calibration, familiarity)


def with_answers(
    graph: Graph, calibration: Calibration, familiarity: Familiarity, linear: Linear | None = None
) -> Graph:
    """A branch with the outputs that follow from the graph's features and logits alone."""
    graph = graph.branch()
    features = graph.op("Reshape", graph.cast(FEATURES, np.float32), ints(-1))
    calibration.emit(graph, graph.linear(features, linear.weight, linear.bias) if linear else LOGITS)
    graph.output(STRANGENESS, familiarity.emit(graph, features), np.float32, [])
    return graph


def finished_graph(backbone: Backbone, head: Head, task: HeadTask) -> bytes:
    """With the evidence for each class. Without classes it is for the first output, or else for the answer.

    That is where a head reads the layout: a needle is no sign of a larger number, but only of its own.
    """
    assert head.linear
    graph = with_answers(backbone.graph, head.calibration, head.familiarity, head.linear)
    weight, maps, layout = head.linear.weight, len(task.classes) or 1, slice(LAYOUT.width)
    if backbone.framing.layout and weight[layout].any():
        votes = layout_votes(graph, backbone.outputs[0], weight[layout], head.familiarity.centre[layout])
        evidence = _above_lowest(graph, votes)
    else:
        evidence = _evidence(graph, backbone, backbone.patch_weight(weight[:, :maps], head.sample), task)
    shape = maps, *backbone.grid
    graph.output(
        EVIDENCE, graph.op("Reshape", graph.op("Transpose", evidence), ints(*shape)), np.float32, shape
    )
    return graph.serialised()


def _evidence(graph: Graph, backbone: Backbone, weight: Floats, task: HeadTask) -> str:
    """Each last-layer patch's vote for an output, times its likeness to the class token.

    Earlier layers are left out: their tokens carry their position, which draws stripes.
    """
    op, patches = graph.op, backbone.patches(graph, -1)
    likeness = op("MatMul", graph.unit(patches), op("Transpose", backbone.summary(graph)))
    rivals = weight.mean(axis=1, keepdims=True) if task.is_exclusive else 0
    return op(
        "Mul", _above_lowest(graph, op("MatMul", patches, weight - rivals)), _above_lowest(graph, likeness)
    )


def _above_lowest(graph: Graph, rows: str) -> str:
    return graph.op("Sub", rows, graph.op("ReduceMin", rows, ints(0)))
