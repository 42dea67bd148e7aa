"""Networks that are trained from scratch, as lines for a terminal."""

from tellapart.records.card import Card


def network_facts(card: Card) -> dict[str, str]:
    return {}
