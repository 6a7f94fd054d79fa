"""Separate X-ray angiograms into layers, and find, trace and measure their vessels."""

import lazy_loader

# The stub lists the names. They load on first use, so napari and `xa-layers --help` start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
