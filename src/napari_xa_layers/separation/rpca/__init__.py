"""Robust PCA: of a whole stack at once, and online."""
