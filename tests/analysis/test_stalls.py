"""The failures that cause no hold and no "down" line, and the healthy traffic that must not be taken for them."""

import random

import pytest

from logpipe.stores.window import ALWAYS, Window
from tests.analysis.condor import ad
from tests.analysis.outage_days import CES, DOWN, NO_ROUTE, TOKEN, A, B, Day, Fault, at, clock
from tests.analysis.pilots import HANGS, KILLS, MINUTE, SECOND, STARTS_NOTHING, Ce, Pilots, healthy_month
from tests.support.command import Logpipe

CE, OTHER, THIRD = CES[:3]
KINDS = {HANGS: "not_accepted", STARTS_NOTHING: "not_started", KILLS: "dying"}
BRIEF = {"run": (20 * SECOND, 60 * SECOND), "failing": 0}
PROMPT = {"per_hour": 80, "wait": (5 * SECOND, 20 * SECOND)}
NO_END = 9999


def incidents(pool, window=ALWAYS):
    return pool.derived().incidents(window).in_window


def open_at(pool, hours):
    found = pool.derived(at(hours)).incidents()
    return [(each.subject, each.start_ms) for each in found.in_window if each.is_open]


def assert_one(pool, subject, kind, start, end, slack):
    (incident,) = incidents(pool)
    assert incident.subject == subject and KINDS[kind] in {each.kind for each in incident.signals}
    assert incident.start_ms == pytest.approx(at(start), abs=slack * 3_600_000)
    assert incident.end_ms == (None if end == NO_END else pytest.approx(at(end), abs=slack * 3_600_000))


@pytest.mark.parametrize("kind", KINDS)
class TestEachKind:
    @pytest.mark.parametrize("start", [0, 10], ids=["with no past", "after a healthy morning"])
    def test_six_hours_of_it_are_critical(self, pool, kind, start):
        Pilots(Ce(CE, faults=[(kind, start, NO_END)]), Ce(OTHER), hours=start + 6).read_into(pool)
        assert_one(pool, CE, kind, start, NO_END, 0.75)
        assert f"CE {CE} is" in Logpipe(pool.config.data_dir)("outages", "--check", status=2).stdout

    def test_it_is_found_once_it_is_over_and_on_each_store(self, each_pool, kind):
        ces = Ce(CE, 4, faults=[(kind, 8, 14)]), Ce(OTHER, 2)
        Pilots(*ces, hours=20, hosts=(A, B)).read_into(each_pool, with_028=False)
        assert_one(each_pool, CE, kind, 8, 14, 0.75)

    def test_twelve_minutes_are_enough_where_jobs_are_brief(self, pool, kind):
        ces = Ce(CE, faults=[(kind, 0.1, 0.3)], **PROMPT), Ce(OTHER, **PROMPT)
        Pilots(*ces, hours=0.4, **BRIEF).read_into(pool)
        assert_one(pool, CE, kind, 0.1, 0.3, 3 * MINUTE)
        assert [len(open_at(pool, hours)) for hours in (0.09, 0.295, 0.39)] == [0, 1, 0]

    def test_one_bad_batch_is_no_incident_even_if_the_ce_gets_nothing_else(self, pool, kind):
        pilots = Pilots(Ce(OTHER), hours=12)
        pilots.submit(2, A, Ce(CE, wait=(0, 3)), 40, kind)
        pilots.read_into(pool)
        assert incidents(pool) == []


def test_bad_jobs_that_die_at_every_ce_are_no_incident(pool):
    Pilots(*(Ce(ce, faults=[(KILLS, 4, 11)]) for ce in CES[:3]), hours=12).read_into(pool)
    assert incidents(pool) == []


def test_a_ce_whose_slots_are_full_of_our_own_jobs_is_no_incident(pool):
    pilots = Pilots(Ce(OTHER, **PROMPT), hours=0.5, **BRIEF)
    pilots.run, full = (1, 2), Ce(CE, slots=2, **PROMPT)
    for minute in range(25):
        pilots.submit(minute * MINUTE, A, full)
    pilots.read_into(pool)
    assert incidents(pool) == []


