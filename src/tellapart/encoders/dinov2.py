"""The DINOv2 family: a vision transformer, assembled in int8 from weights in timm's layout."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from tellapart.encoders.assembled import IMAGENET_MEAN, IMAGENET_STD, Assembled, downloaded, expecting
from tellapart.encoders.encoder import Cost, Outputs
from tellapart.encoders.graph import Graph
from tellapart.encoders.hub import WEIGHTS_FILE, HubFile
from tellapart.encoders.transformer import TAPS, Transformer, depth_of, operations
from tellapart.encoders.weights import (
    LOCAL_LICENCE,
    Tensors,
    config_in,
    digest_of,
    read_tensors,
    timm_name,
    weights_folder,
)
from tellapart.progress import OnProgress
from tellapart.records.card import Framing, Vector

LAYOUT = "a DINOv2 in timm's layout"
SHAPES = {"small": (12, 384), "base": (12, 768), "large": (24, 1024), "giant": (40, 1536)}
PUBLISHED = {
    f"dinov2-{size}{suffix}": f"timm/vit_{size}_patch14{infix}_dinov2.lvd142m"
    for size in SHAPES
    for suffix, infix in (("", ""), ("-reg4", "_reg4"))
}
PAPER = (
    "Oquab, M., Darcet, T., Moutakanni, T., et al. (2023). DINOv2: Learning Robust Visual Features without "
    "Supervision. arXiv:2304.07193."
)
REGISTERS_PAPER = (
    "Darcet, T., Oquab, M., Mairal, J. and Bojanowski, P. (2023). Vision Transformers Need Registers. "
    "arXiv:2309.16588."
)
CITATIONS = {name: (PAPER, REGISTERS_PAPER) if name.endswith("-reg4") else (PAPER,) for name in PUBLISHED}
# As the model cards say. Their config.json files still name the licence of DINOv2's first release.
LICENCE = "Apache-2.0"
# Only these weights, known by their digest, are spared an int8 scale for each token.
WITHOUT_OUTLIERS = {"8de6bfcdb006071dd24a6655f35ea29395bbbc5f1ccec7b9e3e2a1ef2a5f5054": "dinov2-small"}


@dataclass(frozen=True)
class Weights:
    """`name` goes into the model file, so for a folder it is not the path."""

    name: str
    licence: str
    tensors: Tensors

    @property
    def depth(self) -> int:
        return depth_of(self.tensors)

    @cached_property
    def has_outliers(self) -> bool:
        return digest_of(self.tensors) not in WITHOUT_OUTLIERS


@dataclass(frozen=True)
class Dinov2(Assembled):
    depth: int
    width: int

    @classmethod
    def of(cls, weights: Weights, read: Callable[[], Tensors]) -> Self:
        with expecting(LAYOUT):
            width, _, patch, _ = weights.tensors["patch_embed.proj.weight"].shape
        return cls(weights.name, weights.licence, patch, read, weights.depth, width)

    def cost(self) -> Cost:
        each_view = operations(self.depth, self.width, math.prod(self.grid))
        return Cost(self.framing.views * each_view, 12 * self.depth * self.width**2, TAPS * 2 * self.width)

    def weights(self) -> Weights:
        return Weights(self.name, self.licence, self.read())

    def build(self, graph: Graph, views: str) -> Outputs:
        """The features are the class token and the mean patch token after each quarter of the blocks."""
        weights = self.weights()
        tensors = weights.tensors
        with expecting(LAYOUT):
            network = Transformer(graph, tensors, has_outliers=weights.has_outliers)
            positions = tensors["pos_embed"][0]
            if "reg_token" in tensors:
                first = np.concatenate([tensors["cls_token"], tensors["reg_token"]], axis=1)
            else:
                first, positions = tensors["cls_token"] + positions[0], positions[1:]
            patches = network.patches(views, self.framing, IMAGENET_MEAN, IMAGENET_STD, positions)
            tokens = graph.op("Concat", first.repeat(self.framing.views, axis=0), patches, axis=1)
            taps = network.tapped(hidden := network.hidden(tokens))
        prefix, cells = first.shape[1], math.prod(self.grid)
        pooling = np.zeros((2, prefix + cells), np.float32)
        pooling[0, 0], pooling[1, prefix:] = 1, 1 / cells
        features = graph.joined([graph.op("MatMul", pooling, tap) for tap in taps], axis=1)
        vectors = tuple(Vector(self.width, tap + 1, half) for tap in range(TAPS) for half in (True, False))
        return Outputs(
            features, (TAPS, 2, self.width), vectors, taps, prefix, self.grid, self.width, hidden=hidden[:-1]
        )


def find(backbone: str, framing: Framing, on_progress: OnProgress) -> Dinov2 | None:
    """By our name or timm's. A folder is taken for a DINOv2 unless it says otherwise."""
    wanted = timm_name(backbone).removesuffix(".lvd142m")
    for name, repository in PUBLISHED.items():
        if wanted in (name, timm_name(repository).removesuffix(".lvd142m")):
            read = partial(downloaded, file := HubFile(repository))
            return Dinov2(name, LICENCE, 14, read, *SHAPES[name.split("-")[1]], published=file).at(framing)

    if not (folder := weights_folder(backbone)) or "dinov2" not in str(
        config_in(folder).get("architecture", "dinov2")
    ):
        return None
    read = partial(read_tensors, folder / WEIGHTS_FILE)
    tensors = read()
    known = WITHOUT_OUTLIERS.get(digest_of(tensors))
    weights = Weights(known, LICENCE, tensors) if known else Weights("local weights", LOCAL_LICENCE, tensors)
    return Dinov2.of(weights, read).at(framing)
