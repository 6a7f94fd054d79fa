"""Telling from its name which frame of which run, and which vessel, a mask belongs to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.run import Run
from napari_xa_layers.io.read.masks.pairs_table import EXPORTED_NAME
from napari_xa_layers.io.read.masks.stored import DEVICE, PictureMask, RunMasks
from napari_xa_layers.io.read.nifti import stem_of
from napari_xa_layers.io.sequences import is_mask_name, name_pattern, plain_stem

UNREVIEWED = "unreviewed"
#: The folders of an export of all annotations, whose plain numbers count from 0.
EXPORT_FOLDERS = ("centrelines", "lumen", "painted-foreground", "painted-background", "left-out")
NNUNET_PICTURES = ("imagestr", "imagests")
_CORONARY = (
    r"[pmd]?(lad|l?cx|rca)|lm|lmca|left[ _-]?main|[lr]?pda|r?pl[vb]|[lr]ima|svg|ramus|intermedius"
    r"|circumflex|d[1-4]|(om|diag|diagonal|marginal|septal)[1-9]?"
)
_ELSEWHERE = (
    r"aorta|carotid|vertebral|basilar|subclavian|hepatic|splenic|mesenteric|renal|iliac|femoral"
    r"|popliteal|tibial|peroneal"
)
_NUMBERED = r"(vessel|artery|branch|segment|region)[ _-]?[0-9]{1,2}[a-c]?"
_PLACE = r"left|right|common|internal|external|prox(imal)?|mid|dist(al)?"
#: Any other word in a file's name may be a patient's, which must not become a vessel's in a table.
VESSEL = re.compile(
    rf"(?<![a-z])(({_PLACE})[ _-])*({_CORONARY}|{_ELSEWHERE}|{_NUMBERED})([ _-]({_PLACE}))*"
    r"(?![a-z0-9])",
    re.I,
)

_LAST_NUMBER = re.compile(r"(.*?)([0-9]+)([^0-9]*)")
_INDEX = "index"
#: Label Studio puts this before the name of an uploaded picture.
_UPLOAD_MARK = re.compile(r"^[0-9a-f]{8}-(?=.)")
#: Label Studio's name for a brush region has its task, its annotation, its label and its number.
_REGION = re.compile(r"(task-[0-9]+-annotation-[0-9]+)-by-[^-]*-(.*)-[0-9]+")
_OTHER_ORIGINS = (
    "The masks were drawn on several videos or folders, and it is not clear which are this run's. "
    "Give the run the name of its video or task, or export that one alone."
)

Placed = list[tuple[int, PictureMask]]


def mask_stem(index: int, run: Run, *, reviewed: bool) -> str:
    """Return a name under which `frames_of_masks` finds this frame, wherever the file is put."""
    stem = f"{index:03d}" if reviewed else f"{index:03d}-{UNREVIEWED}"
    counts_alike = all(number == index for number, index in _frame_numbers(run).items())
    return stem if counts_alike else f"{_INDEX}-{stem}"


def masks_of_pictures(masks: Sequence[PictureMask], pictures: Sequence[Path]) -> Placed:
    """Return the masks that have a picture's name, each with that picture's position."""
    positions = {}
    for position, path in enumerate(pictures):
        name = stem_of(path)
        if path.parent.name.lower() in NNUNET_PICTURES:
            name = name.removesuffix("_0000")  # the channel
        positions[plain_stem(name)] = position
    placed = []
    for mask in masks:
        rest, vessel = split_vessel(mask.name)
        for name, own in ((mask.name, ""), (_plain_name(mask), ""), (rest, vessel)):
            if plain_stem(name) in positions:
                placed.append(
                    (positions[plain_stem(name)], replace(mask, vessel=mask.vessel or own))
                )
                break
    return placed


def frames_of_masks(masks: Sequence[PictureMask], run: Run) -> Placed:
    """Return this run's masks with their frames. Other runs' are left out; doubt is refused."""
    found = _frames_by_name(_from_own_origin(masks, run), run)
    if run.frame_count > 1 and len({mask.origin for _, mask in found}) > 1:
        raise InputError(_OTHER_ORIGINS)
    return found


def _from_own_origin(masks: Sequence[PictureMask], run: Run) -> Sequence[PictureMask]:
    """Of a file that lists several videos or folders, only the one with the run's name counts."""
    origins = {mask.origin for mask in masks}
    name = plain_stem(run.name)
    if own := {origin for origin in origins if name in map(plain_stem, origin)}:
        return [mask for mask in masks if mask.origin in own]
    others = [mask for mask in masks if not mask.needs_origin]
    if masks and not others:
        raise InputError(_OTHER_ORIGINS)
    return others


def _frames_by_name(masks: Sequence[PictureMask], run: Run) -> Placed:
    found = masks_of_pictures(masks, _frame_files(run))
    if run.frame_count == 1 and (found or len(masks) == 1):
        return found or [(0, masks[0])]
    if regions := [(mask, match) for mask in masks if (match := _REGION.fullmatch(mask.name))]:
        if run.frame_count > 1 or not are_regions([mask.name for mask in masks]):
            raise InputError(
                "Label Studio's PNG and NumPy files do not say which picture they mark; export "
                "the project as JSON or COCO."
            )
        return [
            (0, replace(mask, vessel=split_vessel(match[2])[1]))
            for mask, match in regions
            if not DEVICE.fullmatch(match[2])
        ]
    named = {(mask.source, mask.name) for _, mask in found}
    groups: dict[str, Placed] = defaultdict(list)
    for mask in masks:
        rest, vessel = split_vessel(name := _plain_name(mask), run)
        if not _split(rest):  # in vessel_05, the number is the frame's
            rest, vessel = name, ""
        if (mask.source, mask.name) not in named and (parts := _split(rest)):
            groups[parts[0]].append((parts[1], replace(mask, vessel=mask.vessel or vessel)))
    for prefix in _own_prefixes(list(groups), run, has_named=bool(found)):
        found += _counted(prefix, groups[prefix], run)
    return found


