"""From a slide file to blocks of tile pixels. Free of PyTorch, so that workers start fast."""
