"""What is done to a photo before the network sees it. The model file stores this."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Margin:
    """A strip along one side of the upright photo."""

    amount: float = 0
    unit: Literal["px", "%"] = "px"


@dataclass(frozen=True, slots=True)
class Crop:
    """The margins to remove, such as a scale bar or a banner."""

    top: Margin = Margin()
    bottom: Margin = Margin()
    left: Margin = Margin()
    right: Margin = Margin()


@dataclass(frozen=True, slots=True)
class ValueRange:
    """The stored values that become black and white, for photos deeper than 8 bits."""

    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Preparation:
    """`side` is what the graph resizes to. Without a `value_range`, a file type's full range is used."""

    side: int = 224
    crop: Crop = Crop()
    value_range: ValueRange | None = None