def test_pilots_that_a_factory_cancels_and_replaces_are_one_stall(pool):
    pilots = Pilots(Ce(OTHER), hours=7)
    for round_ in range(4):
        for job in range(6):
            pilots.submit(round_ * 2 + job * MINUTE, A, Ce(CE), fate=STARTS_NOTHING)
            pilots.events[A].append((round_ * 2 + 1.9, 9, pilots.events[A][-1][2], "Job was aborted."))
    pilots.read_into(pool)
    assert_one(pool, CE, STARTS_NOTHING, 0, NO_END, 0.1)


def test_a_lost_piece_of_the_log_is_no_incident(pool):
    pilots = Pilots(Ce(CE, 10, wait=(1, 2)), Ce(OTHER), hours=20)
    pilots.events[A] = [each for each in pilots.events[A] if not 6 < each[0] < 12]
    pilots.read_into(pool)
    assert incidents(pool) == []


def test_without_event_028_waiting_jobs_are_those_of_the_ce_that_fell_silent(pool):
    Pilots(Ce(CE, 20, faults=[(HANGS, 2, NO_END)]), Ce(OTHER, 60), hours=3).read_into(pool, with_028=False)
    assert_one(pool, CE, HANGS, 2, NO_END, 0.25)


def test_a_stuck_gridmanager_is_its_hosts_fault(pool):
    Pilots(Ce(CE, 20), Ce(OTHER, 20), hours=4, hosts=(A, B), stuck=(2, 3)).read_into(pool)
    assert_one(pool, A, HANGS, 2, 3, 0.25)


def test_a_listing_alone_shows_jobs_that_are_not_accepted(pool):
    waiting = [ad(f"{job}.0", "10:00:00", clock(9 + job / 10), status=1, ce=CE) for job in range(8)]
    running = [ad(f"{job}.0", "10:00:00", clock(7 + job / 10), status=2, ce=OTHER) for job in range(20, 29)]
    pool.read({"q.txt": "".join(waiting + running)})
    assert_one(pool, CE, HANGS, 9, NO_END, 0.1)


def test_a_narrow_window_sees_a_stall_that_began_days_ago(pool):
    Pilots(Ce(CE, 1, faults=[(STARTS_NOTHING, 10, NO_END)]), Ce(OTHER, 1), hours=150).read_into(pool)
    whole = [(each.id, each.span) for each in incidents(pool)]
    assert len(whole) == 1 and [(each.id, each.span) for each in incidents(pool, Window(at(149)))] == whole


def test_a_healthy_month_has_no_incident(pool):
    healthy_month(seed=1, scale=1.5).read_into(pool, with_028=False)
    assert incidents(pool) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_check_of_the_past_says_what_was_said_then(pool, seed):
    """The logs grow piece by piece, and each answer is kept. Afterwards the whole store must give the same ones."""
    chance = random.Random(seed)
    kind, error = list(KINDS)[seed], (DOWN, TOKEN, NO_ROUTE)[seed]
    pilots = Pilots(Ce(CE, faults=[(kind, 1, 7)]), Ce(OTHER), hours=8, seed=seed)
    day = Day(Fault(THIRD, error, 2, chance.uniform(3, 5)), hosts=(B,), ces=CES[2:4], jobs_per_hour=30, seed=seed)
    said = {}
    for hours in sorted((2.9, 6.9, *(chance.uniform(0.5, 8) for _ in range(3)))):
        pool.read({f"{A}/EventLog": pilots.text(A, until=hours)}, host=A)
        pool.read(day.files(B, until=hours), host=B)
        said[hours] = [(each.subject, each.start_ms) for each in incidents(pool) if each.is_open]
    pilots.read_into(pool)
    day.read_into(pool)
    assert {hours: open_at(pool, hours) for hours in said} == said
    assert {subject for answer in said.values() for subject, _ in answer} == {CE, THIRD}
