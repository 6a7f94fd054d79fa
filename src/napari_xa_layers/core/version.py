"""The release number, recorded with every result."""

__version__ = "0.4.0"
