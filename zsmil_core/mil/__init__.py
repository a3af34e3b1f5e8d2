"""Multiple-instance learning: tasks, prototypes, the head and its training."""
