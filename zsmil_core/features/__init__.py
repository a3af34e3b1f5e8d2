"""Tile features: making them, storing them, and knowing when stored ones still hold."""
