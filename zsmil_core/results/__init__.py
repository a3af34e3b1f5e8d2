"""What a run leaves behind: predictions, heatmaps and their history."""
