"""What every family of pretrained networks provides, and the list of the families."""

import math
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol, Self

from tellapart.encoders.graph import Graph
from tellapart.errors import OptionError
from tellapart.progress import OnProgress
from tellapart.records.card import LARGEST_SIZE, SMALLEST_SIZE, Framing, Vectors

# Each is a module whose `find` gives an encoder for a name or a folder of its own. The first to do so wins.
FAMILIES = (
    "tellapart.encoders.siglip",
    "tellapart.encoders.mobilenet",
    "tellapart.encoders.dinov2",
    "tellapart.encoders.timm",
)


@dataclass(frozen=True)
class Outputs:
    """The tensors that an encoder adds to a graph, for each view of a photo.

    `features` is (views, *shape), and flattens to `vectors`. Each of `tokens` is (views, prefix + the cells
    of `grid`, width) after some layer, the last one last; the first `prefix` belong to no patch.
    With `is_projected`, the last two vectors are a summary that further layers made, and the mean patch.
    `hidden` has what enters each block, for a family that can be tuned.
    """

    features: str
    shape: tuple[int, ...]
    vectors: Vectors
    tokens: tuple[str, ...]
    prefix: int
    grid: tuple[int, int]
    width: int
    is_projected: bool = False
    hidden: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cost:
    """`operations` are for one photo, on a scale on which all families can be compared."""

    operations: float
    weights: int
    features: int


class Encoder(Protocol):
    """A network with its weights, at one framing. It is hashable, and equal to another that does the same."""

    @property
    def name(self) -> str:
        """What the model file calls it, so never a path."""

    @property
    def licence(self) -> str: ...

    @property
    def framing(self) -> Framing: ...

    @property
    def is_exported(self) -> bool:
        """Whether its graph is exported from its `twin()` in PyTorch. Such an encoder is used alone."""

    def at(self, framing: Framing) -> Self:
        """At the nearest framing that it can take."""

    def cost(self) -> Cost:
        """Known without a download."""

    def fetch(self, on_progress: OnProgress, deadline: float = math.inf) -> None:
        """Downloads the weights, unless they are here."""

    def missing_bytes(self) -> int:
        """What `fetch` still has to download. Known without the network."""

    def build(self, graph: Graph, views: str) -> Outputs:
        """`views` is uint8, (views, height, width, 3)."""


def open_encoder(backbone: str, size: int, on_progress: OnProgress) -> Encoder:
    """By its name or folder. Nothing large is downloaded before it is needed."""
    if not SMALLEST_SIZE <= size <= LARGEST_SIZE:
        raise OptionError(f"--size must be from {SMALLEST_SIZE} to {LARGEST_SIZE}, not {size}.")
    found = (import_module(family).find(backbone, Framing(size, size), on_progress) for family in FAMILIES)
    encoder: Encoder = next(filter(None, found))
    return encoder


def citations_for(name: str) -> tuple[str, ...]:
    """The papers behind an encoder's weights, where its family declares any."""
    return tuple(each for family in FAMILIES for each in import_module(family).CITATIONS.get(name, ()))


def published_names() -> list[str]:
    """Those that the plain install has."""
    return [name for family in FAMILIES for name in import_module(family).PUBLISHED]
