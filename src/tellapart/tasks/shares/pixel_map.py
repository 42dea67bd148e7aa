"""The small network that gives each pixel a class, from local filters and the patch tokens around it.

Tokens know what a region is, but not where its edges run inside a patch. Filters know the edges.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.ndimage import gaussian_filter1d

from tellapart.arrays import Floats, Labels, Rows
from tellapart.encoders.backbone import Backbone
from tellapart.encoders.graph import Graph, ints
from tellapart.encoders.runtime import CLASS_MAP
from tellapart.tasks.shares.class_map import AdamW, Halves, all_patches, softmax, with_tokens

FILTERS = "filters"
BLURS, COLOUR_BLURS = (1, 2, 4, 8, 16), (2, 8)
# A window with less contrast than this is flat, and its noise is not blown up.
LEAST_CONTRAST = 0.02
FILTER_COUNT = 5 + 2 * len(COLOUR_BLURS) + 2 * len(BLURS) + 3 * (len(BLURS) - 1)


def showing_inputs(backbone: Backbone) -> bytes:
    """A graph with the `TOKENS` of a window, and its `FILTERS`, which have a column for each pixel."""
    graph, framing = with_tokens(backbone), backbone.framing
    graph.output(
        FILTERS, _filters(graph, backbone), np.float32, [FILTER_COUNT, framing.height * framing.width]
    )
    return graph.serialised()


def _filters(graph: Graph, backbone: Backbone) -> str:
    """Brightness, colour and, relative to the window's contrast, blurs, slopes, curvatures and roughness."""
    op, height, width = graph.op, backbone.framing.height, backbone.framing.width

    def blur(planes: str, sigmas: tuple[int, ...]) -> str:
        """As matrix products, which every runtime is quick at."""
        down, across = (
            np.stack([gaussian_filter1d(np.eye(length), sigma, axis=0) for sigma in sigmas])
            for length in (height, width)
        )
        return op("MatMul", op("MatMul", graph.halved(down), planes), graph.halved(across.swapaxes(1, 2)))

    def length(*parts: str) -> str:
        return op("Sqrt", op("Add", *(op("Mul", part, part) for part in parts)))

    pixels = op("Reshape", graph.cast(backbone.view, np.float32), ints(-1, 3))
    opponents = np.array([[1, 1, 1], [3, -3, 0], [1, 1, -2]]) / (3 * 255)
    planes = op("Reshape", op("MatMul", opponents, op("Transpose", pixels)), ints(3, height, width))
    grey, tints = graph.part(planes, 0, 1), (graph.part(planes, at, at + 1) for at in (1, 2))
    centred = op("Sub", grey, mean := op("ReduceMean", grey, ints(1, 2)))
    contrast = op("Sqrt", op("ReduceMean", op("Mul", centred, centred), ints(1, 2)))
    plain = op("Div", centred, contrast := op("Add", contrast, np.float32(LEAST_CONTRAST)))
    blurred = blur(plain, BLURS)
    detail = op("Sub", plain, blurred)
    roughness = op("Sqrt", blur(op("Mul", detail, detail), tuple(3 * each // 2 + 1 for each in BLURS)))
    light = op("Add", op("Mul", graph.part(blurred, 3, 4), contrast), mean)

    down, across = (np.array(np.gradient(np.eye(length), axis=0)) for length in (height, width))
    down_, across_, finer = graph.constant(down), graph.constant(across.T), graph.part(blurred, 0, -1)
    y, x = op("MatMul", down_, finer), op("MatMul", finer, across_)
    yy, xx, xy = op("MatMul", down_, y), op("MatMul", x, across_), op("MatMul", y, across_)
    shapes = length(y, x), op("Add", yy, xx), length(op("Sub", yy, xx), op("Add", xy, xy))
    colours = [blur(tint, COLOUR_BLURS) for tint in tints]
    every = graph.joined([planes, light, plain, blurred, roughness, *shapes, *colours], axis=0)
    return op("Reshape", every, ints(FILTER_COUNT, -1))


# The tokens' main directions, and their spread beside a filter's. With more, the net learns photos by heart.
DIRECTIONS, TOKEN_SPREAD = 256, 0.3


@dataclass(frozen=True)
class Reduction:
    weight: Floats
    bias: Floats

    @classmethod
    def of(cls, tokens: Halves) -> Self:
        """Principal components, which need no labels."""
        sample = tokens.astype(np.float32)
        mean, spread = sample.mean(axis=0), sample.std(axis=0) + np.float32(1e-3)
        sample = (sample - mean) / spread
        width = len(mean)
        variances, directions = eigh(
            sample.T @ sample / len(sample), subset_by_index=(max(0, width - DIRECTIONS), width - 1)
        )
        weight = directions / spread[:, None] * np.float32(TOKEN_SPREAD / np.sqrt(variances.mean() + 1e-9))
        return cls(weight, -mean @ weight)

    def at(self, tokens: Halves, backbone: Backbone, pixels: NDArray[np.intp]) -> Floats:
        """A window's tokens at these rows and columns."""
        down, across = (each[at] for each, at in zip(_interpolation(backbone), pixels.T, strict=True))
        weights = (down[:, :, None] * across[:, None]).reshape(len(pixels), -1)
        reduced: Floats = weights @ (tokens.astype(np.float32) @ self.weight + self.bias)
        return reduced


def _interpolation(backbone: Backbone) -> Iterator[Floats]:
    """Down and then across: each patch's weight in each pixel."""
    for count, length in zip(backbone.grid, (backbone.framing.height, backbone.framing.width), strict=True):
        places = np.clip((np.arange(length) + 0.5) * count / length - 0.5, 0, count - 1)
        yield np.maximum(1 - np.abs(places[:, None] - np.arange(count)), 0).astype(np.float32)


HIDDEN, BATCH, RATE, DECAY = (64, 32), 512, 1e-2, 0.3
# With many more, a map that hesitates would give everything to one class.
EM_ROUNDS = 4


@dataclass(frozen=True)
class PixelNet:
    """Its inputs are a pixel's filters, and then its reduced tokens."""

    weights: list[Floats]
    biases: list[Floats]

    def layers(self, inputs: Floats) -> list[Floats]:
        """From the inputs to the logits."""
        layers = [inputs]
        for weight, bias in zip(self.weights, self.biases, strict=True):
            layers.append(layers[-1] @ weight + bias)
            if len(layers) <= len(self.weights):
                np.maximum(layers[-1], 0, out=layers[-1])
        return layers

    def shares(self, inputs: Halves) -> Floats:
        return softmax(self.layers(inputs.astype(np.float32))[-1])

    def with_priors_of(self, inputs: Halves, priors: Floats) -> Self:
        """Scribbles show a rare class as much as a common one, so its real share is estimated, by EM."""
        logits, shift = self.layers(inputs.astype(np.float32))[-1], np.zeros_like(self.biases[-1])
        for _ in range(EM_ROUNDS):
            shift[:] = np.log((softmax(logits + shift).mean(axis=0) + 1e-4) / (priors + 1e-4))
        return replace(self, biases=[*self.biases[:-1], self.biases[-1] + shift])


def fit_pixel_net(
    inputs: Halves, labels: Labels, rows: Rows, priors: Floats, steps: int, token_noise: float, rng: Generator
) -> PixelNet:
    """Learns from `rows`, in which rare classes may be more common than their `priors`."""
    sample = inputs[rng.choice(rows, 4096)].astype(np.float32)
    mean, scale = sample.mean(axis=0), np.ones(sample.shape[1], np.float32)
    scale[:FILTER_COUNT] = 1 / (sample[:, :FILTER_COUNT].std(axis=0) + 1e-3)
    noise: NDArray[np.float32] = rng.standard_normal((16 * BATCH, len(mean)), np.float32) * token_noise
    noise[:, :FILTER_COUNT] = 0
    noise -= mean * scale
    shapes = list(pairwise((len(mean), *HIDDEN, len(priors))))
    net = PixelNet(
        [rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for shape in shapes],
        [np.zeros(width, np.float32) for _, width in shapes],
    )
    optimiser = AdamW(net.weights + net.biases, [1.0] * 2 * len(shapes), DECAY)
    for step in range(1, steps + 1):
        batch, start = rng.choice(rows, BATCH), rng.integers(len(noise) - BATCH)
        *layers, logits = net.layers(inputs[batch] * scale + noise[start : start + BATCH])
        slopes = [softmax(logits)]
        slopes[0][np.arange(BATCH), labels[batch]] -= 1
        for layer, weight in zip(layers[:0:-1], net.weights[:0:-1], strict=True):
            slopes.insert(0, slopes[0] @ weight.T * (layer > 0))
        gradients = (layer.T @ slope for layer, slope in zip(layers, slopes, strict=True))
        optimiser.step(
            (*gradients, *(each.sum(0) for each in slopes)), RATE * min(step / 20, 1 - step / steps)
        )

    seen = np.bincount(labels[rows], minlength=len(priors)) / len(rows)
    net.biases[-1] += np.log((priors + 1e-6) / (seen + 1e-4))
    net.weights[0] *= scale[:, None]
    net.biases[0] -= mean @ net.weights[0]
    return net


def with_pixel_map(backbone: Backbone, reduction: Reduction, net: PixelNet) -> Backbone:
    """The first layer is linear, so the tokens go through it before they are spread over the pixels."""
    graph, (height, width) = backbone.graph.branch(), (backbone.framing.height, backbone.framing.width)
    op, (of_filters, of_tokens) = graph.op, np.split(net.weights[0], [FILTER_COUNT])
    patches = graph.linear(
        all_patches(graph, backbone), reduction.weight @ of_tokens, reduction.bias @ of_tokens + net.biases[0]
    )
    planes = op("Reshape", op("Transpose", patches), ints(-1, *backbone.grid))
    down, across = _interpolation(backbone)
    spread = op("Reshape", op("MatMul", down, op("MatMul", planes, across.T)), ints(-1, height * width))
    layer = op("Add", op("MatMul", of_filters.T, _filters(graph, backbone)), spread)
    for weight, bias in zip(net.weights[1:], net.biases[1:], strict=True):
        layer = op("Add", op("MatMul", weight.T, op("Relu", layer)), bias[:, None])
    # Softmax is slow along a short axis.
    powers = op("Exp", op("Max", op("Sub", layer, op("ReduceMax", layer, ints(0))), np.float32(-30)))
    shares = op("Transpose", op("Div", powers, op("ReduceSum", powers, ints(0))))
    graph.output(
        CLASS_MAP, op("Reshape", shares, ints(height, width, -1)), np.float32, [height, width, len(bias)]
    )
    return replace(backbone, graph=graph)
