"""One record has one id, and two records have two, whatever their files are called."""

import gzip
import os
import shutil

import pytest

from logpipe.parsers.base import SNAPSHOT
from logpipe.sources.names import are_related
from tests.support.logs import (
    BATCH,
    GRIDMANAGER,
    LOGS,
    START,
    USERLOG,
    append,
    beside,
    compress,
    copytruncate,
    date_line,
    write,
)
from tests.support.tailing import bodies

HEADER = b"JOBID|PARTITION|USER|STATE\n"
YEAR = 365 * 86_400


def held(reason, number=0):
    return USERLOG(number).replace("Zoë asked for it".encode(), reason.encode())


def reasons(pipeline):
    return sorted(event.get("hold.reason", "") for event in pipeline.events())


def markers_by_folder(pipeline):
    markers = pipeline.events((SNAPSHOT,))
    return sorted((each["log.file.path"].split("/")[-2], each["snapshot.rows"]) for each in markers)


def assert_a_second_reading_changes_nothing(pipeline):
    before = pipeline.events(), pipeline.events((SNAPSHOT,))
    pipeline.forget()
    assert pipeline.ingest().counts["stored"] == 0
    assert (pipeline.events(), pipeline.events((SNAPSHOT,))) == before


@pytest.mark.parametrize("size", [1, 3, 50], ids="{} records".format)
@pytest.mark.parametrize("suffix", [".20260310", ".bak", "~", "_old", ".2026-03-10T00", ".1773100800.gz", ".bak.bz2"])
@pytest.mark.parametrize("original", ["deleted", "truncated", "kept"])
def test_a_copy_under_any_suffix_is_not_stored_again(pipeline, logs, size, suffix, original):
    log = write(logs / GRIDMANAGER.name, GRIDMANAGER(*range(size)))
    pipeline.ingest()
    plain, packing = os.path.splitext(suffix) if suffix.endswith((".gz", ".bz2")) else (suffix, "")  # noqa: PTH122
    copy = write(beside(log, plain), append(log, GRIDMANAGER(size)).read_bytes())
    if packing:
        compress(copy, packing)
    if original != "kept":
        log.unlink() if original == "deleted" else os.truncate(log, 0)
    pipeline.ingest()
    assert pipeline.numbers() == list(range(size + 1))
    assert {event["user.name"] for event in pipeline.events()} == {"zoe"}
    assert_a_second_reading_changes_nothing(pipeline)


@pytest.mark.parametrize("kind", LOGS, ids=lambda kind: kind.name)
def test_a_log_that_is_moved_to_another_file_system_and_name_is_not_stored_again(tail, logs, kind):
    log = write(logs / kind.name, kind(0, 1, 2))
    tail.expect(range(3))
    moved = write(logs.parent / "on-its-way", kind(0, 1, 2, 3))
    log.unlink()
    (logs / "archive").mkdir()
    moved.rename(logs / "archive" / "march")
    tail.expect(range(4))


@pytest.mark.usefixtures("forked_workers")
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("name", ["a.gz", "z.gz", f"{USERLOG.name}.bak", f"Copy of {USERLOG.name}"])
def test_a_copy_that_is_found_together_with_its_original_is_stored_once(pipeline, logs, name, workers):
    data = write(logs / USERLOG.name, USERLOG(*range(20))).read_bytes()
    write(logs / name, gzip.compress(data) if name.endswith(".gz") else data)
    pipeline.ingest(workers=workers)
    assert pipeline.numbers() == list(range(20))
    assert_a_second_reading_changes_nothing(pipeline)


@pytest.mark.parametrize("suffix", [".bak", ".20260310"])
def test_a_copy_of_a_listing_that_is_found_together_with_it_is_stored_once(tail, logs, suffix):
    data = b"JobID|User|State|End\n7000000|zoe|COMPLETED|2026-03-10T00:00:00\n"
    write(beside(write(logs / "sacct.txt", data), suffix), data)
    tail.expect([0])


@pytest.mark.parametrize("suffix", [".bak", ".20260310"])
def test_a_copy_of_a_listing_of_finished_jobs_stores_no_job_again(pipeline, logs, suffix):
    data = b"JobID|User|State|End\n7000000|zoe|COMPLETED|2026-03-10T00:00:00\n"
    log = write(logs / "sacct.txt", data, START)
    pipeline.ingest()
    compress(write(beside(log, suffix), data))
    pipeline.ingest()
    assert pipeline.numbers() == [0]


