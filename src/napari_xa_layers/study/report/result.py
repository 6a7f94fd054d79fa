"""What a study returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.study.report.latex import latex_tables
from napari_xa_layers.study.report.page import Report, Table, counted
from napari_xa_layers.study.report.plots import draw_on_screen

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

CsvRow = dict[str, Any]

#: The other measures have no unit, or have it in their names already.
_WITH_UNIT = {name: f"{name}_grey_levels" for name in ("noise_sd", "original_noise_sd")}


@dataclass(frozen=True, repr=False)
class StudyResult:
    """The tables and plots of a finished study, and the files that it wrote.

    Attributes
    ----------
    report : Path
        The page to open in a browser.
    files : tuple of Path
    key : Path
        The private table of run IDs and paths. It lies in your data folder.
    tables : dict
        The rows of each CSV file, by the file's name.
    computed_count, reused_count : int
        How many scores were computed, and how many were taken from an earlier study.

    Examples
    --------
    >>> from napari_xa_layers import study
    >>> runs = study.write_example_runs("runs", count=2)
    >>> result = study.compare(runs, "comparison", ["ms"], spacing_mm=1.5, workers=0)
    >>> scores = result.to_dataframe()
    >>> scores[["run", "method", "local_cnr", "ms_per_frame"]].shape
    (2, 4)
    >>> result.plot().savefig("comparison.pdf")
    >>> "toprule" in result.to_latex()
    True
    """

    report: Path
    files: tuple[Path, ...]
    key: Path
    tables: Mapping[str, Sequence[CsvRow]]
    computed_count: int
    reused_count: int
    _page: Report

    @property
    def cautions(self) -> tuple[str, ...]:
        """What to know before trusting the values, as at the top of the report."""
        return tuple(self._page.cautions)

    @property
    def headline(self) -> Table:
        """The report's first table."""
        return self._page.result_tables[0]

    def to_dataframe(self, table: str = "scores") -> "DataFrame":
        """Return one of the study's tables.

        Parameters
        ----------
        table : str
            "scores" has a row for each run and method, "summary" one for each method and measure,
            and "tests" one for each pair and measure. Any other CSV file's name works too.

        Returns
        -------
        pandas.DataFrame
            A measure that has a unit carries it in its name. An undefined value is NaN.
        """
        import pandas as pd

        if (rows := self.tables.get(f"{table.removesuffix('.csv')}.csv")) is None:
            names = ", ".join(name.removesuffix(".csv") for name in self.tables)
            raise InputError(f"This study has no table {table!r}; use {names}.")
        frame = pd.DataFrame(list(rows)).rename(columns=_WITH_UNIT | {"figure": "measure"})
        if "measure" in frame:
            frame["measure"] = frame["measure"].replace(_WITH_UNIT)
        return frame.astype(dict.fromkeys(frame.columns[frame.isna().all()], float))

    def to_latex(self) -> str:
        """Return the report's tables of results and tests, as `tables.tex` holds them."""
        return latex_tables(self._page.result_tables)

    def plot(self, number: int = 1) -> "Figure":
        """Draw one of the report's plots with matplotlib.

        Parameters
        ----------
        number : int
            Counted from 1, as in the file names `plot-1.svg`, `plot-2.svg` and so on.

        Returns
        -------
        matplotlib.figure.Figure
        """
        plots = self._page.plots
        if not 1 <= number <= len(plots):
            raise InputError(f"This study has {counted(len(plots), 'plot')}, counted from 1.")
        return draw_on_screen(plots[number - 1])

    def __repr__(self) -> str:
        rows = [self.headline.header, *self.headline.rows]
        means = [[cell.partition("\n")[0] for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*means, strict=True)]
        lines = [
            "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            for label, *cells in means
        ]
        cautions = [f"Caution: {caution}" for caution in self.cautions]
        return "\n".join([f"{self._page.title}: {self._page.subtitle}", *lines, *cautions])
