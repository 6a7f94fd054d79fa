"""Reading an annotation file of any release."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from napari_xa_layers.annotation.merge import merge
from napari_xa_layers.annotation.misread_frames import as_read_today
from napari_xa_layers.annotation.model import Annotations, Trace
from napari_xa_layers.core.errors import InputError, validated
from napari_xa_layers.core.files import read_json
from napari_xa_layers.core.migration import migrated
from napari_xa_layers.core.run import Run

#: Versions 2 to 4 add fields. The last separation migrates by itself, and marks in `for_run`.
_MIGRATIONS = [lambda values: values] * 3
_OF_THE_RUN = ("run_fingerprint", "run_pixel_digest")


@dataclass(frozen=True, eq=False)
class AnnotationFile:
    version: int
    as_written: Annotations
    #: What was on show, which version 2 kept among the work.
    view: Any

    @classmethod
    def read(cls, path: Path) -> Self:
        values = read_json(path, "The annotation file", most_mb=200)
        if not isinstance(values, dict) or "run_fingerprint" not in values:
            raise InputError("This is not an annotation file of XA Layers.")
        newest = migrated({"format_version": None, **values}, _MIGRATIONS)
        view = newest.pop("last_view", None)
        return cls(int(float(values["format_version"])), validated(Annotations, newest), view)

    def for_run(self, run: Run, first_version: "AnnotationFile | None" = None) -> Annotations:
        """Return the work on the frames as they are read today.

        Release 0.2.0 copied the marks of version 1 without turning them. Given that
        `first_version`, what has stayed as it was is turned too.
        """
        empty, work = Annotations.empty(run), self.as_written
        work = as_read_today(work, run) if self.version == 1 else work
        work = _with_lesions_listed(work) if self.version < 4 else work
        if work.run_shape != empty.run_shape:
            raise another_runs(run)
        if self.version == 2 and first_version:
            was_copied = first_version.as_written.run_shape == work.run_shape
            base = _with_lesions_listed(first_version.as_written) if was_copied else empty
            work = merge(base, work, first_version.for_run(run))
        return work.but(**{name: getattr(empty, name) for name in _OF_THE_RUN})


def _with_lesions_listed(work: Annotations) -> Annotations:
    """Before version 4, a trace for contrast also listed its lesions, and these stay listed."""

    def listed(trace: Trace) -> Trace:
        return trace.but(serves_both=not (trace.is_for_lesion or trace.mends_mask))

    frames = work.frames.items()
    return work.with_frames({i: f.but(traces=tuple(map(listed, f.traces))) for i, f in frames})


def another_runs(run: Run) -> InputError:
    return InputError(f"These annotations belong to another run, not to {run.run_id}.")
