"""The few-shot protocol: splits, draws, and the figures that come of them."""
