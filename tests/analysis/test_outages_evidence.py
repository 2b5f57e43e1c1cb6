"""What an incident claims: whose fault it is, where it ends, and what stays unknown."""

import pytest

from logpipe.analysis.outages.report import describe
from logpipe.schema import INCIDENT
from tests.analysis.condor import ad, gridmanager_failure, held, ms, routed, submitted
from tests.analysis.outage_days import CES, DOWN, TOKEN, A, B, Day, Fault, at, clock, downtime, job_event, resource
from tests.support.command import Logpipe

CE, OTHER = CES[:2]
LOG = "GridmanagerLog.pilot"
SPOOLING = f"Error sending files to schedd {CE}: DCSchedd::spoolJobFiles:7002:File transfer failed for target job 7.0: "
NO_INPUT = (
    f"{SPOOLING}C_GAHP_WORKER_THREAD at 192.0.2.1 failed to send file(s) to <192.0.2.9:9619>: "
    "|Error: reading from file /data/in.dat: (errno 2) No such file or directory"
)
NO_SPOOL = f"{SPOOLING}SCHEDD at 192.0.2.9 failed to write to file /spool/7/run.sh: (errno 13) Permission denied"
RETRY = f"{SPOOLING}Failed to receive GoAhead message from 192.0.2.9."
FULL = "Number of submitted jobs would exceed MAX_JOBS_SUBMITTED"
JOBS = [(f"{job}.0", 1 + job / 30) for job in range(1, 9)]


def found(pool):
    return pool.derived().incidents()


def described(pool):
    result = found(pool)
    return [describe(each, result, pool.rules) for each in result.in_window]


def down(start, end=None, ce=CE):
    return resource(start, ce, "now down") + (resource(end, ce, "now up") if end else "")


def holds(reason, code=0, jobs=JOBS):
    return "".join(routed(job, clock(hours), CE) + held(job, clock(hours + 0.01), reason, code) for job, hours in jobs)


def lines(error):
    return "".join(gridmanager_failure(job, clock(hours), error) for job, hours in JOBS)


class TestWhoseFault:
    @pytest.mark.parametrize(
        ("reason", "code", "count"),
        [
            ("Paused for the end of the campaign", 3, 0),
            ("Paused for the end of the campaign", 26, 1),
            ("Transfer output files failure: reading from file /x/result.root: (errno 2) No such file", 12, 0),
            ("Transfer input files failure: writing to file /x/in.dat: (errno 30) Read-only file system", 13, 1),
            ("Transfer input files failure: reading from file /var/spool/7/in.dat: (errno 2) No such file", 13, 1),
            (NO_INPUT, 0, 0),
            (NO_SPOOL, 0, 1),
        ],
    )
    def test_the_code_and_the_errno_tell_a_jobs_own_fault(self, pool, reason, code, count):
        pool.read({"EventLog": holds(reason, code)})
        assert len(described(pool)) == count

    @pytest.mark.parametrize(("first_error", "held_jobs"), [(NO_INPUT, []), (NO_SPOOL, [8])])
    def test_a_vague_hold_has_the_cause_of_its_jobs_first_error(self, pool, first_error, held_jobs):
        pool.read({LOG: lines(first_error), "EventLog": holds(RETRY)})
        assert [len(each["holds"]) for each in described(pool)] == held_jobs

    def test_vague_holds_of_one_cluster_are_no_incident(self, pool):
        pool.read({"EventLog": holds(RETRY, jobs=[(f"1.{proc}", 1) for proc in range(8)])})
        assert described(pool) == []

    def test_the_innermost_error_gives_the_cause(self, pool):
        pool.read({"EventLog": holds(f"Error sending files to schedd {CE}: AUTHENTICATE:1003:Failed to authenticate")})
        assert [each["causes"][0]["category"] for each in described(pool)] == ["authentication"]

    def test_a_gahp_that_does_not_start_is_the_hosts_fault_though_its_jobs_name_a_ce(self, pool):
        errors = (f"03/10/26 {clock(hours)} [77] ({job}) Error starting GAHP\n" for job, hours in JOBS)
        pool.read({LOG: "".join(errors), "EventLog": holds("Failed to start GAHP")})
        assert [(each["subject"], len(each["holds"])) for each in described(pool)] == [(A, 8)]

    def test_requests_that_fail_during_a_restart_are_no_incident(self, pool):
        failures = (gridmanager_failure(f"{job}.0", "01:00:10", f"Error locating schedd {CE}") for job in range(9))
        pool.read({LOG: "".join(failures) + down(1.01, 1.03)})
        assert described(pool) == []


class TestUnnamedCe:
    def test_failures_that_name_no_ce_still_count(self, pool):
        pool.read({LOG: lines(FULL)})
        (incident,) = described(pool)
        assert (incident["summary"], incident["ces"]) == (f"An unnamed CE is failing the jobs of {A}", [])

    def test_the_pings_that_follow_them_name_it(self, pool):
        text = (gridmanager_failure(job, clock(hours), FULL) + resource(hours, CE, "still up") for job, hours in JOBS)
        pool.read({LOG: "".join(text)})
        assert [each["subject"] for each in described(pool)] == [CE]

    def test_they_are_part_of_an_incident_that_their_host_was_in(self, pool):
        pool.read({LOG: resource(1, CE, "now down") + lines("Failed to commit") + resource(2, CE, "now up")})
        assert [each["subject"] for each in described(pool)] == [CE]


