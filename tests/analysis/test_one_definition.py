"""Commands agree on what a job, its CE and site, a series of listings and `--site` are."""

import pytest

from logpipe.analysis.holds.ranking import jobs_by_host
from logpipe.analysis.jobs.finding import find_jobs
from logpipe.analysis.jobs.story import stories
from logpipe.analysis.queues.sources import find_queues
from logpipe.analysis.search import Search
from logpipe.answers import Answers
from logpipe.stores.lookups import where
from logpipe.stores.window import ALWAYS
from tests.analysis.condor import (
    AUTH,
    CE,
    DISK,
    HOST,
    MEMORY,
    ad,
    gridmanager_failure,
    held,
    hold_table,
    job_table,
    ms,
    routed,
    submitted,
)
from tests.stores.documents import query, write_of

CE2 = "ce02.example.org"
A, B = f"schedd_a@{HOST}", f"schedd_b@{HOST}"
DOWNTIME = f"""<results><DOWNTIME ID="1" PRIMARY_KEY="1G0" CLASSIFICATION="SCHEDULED"><HOSTNAME>{CE}</HOSTNAME>
<SERVICE_TYPE>org.opensciencegrid.htcondorce</SERVICE_TYPE><HOSTED_BY>EAST</HOSTED_BY><SEVERITY>OUTAGE</SEVERITY>
<DESCRIPTION>Reboot</DESCRIPTION><START_DATE>1773000000</START_DATE><END_DATE>1773003600</END_DATE></DOWNTIME></results>
"""


def queued(job, clock, submitted_at, **more):
    return f"QDate = {ms(submitted_at) // 1000}\n" + ad(job, clock, more.pop("since", submitted_at), **more)


def pilot(job, clock, ce=CE, reason=MEMORY, **more):
    return submitted(job, clock, **more) + routed(job, clock, ce) + held(job, clock[:-2] + "30", reason)


def queues(pool, site=None):
    sources = find_queues(pool.store, pool.config, ALWAYS, site)
    return {(source.name, queue.label): queue.held for source in sources for queue in source.queues}


def holds_at(pool, site):
    return [hold.job_id for hold in Answers(pool.store, pool.config).chosen_holds(site=site)[0].holds]


def found(pool, text, site=None):
    search = Search(pool.store, query(text), site)
    hits = list(search.hits(None))
    assert pool.store.count(search.query) == len(hits)
    for limit in (1, 2, 3):
        assert list(Search(pool.store, query(text), site).hits(limit)) == hits[:limit]
    return hits


def told(pool, job_id, host=None):
    return stories(pool.store, pool.derived(), find_jobs(pool.store, job_id, host))


def test_two_schedds_of_one_host_stay_apart(each_pool):
    pool = each_pool
    pool.read({"q.txt": ad("12.0", "10:00:00", "09:00:00", host=A) + ad("12.0", "10:00:00", "09:00:00", host=B)})
    assert jobs_by_host(pool.holds()) == {A: ["12.0"], B: ["12.0"]}
    assert queues(pool) == {(A, f"CE {CE}"): 1, (B, f"CE {CE}"): 1}
    assert [job["host"] for job in told(pool, "12.0", HOST)] == [A, B]
    assert [job["host"] for job in told(pool, f"{B}#12.0#1")] == [B]


def test_the_listing_of_one_schedd_ends_no_hold_of_its_neighbour(pool):
    pool.read({"q.txt": "".join(hold_table("10:00:00", ("12.0", "09:00", AUTH), host=each) for each in (A, B))})
    pool.read({"q.txt": (pool.logs / "q.txt").read_text() + hold_table("11:00:00", host=A)})
    assert {hold.submit_host: hold.is_active() for hold in pool.holds()} == {A: False, B: True}


def test_the_release_command_has_the_whole_name(logpipe, logs):
    (logs / "q.txt").write_text(ad("12.0", "10:00:00", "09:00:00", host=A) + ad("12.0", "10:00:00", "09:00:00", host=B))
    assert logpipe("holds", logs / "q.txt", "--ids").stdout == "".join(
        f"condor_release -name {name} 12.0\n" for name in (A, B)
    )


def test_the_log_of_a_host_with_one_named_schedd_is_that_schedds(pool):
    pool.read({"EventLog": pilot("12.0", "09:00:00"), "q.txt": ad("12.0", "10:00:00", "09:00:30", MEMORY, host=A)})
    assert [(hold.submit_host, len(hold.sources)) for hold in pool.holds()] == [(A, 2)]


