"""A frozen network as a graph from a photo to its features, ready for a head."""

from dataclasses import dataclass

from tellapart.model.graph import Graph


@dataclass(frozen=True)
class Backbone:
    """The graph's `features` output has the shape (taps, 2, width): after each tapped block, the class
    token and the mean patch token. `tokens` names the last block's tensor, (1, prefix + grid * grid, width),
    whose first `prefix` tokens belong to no patch.
    """

    name: str
    licence: str
    graph: Graph
    tokens: str
    prefix: int
    side: int
    grid: int
    width: int
