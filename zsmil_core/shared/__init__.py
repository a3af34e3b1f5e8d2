"""Values, errors and events that every part shares. Free of PyTorch."""
