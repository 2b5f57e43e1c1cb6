"""Files that are renamed, copied, compressed, truncated or deleted."""

import gzip
import os
import shutil
from contextlib import contextmanager

import pytest

from logpipe.tail import follower
from tests.support.command import eventually
from tests.support.logs import (
    ACCT,
    BATCH,
    BLAH,
    GRIDMANAGER,
    USERLOG,
    YARN,
    append,
    beside,
    compress,
    copytruncate,
    days_ago,
    stamp,
    write,
)
from tests.support.tailing import bodies


@pytest.fixture(params=["folder", "live name", "glob of live names"])
def log(request, tail, logs):
    """A GridmanagerLog, whose backups lie inside the input or outside it."""
    path = logs / GRIDMANAGER.name
    tail.configure(
        {"paths": [{"folder": logs, "live name": path, "glob of live names": logs / "*.zoe"}[request.param]]}
    )
    return path


def test_a_log_that_is_renamed_over_its_old_backup_loses_no_tail(tail, log):
    write(log, GRIDMANAGER(0, 1))
    tail.expect(range(2))
    for first in (2, 6, 10):
        append(log, GRIDMANAGER(first, first + 1)).rename(beside(log, ".old"))
        write(log, GRIDMANAGER(first + 2, first + 3))
        tail.expect(range(first + 4))


def test_a_generation_that_came_and_went_unseen_is_read(tail, log):
    write(log, GRIDMANAGER(0))
    tail.expect([0])
    append(log, GRIDMANAGER(1)).rename(beside(log, ".2"))
    write(beside(log, ".1"), GRIDMANAGER(2, 3))
    write(log, GRIDMANAGER(4))
    tail.expect(range(5))


def test_a_writer_may_go_on_in_a_file_after_its_rotation(tail, log):
    write(log, GRIDMANAGER(0))
    tail.expect([0])
    old = log.rename(beside(log, ".old"))
    write(log, GRIDMANAGER(2))
    tail.expect([0, 2])
    append(old, GRIDMANAGER(1))
    tail.expect([0, 1, 2])


@pytest.mark.parametrize("suffix", [".gz", ".bz2"])
def test_of_a_rotated_and_compressed_file_only_the_rest_is_read(tail, log, suffix):
    write(log, GRIDMANAGER(*range(50)))
    tail.expect(range(50))
    compress(append(log, GRIDMANAGER(50, 51)).rename(beside(log, ".1")), suffix)
    write(log, GRIDMANAGER(52))
    tail.expect(range(53))
    assert tail.counters()["duplicate"] <= 2  # a live agent may meet the rest in both files


def test_after_copytruncate_the_unread_tail_comes_from_the_copy(tail, log):
    write(log, GRIDMANAGER(*range(20)))
    tail.expect(range(20))
    write(beside(log, ".1"), GRIDMANAGER(*range(25)))
    write(log, GRIDMANAGER(*range(25, 60)))
    tail.expect(range(60))


def test_backups_from_before_a_log_was_first_read_stay_unread(tail, logs):
    log = write(logs / YARN.name, YARN(1))
    write(beside(log, ".1"), YARN(0), mtime=days_ago(1))
    tail.configure({"paths": [log]})
    tail.expect([1])
    beside(log, ".1").rename(beside(log, ".2"))
    append(log, YARN(2)).rename(beside(log, ".1"))
    write(log, YARN(3))
    tail.expect([1, 2, 3])


def test_numbered_files_beside_a_named_one_are_no_backups_of_it(tail, logs):
    named = write(logs / "out.1", BATCH(1))
    tail.configure({"paths": [named]})
    tail.expect([1])
    write(logs / "out.2", BATCH(2))
    write(named, BATCH(3))
    tail.expect([1, 3])


@pytest.mark.usefixtures("small_batches")
def test_an_interrupted_ingest_goes_on_in_a_backup_outside_the_input(pipeline, logs):
    log = write(logs / BLAH.name, BLAH(0))
    pipeline.configure({"paths": [log]})
    pipeline.ingest()
    append(log, BLAH(*range(1, 400))).rename(beside(log, ".old"))
    write(log, BLAH(400))

    def interrupt(path, done, events):
        if events > 200:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pipeline.ingest(progress=interrupt)
    pipeline.ingest()
    assert pipeline.numbers() == list(range(401))


