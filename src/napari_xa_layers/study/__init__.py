"""Work on many runs: comparing and tuning methods, and reporting on patients."""

from napari_xa_layers.core.overrides import Overrides
from napari_xa_layers.study.cohort.options import CohortOptions
from napari_xa_layers.study.comparing import compare
from napari_xa_layers.study.dilution import low_contrast
from napari_xa_layers.study.example_runs import write_example_runs
from napari_xa_layers.study.patients.reporting import Reports, report_patients
from napari_xa_layers.study.report.result import StudyResult
from napari_xa_layers.study.scoring.evaluation import StudyArguments, StudyOptions
from napari_xa_layers.study.tuning import tune
from napari_xa_layers.study.workers.jobs import Status, Watcher, Workers

__all__ = [
    "CohortOptions",
    "Overrides",
    "Reports",
    "Status",
    "StudyArguments",
    "StudyOptions",
    "StudyResult",
    "Watcher",
    "Workers",
    "compare",
    "low_contrast",
    "report_patients",
    "tune",
    "write_example_runs",
]
