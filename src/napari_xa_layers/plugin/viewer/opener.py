"""Opening a file, a CD, a folder of stills, or one of the views at hand."""

import os
import weakref
from functools import partial
from pathlib import Path

from napari_xa_layers.annotation.exchange.mask_files import MaskImport
from napari_xa_layers.core.progress import Progress
from napari_xa_layers.io.archives import located
from napari_xa_layers.io.read.listing import Contents, list_contents
from napari_xa_layers.io.read.stills import Still, read_stills
from napari_xa_layers.plugin.viewer.layers import (
    TAG_KEY,
    LayerData,
    phantom_layer_data,
    read_layer_data,
)
from napari_xa_layers.plugin.viewer.run_layers import RunLayers
from napari_xa_layers.workspace.jobs import Action, Queue
from napari_xa_layers.workspace.recent import remember_path
from napari_xa_layers.workspace.shelf import Shelf
from napari_xa_layers.workspace.view import View


class Opener:
    def __init__(self, runs: RunLayers, shelf: Shelf) -> None:
        self._runs: RunLayers = weakref.proxy(runs)
        self._shelf, self._opening = shelf, Queue(runs.jobs)

    def open(self, path: Path) -> None:
        """Open a run in the background, or list the runs of a folder that has several."""
        path = path.parent if path.name.upper() == "DICOMDIR" else path

        def look(_progress: Progress) -> tuple[Path, Contents]:
            folder = located(path)
            contents = list_contents(folder) if folder.is_dir() else Contents([path])
            if folder.exists():
                remember_path(path)
            return folder, contents

        def show(found: tuple[Path, Contents]) -> None:
            folder, contents = found
            paths = [*contents.paths, *contents.passed_over]
            if len(paths) == 1:
                self._read(View("", paths[0].absolute()), None)
            else:
                views = [_listed(one, folder) for one in paths]
                for view, one in zip(views, paths, strict=True):
                    view.problem = contents.passed_over.get(one, "")
                self._shelf.list_views(views)
                self._runs.say(f"The folder holds {len(paths)} runs; click one to open it.")

        self._opening.add(partial(self._opening.compute, look, show, "Opening…"))

    def open_stills(self, folder: Path) -> None:
        def show(stills: list[Still]) -> None:
            views = [_listed(still.path, folder) for still in stills]
            for view, still in zip(views, stills, strict=True):
                view.is_still, view.mask_path = True, still.mask_path
            self._shelf.list_views(views)
            count = sum(still.mask_path is not None for still in stills)
            self._runs.say(f"The folder holds {len(stills)} stills, {count} with a mask.")

        self._runs.jobs.start(lambda _: read_stills(folder), show, "Opening…")

    def open_phantom(self) -> None:
        self.add(phantom_layer_data())

    def show_view(self, view: View, then: Action | None = None) -> None:
        """Make a view the current run, and queue an action once it is open."""
        self._shelf.choose(view)

        def show() -> None:
            if view.opened is None:
                self._read(view, then)
                return
            self._runs.choose(self._runs.source_of(view.opened))
            if then:
                self._runs.when_open(then)

        self._opening.add(show)

    def add(self, layer_data: LayerData) -> None:
        data, options, _ = layer_data
        self._runs.say("")
        if self._runs.current and (shown := self._runs.source):
            # napari warns of mixed units. The run gets its own once it is open.
            options = options | {"units": shown.units[-3:]}
        if self._runs.viewer.add_image(data, **options) is not self._runs.source:
            self._runs.say(
                "Its values lie around 0, so it was added as a layer of the current run."
            )

    def _read(self, view: View, then: Action | None) -> None:
        def read(_progress: Progress) -> tuple[LayerData, str]:
            layer_data = read_layer_data(str(view.path))
            return layer_data, layer_data[1]["metadata"][TAG_KEY].run.fingerprint

        def show(found: tuple[LayerData, str]) -> None:
            self._show_run(view, *found)
            if view.mask_path:
                self._runs.when_open(partial(self._take_mask, view.mask_path))
            if then:
                self._runs.when_open(then)

        self._opening.compute(read, show, "Opening…")

    def _show_run(self, view: View, layer_data: LayerData, fingerprint: str) -> None:
        """A path may hold another patient's run by now, as every CD has the same names."""
        runs = self._runs
        for source in runs.sources():
            tag = source.metadata.get(TAG_KEY)
            if tag and tag.run.path == view.path and tag.run.fingerprint == fingerprint:
                runs.choose(source)
                self._shelf.link(view, runs.current)
                return
        # One still is open at a time, or browsing would pile them up.
        for other in self._shelf.views[:]:
            if other.opened and (other.path == view.path or other.is_still):
                runs.remove_layers(runs.layers_of(other.opened))
        self.add(layer_data)

    def _take_mask(self, mask_path: Path) -> None:
        current = self._runs.require_current()

        def adopt(found: MaskImport) -> None:
            if not current.annotations.frames:
                current.edit(found.applied_to(current.annotations))
                self._runs.say(found.describe_doubts())

        self._runs.edits.compute(lambda _: MaskImport(current.run).add_files(mask_path), adopt)


def _listed(path: Path, folder: Path) -> View:
    return View(Path(os.path.relpath(path, folder)).as_posix(), path.absolute(), is_listed=True)
