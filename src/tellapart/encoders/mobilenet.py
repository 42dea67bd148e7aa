"""The MobileNetV4 family: a small convolutional network, assembled from weights in timm's layout."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import count, takewhile

import numpy as np

from tellapart.arrays import Floats
from tellapart.encoders.assembled import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Assembled,
    downloaded,
    expecting,
    mean_and_deviation,
)
from tellapart.encoders.encoder import Cost, Outputs
from tellapart.encoders.graph import Graph, ints
from tellapart.encoders.hub import WEIGHTS_FILE, HubFile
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

NAME, LICENCE, ARCHITECTURE = "mobilenetv4-small", "Apache-2.0", "mobilenetv4_conv_small"
PUBLISHED = {NAME: f"timm/{ARCHITECTURE}.e2400_r224_in1k"}
PAPER = (
    "Qin, D., Leichner, C., Delakis, M., et al. (2024). MobileNetV4: Universal Models for the Mobile "
    "Ecosystem. arXiv:2404.10518."
)
CITATIONS = {NAME: (PAPER,)}
DIGEST = "d8dfe62578e477d09458fdc79344e24c15752def9a61fe8ebb2df5fe313d5b31"
STRIDE, STAGES, EPSILON = 32, 5, 1e-5
WEIGHTS, FEATURES = 3_750_000, 2816
# Convolutions run in float32, so each counts as several of a transformer's int8 operations.
OPERATIONS_PER_CELL = 10_000_000


@dataclass(frozen=True)
class MobileNet(Assembled):
    def cost(self) -> Cost:
        return Cost(self.framing.views * math.prod(self.grid) * OPERATIONS_PER_CELL, WEIGHTS, FEATURES)

    def build(self, graph: Graph, views: str) -> Outputs:
        """The features are the channels' mean and deviation after the three middle stages.

        The last stage gives what the classifier was given, and its mean.
        """
        op = graph.op
        with expecting("a MobileNetV4 in timm's layout"):
            network = _Layers(graph, self.read())
            _, *middle, (last, width) = network.stages(views)
            mean = op("Flatten", op("GlobalAveragePool", last))
            kernel, bias = network.folded("conv_head", "norm_head")
        summary = op("Relu", graph.int8_linear(mean, kernel[:, :, 0, 0].T, bias))

        statistics = [each for maps, _ in middle for each in mean_and_deviation(graph, maps, 2, 3)]
        vectors = (
            *(Vector(n, quarter, half) for quarter, (_, n) in enumerate(middle, 1) for half in (True, False)),
            Vector(len(bias)),
            Vector(width, is_summary=False),
        )
        tokens = op("Transpose", op("Reshape", last, ints(0, width, -1)), perm=[0, 2, 1])
        shape = (sum(vector.width for vector in vectors),)
        features = graph.joined([*statistics, summary, mean])
        return Outputs(features, shape, vectors, (tokens,), 0, self.grid, width, is_projected=True)


def find(backbone: str, framing: Framing, on_progress: OnProgress) -> MobileNet | None:
    """By our name or timm's. A folder's weights must have been trained on colours scaled as these were."""
    repository = PUBLISHED[NAME]
    if timm_name(backbone) in (NAME, ARCHITECTURE, timm_name(repository)):
        read = partial(downloaded, file := HubFile(repository))
        return MobileNet(NAME, LICENCE, STRIDE, read, published=file).at(framing)

    if not (folder := weights_folder(backbone)):
        return None
    config, read = config_in(folder), partial(read_tensors, folder / WEIGHTS_FILE)
    stated = config.get("pretrained_cfg")
    if config.get("architecture", ARCHITECTURE) != ARCHITECTURE or config.get("model_args"):
        return None
    if isinstance(stated, dict) and stated.get("mean", [0.485, 0.456, 0.406]) != [0.485, 0.456, 0.406]:
        return None
    if not {"blocks.0.1.conv.weight", "norm_head.weight"} <= (tensors := read()).keys():
        return None
    known = digest_of(tensors) == DIGEST
    name, licence = (NAME, LICENCE) if known else ("MobileNetV4, local weights", LOCAL_LICENCE)
    return MobileNet(name, licence, STRIDE, read).at(framing)


@dataclass(frozen=True)
class _Layers:
    """The tensors' names and shapes say what each block is."""

    graph: Graph
    tensors: Tensors

    def stages(self, views: str) -> list[tuple[str, int]]:
        """The maps after each, and their number of channels. All but the last begin by halving the sides."""
        op, stages = self.graph.op, []
        # The borders are padded with the mean colour, so it cannot fold into the first bias.
        pictures = self.graph.cast(op("Transpose", views, perm=[0, 3, 1, 2]), np.float32)
        scaled = op("Mul", op("Sub", pictures, IMAGENET_MEAN[:, None, None]), 1 / IMAGENET_STD[:, None, None])
        maps, channels = op("Relu", self._convolve(scaled, "conv_stem", "bn1", 2)), 0
        blocks = {".".join(name.split(".")[:3]) for name in self.tensors}
        for stage in range(STAGES):
            for index, block in enumerate(
                takewhile(blocks.__contains__, (f"blocks.{stage}.{n}" for n in count()))
            ):
                stride = 2 if index == 0 and stage < STAGES - 1 else 1
                if f"{block}.conv.weight" in self.tensors:
                    maps = op("Relu", self._convolve(maps, f"{block}.conv", norm := f"{block}.bn1", stride))
                else:
                    maps, norm = self._bottleneck(maps, block, stride), f"{block}.pw_proj.bn"
                channels = len(self.tensors[f"{norm}.bias"])
            stages.append((maps, channels))
        return stages

    def folded(self, convolution: str, norm: str) -> tuple[Floats, Floats]:
        """The kernel and bias of a convolution with its batch norm."""
        gain, bias, mean, variance = (
            self.tensors[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        factors = gain / np.sqrt(variance + EPSILON)
        return self.tensors[f"{convolution}.weight"] * factors[:, None, None, None], bias - mean * factors

    def _bottleneck(self, given: str, block: str, stride: int) -> str:
        maps = given
        for layer in ("dw_start", "pw_exp", "dw_mid", "pw_proj"):
            if layer.startswith("pw") or f"{block}.{layer}.conv.weight" in self.tensors:
                step = stride if layer == "dw_mid" else 1
                maps = self._convolve(maps, f"{block}.{layer}.conv", f"{block}.{layer}.bn", step)
                maps = self.graph.op("Relu", maps) if layer in ("pw_exp", "dw_mid") else maps
        return self.graph.op("Add", maps, given) if stride == 1 else maps

    def _convolve(self, maps: str, convolution: str, norm: str, stride: int) -> str:
        kernel, bias = self.folded(convolution, norm)
        groups, pad = len(kernel) if ".dw_" in convolution else 1, kernel.shape[-1] // 2
        return self.graph.op(
            "Conv", maps, self.graph.halved(kernel), bias, group=groups, pads=[pad] * 4, strides=[stride] * 2
        )
