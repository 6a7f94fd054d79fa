"""The one table of methods, which the API, the docks, the command line and the studies list."""

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.separation import baselines
from napari_xa_layers.separation.contract import Method
from napari_xa_layers.separation.dsa import DSA
from napari_xa_layers.separation.learned.method import LEARNED
from napari_xa_layers.separation.motion.subtraction import MOTION_DSA
from napari_xa_layers.separation.rpca import online
from napari_xa_layers.separation.steady import STEADY

METHODS: dict[str, Method] = {
    method.name: method
    for method in (LEARNED, STEADY, DSA, *online.METHODS, *baselines.METHODS, MOTION_DSA)
}
#: What `default` stands for where there is no run to look at.
DEFAULT_METHOD = LEARNED.name
#: All that it can stand for.
DEFAULT_METHODS = (LEARNED, STEADY, DSA)


def is_default(method: str | Method) -> bool:
    return str(method).strip().lower() == "default"


def find_method(method: str | Method) -> Method:
    """Return a row of the table. For "default" it is `steady`, whose parameters that takes."""
    if isinstance(method, Method):
        return method
    name = STEADY.name if is_default(method) else str(method).strip().lower()
    if (found := METHODS.get(name)) is None:
        raise InputError(f"There is no method {method!r}; use default, {', '.join(METHODS)}.")
    return found
