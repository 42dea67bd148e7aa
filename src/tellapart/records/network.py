"""A network that is trained from scratch, and how it is trained. The fields are a recipe file's keys."""

from dataclasses import dataclass
from typing import Literal

KERNEL, WHITENING_PATCH = 3, 2
# Each direction in a patch of three colours, and its opposite.
WHITENED_CHANNELS = 2 * 3 * WHITENING_PATCH**2


@dataclass(frozen=True, slots=True)
class Block:
    """`pool` says which of the block's convolutions is followed by 2 x 2 max pooling."""

    width: int
    convolutions: int = 1
    pool: Literal["last", "first", "none"] = "last"
    dropout: float = 0.0

    def pools_after(self, convolution: int) -> bool:
        return convolution == {"first": 0, "last": self.convolutions - 1, "none": None}[self.pool]


@dataclass(frozen=True, slots=True)
class Augmentation:
    """The largest change either way. `rotate` and `shear` are in degrees, the other numbers are shares."""

    rotate: float = 0.0
    shift: float = 0.0
    zoom: float = 0.0
    shear: float = 0.0
    mirror: bool = False
    upside_down: bool = False
    colour: float = 0.0

    def __bool__(self) -> bool:
        return self != Augmentation()


@dataclass(frozen=True, slots=True)
class Network:
    """In a model's card, `epochs` and `batch_size` are those that the run was planned with."""

    name: str
    size: int
    blocks: tuple[Block, ...]
    whiten: bool = False
    padding: bool = False
    batch_norm: bool = False
    activation: Literal["relu", "gelu"] = "relu"
    top: Literal["flatten", "max"] = "flatten"
    dense: tuple[int, ...] = ()
    dense_dropout: float = 0.0
    output: Literal["softmax", "sigmoid"] = "softmax"
    initialiser: Literal["glorot", "he", "identity"] = "glorot"
    average_mirror: bool = False
    epochs: int = 10
    batch_size: int = 32
    steps_per_epoch: int = 0
    least_photos: int = 0
    least_steps: int = 0
    optimizer: Literal["adam", "sgd", "muon"] = "adam"
    lr: float = 0.001
    schedule: Literal["constant", "linear"] = "constant"
    label_smoothing: float = 0.0
    grow: bool = False
    validation_split: float = 0.1
    keep: Literal["best", "last"] = "best"
    augment: Augmentation = Augmentation()

    def sides(self, size: int | None = None) -> list[int]:
        """The side of each block's output, which is 0 once nothing is left of the photo."""
        side, sides = (size or self.size) - self.whiten * (WHITENING_PATCH - 1), []
        for block in self.blocks:
            for convolution in range(block.convolutions):
                side = max(0, side - (0 if self.padding else KERNEL - 1))
                side //= 2 if block.pools_after(convolution) else 1
            sides.append(side)
        return sides

    def dense_widths(self, classes: int) -> list[int]:
        """From what the last block hands over, to the output."""
        handed_over = self.blocks[-1].width * (self.sides()[-1] ** 2 if self.top == "flatten" else 1)
        return [handed_over, *self.dense, 1 if self.output == "sigmoid" else classes]

    def weights(self, classes: int) -> int:
        """How many are learned, biases included."""
        channels = [WHITENED_CHANNELS if self.whiten else 3]
        channels += [block.width for block in self.blocks for _ in range(block.convolutions)]
        return sum(
            (area * widths[layer - 1] + 1) * widths[layer]
            for area, widths in ((KERNEL**2, channels), (1, self.dense_widths(classes)))
            for layer in range(1, len(widths))
        )
