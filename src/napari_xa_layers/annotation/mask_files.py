"""Centrelines and painted areas as folders of PNG or TIFF masks, each named by its frame."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from napari_xa_layers.annotation.model import FrameAnnotation
from napari_xa_layers.annotation.paths import split_into_paths, trace_along
from napari_xa_layers.errors import InputError
from napari_xa_layers.frames import Mask
from napari_xa_layers.run import Run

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
    for path in sorted(folder.iterdir()):
        numbers = re.findall("[0-9]+", path.stem)
        if path.suffix.lower() not in MASK_SUFFIXES or path.name.startswith(".") or not numbers:
            continue
        index = int(numbers[-1])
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


def _read_mask(path: Path, index: int, frame_shape: tuple[int, int]) -> Mask:
    try:
        with Image.open(path) as image:
            if image.size[::-1] != frame_shape or getattr(image, "n_frames", 1) > 1:
                raise InputError(
                    f"The mask of frame {index} must be one picture of the run's "
                    f"{frame_shape[0]} × {frame_shape[1]} pixels."
                )
            if image.mode == "P" or len(image.getbands()) > 1:
                colours = np.asarray(image.convert("RGBA"))
                return np.asarray(colours[..., :3].any(axis=-1) & (colours[..., 3] > 0))
            return np.asarray(np.asarray(image) > 0)
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise InputError(f"The mask of frame {index} is not a whole PNG or TIFF file.") from None
