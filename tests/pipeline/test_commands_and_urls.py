import json
import sys
import time
from datetime import datetime
from pathlib import Path

import pytest

from tests.analysis.outage_days import at
from tests.analysis.test_downtimes import egi, topology
from tests.support.command import eventually
from tests.support.registry import Registry, reply

SQUEUE = "JOBID|PARTITION|USER|ST\n1|long|ann|PD\n2|long|ann|R\n"
ADS = [{"ClusterId": 1, "ProcId": 0, "JobStatus": 1, "GlobalJobId": "s1.example.org#1.0#1773100000"}]
DAY = 86_400
QUERY = "/?method=get_downtime"
MARKERS = "event.dataset:logpipe.snapshot"


def gocdb(start, end):
    return (
        '<results><DOWNTIME ID="7" PRIMARY_KEY="7G0" CLASSIFICATION="SCHEDULED"><HOSTNAME>ce1.example.org</HOSTNAME>'
        f"<SEVERITY>OUTAGE</SEVERITY><START_DATE>{start}</START_DATE><END_DATE>{end}</END_DATE></DOWNTIME></results>"
    )


@pytest.fixture
def configured(tmp_path):
    def write(**keys):
        path = tmp_path / "logpipe.toml"
        path.write_text("[[input]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
        return "--config", path

    return write


@pytest.fixture
def registry():
    with Registry() as server:
        yield server


def test_each_run_of_a_command_is_one_snapshot_at_its_start(logpipe, configured, logs):
    (logs / "out").write_text(SQUEUE)
    config = configured(command=["cat", str(logs / "out")], interval="200ms", name="queue")
    with logpipe.running(*config):
        eventually(lambda: logpipe.count(MARKERS) >= 2)
    markers, rows = logpipe.search(MARKERS), logpipe.search()
    assert {marker["snapshot.rows"] for marker in markers} == {2}
    assert sorted(row["snapshot.time"] for row in rows) == sorted(2 * [marker["snapshot.time"] for marker in markers])
    assert {(row["event.time_source"], row["log.file.path"]) for row in rows} == {("command", "command:queue")}


def test_arguments_reach_no_shell_and_our_secrets_do_not_reach_the_command(logpipe, configured):
    script = "import os, sys; print('JOBID|NAME|ST'); print(1, sys.argv[1] + os.getenv('LOGPIPE_X', ''), 'R', sep='|')"
    config = configured(command=[sys.executable, "-c", script, "$(id) *", "--password=s3cret"])
    logpipe("ingest", *config, env={"LOGPIPE_X": "s3cret"})
    assert [event["job.name"] for event in logpipe.search()] == ["$(id) *"]
    assert b"s3cret" not in b"".join(path.read_bytes() for path in logpipe.data_dir.iterdir())


def test_no_output_is_an_empty_queue_of_the_schedd_that_was_listed_before(logpipe, configured, logs):
    config = configured(command=["cat", str(logs / "out")])
    for output in (json.dumps(ADS), ""):
        (logs / "out").write_text(output)
        logpipe("ingest", *config)
    newer, older = logpipe.search(MARKERS)
    assert (newer["snapshot.rows"], older["snapshot.rows"]) == (0, 1)
    assert (newer["snapshot.dataset"], newer["job.submit_host"]) == ("htcondor.classad", "s1.example.org")


def test_bjobs_with_no_jobs_is_an_empty_queue_though_it_exits_with_a_failure(logpipe, configured):
    logpipe("ingest", *configured(command=["sh", "-c", "echo No unfinished job found >&2; exit 255"]))
    assert [(each["snapshot.dataset"], each["snapshot.rows"]) for each in logpipe.search(MARKERS)] == [("lsf.job", 0)]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["sh", "-c", f"printf '{SQUEUE}'; echo 'Socket timed out' >&2; exit 1"], "exit status 1: Socket timed out"),
        (["sh", "-c", "echo 'cannot reach the controller' >&2"], "exit status 0: cannot reach the controller"),
        (["sh", "-c", "kill -9 $$"], "ended by signal 9"),
        (["/no/such/squeue"], "cannot start /no/such/squeue: no such file or directory"),
        (["echo", "hello"], "no known format"),
    ],
)
def test_a_failed_command_stores_nothing_and_shows_in_status(logpipe, configured, command, reason):
    assert f"queue: {reason}" in logpipe("ingest", *configured(command=command, name="queue"), status=1).stderr
    (status,) = logpipe.json("status")["files"]
    assert (status["path"], status["state"]) == ("queue", "failed")
    assert status["reason"].startswith(reason)
    assert logpipe.count() == logpipe.count(MARKERS) == 0


def test_output_that_only_reports_an_error_is_a_failure_whatever_the_exit_status(logpipe, configured):
    reply = json.dumps({"meta": {}, "errors": [{"error": "Unable to contact slurm controller"}], "jobs": []})
    config = configured(command=["echo", reply], format="slurm.queue")
    assert "Unable to contact" in logpipe("ingest", *config, status=1).stderr
    assert logpipe.count(MARKERS) == 0


def test_a_hung_command_is_ended_with_its_children_and_shows_in_heartbeats(logpipe, configured, logs):
    config = configured(command=["sh", "-c", f"sleep 600 & echo $! > {logs}/pid; wait"], timeout="2s")
    config[1].write_text("heartbeat_interval = '200ms'\n" + config[1].read_text())
    with logpipe.running(*config) as agent:
        eventually(lambda: logpipe.count("event.dataset:logpipe.heartbeat heartbeat.failing_files:1"))
        assert "no result within the timeout of 2 s" in agent.log()
    child = Path("/proc", (logs / "pid").read_text().strip(), "cmdline")
    eventually(lambda: not child.exists() or not child.read_bytes())
    assert logpipe.count(MARKERS) == 0


