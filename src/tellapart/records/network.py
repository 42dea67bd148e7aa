"""A network that is trained from scratch."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Network:
    name: str
    size: int
