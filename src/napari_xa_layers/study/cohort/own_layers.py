"""Layers that the user's own method made, to be scored like any other."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from napari_xa_layers.core.cover import covers
from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.frames import Image, checked_frame
from napari_xa_layers.core.layers import PARTS
from napari_xa_layers.core.run import Run
from napari_xa_layers.io import read_layer, read_run
from napari_xa_layers.io.read.folders import SEQUENCE_MARK
from napari_xa_layers.study.cohort.cohort_run import CohortRun
from napari_xa_layers.study.cohort.gathering import Cohort

#: Formats that hold values as they are; "" is a folder of frames.
_SUFFIXES = (".tif", ".tiff", ".npy", ".npz", ".dcm", "")


@dataclass(frozen=True)
class OwnLayers:
    """One run's saved layers: the vessel layer, and the other two where they are given."""

    paths: tuple[tuple[str, Path], ...] = field(repr=False)
    #: Changes with the content of any of the files.
    identity: str

    def read(self, run: Run, indices: list[int]) -> Iterator[tuple[int, Image, Image | None]]:
        """Yield each frame's index, vessel layer and, with a static layer, sum of layers."""
        stacks = {role: _open(path, run.run_id) for role, path in self.paths}
        if _identity(stacks) != self.identity:
            raise InputError("The saved layers changed during the study.")
        for role, (layer, first) in stacks.items():
            _check_fit(role, layer, first, run, indices)
        for index in indices:
            layers = {
                role: checked_frame(layer.frames[index - (first or 0)], f"The {role} layer")
                for role, (layer, first) in stacks.items()
            }
            total = sum(layers[role] for role in PARTS if role in layers)
            yield index, layers["vessel"], total if "static" in layers else None  # type: ignore[misc]


def find_own_layers(folder: Path, cohort: Cohort) -> dict[str, dict[str, Path]]:
    """Return the files by role for each run that has some, under its ID, its path or its name."""
    places = {cohort_run.run_id: _places(cohort_run) for cohort_run in cohort.runs}
    claims = Counter(place for own in places.values() for place in own)
    found = {}
    for run_id, own in places.items():
        candidates = [folder / place for place in own if claims[place] == 1]
        candidates += [folder] if len(places) == 1 else []
        if paths := next(filter(None, map(_layers_at, candidates)), None):
            found[run_id] = paths
    return found


def identify(paths: dict[str, Path], run_id: str) -> OwnLayers:
    """Open a run's layers to learn what they hold now."""
    stacks = {role: _open(path, run_id) for role, path in paths.items()}
    return OwnLayers(tuple(paths.items()), _identity(stacks))


def _places(cohort_run: CohortRun) -> list[Path]:
    """Its ID, and each ending of its path, the longest first."""
    path = Path(str(cohort_run.path).removesuffix(SEQUENCE_MARK))
    endings = [path.relative_to(parent) for parent in reversed(path.parents)]
    if not cohort_run.path.is_dir():
        endings = [spelling for one in endings for spelling in (one, one.with_suffix(""))]
    return list(dict.fromkeys([Path(cohort_run.run_id), *endings]))


def _layers_at(place: Path) -> dict[str, Path]:
    by_role = {role: path for role in PARTS if (path := _stack_at(place / role))}
    if "vessel" in by_role:
        return by_role
    alone = _stack_at(place)
    return {"vessel": alone} if alone and alone.is_file() else {}


def _stack_at(stem: Path) -> Path | None:
    paths = (Path(f"{stem}{suffix}") for suffix in _SUFFIXES)
    return next((path for path in paths if path.exists()), None)


def _open(path: Path, run_id: str) -> tuple[Run, int | None]:
    """Return a layer and, where its file says so, the frame of the run that it starts with."""
    if (saved := read_layer(path)) is None:
        layer = read_run(path)
        if layer.run_id == run_id:
            raise InputError("The saved layer is a copy of the run itself.")
        return layer, None
    if saved.record and saved.record.run_id != run_id:
        raise InputError(f"The saved layers were made from another run, {saved.record.run_id}.")
    return saved.run, saved.first_frame


def _identity(stacks: dict[str, tuple[Run, int | None]]) -> str:
    return " ".join(f"{role} {layer.fingerprint}" for role, (layer, _) in stacks.items())


def _check_fit(role: str, layer: Run, first: int | None, run: Run, indices: list[int]) -> None:
    if layer.frame_shape != run.frame_shape or (
        first is None and layer.frame_count != run.frame_count
    ):
        raise InputError(
            f"The {role} layer has shape {tuple(layer.frames.shape)}, but the run has "
            f"{tuple(run.frames.shape)}."
        )
    if not covers(run.covered_boxes, layer.hatched_boxes, run.frame_shape):
        raise InputError(
            f"The {role} layer was made with other boxes around burnt-in text; separate again."
        )
    if first is not None and not first <= indices[0] <= indices[-1] < first + layer.frame_count:
        raise InputError(f"The {role} layer does not cover every annotated frame.")