def test_a_later_copy_of_a_downtime_replaces_the_earlier_even_across_months(
    logpipe_on_each, configured, registry, logs
):
    logpipe, downtimes = logpipe_on_each, "event.dataset:downtime.declared"
    (logs / "downtimes.xml").write_text(gocdb(1772323200 - 3600, 1772323200))
    logpipe("ingest", logs)
    assert [each["downtime.end"] for each in logpipe.search(downtimes)] == ["2026-03-01T00:00:00.000Z"]
    registry.replies["/"] = reply(gocdb(1772323200, 1772323200 + 7200).encode())
    logpipe("ingest", *configured(url=registry.url + QUERY))
    assert [each["downtime.end"] for each in logpipe.search(downtimes)] == ["2026-03-01T02:00:00.000Z"]
    assert logpipe.count() == 0


def ends(logpipe):
    """In days from now, of the downtimes that count."""
    logpipe("correlate")
    rows = logpipe.search("event.dataset:logpipe.downtime")
    return [round((datetime.fromisoformat(row["downtime.end"]).timestamp() - time.time()) / DAY) for row in rows]


def listing(root, start, end):
    """One downtime, in days from now."""
    hours = [(time.time() + days * DAY - at(0) / 1000) / 3600 for days in (start, end)]
    return {"results": egi, "Downtimes": topology}[root]((7, "ce1.example.org", *hours))


@pytest.mark.parametrize(
    ("root", "query", "days", "left"),
    [
        ("Downtimes", "", (-5, 5), [0]),
        ("Downtimes", "downtime_attrs_showpast=all", (-9, -5), []),
        ("Downtimes", "downtime_attrs_showpast=3", (-9, -5), [-5]),
        ("results", "method=get_downtime", (5, 9), []),
        ("results", "method=get_downtime&ongoing_only=yes", (-5, 5), [0]),
        ("results", "method=get_downtime&all_lastmonth", (-40, 5), [5]),
        ("results", "method=get_downtime_to_broadcast", (5, 9), [9]),
    ],
)
def test_a_url_says_which_downtimes_its_reply_would_have_listed(logpipe, configured, registry, root, query, days, left):
    config = configured(url=f"{registry.url}/?{query}")
    for body in (listing(root, *days), f"<{root}/>"):
        registry.replies["/"] = reply(body.encode())
        logpipe("ingest", *config)
    assert ends(logpipe) == left


def test_another_url_under_the_same_name_withdraws_nothing(logpipe, configured, registry):
    for site, body in (("NORTH", listing("results", 5, 9)), ("SOUTH", "<results/>")):
        registry.replies["/"] = reply(body.encode())
        logpipe("ingest", *configured(url=f"{registry.url}{QUERY}&topentity={site}", name="downtimes"))
    assert ends(logpipe) == [9]


def test_a_command_that_prints_nothing_has_not_given_an_empty_reply(logpipe, configured, logs):
    config = configured(command=["cat", str(logs / "out")])
    for text, status, left in ((listing("results", 5, 9), 0, [9]), ("", 1, [9]), ("<results/>", 0, [])):
        (logs / "out").write_text(text)
        logpipe("ingest", *config, status=status)
        assert ends(logpipe) == left


def test_a_url_is_fetched_again_at_its_interval(logpipe, configured, registry):
    registry.replies["/"] = reply(b"", "503 Service Unavailable")
    with logpipe.running(*configured(url=registry.url + QUERY, interval="200ms")) as agent:
        eventually(lambda: "the server answered 503" in agent.log())
        registry.replies["/"] = reply(gocdb(1772323200, 1772326800).encode())
        eventually(lambda: logpipe.count("event.dataset:downtime.declared"))


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (reply(b""), "is empty"),
        (reply(gocdb(1, 2).encode(), **{"Content-Length": 9999}), "cut short"),
        (reply(b"<html>log in</html>"), "no known format"),
    ],
    ids=["empty", "short", "a login page"],
)
def test_a_bad_reply_is_an_error(logpipe, configured, registry, answer, reason):
    registry.replies["/"] = answer
    assert reason in logpipe("ingest", *configured(url=registry.url + QUERY), status=1).stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"command": "squeue -l"}, "list of arguments"),
        ({"command": ["squeue"], "paths": "x"}, "give one of paths, command and url"),
        ({"url": "file:///etc/hostname"}, "http or https"),
        ({"paths": "x", "interval": "1m"}, "scan_interval"),
        ({"paths": "x", "columns": ["JOBID"]}, "columns need one of the formats"),
    ],
)
def test_a_wrong_input_is_refused(logpipe, configured, keys, message):
    assert message in logpipe("check", *configured(**keys), status=2).stderr


def test_columns_stand_in_for_a_header_and_other_ones_need_replace(logpipe, logs):
    (logs / "out").write_text(SQUEUE.partition("\n")[2])
    flags = (logs / "out", "--format", "slurm.queue", "--columns")
    logpipe("ingest", *flags, "JOBID,USER,PARTITION,ST")
    assert "--replace" in logpipe("ingest", *flags, "JOBID,PARTITION,USER,ST", status=1).stderr
    logpipe("ingest", *flags, "JOBID,PARTITION,USER,ST", "--replace")
    assert [(each["job.queue"], each["user.name"]) for each in logpipe.search()] == [("long", "ann")] * 2
