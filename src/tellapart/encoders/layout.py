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
    op, rng = graph.op, np.random.default_rng(0)
    pooling = np.pad(np.kron(*map(_shares, outputs.grid)), [(0, 0), (outputs.prefix, 0)])
    shape, layers = (outputs.width, CHANNELS // len(outputs.tokens)), []
    for tokens in outputs.tokens:
        cells = op("MatMul", pooling, op("Gather", tokens, np.int64(0)))
        layers.append(op("MatMul", cells, rng.choice([-1, 1], shape) / math.sqrt(outputs.width)))
    layout = op("MatMul", np.ones((views, 1)), op("Reshape", graph.joined(layers), ints(1, -1)))
    features = graph.joined([layout, op("Flatten", outputs.features)])
    width = LAYOUT.width + math.prod(outputs.shape)
    return replace(outputs, features=features, shape=(width,), vectors=(LAYOUT, *outputs.vectors))


def _shares(patches: int) -> Floats:
    """Of each patch in each cell, along one side."""
    fine = np.eye(patches).repeat(CELLS, axis=0)
    shares: Floats = fine.reshape(CELLS, patches, patches).mean(axis=1)
    return shares
