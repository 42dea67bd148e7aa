"""Shares, and how well a model measures them, as lines for a terminal."""

from collections.abc import Iterator

from tellapart.records.card import Card


def mixture_facts(card: Card) -> dict[str, str]:
    return {}


def mixture_lines(card: Card) -> Iterator[str]:
    yield from ()
