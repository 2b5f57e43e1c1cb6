"""Each hold counts once, with all that any source knows of it."""

import random
import time

import pytest

from logpipe.stores.window import Window
from tests.analysis.condor import (
    AUTH,
    CE,
    DISK,
    HOST,
    MEMORY,
    ad,
    gridmanager_failure,
    gridmanager_hold,
    held,
    hold_table,
    job_table,
    ms,
    released,
    removed,
    routed,
    submitted,
)

OTHER = "submit2.example.org"


def spans(pool):
    return [(hold.time_ms, hold.end and tuple(hold.end)) for hold in pool.holds()]


def test_a_hold_in_every_source_and_ten_snapshots_counts_once(each_pool):
    clocks = [f"10:{minute:02}:00" for minute in range(10)]
    each_pool.read(
        {
            "EventLog": submitted("7.0", "09:00:00") + held("7.0", "09:11:57", code=26),
            "job.log": submitted("7.0", "09:00:00") + held("7.0", "09:11:57", code=26),
            "GridmanagerLog.alice": gridmanager_failure("7.0", "09:11:50") + gridmanager_hold("7.0", "09:12:03"),
            "held.txt": "".join(hold_table(clock, ("7.0", "09:11", AUTH[:50])) for clock in clocks),
            "jobs.txt": "".join(job_table(clock, {"7.0": "H"}) for clock in clocks),
            "ads.txt": "".join(ad("7.0", clock, since="09:11:58") for clock in clocks),
        }
    )
    [hold] = each_pool.holds()
    assert (hold.submit_host, hold.job_id, hold.ce, hold.user, hold.code) == (HOST, "7.0", CE, "alice", 26)
    assert (hold.time_ms, hold.last_seen_ms, hold.end) == (ms("09:11:57"), ms("10:09:00"), None)
    assert (hold.reason, hold.cause.category) == (AUTH, "authentication")
    assert len(hold.sources) == 4


def test_a_job_held_again_counts_again_even_within_the_minute(pool):
    log = held("7.0", "09:11:05") + released("7.0", "09:11:10") + held("7.0", "09:11:15") + removed("7.0", "11:00:00")
    pool.read(
        {
            "EventLog": log,
            "GridmanagerLog.alice": gridmanager_hold("7.0", "09:11:11") + gridmanager_hold("7.0", "09:11:19"),
            "held.txt": hold_table("10:00:00", ("7.0", "09:11", AUTH)),
        }
    )
    assert spans(pool) == [
        (ms("09:11:05"), (ms("09:11:10"), "released")),
        (ms("09:11:15"), (ms("11:00:00"), "removed")),
    ]


def test_snapshots_alone_show_that_a_job_was_held_again(pool):
    pool.read({"ads.txt": ad("7.0", "10:00:00", since="09:00:00") + ad("7.0", "11:00:00", "10:30:00", MEMORY)})
    assert spans(pool) == [(ms("09:00:00"), (ms("10:30:00"), "released")), (ms("10:30:00"), None)]


def test_a_hold_that_two_daemons_log_counts_once(pool):
    pool.read({"job.log": held("7.0", "09:00:00") + held("7.0", "09:00:02")})
    assert spans(pool) == [(ms("09:00:00"), None)]


def test_within_one_second_the_order_of_the_log_decides(each_pool):
    again = held("1.0", "09:00:00") + released("1.0", "10:00:00") + held("1.0", "10:00:00")
    each_pool.read({"EventLog": again + held("2.0", "10:00:00") + released("2.0", "10:00:00")})
    assert [(hold.job_id, hold.time_ms) for hold in each_pool.holds() if hold.is_active()] == [("1.0", ms("10:00:00"))]


def test_a_listing_from_the_second_of_the_hold_does_not_end_it(pool):
    tables = job_table("08:00:00", {"7.0": "I"}) + job_table("09:00:00", {"7.0": "I"})
    pool.read({"EventLog": held("7.0", "09:00:00"), "jobs.txt": tables})
    assert spans(pool) == [(ms("09:00:00"), None)]


