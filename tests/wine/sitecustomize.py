"""Makes up for what Wine lacks of Windows."""

import _winapi
import time

_TICK_S = 1 / 64


def _coarse(clock):
    return lambda: clock() // _TICK_S * _TICK_S


del _winapi.CopyFile2
# Without the coarse clock of Windows, dask waits for ever for a tick.
time.time, time.monotonic = _coarse(time.time), _coarse(time.monotonic)
