"""The names of the graph's inputs and outputs. They are part of the file format."""

PHOTO = "photo"
MARGINS = "margins"
FEATURES = "features"
PROBABILITIES = "probabilities"
STRANGENESS = "strangeness"
EVIDENCE = "evidence"
