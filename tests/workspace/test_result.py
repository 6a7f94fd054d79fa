import numpy as np

import napari_xa_layers as xa
from napari_xa_layers.core.progress import ignore_progress
from napari_xa_layers.workspace import result
from napari_xa_layers.workspace.separation_job import SeparationJob


def test_spilled_layers_equal_those_in_memory_and_leave_no_file(monkeypatch, tmp_path):
    monkeypatch.setattr(result, "SPILL_ABOVE_BYTES", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    run = xa.make_phantom(size_px=64, frame_count=6).run
    job_work = SeparationJob(xa.Case(run), xa.Separator.for_run(run, "sw-cf"), range(4))
    job_work.work(ignore_progress)
    vessel = job_work.result.stacks["vessel"]
    assert isinstance(vessel, result.SpilledFrames)
    assert np.array_equal(vessel[:4], xa.separate(run, method="sw-cf").vessel[:4])
    assert not vessel[4:].any()
    del job_work, vessel
    assert not list(tmp_path.iterdir())
