"""Writes ever new heatmaps and calls into a project until it is stopped: a process for tests to kill."""

import itertools
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from qupath_plugin import Project
from zsmil_core.results.heatmap import Heatmap
from zsmil_core.results.sinks import Drawn
from zsmil_core.shared.prediction import Result

TILES = 3000

if __name__ == "__main__":
    project, out = Project(sys.argv[1]), Path(sys.argv[2])
    corners = np.arange(2 * TILES).reshape(-1, 2)
    heatmap = Heatmap(corners, 8, {"zsmil: attention": np.ones(TILES)}, np.zeros((TILES, 3), np.uint8))
    entries = project.cohort().entries
    try:
        for turn in itertools.count():
            with project.opened(SimpleNamespace(id="h", info=SimpleNamespace(task="t")), out, print) as deliver:
                for entry in entries:
                    deliver(entry, Result(entry.id, str(turn), {}, False, TILES), Drawn(heatmap, out, str(turn)))
            if turn == 0:
                print("writing", flush=True)
    except KeyboardInterrupt:
        print("stopped cleanly", flush=True)
