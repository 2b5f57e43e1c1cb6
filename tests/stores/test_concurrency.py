import threading

import pytest

from logpipe.stores.concurrency import concurrently


def test_tasks_run_side_by_side_and_their_results_keep_the_order():
    together = threading.Barrier(3, timeout=60)

    def work(number):
        together.wait()
        return number * 2

    assert concurrently(work, range(9), 3) == list(range(0, 18, 2))


def test_a_failure_begins_nothing_more_and_waits_for_what_was_begun():
    failing, ended = threading.Event(), []

    def work(number):
        if number == 1:
            failing.set()
            raise OSError("refused")
        failing.wait(60)
        threading.Event().wait(0.2)
        ended.append(number)

    with pytest.raises(OSError, match="refused"):
        concurrently(work, range(100), 2)
    assert ended == [0]
