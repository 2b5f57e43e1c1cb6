import json

import pytest
from hypothesis import given

from logpipe.parsers.htcondor.ad_text import HISTORY_FORMAT as HISTORY
from logpipe.parsers.htcondor.listings import JSON_FORMAT as JSON
from logpipe.parsers.htcondor.listings import LONG_FORMAT as LONG
from logpipe.parsers.text import MAX_NESTING
from tests.support.parsing import assert_chunking_is_invisible, damaged, events, every_marker, markers, records

NOW = 1773135000
TAKEN = "2026-03-10T09:30:00.000Z"
MTIME = "2026-06-15T12:00:00.000Z"
DATE = "Tue Mar 10 09:29:00 UTC 2026\n"
FAILED = (
    "\n-- Failed to fetch ads from: <192.0.2.1:9618> : ap.example.org\nSECMAN:2007:Failed to end classad message.\n"
)
BANNER = '*** Offset = 0 ClusterId = 7 ProcId = 0 Owner = "jo" CompletionDate = 0 CurrentTime = 1\n'


def job(number=7, schedd="ap.example.org", **more):
    return {"ClusterId": number, "ProcId": 0, "GlobalJobId": f"{schedd}#{number}.0#1", "JobStatus": 1, **more}


def as_long(*ads):
    return "".join(
        "".join(f"{name} = {json.dumps(ad[name], ensure_ascii=False)}\n" for name in sorted(ad, key=str.lower)) + "\n"
        for ad in ads
    )


def as_json(*ads):
    return "[\n" + "\n,\n".join(json.dumps(ad, indent=2) for ad in ads) + "\n]\n"


def as_jsonl(*ads):
    return "".join(json.dumps(ad) + "\n" for ad in ads)


in_each_form = pytest.mark.parametrize(("form", "write"), [(LONG, as_long), (JSON, as_json), (JSON, as_jsonl)])

HELD = job(JobStatus=5, HoldReason='no {"caf\u00e9"} ] here', ServerTime=NOW)
TEXT = (
    f'{DATE}{as_long(HELD, job(8, ServerTime=NOW + 1))}$ condor_q -l | grep Reason\nHoldReason = "one\ntwo"\n'
    f'HoldReason = "cut\nOwner = "jo"\n\nProcId = 0\nClusterId = 3\n{BANNER}'
)
ARRAYS = f"{DATE}[jo@ap ~]$ condor_q -json\n{as_json(HELD, job(8, A=[{'b': []}]))}{FAILED}{json.dumps([job(), job(9)])}"
each_sample = pytest.mark.parametrize(("form", "data"), [(LONG, TEXT), (JSON, ARRAYS)], ids=["text", "json"])


def snapshots(form, data):
    return [(marker["snapshot.time"][11:19], marker["snapshot.rows"]) for marker in markers(form, data)]


def reasons(data):
    return [event.get("hold.reason") for event in events(LONG, data)]


@in_each_form
def test_an_ad_is_one_event(form, write):
    ad = job(schedd="s1@ap.example.org", JobStatus=5, ServerTime=NOW, Owner="jo", QDate=NOW - 180, CompletionDate=0)
    ad |= {"JobStartDate": NOW - 120, "EnteredCurrentStatus": NOW - 60, "LastHoldReason": "Before", "ExitCode": 1}
    ad |= {"HoldReason": "Too big", "HoldReasonCode": 34, "HoldReasonSubCode": 0, "RequestCpus": 8}
    ad |= {"RemoteUserCpu": 10.5, "RemoteSysCpu": 1.0, "RemoteWallClockTime": 60.0, "LastRemoteHost": "slot1@wn"}
    ad |= {"ResidentSetSize": 5, "ResidentSetSize_RAW": 4, "Cmd": "/opt/runpilot2-wrapper.sh", "Args": "-s A -q B"}
    ad |= {"x509UserProxyVOName": "vo", "x509UserProxyFirstFQAN": "/vo/Role=x", "X509USERPROXYSUBJECT": "/CN=Jo"}
    ad |= {"GridResource": "arc ce1.example.org:443", "GridJobId": "arc ce1.example.org:443 abc"}
    ad |= {"harvesterID": "central", "harvesterWorkerID": 12}
    assert events(form, write(ad)) == [
        {
            "@timestamp": TAKEN,
            "event.time_source": "record",
            "event.dataset": "htcondor.classad",
            "event.action": "snapshot",
            "message": "Job 7.0 of jo at ce1.example.org: held: Too big",
            "snapshot.time": TAKEN,
            "job.id": "7.0",
            "job.submit_host": "ap.example.org",
            "htcondor.schedd": "s1@ap.example.org",
            "job.status": "held",
            "job.submit_time": "2026-03-10T09:27:00.000Z",
            "job.start_time": "2026-03-10T09:28:00.000Z",
            "job.cores": 8,
            "job.cpu_seconds": 11.5,
            "job.wall_seconds": 60,
            "job.memory_max_bytes": 4096,
            "job.exec_hosts": ["wn"],
            "job.command": "/opt/runpilot2-wrapper.sh -s A -q B",
            "job.queue": "B",
            "site.name": "A",
            "hold.reason": "Too big",
            "hold.code": 34,
            "hold.subcode": 0,
            "user.name": "jo",
            "user.dn": "/CN=Jo",
            "vo.name": "vo",
            "vo.fqan": "/vo/Role=x",
            "ce.host": "ce1.example.org",
            "ce.port": 443,
            "htcondor.status_time": "2026-03-10T09:29:00.000Z",
            "htcondor.last_hold_reason": "Before",
            "htcondor.grid_type": "arc",
            "htcondor.grid_resource": "arc ce1.example.org:443",
            "htcondor.grid_job_id": "arc ce1.example.org:443 abc",
            "htcondor.harvester_id": "central",
            "htcondor.worker_id": "12",
        }
    ]


