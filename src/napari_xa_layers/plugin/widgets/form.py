"""A magicgui form made from the fields of a settings model."""

from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, Container, FloatSpinBox, SpinBox, Widget
from pydantic import BaseModel
from qtpy.QtWidgets import QAbstractSpinBox

from napari_xa_layers.plugin.viewer.qt import present

_LARGEST = 2**31 - 1
_FEWEST_DECIMALS = 3


def settings_form(settings: BaseModel) -> Container[Widget]:
    """One row for each field, showing its value; `form.asdict()` gives the values back."""
    form: Container[Widget] = Container()
    form.margins = (0, 0, 0, 0)
    present(form.native.layout()).setSpacing(2)
    for name, spec in settings.model_json_schema()["properties"].items():
        control = _control(spec, getattr(settings, name))
        control.name, control.label = name, spec.get("title", name)
        control.tooltip = spec.get("description", "")
        form.append(control)
    return form


def _control(spec: dict[str, Any], value: Any) -> Widget:
    if "enum" in spec:
        return ComboBox(choices=spec["enum"], value=value)
    if spec["type"] == "boolean":
        return CheckBox(value=value)
    low = spec.get("minimum", spec.get("exclusiveMinimum", -_LARGEST))
    high = min(spec.get("maximum", spec.get("exclusiveMaximum", _LARGEST)), _LARGEST)
    if spec["type"] == "integer":
        return SpinBox(value=value, min=low, max=high)
    control = FloatSpinBox(min=low, max=high, value=low)
    box = control.native
    # Enough decimals that a loaded value is not rounded.
    fractions = (np.format_float_positional(float(x)).partition(".")[2] for x in (value, low))
    box.setDecimals(max(_FEWEST_DECIMALS, *map(len, fractions)))
    box.setRange(low, high)
    box.setStepType(QAbstractSpinBox.StepType.AdaptiveDecimalStepType)
    box.setValue(value)
    return control
