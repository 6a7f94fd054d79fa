"""Separate X-ray angiograms into layers, and find, trace and measure their vessels."""

import os

import lazy_loader

# Without this, onnxruntime stores a device ID and reports to Microsoft. It reads the variable once,
# as it loads, so it is set before any other code of ours runs. Child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# The stub lists the names. They load on first use, so napari and `xa-layers --help` start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
