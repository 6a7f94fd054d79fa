"""A report for each patient of a CD or a cohort."""
