"""An input's pattern."""

from zoneinfo import ZoneInfo

import pytest

from logpipe.enrich.line_pattern import MAX_CHARACTERS, LinePattern
from logpipe.schema import FIELDS
from tests.support.logs import START, write
from tests.support.parsing import assert_fits_schema


def filled(pattern, message):
    event = {"message": message}
    LinePattern(pattern).fill(event, ZoneInfo("Europe/Zurich"), START * 1000)
    assert_fits_schema(event)
    return {name: value for name, value in event.items() if value != message}


@pytest.mark.parametrize("group", ["P<job.exit_code>", "P<job_exit_code>", "P<job__exit_code>", "<job.exit_code>"])
def test_a_group_names_a_field_with_dots_or_underscores(group):
    assert filled(rf"exit (?{group}\d+)", "exit 3") == {"job.exit_code": 3}


def test_no_two_fields_differ_only_in_their_dots_and_underscores():
    assert len({name.replace(".", "").replace("_", "") for name in FIELDS}) == len(FIELDS)


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ("job.wall_seconds", "1.5", 1.5),
        ("yarn.queue.leaf", "No", False),
        ("job.exec_hosts", "wn1, wn2", ["wn1", "wn2"]),
        ("ce.host", "CE1.example.org", "ce1.example.org"),
        ("job.start_time", "Mar  9 10:00:00", "2026-03-09T09:00:00.000Z"),
        ("job.start_time", "2026-03-09", "2026-03-08T23:00:00.000Z"),
        ("user.name", "Zoë", "Zoë"),
    ],
)
def test_a_value_gets_its_field_s_type(field, text, value):
    assert filled(f"=(?P<{field}>.*)$", f"é={text}\n\tmore") == {field: value}


@pytest.mark.parametrize(
    ("field", "text"),
    [("job.cores", "many"), ("job.cores", "9" * 30), ("job.cpu_seconds", "nan"), ("job.end_time", "2026-02-30")],
)
def test_a_value_of_another_type_is_named_and_the_other_groups_still_count(field, text):
    event = filled(rf"(?P<user.name>\w+) (?P<{field}>.*)", f"zoe {text}")
    assert event.keys() == {"user.name", "error.message"}
    assert field in event["error.message"]


def test_alternatives_may_fill_one_field_and_a_line_need_not_match():
    pattern = r"job (?P<job_id>\d+)|\[(?P<job_id>\d+)\]|cores (?P<job_cores>\S+)"
    found = [filled(pattern, line) for line in ("job 1", "[2]", "cores -", "other")]
    assert found == [{"job.id": "1"}, {"job.id": "2"}, {}, {}]


def test_a_message_keeps_its_further_lines_and_its_length():
    rest = "x" * MAX_CHARACTERS + "\n\tat a.B"
    assert filled(r"INFO (?P<message>.*)", f"INFO {rest}") == {"message": rest}


def test_a_pattern_that_would_backtrack_for_ever_ends():
    assert filled(r"^(?P<job_name>(a+)+)$", "a" * 5000 + "!") == {}


@pytest.mark.parametrize(
    ("pattern", "advice"),
    [
        (r"(?P<level>\w+)", "did you mean log.level?"),
        (r"(?P<user>\w+)", "did you mean user.name?"),
        (r"(?P<zzz>\w+)", "logpipe fields"),
        (r"(?P<timestamp>\S+)", "@timestamp, which logpipe sets itself"),
        (r"(?P<event.id>\S+)", "sets itself"),
        (r"(?P<event_dataset>\S+)", "sets itself"),
        (r"(?P<host_name>\S+)", "sets itself"),
        (r"(?P<job_id>\d+", "missing )"),
        (r"(?<=x)(?P<job_id>\d+)", "look-around"),
        (r"\d+", "fills no field"),
        (r"(?P<job_id>.{1,999}.{1,999})", "too large"),
    ],
)
def test_a_bad_pattern_is_refused_with_the_reason(pattern, advice):
    with pytest.raises(ValueError) as caught:
        LinePattern(pattern)
    assert advice in str(caught.value)


def test_the_command_checks_it_at_the_start_and_shows_it_no_secret(logpipe, logs):
    log = write(logs / "site.log", b"2026-03-10 09:00:00 job 7 password=hunter2hunter2\n")
    pattern = ("--pattern", r"job (?P<job.id>\d+) password=(?P<job.name>\S+)")
    assert 'format "text"' in logpipe("ingest", log, *pattern, status=2).stderr
    assert "names no field" in logpipe("run", log, "--format", "text", "--pattern", "(?P<x>.)", status=2).stderr
    logpipe("ingest", log, "--format", "text", *pattern)
    (event,) = logpipe.search("job.id:7")
    assert "hunter2" not in str(event)
    assert "no record of job 7" in logpipe("job", 7, status=1).stderr
