"""Finding what to look at next: slides to label, and tiles that match a phrase or an example."""
