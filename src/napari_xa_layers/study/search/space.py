"""What tuning may try for a method: the paper's stages, or one stage for each parameter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_xa_layers.core.arguments import argument
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.separation.contract import Method
from napari_xa_layers.separation.rpca.online import OnlineRpca
from napari_xa_layers.study.scoring.trials import Trial

#: Searched only when asked for, or where there is nothing else. CNR near a centreline does not
#: show that a smaller disc erases wide vessels, and the other two change only the rounding.
_HELD_BY_DEFAULT = ("diameter_mm", "seed", "tolerance")
_STEPS_PER_DOUBLING = 4


@dataclass(frozen=True)
class Axis:
    """The values of one parameter, or of several that move together."""

    title: str
    names: tuple[str, ...]
    values: tuple[Any, ...]
    #: Where a coarse-to-fine search starts.
    coarse: tuple[Any, ...]


@dataclass(frozen=True)
class Stage:
    """A grid, searched with every other parameter as the stage before left it."""

    title: str
    method: str
    axes: tuple[Axis, ...]
    criterion: str = "corrected_local_cnr"


_RANK = Axis("Rank", ("rank",), tuple(range(2, 21)), (2, 5, 9, 14, 20))
_LAMBDA = Axis(
    "λ × √pixels",
    ("lambda1", "lambda2"),
    tuple(tenths / 10 for tenths in range(1, 101)),
    (0.1, 0.5, 1.2, 2.1, 3.5, 6.0, 10.0),
)
_DECAYS = (0.01, 0.3, 0.6, 0.9, 0.99, 0.9968, 0.999, 0.9997, 0.9999, 0.99999, 0.999999, 0.9999999)
_EXPONENTS = (0.5, 1.0, 1.5, 2.0, 2.5, *map(float, range(3, 43, 3)))
_FRAMES_REMEMBERED = tuple(range(1, 16))
# These are short, so they are always searched in full.
_FORGETTING = {
    "ed": Axis("Decay ε", ("decay",), _DECAYS, _DECAYS),
    "sld": Axis("Decay exponent ρ", ("decay_exponent",), _EXPONENTS, _EXPONENTS),
    "sw": Axis("Frames remembered", ("window_frames",), _FRAMES_REMEMBERED, _FRAMES_REMEMBERED),
}


def follows_the_paper(method: Method, parameters: Sequence[str] | None) -> bool:
    return issubclass(method.algorithm, OnlineRpca) and not parameters


def stages_for(start: Trial, parameters: Sequence[str] | None = None) -> list[Stage]:
    """Return the search that begins at these settings; `parameters` names those to vary."""
    if follows_the_paper(start.method, parameters):
        forgetting, _, basis_update = start.name.rpartition("-")
        stages = [Stage("rank and λ", basis_update, (_RANK, _LAMBDA))]
        if forgetting:
            stages.append(Stage("forgetting", start.name, (_FORGETTING[forgetting],), "local_cnr"))
        return stages
    declared = type(start.method.defaults).model_json_schema()["properties"]
    numeric = {
        name: schema
        for name, schema in declared.items()
        if {"minimum", "maximum"} <= schema.keys() and name != "seed"
    }
    chosen = [name.replace("-", "_") for name in parameters or ()]
    chosen = chosen or [name for name in numeric if name not in _HELD_BY_DEFAULT]
    chosen = chosen or [name for name in numeric if name == "diameter_mm"]
    if not chosen or set(chosen) - numeric.keys():
        offer = (
            f"can tune {', '.join(numeric)}; name the ones to vary with {argument('parameters')}"
        )
        raise InputError(f"{start.name} {offer if numeric else 'has nothing to tune'}.")
    return [
        Stage(name, start.name, (_axis_around(name, start.parameters[name], numeric[name]),))
        for name in dict.fromkeys(chosen)
    ]


def _axis_around(name: str, start: float, schema: dict[str, Any]) -> Axis:
    """From a quarter to four times the start, within the declared limits; from 0, all of them."""
    low, high = schema["minimum"], schema["maximum"]
    steps = np.arange(-2 * _STEPS_PER_DOUBLING, 2 * _STEPS_PER_DOUBLING + 1)
    ladder = (
        start * 2.0 ** (steps / _STEPS_PER_DOUBLING)
        if start
        else np.linspace(low, high, len(steps))
    )

    def allowed(value: float) -> float:
        if math.isclose(value, start):
            return start
        rounded = round(value) if schema["type"] == "integer" else float(f"{value:.3g}")
        return type(start)(min(max(rounded, low), high))

    values, coarse = (
        tuple(sorted({start, *map(allowed, rungs)}))
        for rungs in (ladder, ladder[::_STEPS_PER_DOUBLING])
    )
    return Axis(schema["title"], (name,), values, coarse)
