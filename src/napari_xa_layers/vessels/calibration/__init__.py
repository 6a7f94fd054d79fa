"""The pixel spacing from a catheter or another object of known size."""
