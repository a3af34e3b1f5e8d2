"""Pages that open in a browser with no network: the report, and the gallery of a search."""
