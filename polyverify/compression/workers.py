"""Spreading independent jobs over processes or a Dask cluster, with the same result either way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from threadpoolctl import threadpool_limits

from polyverify.errors import InputError

Job = TypeVar("Job")
Done = TypeVar("Done")
_BATCHES = 32
_CONNECT_SECONDS = 10


def _run(work: Callable[[Job], Done], batch: Sequence[Job]) -> list[Done]:
    with threadpool_limits(1):  # the number of BLAS threads changes the rounding
        return [work(job) for job in batch]


@dataclass(frozen=True)
class Workers:
    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs < 1 and self.jobs != -1:
            raise InputError(f"The number of jobs is {self.jobs}; give a positive one, or -1 for every core.")

    def map(self, work: Callable[[Job], Done], jobs: Sequence[Job]) -> list[Done]:
        size = max(1, len(jobs) // _BATCHES)
        batches, run = [jobs[i : i + size] for i in range(0, len(jobs), size)], partial(_run, work)
        if self.scheduler is not None:
            done = self._on_cluster(run, batches)
        elif self.jobs != 1 and len(batches) > 1:
            from joblib import Parallel, delayed

            done = Parallel(self.jobs)(delayed(run)(batch) for batch in batches)
        else:
            done = [run(jobs)]
        return [result for batch in done for result in batch]

    def _on_cluster(
        self, run: Callable[[Sequence[Job]], list[Done]], batches: list[Sequence[Job]]
    ) -> list[list[Done]]:
        try:
            from distributed import Client, KilledWorker
        except ImportError:
            raise InputError(
                "A scheduler needs Dask; install it with pip install 'polyverify[dask]'."
            ) from None
        try:
            with Client(self.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
                client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
                # The jobs travel inside the tasks, so the scheduler can run them again when a worker dies.
                return list(
                    client.gather([client.submit(partial(run, batch), pure=False) for batch in batches])
                )
        except (OSError, ValueError, KilledWorker) as error:
            raise InputError(
                f"The Dask cluster at {self.scheduler} did not do the work ({str(error)[:120]}); "
                "check the address and that a worker with polyverify is running."
            ) from error
