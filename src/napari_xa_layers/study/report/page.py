"""One self-contained HTML page, made of a few kinds of block."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from napari_xa_layers.core.version import __version__


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    #: The columns that hold words; the others are set as numbers.
    text_columns: Sequence[int] = (0,)
    #: The words that unfold the table; without any, it is always shown.
    folded_under: str = ""
    #: Whether it is one for a paper, and so is written as LaTeX too.
    holds_results: bool = False
    #: The rows that hold proposals, which have a style of their own.
    proposed_rows: Sequence[int] = ()


@dataclass(frozen=True)
class Plot:
    svg: str
    caption: str
    #: Draws the plot again, on a matplotlib figure.
    draw: Callable[[Any], None] = lambda figure: None

    @property
    def svg_base64(self) -> str:
        return base64.b64encode(self.svg.encode()).decode()


@dataclass(frozen=True)
class Picture:
    png_base64: str
    label: str
    detail: str = ""
    is_proposed: bool = False


@dataclass(frozen=True)
class Gallery:
    title: str
    pictures: Sequence[Picture]


Block = Text | Table | Plot | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    #: What the reader must know before trusting a value, one sentence or two each.
    cautions: Sequence[str]
    sections: Sequence[Section]
    credit: str = (
        "The experiments follow Ma et al., Medical Image Analysis 2017, "
        "doi 10.1016/j.media.2017.04.011."
    )

    def html(self, template: str = "report.html.j2", **more: object) -> str:
        """`more` is for a template that extends the usual one."""
        environment = Environment(
            loader=PackageLoader(__package__),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["kind"] = lambda block: type(block).__name__
        return environment.get_template(template).render(report=self, version=__version__, **more)

    @property
    def plots(self) -> list[Plot]:
        return [b for section in self.sections for b in section.blocks if isinstance(b, Plot)]

    @property
    def result_tables(self) -> list[Table]:
        blocks = (block for section in self.sections for block in section.blocks)
        return [block for block in blocks if isinstance(block, Table) and block.holds_results]


def counted(count: int, noun: str) -> str:
    """For example "1 run" or "2 runs"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"
