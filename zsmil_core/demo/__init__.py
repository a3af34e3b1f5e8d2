"""A drawn cohort and a toy encoder, so that the main job can be tried with no download."""
