"""Reading the masks of one run, whatever holds them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read.masks import names
from napari_xa_layers.io.read.masks.class_names import names_beside, only_vessels
from napari_xa_layers.io.read.masks.exported_copies import as_exported
from napari_xa_layers.io.read.masks.fit import MaskFit
from napari_xa_layers.io.read.masks.pairs_table import EXPORTED_NAME, rows_of
from napari_xa_layers.io.read.masks.pixels import orientation_of
from napari_xa_layers.io.read.masks.sources import Entry, entered, list_masks
from napari_xa_layers.io.read.masks.stacks import holds_pairs
from napari_xa_layers.io.read.masks.stored import PictureMask, RunMasks, StoredMask
from napari_xa_layers.io.sources import parsing


@dataclass(frozen=True)
class _Part:
    """What one file holds for one frame."""

    entry: Entry
    #: The vessel that the file is named after, if any.
    vessel: str
    read: Callable[[], StoredMask]


def read_masks(path: Path, run: Run, *, on_black: bool = False) -> Iterator[StoredMask]:
    """Yield the run's masks in a file or a folder, one frame at a time and turned as the frame is.

    `on_black` is for areas that may fill most of the frame.
    """
    entries = list_masks(path := entered(path), on_black=on_black)
    if path.is_dir():
        entries = [entry for entry in entries if entry.source.absolute() not in run.files]
    run = as_exported(run, entries)
    fit = MaskFit(run)
    for index, parts in sorted(_parts_by_frame(entries, run, is_chosen=path.is_file()).items()):
        with parsing(f"The mask of frame {index}"):
            pieces = [_read_part(part, index, run) for part in parts]
        turned = [fit.turned_to_fit(piece, piece.orientations) for piece in pieces]
        stored = _joined(turned, [part.vessel for part in parts])
        # A stack has a blank for every frame that was not drawn on.
        if stored.is_lumen or isinstance(parts[0].entry, PictureMask) or stored.classes.any():
            yield stored


def _parts_by_frame(entries: list[Entry], run: Run, *, is_chosen: bool) -> dict[int, list[_Part]]:
    pictures = [entry for entry in entries if isinstance(entry, PictureMask)]
    whole = [entry for entry in entries if isinstance(entry, RunMasks)]
    parts = defaultdict(list)
    own = whole if is_chosen else names.stacks_of_run(whole, run, has_pictures=bool(pictures))
    for stack in own:
        vessel = "" if stack.cites_run else names.split_vessel(stack.name, run)[1]
        for index, read in stack.frames(run).items():
            parts[index].append(_Part(stack, vessel, read))
    if not parts:
        for index, picture in names.frames_of_masks(pictures, run):
            read = partial(picture.read, run.frame_shape)
            parts[index].append(_Part(picture, picture.vessel, read))
    if not parts:
        raise InputError(
            "These masks were made of another run."
            if whole and not pictures
            else "There is no picture of a mask that is named by its frame, as 017.png is."
        )
    for index, found in parts.items():
        vessels = [part.vessel.casefold() for part in found]
        is_divided = all(vessels) and len(set(vessels)) == len(vessels)
        if len(found) > 1 and not (is_divided or names.are_regions([p.entry.name for p in found])):
            raise InputError(
                f"Two files or annotations are both masks of frame {index}. Keep one, or name each "
                "after its vessel, as 017_LAD.png and 017_vessel2.png are."
            )
    return parts


def _read_part(part: _Part, index: int, run: Run) -> StoredMask:
    """Add what the picture, the list of classes and our own table say of a mask."""
    entry, stored = part.entry, replace(part.read(), frame=index)
    if not stored.orientations:
        picture = (
            run.files[index if len(run.files) == run.frame_count else 0] if run.files else None
        )
        stored = replace(stored, orientations=(orientation_of(picture) if picture else 1, 1))
    stored = replace(stored, names=stored.names or names_beside(entry.source))
    if not EXPORTED_NAME.match(entry.name):
        return only_vessels(stored, ())
    rows = rows_of(entry.name, entry.source)
    if holds_pairs(entry.source):  # it holds its own rows
        return replace(stored, is_lumen=True)
    if isinstance(entry, RunMasks):
        rows = [row for row in rows if row.frame == index]
    own_names = rows[0].names if rows else {}
    stored = replace(
        stored,
        names=stored.names or own_names,
        # Parted from its table, and saved by another program, it may be any proposal.
        reviewed=rows[0].reviewed if rows else bool(stored.reviewed),
        is_lumen=bool(rows or isinstance(entry, PictureMask) or stored.classes.any()),
    )
    return only_vessels(stored, own_names.values())


def _joined(pieces: Sequence[StoredMask], vessels: Sequence[str]) -> StoredMask:
    if len(pieces) == 1 and not vessels[0]:
        return pieces[0]
    parts = [
        part
        for piece, vessel in zip(pieces, vessels, strict=True)
        for part in [(vessel, piece.mask), *piece.vessels()]
    ]
    rows, columns = pieces[0].classes.shape
    return replace(
        StoredMask.of_parts(parts, (rows, columns)),
        reviewed=all(piece.reviewed is not False for piece in pieces),
        frame=pieces[0].frame,
    )
