"""Which incidents are found, whose fault they are, and which holds are theirs."""

import pytest

from logpipe.stores.window import ALWAYS, Window
from tests.analysis.condor import DISK, MEMORY, ad, gridmanager_failure, held, hold_table, released, routed
from tests.analysis.outage_days import (
    BY_USER,
    CES,
    DOWN,
    MAPPING,
    NO_ROUTE,
    TOKEN,
    UNSENT,
    A,
    B,
    Day,
    Fault,
    at,
    clock,
    downtime,
    job_event,
    resource,
)

CE, OTHER, THIRD = CES[:3]
LOG = "GridmanagerLog.pilot"
NO_END = 99
TWENTY_MINUTES_MS = 1_200_000


def incidents(pool, window=ALWAYS, **settings):
    return pool.derived(**settings).incidents(window).in_window


def spans(pool, **options):
    return [(each.subject, each.start_ms, each.end_ms) for each in incidents(pool, **options)]


def jobs(incident):
    return {(hold.submit_host, hold.job_id) for hold in incident.holds}


def assert_finds(pool, *faults, with_holds=True):
    found = sorted(incidents(pool), key=lambda each: (each.subject, each.start_ms))
    faults = sorted(faults, key=lambda each: (each.subject, each.start))
    assert [(each.scope, each.subject) for each in found] == [
        ("ce" if each.subject in CES else "submit_host", each.subject) for each in faults
    ]
    for incident, fault in zip(found, faults, strict=True):
        assert incident.start_ms == pytest.approx(at(fault.start), abs=TWENTY_MINUTES_MS)
        assert incident.end_ms == (None if fault.end == NO_END else pytest.approx(at(fault.end), abs=TWENTY_MINUTES_MS))
        if with_holds:
            assert jobs(incident) == fault.holds


def pings(*changes, ce=CE):
    return "".join(resource(hours, ce, state) for hours, state in changes)


