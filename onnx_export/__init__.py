"""Heads as ONNX files: `exporting.export_head` writes one, and `runtime.OnnxHead` serves it without PyTorch."""