def test_logs_find_their_schedd_by_the_jobs_that_they_saw_submitted(each_pool):
    listing = queued("12.0", "10:00:00", "09:00:00", since="09:00:30", host=A)
    listing += queued("12.0", "10:00:00", "09:10:00", since="09:10:30", host=B)
    logs = {"one/EventLog": pilot("12.0", "09:00:00"), "two/EventLog": pilot("12.0", "09:10:00")}
    each_pool.read({"q.txt": listing, **logs})
    assert [(hold.submit_host, len(hold.sources)) for hold in each_pool.holds()] == [(A, 2), (B, 2)]


def test_rows_that_the_last_release_stored_belong_to_the_named_schedd(pool):
    pool.read({"q-09.txt": ad("12.0", "09:30:00", "09:00:00")})
    pool.read({"q-10.txt": ad("13.0", "10:30:00", "10:00:00", host=A)})
    assert [(hold.submit_host, hold.is_active()) for hold in pool.holds()] == [(A, False), (A, True)]


def test_an_id_that_is_used_again_is_another_job(each_pool):
    pool = each_pool
    again = submitted("1.0", "11:00:00") + routed("1.0", "11:00:05", CE2)
    pool.read({"EventLog": pilot("1.0", "09:00:00") + again + pilot("2.0", "11:30:00") + pilot("2.0", "12:30:00", CE2)})
    holds = pool.holds()
    assert [(hold.job_id, hold.ce, hold.end and hold.end.outcome) for hold in holds] == [
        ("1.0", CE, "unlisted"),
        ("2.0", CE, "unlisted"),
        ("2.0", CE2, None),
    ]
    assert len({hold.job for hold in holds}) == 3
    assert [(job["ce"], job["status"]) for job in told(pool, "1.0")] == [(CE, "held"), (CE2, "pending")]


def test_a_new_job_in_a_listing_takes_nothing_from_the_old_one_of_its_id(pool):
    old = queued("1.0", "09:30:00", "09:00:00", owner="bob")
    new = queued("1.0", "11:30:00", "11:00:00", ce=CE2)
    pool.read({"ads.txt": old + new})
    assert [(hold.user, hold.ce, hold.is_active()) for hold in pool.holds()] == [
        ("bob", CE, False),
        ("alice", CE2, True),
    ]


@pytest.mark.parametrize(
    "files",
    [
        {"EventLog": pilot("1.0", "07:00:00"), "q.txt": queued("1.0", "10:00:00", "09:00:01")},
        {"EventLog": pilot("1.0", "11:00:00"), "q.txt": queued("1.0", "10:00:00", "09:00:01")},
        {"GridmanagerLog": gridmanager_failure("1.0", "07:00:10"), "q.txt": queued("1.0", "10:00:00", "09:00:00")},
        {"EventLog": pilot("1.0", "09:17:00"), "q.txt": queued("1.0", "10:00:00", "08:00:00")},
    ],
    ids=["log behind", "log ahead", "no submit record", "materialised late"],
)
def test_submit_times_that_differ_for_another_reason_split_no_job(pool, files):
    pool.read(files)
    assert len(told(pool, "1.0")) == 1


def test_a_grid_jobs_site_is_not_its_submitters(each_pool):
    pool = each_pool
    local = submitted("2.0", "09:00:00") + held("2.0", "09:01:00", DISK)
    unrouted = submitted("3.0", "09:00:00") + held("3.0", "09:02:00", DISK)
    files = {
        "EventLog": pilot("1.0", "09:00:00") + local + unrouted,
        "q.txt": job_table("10:00:00", {"1.0": "H", "2.0": "H"}),
    }
    pool.read(files | {"GridmanagerLog": gridmanager_failure("3.0", "09:01:50", "no luck")}, site="NORTH")
    assert {hold.job_id: hold.site for hold in pool.holds()} == {"1.0": None, "2.0": "NORTH", "3.0": None}
    assert [job["site"] for job in told(pool, "1.0") + told(pool, "2.0")] == [None, "NORTH"]
    assert queues(pool, "north") == {(HOST, "user alice"): 1}
    assert {hit.get("site.name") for hit in found(pool, f"ce.host:{CE}")} == {None}


def test_a_ce_that_the_table_puts_at_the_submitters_site_is_there(pool):
    pool.config = pool.config.model_copy(update={"sites": {CE: "NORTH"}})
    pool.read({"EventLog": pilot("1.0", "09:00:00")}, site="NORTH")
    pool.read({"b/EventLog": pilot("2.0", "09:00:00", host="submit2")}, "submit2", site="SOUTH")
    assert sorted(holds_at(pool, "north")) == ["1.0", "2.0"]


