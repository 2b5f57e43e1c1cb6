import csv
import io
import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from logpipe.parsers.registry import DATASETS
from logpipe.schema import EVENT_DATASETS
from tests.support.command import environment, eventually
from tests.support.parsing import pipeline_samples

EXAMPLES = Path(__file__).parents[2] / "examples"
SITES = (EXAMPLES / "north", EXAMPLES / "south")
CONFIG = ("--config", EXAMPLES / "logpipe.toml")


def line(text, second=0):
    return f"03/10/26 09:00:{second:02} [7] {text}\n"


def hold(job, reason):
    return f"012 ({job:03}.000.000) 2026-03-10 09:00:00 Job was held.\n\t{reason}\n\tCode 0 Subcode 0\n...\n"


def without_cluster(events):
    """By id. An agent's first grouping of causes depends on the order of the files."""
    return {
        event["event.id"]: {name: value for name, value in event.items() if not name.startswith("hold.cluster.")}
        for event in events
    }


def test_every_format_ingested_twice_is_stored_once_and_as_parse_prints_it(logpipe_on_each, logs):
    logpipe, folders = logpipe_on_each, (*SITES, logs)
    for name, data in pipeline_samples().items():
        (logs / name).write_bytes(data)
    parsed = logpipe.parse(*CONFIG, *sorted(path for folder in folders for path in folder.rglob("*") if path.is_file()))
    assert {event["event.dataset"] for event in parsed} == set(DATASETS) & set(EVENT_DATASETS) - {"text.line"}
    first, second = logpipe.json("ingest", *CONFIG, *folders), logpipe.json("ingest", *CONFIG, *folders)
    assert first["events"]["read"] == first["events"]["stored"] == len(parsed)
    assert second["events"]["read"] == 0
    found = logpipe.search()
    assert len(found) == len(parsed)
    assert without_cluster(found) == without_cluster(parsed)
    assert [event["@timestamp"] for event in found] == sorted((event["@timestamp"] for event in parsed), reverse=True)


def test_the_summary_gives_formats_skipped_files_and_top_causes(logpipe, logs):
    reasons = ["Error locating schedd ce1.example.org", "Error locating schedd ce2.example.org", "Spooling input"]
    (logs / "EventLog").write_text("".join(hold(job, reason) for job, reason in enumerate(reasons)))
    (logs / "README").write_text("hello\n")
    (logs / "batch-empty").touch()
    result = logpipe("ingest", logs)
    lines = [" ".join(each.split()) for each in result.stdout.splitlines()]
    assert "htcondor.userlog 1 3" in lines
    assert f"{logs}/README: no known format" in lines
    assert f"{logs}/batch-empty: empty" in lines
    assert lines[lines.index("Held jobs Category Top hold causes") + 1] == "2 network Error locating schedd <host>"
    assert result.stderr == ""


def test_a_missing_path_or_a_named_file_of_no_format_is_an_error_each_time_and_the_rest_is_stored(logpipe, logs):
    (logs / "GridmanagerLog.pilot").write_text(line("hello"))
    (logs / "README").write_text("hello\n")
    for _ in range(2):
        result = logpipe("ingest", logs / "gone", logs / "README", logs / "*.x", logs / "Grid*", status=1)
        assert result.stderr.splitlines() == [
            f"logpipe: error: {logs}/gone: no such file or directory",
            f"logpipe: error: {logs}/README: no known format",
            f"logpipe: error: {logs}/*.x: no file matches",
        ]
    assert logpipe.count() == 1


def test_an_unreadable_file_or_folder_is_named_and_the_rest_is_stored(logpipe, logs):
    for name in ("GridmanagerLog.a", "GridmanagerLog.b"):
        (logs / name).write_text(line("hello"))
    (logs / "GridmanagerLog.a").chmod(0)
    (logs / "closed").mkdir(mode=0)
    as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    command = [*as_a_user, *logpipe.arguments("ingest", logs)]
    result = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        f"logpipe: error: {logs}/GridmanagerLog.a: permission denied",
        f"logpipe: error: {logs}/closed: permission denied",
    ]
    assert logpipe.count() == 1


def test_a_terminal_shows_progress(logpipe):
    ours, theirs = pty.openpty()
    command = logpipe.arguments("ingest", *SITES)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment(TERM="xterm")) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(65536):
                shown += piece
        assert b" events, " in shown
        assert b"\x1b" not in process.stdout.read()