@in_each_form
@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"JobStatus": 1, "HoldReason": "old"}, {"job.status": "pending", "hold.reason": None}),
        ({"JobStatus": 2, "RemoteWallClockTime": 5}, {"job.status": "running", "job.wall_seconds": None}),
        ({"JobStatus": 3, "RemoveReason": "rm"}, {"job.status": "removed", "htcondor.reason": "rm"}),
        ({"JobStatus": 4, "ExitCode": 0, "ExitStatus": 1}, {"job.status": "completed", "job.exit_code": 0}),
        ({"JobStatus": 4, "ExitCode": 2}, {"job.status": "failed", "job.exit_code": 2}),
        ({"JobStatus": 4, "ExitBySignal": True, "ExitSignal": 9}, {"job.status": "failed", "job.signal": 9}),
        ({"JobStatus": 6}, {"job.status": "running"}),
        ({"JobStatus": 7}, {"job.status": "suspended"}),
        ({"JobStatus": 99}, {"job.status": "unknown"}),
        ({"HoldReason": "Error locating schedd ce1.example.org"}, {"job.status": "held", "ce.host": "ce1.example.org"}),
        ({"Cmd": "a", "Arguments": "new", "Args": "old"}, {"job.command": "a new"}),
        ({"RemoteHost": "s@now", "LastRemoteHost": "s@then"}, {"job.exec_hosts": ["now"]}),
        ({"ClusterId": "7", "ProcId": "0", "harvesterID": "01"}, {"job.id": "7.0", "htcondor.harvester_id": "01"}),
        ({"ResidentSetSize": 2}, {"job.memory_max_bytes": 2048}),
        ({"Owner": 5, "RequestCpus": "many", "QDate": -1}, {"user.name": None, "job.cores": None}),
        ({"ServerTime": NOW, "CompletionDate": 5}, {"@timestamp": TAKEN}),
        ({"CompletionDate": NOW, "EnteredCurrentStatus": 5}, {"@timestamp": TAKEN, "job.end_time": TAKEN}),
        ({"CompletionDate": 0, "EnteredCurrentStatus": NOW}, {"@timestamp": TAKEN, "snapshot.time": MTIME}),
        ({"Owner": "jo"}, {"@timestamp": MTIME, "event.time_source": "mtime"}),
    ],
)
def test_attributes_give_their_fields(form, write, attributes, expected):
    (event,) = events(form, write(attributes))
    assert {name: event.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (r'"a \"b\" C:\new"', r'a "b" C:\new'),
        (r'"C:\dir\"', "C:\\dir\\"),
        ('"one\ntwo \nthree\n four"', "one two three four"),
        ('"a \\"b\\" and\n\nc = d\n"', 'a "b" and c = d '),
        ('"cut off', "cut off"),
        ("undefined", None),
        ('strcat("a", Owner)', None),
        ('"a" == "b"', None),
        ('{ "a" }', None),
        ("[ a = 1 ]", None),
    ],
)
def test_text_values_follow_htcondors_quoting(value, reason):
    (event,) = events(LONG, f'HoldReason = {value}\nJobStatus = 5\nOwner = "jo"\n')
    assert (event.get("hold.reason"), event["job.status"], event["user.name"]) == (reason, "held", "jo")


