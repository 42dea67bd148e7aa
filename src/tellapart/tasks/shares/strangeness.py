"""How unlike the training photos each part of a photo is."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular

from tellapart.arrays import Floats
from tellapart.encoders.backbone import Backbone
from tellapart.encoders.graph import ints
from tellapart.encoders.runtime import CLASS_MAP, OFFSET, STRANGENESS_MAP
from tellapart.tasks.shares.class_map import Halves

# The variance granted to every direction, as a share of its own channel's.
FLOOR = 0.05
FAMILIAR_SHARE = 0.998
MOST_TOKENS = 16_000


@dataclass(frozen=True)
class Whitening:
    """Turns the familiar tokens of one tap into a ball whose mean squared radius is about 1."""

    tap: int
    weight: Floats
    bias: Floats


def fit_whitenings(tokens: Halves, rows: NDArray[np.intp], width: int) -> tuple[Whitening, ...]:
    """A middle tap notices strange surfaces, such as plain plastic, and the last one strange things."""
    last, sample = tokens.shape[1] // width - 1, rows[:: 1 + len(rows) // MOST_TOKENS]
    return tuple(
        _fit(tap, tokens[sample, tap * width : (tap + 1) * width]) for tap in sorted({last // 2, last})
    )


def distances(whitenings: tuple[Whitening, ...], tokens: Floats, grid: tuple[int, int]) -> Floats:
    squares = sum(
        np.square(
            np.split(tokens, tokens.shape[1] // len(each.bias), axis=1)[each.tap] @ each.weight + each.bias
        ).sum(axis=1)
        for each in whitenings
    )
    smoothed: Floats = smoothing(grid[0]) @ np.reshape(squares, grid) @ smoothing(grid[1]).T
    return smoothed


def smoothing(length: int) -> Floats:
    """Along one axis of the grid. One odd patch is chance; several side by side are a thing."""
    weights = 2 * np.eye(length) + np.eye(length, k=1) + np.eye(length, k=-1)
    normalised: Floats = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return normalised


def limit_of(held_out: list[Floats]) -> float:
    return max(1e-6, float(np.quantile(held_out, FAMILIAR_SHARE)))


def _fit(tap: int, tokens: Halves) -> Whitening:
    offsets = tokens.astype(np.float32)
    centre = offsets.mean(axis=0)
    offsets -= centre
    covariance = (offsets.T @ offsets).astype(np.float64) / len(offsets)
    covariance += np.diag(FLOOR * covariance.diagonal() + 1e-6)
    weight = (solve_triangular(cholesky(covariance), np.eye(len(centre))) / np.sqrt(len(centre))).astype(
        np.float32
    )
    return Whitening(tap, weight, -centre @ weight)


def with_strangeness(
    backbone: Backbone, whitenings: tuple[Whitening, ...], limit: float | Floats, cells: tuple[int, int]
) -> Backbone:
    """Adds a map of so many `cells`, which is above 1 past the `limit`. Each mapped class may have its own.

    The `OFFSET` is how far the mean patch lies from the familiar ones. It grows at a wrong scale, whereas
    single patches seem more familiar the smoother they get.
    """
    graph = backbone.graph.branch()
    op = graph.op
    whitened = [
        graph.linear(backbone.patches(graph, each.tap), each.weight, each.bias) for each in whitenings
    ]
    squares = op("Sum", *(op("ReduceSumSquare", each, ints(1)) for each in whitened))
    down, across = (
        smoothing(length)[np.arange(count) * length // count]
        for length, count in zip(backbone.grid, cells, strict=True)
    )
    smoothed = op("MatMul", op("MatMul", down, op("Reshape", squares, ints(*backbone.grid))), across.T)
    if isinstance(limit, float):
        graph.output(STRANGENESS_MAP, op("Div", smoothed, np.float32(limit)), np.float32, cells)
    else:
        limits = op("MatMul", op("Reshape", CLASS_MAP, ints(-1, len(limit))), limit[:, None])
        graph.output(
            STRANGENESS_MAP, op("Div", smoothed, op("Reshape", limits, ints(*cells))), np.float32, cells
        )
    offset = op("ReduceSumSquare", op("ReduceMean", whitened[0], ints(0)), ints(0, 1), keepdims=0)
    graph.output(OFFSET, offset, np.float32, [])
    return replace(backbone, graph=graph)