def test_a_job_that_is_submitted_on_hold_stays_held(pool):
    pool.read({"job.log": submitted("7.0", "09:00:01"), "ads.txt": ad("7.0", None, since="09:00:00")})
    assert spans(pool) == [(ms("09:00:00"), None)]


def test_runs_of_h_rows_are_holds_with_no_reason(pool):
    pool.read({"jobs.txt": "".join(job_table(f"1{hour}:00:00", {"7.0": st}) for hour, st in enumerate("IHHRHH"))})
    assert spans(pool) == [(ms("11:00:00"), (ms("13:00:00"), "released")), (ms("14:00:00"), None)]
    assert {(hold.reason, hold.cause) for hold in pool.holds()} == {(None, None)}


def test_h_rows_from_before_a_logged_hold_are_an_earlier_hold(pool):
    tables = job_table("08:00:00", {"7.0": "H"}) + job_table("10:00:00", {"7.0": "H"})
    pool.read({"jobs.txt": tables, "EventLog": held("7.0", "09:00:00")})
    assert spans(pool) == [(ms("08:00:00"), (ms("09:00:00"), "released")), (ms("09:00:00"), None)]


def test_of_reasons_that_terminals_cut_the_longest_is_kept(pool):
    tables = hold_table("10:00:00", ("7.0", "09:00", AUTH)) + hold_table("11:00:00", ("7.0", "09:00", AUTH[:60]))
    pool.read({"held.txt": tables})
    assert [hold.reason for hold in pool.holds()] == [AUTH]


def test_holds_with_no_job_id_each_count(each_pool):
    each_pool.read({"ads.txt": f'GridResource = "condor {CE} {CE}:9619"\nHoldReason = "{MEMORY}"\n' * 3})
    holds = each_pool.holds()
    assert [(hold.job_id, hold.ce) for hold in holds] == [(None, CE)] * 3
    assert len({hold.job for hold in holds}) == 3


def test_a_gridmanager_error_is_no_hold_but_has_the_same_cluster(pool):
    pool.read({"GridmanagerLog.alice": gridmanager_failure("7.0", "09:00:00") * 5})
    assert pool.holds() == []
    [cause] = pool.causes()
    pool.read({"EventLog": held("7.0", "09:00:01")})
    assert [hold.cause.id for hold in pool.holds()] == [cause.id]


def test_ce_site_and_user_come_from_other_files_and_earlier_times(each_pool):
    pilot = "runpilot2-wrapper.sh -s FAR -q FAR_MCORE -j managed"
    files = {
        "EventLog.old": routed("7.0", "01:00:00", "ce09.example.org"),
        "EventLog": held("7.0", "09:00:00"),
        "jobs.txt": job_table("02:00:00", {"7.0": "R"}, command=pilot),
    }
    each_pool.read(files, site="HOME")
    [hold] = each_pool.holds(Window(ms("08:00:00")))
    assert (hold.ce, hold.site, hold.queue, hold.user) == ("ce09.example.org", "FAR", "FAR_MCORE", "alice")


def test_a_job_id_that_is_used_again_takes_the_ce_of_its_own_time(pool):
    first = routed("7.0", "01:00:00", "a.example.org") + held("7.0", "02:00:00", MEMORY) + removed("7.0", "03:00:00")
    pool.read(
        {"old.log": first, "new.log": routed("7.0", "05:00:00", "b.example.org") + held("7.0", "06:00:00", MEMORY)}
    )
    assert [hold.ce for hold in pool.holds()] == ["a.example.org", "b.example.org"]


def test_the_window_goes_by_when_the_hold_began(each_pool):
    ads = [ad(f"{hour}.0", "20:00:00", since=f"{hour}:00:00") for hour in (10, 11, 12, 13)]
    each_pool.read({"ads.txt": "".join(ads), "EventLog": released("11.0", "21:00:00")})
    holds = each_pool.holds(Window(ms("11:00:00"), ms("13:00:00")))
    assert [(hold.job_id, hold.is_active()) for hold in holds] == [("11.0", False), ("12.0", True)]


def test_more_jobs_than_one_query_takes_are_all_found(each_pool):
    each_pool.read(
        {"EventLog": "".join(held(f"{n}.0", "09:00:00") + released(f"{n}.0", "10:00:00") for n in range(1100))}
    )
    assert [hold.end.outcome for hold in each_pool.holds()] == ["released"] * 1100