@pytest.mark.parametrize("fate", ["moved away", "deleted"])
@pytest.mark.usefixtures("small_batches")
def test_a_file_is_followed_after_it_has_left_the_input(pipeline, logs, tmp_path, fate):
    log = write(logs / USERLOG.name, USERLOG(0))
    with pipeline.running(), log.open("ab", buffering=0) as writer:
        pipeline.wait_for([0])
        writer.write(USERLOG(*range(1, 300)))
        log.unlink() if fate == "deleted" else log.rename(tmp_path / "elsewhere")
        pipeline.wait_for(range(300))
        writer.write(USERLOG(300))
        pipeline.wait_for(range(301))


def test_an_unfinished_archive_is_read_once_it_is_whole(tail, logs):
    packed = gzip.compress(ACCT(*range(100)))
    archive = write(logs / "lsb.acct.1.gz", packed[:-4])
    write(logs / BATCH.name, BATCH(100))
    tail.expect([100])
    assert "unfinished" in tail.files()[str(archive)].reason
    append(archive, packed[-4:])
    tail.expect(range(101))


def test_an_archive_that_is_added_to_or_overwritten_is_read_again(tail, logs):
    archive = write(logs / "lsb.acct.1.gz", gzip.compress(ACCT(0)))
    tail.expect([0])
    append(archive, gzip.compress(ACCT(1)))
    tail.expect([0, 1])
    write(archive, gzip.compress(ACCT(2, 3)))
    tail.expect(range(4))


def test_log4j_renaming_every_backup_repeats_nothing(tail, logs):
    log = write(logs / YARN.name, YARN(0))
    tail.expect([0])
    for roll in range(1, 6):
        append(log, YARN(2 * roll - 1))
        for index in (2, 1):
            if beside(log, f".{index}").exists():
                beside(log, f".{index}").rename(beside(log, f".{index + 1}"))
        log.rename(beside(log, ".1"))
        write(log, YARN(2 * roll))
        tail.expect(range(2 * roll + 1))
    assert tail.counters()["read"] == 11


def test_lsb_acct_that_is_copied_and_then_unlinked_repeats_nothing(tail, logs):
    log = write(logs / ACCT.name, ACCT(*range(10)))
    tail.expect(range(10))
    shutil.copyfile(append(log, ACCT(10)), beside(log, ".0"))
    tail.expect(range(11))
    log.unlink()
    write(log, ACCT(11))
    beside(log, ".0").rename(beside(log, ".1"))
    tail.expect(range(12))


def event_log_header(written, size):
    text = (
        f"Global JobLog: ctime=1773100800 id=submit.example.org.1 sequence=1 size={size} events={size // 90} offset=0"
    )
    return f"008 (-01.-01.-01) {stamp(written)} {text:<256}\n...\n".encode()


@pytest.mark.parametrize("records", [2, 50], ids=["under 1 KiB", "larger"])
@pytest.mark.parametrize("compressed", [False, True], ids=["plain", "compressed"])
def test_an_event_log_whose_header_is_rewritten_at_rotation_is_the_same_file(tail, logs, records, compressed):
    log = write(logs / USERLOG.name, event_log_header(0, 0) + USERLOG(*range(records)))
    tail.expect([-1, *range(records)])
    with append(log, USERLOG(records)).open("r+b") as file:
        file.write(event_log_header(999, log.stat().st_size))
    old = log.rename(beside(log, ".old"))
    old = compress(old) if compressed else old
    tail.expect([-1, *range(records + 1)])
    assert tail.counters()["duplicate"] <= 1
    assert bodies(tail.events()) == tail.parsed(old)


@pytest.mark.parametrize("kind", [BLAH, BATCH], ids=["blah", "batch"])
def test_an_apel_file_that_is_truncated_and_rewritten_repeats_nothing(tail, logs, kind):
    log = write(logs / kind.name, kind(*range(20)))
    tail.expect(range(20))
    for rerun in (kind(*range(20)), b"", kind(*range(5))):
        write(log, rerun)
        tail.expect(range(20))
    write(log, kind(*range(30)))
    tail.expect(range(30))


@pytest.mark.parametrize("records", [5, 20, 40], ids=["shorter", "as long", "longer"])
def test_a_file_that_is_overwritten_in_place_is_noticed_even_with_its_old_mtime(tail, logs, records):
    log = write(logs / BATCH.name, BATCH(*range(20)), mtime=1_773_200_000)
    tail.expect(range(20))
    with log.open("r+b") as file:
        file.write(BATCH(*range(20, 20 + records)))
        file.truncate()
    os.utime(log, (1_773_200_000, 1_773_200_000))
    tail.expect(range(20 + records))


