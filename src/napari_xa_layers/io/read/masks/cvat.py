"""The polygons and brushed masks in CVAT's own XML, for images and for video."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

import numpy as np

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Mask
from napari_xa_layers.io.read.masks.coco import inside
from napari_xa_layers.io.read.masks.stored import (
    PictureMask,
    Shape,
    StoredMask,
    check_fits,
    check_unread,
)

#: Each shape with its label.
Shapes = list[tuple[str, Element]]
_AREAS = ("polygon", "mask")


@dataclass(frozen=True)
class _Task:
    """One video, or one set of pictures."""

    #: Its video's name and its own, if the file holds other tasks too.
    names: tuple[str, ...]
    size: Shape
    is_video: bool = False
    #: A project counts its frames on from one task to the next.
    first_frame: int = 0


def list_pictures(document: Element, source: Path) -> Iterator[PictureMask]:
    tasks = _tasks(document)

    def task_of(element: Element) -> _Task:
        if len(tasks) < 2:
            return next(iter(tasks.values()), _Task((), _size(document)))
        if (task := tasks.get(element.get("task_id", ""))) is None:
            raise InputError(
                "CVAT's file does not say which task a shape is from; export one task."
            )
        return task

    frames: dict[_Task, dict[int, Shapes]] = defaultdict(lambda: defaultdict(list))
    for image in document.findall("image"):
        task, shapes = task_of(image), [(shape.get("label", ""), shape) for shape in image]
        if task.is_video and task.names:
            frames[task][int(image.attrib["id"])] += shapes
            continue
        size = int(image.attrib["height"]), int(image.attrib["width"])
        path, read = PureWindowsPath(image.attrib["name"]), partial(_read, shapes, size)
        yield PictureMask(path.stem, source, read, origin=(*task.names, *path.parts[:-1]))
    for track in document.findall("track"):
        for shape in track:
            if shape.get("outside") != "1":
                own = frames[task_of(track)][int(shape.attrib["frame"])]
                own.append((track.get("label", ""), shape))
    for task, by_frame in frames.items():
        # Programs that convert CVAT's files may count each task from 0.
        first = task.first_frame if min(by_frame) >= task.first_frame else 0
        for frame, shapes in by_frame.items():
            name, read = f"index-{frame - first}", partial(_read, shapes, task.size)
            yield PictureMask(name, source, read, origin=task.names, needs_origin=len(tasks) > 1)


def _tasks(document: Element) -> dict[str, _Task]:
    """The tasks by their IDs."""
    listed, tasks = document.findall("meta//task"), {}
    frames_in_subset: dict[str, int] = defaultdict(int)
    for task in listed:
        video, subset = task.findtext("source", ""), task.findtext("subset", "")
        names = PureWindowsPath(video).stem, task.findtext("name", ""), task.findtext("id", "")
        tasks[names[2]] = _Task(
            (*filter(None, names[:2]), f"task {names[2]}") if len(listed) > 1 else (),
            _size(task if task.find("original_size") is not None else document),
            task.findtext("mode") == "interpolation",
            frames_in_subset[subset],
        )
        step = re.search(r"step=([0-9]+)", task.findtext("frame_filter", ""))
        start, count = (int(task.findtext(name) or 0) for name in ("start_frame", "size"))
        frames_in_subset[subset] += start + count * (int(step[1]) if step else 1)
    return tasks


def _size(element: Element) -> Shape:
    rows, columns = (element.findtext(f".//original_size/{s}", "0") for s in ("height", "width"))
    return int(rows), int(columns)


def _read(shapes: Shapes, size: Shape, frame_shape: Shape) -> StoredMask:
    check_fits(size, frame_shape)
    for name, shape in shapes:
        if shape.tag not in (*_AREAS, "tag"):
            check_unread(name, f"a shape of the kind {shape.tag:.20}", "CVAT's file")
    parts = ((name, _pixels(shape, size)) for name, shape in shapes if shape.tag in _AREAS)
    return StoredMask.of_parts(parts, size)


def _pixels(shape: Element, size: Shape) -> Mask:
    if shape.tag == "polygon":
        corners = [point.split(",") for point in shape.attrib["points"].split(";")]
        return inside(np.array(corners, float), size)
    top, left, rows, columns = (int(shape.attrib[k]) for k in ("top", "left", "height", "width"))
    lengths, pixels = np.array(shape.attrib["rle"].split(","), int), np.zeros(size, bool)
    box = pixels[top : top + rows, left : left + columns]
    if lengths.sum() != box.size or box.shape != (rows, columns):
        raise InputError("CVAT's file holds a mask that does not fit its box or its picture.")
    # The lengths are those of ground and mask in turn, row by row within the box.
    box[:] = np.repeat(np.arange(len(lengths)) % 2, lengths).reshape(box.shape)
    return pixels
