"""Listings in many files and folders."""

import pytest

from logpipe.analysis.queues.sources import find_queues
from logpipe.stores.window import ALWAYS
from tests.analysis.condor import job_table

LETTERS = str.maketrans("0123456789", "abcdefghij")


def squeue(clock, *jobs, partition="cpu"):
    rows = "".join(f"{job}|{partition}|u{job}|PENDING|Priority\n" for job in jobs)
    return f"2026-03-10 {clock}\nJOBID|PARTITION|USER|STATE|REASON\n{rows}"


def pending(pool):
    sources = find_queues(pool.store, pool.config, ALWAYS)
    assert not any(source.missing_rows for source in sources)
    return [{queue.name: queue.pending for queue in source.queues} for source in sources]


def of_a_series(number):
    return squeue("10:00:00", 2 * number, 2 * number + 1)


def of_a_schedd(number):
    return job_table("10:00:00", {"1.0": "I", "2.0": "I", "3.0": "H"}, host=f"s{number}.example.org")


@pytest.mark.parametrize("listing", [of_a_series, of_a_schedd])
def test_more_listings_take_no_more_searches(each_pool, monkeypatch, listing):
    search, searches, costs = each_pool.store.search, [], []
    monkeypatch.setattr(each_pool.store, "search", lambda *arguments: searches.append(1) or search(*arguments))
    for numbers in (range(60), range(60, 180)):
        each_pool.read({f"{str(n).translate(LETTERS)}.txt": listing(n) for n in numbers})
        searches.clear()
        assert sum(sum(each.values()) for each in pending(each_pool)) == 2 * numbers.stop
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


def test_each_schedd_has_its_last_listing_however_old(each_pool):
    days = {"a": range(1, 29), "b": range(1, 10), "c": (2,)}
    tables = (
        job_table("10:00:00", {f"{job}.0": "I" for job in range(day)}, host=f"{host}.org").replace(
            "/10/", f"/{day:02}/"
        )
        for host, its in days.items()
        for day in its
    )
    each_pool.read({"q.log": "".join(tables)})
    assert pending(each_pool) == [{"alice": 28}, {"alice": 9}, {"alice": 2}]
