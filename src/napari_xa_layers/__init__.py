"""Separate X-ray angiograms into layers, trace vessels and measure their contrast."""

from importlib import import_module
from typing import Any

from napari_xa_layers.version import __version__

# Names load on first use, so that napari's start and `xa-layers --help` stay quick.
_MODULE_OF = {
    "Calibration": "calibration",
    "InputError": "errors",
    "Layers": "algorithm",
    "METHODS": "methods",
    "Run": "run",
    "Separator": "separator",
    "find_runs": "io",
    "make_phantom": "phantom",
    "measure_contrast": "measurement",
    "read_run": "io",
    "separate": "separator",
    "separate_motion_layers": "motion",
    "trace_vessel": "annotation",
}
__all__ = ["__version__", *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
