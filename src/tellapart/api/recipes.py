"""`recipes`, and the recipe that `train` is asked for."""

from typing import Any

from tellapart.places import PathLike
from tellapart.records.network import Network


def recipes(name: str | None = None) -> tuple[Network, ...]:
    raise NotImplementedError


def chosen_network(recipe: PathLike | None, size: int | None, **overrides: Any) -> Network | None:
    return None
