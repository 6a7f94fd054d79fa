import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial

import dask
import psutil
import pytest
from cohorts import options, write_cohort
from distributed import Client, Security

import napari_xa_layers as xa
from napari_xa_layers.core.kernels import thread_count
from napari_xa_layers.study import Watcher, Workers, compare
from napari_xa_layers.study.workers import cluster
from napari_xa_layers.study.workers.cluster import open_cluster
from napari_xa_layers.study.workers.jobs import Job
from napari_xa_layers.study.workers.pool import Pool

LOOPBACK_ONLY = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def listening(processes):
    return {
        connection.laddr
        for process in processes
        for connection in process.net_connections("inet")
        if connection.status == psutil.CONN_LISTEN
    }


@pytest.fixture
def start(tmp_path):
    """Start one of dask's own programs, and end it after the test."""
    started = []

    def start(program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *arguments]
        started.append(
            subprocess.Popen([*command, *LOOPBACK_ONLY], stderr=subprocess.DEVNULL, cwd=tmp_path)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def scheduler(start, tmp_path):
    """A scheduler's process and address."""
    file = tmp_path / "scheduler.json"
    process = start("scheduler", "--port", "0", "--scheduler-file", str(file))
    while not (file.exists() and file.read_text().rstrip().endswith("}")):
        assert process.poll() is None
        time.sleep(0.1)
    return process, json.loads(file.read_text())["address"]


def test_the_local_cluster_keeps_to_loopback_and_to_one_core_a_worker(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)):
        if not listening([psutil.Process()]):
            pytest.skip("this system, such as Wine, does not tell who listens")
    monkeypatch.setenv("XA_LAYERS_THREADS", "2")
    me, environment = psutil.Process(), dict(os.environ)
    others, before = set(me.children(recursive=True)), listening([me])
    with ExitStack() as cleanup:
        pool = Pool(Workers(2), Watcher(), cleanup, most=2)
        assert dict(pool.run("", [Job(thread_count)] * 4)) == dict.fromkeys(range(4), 1)
        ours = set(me.children(recursive=True)) - others
        ports = listening([me, *ours]) - before
        assert {port.ip for port in ports} == {"127.0.0.1"}
        assert len(ports) == 5  # the scheduler, and each worker with its supervisor: no HTTP
    assert listening([me]) == before
    assert dict(os.environ) == environment


def test_a_job_that_kills_its_workers_stops_no_other(capfd):
    dies = "import os, time; time.sleep(1); os._exit(1)"
    with ExitStack() as cleanup:
        cleanup.enter_context(dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}))
        pool = Pool(Workers(1), Watcher(), cleanup, most=1)
        results = dict(pool.run("", [Job(partial(exec, dies)), Job(partial(abs, -3))]))
    assert results == {0: None, 1: 3}
    assert capfd.readouterr().err == ""


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("address", ["", "http://127.0.0.1:1", "127.0.0.1:port"])
def test_a_malformed_address_gets_one_sentence(address):
    with pytest.raises(xa.InputError, match="No dask scheduler"), ExitStack() as cleanup:
        Pool(Workers(scheduler=address), Watcher(), cleanup, most=1).connect()


def test_a_study_outlives_a_worker_of_a_real_scheduler(start, scheduler, folder, output, tmp_path):
    table, methods = write_cohort(folder, (3, 3, 2)), ["sw-cf", "rpca", "ms"]
    address = scheduler[1]
    workers = {
        n: start("worker", address, "--no-nanny", "--nthreads", "1", "--name", n) for n in "ab"
    }
    with Client(address, set_as_default=False) as observer:
        observer.wait_for_workers(2, timeout=120)

        def kill_one(status):
            if status.step == "Separating" and status.share_done and len(workers) == 2:
                known, busy = observer.scheduler_info()["workers"], observer.processing()
                workers.pop(known[max(busy, key=lambda w: len(busy[w]))]["name"]).kill()

        given = options(table, workers=Workers(scheduler=address), watcher=Watcher(kill_one))
        remote = compare(folder, output, methods, options=given)
        assert len(workers) == len(observer.nthreads()) == 1
    local = compare(folder, tmp_path / "local", methods, options=options(table))
    assert len(remote.tables["scores.csv"]) == 24
    assert remote.tables["tests.csv"] == local.tables["tests.csv"]


def test_a_scheduler_without_workers_or_gone_gets_one_sentence(
    scheduler, folder, table, output, monkeypatch
):
    process, address = scheduler
    monkeypatch.setattr(cluster, "WORKER_WAIT_S", 0.3)
    with pytest.raises(xa.InputError, match="had no worker"):
        compare(folder, output, ["ms"], options=options(workers=Workers(scheduler=address)))
    monkeypatch.undo()
    watcher = Watcher(on_message=lambda sentence: process.kill())
    with pytest.raises(xa.InputError, match="connection to the scheduler was lost"):
        compare(
            folder,
            output,
            ["ms"],
            options=options(workers=Workers(scheduler=address), watcher=watcher),
        )


def test_an_unreachable_scheduler_gets_one_sentence(folder, table, output, monkeypatch, capfd):
    monkeypatch.setattr(cluster, "CONNECT_WAIT_S", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        workers = Workers(scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(xa.InputError, match="No dask scheduler answers at 'tcp://127"):
            compare(folder, output, ["ms"], options=options(workers=workers))
    assert capfd.readouterr().err == ""


def test_a_client_without_the_studys_key_is_turned_away():
    with open_cluster(Workers(1), 1, Watcher()) as cluster:
        address = cluster._client.scheduler.address
        assert address.startswith("tls://127.0.0.1")
        with pytest.raises(OSError):
            Client(address.replace("tls", "tcp"), timeout=1, set_as_default=False)
        with pytest.raises(OSError):
            Client(address, timeout=1, security=Security.temporary(), set_as_default=False)
