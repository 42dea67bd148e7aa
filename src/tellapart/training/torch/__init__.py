"""Training by gradients, in PyTorch."""

import tellapart.encoders.torch  # noqa: F401 - it sets up OpenMP, which must come before PyTorch loads
