"""The SigLIP family: the image half of a network that learned from captions, assembled in int8."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from tellapart.arrays import Floats
from tellapart.encoders.assembled import Assembled, downloaded, expecting, mean_and_deviation
from tellapart.encoders.encoder import Cost, Outputs
from tellapart.encoders.graph import Graph
from tellapart.encoders.hub import WEIGHTS_FILE, HubFile
from tellapart.encoders.transformer import TAPS, Transformer, depth_of, operations
from tellapart.encoders.weights import (
    LOCAL_LICENCE,
    LazyTensors,
    Tensors,
    digest_of,
    read_tensors,
    weights_folder,
)
from tellapart.progress import OnProgress
from tellapart.records.card import Framing, Vector

NAME, LICENCE = "siglip-base", "Apache-2.0"
PUBLISHED = {NAME: "google/siglip-base-patch16-224"}
PAPER = (
    "Zhai, X., Mustafa, B., Kolesnikov, A. and Beyer, L. (2023). Sigmoid Loss for Language Image "
    "Pre-Training. arXiv:2303.15343."
)
CITATIONS = {NAME: (PAPER,)}
IMAGE_HALF = HubFile(PUBLISHED[NAME], part=("vision_model.",))
TEXT_HALF = HubFile(PUBLISHED[NAME], part=("text_model.", "logit_"))
DIGEST = "7dfb1b64a8ff95dad50aac846133dd5447ff9a6a4fc65124409ef3849e49b421"
LAYOUT = "a SigLIP in the layout of Transformers"
MID_GREY = np.full(3, 127.5, np.float32)
# From the names in the published file to timm's, in this order.
RENAMED = {
    r"embeddings\.patch_embedding": "patch_embed.proj",
    r"embeddings\.position_embedding\.weight": "pos_embed",
    r"embeddings\.token_embedding": "token_embed",
    r"encoder\.layers": "blocks",
    r"post_layernorm|final_layer_norm": "norm",
    r"layer_?norm": "norm",
    r"self_attn\.[qkv]_proj": "attn.qkv",
    r"self_attn\.out_proj": "attn.proj",
    r"head\.attention\.in_proj_": "attn_pool.qkv.",
    r"head\.attention\.out_proj": "attn_pool.proj",
    r"head\.probe": "attn_pool.latent",
    r"head\.(?=mlp|norm)": "attn_pool.",
}


@dataclass(frozen=True)
class Siglip(Assembled):
    depth: int
    width: int

    def cost(self) -> Cost:
        each_view = operations(self.depth, self.width, math.prod(self.grid))
        return Cost(
            self.framing.views * each_view, 12 * (self.depth + 1) * self.width**2, TAPS * 2 * self.width
        )

    def build(self, graph: Graph, views: str) -> Outputs:
        """The features are the tokens' mean and deviation after each quarter of the blocks.

        The last quarter gives the embedding, which is of length 1 and comparable with a text's, and the mean.
        """
        with expecting(LAYOUT):
            network = transformer(graph, self.read())
            positions = network.tensors["pos_embed"]
            taps = network.taps(network.patches(views, self.framing, MID_GREY, MID_GREY, positions))
            embedding = graph.unit(graph.op("Flatten", _pooled(network, taps[-1], self.framing.views)))
        *early, (last_mean, _) = (mean_and_deviation(graph, tap, 1) for tap in taps)
        features = graph.joined([*(each for pair in early for each in pair), embedding, last_mean])
        vectors = tuple(Vector(self.width, tap + 1, half) for tap in range(TAPS) for half in (True, False))
        return Outputs(
            features, (TAPS, 2, self.width), vectors, taps, 0, self.grid, self.width, is_projected=True
        )


def find(backbone: str, framing: Framing, on_progress: OnProgress) -> Siglip | None:
    """By our name or the hub's, or a folder with the hub's file."""
    if re.sub("^hf[-_]hub:", "", backbone.strip().lower()) in (NAME, PUBLISHED[NAME]):
        read = partial(_image_half, partial(downloaded, IMAGE_HALF))
        return Siglip(NAME, LICENCE, 16, read, 12, 768, published=IMAGE_HALF).at(framing)

    if not (folder := weights_folder(backbone)):
        return None
    read = partial(_image_half, partial(read_tensors, folder / WEIGHTS_FILE))
    if "attn_pool.latent" not in (tensors := read()):
        return None
    name, licence = (
        (NAME, LICENCE) if digest_of(tensors) == DIGEST else ("SigLIP, local weights", LOCAL_LICENCE)
    )
    with expecting(LAYOUT):
        width, _, patch, _ = tensors["patch_embed.proj.weight"].shape
    return Siglip(name, licence, patch, read, depth_of(tensors), width).at(framing)


def transformer(graph: Graph, tensors: Tensors) -> Transformer:
    """For either half."""
    return Transformer(graph, tensors, gelu="tanh")


def half_of(tensors: Tensors, prefix: str) -> Tensors:
    """Those of "vision_model." or "text_model.", with timm's names. It joins query, key and value."""
    parts = defaultdict(list)
    for name in sorted(tensors, key=lambda name: (".q_proj." not in name, name)):
        if name.startswith(prefix):
            renamed = name.removeprefix(prefix)
            for old, new in RENAMED.items():
                renamed = re.sub(old, new, renamed)
            parts[renamed].append(name)

    def read(name: str) -> Floats:
        first, *others = (tensors[each] for each in parts[name])
        return np.concatenate([first, *others]) if others else first

    return LazyTensors(tuple(parts), read)


def _image_half(read: Callable[[], Tensors]) -> Tensors:
    return half_of(read(), "vision_model.")


def _pooled(network: Transformer, tokens: str, views: int) -> str:
    """One learned query attends to all the patches."""
    (to_query, *weights), (query_bias, *biases) = (
        np.split(each, 3) for each in network.layer("attn_pool.qkv")
    )
    query = network.tensors["attn_pool.latent"] @ to_query.T + query_bias
    key, value = (
        network.graph.int8_linear(tokens, w.T, bias) for w, bias in zip(weights, biases, strict=True)
    )
    [attended] = network.project(network.attend(query.repeat(views, axis=0), key, value), "attn_pool.proj")
    return network.feed_forward(attended, "attn_pool", "norm")
