"""Finds the photos that are copies of each other."""

from tellapart.backbones.examining import Examined
from tellapart.grouping.linking import Groups, numbered


def find_copies(examined: Examined) -> Groups:
    """For each photo, the index of the first photo in its group of copies: its own, if it has none."""
    return numbered(examined.hashes)
