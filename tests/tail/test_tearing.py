"""Records that are seen before they are whole, and bytes that are no record."""

import os

import pytest

from logpipe.errors import DataDirError
from logpipe.parsers.base import SNAPSHOT, Sample
from logpipe.parsers.htcondor import daemons
from logpipe.parsers.registry import FORMATS, choose
from logpipe.schema import EVENT_DATASETS, REVISED_DATASETS
from logpipe.tail.batch import WriteBatch
from tests.support.command import eventually
from tests.support.effort import cuts_in
from tests.support.logs import (
    BATCH,
    BJOBS,
    BLAH,
    GRIDMANAGER,
    HISTORY,
    LOGS,
    LONG_ADS,
    REPORT,
    START,
    STATE_DUMP,
    USERLOG,
    YARN,
    append,
    date_line,
    json_ads,
    table,
    write,
)
from tests.support.parsing import pipeline_samples
from tests.support.tailing import Pipeline, bodies

SQUEUE = b"JOBID|PARTITION|USER|STATE|NAME\n7000000|grid|zoe|PENDING|a\n7000001|grid|zoe|RUNNING|b\n"
SACCT = (
    b"JobID|User|State|ExitCode|End|MaxRSS\n7000000|zoe|COMPLETED|0:0|2026-03-10T00:00:00|\n"
    b"7000000.batch||COMPLETED|0:0|2026-03-10T00:00:00|10K\n7000001|zoe|FAILED|1:0|2026-03-10T00:00:01|\n"
)
SSHARE = b"Account|User|RawShares|NormShares|RawUsage|FairShare\nroot|||1.0|90|\n 7000001||40|0.4|30|\n"
SLURM_JSON = (
    b'{"jobs": [{"job_id": 7000000, "job_state": ["PENDING"]}, {"job_id": 7000001, "job_state": ["RUNNING"]}],\n'
    b' "meta": {"slurm": {"cluster": "east"}}, "errors": []}\n'
)
SAMPLES = {
    "squeue.txt": date_line(10) + SQUEUE + date_line(20) + SQUEUE,
    "sacct.txt": SACCT,
    "sshare.txt": date_line(10) + SSHARE + date_line(20) + SSHARE,
    "squeue.json": date_line(10) + SLURM_JSON + date_line(20) + SLURM_JSON,
    **pipeline_samples(),
    **{kind.name: kind(0, 1) for kind in LOGS},
    GRIDMANAGER.name: b"no stamp yet\n" + GRIDMANAGER(0) + "  goes on, Zoë\n".encode() + GRIDMANAGER(1, 2),
    YARN.name: YARN(0) + b"java.io.IOException\n\tat a.B.c(B.java:1)\n" + STATE_DUMP(1),
    REPORT.name: REPORT(0) + b"the job's own\0output" + REPORT(1),
    "crlf.log": b"\xef\xbb\xbf" + USERLOG(0, 1).replace(b"\n", b"\r\n"),
    "table.txt": table(0, 1, taken=10) + table(taken=20),
    "undated-table.txt": table(0, 1),
    "ads.json": date_line(10) + json_ads(0, 1) + date_line(20) + json_ads(1),
    LONG_ADS.name: date_line(10) + LONG_ADS(0, 1) + date_line(20) + date_line(30) + LONG_ADS(1),
    BJOBS.name: date_line(10) + BJOBS(0, 1) + date_line(20) + b"No unfinished job found\n",
}
MTIME = START + 3600
REPLY = (
    b"<Downtimes><CurrentDowntimes><Downtime><ID>7</ID><ResourceFQDN>ce.example.org</ResourceFQDN>"
    b"<StartTime>Mar 10, 2026 00:00 AM UTC</StartTime><EndTime>Mar 11, 2026 00:00 AM UTC</EndTime>"
    b"</Downtime></CurrentDowntimes></Downtimes>\n"
)


def test_every_format_of_events_has_a_sample():
    sampled = {choose(Sample(name, data, data)) for name, data in SAMPLES.items()}
    recognised = {form for form in FORMATS.values() if form.label in EVENT_DATASETS and form.label != "text.line"}
    assert recognised - set(daemons.FORMATS) <= sampled, "see PIPELINE_SAMPLES"
    assert sampled & set(daemons.FORMATS), "these share one parser, so one sample will do"


