"""What the page needs in order to show photos. Results hold only paths."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class Pictures(Protocol):
    """Both methods are called from several threads at once."""

    @property
    def samples(self) -> Sequence[tuple[str, str]]:
        """Up to 16 of (path, label), spread over the classes."""

    def pixels(self, path: str) -> NDArray[np.uint8] | None:
        """Upright, cropped RGB of any size, not yet stretched. None if the photo cannot be read now."""

    def evidence(self, path: str, label: str) -> NDArray[np.float32] | None:
        """The evidence for `label`, from 0 to 1, in a grid over the whole photo. None without a model."""
