"""The regions' widths, and the switch to the paper's literal regions."""

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QCheckBox, QDoubleSpinBox

from napari_xa_layers.annotation import RegionSettings
from napari_xa_layers.core.errors import validated
from napari_xa_layers.plugin.widgets.controls import folded, row
from napari_xa_layers.plugin.widgets.scope import Scope

_SWITCH = "exclude_untraced_vessels"


class RegionForm:
    def __init__(self, scope: Scope) -> None:
        self._session = scope.session
        fields = RegionSettings.model_json_schema()["properties"]
        switch = fields.pop(_SWITCH)
        self.switch = QCheckBox(switch["title"])
        self.switch.setToolTip(switch["description"])
        self.switch.toggled.connect(scope.session.guarded(self._store))
        self.widths: dict[str, QDoubleSpinBox] = {}
        for name, spec in fields.items():
            box = self.widths[name] = QDoubleSpinBox()
            box.setRange(0, spec["maximum"])
            box.setSingleStep(0.1)
            box.setSuffix(" mm")
            box.setKeyboardTracking(False)
            box.setToolTip(spec["description"])
            box.valueChanged.connect(scope.session.guarded(self._store))
        rows = [row(fields[name]["title"], box) for name, box in self.widths.items()]
        self.widget = folded(
            "Regions",
            "How far the vessel's region and its background reach, for measuring contrast.",
            self.switch,
            *rows,
        )
        scope.listen(self._show, scope.session.work_changed)
        self._show()

    def _store(self) -> None:
        values = {name: box.value() for name, box in self.widths.items()}
        try:
            settings = validated(RegionSettings, {**values, _SWITCH: self.switch.isChecked()})
            self._session.require_current().set(region_settings=settings)
        finally:
            self._show()

    def _show(self) -> None:
        current = self._session.current
        settings = current.annotations.region_settings if current else RegionSettings()
        with QSignalBlocker(self.switch):
            self.switch.setChecked(settings.exclude_untraced_vessels)
        for name, box in self.widths.items():
            with QSignalBlocker(box):
                box.setValue(getattr(settings, name))