class TestWholeDays:
    def test_a_quiet_day_has_no_incident(self, pool):
        Day().read_into(pool)
        assert len(pool.holds()) > 50
        assert incidents(pool) == []

    @pytest.mark.parametrize("hosts", [(A, B), (A,)], ids=["two hosts", "one host only"])
    def test_each_kind_of_fault_is_found_with_its_holds_and_no_others(self, pool, hosts):
        faults = (
            Fault(CE, NO_ROUTE, 0.5, 2),
            Fault(A, TOKEN, 2.5, 3.5),
            Fault(OTHER, TOKEN, 4.5, 6),
            Fault(THIRD, DOWN, 5, 6.5),
            Fault(CE, DOWN, 7, NO_END),
        )
        Day(*faults, hosts=hosts, jobs_per_hour=80).read_into(pool)
        assert_finds(pool, *faults)

    @pytest.mark.parametrize(
        "faults",
        [
            [(CE, TOKEN, 2, 4), (OTHER, TOKEN, 3, 5)],
            [(CE, DOWN, 2, 4), (OTHER, DOWN, 2, 4), (THIRD, DOWN, 2, 4)],
            [(CE, MAPPING, 2.5, 4.5), (A, TOKEN, 2, 5)],
            [(CE, DOWN, 1, 6), (A, TOKEN, 2, 4)],
            [(A, TOKEN, 2, 5), (B, TOKEN, 3, 4)],
        ],
        ids=["two CEs, one cause", "a whole site", "a CE within a host", "a host within a CE", "two hosts"],
    )
    def test_overlapping_incidents_keep_their_own_holds(self, pool, faults):
        faults = [Fault(*each) for each in faults]
        Day(*faults).read_into(pool)
        assert_finds(pool, *faults)

    @pytest.mark.parametrize("error", [TOKEN, DOWN])
    @pytest.mark.parametrize("hours", [(1, 3.5), (3.5, 6.5)], ids=["before", "after"])
    def test_a_ce_and_a_host_with_one_cause_do_not_stretch_each_other(self, pool, error, hours):
        faults = Fault(CE, error, *hours), Fault(A, error, 3, 4.5)
        Day(*faults, jobs_per_hour=80).read_into(pool)
        assert_finds(pool, *faults, with_holds=False)

    def test_a_host_that_finds_every_ce_down_is_itself_at_fault(self, pool):
        fault = Fault(A, DOWN, 2, 4)
        Day(fault).read_into(pool)
        assert_finds(pool, fault)

    def test_a_ce_that_words_a_hosts_fault_differently_is_part_of_it(self, pool):
        fault = Fault(A, TOKEN, 2, 4)
        day = Day(fault)
        pool.read(day.files(B), host=B)
        reworded = {
            name: text.replace(TOKEN.format(ce=CE), MAPPING.format(ce=CE)) for name, text in day.files(A).items()
        }
        pool.read(reworded, host=A)
        assert_finds(pool, fault)

    def test_a_ce_stays_one_incident_through_its_only_hosts_incident_of_the_same_cause(self, pool):
        faults = Fault(CE, TOKEN, 1, 7), Fault(A, TOKEN, 3, 5)
        Day(*faults, hosts=(A,), jobs_per_hour=80).read_into(pool)
        assert_finds(pool, *faults, with_holds=False)

    def test_with_one_host_two_failing_ces_are_two_incidents(self, pool):
        faults = Fault(CE, TOKEN, 2, 4), Fault(OTHER, TOKEN, 2, 4)
        Day(*faults, hosts=(A,), jobs_per_hour=80).read_into(pool)
        assert_finds(pool, *faults)

    def test_the_gridmanager_log_alone_shows_bursts(self, pool):
        faults = Fault(CE, MAPPING, 1, 3), Fault(B, TOKEN, 5, 6)
        Day(*faults).read_into(pool, names=[LOG])
        assert_finds(pool, *faults, with_holds=False)

    def test_a_burst_at_the_end_of_the_logs_is_open(self, pool):
        fault = Fault(CE, TOKEN, 6, NO_END)
        Day(fault).read_into(pool)
        assert_finds(pool, fault)

    def test_a_burst_is_over_once_jobs_get_through(self, pool):
        fault = Fault(CE, TOKEN, 6, 7.6)
        Day(fault).read_into(pool)
        assert_finds(pool, fault)

    def test_a_ce_that_fails_for_as_long_as_the_logs_go_back_is_an_incident(self, pool):
        fault = Fault(CE, NO_ROUTE, 0, NO_END)
        Day(fault).read_into(pool)
        assert_finds(pool, fault)

    def test_failures_at_their_usual_rate_are_no_incident_and_do_not_stretch_one(self, pool):
        fault = Fault(CE, UNSENT, 4, 5.5)
        Day(fault, *(Fault(ce, UNSENT, 0, NO_END, share=0.15) for ce in CES), hours=12).read_into(pool)
        assert_finds(pool, fault, with_holds=False)

    def test_a_few_failures_at_a_busy_ce_are_no_incident(self, pool):
        fault = Fault(CE, NO_ROUTE, 3, 4, share=0.08)
        Day(fault, ces=[CE], hours=5).read_into(pool)
        assert incidents(pool) == []
        assert [jobs(each) for each in incidents(pool, min_share=0.01)] == [fault.holds]

    @pytest.mark.parametrize("reason", [MEMORY, BY_USER])
    def test_a_burst_of_the_jobs_own_holds_is_no_incident(self, pool, reason):
        Day(Fault(CE, reason, 2, 4), Fault(A, reason, 5, 6)).read_into(pool)
        assert incidents(pool) == []


