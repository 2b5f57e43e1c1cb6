"""HTCondor's queues, and which listings count."""

import csv
import io
import json

import pytest

from logpipe.analysis.queues.sources import find_queues
from logpipe.config.tables import QueuesConfig
from logpipe.stores.base import Write
from logpipe.stores.lookups import where
from logpipe.stores.window import ALWAYS, Window
from tests.analysis.condor import AUTH, HOST, ad, held, hold_table, job_table, ms
from tests.support.command import eventually

OTHER = "submit2.example.org"
PILOT = "runpilot2-wrapper.sh -s ALPHA -q ALPHA_MCORE -j unified"


def pilots(clock, statuses, host=HOST):
    """`statuses` has a letter for each of the jobs 1.0, 2.0 and so on, or a space for one that is not listed."""
    jobs = {f"{number}.0": letter for number, letter in enumerate(statuses, 1) if letter != " "}
    return job_table(clock, jobs, host, PILOT)


def holds(clock, *numbers):
    return hold_table(clock, *((f"{number}.0", "09:00", AUTH) for number in numbers))


def sources(pool, window=ALWAYS, site=None, **settings):
    return find_queues(pool.store, pool.config.model_copy(update={"queues": QueuesConfig(**settings)}), window, site)


def only_queue(pool, **settings):
    (source,) = sources(pool, **settings)
    (queue,) = source.queues
    return queue


def counts(pool, window=ALWAYS):
    """Idle, held and running jobs by schedd."""
    return {
        source.name: tuple(
            sum(getattr(queue, name) for queue in source.queues) for name in ("pending", "held", "running")
        )
        for source in sources(pool, window)
    }


@pytest.mark.parametrize(
    ("statuses", "limit", "severity", "words"),
    [
        ("HHHIR", None, "warning", "filled with held jobs: 3 held, 1 idle, 1 running"),
        ("HHIR", None, "ok", "some jobs are held"),
        ("HHHIRRRRR", 4, "critical", "Harvester submits no more: 3 held, 1 idle (limit 4)"),
        ("HHH", 10, "warning", "30% of the limit"),
        ("HHH", 100, "ok", "some jobs are held"),
        ("HIIII", 5, "ok", "at its limit"),
    ],
)
def test_held_jobs_are_judged_by_the_limit_or_else_by_the_other_jobs(pool, statuses, limit, severity, words):
    pool.read({"q.txt": pilots("10:00:00", statuses)})
    queue = only_queue(pool, limits={"*": 1000, "alpha_mcore": limit} if limit else {"BETA*": 1})
    assert (queue.name, queue.severity) == ("ALPHA_MCORE", severity)
    assert words in queue.why


def test_the_oldest_hold_comes_from_the_log_if_the_listing_has_none(pool):
    pool.read({"q.txt": pilots("11:30:00", "HH")})
    assert "oldest hold at most 3 h 30 min" in only_queue(pool).why
    pool.read({"other/EventLog": held("1.0", "08:30:00")}, host=OTHER)
    pool.read({"EventLog": held("1.0", "09:00:00") + held("2.0", "10:00:00") + held("1.0", "12:00:00")})
    assert "2 held for authentication; oldest hold 2 h 30 min, past Harvester's time-out of 2 h" in only_queue(pool).why


FULL = pilots("10:00:00", "HHIIR")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"q.txt": pilots("09:00:00", "HHHHHHH") + FULL}, (2, 2, 1)),
        ({"q.txt": FULL + pilots("10:05:00", "")}, (0, 0, 0)),
        ({"q-1000.txt": FULL, "q-1005.txt": pilots("10:05:00", "")}, (0, 0, 0)),
        ({"before.txt": FULL, "after.txt": pilots("10:05:00", "")}, (0, 0, 0)),
        ({"before.txt": FULL, "after.txt": pilots("10:05:00", "    R")}, (0, 0, 1)),
        ({"q.txt": FULL, "h.txt": holds("10:00:00", 1, 2)}, (2, 2, 1)),
        ({"q.txt": FULL, "h.txt": holds("09:00:00", 1, 2, 9)}, (2, 2, 1)),
        ({"q.txt": FULL, "h.txt": holds("10:30:00", 2, 3)}, (1, 2, 1)),
        ({"q.txt": FULL + holds("10:00:00", 1, 2)}, (2, 2, 1)),
        ({"q.txt": FULL + holds("10:05:00", 1)}, (2, 1, 1)),
        ({"q.txt": pilots("10:00:00", "IIR") + holds("10:00:01")}, (2, 0, 1)),
        ({"q.txt": FULL, "held.txt": holds("10:30:00")}, (2, 0, 1)),
        ({"q.txt": pilots("10:00:00", "IIR"), "x.txt": holds("09:55:00") + holds("10:05:00")}, (2, 0, 1)),
        ({"q.txt": FULL, "ads.txt": ad("1.0", "10:10:00", "09:00:00")}, (2, 1, 1)),
    ],
)
def test_each_job_counts_once_and_a_list_of_holds_hides_no_other_job(pool, files, expected):
    pool.read(files)
    assert counts(pool) == {HOST: expected}
    assert {queue.name for queue in sources(pool)[0].queues} <= {"ALPHA_MCORE"}


