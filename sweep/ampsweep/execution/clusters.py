"""Get a Dask client with workers: local ones, batch jobs, or someone else's."""

import contextlib
import importlib.util
import logging
import resource
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import dask.system
import distributed
from dask.utils import parse_bytes

from ampsolvers import InputError
from ampsolvers.component import require
from ampsweep.execution.batch_jobs import BatchJobs
from ampsweep.execution.batching import Plan
from ampsweep.execution.local_workers import LOOPBACK, WORKER, LocalWorkers
from ampsweep.spec.model import Cluster

#: Tasks are few and long, so Dask's profiler and memory manager have nothing to add.
SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.http.routes": [],
    "distributed.admin.large-graph-warning-threshold": "1TB",
    "distributed.admin.tick.limit": "1h",
}
#: Descriptors that this process holds for each worker, at the least and with room to spare. They
#: are its stream, its heartbeat, its results, and the fetches in progress.
_FEWEST_DESCRIPTORS, _AMPLE_DESCRIPTORS = 4, 16
#: Descriptors for all else: the scheduler, the client and the store.
_FEWEST_OTHERS, _AMPLE_OTHERS = 30, 1024


@dataclass
class Pool:
    client: distributed.Client
    #: How many workers to expect.
    size: int
    #: Call often: it replaces workers that have gone.
    supervise: Callable[[], None] = lambda: None
    #: The workers run this very installation, so they need no check.
    trusted: bool = False
    #: Ends the worker of this name, so that another takes its place. None for workers that are
    #: someone else's, or a thread of this process.
    discard: Callable[[str], None] | None = None
    #: The one worker is a thread of this process.
    in_process: bool = False


def sized(settings: Cluster, plan: Plan) -> Cluster:
    """Refuse a problem that a worker cannot hold, and choose the number of local workers."""
    if settings.kind == "local":
        memory = distributed.system.MEMORY_LIMIT
        fit = max(int(memory // plan.memory), 1)
        workers = settings.workers or min(dask.system.CPU_COUNT, fit)
        plan.check_memory(memory / workers)
        return settings.model_copy(update={"workers": workers})
    if settings.kind == "scheduler":
        require(settings.address, "cluster: a scheduler needs its address or scheduler file")
        return settings
    try:
        memory = parse_bytes(settings.memory)
    except ValueError:
        raise InputError(f'cluster.memory must be like "16GB", not {settings.memory!r}') from None
    plan.check_memory(memory / settings.cores)
    return settings


def check(settings: Cluster) -> None:
    """Refuse a cluster that cannot be started here."""
    submit = {"slurm": "sbatch", "pbs": "qsub", "sge": "qsub", "lsf": "bsub"}.get(settings.kind)
    require(
        not submit or shutil.which(submit),
        f"cluster.kind is {settings.kind}, but there is no {submit} here; run on a login node, or "
        "pass --workers N to run locally",
    )
    has_bokeh = not settings.dashboard or importlib.util.find_spec("bokeh")
    require(has_bokeh, "the dashboard needs Bokeh: pip install bokeh")


def borrowed(client: distributed.Client) -> Pool:
    return Pool(client, max(sum(client.nthreads().values()), 1))


@contextlib.contextmanager
def start(settings: Cluster, store: str, say: Callable[[str], None]) -> Iterator[Pool]:
    with contextlib.ExitStack() as stack:
        if settings.kind == "scheduler":
            yield borrowed(stack.enter_context(_connect(settings.address or "")))
            return
        local, workers = settings.kind == "local", settings.workers or 1
        routes: dict[str, Any] = (
            {} if settings.dashboard else {"distributed.scheduler.http.routes": []}
        )
        stack.enter_context(dask.config.set(SETTINGS | routes))
        _allow_descriptors(workers if local else settings.jobs * settings.cores)
        crew: Any = None
        host = LOOPBACK
        if not local:
            crew = BatchJobs(settings, store)
            host, workers = crew.host, settings.jobs * settings.cores
        elif workers > 1:
            crew = LocalWorkers(workers, SETTINGS)
        if crew:
            stack.callback(crew.close)
        # Other users of this machine can reach loopback too, so even local runs need a key.
        security = distributed.Security.temporary()
        options = {"host": host, "port": 0, "protocol": "tls", "security": security}
        options |= {"dashboard": settings.dashboard, "allowed_failures": 1}
        options["dashboard_address"] = f"{LOOPBACK}:{8787 if settings.dashboard else 0}"
        # A single worker is a thread of this process, which saves starting another.
        thread = {"cls": distributed.Worker, "options": WORKER | {"security": security}}
        cluster = stack.enter_context(
            distributed.SpecCluster(
                workers={} if crew else {0: thread},
                scheduler={"cls": distributed.Scheduler, "options": options},
                security=security,
                silence_logs=logging.CRITICAL,
            )
        )
        client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        if settings.dashboard:
            say(f"Dashboard: http://{LOOPBACK}:{cluster.scheduler.http_server.port}/status")
        if crew is None:
            yield Pool(client, 1, trusted=True, in_process=True)
            return
        # A scheduler fails to close if it loses a worker to which it is still trying to connect.
        stack.callback(client.sync, cluster.scheduler.rpc.close)
        stack.callback(crew.close)  # before the scheduler, which would wait for their tasks
        crew.connect(client, security, say)
        yield Pool(client, workers, crew.supervise, trusted=True, discard=crew.discard)


def _allow_descriptors(workers: int) -> None:
    """Raise the soft limit, as the `dask scheduler` command does for itself."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _AMPLE_OTHERS + _AMPLE_DESCRIPTORS * workers
    if hard != resource.RLIM_INFINITY:
        needed = _FEWEST_OTHERS + _FEWEST_DESCRIPTORS * workers
        require(
            needed <= hard,
            f"{workers} workers need at least {needed} open files, and the hard limit is {hard} "
            "(ulimit -Hn); use fewer workers or have the limit raised",
        )
        wanted = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(ValueError):  # macOS has a ceiling below its hard limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _connect(address: str) -> distributed.Client:
    is_file = "://" not in address and (Path(address).is_file() or ":" not in address)
    require(not is_file or Path(address).is_file(), f"there is no scheduler file {address}")
    target = {"scheduler_file" if is_file else "address": address}
    try:
        return distributed.Client(**target, set_as_default=False, timeout=15)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot connect to the scheduler at {address}: {error}") from None
