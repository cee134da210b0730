"""A sweep on a Dask cluster of two workers, which the test starts on loopback."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GRID = "dim=8,12,16,32", "dram_latency=32,64,100", "dataflow=ws,os"
SWEEP = "sweep", "layers.csv", "--budget", "2", *(f"--set={each}" for each in GRID)
SCHEDULER = """
import asyncio, distributed
async def serve():
    async with distributed.Scheduler(
        host="127.0.0.1", port=0, dashboard=False, dashboard_address="127.0.0.1:0"
    ) as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()
asyncio.run(serve())
"""
WORKER = """
import asyncio, distributed, sys
async def serve():
    async with distributed.Worker(
        sys.argv[1], host="127.0.0.1", nthreads=1, dashboard=False, dashboard_address="127.0.0.1:0"
    ) as worker:
        print(worker.address, flush=True)
        await worker.finished()
asyncio.run(serve())
"""


@pytest.fixture
def start(tmp_path):
    """Starts Python in a folder of its own, with a tuning cache of its own."""
    native, processes = Path(os.environ["GEMMINI_SIM_CACHE"], "native"), []

    def start(name, *arguments):
        folder = tmp_path / name
        folder.mkdir(exist_ok=True)
        if not (folder / "native").exists():
            (folder / "native").symlink_to(native)
        environment = os.environ | {
            "GEMMINI_SIM_CACHE": str(folder),
            "PYTHONPATH": f"{ROOT}:{ROOT}/compiler:{ROOT}/kernels",
            "DASK_TEMPORARY_DIRECTORY": str(folder),
        }
        command = [sys.executable, *arguments]
        processes.append(
            subprocess.Popen(
                command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
            )
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
        process.stdout.close()


def test_24_points_give_the_same_rows_locally_and_on_a_cluster_that_loses_a_worker(start, tmp_path):
    user = tmp_path / "user"
    user.mkdir()
    (user / "layers.csv").write_text("name,M,N,K\nfirst,40,32,64\n")

    def sweep(name, *more):
        return start("user", "-m", "gemmini_cli", *SWEEP, "-o", name, *more)

    def lines(name):
        return (user / name).read_text().splitlines() if (user / name).exists() else []

    def tuned_by(name):
        return len(list((tmp_path / name).glob("tuning/*.json")))

    scheduler = start("scheduler", "-c", SCHEDULER)
    assert sweep("local.csv").wait(300) == 0
    assert len(lines("local.csv")) == 1 + 24
    address = scheduler.stdout.readline().strip()
    workers = [start(name, "-c", WORKER, address) for name in ("one", "two")]
    assert all(each.stdout.readline() for each in workers)

    stopped, deadline = sweep("stopped.csv", "--scheduler", address), time.monotonic() + 300
    while not (tuned_by("one") and tuned_by("two")):
        assert stopped.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.005)
    workers[0].kill()
    assert len(lines("stopped.csv")) < 1 + 24
    assert stopped.wait(300) == 0
    assert lines("stopped.csv") == lines("local.csv")

    assert start("three", "-c", WORKER, address).stdout.readline()
    assert sweep("cluster.csv", "--scheduler", address).wait(300) == 0
    assert tuned_by("three")
    assert lines("cluster.csv") == lines("local.csv")
