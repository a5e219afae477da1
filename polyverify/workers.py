"""Spreading independent jobs over threads, processes or a Dask cluster, with the same result either way."""

import atexit
import logging
import operator
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from polyverify.errors import InputError
from polyverify.progress import interrupted

Job = TypeVar("Job")
Done = TypeVar("Done")
_BATCHES = 32
_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.05
_IDLE_SECONDS = 60  # after which a process without work exits

# BLAS's thread limit and Arb's precision belong to the process, so a Dask worker's threads take turns.
_one_batch_at_a_time = threading.RLock()


def _run(work: Callable[[Job], Done], batch: Sequence[Job]) -> list[Done]:
    """Do a batch of jobs in this process, with the same rounding as in any other."""
    with _one_batch_at_a_time, threadpool_limits(1):  # the number of BLAS threads changes the rounding
        return [work(job) for job in batch]


def _ignore_ctrl_c() -> None:
    """Make a worker ignore Ctrl-C. A terminal sends it to the workers too, but their parent decides what it means."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@cache
def _process_pool(jobs: int) -> Any:
    """Processes that stay for the next call, since starting one takes about a second."""
    from joblib import effective_n_jobs
    from joblib.externals.loky import ProcessPoolExecutor

    # A pool that outlives the modules prints an error as the interpreter exits.
    atexit.register(_process_pool.cache_clear)
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    return ProcessPoolExecutor(
        effective_n_jobs(jobs), timeout=_IDLE_SECONDS, initializer=_ignore_ctrl_c, env=one_thread
    )


@cache
def _thread_pool(jobs: int, process: int) -> ThreadPoolExecutor:
    """Threads that stay for the next call. Each `process` has its own, since a fork does not inherit them."""
    return ThreadPoolExecutor(os.cpu_count() if jobs == -1 else jobs)


def _in_processes(tasks: Sequence[Callable[[], Done]], jobs: int) -> dict[int, Done]:
    """Run the tasks in other processes, and give the results by position. Ctrl-C leaves out the unfinished."""
    pool = _process_pool(jobs)
    results: dict[int, Done] = {}
    try:
        futures = {pool.submit(task): place for place, task in enumerate(tasks)}
        while futures and not interrupted():
            for future in wait(futures, _POLL_SECONDS, "FIRST_EXCEPTION").done:
                if not (interrupted() and future.exception()):  # Ctrl-C ends a process that is still starting
                    results[futures.pop(future)] = future.result()
    finally:
        if len(results) < len(tasks):
            _process_pool.cache_clear()
            pool.shutdown(kill_workers=True)
    return results


def _await_cluster(client: Any, futures: list[Any], results: dict[int, Any]) -> None:
    """Fill in the results as they come, until Ctrl-C. A cluster without workers raises TimeoutError."""
    pending = dict(enumerate(futures))
    staffed_at = time.monotonic()
    while pending and not interrupted():
        time.sleep(_POLL_SECONDS)
        finished = {place: pending.pop(place) for place in list(pending) if pending[place].done()}
        results.update(client.gather(finished))
        if not pending or client.nthreads():
            staffed_at = time.monotonic()
        elif time.monotonic() > staffed_at + _CONNECT_SECONDS:
            raise TimeoutError("no worker is left")


@dataclass(eq=False)
class Workers:
    """`jobs` processes on this machine, or the Dask cluster whose `scheduler` has this address."""

    jobs: int = 1
    scheduler: str | None = None
    _was_reached: bool = field(default=False, init=False)  # the cluster, at some time in this run
    _is_lost: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        if self.jobs < 1 and self.jobs != -1:
            raise InputError(f"The number of jobs is {self.jobs}; give a positive one, or -1 for every core.")

    def map(self, work: Callable[[Job], Done], jobs: Sequence[Job]) -> list[Done]:
        """Return `[work(job) for job in jobs]`. A job may be started twice, so it must have no side effect.

        After Ctrl-C, or the loss of the cluster, this process does the jobs that are left. In the first
        case they find their deadlines passed, and return what they can at once.
        """
        size = max(1, len(jobs) // _BATCHES)
        batches = [jobs[start : start + size] for start in range(0, len(jobs), size)]
        tasks = [partial(_run, work, batch) for batch in batches]
        results: dict[int, list[Done]] = {}
        if self.scheduler is not None and not self._is_lost and not interrupted():
            results = self._on_cluster(tasks)
        elif self.jobs != 1 and len(tasks) > 1 and not interrupted():
            results = _in_processes(tasks, self.jobs)
        left = [place for place in range(len(batches)) if place not in results]
        results |= zip(left, _run(lambda place: list(map(work, batches[place])), left), strict=True)
        return [result for place in range(len(tasks)) for result in results[place]]

    def call_all(self, calls: Sequence[Callable[[], Done]], worth_sending: bool = False) -> list[Done]:
        """Make the calls on threads, which suits work that is done outside the interpreter.

        They go to the cluster instead, if there is one and they are `worth_sending`.
        """
        if self.scheduler is not None and worth_sending:
            return self.map(operator.call, calls)
        if self.jobs == 1 or len(calls) < 2:
            return [call() for call in calls]
        return list(_thread_pool(self.jobs, os.getpid()).map(operator.call, calls))

    def _on_cluster(self, tasks: Sequence[Callable[[], Done]]) -> dict[int, Done]:
        """Run the tasks on the Dask cluster, and give the results by position, as far as it returned them."""
        try:
            from distributed import Client, KilledWorker
        except ImportError:
            raise InputError(
                "A scheduler needs Dask; install it with pip install 'polyverify[dask]'."
            ) from None
        results: dict[int, Done] = {}
        client = None
        try:
            client = Client(self.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            self._was_reached = True
            # The jobs travel inside the tasks, so the scheduler can run them again when a worker dies.
            _await_cluster(client, [client.submit(task, pure=False) for task in tasks], results)
        except Exception as error:
            # Dask has many errors for a scheduler that is gone; then the client no longer runs.
            is_gone = client is None or client.status != "running"
            if not (is_gone or isinstance(error, OSError | CancelledError | KilledWorker)):
                raise
            self._give_up_cluster(str(error)[:120] or type(error).__name__)
        finally:
            if client is not None:
                with suppress(OSError):
                    client.close()
        return results

    def _give_up_cluster(self, cause: str) -> None:
        """Leave the rest of the run to this machine. A cluster that was never reached is bad input instead."""
        if not self._was_reached:
            raise InputError(
                f"The Dask cluster at {self.scheduler} did not do the work ({cause}); "
                "check the address and that a worker with polyverify is running."
            )
        self._is_lost = True
        logging.getLogger("polyverify").warning(
            "The Dask cluster at %s is lost (%s); this machine does the rest.", self.scheduler, cause
        )