class TestSubmitHosts:
    def test_the_same_id_on_two_hosts_is_two_jobs(self, each_pool):
        each_pool.read({"a/EventLog": held("7.0", "09:00:00")}, host=HOST)
        each_pool.read({"b/EventLog": held("7.0", "09:00:00") + released("7.0", "10:00:00")}, host=OTHER)
        assert {hold.submit_host: hold.is_active() for hold in each_pool.holds()} == {HOST: True, OTHER: False}

    @pytest.mark.parametrize("flags", [{"machine": "submit1"}, {"machine": "laptop"}, {"host": "SUBMIT1"}])
    @pytest.mark.parametrize("start", ["", submitted("7.0", "08:00:00"), submitted("7.0", "08:00:00", host=None)])
    def test_a_log_joins_the_ads_that_state_the_full_name(self, pool, flags, start):
        pool.read({"EventLog": start + held("7.0", "09:00:00"), "ads.txt": ad("7.0", "10:00:00", "09:00:00")}, **flags)
        assert [hold.submit_host for hold in pool.holds()] == [HOST]

    def test_logs_of_two_hosts_read_on_one_machine_go_by_their_submit_records(self, each_pool):
        files = {}
        for second, host in enumerate((HOST, OTHER)):
            files[f"{host}/EventLog"] = submitted("1.0", "08:00:00", host) + held("7.0", f"09:00:0{second}")
            files[f"{host}/GridmanagerLog.alice"] = gridmanager_hold("7.0", f"09:00:1{second}")
        each_pool.read(files, machine="laptop")
        assert sorted((hold.submit_host, len(hold.sources)) for hold in each_pool.holds()) == [(HOST, 2), (OTHER, 2)]

    def test_a_global_listing_leaves_the_log_with_its_own_host(self, each_pool):
        tables = "".join(hold_table("10:00:00", ("7.0", "09:00", AUTH), host=host) for host in (HOST, OTHER))
        each_pool.read({"EventLog": held("7.0", "09:00:20"), "held.txt": tables}, machine="submit1")
        assert {hold.submit_host: len(hold.sources) for hold in each_pool.holds()} == {HOST: 2, OTHER: 1}


class TestSnapshotsEndHolds:
    FIRST = hold_table("10:00:00", ("1.0", "09:00", AUTH), ("2.0", "09:00", AUTH))

    def still_held(self, pool):
        return sorted(hold.job_id for hold in pool.holds() if hold.is_active())

    def test_a_newer_listing_of_the_same_file_without_the_job(self, each_pool):
        each_pool.read(
            {"held.txt": self.FIRST + hold_table("11:00:00", ("2.0", "09:00", AUTH)) + hold_table("12:00:00")}
        )
        ends = {hold.job_id: tuple(hold.end) for hold in each_pool.holds()}
        assert ends == {"1.0": (ms("11:00:00"), "unlisted"), "2.0": (ms("12:00:00"), "unlisted")}

    def test_a_file_that_is_overwritten(self, pool):
        pool.read({"held.txt": self.FIRST})
        pool.read({"held.txt": hold_table("11:00:00", ("2.0", "09:00", AUTH))})
        assert self.still_held(pool) == ["2.0"]

    def test_a_listing_that_worked_and_has_no_ads(self, pool):
        pool.read({"ads.txt": f"2026-03-10T10:00:00Z\n{ad('1.0', '10:00:00', '09:00:00')}2026-03-10T11:00:00Z\n[]\n"})
        assert spans(pool) == [(ms("09:00:00"), (ms("11:00:00"), "unlisted"))]

    @pytest.mark.parametrize(
        ("earlier", "later", "left"),
        [
            ("q-1000.txt", "q-1100.txt", []),
            ("q1.txt", "q2.txt", []),
            ("q.txt.1", "q.txt", []),
            ("all.txt", "bob.txt", ["1.0", "2.0"]),
            ("held-ce01.txt", "held-ce02.txt", ["1.0", "2.0"]),
            ("a/q.txt", "b/q.txt", ["1.0", "2.0"]),
        ],
    )
    def test_only_files_of_one_series(self, pool, earlier, later, left):
        pool.read({earlier: self.FIRST, later: hold_table("11:00:00")})
        assert self.still_held(pool) == left

    def test_not_a_listing_of_another_schedd(self, pool):
        pool.read({"held.txt": self.FIRST + hold_table("11:00:00", host=OTHER)})
        assert self.still_held(pool) == ["1.0", "2.0"]

    def test_not_a_second_listing_of_the_same_run(self, pool):
        pool.read({"q.txt": self.FIRST + job_table("10:00:02", {"9.0": "R"})})
        assert self.still_held(pool) == ["1.0", "2.0"]

    def test_not_a_series_that_never_showed_the_job_held(self, pool):
        tables = job_table("08:00:00", {"1.0": "R"}) + job_table("11:00:00", {})
        pool.read({"running.txt": tables, "EventLog": held("1.0", "09:00:00")})
        assert self.still_held(pool) == ["1.0"]

    def test_any_listing_that_shows_the_job_in_another_state(self, pool):
        other = job_table("11:00:00", {"1.0": "I"})
        pool.read({"held.txt": self.FIRST, "idle.txt": other, "history": ad("2.0", None, "10:40:00", status=3)})
        ends = {hold.job_id: tuple(hold.end) for hold in pool.holds()}
        assert ends == {"1.0": (ms("11:00:00"), "released"), "2.0": (ms("10:40:00"), "removed")}


