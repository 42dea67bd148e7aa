"""Plain, immutable data that the other packages exchange and the model file stores."""
