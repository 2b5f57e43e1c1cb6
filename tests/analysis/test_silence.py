"""Sources that have gone silent, and what `--check` makes of them."""

import sys

import orjson
import pytest
from typer import Exit

from logpipe.analysis.coverage.gaps import Coverage
from logpipe.analysis.coverage.heartbeats import SilentSource, silent_sources
from logpipe.cli.render import nagios
from logpipe.parsers.times import iso
from logpipe.schema import HEARTBEAT
from logpipe.stores.base import Write, month_of
from tests.analysis.condor import held, job_table, ms
from tests.support.command import eventually

MINUTE = 60_000
DAY = 1440 * MINUTE
NOON = ms("12:00:00")


def beat(pool, *times, host="a.example.org", name="logs", failing=0):
    writes = []
    for time_ms in times:
        id_ = f"{host} {name} {time_ms}"
        document = {
            "@timestamp": iso(time_ms),
            "event.dataset": HEARTBEAT,
            "event.id": id_,
            "host.name": host,
            "heartbeat.input": name,
            "heartbeat.interval_seconds": 60.0,
            "heartbeat.failing_files": failing,
        }
        writes.append(Write("create", HEARTBEAT, month_of(iso(time_ms)), id_, orjson.dumps(document)))
    pool.store.prepare()
    pool.store.write(writes)
    pool.store.refresh()


def silent(pool, *arguments):
    return [(each.host, each.input, each.kind) for each in silent_sources(pool.store, *arguments)]


@pytest.mark.parametrize(
    ("later", "is_silent"),
    [(-MINUTE, False), (3 * MINUTE, False), (4 * MINUTE, True), (6 * DAY, True), (8 * DAY, False)],
)
def test_an_input_is_silent_from_three_missed_heartbeats_until_it_counts_as_retired(pool, later, is_silent):
    beat(pool, NOON)
    assert bool(silent(pool, NOON + later)) == is_silent


def test_a_window_that_has_ended_is_judged_at_its_end(pool):
    beat(pool, NOON, NOON + 60 * MINUTE)
    now = NOON + 61 * MINUTE
    assert silent(pool, now) == silent(pool, now, NOON + MINUTE) == silent(pool, now, NOON + DAY) == []
    assert silent(pool, now, NOON + 30 * MINUTE) == [("a.example.org", "logs", "stopped")]


def test_a_silent_input_is_found_behind_many_heartbeats_of_others(each_pool):
    times = range(NOON - 120 * MINUTE, NOON, MINUTE)
    beat(each_pool, *times)
    beat(each_pool, *times, host="b.example.org")
    beat(each_pool, times[0], name="squeue")
    beat(each_pool, times[0], host="c.example.org")
    assert silent(each_pool, NOON) == [("a.example.org", "squeue", "stopped"), ("c.example.org", "logs", "stopped")]


def test_only_the_latest_heartbeat_says_whether_an_input_fails(pool):
    beat(pool, NOON, failing=1)
    assert silent(pool, NOON + 1) == [("a.example.org", "logs", "failing")]
    beat(pool, NOON + MINUTE)
    assert silent(pool, NOON + 2 * MINUTE) == []


def test_files_that_were_ingested_by_hand_are_never_silent(pool):
    pool.read({"EventLog": held("1.0", "09:00:00")})
    assert silent(pool, NOON) == []


@pytest.mark.parametrize(("found", "status"), [("OK", 3), ("WARNING", 3), ("CRITICAL", 2)])
def test_a_silent_source_makes_a_check_unknown_unless_it_is_critical(capsys, found, status):
    source = SilentSource("a.example.org", "x|y\nz", None, NOON, "stopped", "gone")
    with pytest.raises(Exit) as ending:
        nagios.finish("queues", nagios.Status[found], "text", {"held": 2}, Coverage([], [], [source], NOON))
    (line,) = capsys.readouterr().out.splitlines()
    text, numbers = line.split(" | ")
    assert (ending.value.exit_code, numbers) == (status, "held=2 silent_sources=1")
    assert text.startswith(f"QUEUES {nagios.Status(status).name} - ") and "x/y\\nz on a.example.org: gone" in text


@pytest.mark.parametrize(
    ("flags", "cause"), [((), "no store"), (("--jsno",), "--jsno"), (("--json",), "--json"), (("--since", "x"), "x")]
)
def test_a_check_that_cannot_run_is_unknown(logpipe, flags, cause):
    (line,) = logpipe("queues", "--check", *flags, status=3).stdout.splitlines()
    assert line.startswith("QUEUES UNKNOWN - ") and cause in line


def test_every_analysis_names_a_failing_command(logpipe, logs, tmp_path):
    (logs / "q.txt").write_text(job_table("10:00:00", {"1.0": "I"}))
    config = tmp_path / "logpipe.toml"
    config.write_text(f"""
        heartbeat_interval = "500ms"
        [[input]]
        paths = "{logs}"
        [[input]]
        name = "broken"
        command = ["{sys.executable}", "-c", "exit(1)"]
    """)
    with logpipe.running("--config", config):
        eventually(lambda: logpipe.count("event.dataset:logpipe.heartbeat AND heartbeat.failing_files:1"))
    assert "broken on " in logpipe("queues", "--check", status=3).stdout
    for command in (["queues"], ["holds"], ["job", "1.0"]):
        result = logpipe(*command, "--json")
        assert "broken" in [source["input"] for source in orjson.loads(result.stdout)["silent_sources"]]
        assert "silent source" in result.stderr
