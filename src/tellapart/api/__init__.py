"""The public verbs. They wire the other packages together, and are re-exported from `tellapart`."""
