import json
import os
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from hw_flow import parallel
from hw_flow.errors import InputError, ToolError
from hw_flow.parallel import run_all

# No `if __name__ == "__main__"`, and inside an event loop, as a notebook's cell is.
SCRIPT = """
import asyncio, json, os, psutil
from hw_flow import parallel

parallel._cores = lambda: 2

def job(number):
    print("noise", flush=True)
    return os.getpid()

async def cell():
    before, workers = dict(os.environ), set()
    for _, worker in parallel.run_all(job, range(6), description="", seconds_each=60):
        workers.add(worker)
        family = [psutil.Process(), *psutil.Process().children()]
        sockets = [each for process in family for each in process.net_connections()]
    hosts = {each.laddr.ip for each in sockets if each.status == "LISTEN"}
    print(json.dumps([os.getpid() in workers, list(hosts), before == dict(os.environ)]))

asyncio.run(cell())
"""


def test_a_small_job_runs_here_without_dask():
    script = (
        "import sys; from hw_flow.parallel import run_all;"
        "print(list(run_all(abs, [-1, 2], description='')), 'dask' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "[(-1, 1), (2, 2)] False\n"


def test_long_jobs_of_a_plain_script_run_in_processes_that_listen_on_loopback_only(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120
    )
    assert done.stderr.replace("noise", "").strip() == ""
    assert json.loads(done.stdout) == [False, ["127.0.0.1"], True]


def test_jobs_that_prove_slow_move_to_workers(monkeypatch, dask_scheduler):
    monkeypatch.setattr(parallel, "START_SECONDS", 0)
    monkeypatch.setattr(parallel, "_cores", lambda: 2)
    monkeypatch.setattr(parallel, "_local", lambda _: parallel._remote(dask_scheduler))
    found = dict(run_all(lambda _: os.getpid(), range(5), description=""))
    assert [found[item] == os.getpid() for item in range(5)] == [True] + [False] * 4


def test_a_cluster_returns_each_item_with_its_result(dask_scheduler):
    items = [(len, "ab"), {"a": 1}, [1, 2, 3], [1, 2, 3]]  # the first looks like a task to Dask
    found = run_all(repr, items, description="", scheduler=dask_scheduler)
    assert sorted((repr(item), text) for item, text in found) == sorted(
        (repr(item), repr(item)) for item in items
    )


def test_a_result_keeps_its_types(dask_scheduler):
    """Dask alone would rebuild the dictionary, with a plain tuple as its key."""
    [(_, result)] = run_all(
        lambda url: {urlsplit(url): 1}, ["a/b"], description="", scheduler=dask_scheduler
    )
    assert [key.path for key in result] == ["a/b"]


def test_only_a_few_of_any_number_of_items_are_in_flight(dask_scheduler):
    results = run_all(abs, range(10**12), description="", scheduler=dask_scheduler)
    assert next(results)[0] < 6
    results.close()


def test_a_job_s_error_arrives_as_itself(dask_scheduler):
    def refuse(item):
        raise InputError(f"{item} is wrong")

    with pytest.raises(InputError, match=r"^7 is wrong$"):
        list(run_all(refuse, [7], description="", scheduler=dask_scheduler))


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(ToolError, match=f"no Dask scheduler answered at {address}"):
            list(run_all(abs, [1], description="", scheduler=address))


def test_an_address_of_the_wrong_form_is_refused():
    with pytest.raises(InputError, match="must be an address such as"):
        list(run_all(abs, [1], description="", scheduler="nonsense://127.0.0.1"))