@pytest.mark.parametrize("seed", range(3))
def test_random_lives_seen_through_all_sources_give_the_holds_that_happened(pool, seed):
    chance = random.Random(seed)

    def clock(second):
        return time.strftime("%H:%M:%S", time.gmtime(second))

    lives = []
    for job in (f"{number}.0" for number in range(40)):
        moments = sorted(chance.sample(range(3, 1800, 3), chance.randint(1, 6)))
        lives += [(job, start, end) for start, end in zip(moments[::2], [*moments[1::2], None], strict=False)]
    log = [(start, held(job, clock(start))) for job, start, _ in lives]
    log += [(end, released(job, clock(end))) for job, _, end in lives if end]
    updates = [(start + chance.randint(0, 5), job) for job, start, _ in lives]
    files = {
        "EventLog": "".join(text for _, text in sorted(log)),
        "GridmanagerLog.alice": "".join(gridmanager_hold(job, clock(at)) for at, job in sorted(updates)),
        **dict.fromkeys(("held.txt", "jobs.txt", "ads.txt"), ""),
    }
    for at in range(100, 2000, 120):
        now = {job: clock(start) for job, start, end in lives if start < at < (end or 9999)}
        files["held.txt"] += hold_table(clock(at), *((job, since, AUTH) for job, since in now.items()))
        files["jobs.txt"] += job_table(clock(at), {job: "H" if job in now else "I" for job, _, _ in lives})
        files["ads.txt"] += "".join(ad(job, clock(at), since) for job, since in now.items())
    pool.read(files)
    found = sorted((hold.job_id, hold.time_ms, hold.end and hold.end.time_ms) for hold in pool.holds())
    assert found == sorted((job, ms(clock(start)), end and ms(clock(end))) for job, start, end in lives)


def test_jobs_of_several_batches_each_take_their_user_and_ce_from_the_gridmanager(each_pool, monkeypatch):
    monkeypatch.setattr("logpipe.analysis.holds.distinct.VALUES_PER_QUERY", 14)
    jobs = {f"{number}.0": (("ann", "bob")[number % 2], f"ce{number % 3}.example.org") for number in range(1, 60)}
    files = {"EventLog": "".join(held(job, "09:00:00", DISK) for job in jobs)}
    for job, (user, ce) in jobs.items():
        line = gridmanager_failure(job, "08:59:00", f"Error locating schedd {ce}")
        files[f"GridmanagerLog.{user}"] = files.get(f"GridmanagerLog.{user}", "") + line * 2
    each_pool.read(files, host=HOST)
    holds = each_pool.holds()
    assert {hold.job_id: (hold.user, hold.ce) for hold in holds} == jobs and len(holds) == len(jobs)
