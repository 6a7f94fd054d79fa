"""Nothing of ours reaches beyond this computer."""

import os
import subprocess
import sys

import pytest

#: Stops at the moment when onnxruntime would load, so that a failure sends nothing either.
REPORT_AT_IMPORT = """
import os, sys

def report(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)

sys.addaudithook(report)
"""
FIND_VESSELS = """
import numpy as np, napari_xa_layers as xa
xa.find_vessels(np.random.default_rng(0).random((64, 64)))
"""
AS_A_WORKER = """
import numpy as np, pickle
find = pickle.loads(b"cnapari_xa_layers.core.inspection.lettering\\n_lines\\n.")
find(np.random.default_rng(0).random((64, 64)))
"""


@pytest.mark.parametrize(("code", "before"), [(FIND_VESSELS, None), (AS_A_WORKER, "0")])
def test_telemetry_is_off_before_onnxruntime_loads(code, before):
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    if before:
        environment["ORT_DISABLE_TELEMETRY"] = before
    command = [sys.executable, "-c", REPORT_AT_IMPORT + code]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "1"
