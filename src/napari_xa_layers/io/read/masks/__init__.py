"""Masks as other programs save them, matched to a run's frames and checked against them."""
