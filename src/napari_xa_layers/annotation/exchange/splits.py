"""Folds for training that keep each patient's frames together, however often a folder grows."""

import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read.masks.pairs_table import PairRow, rows_of

#: Fold 0 is for validation. The first patient goes to training, and the second to validation.
FOLDS = (1, 0, 2, 3, 4)
#: Patients share so few groups that a group's number identifies nobody.
_GROUP_COUNT = 100


def split_columns(run: Run, study_id: str, earlier: Sequence[PairRow]) -> dict[str, Any]:
    """A known group keeps its fold, and a new one joins the smallest."""
    patient = run.patient_key or study_id.casefold()
    key = patient or run.fingerprint
    group = f"group-{zlib.crc32(key.encode()) % _GROUP_COUNT:02d}"
    grouped_by = "patient" if patient else "run"
    # A picture that we exported has lost its patient, but its row knows the group.
    for row in rows_of(run.files[0].name, run.files[0]) if run.files else ():
        if not patient:
            group, grouped_by = row.group or row.run_id, row.cells.get("grouped_by") or "run"
    sizes = Counter(row.fold for row in earlier)
    known = (row.fold for row in earlier if row.group == group and row.fold is not None)
    fold = next(known, min(FOLDS, key=sizes.__getitem__))
    return {"split": split_of(fold), "fold": fold, "group": group, "grouped_by": grouped_by}


def split_of(fold: int | None) -> str:
    return "val" if fold == 0 else "train"


def nnunet_splits(rows: Sequence[PairRow]) -> list[dict[str, list[str]]]:
    """Each fold that has pairs serves for validation once."""
    return [
        {
            "train": [row.name for row in rows if row.fold != fold],
            "val": [row.name for row in rows if row.fold == fold],
        }
        for fold in sorted({0} | {row.fold for row in rows if row.fold is not None})
    ]