class TestDownIntervals:
    def test_flapping_is_one_incident(self, pool):
        flaps = [change for hours in (1, 1.25, 1.5, 1.75) for change in ((hours, "now down"), (hours + 0.1, "now up"))]
        pool.read({LOG: pings((0, "now up"), *flaps, (5, "now down"), (6, "now up"))})
        assert spans(pool) == [(CE, at(1), at(1.85)), (CE, at(5), at(6))]

    @pytest.mark.parametrize(("last_line", "end"), [(1.12, None), (1.2, at(1.11))])
    def test_flapping_goes_on_until_the_ce_has_stayed_up_for_longer_than_before(self, pool, last_line, end):
        flaps = [change for hours in (1, 1.05, 1.1) for change in ((hours, "now down"), (hours + 0.01, "now up"))]
        pool.read({LOG: pings(*flaps, (last_line, "still up"))})
        assert spans(pool) == [(CE, at(1), end)]

    def test_one_missed_ping_is_no_incident_unless_the_threshold_says_so(self, pool):
        pool.read({LOG: pings((1, "now down"), (1.1, "now up"))})
        assert spans(pool) == []
        assert spans(pool, min_down="5m") == [(CE, at(1), at(1.1))]

    def test_intervals_are_merged_over_hosts(self, pool):
        pool.read({f"a/{LOG}": pings((1, "now down"), (2, "now up"))}, host=A)
        pool.read({f"b/{LOG}": pings((1.5, "still down"), (2.5, "now up"))}, host=B)
        assert spans(pool) == [(CE, at(1), at(2.5))]

    def test_the_first_now_up_of_another_host_is_no_recovery(self, pool):
        pool.read({f"a/{LOG}": pings((1, "now down"))}, host=A)
        pool.read({f"b/{LOG}": pings((3, "now up"))}, host=B)
        assert spans(pool) == [(CE, at(1), None)]

    @pytest.mark.parametrize(("last_ping", "end"), [(1.5, at(2)), (2.5, None)])
    def test_a_recovery_elsewhere_ends_only_an_interval_that_was_abandoned(self, pool, last_ping, end):
        pool.read({f"a/{LOG}": pings((1, "now down"), (last_ping, "still down"))}, host=A)
        pool.read({f"b/{LOG}": pings((1, "now down"), (2, "now up"))}, host=B)
        assert spans(pool) == [(CE, at(1), end)]

    def test_a_job_that_starts_later_ends_an_interval_whose_last_line_is_lost(self, pool):
        starts = "".join(job_event(1, job, hours, CE) for job, hours in enumerate((1.1, 4, 5), 1))
        pool.read({LOG: pings((1, "now down"), (9, "now down")), "EventLog": starts})
        assert spans(pool) == [(CE, at(1), at(4)), (CE, at(9), None)]

    def test_the_events_of_many_jobs_are_one_interval(self, pool):
        events = [
            job_event(code, job, hours + job / 3600, CE) for code, hours in ((26, 1), (25, 2)) for job in range(9)
        ]
        pool.read({"EventLog": "".join(events)})
        assert spans(pool) == [(CE, at(1), at(2))]
        assert len(incidents(pool)[0].signals) == 1

    def test_only_holds_of_its_place_time_and_cause_are_an_outages(self, pool):
        holds = [
            (CE, 0.9, UNSENT),
            (CE, 1.5, UNSENT),
            (CE, 1.5, MEMORY),
            (CE, 1.5, BY_USER),
            (CE, 1.5, DISK),
            (OTHER, 1.5, UNSENT),
            (CE, 3, UNSENT),
        ]
        events = [
            routed(f"{job}.0", clock(hours), ce) + held(f"{job}.0", clock(hours), reason.format(ce=ce))
            for job, (ce, hours, reason) in enumerate(holds, 1)
        ]
        pool.read({LOG: pings((1, "now down"), (2, "now up")), "EventLog": "".join(events)})
        assert [jobs(each) for each in incidents(pool)] == [{(A, "1.0"), (A, "2.0")}]


