"""A desk with no window: the test is its main thread."""

import queue
from types import SimpleNamespace

import pytest

from napari_xa_layers.workspace.desk import Desk
from napari_xa_layers.workspace.separations import Separations
from napari_xa_layers.workspace.shelf import Shelf
from napari_xa_layers.workspace.tools.toolbox import Toolbox
from napari_xa_layers.workspace.view import View


class WindowlessDesk(Desk):
    def __init__(self):
        self._posted = queue.Queue()
        self.user = SimpleNamespace(questions=[], agrees=False)
        super().__init__(self._posted.put, self._ask)
        self.tools, self.separations = Toolbox(self), Separations(self)

    def _ask(self, question):
        self.user.questions.append(question)
        return self.user.agrees

    def settle(self):
        while self.jobs.running:
            self._posted.get(timeout=240)()


@pytest.fixture
def desk():
    desk = WindowlessDesk()
    yield desk
    desk.settle()
    if desk.current:
        desk.current.close()


@pytest.fixture
def shelve(desk):
    def list_(*paths):
        shelf = Shelf(desk)
        shelf.set_shown(True)
        shelf.list_views([View(path.name, path, is_listed=True) for path in paths])
        desk.settle()
        return shelf

    return list_
