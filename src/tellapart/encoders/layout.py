"""Features that keep where things are, which pooling loses: a coarse grid of any encoder's patch tokens."""

import math
from dataclasses import replace

import numpy as np

from tellapart.arrays import Floats
from tellapart.encoders.encoder import Encoder, Outputs
from tellapart.encoders.graph import Graph, ints
from tellapart.records.card import Vector

# A random projection to so few channels does nearly as well as the tokens' full width.
CELLS, CHANNELS = 4, 128
LAYOUT = Vector(CELLS**2 * CHANNELS, is_summary=False, is_layout=True)


def keeping_layout(encoder: Encoder, is_wanted: bool) -> Encoder:
    """An exported graph has to agree with its twin, which gives no layout."""
    if not is_wanted or encoder.is_exported:
        return encoder
    return encoder.at(replace(encoder.framing, layout=True))


def feature_count(encoder: Encoder) -> int:
    return encoder.cost().features + LAYOUT.width * encoder.framing.layout


def with_layout(graph: Graph, outputs: Outputs, views: int) -> Outputs:
    """It comes first among the features. Every view gets the whole photo's, so a mirror cannot blur it."""
    op = graph.op
    cells = _projected(graph, outputs, _pooling(outputs.grid))
    layout = op("MatMul", np.ones((views, 1)), op("Reshape", cells, ints(1, -1)))
    features = graph.joined([layout, op("Flatten", outputs.features)])
    width = LAYOUT.width + math.prod(outputs.shape)
    return replace(outputs, features=features, shape=(width,), vectors=(LAYOUT, *outputs.vectors))


def layout_votes(graph: Graph, outputs: Outputs, weight: Floats, mean: Floats) -> str:
    """How far each patch pushes a head's outputs the way that the whole layout does: (patches, 1).

    `weight` is the head's, on the layout, and `mean` is the usual layout.
    """
    op, pooling, shape = graph.op, _pooling(outputs.grid), ints(CELLS**2, CHANNELS)
    # Each patch's share in each cell adds up to 1.
    spreading = graph.constant((pooling / pooling.sum(axis=0)).T)
    usual = op("MatMul", spreading, mean.reshape(shape))
    unusual = op("Sub", _projected(graph, outputs), usual)
    pushed = op("MatMul", op("Reshape", op("MatMul", pooling, unusual), ints(-1)), weight)
    along = op("MatMul", spreading, op("Reshape", op("MatMul", weight, pushed), shape))
    return op("ReduceSum", op("Mul", unusual, along), ints(1))


def _projected(graph: Graph, outputs: Outputs, pooling: Floats | None = None) -> str:
    """The whole photo's patches, or their pooled cells, with every layer's channels side by side."""
    op, rng, layers = graph.op, np.random.default_rng(0), []
    for tokens in outputs.tokens:
        rows = op("Gather", tokens, np.int64(0))
        if pooling is None:
            rows = graph.part(rows, outputs.prefix, outputs.prefix + math.prod(outputs.grid))
        else:
            rows = op("MatMul", np.pad(pooling, [(0, 0), (outputs.prefix, 0)]), rows)
        signs = rng.choice([-1, 1], (outputs.width, CHANNELS // len(outputs.tokens)))
        layers.append(op("MatMul", rows, signs / math.sqrt(outputs.width)))
    return graph.joined(layers)


def _pooling(grid: tuple[int, int]) -> Floats:
    return np.kron(*map(_shares, grid))


def _shares(patches: int) -> Floats:
    """Of each patch in each cell, along one side."""
    fine = np.eye(patches).repeat(CELLS, axis=0)
    shares: Floats = fine.reshape(CELLS, patches, patches).mean(axis=1)
    return shares
