"""`xa-layers demo`."""

from pathlib import Path

from napari_xa_layers.annotation import Case
from napari_xa_layers.cli.options import Output, Overwrite
from napari_xa_layers.cli.separate import separate_to_folder
from napari_xa_layers.cli.view import window_obstacle
from napari_xa_layers.core.files import refuse_existing
from napari_xa_layers.core.record import MethodChoice
from napari_xa_layers.core.windows import display_window
from napari_xa_layers.io import Panel, read_layer, write_figure
from napari_xa_layers.phantom import make_phantom


def demo(*, output: Output = Path("demo-output"), overwrite: Overwrite = False) -> None:
    """Separate the phantom in napari or, without a display, into files.

    Parameters
    ----------
    output
        The folder to write into if there is no display.
    """
    if not (obstacle := window_obstacle()):
        from napari_xa_layers.plugin.launch import launch

        launch(None, separate=True)
        return
    print(f"{obstacle} Writing the phantom's layers instead.")
    picture = output / "before-and-after.png"
    if not overwrite:
        refuse_existing([picture])
    run = make_phantom().run
    choice = MethodChoice(method="default")
    separate_to_folder(Case(run), choice, output, range(run.frame_count), "tiff", overwrite)
    saved = read_layer(output / "vessel.tif")
    assert saved is not None
    index, vessel = 3 * run.frame_count // 4, saved.run.frames
    panels = [
        Panel("original", run.frames, display_window(run.frames[index], "original")),
        Panel("vessel", vessel, display_window(vessel[index], "vessel"), saved.record),
    ]
    write_figure(picture, run, panels, [index], overwrite=overwrite)
    print(f"The layers and {picture.name} are in {output.resolve()}")
