"""zsmil's own head: attention that starts from text, and a classifier anchored to its prompts."""