@pytest.mark.parametrize("name", SAMPLES)
def test_a_restart_at_any_byte_gives_the_events_of_the_whole_file(pipeline, logs, tmp_path, name):
    sample = SAMPLES[name]
    cuts = cuts_in(sample, one_in=41)
    files = [write(logs / f"{name}.cut{cut}", sample[:cut], MTIME) for cut in cuts]
    pipeline.ingest()
    for cut, file in zip(cuts, files, strict=True):
        append(file, sample[cut:], MTIME)
    assert pipeline.ingest().is_complete
    events = pipeline.events()
    assert bodies(events) == pipeline.parsed(*files)
    in_one_go = Pipeline(tmp_path / "other", logs)
    in_one_go.ingest()
    assert bodies(pipeline.events((SNAPSHOT,))) == bodies(in_one_go.events((SNAPSHOT,)))
    assert sum("error.message" not in event for event in events) >= 2 * len(files)
    counters = pipeline.counters()
    assert counters["read"] - counters["withdrawn"] == len(events)
    assert counters["read"] == counters["stored"] + counters["duplicate"]


def test_a_line_that_is_torn_inside_a_character_gives_one_whole_event(tail, logs):
    line = BLAH(1)
    cut = line.index("ë".encode()) + 1
    log = write(logs / BLAH.name, BLAH(0) + line[:cut])
    tail.expect([2], lambda: [len(tail.events())])
    append(log, line[cut:])
    tail.expect([0, 1])
    assert bodies(tail.events()) == tail.parsed(log)


@pytest.mark.parametrize("cut", [20, 70, -2], ids=["in the first line", "in the body", "in the terminator"])
def test_a_record_that_is_pending_at_shutdown_comes_out_whole_after_it(pipeline, logs, cut):
    log = write(logs / USERLOG.name, USERLOG(0) + USERLOG(1)[:cut])
    with pipeline.running(torn=3600):
        pipeline.wait_until_read(log)
    assert pipeline.numbers() == [0]
    append(log, USERLOG(1)[cut:])
    with pipeline.running(torn=3600):
        pipeline.wait_for([0, 1])
    assert bodies(pipeline.events()) == pipeline.parsed(log)


def test_the_first_ad_of_a_history_is_no_snapshot_while_it_lacks_its_banner(tail, logs):
    cut = HISTORY(0).index(b"EnteredCurrentStatus")
    log = write(logs / HISTORY.name, HISTORY(0)[:cut], MTIME)
    tail.expect([0])
    append(log, HISTORY(0, 1)[cut:])
    tail.expect([0, 1])
    assert tail.markers() == []


@pytest.mark.parametrize("mtime", [MTIME, MTIME + 60], ids=["same mtime", "later"])
@pytest.mark.parametrize("imitation", [REPLY, table(1), LONG_ADS(1)], ids=["downtimes", "table", "ads"])
def test_all_that_came_of_a_jobs_output_goes_when_its_report_shows_what_it_is(tail, logs, imitation, mtime):
    def datasets():
        return sorted({each["event.dataset"] for each in tail.events((*EVENT_DATASETS, *REVISED_DATASETS, SNAPSHOT))})

    log = write(logs / REPORT.name, imitation, MTIME)
    tail.expect([2], lambda: [len(datasets())])
    append(log, REPORT(0), mtime)
    tail.expect(["lsf.job"], datasets)


def test_a_last_whole_line_comes_out_at_shutdown(pipeline, logs):
    log = write(logs / GRIDMANAGER.name, GRIDMANAGER(0, 1))
    with pipeline.running(whole_line=3600):
        pipeline.wait_until_read(log)
    assert pipeline.numbers() == [0, 1]


@pytest.mark.parametrize("kind", LOGS, ids=lambda kind: kind.name)
def test_a_last_record_with_no_line_feed_comes_out_and_stays_one_event(tail, logs, kind):
    log = write(logs / kind.name, kind(0, 1)[:-1])
    tail.expect([0, 1])
    append(log, b"\n" + kind(2))
    tail.expect([0, 1, 2])