@pytest.mark.parametrize("name", [f"{USERLOG.name}.bak", "A.gz", "backup.gz"])
def test_an_older_backup_beside_its_log_is_stored_once(pipeline, logs, name):
    write(logs / USERLOG.name, USERLOG(*range(20)))
    data = USERLOG(*range(5))
    write(logs / name, gzip.compress(data) if name.endswith(".gz") else data)
    pipeline.ingest()
    assert pipeline.numbers() == list(range(20))


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("job.log", "job.log.bak", True),
        ("job.log", "job.1.log", True),
        ("job.log", "old_job.log", True),
        ("GridmanagerLog.zoe", "GridmanagerLog.zoey", False),
        ("batch-20260310-a", "batch-20260310-b", False),
    ],
)
def test_names_are_related_if_one_only_adds_words(one, other, expected):
    assert are_related(one, other) == are_related(other, one) == expected


@pytest.mark.usefixtures("forked_workers")
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("kind", LOGS, ids=lambda kind: kind.name)
def test_a_file_that_was_renamed_while_the_state_was_lost_is_not_stored_again(pipeline, logs, kind, workers):
    log = write(logs / kind.name, kind(0, 1, 2))
    pipeline.ingest()
    pipeline.forget()
    append(log.rename(logs / "kept-for-later"), kind(3))
    pipeline.ingest(workers=workers)
    assert pipeline.numbers() == [0, 1, 2, 3]


def test_a_rename_after_the_loss_of_the_state_is_noticed_on_a_server_too(logpipe_on_each, logs):
    log = write(logs / USERLOG.name, USERLOG(0, 1) + USERLOG(2)[:30])
    logpipe_on_each("ingest", logs)
    next(logpipe_on_each.data_dir.glob("*-state.db")).unlink()
    append(log.rename(logs / "other"), USERLOG(2)[30:])
    logpipe_on_each("ingest", logs)
    assert [event["job.id"] for event in logpipe_on_each.search()] == ["7000002.0", "7000001.0", "7000000.0"]


@pytest.mark.parametrize("years", [1, 3, -2])
@pytest.mark.parametrize("lost", ["state", "store"])
def test_a_log_without_years_keeps_its_times_when_its_mtime_has_moved(pipeline, logs, years, lost):
    log = write(logs / USERLOG.name, USERLOG(0, 1, 2).replace(b"2026-03-10", b"03/10"), START - 4 * YEAR)
    pipeline.ingest()
    before = bodies(pipeline.events())
    os.utime(log, (START + (years - 4) * YEAR,) * 2)
    pipeline.forget() if lost == "state" else pipeline.lose_the_store()
    pipeline.ingest()
    assert bodies(pipeline.events()) == before


def test_a_log_without_years_that_grew_for_years_is_read_again_with_the_same_times(pipeline, logs):
    log = write(logs / USERLOG.name, b"")
    for year in range(3):
        append(log, USERLOG(year).replace(b"2026-03-10", b"03/10"), START + (year - 2) * YEAR + 86_400)
        pipeline.ingest()
    before = bodies(pipeline.events())
    assert [event["@timestamp"][:4] for event in before.values()] == ["2024", "2025", "2026"]
    pipeline.lose_the_store()
    pipeline.ingest()
    assert bodies(pipeline.events()) == before


@pytest.mark.parametrize("before", [0, 1, 40], ids="after {} equal records".format)
def test_records_of_namesakes_that_agree_only_in_their_first_line_are_all_stored(tail, logs, before):
    start = USERLOG(*range(before))
    for folder in "abc":
        write(logs / folder / "job.log", start + held(f"It is {folder}", 99))
    tail.expect(["It is a", "It is b", "It is c"], lambda: [each for each in reasons(tail) if each.startswith("It")])


@pytest.mark.usefixtures("forked_workers")
@pytest.mark.parametrize("workers", [1, 2])
def test_namesakes_keep_their_ids_when_they_are_read_again_in_another_order(pipeline, logs, workers):
    for folder in "dcb":
        write(logs / folder / "job.log", held(f"It is {folder}"))
        pipeline.ingest(workers=workers)
    assert reasons(pipeline) == ["It is b", "It is c", "It is d"]
    assert_a_second_reading_changes_nothing(pipeline)
    pipeline.ingest(replace=True)
    assert reasons(pipeline) == ["It is b", "It is c", "It is d"]


