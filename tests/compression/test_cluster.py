import os
import signal
import threading
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import polyverify
from polyverify.workers import Workers
from tests.networks import smooth_kan

pytestmark = pytest.mark.slow


def kill_a_busy_worker(client, killed):
    pids = client.run(os.getpid)
    for _ in range(20_000):
        if busy := [address for address, tasks in client.processing().items() if tasks]:
            os.kill(pids[busy[0]], signal.SIGKILL)
            killed.set()
            return
        time.sleep(0.002)


def test_a_cluster_gives_the_same_model_even_if_a_worker_dies():
    distributed = pytest.importorskip("distributed")
    model = smooth_kan([24, 6, 1])
    alone = polyverify.compress(model, "1%", effort=0.02, timeout=600).model.to_bytes()
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, distributed.Client(cluster) as client:
        assert (
            polyverify.compress(
                model, "1%", effort=0.02, timeout=600, scheduler=cluster.scheduler_address
            ).model.to_bytes()
            == alone
        )
        killer = threading.Thread(target=kill_a_busy_worker, args=(client, killed := threading.Event()))
        killer.start()
        survived = polyverify.compress(
            model, "1%", effort=0.02, timeout=600, scheduler=cluster.scheduler_address
        )
        killer.join()
        address = cluster.scheduler_address
    assert killed.is_set() and survived.model.to_bytes() == alone
    with pytest.raises(polyverify.InputError, match="cluster"):
        polyverify.compress(model, "1%", effort=0.02, timeout=600, scheduler=address)


def one_worker(**options):
    distributed = pytest.importorskip("distributed")
    return distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", **options)


def test_the_work_goes_on_when_the_scheduler_is_lost(caplog):
    def square(number):
        time.sleep(0.1)
        return number**2

    with one_worker(threads_per_worker=1) as cluster:
        workers = Workers(scheduler=cluster.scheduler_address)
        assert workers.map(square, [3]) == [9]
        closer = threading.Timer(0.7, lambda: cluster.sync(cluster.scheduler.close))
        closer.start()
        assert workers.map(square, range(30)) == [number**2 for number in range(30)]
        closer.join()
    assert "is lost" in caplog.text
    assert workers.map(square, [4]) == [16]


@pytest.fixture
def two_blas_threads():
    """Set from a thread that then ends: threadpoolctl lets no other thread change a limit that one still holds."""

    def set_limit(count):
        setter = threading.Thread(target=threadpool_limits, args=(count,))
        setter.start()
        setter.join()

    before = max(pool["num_threads"] for pool in threadpool_info())
    set_limit(2)
    assert max(pool["num_threads"] for pool in threadpool_info()) == 2
    yield
    set_limit(before)


def test_jobs_that_share_a_worker_each_have_one_thread_and_their_own_errors(two_blas_threads):
    def threads(seconds):
        time.sleep(seconds)
        return max(pool["num_threads"] for pool in threadpool_info())

    with one_worker(threads_per_worker=2, processes=False, protocol="tcp") as cluster:
        workers = Workers(scheduler=cluster.scheduler_address)
        assert workers.map(threads, [0.1, 0.4, 0.4, 0.1]) == [1, 1, 1, 1]
        with pytest.raises(ValueError, match="non-negative"):
            workers.map(threads, [-1])
