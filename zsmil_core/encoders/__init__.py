"""Image and text models: finding them, loading them, and running them fast."""
