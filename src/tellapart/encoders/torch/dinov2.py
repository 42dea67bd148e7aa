"""A block of DINOv2 in PyTorch, for tuning, from weights in timm's layout.

timm's own class cannot skip the tokens that tuning does not need.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from tellapart.encoders.dinov2 import Weights
from tellapart.encoders.transformer import EPSILON, HEAD_WIDTH


class Block(nn.Module):
    def __init__(self, weights: Weights, index: int) -> None:
        super().__init__()
        block = f"blocks.{index}"

        def linear(name: str) -> nn.Module:
            weight, bias = (_tensor(weights, f"{block}.{name}.{part}") for part in ("weight", "bias"))
            return _Linear(weight, bias)

        self.norm1, self.norm2 = layer_norm(weights, f"{block}.norm1"), layer_norm(weights, f"{block}.norm2")
        self.ls1, self.ls2 = (_LayerScale(_tensor(weights, f"{block}.ls{half}.gamma")) for half in (1, 2))
        self.attn = nn.ModuleDict({"qkv": linear("attn.qkv"), "proj": linear("attn.proj")})
        self.mlp = nn.ModuleDict({"fc1": linear("mlp.fc1"), "fc2": linear("mlp.fc2")})
        self._hidden_width = weights.tensors[f"{block}.mlp.fc2.weight"].shape[1]

    def forward(self, tokens: Tensor) -> Tensor:
        mixed = self.attn["qkv"](self.norm1(tokens)).unflatten(-1, (3, -1, HEAD_WIDTH))
        attended = functional.scaled_dot_product_attention(*mixed.permute(2, 0, 3, 1, 4))
        return self._after_attention(tokens, attended.transpose(1, 2).flatten(2))

    def class_token(self, tokens: Tensor) -> Tensor:
        """`forward(tokens)[:, 0]`, at about a hundredth of the arithmetic.

        No token is projected. The one query goes back through the keys' weights, and the values' weights
        are applied after pooling. What is added to all keys alike does not change the softmax.
        """
        qkv, norm = self.attn["qkv"], self.norm1
        assert isinstance(qkv, _Linear)
        to_query, to_key, to_value = qkv.weight.view(3, -1, HEAD_WIDTH, tokens.shape[-1])
        query_bias, _, value_bias = qkv.bias.view(3, -1, HEAD_WIDTH)
        standard = functional.layer_norm(tokens, norm.normalized_shape, eps=norm.eps)
        query = torch.einsum("pw,hdw->phd", norm(tokens[:, 0]), to_query) + query_bias
        sought = torch.einsum("phd,hdw->phw", query, to_key) * (norm.weight / math.sqrt(HEAD_WIDTH))
        pooled = (sought @ standard.mT).softmax(-1) @ standard * norm.weight + norm.bias
        attended = torch.einsum("phw,hdw->phd", pooled, to_value) + value_bias
        return self._after_attention(tokens[:, 0], attended.flatten(1))

    def _after_attention(self, tokens: Tensor, attended: Tensor) -> Tensor:
        tokens = tokens + self.ls1(self.attn["proj"](attended))
        hidden = self.mlp["fc1"](self.norm2(tokens))
        if hidden.shape[-1] == self._hidden_width:
            hidden = functional.gelu(hidden)
        else:  # the giant's SwiGLU
            gate, value = hidden.chunk(2, dim=-1)
            hidden = functional.silu(gate) * value
        return torch.add(tokens, self.ls2(self.mlp["fc2"](hidden)))


class _LayerScale(nn.Module):
    def __init__(self, gamma: Tensor) -> None:
        super().__init__()
        self.gamma = nn.Parameter(gamma)

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens * self.gamma


class _Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(bias)

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.linear(tokens, self.weight, self.bias)


def layer_norm(weights: Weights, name: str) -> nn.LayerNorm:
    norm = nn.LayerNorm(len(weights.tensors[f"{name}.weight"]), EPSILON)
    norm.load_state_dict({part: _tensor(weights, f"{name}.{part}") for part in ("weight", "bias")})
    return norm


def _tensor(weights: Weights, name: str) -> Tensor:
    """A copy, so that training leaves the given weights alone."""
    return torch.tensor(weights.tensors[name])
