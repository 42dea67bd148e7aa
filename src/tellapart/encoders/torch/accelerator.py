"""Computes what a graph encodes with PyTorch, for a batch of photos at a time."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import onnx
import torch
from onnx import GraphProto, ValueInfoProto
from torch import Tensor

from tellapart.arrays import FEATURES, Pixels
from tellapart.encoders.framing import framer, view_weights
from tellapart.encoders.gpus import AcceleratorError, Encoded
from tellapart.encoders.runtime import VIEWS, Runtime
from tellapart.encoders.torch.devices import Device, OutOfMemoryError, choose_device, explaining_memory
from tellapart.encoders.torch.operators import TorchGraph
from tellapart.records.card import Framing
from tellapart.wording import shortened

PIXELS_AT_ONCE = 256 * 224 * 224


@dataclass
class TorchAccelerator:
    """The CPU resizes each photo by the graph's own operators, so that both see the same pixels."""

    name: str
    frame: Callable[[Pixels], list[Pixels]]
    network: Callable[..., Sequence[Tensor]]
    where: torch.device
    outputs: Sequence[str]
    batch: int = 1

    @classmethod
    def of_graph(cls, runtime: Runtime, device: str) -> Self:
        """It takes over after the resizing. float16 has the digits that bf16 lacks."""
        where, model = choose_device(device).where, onnx.load_from_string(runtime.graph)
        precision = torch.float32 if where.type == "cpu" else torch.float16
        resized = [node.output[0] for node in model.graph.node if node.op_type == "Resize"]
        network = TorchGraph(_between(model.graph, resized, runtime.encoded), where, precision)
        before = _between(model.graph, [], resized)
        before.input.extend(model.graph.input)
        start = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, graph=before)
        resizer = Runtime(start.SerializeToString())
        name = f"{Device(where, False).kind} in {str(precision).removeprefix('torch.')}"
        return cls(name, lambda pixels: resizer.run_photo(pixels, *resized), network, where, runtime.encoded)

    @classmethod
    def of_twin(cls, twin: torch.nn.Module, framing: Framing, device: str) -> Self:
        """For a graph that was exported, and may use any operator. Its layers may not bear float16."""
        chosen, resizer = Device(choose_device(device).where, bf16=False), framer(framing)
        twin, weights = chosen.place(twin.eval()), torch.from_numpy(view_weights(framing)).to(chosen.where)

        def network(framed: Tensor) -> list[Tensor]:
            each_view = twin(framed.flatten(0, 1).permute(0, 3, 1, 2).float()).reshape(*framed.shape[:2], -1)
            return [(weights @ each_view).half()]

        return cls(
            str(chosen), lambda pixels: resizer.run_photo(pixels, VIEWS), network, chosen.where, [FEATURES]
        )

    def __post_init__(self) -> None:
        pixels = sum(each.size // 3 for each in self.frame(np.zeros((64, 64, 3), np.uint8)))
        self.batch = max(1, min(PIXELS_AT_ONCE // pixels, 1024))

    def encode(self, framed: Sequence[list[Pixels]]) -> list[Encoded]:
        if len(framed) > self.batch:
            return self.encode(framed[: (first := self.batch)]) + self.encode(framed[first:])
        try:
            with explaining_memory(""), torch.no_grad():
                batches = (torch.from_numpy(np.stack(each)) for each in zip(*framed, strict=True))
                outputs = [each.cpu().numpy() for each in self.network(*(b.to(self.where) for b in batches))]
        except OutOfMemoryError as error:
            if len(framed) == 1:
                raise AcceleratorError("it ran out of memory") from error
        except (RuntimeError, TypeError) as error:
            raise AcceleratorError(shortened(" ".join(str(error).split()), 160)) from error
        else:
            if not all(np.isfinite(each).all() for each in outputs):
                raise AcceleratorError("it gave values that are not numbers")
            return [dict(zip(self.outputs, row, strict=True)) for row in zip(*outputs, strict=True)]
        self.batch = len(framed) // 2
        return self.encode(framed)


def _between(graph: GraphProto, inputs: Collection[str], outputs: Collection[str]) -> GraphProto:
    """onnx's Extractor needs the types of inner tensors, which cannot be inferred past an int8 product."""

    def named(names: Iterable[str]) -> list[ValueInfoProto]:
        return [ValueInfoProto(name=name) for name in names]

    needed, nodes = set(outputs), []
    for node in reversed(graph.node):
        if any(name in needed and name not in inputs for name in node.output):
            needed.update(filter(None, node.input))
            nodes.append(node)
    constants = [each for each in graph.initializer if each.name in needed]
    return GraphProto(node=nodes[::-1], initializer=constants, input=named(inputs), output=named(outputs))
