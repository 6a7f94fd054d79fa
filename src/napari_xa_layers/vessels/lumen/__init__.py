"""Diameters, their reference, and the narrowings that follow."""
