"""The one table of methods, which the API, the docks, the command line and the studies list."""

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.separation import baselines, steady
from napari_xa_layers.separation.contract import Method
from napari_xa_layers.separation.motion import subtraction
from napari_xa_layers.separation.rpca import online

_FAMILIES = (steady.METHODS, online.METHODS, baselines.METHODS, subtraction.METHODS)

METHODS: dict[str, Method] = {method.name: method for family in _FAMILIES for method in family}
DEFAULT_METHOD = "steady"


def find_method(method: str | Method) -> Method:
    """Return a row of the table; `default` stands for the current best."""
    if isinstance(method, Method):
        return method
    name = str(method).strip().lower()
    if (found := METHODS.get(DEFAULT_METHOD if name == "default" else name)) is None:
        raise InputError(f"There is no method {method!r}; use default, {', '.join(METHODS)}.")
    return found
