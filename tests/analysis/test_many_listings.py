"""Listings in many files and folders."""

import pytest

from logpipe.analysis.queues import find_queues
from logpipe.analysis.window import ALWAYS
from logpipe.config import QueuesConfig
from tests.analysis.condor import job_table

LETTERS = str.maketrans("0123456789", "abcdefghij")


def squeue(clock, *jobs, partition="cpu"):
    rows = "".join(f"{job}|{partition}|u{job}|PENDING|Priority\n" for job in jobs)
    return f"2026-03-10 {clock}\nJOBID|PARTITION|USER|STATE|REASON\n{rows}"


def pending(pool):
    sources = find_queues(pool.store, QueuesConfig(), ALWAYS)
    assert not any(source.missing_rows for source in sources)
    return [{queue.name: queue.pending for queue in source.queues} for source in sources]


def test_more_listings_take_no_more_searches(each_pool, monkeypatch):
    search, searches, costs = each_pool.store.search, [], []
    monkeypatch.setattr(each_pool.store, "search", lambda *arguments: searches.append(1) or search(*arguments))
    for numbers in (range(60), range(60, 180)):
        each_pool.read({f"{str(n).translate(LETTERS)}.txt": squeue("10:00:00", 2 * n, 2 * n + 1) for n in numbers})
        searches.clear()
        assert pending(each_pool) == [{"cpu": 2 * numbers.stop}]
        costs.append(len(searches))
    assert costs[0] == costs[1]


@pytest.mark.parametrize("folders", [("north", "south"), ("cluster1", "cluster2")])
def test_one_name_in_two_folders_is_two_clusters(pool, folders):
    first, second = (f"{folder}/squeue.txt" for folder in folders)
    pool.read({first: squeue("10:00:00", 1, 2), second: squeue("10:05:00", 1, partition="gpu")})
    assert pending(pool) == [{"cpu": 2}, {"gpu": 1}]


def test_folders_that_are_named_by_date_hold_one_series(pool):
    pool.read({"20260310-10/squeue.txt": squeue("10:00:00", 1, 2), "20260310-11/squeue.txt": squeue("11:00:00", 2)})
    assert pending(pool) == [{"cpu": 1}]


def test_a_listing_in_another_folder_ends_no_hold(pool):
    pool.read({"a/q.txt": job_table("10:00:00", {"1.0": "H"}), "b/q.txt": job_table("11:00:00", {"2.0": "H"})})
    assert [hold.end for hold in pool.holds()] == [None, None]
