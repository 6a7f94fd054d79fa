"""The reviewed pairs of a folder, split into those to learn from and those to judge by."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.io.read.masks.pairs_table import PairRow, rows_of
from napari_xa_layers.io.read.stills import Still, read_stills

_KEPT_OUT_SHARE = 0.2


@dataclass(frozen=True)
class TrainingPairs:
    learning: list[Still]
    kept_out: list[Still]
    #: Pictures without a reviewed mask, which are not used.
    skipped_count: int
    #: Whether no patient has pairs on both sides, as far as the folder tells.
    is_split_by_patient: bool

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        """The folder's own split counts. Without one, the last fifth of the groups is kept out."""
        stills = read_stills(folder)
        pairs = [still for still in stills if still.is_reviewed]
        if len(pairs) < 2:
            raise InputError(
                f"Training needs two or more reviewed pairs, but the folder has {len(pairs)} among "
                f"{len(stills)} pictures; accept masks, and export them as PNG pairs."
            )
        listed = {still: row for still in pairs if (row := _row_of(still))}
        # Groups that are one patient's share their fold.
        group_of = {
            still: row.group or row.run_id if row.fold is None else f"fold {row.fold}"
            for still, row in listed.items()
        }
        groups = sorted(set(group_of.values()))
        is_grouped = len(listed) == len(pairs) and len(groups) > 1
        if is_grouped:
            out = {group_of[still] for still, row in listed.items() if row.fold == 0}
            if not 0 < len(out) < len(groups):
                out = set(groups[-_kept_out_count(len(groups)) :])
            kept_out = [still for still in pairs if group_of[still] in out]
        else:
            kept_out = pairs[-_kept_out_count(len(pairs)) :]
        by_patient = all(row.cells.get("grouped_by") == "patient" for row in listed.values())
        learning = [still for still in pairs if still not in kept_out]
        return cls(learning, kept_out, len(stills) - len(pairs), is_grouped and by_patient)


def _row_of(still: Still) -> PairRow | None:
    return next(iter(rows_of(still.path.name, still.path)), None)


def _kept_out_count(count: int) -> int:
    return max(round(_KEPT_OUT_SHARE * count), 1)
