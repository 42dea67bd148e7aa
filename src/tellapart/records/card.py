"""Everything that a model file says about itself. It holds no photo, thumbnail or path."""

import os
from dataclasses import dataclass, field
from operator import index
from typing import Generic, Literal

from tellapart.errors import OptionError
from tellapart.records.composition import Composing
from tellapart.records.network import Network
from tellapart.records.preparation import Preparation
from tellapart.records.score import AnyScore
from tellapart.records.values import Shown


@dataclass(frozen=True, slots=True)
class Framing:
    """The photo is stretched to `height` by `width` pixels.

    With `tiles` above 1 it is also cut into that many tiles each way, each shown at that size, and with
    `mirrored` it is also shown mirrored. The features are then a mean over all these views.
    With `layout`, they also say where things are in the photo.
    """

    height: int
    width: int
    tiles: int = 1
    mirrored: bool = False
    layout: bool = False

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


Scaling = Literal["0-255", "0-1", "-1..1", "torch", "caffe"]
Channels = Literal["rgb", "bgr", "grey"]
Resize = Literal["bilinear", "nearest", "bicubic"]
Ending = Literal["softmax", "sigmoid", "sigmoids", "logit", "logits"]
Source = Literal["option", "file", "data", "assumed"]


@dataclass(frozen=True, slots=True)
class Feeding:
    """How a photo becomes the numbers that the imported network was trained on."""

    scaling: Scaling
    channels: Channels
    resize: Resize
    centre_crop: bool = False


@dataclass(frozen=True, slots=True)
class Origin:
    """`sources` says where each field of `feeding` comes from, and `clue` what the file shows of the scaling.

    `calibrated_on` counts the photos that set the thresholds. Without them no answer is sure or unfamiliar.
    """

    saved_with: str
    weights: int
    ending: Ending
    feeding: Feeding
    sources: dict[str, Source]
    clue: str
    has_heat_map: bool
    calibrated_on: int = 0


SMALLEST_SIZE, LARGEST_SIZE = 28, 1036


@dataclass(frozen=True, slots=True)
class Recipe:
    """`size` is the side that photos are stretched to; `sure` is how often that verdict must be right.

    `time` is a budget in seconds. A `network` is trained from scratch, in place of a backbone.
    """

    backbone: str = "dinov2-small"
    size: int = 224
    sure: float = 0.95
    seed: int = 0
    time: float | None = None
    compose: bool = False
    network: Network | None = None

    def __post_init__(self) -> None:
        # NumPy's numbers would otherwise fail only when the trained model is saved.
        try:
            for name, plain in (("backbone", os.fspath), ("size", index), ("sure", float), ("seed", index)):
                object.__setattr__(self, name, plain(getattr(self, name)))
        except (TypeError, ValueError):
            raise OptionError(
                f"{name} cannot be {getattr(self, name)!r}. Leave it out for the default."
            ) from None
        if not 0.5 <= self.sure < 1:
            raise OptionError(f"--sure must be at least 0.5 and below 1, such as 0.99, not {self.sure:g}.")
        if not 0 <= self.seed < 2**63:
            raise OptionError(f"--seed must be from 0 to 2**63 - 1, not {self.seed}.")


FORMAT = 2
Kind = Literal["frozen", "tuned", "scratch", "imported"]
"""Where a model's network comes from: as published, tuned further, from random weights, or from Keras."""


@dataclass(frozen=True, slots=True)
class Catch:
    """The answer names `label` from a probability of `threshold`, even if another class is likelier.

    That was to find a `share` of it. With this `confidence` it finds at least the `promised` share, which is
    less if its independent held-out `examples` were too few.
    """

    label: str
    share: float
    threshold: float
    promised: float
    confidence: float
    examples: int


@dataclass(frozen=True, slots=True)
class Trust:
    """The thresholds behind the verdicts.

    `sure_from` is None if held-out photos could not show that any answers are right as often as promised.
    Otherwise it is the lowest of `sure_by_class`, which has a threshold for each class.
    An unsure answer lists classes, the likeliest first, until their probabilities reach `shortlist_mass`.
    A number is sure if its interval is no wider than `widest_sure`.
    Each of several labels is given from its own probability in `thresholds`, and `sure_from` is for them all.
    """

    sure_from: float | None
    shortlist_mass: float
    sure_by_class: tuple[float | None, ...] = ()
    widest_sure: float | None = None
    thresholds: tuple[float, ...] = ()
    catch: Catch | None = None

    @property
    def can_be_sure(self) -> bool:
        return self.sure_from is not None or self.widest_sure is not None


@dataclass(frozen=True, slots=True)
class Vector:
    """One stretch of a photo's flat features, taken after some `quarter` of a network's depth, from 1 to 4.

    A summary stands for the whole photo, as a class token does. Any other is a statistic of the patches.
    `encoder` names the network, where several may stand side by side. An embedding has `captions`, one
    for each class, if the head may lean on how well they suit it. A layout is a coarse grid of the patches.
    """

    width: int
    quarter: int = 4
    is_summary: bool = True
    encoder: str = ""
    captions: tuple[str, ...] = ()
    is_layout: bool = False


Vectors = tuple[Vector, ...]
# The first of a head's mixes, with the layout as one more encoder.
WITH_LAYOUT = "mostly late blocks, and where things are"


@dataclass(frozen=True, slots=True)
class HeadSettings:
    """The settings that cross-validation chose. `names` is the weight of the classes' captions."""

    mix: str
    penalty: float
    names: float = 0.0


@dataclass(frozen=True, slots=True)
class Epoch:
    loss: float
    accuracy: float
    validation_loss: float
    validation_accuracy: float


@dataclass(frozen=True, slots=True)
class Step:
    """One thing that the search tried. `accuracy` is on the photos that chose, so it is not the score."""

    tried: str
    accuracy: float
    kept: bool
    seconds: float | None


@dataclass(frozen=True, slots=True, repr=False)
class Card(Shown, Generic[AnyScore]):
    """`task` is what the model predicts, and `kind` how it was made.

    `photos` counts each class's training photos, and `seen` joins an 8-byte hash of each. A model of numbers
    has no classes and one count; `quantity` and `unit` name what it measures.
    `renamed` maps the data's own class names to the model's, where they were changed.
    `tile` is the side of the tiles that the model learned from, if it did. `date` is the day it was made.

    The details of a kind are in `head` and `framing` (frozen, tuned), `history` (scratch, and
    tuned in format 1), `recipe.network` (scratch) and `imported`.
    An imported model has zeros for `photos`, and has `seen` the photos that calibrated it.
    """

    format: int
    task: str
    kind: Kind
    made_with: str
    classes: tuple[str, ...]
    photos: tuple[int, ...]
    recipe: Recipe
    preparation: Preparation
    licence: str
    trust: Trust
    vectors: Vectors
    head: HeadSettings | None = None
    framing: Framing | None = None
    score: AnyScore | None = None
    quantity: str | None = None
    unit: str | None = None
    history: tuple[Epoch, ...] = ()
    steps: tuple[Step, ...] = ()
    composing: Composing | None = None
    tile: int | None = None
    synthetic: bool = False
    renamed: dict[str, str] = field(default_factory=dict)
    imported: Origin | None = None
    date: str | None = None
    seen: bytes = field(default=b"", repr=False)

    _gist = "classes photos licence score"

    @property
    def has_heat_map(self) -> bool:
        return not self.imported or self.imported.has_heat_map
