"""Folds for training that keep each patient's frames together, however often a folder grows."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from napari_xa_layers.core.patients import Identity
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read.masks.pairs_table import PairRow, pixels_tag, rows_of

#: Fold 0 is for validation. The first patient goes to training, and the second to validation.
FOLDS = (1, 0, 2, 3, 4)
#: Patients share so few groups that a group's number identifies nobody.
_GROUP_COUNT = 100
#: Rows that agree in one of these columns stay in one fold.
_TIES = ("run", "group", "pixels", "study_tag")


def split_columns(run: Run, study_id: str) -> dict[str, str]:
    """The columns that tie a run's pairs to the others that may be its patient's."""
    identity = Identity.of(run).with_study_id(study_id.casefold())
    key = identity.likely_key or identity.given
    is_named = identity.hints or identity.given or (run.patient_key and not run.study_key)
    columns = {
        "group": f"group-{zlib.crc32((key or run.fingerprint).encode()) % _GROUP_COUNT:02d}",
        "grouped_by": "patient" if is_named else "study" if key else "run",
        "pixels": pixels_tag(run),
        "study_tag": identity.given and f"id-{_digest(identity.given)}",
    }
    # A picture that we exported has lost its patient, but its row knows the group.
    for row in rows_of(run.files[0].name, run.files[0]) if run.files and not key else ():
        columns["group"] = row.group or row.run_id
        columns["grouped_by"] = row.cells.get("grouped_by") or "run"
        columns["study_tag"] = row.cells.get("study_tag", "")
        columns["pixels"] = row.cells.get("pixels") or columns["pixels"]
    return columns


def with_fold_shared(
    earlier: Sequence[PairRow], columns: dict[str, str], own_ids: set[str]
) -> tuple[dict[str, Any], list[PairRow]]:
    """Return a run's fold as columns, and the earlier rows. `own_ids` are of it and its copies.

    A new patient joins the smallest fold, and a known one keeps theirs. If the run shows that
    pairs in several folds may be one patient's, all move to the fold of the oldest.
    """
    ties = _ties(columns) | {("run", run_id) for run_id in own_ids}
    apart, size = {at: _ties({**row.cells, "run": row.run_id}) for at, row in enumerate(earlier)}, 0
    while size != len(apart):
        size = len(apart)
        for at in [at for at, own in apart.items() if own & ties]:
            own = apart.pop(at)
            # The group of a run without a patient is drawn by chance, so it leads to no others.
            is_by_chance = earlier[at].cells.get("grouped_by", "run") in ("", "run")
            ties |= {tie for tie in own if tie[0] != "group" or not is_by_chance}
    sizes = Counter(row.fold for row in earlier)
    known = (row.fold for at, row in enumerate(earlier) if at not in apart and row.fold is not None)
    fold = next(known, min(FOLDS, key=sizes.__getitem__))
    shared = {"split": split_of(fold), "fold": fold}
    return shared, [
        row if at in apart else replace(row, cells={**row.cells, **shared})
        for at, row in enumerate(earlier)
    ]


def split_of(fold: int | None) -> str:
    return "val" if fold == 0 else "train"


def nnunet_splits(rows: Sequence[PairRow]) -> list[dict[str, list[str]]]:
    """There are always five, since nnU-Net makes up a missing one from frames at random.

    A fold without pairs repeats one that has some. One patient alone leaves none for validation.
    """
    filled = sorted({row.fold for row in rows if row.fold is not None})
    if len({row.fold for row in rows}) < 2:
        return [{"train": [row.name for row in rows], "val": []}] * len(FOLDS)
    folds = (n if n in filled else filled[n % len(filled)] for n in sorted(FOLDS))
    return [
        {
            "train": [row.name for row in rows if row.fold != fold],
            "val": [row.name for row in rows if row.fold == fold],
        }
        for fold in folds
    ]


def _ties(cells: dict[str, Any]) -> set[tuple[str, str]]:
    return {(name, cells[name]) for name in _TIES if cells.get(name)}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
