"""Contrast-to-noise ratio and its kin, and their table."""
