"""From folders and label sheets to a cohort."""