def test_a_record_that_grows_after_it_came_out_is_replaced(tail, logs):
    log = write(logs / GRIDMANAGER.name, GRIDMANAGER(0))
    tail.expect([0])
    append(log, b"  a second line\n")
    tail.expect([True], lambda: ["a second line" in event["message"] for event in tail.events()])


def test_offsets_count_every_byte_that_gives_no_event(tail, logs):
    pieces = [
        b"\xef\xbb\xbf",
        BATCH(0).replace(b"\n", b"\r\n"),
        b"\r\n\n",
        BATCH(1).replace(b"zoe", b"z\xff\xfe"),
        b"\n",
    ]
    log = write(logs / BATCH.name, b"".join(pieces))
    tail.expect([0, 1])
    append(log, b"   \n" + BATCH(2))
    tail.expect([0, 1, 2])
    data = log.read_bytes()
    assert [event["log.offset"] for event in tail.events()] == [data.index(BATCH(n)[:9]) for n in range(3)]
    assert tail.counters()["read"] == 3


@pytest.mark.parametrize("hole", [0, 2**33], ids=["small", "8 GiB"])
def test_the_hole_that_truncation_leaves_is_skipped(tail, logs, hole):
    log = logs / GRIDMANAGER.name
    with log.open("wb", buffering=0) as writer:  # not opened for appending, so it keeps its position
        writer.write(GRIDMANAGER(0, 1))
        tail.expect(range(2))
        for number in (2, 3):
            os.truncate(log, 0)
            writer.seek(hole, os.SEEK_CUR)
            writer.write(GRIDMANAGER(number))
            os.utime(log, (MTIME, MTIME))
            tail.expect(range(number + 1))


def test_a_size_that_falls_back_for_a_moment_repeats_nothing(tail, logs):
    data = USERLOG(*range(30))
    log = write(logs / USERLOG.name, data)
    tail.expect(range(30))
    os.truncate(log, len(USERLOG(*range(20))))
    write(logs / BATCH.name, BATCH(31))
    tail.expect([*range(30), 31])
    append(log, USERLOG(*range(20, 31)))
    tail.expect(range(32))


def fill_in(log, offset, data):
    with log.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def test_fresh_nul_bytes_are_read_again_when_their_data_arrives(pipeline, logs):
    log = write(logs / BATCH.name, BATCH(0) + bytes(len(BATCH(1, 2))) + BATCH(3))
    with pipeline.running(nul=3600):
        pipeline.wait_for([0])
        fill_in(log, len(BATCH(0)), BATCH(1, 2))
        pipeline.wait_for(range(4))
    assert pipeline.counters()["nul_bytes"] == 0


def test_nul_bytes_at_the_very_start_are_read_again_when_their_data_arrives(tail, logs):
    log = write(logs / BATCH.name, bytes(len(BATCH(0, 1))) + BATCH(2))
    tail.expect([2])
    fill_in(log, 0, BATCH(0, 1))
    tail.expect([0, 1, 2])


def test_nul_bytes_that_stay_are_skipped_and_counted(tail, logs):
    write(logs / BATCH.name, BATCH(0) + bytes(500) + BATCH(1), MTIME)
    tail.expect([0, 1])
    assert tail.counters()["nul_bytes"] == 500


def test_nul_bytes_do_not_hold_up_a_file_that_never_rests(pipeline, logs):
    log = write(logs / BATCH.name, BATCH(0) + bytes(500) + BATCH(1))
    with pipeline.running():
        eventually(lambda: append(log, b"\n") and pipeline.numbers() == [0, 1], longest_pause=0.05)


def test_a_file_is_not_taken_for_empty_when_the_state_cannot_be_written(pipeline, logs, monkeypatch):
    log = write(logs / BATCH.name, BATCH(0))
    commit, failures = WriteBatch.commit, []

    def fail_once_between_generations(batch):
        if not failures and batch.has(f"{log.stat().st_dev}:{log.stat().st_ino}"):
            failures.append(True)
            raise DataDirError("the disk is full")
        commit(batch)

    with pipeline.running():
        eventually(lambda: any(row.signature for row in pipeline.session.checkpoints.current()))
        monkeypatch.setattr(WriteBatch, "commit", fail_once_between_generations)
        fill_in(log, 0, BATCH(1))
        pipeline.wait_for([0, 1])
    assert failures
