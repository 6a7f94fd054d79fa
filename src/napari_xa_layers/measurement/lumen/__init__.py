"""A lesion's values, columns and page."""