def test_run_finds_an_appended_line_and_a_new_file(logpipe_on_each, logs):
    logpipe, log = logpipe_on_each, logs / "GridmanagerLog.pilot"
    log.write_text(line("first"))
    with logpipe.running(logs):
        eventually(lambda: logpipe.count("first"))
        with log.open("a") as file:
            file.write(line("second", 1))
        eventually(lambda: logpipe.count("second"))
        (logs / "jobs").mkdir()
        (logs / "jobs" / "grid.5.0.log").write_text(hold(5, "third"))
        eventually(lambda: logpipe.count("third"))
    assert logpipe.count() == 3


def test_search_filters_by_time_and_site_and_says_when_there_is_more(logpipe, logs):
    for site in ("A", "B"):
        (logs / f"GridmanagerLog.{site}").write_text("".join(line(f"n{n}", n) for n in range(5)))
        logpipe("ingest", logs / f"GridmanagerLog.{site}", "--site", site)
    window = ("--since", "2026-03-10T09:00:01", "--until", "2026-03-10T09:00:03", "--site", "B")
    assert logpipe("search", *window, "--fields", "site.name,message").stdout == "B\tn2\nB\tn1\n"
    result = logpipe("search", "--limit", 2, "NOT", "n4")
    assert [each.split()[-1] for each in result.stdout.splitlines()] == ["n3", "n3"]
    assert "these are the newest 2" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["job.id:1 AND ce.hots:x"], 'column 14: there is no field "ce.hots"; did you mean ce.host?'),
        (["--fields", "job.idd"], "did you mean job.id?"),
        (["--since", "soon"], "soon"),
        (["--since", "2026-03-10", "--until", "2026-03-01"], "later than --until"),
        (["--json", "--csv"], "not both"),
    ],
)
def test_a_mistyped_search_says_what_is_wrong(logpipe, arguments, message):
    assert message in logpipe("search", *arguments, status=2).stderr


def test_searching_before_any_ingest_says_so_and_creates_nothing(logpipe):
    assert "ingest" in logpipe("search", status=1).stderr
    assert not logpipe.data_dir.exists()


def test_log_text_cannot_steer_a_terminal_or_a_spreadsheet(logpipe, logs):
    hostile = "=cmd|x \x1b]0;title\x07 \x9b2J \u202e [red]"
    (logs / "GridmanagerLog.\x1bc").write_text(line(hostile), encoding="utf-8")
    (logs / "\x1bc").write_text("hello")
    results = [logpipe("ingest", logs), logpipe("status"), logpipe("parse", logs / "\x1bc", status=1)]
    results += [logpipe("search", *flags) for flags in ((), ("--json",), ("--csv",))]
    for result in results:
        assert not set(result.stdout + result.stderr) & set("\x1b\x07\x9b\u202e")
    assert logpipe.search()[0]["message"] == hostile
    assert next(csv.DictReader(io.StringIO(results[-1].stdout)))["message"].startswith("'=cmd")


def test_secrets_and_hashed_names_reach_no_file_of_the_data_directory(logpipe, logs):
    (logs / "EventLog").write_text(hold(1, "cannot get https://u:s3cret@x.example.org/f (by user alice)"))
    (logs / "GridmanagerLog.pilot").write_text("02/30/26 09:00:00 [7] --password=s3cret\n" * 2)
    logpipe("ingest", logs, env={"LOGPIPE_PRIVACY__HASH_USERS_KEY": "sixteen characters"})
    assert "https://u:[REDACTED]@x.example.org/f (by user u_" in logpipe.search("job.id:1.0")[0]["hold.reason"]
    stored = b"".join(path.read_bytes() for path in logpipe.data_dir.iterdir()) + str(logpipe.search()).encode()
    assert b"s3cret" not in stored
    assert b"alice" not in stored


def test_redaction_can_be_switched_off(logpipe, logs):
    (logs / "GridmanagerLog.pilot").write_text(line("--password=s3cret"))
    events = logpipe.parse(logs / "GridmanagerLog.pilot", env={"LOGPIPE_PRIVACY__REDACT_SECRETS": "false"})
    assert events[0]["message"] == "--password=s3cret"
