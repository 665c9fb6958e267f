import threading
import time
from pathlib import Path

import pytest
import torch

from echo_multiview.numerics import busy_machine


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="only Linux says how long a thread waits")
def test_a_job_that_loses_its_turn_gets_idle_teams_and_leaves_none(request, monkeypatch):
    waited, runnable = busy_machine._seconds_waited, busy_machine._runnable_threads
    monkeypatch.setattr(busy_machine, "_runnable_threads", lambda: runnable() + 4)
    monkeypatch.setattr(busy_machine, "_seconds_waited", lambda path: waited(path) + time.perf_counter() / 2)
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(2)
    before = set(threading.enumerate())

    def failing_job():
        for _ in range(3000):
            time.sleep(0.01)
            if len(set(threading.enumerate()) - before) == 3:  # the watcher and two teams
                raise InterruptedError

    with pytest.raises(InterruptedError), busy_machine.sharing_the_cores():
        failing_job()
    assert set(threading.enumerate()) <= before
    assert torch.get_num_threads() == 2