class TestEdges:
    def test_they_cover_the_failures_before_a_short_down_interval(self, pool):
        pool.read({LOG: gridmanager_failure("1.0", "00:57:00", f"Error locating schedd {CE}") + down(1, 1.15)})
        assert [(each.start_ms, each.end_ms) for each in found(pool).in_window] == [(at(0.95), at(1.15))]

    @pytest.mark.parametrize(("day", "is_open"), [("11", True), ("20", False)])
    def test_a_retired_ce_is_closed_and_not_called_recovered(self, pool, day, is_open):
        pool.read({LOG: down(1) + resource(5, OTHER, "now up").replace("03/10", f"03/{day}")})
        (incident,) = described(pool)
        assert (incident["end"] is None, incident["recovered"]) == (is_open, False)
        assert is_open or "not known to have recovered" in incident["evidence"][-1]

    def test_a_listing_says_since_when_its_ce_is_down(self, pool):
        since = f"GridResourceUnavailableTime = {at(9) // 1000}\n"
        pool.read({"q.txt": since + ad("1.0", "10:00:00", "08:00:00", status=2)})
        assert [(each.start_ms, each.last_ms, each.is_open) for each in found(pool).in_window] == [
            (at(9), at(10), True)
        ]

    def test_jobs_that_are_accepted_and_have_yet_to_fail_end_no_burst(self, pool):
        failed = "".join(routed(job, clock(hours), CE) for job, hours in JOBS)
        failed += "".join(
            held(job, clock(hours + 0.5), "HTCondor-CE held job due to no matching routes", 26) for job, hours in JOBS
        )
        pool.read({"EventLog": failed + "".join(routed(f"{job}.0", "01:50:00", CE) for job in range(20, 40))})
        assert [each["end"] for each in described(pool)] == [None]

    def test_the_gridmanager_log_alone_shows_a_burst_to_be_over(self, pool):
        line = "03/10/26 01:20:00 [77] ({}.0) doEvaluateState called: gmState GM_SUBMIT_SAVE, remoteState 0\n"
        pool.read({LOG: lines(TOKEN.format(ce=CE)) + "".join(map(line.format, range(20, 24)))})
        assert [each["recovered"] for each in described(pool)] == [True]


class TestUnknowns:
    @pytest.mark.parametrize(
        ("reply", "declared"),
        [
            (None, None),
            ("<results/>\n", False),
            ("2026-03-10T01:30:00Z\n<results/>\n", False),
            ("2026-01-10T01:30:00Z\n<results/>\n", None),
            ("2026-06-10T01:30:00Z\n<results/>\n", None),
            (downtime(CE, 1, 2), True),
        ],
        ids=["no source", "undated", "of that time", "stale", "too late", "declared"],
    )
    def test_declared_needs_a_reply_that_covers_the_time(self, pool, reply, declared):
        pool.read({LOG: down(1, 2)} | ({"downtimes.xml": reply} if reply else {}))
        (incident,) = described(pool)
        assert incident["declared"] is declared
        assert incident["declaration"].startswith("Unknown") == (declared is None)

    def test_holds_that_were_never_collected_are_unknown(self, pool, tmp_path):
        pool.read({f"a/{LOG}": down(1, 2)}, host=A)
        pool.read({f"b/{LOG}": down(5, 6, OTHER), "b/EventLog": job_event(1, 1, 4, CE)}, host=B)
        assert [each["holds_unknown_for"] for each in described(pool)] == [[A], []]
        pool.correlate()
        assert [row.get("incident.holds") for row in pool.rows(INCIDENT)] == [0, None]
        command = Logpipe(pool.config.data_dir)
        assert "holds unknown" in command("outages").stdout
        command("report", "-o", tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text()
        assert page.count("holds unknown") == 1 and "Unknown whether declared" in page and "Not declared" not in page


class TestTimeZones:
    def test_a_host_that_is_hours_off_is_named_and_the_repair_works(self, pool):
        day = Day(Fault(CE, DOWN, 1, 2), Fault(OTHER, TOKEN, 4, 5), hours=6)
        pool.read(day.files(A) | {"downtimes.xml": downtime(CE, 1, 2)}, host=A)
        pool.read(day.files(B), host=B, timezone="Europe/Helsinki")
        command = Logpipe(pool.config.data_dir)
        (zone,) = command.json("outages")["wrong_time_zones"]
        assert (zone["host"], zone["shift_seconds"], zone["alternative"]) == (B, -7200, None)
        assert f"logpipe ingest --replace --host {B} --timezone" in command("outages").stderr
        command("ingest", "--replace", "--host", B, "--timezone", "UTC", pool.logs / B)
        repaired = command.json("outages")
        assert (len(repaired["incidents"]), repaired["wrong_time_zones"]) == (2, [])

    def test_with_nothing_to_settle_it_both_hosts_are_named(self, pool):
        pool.read({f"a/{LOG}": down(1, 2)}, host=A)
        pool.read({f"b/{LOG}": down(4, 5)}, host=B)
        assert [(each.host, each.alternative) for each in pool.derived().wrong_zones()] == [(B, A)]

    @pytest.mark.parametrize(("zone", "shifts"), [("UTC", []), ("Asia/Kolkata", [-19_800_000])])
    @pytest.mark.parametrize("source", ["header", "ad"])
    def test_an_epoch_time_settles_one_hosts_zone(self, pool, source, zone, shifts):
        epoch = ms("09:00:00") // 1000
        header = f"008 (-01.-01.-01) 2026-03-10 09:00:00 Global JobLog: ctime={epoch} id=1 sequence=1 size=0\n...\n"
        listing = {"q.txt": f"QDate = {epoch}\n" + ad("1.0", "10:00:00", "09:01:00", status=2)}
        files = {"EventLog": header * (source == "header") + submitted("1.0", "09:00:00")}
        pool.read(files | (listing if source == "ad" else {}), timezone=zone)
        assert [each.shift_ms for each in pool.derived().wrong_zones()] == shifts