def stacks_of_run(stacks: Sequence[RunMasks], run: Run, *, has_pictures: bool) -> list[RunMasks]:
    """Return those named after the run, or else a folder's only stack, or one for each vessel."""
    names = {stack: plain_stem(split_vessel(stack.name, run)[0]) for stack in stacks}
    own_names = {plain_stem(run.name), plain_stem(run.run_id)}
    own = [stack for stack, name in names.items() if stack.cites_run or name in own_names]
    if has_pictures:  # then a stack with just the run's name is likely a copy of the run
        return [s for s in own if s.cites_run or is_mask_name(s.name) or s.name == run.run_id]
    if own or any(EXPORTED_NAME.match(stack.name) for stack in stacks):
        return own
    if len(set(names.values())) > 1:
        raise InputError("The folder holds several stacks, and none is named after this run.")
    return list(stacks)


def split_vessel(name: str, run: Run | None = None) -> tuple[str, str]:
    """Part a name into the rest and the vessel. In a run called RCA, that word names the run."""
    own = " ".join([run.name, *(path.stem for path in run.files[:1])]) if run else ""
    found = list(VESSEL.finditer(name))
    if not found or EXPORTED_NAME.match(name) or (len(found) == 1 and VESSEL.search(own)):
        return name, ""
    return f"{name[: found[-1].start()]} {name[found[-1].end() :]}", found[-1][0]


def are_regions(names: Sequence[str]) -> bool:
    """Whether these are the regions of one annotation in Label Studio."""
    annotations = {parts and parts[1] for parts in map(_REGION.fullmatch, names)}
    return len(annotations) == 1 and None not in annotations


def _plain_name(mask: PictureMask) -> str:
    """A name without what Label Studio puts before it, or a drawing program after one of ours."""
    name = _UPLOAD_MARK.sub("", mask.name) if mask.source.suffix.lower() == ".json" else mask.name
    return exported[0] if (exported := EXPORTED_NAME.match(name)) else name


def _frame_files(run: Run) -> Sequence[Path]:
    return run.files if len(run.files) == run.frame_count else ()


def _frame_numbers(run: Run) -> dict[int, int]:
    """The frames by the last number in their files' names, where that tells them apart."""
    parts = [_split(path.stem) for path in _frame_files(run)]
    numbers = {part[1]: index for index, part in enumerate(parts) if part}
    return numbers if len(numbers) == run.frame_count > 1 else {}


def _split(stem: str) -> tuple[str, int] | None:
    """What a name says besides its last number, and that number."""
    match = _LAST_NUMBER.fullmatch(plain_stem(re.sub(UNREVIEWED, "", stem, flags=re.I)))
    if match is None:
        return None
    words = f"{match[1]} {match[3]}".split()
    return " ".join(word for word in words if word != "frame"), int(match[2])


def _own_prefixes(prefixes: list[str], run: Run, *, has_named: bool) -> list[str]:
    names = {plain_stem(run.name), plain_stem(run.run_id)}
    names |= {part[0] for path in _frame_files(run)[:1] if (part := _split(path.stem))}
    own = [prefix for prefix in prefixes if prefix in names - {""}]
    plain = [prefix for prefix in prefixes if prefix in ("", _INDEX)]
    if own or plain or has_named:
        return own or plain
    patterns = {name_pattern(name) for name in names}
    unknown = [
        prefix
        for prefix in prefixes
        if name_pattern(prefix) not in patterns and not re.fullmatch("run [0-9a-f]{10}", prefix)
    ]
    if len(prefixes) > len(unknown):
        raise InputError("The masks in this folder are named after other runs, not after this one.")
    if len(unknown) > 1:
        raise InputError(
            f"The folder holds masks under {len(unknown)} different names, and none is this run's; "
            "put the run's own in a folder by themselves. If each shows one vessel, name them as "
            "017_LAD.png and 017_vessel2.png are."
        )
    return unknown


def _counted(prefix: str, masks: Placed, run: Run) -> Placed:
    """A number is a frame's index from 0, or the number in its file's name, whichever fits."""
    by_index = {index: index for index in range(run.frame_count)}
    is_ours = prefix in (_INDEX, plain_stem(run.run_id)) or all(
        re.fullmatch(f"[0-9]{{3,}}(-{UNREVIEWED})?", mask.name)
        and mask.source.parent.name in EXPORT_FOLDERS
        for _, mask in masks
    )
    readings = [by_index] if is_ours or not _frame_numbers(run) else [by_index, _frame_numbers(run)]
    numbers = [number for number, _ in masks]
    fitting = {tuple(map(r.__getitem__, numbers)) for r in readings if r.keys() >= set(numbers)}
    if not fitting and not is_ours and sorted(set(numbers)) == list(range(1, run.frame_count + 1)):
        fitting = {tuple(number - 1 for number in numbers)}
    if not fitting:
        raise InputError(
            f"There is a mask for frame {max(numbers)}, but the run has frames 0 to "
            f"{run.frame_count - 1}."
        )
    if len(fitting) > 1:
        raise InputError(
            "The masks' names may count frames from 0, or as the run's files do. Name each mask "
            "after its frame's file, or start its name with index- to count from 0."
        )
    return list(zip(fitting.pop(), (mask for _, mask in masks), strict=True))
