import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import torch

from echo_multiview import fuse, register
from echo_multiview.core.errors import Cancelled
from echo_multiview.core.progress import Progress
from echo_multiview.numerics.workers import side_by_side, worker_threads

PATIENCE = 60  # seconds; only a broken build waits that long


@pytest.fixture(autouse=True)
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def count_of_a_new_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(torch.get_num_threads).result()


def test_items_run_at_once_on_one_core_each_and_other_threads_are_left_alone():
    all_have_begun, before = threading.Barrier(3), set(threading.enumerate())

    def work(item):
        all_have_begun.wait(PATIENCE)
        return item, torch.get_num_threads()

    with worker_threads():
        assert side_by_side(work, "abc") == [("a", 1), ("b", 1), ("c", 1)]
        assert count_of_a_new_thread() == 3
    assert torch.get_num_threads() == count_of_a_new_thread() == 3
    assert set(threading.enumerate()) <= before


def test_work_may_share_out_work_of_its_own():
    with worker_threads():
        table = side_by_side(lambda row: side_by_side(lambda column: row * column, range(9)), range(9))
    assert np.array_equal(table, np.outer(range(9), range(9)))


def test_the_first_items_error_is_raised_though_a_later_one_fails_sooner():
    later_has_failed = threading.Event()

    def work(item):
        if item == 1:
            later_has_failed.wait(PATIENCE)
        elif item == 2:
            later_has_failed.set()
        if item:
            raise ValueError(item)

    with worker_threads(), pytest.raises(ValueError, match="1"):
        side_by_side(work, range(3))
    assert torch.get_num_threads() == 3


def test_cancelling_drops_what_has_not_begun():
    done, callers = [], set()

    def cancel(*_):
        callers.add(threading.current_thread())
        raise Cancelled

    with worker_threads(), pytest.raises(Cancelled):
        side_by_side(lambda item: done.append(threading.Event().wait(0.01)), range(2000), Progress(cancel))
    assert len(done) < 1000
    assert callers == {threading.current_thread()}


@pytest.mark.filterwarnings("error")
def test_the_work_may_be_a_class_and_runs_in_the_callers_mode():
    all_have_begun = threading.Barrier(3)

    class Mode:
        def __init__(self, _):
            all_have_begun.wait(PATIENCE)
            self.is_inference = torch.is_inference_mode_enabled()

    with worker_threads():
        with torch.inference_mode():
            assert all(mode.is_inference for mode in side_by_side(Mode, range(3)))
        assert not any(mode.is_inference for mode in side_by_side(Mode, range(3)))


def test_finished_work_is_freed_while_the_helpers_are_still_busy():
    all_have_begun, all_have_looked = threading.Barrier(3), threading.Barrier(3)

    def is_freed(_):
        all_have_begun.wait(PATIENCE)
        voxels = np.ones(3)
        reference = weakref.ref(voxels)
        side_by_side(voxels.dot, [voxels, voxels])
        del voxels
        is_gone = reference() is None
        all_have_looked.wait(PATIENCE)
        return is_gone

    with worker_threads():
        assert side_by_side(is_freed, range(3)) == [True] * 3


def test_cancelled_work_is_freed_without_the_garbage_collector():
    def cancel(_):
        raise Cancelled

    voxels = np.ones(3)
    reference = weakref.ref(voxels)
    gc.disable()
    try:
        with worker_threads(), suppress(Cancelled):
            side_by_side(cancel, [voxels])
        del voxels
        assert reference() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("method", ["auto", "pca"])
def test_results_do_not_depend_on_the_number_of_threads(study, method):
    clips, outcomes = [view.clip for view in study[:2]], []
    for count in (1, 3):
        torch.set_num_threads(count)
        result = register(*clips, method=method, device="cpu")
        outcomes.append((result.moving_to_fixed, fuse(clips, [result], device="cpu").frames))
    assert all(map(np.array_equal, *outcomes))
