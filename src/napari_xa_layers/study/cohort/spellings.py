"""One spelling for the values of a column, however a spreadsheet has written each of them."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Context, Decimal

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.io.tables import TableRow

#: What people and programs write for "not known".
_UNKNOWN = {"", "-", "–", "?", "na", "n/a", "#n/a", "#nv", "nan", "null", "none", "unknown"}
_TRUTHS = dict.fromkeys(("wahr", "vrai", "verdadero", "vero", "waar"), "true") | dict.fromkeys(
    ("falsch", "faux", "falso", "onwaar"), "false"
)
_DATE_FORMS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"),
)
_QUANTITY = re.compile(r"([+-]?[\d.,' ]*\d[.,]?(?:e[+-]?\d{1,2})?) ?(%|[^\W\d][^\d]*)?")
_DECIMAL = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
_IN_THOUSANDS = re.compile(r"([+-]?[1-9]\d{0,2}([.,' ])\d{3}(?:\2\d{3})*)(?!\2)([.,]\d+)?")


def plain(text: str) -> str:
    """Text in lower case and single spaces, without the marks that keep it text in a cell."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return re.sub(r"""^'|^="(.*)"$""", r"\1", text.replace("−", "-").replace("’", "'"))


def is_unknown(text: str) -> bool:
    return plain(text) in _UNKNOWN


def readings(text: str) -> tuple[str, ...]:
    """What a cell may mean, each in one spelling: "1,250" is 1.25 or 1250."""
    text = plain(text)
    if text in _UNKNOWN - {"none"}:  # which is a group's name too, as in "dose none"
        return ("",)
    return tuple(dict.fromkeys(_dates(text) or _quantities(text))) or (_TRUTHS.get(text, text),)


def respelt(rows: Sequence[TableRow], column: str) -> list[str]:
    """Return a column's cells, spelt alike where they mean the same; "" where not known.

    A cell with several readings takes the one that another cell has for certain.
    """
    meanings = [readings(row[column]) for row in rows]
    certain = {meaning[0] for meaning in meanings if len(meaning) == 1}
    spelt: dict[tuple[str, ...], str] = {(value,): value for value in certain}
    taken: set[str] = set()
    for row, meaning in zip(rows, meanings, strict=True):
        if meaning in spelt:
            continue
        fitting = certain.intersection(meaning)
        # Beside a 1, "1,000" is as likely to be another value as the same one.
        is_lookalike = meaning[0] in fitting and re.search(r"\d[.,]000\b(?! ?%)", row[column])
        if len(fitting) > 1 or fitting & taken or is_lookalike:
            raise InputError(
                f"Line {row.line}: {column} can be read in two ways; write numbers without "
                "thousands separators and in one unit, and dates as 2024-12-31."
            )
        taken |= fitting
        spelt[meaning] = fitting.pop() if fitting else plain(row[column])
    return [spelt[meaning] for meaning in meanings]


def _dates(text: str) -> list[str]:
    day, found = re.sub(r"[ t]0?0:00(:00)?$", "", text), []
    for form in _DATE_FORMS if len(day) >= 6 and day[0].isdecimal() else ():
        with suppress(ValueError):
            found.append(datetime.strptime(day, form).date().isoformat())
    return found


def _quantities(text: str) -> list[str]:
    """A number with its unit, if any. 50 % may be what a spreadsheet made of 50 or of 0.5."""
    if not (quantity := _QUANTITY.fullmatch(text)):
        return []
    digits, unit, numbers = quantity[1], quantity[2] or "", []
    if _DECIMAL.fullmatch(digits):
        numbers.append(Decimal(digits.replace(",", ".")))
    if grouped := _IN_THOUSANDS.fullmatch(digits):
        whole, fraction = grouped[1].replace(grouped[2], ""), (grouped[3] or "")[1:]
        numbers.append(Decimal(f"{whole}.{fraction}"))
    if unit == "%" and numbers:
        numbers, unit = [numbers[0], numbers[0] / 100], ""
    exact = Context(prec=len(digits) + 2)  # an ID may have more digits than a float keeps
    return [f"{number.normalize(exact):f} {unit}".strip() for number in numbers]
