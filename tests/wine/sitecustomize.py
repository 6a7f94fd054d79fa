"""Gives Wine the coarse clock of Windows; without it, dask waits for ever for a tick."""

import time

_TICK_S = 1 / 64


def _coarse(clock):
    return lambda: clock() // _TICK_S * _TICK_S


time.time, time.monotonic = _coarse(time.time), _coarse(time.monotonic)
