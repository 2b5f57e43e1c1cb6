"""Records that go on and on, below the limit and beyond it."""

import pytest

from logpipe.parsers import stream, text
from logpipe.parsers.registry import FORMATS
from tests.support.effort import sampled
from tests.support.parsing import assert_chunking_is_invisible, events, markers, records

LIMIT = 2**17
TITLE = "-- Schedd: s.example.org : <192.0.2.1:9618?... @ 03/10/26 10:00:00\n ID OWNER HELD_SINCE HOLD_REASON\n"
AD = "ClusterId = {0}\nProcId = 0\nJobStatus = 5\nServerTime = 1773136800\n"
JSON_AD = '{{"ClusterId":{0},"ProcId":0,"JobStatus":5,"ServerTime":1773136800'
WARNING = "2026-03-10 10:00:00,000 WARN org.apache.hadoop.yarn.server.resourcemanager.ResourceManager: job {0}\n"
BJOBS = "Job <{0}>, User <a>, Status <PEND>, Queue <q>, Command <x>\n PENDING REASONS:\n"

# The format, the file's top, the start of a record, what it goes on with, and its end.
KINDS = {
    "gridmanager": ("htcondor.gridmanager", "", "03/10/26 10:00:00 [41] Found job {0}.0 --- inserting\n", "17\n", ""),
    "userlog": ("htcondor.userlog", "", "012 ({0}.000.000) 2026-03-10 10:00:00 Job was held.\n", "\té \r\n\n", "...\n"),
    "ad": ("htcondor.long", "", AD, "17\n", "\n"),
    "string": ("htcondor.long", "", AD + 'HoldReason = "out of\n', "17\n", 'memory"\n\n'),
    "minified": ("htcondor.json", "[", JSON_AD + ',"A":[', "17,", "0]},"),
    "table": ("htcondor.queue", TITLE, "{0}.0 alice 3/10 09:00 out of\n", "17\n", ""),
    "row": ("htcondor.queue", TITLE, "{0}.0 alice 3/10 09:00 out of", " 17", "\n"),
    "yarn": ("yarn.log", "", WARNING, "17\n\n", ""),
    "bjobs": ("lsf.listing", "", BJOBS, "17\n", ""),
    "squeue": ("slurm.queue", "JOBID|PARTITION|USER|STATE|NAME\n", "{0}|p|alice|PENDING|", "17", "\n"),
}
LISTINGS = [name for name, (form, *_) in KINDS.items() if FORMATS[form].listing]


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(stream, "MAX_RECORD_BYTES", LIMIT)
    monkeypatch.setattr(text, "_STRETCH_BYTES", 1000)


def three_jobs(kind, size):
    """The second has about that many bytes."""
    form, top, start, filler, end = KINDS[kind]
    sizes = {1: 0, 2: size // len(filler.encode()), 3: 0}
    return FORMATS[form], top + "".join(start.format(job) + filler * count + end for job, count in sizes.items())


def jobs(found):
    return [int((event.get("job.id") or event["message"][-1])[0]) for event in found if "error.message" not in event]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [5000, 100_000])
def test_a_long_record_is_the_same_wherever_it_is_cut_and_however_its_lines_are_grouped(monkeypatch, kind, size):
    form, data = three_jobs(kind, size)
    grouped = records(form, data)
    assert len(events(form, data)) == 3
    assert_chunking_is_invisible(form, data, cuts=range(0, len(data), size // 7))
    monkeypatch.setattr(text, "_STRETCH_BYTES", LIMIT)
    assert records(form, data) == grouped


@pytest.mark.parametrize("kind", KINDS)
def test_an_oversized_record_is_refused_once_and_its_neighbours_are_read(kind):
    form, data = three_jobs(kind, 3 * LIMIT + 5000)
    assert jobs(events(form, data)) == [1, 3]
    assert len(list(stream.oversized(records(form, data), {"oversized": False}))) == 1
    near_the_end = sampled(range(len(data) - 150, len(data)), one_in=7)
    assert_chunking_is_invisible(form, data, cuts=[*range(0, len(data), 30_011), *near_the_end])


@pytest.mark.parametrize("kind", LISTINGS)
def test_a_listing_with_an_oversized_record_does_not_pass_for_whole(kind):
    form, data = three_jobs(kind, LIMIT + 5000)
    assert sum(marker["snapshot.rows"] for marker in markers(form, data)) > len(jobs(events(form, data)))


@pytest.mark.parametrize("room", range(0, 130, 7))
def test_a_record_that_starts_across_the_limit_is_not_passed_over(room):
    form, data = three_jobs("gridmanager", LIMIT - room)
    assert jobs(events(form, data))[-1] == 3
    assert_chunking_is_invisible(form, data, cuts=range(len(data) - 60, len(data), 20))


def test_an_ad_with_countless_names_keeps_its_fields():
    data = AD.format(1) + "".join(f"A{number} = 1\n" for number in range(9000)) + 'Owner = "alice"\n\n'
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("logpipe.parsers.htcondor.ad_text._MAX_NAMES", 100)
        assert [event["user.name"] for event in events(FORMATS["htcondor.long"], data)] == ["alice"]
        assert_chunking_is_invisible(FORMATS["htcondor.long"], data, cuts=range(0, len(data), 9973))


def test_reading_in_steps_ends_just_past_the_limit():
    held = 777
    while held <= LIMIT:
        held += stream.bytes_to_add(held)
    assert held < LIMIT + 2000
