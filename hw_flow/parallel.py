"""Many independent jobs on Dask: in local processes, or on a cluster."""

import logging
import os
import sys
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from hw_flow.errors import HwFlowError, InputError, ToolError
from hw_flow.progress import log, progress_bar

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")

START_SECONDS = 4.0  # about what it takes to start workers and load our libraries in them
CONNECT_SECONDS = 5.0
_JOBS_PER_THREAD = 3  # submitted at a time: enough to keep a worker busy between results


def run_all(
    function: Callable[[Item], Result],
    items: Collection[Item],
    *,
    description: str,
    unit: str = "job",
    scheduler: str | None = None,
    seconds_each: float = 0.0,
) -> Iterator[tuple[Item, Result]]:
    """Yield `(item, function(item))` for every item, in the order that they finish.

    `scheduler` is the address of a Dask cluster. Without one, jobs run in this process until the
    rest prove worth a process per core; a guess of `seconds_each` lets long jobs start there.
    A job's error ends the run, and is raised as itself. Workers have their own current folder,
    so give them absolute paths.
    """
    waiting, left = iter(items), len(items)
    with progress_bar(description, left, unit) as bar:
        spent = 0.0
        while left and scheduler is None and not _worth_processes(left, seconds_each):
            item, start = next(waiting), time.perf_counter()
            result = function(item)
            spent += time.perf_counter() - start
            left -= 1
            # The first seconds go to loading libraries, and say little about the other jobs.
            seconds_each = (spent - START_SECONDS / 2) / (len(items) - left)
            bar.update()
            yield item, result
        if not left:
            return
        cluster = _local(min(left, _cores())) if scheduler is None else _remote(scheduler)
        with cluster as client:
            for finished in _as_finished(client, function, waiting):
                bar.update()
                yield finished


def _cores() -> int:
    from dask.system import CPU_COUNT  # respects affinity and a container's quota

    return CPU_COUNT


def _worth_processes(jobs: int, seconds_each: float) -> bool:
    alone = jobs * seconds_each
    return alone > START_SECONDS and START_SECONDS + alone / min(jobs, _cores()) < alone


@contextmanager
def _local(processes: int) -> Iterator["Client"]:
    import dask
    from distributed import Client, LocalCluster

    settings: dict[str, object] = {
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        "distributed.scheduler.worker-ttl": None,  # compiled code may hold the GIL for long
        "distributed.scheduler.allowed-failures": 1,
        "distributed.worker.profile.enabled": False,
        # Dask's value has each array's memory fetched from the system anew.
        "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
        "distributed.admin.low-level-log-length": 0,
    }
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(settings))
        stack.enter_context(_caller_left_alone())
        cluster = LocalCluster(
            n_workers=processes,
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,  # one-off TLS keys: other users of this machine cannot submit code
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            memory_limit=None,
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
        client = stack.enter_context(Client(cluster, set_as_default=False))
        client.run(os.dup2, 2, 1)  # what a job prints must not spoil the JSON on stdout
        yield client


@contextmanager
def _caller_left_alone() -> Iterator[None]:
    """Keep workers from running the caller's script again, and undo Dask's variables."""
    main, environment = sys.modules["__main__"], dict(os.environ)
    spec = main.__spec__
    main.__spec__ = ModuleSpec("__main__", None)  # multiprocessing does not import this name
    try:
        yield
    finally:
        main.__spec__ = spec
        for added in os.environ.keys() - environment.keys():
            del os.environ[added]
        os.environ.update(environment)


@contextmanager
def _remote(address: str) -> Iterator["Client"]:
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"the scheduler must be an address such as tcp://host:8786, not {address!r}: {error}"
        ) from None
    except OSError:
        raise ToolError(
            f"no Dask scheduler answered at {address} within {CONNECT_SECONDS:g} s; "
            "start one with `dask scheduler`, or leave the address out to work on this machine"
        ) from None
    with client:
        if not client.nthreads():
            log.warning("The scheduler at %s has no workers yet; waiting for one.", address)
        yield client


def _as_finished(
    client: "Client", function: Callable[[Item], Result], waiting: Iterator[Item]
) -> Iterator[tuple[Item, Result]]:
    from distributed import KilledWorker, as_completed
    from distributed.comm import CommClosedError

    running = as_completed(loop=client.loop)
    items: dict[object, Item] = {}
    while True:
        try:
            room = _JOBS_PER_THREAD * max(1, sum(client.nthreads().values())) - len(items)
            for item in islice(waiting, max(0, room)):
                future = client.submit(_attempt, _Job(function, item), pure=False)
                items[future.key] = item
                running.add(future)
            if not items:
                return
            future = next(running)
            result = future.result().result
        except KilledWorker:
            raise ToolError(
                f"the workers died on {items[future.key]!s:.200}; they may be short of memory"
            ) from None
        except (CancelledError, CommClosedError) as error:
            raise ToolError(f"the Dask scheduler went away: {error}") from None
        if isinstance(result, HwFlowError):
            raise result
        yield items.pop(future.key), result


class _Job:
    """Opaque to Dask, which would search a bare item for keys and tasks, and rebuild it."""

    def __init__(self, function: Callable[[Item], object], item: Item) -> None:
        self.function, self.item = function, item


class _Finished:
    """Opaque to Dask too, which would turn the named tuples of a bare result into plain ones."""

    def __init__(self, result: object) -> None:
        self.result = result


def _attempt(job: _Job) -> _Finished:
    try:
        return _Finished(job.function(job.item))
    except HwFlowError as error:
        return _Finished(error)  # raised here, it would be logged as a crash
