import os
import signal
import threading
import time

import pytest

import polyverify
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
    alone = polyverify.compress(model, "1%").model.to_bytes()
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, distributed.Client(cluster) as client:
        assert polyverify.compress(model, "1%", scheduler=cluster.scheduler_address).model.to_bytes() == alone
        killer = threading.Thread(target=kill_a_busy_worker, args=(client, killed := threading.Event()))
        killer.start()
        survived = polyverify.compress(model, "1%", scheduler=cluster.scheduler_address)
        killer.join()
        address = cluster.scheduler_address
    assert killed.is_set() and survived.model.to_bytes() == alone
    with pytest.raises(polyverify.InputError, match="cluster"):
        polyverify.compress(model, "1%", scheduler=address)
