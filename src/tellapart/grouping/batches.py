"""Work on many photos goes a slice at a time, which bounds its memory."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Item = TypeVar("Item", bound=np.generic)


def in_batches(items: NDArray[Item], size: int) -> list[NDArray[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
