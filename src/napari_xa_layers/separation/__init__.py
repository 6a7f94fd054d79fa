"""Separation methods that estimate no motion, and the closing that they share."""
