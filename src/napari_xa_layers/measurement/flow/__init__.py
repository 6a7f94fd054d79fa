"""Velocity, frame counts, curves and maps of time."""
