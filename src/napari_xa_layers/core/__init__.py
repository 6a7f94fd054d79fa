"""A run, its calibration, layers and record; errors, progress and image filters."""
