"""`tellapart app`: the whole job in a browser."""
