"""The networks and the devices that need PyTorch."""

import os

# OpenMP reads this as PyTorch loads. Threads that spin while they wait crawl when one core is busy.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