def test_json_expressions_and_nulls_are_absent():
    (event,) = events(JSON, r'[{"JobStatus": 5, "HoldReason": "\/Expr(a + b)\/", "Owner": null, "Cmd": "a\tb\u0000"}]')
    assert (event.get("hold.reason"), event.get("user.name"), event["job.command"]) == (None, None, "a\tb")


def test_filtered_output_is_split_where_the_names_start_again():
    data = 'GridResource = "arc a"\nHoldReason = "1"\nLastHoldReason = "0"\n'
    data += 'HoldReason = "2"\n...\nGridResource = "arc c"\n'
    found = events(LONG, data)
    assert [(event.get("ce.host"), event.get("hold.reason")) for event in found] == [
        ("a", "1"),
        (None, "2"),
        ("c", None),
    ]


def test_long_filtered_output_is_streamed():
    data = "".join(f'GridResource = "arc a"\nHoldReason = "{number:0500}"\n' for number in range(2500)) + "\n" + TEXT
    assert reasons(data)[:2500] == [f"{number:0500}" for number in range(2500)]
    assert_chunking_is_invisible(LONG, data, cuts=range(1_000_000, len(data), 99_991))


def test_an_unsorted_ad_stays_whole():
    assert len(events(LONG, "ProcId = 0\nJobStatus = 1\nClusterId = 7\n")) == 1


def test_an_ad_before_a_banner_is_history_and_stays_whole_though_it_repeats_a_name():
    data = f"JobStatus = 1\nProcId = 0\nClusterId = 7\nJobStatus = 2\nServerTime = {NOW}\n{BANNER}" * 2
    assert [(event["job.status"], event.get("snapshot.time")) for event in events(HISTORY, data)] == [
        ("running", None)
    ] * 2
    assert markers(HISTORY, data) == []


@in_each_form
def test_a_finished_job_is_history_unless_the_schedd_stamped_it(form, write):
    history = DATE + write(job(JobStatus=4, CompletionDate=NOW))
    assert ("snapshot.time" in events(form, history)[0], snapshots(form, history)) == (False, [])
    assert snapshots(form, write(job(JobStatus=4, ServerTime=NOW))) == [("09:30:00", 1)]


@in_each_form
def test_ads_whose_server_time_creeps_are_one_snapshot(form, write):
    data = DATE + write(*(job(number, ServerTime=NOW + step) for number, step in enumerate([0, 1, 0, 20, 40])))
    assert snapshots(form, data) == [("09:30:00", 5)]
    assert {event["snapshot.time"] for event in events(form, data)} == {TAKEN}
    assert events(form, data)[1]["@timestamp"] == "2026-03-10T09:30:01.000Z"


@in_each_form
@pytest.mark.parametrize(
    ("second", "time"),
    [
        (job(8, ServerTime=NOW + 60), "09:31:00"),
        (job(7, ServerTime=NOW + 2), "09:30:02"),
        (job(8, "ap2.example.org", ServerTime=NOW + 1), "09:30:01"),
    ],
    ids=["a pause", "the same job again", "another schedd"],
)
def test_another_listing_is_another_snapshot(form, write, second, time):
    data = write(job(7, ServerTime=NOW), second)
    assert snapshots(form, data) == [("09:30:00", 1), (time, 1)]
    assert markers(form, data)[0]["job.submit_host"] == "ap.example.org"


@in_each_form
def test_a_date_line_with_no_ads_is_an_empty_queue_only_if_the_query_worked(form, write):
    data = DATE + write(job(), job(8)) + DATE.replace(":29:", ":34:") + "[]\n"
    data += DATE.replace(":29:", ":39:") + FAILED + DATE.replace(":29:", ":44:")
    assert snapshots(form, data) == [("09:29:00", 2), ("09:34:00", 0)]
    assert [each["snapshot.dataset"] for each in every_marker(form, data)[2:]] == ["htcondor.classad.failed"] * 2
    assert_chunking_is_invisible(form, data)


@in_each_form
def test_keys_tell_jobs_and_snapshots_apart(form, write):
    ads = [job(), job(8), job(schedd="aq.example.org"), {"HoldReason": "a"}, {"HoldReason": "b"}]
    keys = {records(form, write(ad), mtime=mtime)[0].key for ad in ads for mtime in (TAKEN, MTIME)}
    assert len(keys) == 10


