"""The small network that turns a patch token into the classes' shares of the cells under it."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from tellapart.arrays import Floats
from tellapart.encoders.backbone import Backbone
from tellapart.encoders.graph import Graph, ints
from tellapart.encoders.runtime import CLASS_MAP, TOKENS

Halves = NDArray[np.float16]

HIDDEN, STEPS, BATCH = 64, 900, 256
RATE, DECAY, DROPOUT = 1e-3, 2.0, 0.4
# A little doubt in every cell would add up to a share for each absent class.
INVERSE_TEMPERATURE = 4.0
# Pulls cells that are confidently wrong, where the bounded loss is flat.
CROSS_ENTROPY = 0.05


@dataclass(frozen=True)
class MapHead:
    """`outer` has the shape (hidden, cells under a token, classes)."""

    inner: Floats
    inner_bias: Floats
    outer: Floats
    outer_bias: Floats

    def shares(self, tokens: Floats) -> Floats:
        """Tokens x cells x classes."""
        hidden = np.maximum(tokens @ self.inner + self.inner_bias, 0)
        return softmax(np.tensordot(hidden, self.outer, 1) + self.outer_bias)


def fit_head(tokens: Halves, targets: Halves, rows: NDArray[np.intp], rng: Generator) -> MapHead:
    """Learns from `rows`, by AdamW on a smoothed absolute error.

    That loss is bounded, so the stray stones in a photo that is labelled silt cannot drag the map along.
    """
    sample = tokens[rng.choice(rows, 4096)].astype(np.float32)
    mean, scale = sample.mean(axis=0), 1 / (sample.std(axis=0) + np.float32(1e-3))
    width, shape = tokens.shape[1], targets.shape[1:]
    inner = rng.normal(0, 0.5 / np.sqrt(width), (width, HIDDEN)).astype(np.float32)
    inner_bias, outer, outer_bias = (np.zeros(each, np.float32) for each in (HIDDEN, (HIDDEN, *shape), shape))
    optimiser = AdamW([inner, inner_bias, outer, outer_bias], [1, 3, 3, 3], DECAY)
    for step in range(1, STEPS + 1):
        batch = rng.choice(rows, BATCH)
        kept = (rng.random(width) > DROPOUT) * scale / np.float32(1 - DROPOUT)
        inputs = (tokens[batch] - mean) * kept
        hidden = np.maximum(inputs @ inner + inner_bias, 0)
        shares = softmax(np.tensordot(hidden, outer, 1) + outer_bias)
        misses = shares - targets[batch]
        slopes = np.tanh(5 * misses)
        at_logits = shares * (slopes - (slopes * shares).sum(axis=2, keepdims=True)) + CROSS_ENTROPY * misses
        at_hidden = np.tensordot(at_logits, outer, ((1, 2), (1, 2))) * (hidden > 0)
        gradients = (
            inputs.T @ at_hidden,
            at_hidden.sum(0),
            np.tensordot(hidden.T, at_logits, 1),
            at_logits.sum(0),
        )
        optimiser.step(gradients, RATE * min(step / 20, 1 - step / STEPS))
    inner *= scale[:, None]
    return MapHead(
        inner, inner_bias - mean @ inner, INVERSE_TEMPERATURE * outer, INVERSE_TEMPERATURE * outer_bias
    )


class AdamW:
    def __init__(self, weights: list[Floats], paces: list[float], decay: float) -> None:
        self._parts = [(each, pace, 0 * each, 0 * each) for each, pace in zip(weights, paces, strict=True)]
        self._steps, self._decay = 0, decay

    def step(self, gradients: tuple[Floats, ...], rate: float) -> None:
        self._steps += 1
        unbiased = (1 - 0.99**self._steps) ** 0.5
        for (weights, pace, mean, square), gradient in zip(self._parts, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            weights *= 1 - rate * self._decay
            weights -= rate * pace * unbiased * mean / (np.sqrt(square) + 1e-6)


def softmax(logits: Floats) -> Floats:
    # The floor keeps out subnormal numbers, which are very slow to multiply.
    powers = np.exp(np.maximum(logits - logits.max(axis=-1, keepdims=True), -30))
    shares: Floats = powers / powers.sum(axis=-1, keepdims=True)
    return shares


def with_tokens(backbone: Backbone) -> Graph:
    """A branch whose `TOKENS` output has a row for each patch, with all the taps side by side."""
    graph = backbone.graph.branch()
    shape = [math.prod(backbone.grid), len(backbone.outputs[0].tokens) * backbone.width]
    graph.output(TOKENS, all_patches(graph, backbone), np.float32, shape)
    return graph


def all_patches(graph: Graph, backbone: Backbone) -> str:
    return graph.joined([backbone.patches(graph, layer) for layer in range(len(backbone.outputs[0].tokens))])


def with_map(backbone: Backbone, head: MapHead, split: int) -> Backbone:
    """Each patch becomes `split` by `split` cells."""
    graph, (rows, columns) = backbone.graph.branch(), backbone.grid
    op, cells = graph.op, [rows * split, columns * split]
    hidden = op("Relu", graph.linear(all_patches(graph, backbone), head.inner, head.inner_bias))
    logits = graph.linear(hidden, head.outer.reshape(len(head.outer), -1), head.outer_bias.ravel())
    in_order = op("Transpose", op("Reshape", logits, ints(rows, columns, split, -1)), perm=[0, 2, 1, 3])
    shares = op("Softmax", op("Reshape", in_order, ints(*cells, -1)))
    graph.output(CLASS_MAP, shares, np.float32, [*cells, head.outer.shape[-1]])
    return replace(backbone, graph=graph)