def test_half_a_record_that_a_copy_has_in_full_does_not_come_out(pipeline, logs):
    log = write(logs / BATCH.name, BATCH(0) + BATCH(1)[:30])
    with pipeline.running(torn=3600):
        pipeline.wait_until_read(log)
        write(beside(log, ".1"), BATCH(0, 1))
        pipeline.wait_for([0, 1])
        write(log, BATCH(2))
        pipeline.wait_for([0, 1, 2])


def test_half_a_record_that_came_out_is_replaced_from_the_copy(tail, logs):
    log = write(logs / USERLOG.name, USERLOG(0) + USERLOG(1)[:20])
    tail.expect([2], lambda: [len(tail.events())])
    write(beside(log, ".1"), USERLOG(0, 1))
    write(log, USERLOG(2))
    tail.expect([0, 1, 2])


def test_an_earlier_copy_does_not_put_half_a_record_over_the_whole(pipeline, logs):
    log = write(logs / USERLOG.name, USERLOG(0, 1)[:-30])
    pipeline.ingest()
    write(beside(log, ".1"), USERLOG(0, 1)[:-25])
    write(log, USERLOG(0, 1))
    pipeline.ingest()
    assert bodies(pipeline.events()) == pipeline.parsed(log)


@contextmanager
def blocked(pipeline, agent, log, filler):
    """Hold the store, and fill the spool."""
    with pipeline.session.sender.store_lock:
        append(log, filler)
        eventually(lambda: agent.paused)
        yield


def is_open(path):
    handles = (f"/proc/self/fd/{entry.name}" for entry in list(os.scandir("/proc/self/fd")))
    return any(os.path.realpath(handle) == str(path) for handle in handles)


@pytest.mark.parametrize("given", ["folder", "live name"])
@pytest.mark.usefixtures("small_batches")
def test_after_three_rotations_with_a_full_spool_every_generation_arrives_oldest_first(pipeline, logs, caplog, given):
    log = write(logs / GRIDMANAGER.name, GRIDMANAGER(0))
    pipeline.configure({"paths": [logs if given == "folder" else log]}, spool={"max_size": "2KiB"})
    size = follower.CHUNK_BYTES // len(GRIDMANAGER(0)) + 10
    with pipeline.running() as agent:
        pipeline.wait_for([0])
        arrived, write_to_store = [], pipeline.session.store.write

        def note_and_write(writes):
            arrived.extend(each.id for each in writes)
            return write_to_store(writes)

        pipeline.session.store.write = note_and_write
        with blocked(pipeline, agent, log, GRIDMANAGER(*range(1, size))):
            for generation in (1, 2, 3):
                log.rename(beside(log, ".old"))
                write(log, GRIDMANAGER(*range(generation * size, (generation + 1) * size)))
                eventually(lambda: is_open(log))
        pipeline.wait_for(range(4 * size))
    generation_of = {event["event.id"]: index // size for index, event in enumerate(pipeline.events())}
    starts = [generation_of[id_] for id_ in arrived if id_ in generation_of]
    assert list(dict.fromkeys(starts)) == [0, 1, 2, 3]
    assert "reading has stopped: the spool is full" in caplog.text


@pytest.mark.usefixtures("small_batches")
def test_copytruncate_in_the_middle_of_a_backlog_tears_no_record(pipeline, logs):
    log = write(logs / BLAH.name, BLAH(0))
    pipeline.configure({"paths": [logs]}, spool={"max_size": "2KiB"})
    with pipeline.running() as agent:
        pipeline.wait_for([0])
        with blocked(pipeline, agent, log, BLAH(*range(1, 300))):
            copy = copytruncate(log)
            append(log, BLAH(300))
            eventually(lambda: is_open(copy))
        pipeline.wait_for(range(301))


@pytest.mark.usefixtures("small_batches")
def test_a_deleted_file_that_cannot_be_finished_before_shutdown_is_named(pipeline, logs, caplog):
    log = write(logs / BLAH.name, BLAH(0))
    pipeline.configure({"paths": [logs]}, spool={"max_size": "2KiB"})
    with pipeline.running() as agent:
        pipeline.wait_for([0])
        pipeline.session.sender.stop()
        append(log, BLAH(*range(1, 500))).unlink()
        eventually(lambda: agent.paused)
        pipeline.session.sender.status.problem = "the store is down"
    assert f"{log}: was deleted, and " in caplog.text
