"""One module for each way of building a model from stock parts.

Each has `image_tower(parts)`, and `text_tower(parts)` if the model reads text.
"""