@in_each_form
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"Machine": "wn"}, "not a job's ad"),
        ({"QDate": NOW * 1000}, "qdate is not in seconds"),
        ({"RequestCpus": 10**30}, "too large"),
        ({"RemoteUserCpu": 1e308, "RemoteSysCpu": 1e308}, "too large"),
        ({"ResidentSetSize": 2**62}, "too large"),
    ],
)
def test_a_bad_ad_is_kept_unparsed_and_the_rest_goes_on(form, write, bad, cause):
    _, kept, after = events(form, write(job(), bad, job(8)))
    assert cause in kept["error.message"]
    assert (next(iter(bad)) in kept["message"], after["job.id"]) == (True, "8.0")


@pytest.mark.parametrize(
    "data",
    [
        as_json(job()) + as_json() + as_json(job(8)),
        json.dumps([job(), job(8)], separators=(",", ":")),
        json.dumps([job()]) + json.dumps([job(8)]),
        json.dumps([job(), job(8)], indent="\t"),
        json.dumps([job(A={"b": 1}), job(8)], indent=0),
        json.dumps([None, job(), 1, job(8)], separators=(",", ":")),
    ],
    ids=["back to back", "minified", "two on a line", "tabs", "no indent", "with other values"],
)
def test_json_reads_the_same_in_any_layout(data):
    assert events(JSON, data) == events(JSON, as_jsonl(job(), job(8)))


def test_a_minified_array_may_be_longer_than_the_record_limit():
    data = json.dumps([job(number, Environment="x" * 2**20) for number in range(34)])
    assert [event["job.id"] for event in events(JSON, data)] == [f"{number}.0" for number in range(34)]


@pytest.mark.parametrize("cut", [5, 12, 20, 30])
def test_a_json_listing_that_was_cut_off_does_not_swallow_the_next(cut):
    kept, after = events(JSON, as_json(job())[:cut] + "\n" + as_json(job(8)))
    assert ("not valid JSON" in kept["error.message"], after["job.id"]) == (True, "8.0")


def test_json_may_nest_up_to_the_limit():
    ads = [f'{{"JobStatus":1,"A":{"[" * depth}{"]" * depth}}}' for depth in (MAX_NESTING, 10**5, MAX_NESTING - 1)]
    *refused, read = events(JSON, f"[{','.join(ads)}]")
    assert [f"limit of {MAX_NESTING}" in event["error.message"] for event in refused] == [True, True]
    assert read["job.status"] == "pending"


@each_sample
@pytest.mark.parametrize(
    "save",
    [
        lambda data: data.replace("\n", "\r\n"),
        lambda data: data.replace("\n", "  \n"),
        lambda data: "\ufeffQueue\n" + data,
    ],
    ids=["crlf", "trailing spaces", "bom and title"],
)
def test_ads_as_users_save_them_read_the_same(form, data, save):
    assert events(form, save(data)) == events(form, data)


@each_sample
def test_chunking_is_invisible(form, data):
    assert_chunking_is_invisible(form, data)


@given(damaged(TEXT))
def test_damaged_text_reads_the_same_in_any_chunks(case):
    assert_chunking_is_invisible(LONG, *case)


@given(damaged(ARRAYS))
def test_damaged_json_reads_the_same_in_any_chunks(case):
    assert_chunking_is_invisible(JSON, *case)


@in_each_form
@pytest.mark.parametrize("mark", [{"StarterExitStatus": 0}, {"BadputCausedByDraining": False}, {"JobPid": 71}])
def test_a_worker_nodes_ad_tells_of_a_run_and_not_of_the_jobs_status(form, write, mark):
    ad = job(JobStatus=4, ExitCode=3, CompletionDate=NOW)
    (of_job,), (of_run,) = (records(form, write(each)) for each in (ad, ad | mark))
    (event,) = of_run.events
    assert (event["event.action"], event["job.exit_code"], event.get("job.status")) == ("run", 3, None)
    assert (of_run.key, of_run.time_ms) == (of_job.key, of_job.time_ms)


@in_each_form
def test_an_earlier_hold_and_a_ce_that_is_down_are_read(form, write):
    (event,) = events(form, write(job(LastHoldReasonCode=12, LastHoldReasonSubCode=2, GridResourceUnavailableTime=NOW)))
    assert [event[f"htcondor.{name}"] for name in ("last_hold_code", "last_hold_subcode", "ce_down_time")] == [
        12,
        2,
        TAKEN,
    ]
