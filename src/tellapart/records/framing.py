"""How a backbone is shown a photo."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Framing:
    """The photo is stretched to `height` by `width` pixels.

    With `tiles` above 1 it is also cut into that many tiles each way, each shown at that size, and with
    `mirrored` it is also shown mirrored. The features are then a mean over all these views.
    """

    height: int
    width: int
    tiles: int = 1
    mirrored: bool = False

    @property
    def side(self) -> int:
        """The most pixels that are used along either side of the photo."""
        return max(self.height, self.width) * self.tiles

    @property
    def views(self) -> int:
        return 1 + self.mirrored + (self.tiles**2 if self.tiles > 1 else 0)

    def __str__(self) -> str:
        tiles = f", with {self.tiles} x {self.tiles} sharper tiles" if self.tiles > 1 else ""
        return f"{self.width} x {self.height} pixels{tiles}{', also mirrored' if self.mirrored else ''}"
