"""Centrelines and painted areas as folders of PNG or TIFF masks, each named by its frame."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from napari_xa_layers.annotation.model import FrameAnnotation, trace_along
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Array, Mask
from napari_xa_layers.core.run import Run
from napari_xa_layers.vessels.paths import split_into_paths

MASK_SUFFIXES = (".png", ".tif", ".tiff")
UNREVIEWED = "unreviewed"
MAX_CENTRELINE_PX = 200_000
_MAX_CENTRELINE_SHARE = 0.25


def read_centrelines(folder: Path, run: Run) -> dict[int, FrameAnnotation]:
    """Return traces that cover exactly the marked pixels of each mask in a folder."""
    frames = {}
    for index, mask, reviewed in read_masks(folder, run):
        if mask.sum() > min(MAX_CENTRELINE_PX, _MAX_CENTRELINE_SHARE * mask.size):
            raise InputError(
                f"The centreline of frame {index} covers {mask.mean():.0%} of the frame; "
                "it must be a thin line on black."
            )
        traces = tuple(trace_along(path, reviewed=reviewed) for path in split_into_paths(mask))
        frames[index] = FrameAnnotation(traces=traces)
    return frames


def read_masks(folder: Path, run: Run) -> Iterator[tuple[int, Mask, bool]]:
    """Yield the frame, the mask and whether it is reviewed, for each mask in a folder."""
    if not folder.is_dir():
        raise InputError("The folder of masks does not exist.")
    paths: dict[int, Path] = {}
    frame_named = _frames_by_name(run)
    for path in sorted(folder.iterdir()):
        numbers = re.findall("[0-9]+", path.stem)
        if path.suffix.lower() not in MASK_SUFFIXES or path.name.startswith(".") or not numbers:
            continue
        index = frame_named.get(path.stem, int(numbers[-1]))
        if index >= run.frame_count:
            raise InputError(
                f"There is a mask for frame {index}, but the run has frames 0 to "
                f"{run.frame_count - 1}."
            )
        if paths.setdefault(index, path) != path:
            raise InputError(f"The folder holds more than one mask for frame {index}.")
    if not paths:
        raise InputError("The folder holds no PNG or TIFF mask named by its frame, as 017.png is.")
    for index, path in sorted(paths.items()):
        yield index, _read_mask(path, index, run.frame_shape), UNREVIEWED not in path.stem.lower()


def mask_stem(index: int, run: Run, *, reviewed: bool) -> str:
    """Return the name under which `read_masks` finds this frame's mask."""
    stem = f"{index:03d}" if reviewed else f"{index:03d}-{UNREVIEWED}"
    return stem if _frames_by_name(run).get(stem, index) == index else f"index-{stem}"


def _frames_by_name(run: Run) -> dict[str, int]:
    """A mask named as a frame's own file belongs to it, even if the files count from 1."""
    has_file_per_frame = len(run.files) == run.frame_count
    return {path.stem: index for index, path in enumerate(run.files) if has_file_per_frame}


def _read_mask(path: Path, index: int, frame_shape: tuple[int, int]) -> Mask:
    read = _read_png if path.suffix.lower() == ".png" else _read_tiff
    try:
        pixels = read(path, frame_shape)
    except Exception:  # a damaged file can fail in any of the decoders, each in its own way
        raise InputError(f"The mask of frame {index} is not a whole PNG or TIFF file.") from None
    if pixels is None:
        raise InputError(
            f"The mask of frame {index} must be one picture of the run's "
            f"{frame_shape[0]} × {frame_shape[1]} pixels."
        )
    if pixels.ndim == 2:
        return np.asarray(pixels > 0)
    if pixels.shape[-1] == 4 and not pixels[..., 3].all():  # drawn on a transparent ground
        return np.asarray(pixels[..., 3] > 0)
    return np.asarray(pixels[..., :3].any(axis=-1))


def _read_png(path: Path, frame_shape: tuple[int, int]) -> Array | None:
    with Image.open(path) as image:
        if image.size[::-1] != frame_shape:
            return None
        return np.asarray(image.convert("RGBA") if image.mode in ("P", "LA") else image)


def _read_tiff(path: Path, frame_shape: tuple[int, int]) -> Array | None:
    with tifffile.TiffFile(path) as file:
        stack = file.series[0]
        fits = stack.shape in (frame_shape, (*frame_shape, 3), (*frame_shape, 4))
        return stack.asarray() if fits else None
