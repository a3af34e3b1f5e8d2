"""The command line: it parses, calls the core, and prints."""

import os

# By default PyTorch's threads spin for so long between steps that one other busy process slows them threefold.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