class TestBursts:
    def test_the_lines_and_holds_of_a_few_jobs_are_no_burst(self, pool):
        error = TOKEN.format(ce=CE)
        times = [clock(1 + step / 20) for step in range(20)]
        lines = [gridmanager_failure(job, time, error) for time in times for job in ("1.0", "2.0")]
        events = [held("1.0", time, error) + released("1.0", time[:-2] + "30") for time in times]
        pool.read({LOG: "".join(lines), "EventLog": "".join(events)})
        assert incidents(pool) == []

    def test_a_jobs_ce_may_come_from_another_source_of_its_own_host(self, pool):
        ids = [f"{job}.0" for job in range(1, 9)]
        lines = [gridmanager_failure(job, clock(1 + n / 20), "Failed to commit") for n, job in enumerate(ids)]
        pool.read({LOG: "".join(lines)}, host=A)
        pool.read({"b.txt": "".join(ad(job, "01:00:00", "00:50:00", status=1, host=B, ce=THIRD) for job in ids)})
        assert [each.ces for each in incidents(pool)] == [[]]
        pool.read({"a.txt": "".join(ad(job, "05:00:00", "00:50:00", status=1, ce=OTHER) for job in ids)})
        assert spans(pool) == [(OTHER, at(1), at(1.35))]

    def test_a_credential_that_keeps_failing_is_the_hosts_fault(self, pool):
        line = "03/10/26 {} [77] Failed to get expiration time of proxy /tmp/x509up_u1: unable to read proxy file\n"
        pool.read({LOG: "".join(line.format(clock(1 + step / 60)) for step in range(61)) + pings((9, "now up"))})
        assert spans(pool) == [(A, at(1), at(2))]


class TestSnapshotsOnly:
    @pytest.mark.parametrize(("taken", "end"), [("10:05:00", None), ("15:00:00", at(10))])
    def test_ads_show_a_burst_by_the_times_of_its_holds(self, pool, taken, end):
        ads = [ad(f"{job}.0", taken, clock(9 + job / 10), NO_ROUTE) for job in range(11)]
        ads.append(ad("20.0", taken, "09:30:00", MEMORY))
        pool.read({"q.txt": "".join(ads)})
        assert spans(pool) == [(CE, at(9), end)]
        assert len(incidents(pool)[0].holds) == 11

    def test_repeated_tables_count_each_hold_once(self, pool):
        rows = [(f"{job}.0", clock(9 + job / 30), TOKEN.format(ce=CES[job % 4])) for job in range(16)]
        pool.read({"held.txt": hold_table("10:00:00", *rows) + hold_table("11:00:00", *rows)})
        assert spans(pool) == [(A, at(9), at(9.5))]
        assert len(incidents(pool)[0].holds) == 16


@pytest.mark.parametrize(
    ("declaration", "is_declared"),
    [
        ((CE, 3.9, 7), True),
        ((CE, 3.9, 4.5), True),
        ((CE, 4.5, 8), True),
        ((CE, 5.5, 8, "OUTAGE", "UNSCHEDULED"), True),
        ((CE, 5.5, 8), False),
        ((CE, 1, 4.05), False),
        ((CE, 9, 10), False),
        ((CE, 3, 7, "WARNING"), False),
        ((OTHER, 3, 7), False),
    ],
)
def test_an_incident_is_declared_by_an_outage_of_its_ce_that_explains_it(pool, declaration, is_declared):
    pool.read({LOG: pings((4, "now down"), (6, "now up")), "downtimes.xml": downtime(*declaration)})
    assert [each.declared for each in incidents(pool)] == [is_declared]


def test_a_window_chooses_incidents_and_never_cuts_one(pool):
    Day(Fault(CE, TOKEN, 5, 15), Fault(OTHER, DOWN, 1, NO_END), hours=20, jobs_per_hour=30).read_into(pool)

    def whole(window):
        return [(each.id, each.span, jobs(each)) for each in incidents(pool, window, baseline="2h")]

    down, burst = whole(ALWAYS)
    assert whole(Window(at(14), at(14.1))) == whole(Window(at(14))) == whole(Window(None, at(6))) == [down, burst]
    assert whole(Window(at(24 * 30))) == whole(Window(None, at(2))) == [down]
    assert whole(Window(None, at(0.5))) == []