def test_a_file_that_is_overwritten_has_only_its_last_listing(pool):
    pool.read({"q.txt": FULL})
    pool.read({"q.txt": pilots("10:00:05", "")})
    assert counts(pool) == {HOST: (0, 0, 0)}


def test_a_schedd_that_a_command_no_longer_lists_has_no_jobs(logpipe, logs, tmp_path):
    output, config = logs / "output", tmp_path / "logpipe.toml"
    output.write_text(FULL + pilots("10:00:00", "H", OTHER))
    config.write_text(f'[[input]]\ncommand = ["cat", "{output}"]\ninterval = "500ms"\n')

    def held_by_schedd():
        queues = json.loads(logpipe("queues", "--json", status=None).stdout or "{}").get("queues", [])
        return {queue["source"]: queue["held"] for queue in queues}

    with logpipe.running("--config", config):
        eventually(lambda: held_by_schedd() == {HOST: 2, OTHER: 1})
        (logs / "next").write_text(pilots("10:00:05", "I"))
        (logs / "next").replace(output)
        eventually(lambda: held_by_schedd() == {HOST: 0})


def test_a_list_of_holds_alone_does_not_claim_that_nothing_else_is_queued(pool):
    pool.read({"h.txt": holds("10:00:00", 1, 2)})
    assert only_queue(pool).why.startswith("2 held (the listing shows no other jobs)")


def test_each_schedd_has_its_own_latest_snapshot_as_of_the_window(pool):
    pool.read({"q.txt": pilots("09:00:00", "H") + pilots("09:00:00", "II", OTHER) + FULL})
    assert counts(pool) == {HOST: (2, 2, 1), OTHER: (2, 0, 0)}
    assert counts(pool, Window(until_ms=ms("09:30:00"))) == {HOST: (0, 1, 0), OTHER: (2, 0, 0)}
    assert counts(pool, Window(since_ms=ms("09:30:00"))) == {HOST: (2, 2, 1)}


def test_an_empty_listing_of_ads_empties_the_schedd_that_it_does_not_name(pool):
    ads = f"2026-03-10T10:00:00Z\n{ad('1.0', '10:00:00', '09:00:00', host=OTHER)}2026-03-10T10:05:00Z\n[]\n"
    pool.read({"ads.txt": ads})
    assert counts(pool) == {OTHER: (0, 0, 0)}


def test_a_site_chooses_jobs_by_where_they_run(pool):
    pool.read({"q.txt": FULL})
    assert ([source.name for source in sources(pool, site="ALPHA")], sources(pool, site="BETA")) == ([HOST], [])


def test_a_snapshot_whose_rows_are_not_stored_is_no_empty_queue(pool):
    pool.read({"q.txt": pilots("09:00:00", "H") + pilots("10:00:00", "I")})
    newer, older = pool.store.search(where(("htcondor.queue",)))
    pool.store.write([Write("delete", "htcondor.queue", "2026.03", newer["event.id"], b"")])
    assert counts(pool) == {HOST: (0, 1, 0)}
    pool.store.write([Write("delete", "htcondor.queue", "2026.03", older["event.id"], b"")])
    assert [source.missing_rows for source in sources(pool)] == [1]


def test_the_command_names_a_filled_queue_in_every_form(logpipe_on_each, logs, tmp_path):
    logpipe, config = logpipe_on_each, tmp_path / "logpipe.toml"
    config.write_text('[sites]\n"ALPHA*" = "NORTH"\n[queues.limits]\nALPHA_MCORE = 4\n')
    (logs / "q.txt").write_text(pilots("09:00:00", "IR") + pilots("10:00:00", "HHHIR") + holds("10:00:00", 1, 2, 3))
    logpipe("ingest", logs, "--config", config)
    text = logpipe("queues", "--until", "2026-03-10T10:20").stdout
    assert "ALPHA_MCORE: filled with held jobs" in text and "20 min old" in text
    assert max(map(len, text.splitlines())) <= 100
    (queue,) = logpipe.json("queues", "--site", "NORTH")["queues"]
    assert (queue["source"], queue["held"], queue["details"]["oldest_hold"]) == (HOST, 3, "2026-03-10T09:00:00.000Z")
    (row,) = csv.DictReader(io.StringIO(logpipe("queues", "--csv").stdout))
    assert (row["name"], row["severity"], row["pending"]) == ("ALPHA_MCORE", "warning", "1")
    (line,) = logpipe("queues", "--check", "--config", config, status=2).stdout.splitlines()
    assert line.startswith("QUEUES CRITICAL - ALPHA_MCORE") and "| critical=1 warning=0 pending=1 held=3 " in line
    assert logpipe("queues", "--check", "--until", "2026-03-10T09:30").stdout.startswith("QUEUES OK - ")
    assert "UNKNOWN - no source" in logpipe("queues", "--check", "--until", "2026-03-09", status=3).stdout