def test_namesakes_are_told_apart_on_a_server_too(logpipe_on_each, logs):
    for folder in "ab":
        write(logs / folder / "job.log", held(f"It is {folder}"))
    for _ in range(2):
        logpipe_on_each("ingest", logs)
        assert sorted(event["hold.reason"] for event in logpipe_on_each.search()) == ["It is a", "It is b"]
        next(logpipe_on_each.data_dir.glob("*-state.db")).unlink()


def test_a_namesake_of_a_file_that_is_gone_is_stored(pipeline, logs):
    write(logs / "a" / "job.log", held("It is a"))
    pipeline.ingest()
    shutil.rmtree(logs / "a")
    write(logs / "b" / "job.log", held("It is b"))
    pipeline.ingest()
    assert reasons(pipeline) == ["It is a", "It is b"]


def test_files_whose_names_look_like_generations_of_one_log_lose_no_record(pipeline, logs):
    for number in range(1, 5):
        write(logs / f"192.0.2.{number}", held(f"It is {number}"))
    pipeline.ingest()
    assert reasons(pipeline) == [f"It is {number}" for number in range(1, 5)]
    assert_a_second_reading_changes_nothing(pipeline)


def test_equal_lines_of_two_hosts_in_one_central_folder_are_two_events(pipeline, logs):
    write(logs / "north" / GRIDMANAGER.name, GRIDMANAGER(0, 1, 5, 6))
    write(logs / "south" / GRIDMANAGER.name, GRIDMANAGER(0, 2, 5, 7))
    pipeline.ingest()
    assert pipeline.numbers() == [0, 0, 1, 2, 5, 5, 6, 7]
    assert_a_second_reading_changes_nothing(pipeline)


def test_half_a_record_is_withdrawn_without_touching_its_namesake(pipeline, logs):
    write(logs / "a" / "job.log", held("It is a"))
    pipeline.ingest()
    log = write(logs / "b" / "job.log", b"")
    for piece in held("So it is b").partition(b" it is"):
        append(log, piece)
        pipeline.ingest()
        assert "It is a" in reasons(pipeline)
    assert reasons(pipeline) == ["It is a", "So it is b"]


@pytest.mark.parametrize("rows", [(1, 1), (1, 2), (0, 1), (1, 0), (0, 0)], ids=str)
def test_the_listings_of_two_clusters_from_the_same_second_are_both_stored(pipeline, logs, rows):
    for folder, amount in zip(("north", "south"), rows, strict=True):
        jobs = "".join(f"{7_000_000 + job}|{folder}|zoe|PENDING\n" for job in range(amount))
        write(logs / folder / "squeue.txt", date_line(10) + HEADER + jobs.encode())
    pipeline.ingest()
    assert markers_by_folder(pipeline) == list(zip(("north", "south"), rows, strict=True))
    assert_a_second_reading_changes_nothing(pipeline)


def test_a_mirror_of_a_listing_is_no_second_cluster(pipeline, logs):
    data = date_line(10) + HEADER + b"7000000|grid|zoe|PENDING\n"
    for more in (b"", date_line(20) + HEADER, date_line(30) + HEADER + b"7000001|grid|zoe|PENDING\n"):
        data += more
        for folder in ("live", "mirror"):
            write(logs / folder / "squeue.txt", data)
        pipeline.ingest()
    assert markers_by_folder(pipeline) == [("live", 0), ("live", 1), ("live", 1)]
    assert_a_second_reading_changes_nothing(pipeline)


def test_a_mirror_that_lags_behind_its_log_adds_nothing(tail, logs):
    data = BATCH(*range(60))
    log, mirror = write(logs / "live" / BATCH.name, b""), write(logs / "mirror" / BATCH.name, b"")
    for end in range(20, 61, 20):
        append(log, BATCH(*range(end - 20, end)))
        tail.expect(range(end))
        append(mirror, data[mirror.stat().st_size : log.stat().st_size - 100])
    copytruncate(log)
    tail.expect(range(60))
