"""A real viewer, and ways to wait for its background work."""

import gc
from types import SimpleNamespace

import pytest
from mouse import Mouse
from npe2 import PluginManager
from qtpy.QtWidgets import QFileDialog, QMessageBox

from napari_xa_layers.phantom import make_phantom
from napari_xa_layers.plugin.viewer.layers import run_layer_data
from napari_xa_layers.plugin.viewer.session import session_for
from napari_xa_layers.plugin.widgets.dock import show_dock
from napari_xa_layers.separation.recipe import Request

# Long enough for a first compilation on a busy machine.
WAIT_MS = 240_000


@pytest.fixture(autouse=True)
def questions(monkeypatch):
    """The questions that were put to the user, who answers No unless a test sets `answer`."""
    asked = SimpleNamespace(texts=[], answer=QMessageBox.StandardButton.No)

    def ask(_parent, _title, text, *_buttons):
        asked.texts.append(text)
        return asked.answer

    monkeypatch.setattr(QMessageBox, "question", ask)
    monkeypatch.setattr(
        QMessageBox, "warning", lambda *given: ask(*given) and QMessageBox.StandardButton.Discard
    )
    return asked


@pytest.fixture
def mouse(viewer):
    return Mouse(viewer)


@pytest.fixture
def choose(monkeypatch):
    """Call it with the path that every file dialog is to return."""

    def answer(path):
        for name in ("getSaveFileName", "getOpenFileName"):
            monkeypatch.setattr(QFileDialog, name, lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    return answer


@pytest.fixture
def settle(qtbot, viewer):
    """Call it to wait until all background work has ended and been delivered."""

    def wait():
        for _ in range(2):  # a timer may start more work
            qtbot.wait(15)
            qtbot.waitUntil(lambda: not session_for(viewer).jobs.running, timeout=WAIT_MS)

    return wait


@pytest.fixture
def viewer(make_napari_viewer, qtbot):
    """A shown viewer that knows this plugin."""
    # napari collects garbage whenever a layer goes; this spares it all that earlier tests left.
    gc.collect()
    gc.freeze()
    viewer = make_napari_viewer(show=True)
    PluginManager.instance().discover()
    yield viewer
    viewer.layers.clear()
    qtbot.wait(15)
    qtbot.waitUntil(lambda: not session_for(viewer).jobs.running, timeout=WAIT_MS)


@pytest.fixture
def session(viewer):
    return session_for(viewer)


@pytest.fixture
def open_dock(viewer):
    """Call it with a dock's name to get its widget."""
    return lambda name: show_dock(viewer, name)


@pytest.fixture
def show_run(viewer, session, settle):
    """Call it with a Run to add its layer; it returns the OpenCase."""

    def show(run):
        data, options, _ = run_layer_data(run)
        viewer.add_image(data, **options)
        settle()
        return session.current

    return show


@pytest.fixture
def separate(session, settle):
    """Call it with a method's name to separate the current run."""

    def run(method="default", frame_range=None):
        session.queue(lambda: session.separations.request(Request(method), frame_range))
        settle()

    return run


@pytest.fixture(scope="session")
def small_phantom():
    return make_phantom(size_px=192, frame_count=16, injection_at_s=-0.3)
