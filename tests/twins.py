"""Our encoders in PyTorch and in floats, mostly by timm's own classes, to check their graphs against."""

import math
from typing import Any

import torch
from timm.layers.pos_embed import resample_abs_pos_embed
from timm.models import VisionTransformer, create_model
from torch import Tensor, nn
from torch.nn import functional

from tellapart.encoders.assembled import IMAGENET_MEAN, IMAGENET_STD
from tellapart.encoders.dinov2 import Weights
from tellapart.encoders.mobilenet import ARCHITECTURE, MobileNet
from tellapart.encoders.siglip import Siglip
from tellapart.encoders.torch.dinov2 import Block, layer_norm
from tellapart.encoders.transformer import HEAD_WIDTH, tapped_blocks


def twin_of(encoder):
    """From (photos, 3, height, width), 0 to 255, to their features."""
    if isinstance(encoder, Siglip):
        return SiglipTwin(encoder)
    return MobileNetTwin(encoder) if isinstance(encoder, MobileNet) else Dinov2Twin(encoder.weights())


class Dinov2Twin(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.embedding = _Embedding(weights)
        self.blocks = nn.ModuleList(Block(weights, index) for index in range(weights.depth))
        self.norm = layer_norm(weights, "norm")

    def forward(self, pictures: Tensor) -> Tensor:
        """From (photos, 3, height, width), 0 to 255, to features: (photos, taps, 2, width)."""
        tokens, pooled = self.embedding(pictures), []
        tapped = tapped_blocks(len(self.blocks))
        for number, block in enumerate(self.blocks, start=1):
            tokens = block(tokens)
            for _ in range(tapped.count(number)):
                normed = self.norm(tokens)
                pooled.append(torch.stack([normed[:, 0], normed[:, self.embedding.prefix :].mean(1)], 1))
        return torch.stack(pooled, 1)


class _Embedding(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        positions, prefix = _tensor(weights, "pos_embed"), _tensor(weights, "cls_token")
        if "reg_token" in weights.tensors:
            prefix = torch.cat([prefix, _tensor(weights, "reg_token")], 1)
        else:
            prefix, positions = prefix + positions[:, :1], positions[:, 1:]
        side = math.isqrt(positions.shape[1])
        # These stay on the CPU, since Apple's GPU has not always had the antialiased filter.
        self._trained_positions = positions.reshape(1, side, side, -1).permute(0, 3, 1, 2)
        self._positions: dict[tuple[int, ...], Tensor] = {}
        self.prefix = prefix.shape[1]
        self.prefix_tokens = nn.Buffer(prefix)
        self.kernel = nn.Buffer(_tensor(weights, "patch_embed.proj.weight"))
        self.bias = nn.Buffer(_tensor(weights, "patch_embed.proj.bias"))
        self.mean = nn.Buffer(torch.tensor(IMAGENET_MEAN)[:, None, None])
        self.std = nn.Buffer(torch.tensor(IMAGENET_STD)[:, None, None])

    def forward(self, pictures: Tensor) -> Tensor:
        scaled = (pictures - self.mean) / self.std
        patches = functional.conv2d(scaled, self.kernel, self.bias, stride=self.kernel.shape[-1])
        if (grid := tuple(patches.shape[2:])) not in self._positions:
            resampled = functional.interpolate(self._trained_positions, grid, mode="bicubic", antialias=True)
            self._positions[grid] = resampled.to(patches.device)
        tokens = (patches + self._positions[grid]).flatten(2).transpose(1, 2)
        return torch.cat([self.prefix_tokens.expand(len(tokens), -1, -1), tokens], 1)


class SiglipTwin(nn.Module):
    def __init__(self, encoder: Siglip) -> None:
        super().__init__()
        tensors = {name: torch.from_numpy(tensor) for name, tensor in encoder.read().items()}
        trained = [math.isqrt(len(tensors["pos_embed"]))] * 2
        tensors["pos_embed"] = resample_abs_pos_embed(tensors["pos_embed"][None], [*encoder.grid], trained, 0)
        for part in ("weight", "bias"):
            joined = tensors.pop(f"attn_pool.qkv.{part}")
            tensors[f"attn_pool.q.{part}"], tensors[f"attn_pool.kv.{part}"] = joined.tensor_split(
                [encoder.width]
            )
        with torch.device("meta"):
            self.network: Any = VisionTransformer(
                img_size=(encoder.framing.height, encoder.framing.width),
                patch_size=encoder.patch,
                num_classes=0,
                global_pool="map",
                embed_dim=encoder.width,
                depth=encoder.depth,
                num_heads=encoder.width // HEAD_WIDTH,
                mlp_ratio=len(tensors["blocks.0.mlp.fc1.bias"]) / encoder.width,
                class_token=False,
                weight_init="skip",
                act_layer="gelu_tanh",
            )
        self.network.load_state_dict(tensors, assign=True)

    def forward(self, pictures: Tensor) -> Tensor:
        network = self.network
        tapped = tapped_blocks(len(network.blocks))
        tokens = network.patch_embed(pictures / 127.5 - 1) + network.pos_embed
        features: list[Tensor] = []
        for number, block in enumerate(network.blocks, start=1):
            tokens = block(tokens)
            for _ in range(tapped.count(number)):
                features += _mean_and_deviation(network.norm(tokens), 1)
        embedding = functional.normalize(network.attn_pool(network.norm(tokens)).float())
        return torch.cat([*features[:-2], embedding, features[-2]], 1)


class MobileNetTwin(nn.Module):
    def __init__(self, encoder: MobileNet) -> None:
        super().__init__()
        with torch.device("meta"):
            self.network: Any = create_model(ARCHITECTURE, num_classes=0)
        tensors = encoder.read()
        wanted = {name: torch.tensor(tensors.get(name, 0)) for name in self.network.state_dict()}
        self.network.load_state_dict(wanted, assign=True)
        self.mean = nn.Buffer(torch.tensor(IMAGENET_MEAN)[:, None, None])
        self.std = nn.Buffer(torch.tensor(IMAGENET_STD)[:, None, None])

    def forward(self, pictures: Tensor) -> Tensor:
        network = self.network
        features: list[Tensor] = []
        maps = network.bn1(network.conv_stem((pictures - self.mean) / self.std))
        for stage in network.blocks:
            maps = stage(maps)
            features += _mean_and_deviation(maps, 2, 3)
        return torch.cat(
            [*features[2:-2], network.forward_head(maps, pre_logits=True).float(), features[-2]], 1
        )


def _mean_and_deviation(tensor: Tensor, *axes: int) -> tuple[Tensor, Tensor]:
    deviation, mean = torch.std_mean(tensor.float(), axes, correction=0)
    return mean, deviation


def _tensor(weights: Weights, name: str) -> Tensor:
    return torch.tensor(weights.tensors[name])
