import sys
import threading
import time

import pytest
import torch

from echo_multiview.numerics.busy_machine import sharing_the_cores


@pytest.mark.skipif(sys.platform != "linux", reason="only GNU OpenMP needs it")
def test_a_job_that_loses_its_turn_gets_idle_teams_and_leaves_none(request):
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(2)
    before = set(threading.enumerate())

    def failing_job():
        for _ in range(3000):
            time.sleep(0.01)  # to its own clock, the same as waiting for a core
            if len(set(threading.enumerate()) - before) == 3:  # the watcher and two teams
                raise InterruptedError

    with pytest.raises(InterruptedError), sharing_the_cores():
        failing_job()
    assert set(threading.enumerate()) <= before
    assert torch.get_num_threads() == 2
