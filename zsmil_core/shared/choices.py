"""The choices that options offer. This module imports nothing heavy, since `--help` needs it."""

from typing import Literal

Method = Literal["zero-shot", "zs-mil"]
Heatmaps = Literal["all", "none"]
