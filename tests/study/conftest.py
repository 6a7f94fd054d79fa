import pytest
from cohorts import write_cohort

from napari_xa_layers.study.report import plots, sections


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "Ward 7"


@pytest.fixture
def table(folder):
    """Four runs of three patients in `folder`."""
    return write_cohort(folder)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "results"


@pytest.fixture(autouse=True)
def quick_plots(request, monkeypatch):
    """Drawing takes longer than a small study does; tests that ask for `drawn` get real plots."""
    if "drawn" not in request.fixturenames:
        monkeypatch.setattr(plots, "_svg", lambda draw: "")
        monkeypatch.setattr(sections, "box_plots", lambda panels, text: plots.Plot("", text))


@pytest.fixture
def drawn():
    pass
