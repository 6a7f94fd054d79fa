"""Jobs on dask.distributed: a quiet local cluster, or the user's own scheduler."""

import logging
import secrets
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, Nanny, Scheduler, Security, SpecCluster, Worker
from distributed.comm.addressing import get_address_host_port
from distributed.system import MEMORY_LIMIT
from threadpoolctl import threadpool_limits

from napari_xa_layers.core.errors import InputError
from napari_xa_layers.core.version import __version__
from napari_xa_layers.study.workers.jobs import Watcher, Workers, restored_environment, run_job

LOOPBACK = "127.0.0.1"
CONNECT_WAIT_S = 5
WORKER_WAIT_S = 120
_BYTES_PER_WORKER = 2 * 2**30
_RESUME = "run the same command again to resume"
# With dask's own threshold, glibc hands every frame's memory back and has to fault it in again.
# A worker runs one job at a time, so one heap serves it, with fewer gaps than several.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25, "MALLOC_ARENA_MAX": 1}


class Cluster:
    """Keeps each worker thread busy with one job, so that nothing piles up anywhere."""

    def __init__(self, client: Any, watcher: Watcher) -> None:
        self._client, self._watcher = client, watcher

    @property
    def slots(self) -> int:
        with _lost_connection():
            return int(sum(self._client.nthreads().values()))

    def run(self, calls: Sequence[tuple[int, Callable[[], Any]]]) -> Iterator[tuple[int, Any]]:
        waiting, has_news = deque(calls), threading.Event()
        running: dict[Any, int] = {}
        while waiting or running:
            slots = self._wait_for_workers()
            with _lost_connection():
                while waiting and len(running) < slots:
                    index, call = waiting.popleft()
                    key = f"xa-layers-{secrets.token_hex(8)}"
                    future = self._client.submit(_on_worker, call, __version__, key=key)
                    future.add_done_callback(lambda _: has_news.set())
                    running[future] = index
            has_news.wait(timeout=1)  # workers may also come and go
            has_news.clear()
            for future in [future for future in running if future.done()]:
                yield running.pop(future), self._result(future)

    def _wait_for_workers(self) -> int:
        if slots := self.slots:
            return slots
        self._watcher.on_message("Waiting for a worker.")
        deadline = time.monotonic() + WORKER_WAIT_S
        while not (slots := self.slots):
            if time.monotonic() > deadline:
                raise InputError(f"The cluster had no worker for {WORKER_WAIT_S} s; {_RESUME}.")
            time.sleep(0.2)
        return slots

    def _result(self, future: Any) -> Any:
        if future.status != "error":
            with _lost_connection():
                return future.result()
        with _lost_connection():
            error = future.exception()
        if isinstance(error, KilledWorker):
            return None
        raise InputError(
            f"The cluster could not do the work ({type(error).__name__}); the scheduler and every "
            f"worker need napari-xa-layers {__version__}."
        )


@contextmanager
def _lost_connection() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # dask has many ways to say so, a plain Exception among them
        raise InputError(f"The connection to the scheduler was lost; {_RESUME}.") from error


def _on_worker(call: Callable[[], Any], version: str) -> Any:
    if version != __version__:
        raise ImportError("The worker has another version.")
    threadpool_limits(1)
    return run_job(call)


@contextmanager
def open_cluster(workers: Workers, most_useful: int, watcher: Watcher) -> Iterator[Cluster]:
    """Connect to the scheduler that `workers` names, or else start a cluster on loopback."""
    with ExitStack() as stack:
        stack.enter_context(_quiet_dask())
        if workers.scheduler is not None:
            client = _connect(workers.scheduler)
        else:
            fitting = max(1, min(CPU_COUNT, MEMORY_LIMIT // _BYTES_PER_WORKER, most_useful))
            local = stack.enter_context(_local_cluster(workers.count or fitting, workers.dashboard))
            client = Client(local, set_as_default=False)
            if workers.dashboard:
                port = local.scheduler.http_server.port
                watcher.on_message(f"The dashboard is at http://{LOOPBACK}:{port}/status")
        stack.callback(client.close)
        yield Cluster(client, watcher)


def _connect(address: str) -> Any:
    try:
        get_address_host_port(address)  # a client that fails on this cannot even be closed
        return Client(address, timeout=CONNECT_WAIT_S, set_as_default=False)
    except Exception as error:  # a malformed address, no answer, or an answer from another program
        raise InputError(
            f"No dask scheduler answers at {address!r:.80}; check the address, such as "
            "tcp://host:8786, or leave it out to work on this computer."
        ) from error


@contextmanager
def _local_cluster(count: int, dashboard: bool) -> Iterator[Any]:
    if dashboard and find_spec("bokeh") is None:
        raise InputError("The dashboard needs Bokeh: pip install bokeh.")
    # Whoever can connect can run code as the study's owner, and loopback is open to every user.
    security = Security.temporary()
    listening = {
        "host": LOOPBACK,
        "protocol": "tls://",
        "security": security,
        "dashboard_address": f"{LOOPBACK}:0",
    }
    scheduler = {
        "cls": Scheduler if dashboard else _SchedulerWithoutHttp,
        "options": {**listening, "port": 0, "dashboard": dashboard},
    }
    worker = {
        "cls": Nanny,
        "options": {
            **listening,
            "dashboard": False,
            "worker_class": _LocalWorker,
            "nthreads": 1,
            "memory_limit": 0,  # jobs leave nothing that dask could spill, and have their own limit
            "silence_logs": logging.CRITICAL,
        },
    }
    environment = "distributed.nanny.pre-spawn-environ"
    configuration = {
        environment: dask.config.get(environment) | _MALLOC,
        # Dask's watch on itself takes processor time from the workers, and nobody sees it.
        "distributed.worker.profile.enabled": dashboard,
        "distributed.admin.tick.interval": "500ms",
        "distributed.admin.system-monitor.interval": "5s",
        "distributed.scheduler.allowed-failures": 1,
        # Else a worker that is slow to restart, on a busy computer, is given up for good.
        "distributed.deploy.lost-worker-timeout": "365 days",
    }
    with (
        restored_environment(),
        dask.config.set(configuration),
        SpecCluster(dict.fromkeys(range(count), worker), scheduler, security=security) as cluster,
    ):
        try:
            yield cluster
        except BaseException:  # closing would wait for the jobs in hand
            for nanny in cluster.workers.values():
                cluster.sync(nanny.close, timeout=0.5)
            raise


class _WithoutHttp:
    """Dask opens an HTTP port for every node, even with the dashboard off."""

    http_server: Any

    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        super().start_http_server(*arguments, **options)  # type: ignore[misc]
        self.http_server.stop()


class _SchedulerWithoutHttp(_WithoutHttp, Scheduler):
    pass


class _LocalWorker(_WithoutHttp, Worker):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the study closes its workers
        super().__init__(*arguments, **options)


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """What matters to the user arrives as a result or an `InputError`, not in dask's logs."""
    loggers = [logging.getLogger(name) for name in ("distributed", "tornado", "asyncio", "bokeh")]
    loggers += [logging.getLogger(name) for name in ("distributed.client", "tornado.application")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
