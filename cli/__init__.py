"""The command line: it parses, calls the core, and prints."""

import gc
import os

# By default PyTorch's threads spin for so long between steps that one other busy process slows them threefold.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
gc.set_threshold(50_000)  # importing PyTorch and open_clip otherwise spends a tenth of its time collecting
