"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from importlib.resources import files
from pathlib import Path

import pytest

import napari_xa_layers as xa
from napari_xa_layers.cli import app
from napari_xa_layers.cli.descriptions import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def anchors(page):
    """The names under which a link can reach the page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=name_of
    )


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    if "napari.run()" in page.read_text("utf-8"):
        pytest.skip("It needs a window, and runs in tests/plugin/test_live.py.")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 2


def test_command_examples_are_understood():
    text = "\n".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", " ")
    commands = re.findall(r"^ *xa-layers (.*)", text, re.M)
    commands += [command.example for command in COMMANDS.values() if command.example]
    assert len(commands) > 5
    for command in commands:
        function, *_ = app.parse_args(shlex.split(command, comments=True), exit_on_error=False)
        assert callable(function)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [name_of(page) for page in PAGES[1:] if f"({name_of(page)})" not in readme] == []


def test_the_pages_that_the_code_names_exist():
    folders = (ROOT / name for name in ("src", "training", "benchmarks"))
    code = "".join(file.read_text("utf-8") for folder in folders for file in folder.rglob("*.py"))
    assert set(re.findall(r"docs/[\w/-]+\.md", code)) <= set(map(name_of, PAGES))


def test_the_citation_names_this_version():
    assert f"\nversion: {xa.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")


def test_the_packaged_manifest_is_valid():
    pytest.importorskip("qtpy.QtWidgets", exc_type=ImportError)
    from npe2 import PluginManifest

    manifest = PluginManifest.from_file(Path(str(files(xa) / "napari.yaml")))
    manifest.validate_imports()
    assert len(manifest.contributions.widgets) == 7
