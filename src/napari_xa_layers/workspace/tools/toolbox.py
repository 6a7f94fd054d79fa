"""The tools of one viewer, which all its docks share."""

from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.tools.calibrator import Calibrator
from napari_xa_layers.workspace.tools.flow_tool import FlowTool
from napari_xa_layers.workspace.tools.landmarks import LandmarkTool
from napari_xa_layers.workspace.tools.lumen_tool import LumenTool
from napari_xa_layers.workspace.tools.masking import BranchRemover, TracePen


class Toolbox:
    def __init__(self, desk: Desk) -> None:
        self.pen = TracePen(desk)
        self.remover = BranchRemover(desk)
        self.lumen = LumenTool(desk)
        self.flow = FlowTool(desk)
        self.calibrator = Calibrator(desk)
        self.landmarks = LandmarkTool(desk)
