"""A report's tables as LaTeX."""

from collections.abc import Iterable

from napari_xa_layers.study.report.page import Table

_PREAMBLE = r"% These tables need \usepackage{booktabs,graphicx} and \usepackage[T1]{fontenc}."
_GREEK = {"α": "alpha", "β": "beta", "Δ": "Delta", "ε": "varepsilon", "λ": "lambda", "ρ": "rho"}
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # After a line break, LaTeX would take these for options of that command.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {letter: f"$\\{name}$" for letter, name in _GREEK.items()}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "–": "--",
        "×": r"$\times$",
        "\N{NBSP}": "~",
    }
    | dict.fromkeys("\n\r\t", " ")
)
#: Shrinks a table that is wider than the text, and leaves others as they are.
_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def latex_tables(tables: Iterable[Table]) -> str:
    r"""Return text that a paper can take in with \input. Whatever a user typed stays text."""
    return "\n\n".join([_PREAMBLE, *map(_table, tables)]) + "\n"


def _table(table: Table) -> str:
    sides = ["l" if i in table.text_columns else "r" for i in range(len(table.header))]

    def row(cells: Iterable[str]) -> str:
        return " & ".join(map(_cell, cells, sides)) + r" \\"

    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            *([rf"\caption{{{table.caption.translate(_ESCAPES)}}}"] if table.caption else []),
            _FIT,
            rf"\begin{{tabular}}{{{''.join(sides)}}}",
            r"\toprule",
            row(table.header),
            r"\midrule",
            *map(row, table.rows),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    )


def _cell(text: str, side: str) -> str:
    """An interval goes below its mean, as in the report."""
    lines = [line.translate(_ESCAPES) for line in text.split("\n")]
    if len(lines) == 1:
        return lines[0]
    stacked = r" \\ ".join(lines)
    return rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}{stacked}\end{{tabular}}"