@pytest.mark.parametrize("news", ["another site's claim", "a newer line"])
def test_the_last_releases_default_site_of_a_ce_is_seen_through(pool, news):
    pool.read({"EventLog": pilot("1.0", "09:00:00")}, site="NORTH")
    if news == "a newer line":
        pool.read({"other.log": routed("5.0", "10:00:00")}, site="NORTH")
    else:
        pool.read({"b/EventLog": pilot("2.0", "09:00:00", host="submit2")}, "submit2", site="SOUTH")
    stored = [each for each in pool.store.search(where(("htcondor.userlog",))) if each["job.id"] != "5.0"]
    pool.store.write([write_of(each | {"site.name": each["observer.site"]}, "index") for each in stored])
    assert {hold.site for hold in pool.holds()} == {None}


@pytest.mark.parametrize("name", ["EAST", "east", "E*"])
def test_a_site_that_only_a_downtime_names_has_its_ces_jobs(each_pool, name):
    pool = each_pool
    listing = ad("1.0", "10:00:00", "09:00:30", MEMORY) + ad("2.0", "10:00:00", "09:00:30", MEMORY, ce=CE2)
    pool.read(
        {"EventLog": pilot("1.0", "09:00:00") + pilot("2.0", "09:00:00", CE2), "q.txt": listing, "d.xml": DOWNTIME}
    )
    assert holds_at(pool, name) == ["1.0"]
    assert queues(pool, name) == {(HOST, f"CE {CE}"): 1}
    assert {hit["job.id"] for hit in found(pool, "", name)} == {"1.0"}
    assert told(pool, "1.0")[0]["site"] == "EAST"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("0310/condor_q.txt", "0311/condor_q.txt"),
        ("q1.txt", "q2.txt"),
        ("held-0900.txt", "held-1000.txt"),
        ("held-ce01-0900.txt", "held-ce01-1000.txt"),
    ],
)
def test_holds_and_queues_agree_on_a_series(pool, first, second):
    pool.read({first: hold_table("09:30:00", ("1.0", "09:00", AUTH)), second: hold_table("10:30:00")})
    assert sum(hold.is_active() for hold in pool.holds()) == sum(queues(pool).values()) == 0


def test_listings_for_two_ces_are_two_series_for_both(pool):
    def both(clock):
        one, two = (ad(job, f"{clock}:00", "09:00:00", ce=ce) for job, ce in (("1.0", CE), ("2.0", CE2)))
        return one, two.replace(str(ms(f"{clock}:00") // 1000), str(ms(f"{clock}:00") // 1000 + 300))

    (one, two), (later_one, later_two) = both("09:30"), both("10:30")
    pool.read({"held-ce01.txt": one + later_one, "held-ce02.txt": two + later_two})
    assert sum(hold.is_active() for hold in pool.holds()) == sum(queues(pool).values()) == 2


def test_a_search_for_a_ce_finds_a_hold_after_the_log_has_rotated(each_pool):
    pool = each_pool
    before = "".join(
        submitted(job, "09:00:00") + routed(job, "09:00:05", ce) for job, ce in (("1.0", CE), ("2.0", CE2))
    )
    pool.read({"EventLog.old": before, "EventLog": held("1.0", "10:00:00", DISK) + held("2.0", "10:00:00", DISK)})
    for text in (f"ce.host:{CE} AND job.status:held", "ce.host:ce01* AND space", f"space AND NOT ce.host:{CE2}"):
        assert [(hit["job.id"], hit["ce.host"]) for hit in found(pool, text)] == [("1.0", CE)]
    assert Search(pool.store, query("space"), None).groups("ce.host", None) == ([(CE, 1), (CE2, 1)], 2, 0)
    assert Search(pool.store, query(f"space ce.host:{CE2}"), None).groups("ce.host", None) == ([(CE2, 1)], 1, 0)


def test_the_newest_hits_of_a_ce_are_the_same_whether_or_not_their_log_names_it(each_pool):
    pool = each_pool
    before = "".join(
        submitted(job, "09:00:00") + routed(job, "09:00:05", ce) for job, ce in (("1.0", CE), ("2.0", CE2))
    )
    after = pilot("3.0", "09:30:00", reason=DISK) + held("1.0", "10:00:00", DISK) + held("2.0", "11:00:00", DISK)
    pool.read({"EventLog.old": before, "EventLog": after})
    for text in (f"space AND ce.host:{CE}", f"space AND NOT ce.host:{CE2}"):
        assert [hit["job.id"] for hit in found(pool, text)] == ["1.0", "3.0"]


def test_a_held_row_joins_the_panda_queue_of_its_ces_other_pilots(pool):
    wrapper = "runpilot2-wrapper.sh -s SITE -q SITE_MCORE -j managed"
    pool.read({"q.txt": job_table("09:30:00", {"1.0": "H"}, command=wrapper)})
    pool.read({"held.txt": hold_table("10:00:00", ("1.0", "09:00", AUTH), ("2.0", "09:45", AUTH))})
    assert queues(pool) == {(HOST, "SITE_MCORE"): 2}
