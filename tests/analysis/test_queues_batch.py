"""The queues of YARN, Slurm and LSF."""

import pytest

from logpipe.analysis.queues.sources import find_queues
from logpipe.config.tables import QueuesConfig
from logpipe.stores.window import ALWAYS, Window
from tests.analysis.condor import HOST, ms


def queues(pool, window=ALWAYS):
    sources = find_queues(pool.store, QueuesConfig(), window)
    return {(source.name, queue.name): queue for source in sources for queue in source.queues}


def reasons(pool):
    return {name: queue.why for (_, name), queue in queues(pool).items()}


def gib(amount):
    return (
        "<memory:9223372036854775807, vCores:2147483647>"
        if amount is None
        else f"<memory:{amount * 1024}, vCores:{amount}>"
    )


def block(name, usage=10, demand=10, cap=None, least=0, fair=10, waiting=0, kept_back=0, masters=0, leaf=True):
    shares = (
        f"Name: {name}, Weight: 1.0, Policy: fair, FairShare: {gib(fair)}, SteadyFairShare: {gib(fair)}, "
        f"MaxShare: {gib(cap)}, MinShare: {gib(least)}, ResourceUsage: {gib(usage)}, Demand: {gib(demand)}"
    )
    if not leaf:
        return f"{{{shares}, MaxAMShare: 0.5, Runnable: 2}}"
    return (
        f"{{{shares}, Runnable: 2, NumPendingApps: {waiting}, NonRunnable: {kept_back}, MaxAMShare: 0.5, "
        f"MaxAMResource: {gib(5)}, AMResourceUsage: {gib(masters)}, LastTimeAtMinShare: 1773100000000}}"
    )


def dump(clock, *blocks):
    return f"2026-03-10 {clock},000 DEBUG FairScheduler.statedump: {', '.join([block('root', leaf=False), *blocks])}\n"


FED, STARVED = block("root.a"), block("root.a", usage=6, demand=20, least=8)


def test_yarn_says_what_keeps_each_leaf_waiting(each_pool):
    leaves = (
        block("root.min", usage=6, demand=20, least=8),
        block("root.fair", usage=2, demand=20),
        block("root.own", cap=10),
        block("root.team", cap=20, usage=20, demand=20, leaf=False),
        block("root.team.busy", demand=30),
        block("root.team.content"),
        block("root.am", waiting=1, masters=5),
        block("root.few", waiting=2, kept_back=2),
    )
    text = dump("09:50:00", *leaves) + dump("10:00:00", *leaves)
    each_pool.read({"dump.log": text, "rm.log": text})
    assert {name: why.partition(";")[0] for name, why in reasons(each_pool).items()} == {
        "root.min": "starved of its min share for at least 10 min",
        "root.fair": "starved of its fair share for at least 10 min",
        "root.own": "capped by its own MaxShare for at least 10 min",
        "root.team.busy": "capped by the MaxShare of root.team for at least 10 min",
        "root.team.content": "",
        "root.am": "blocked by its AM share for at least 10 min",
        "root.few": "maxRunningApps keeps back 2",
    }


@pytest.mark.parametrize(
    ("dumps", "severity", "lasting"),
    [
        ({"08:00:00": STARVED, "09:00:00": FED, "09:40:00": STARVED}, "warning", "for 20 min"),
        ({"07:00:00": FED, "08:00:00": STARVED, "09:00:00": STARVED}, "critical", "for 2 h"),
        ({"09:59:00": FED}, "warning", "since this dump"),
        ({"01:00:00": STARVED}, "warning", "(no earlier dump)"),
    ],
)
def test_how_long_a_leaf_starves_comes_from_successive_dumps(pool, dumps, severity, lasting):
    pool.read({"dump.log": "".join(dump(*each) for each in (dumps | {"10:00:00": STARVED, "11:00:00": FED}).items())})
    queue = queues(pool, Window(until_ms=ms("10:30:00")))[HOST, "root.a"]
    assert (queue.severity, queue.why.partition(";")[0]) == (severity, f"starved of its min share {lasting}")
    assert reasons(pool) == {"root.a": ""}


def test_dumps_from_long_before_a_leaf_began_to_starve_are_not_read(pool, monkeypatch):
    fed = "".join(dump(f"08:{minute:02}:00", FED) for minute in range(60))
    pool.read({"dump.log": fed + dump("09:57:00", FED) + dump("10:00:00", STARVED)})
    search, asked = pool.store.search, []

    def recorded(query, limit=None):
        found = list(search(query, limit))
        asked.extend(row["@timestamp"] for row in found if limit is None)
        return iter(found)

    monkeypatch.setattr(pool.store, "search", recorded)
    assert "since this dump" in reasons(pool)["root.a"]
    assert min(asked) == "2026-03-10T09:57:00.000Z"


def test_a_dump_within_another_message_is_no_snapshot(pool):
    message = f"AM resource request: {gib(1)} exceeds maximum AM resource allowed, {STARVED}"
    refusal = f"2026-03-10 10:05:00,000 DEBUG fair.FSAppAttempt: {message}\n"
    pool.read({"rm.log": dump("10:00:00", FED) + refusal})
    assert reasons(pool) == {"root.a": ""}


def table(header, rows, cluster):
    return "\n".join([*([f"CLUSTER: {cluster}"] if cluster else []), header, *rows, "", ""])


def squeue(*rows, cluster=None):
    return table("JOBID|PARTITION|ACCOUNT|USER|STATE|REASON", rows, cluster)


def sshare(levels, cluster=None):
    rows = (row for account, level in levels.items() for row in (f"{account}||1|{level}", f" {account}|ann|1|7.0"))
    return table("Account|User|RawShares|LevelFS", rows, cluster)


WAITING = "7|batch|chem|ann|PENDING|Priority"


def test_slurm_counts_an_arrays_tasks_and_gives_the_accounts_level(each_pool):
    rows = (WAITING, "8_[1-10]|batch|chem|ann|PENDING|Resources", "9|batch|bio|bob|PENDING|JobHeldUser")
    each_pool.read({"squeue.txt": squeue(*rows), "sshare.txt": sshare({"chem": 0.25, "bio": "inf"})})
    assert reasons(each_pool) == {
        "chem": "11 pending: 10 for Resources (the cluster is busy), 1 for Priority (other jobs go first); "
        "over its share (LevelFS 0.25)",
        "bio": "1 held: 1 for JobHeldUser; within its share (LevelFS inf)",
    }


CLUSTERS = ("east", "west", "north")


@pytest.mark.parametrize(
    "jobs",
    [
        "".join(squeue(WAITING, cluster=name) for name in CLUSTERS),
        table("JOBID|ACCOUNT|ST|REASON|CLUSTER", [f"7|chem|PD|Priority|{name}" for name in CLUSTERS], None),
    ],
    ids=["banners", "column"],
)
def test_a_level_holds_for_its_own_cluster_only(pool, jobs):
    pool.read({"squeue.txt": jobs, "sshare.txt": sshare({"chem": 0.5}, "east") + sshare({"chem": 2}, "west")})
    levels = {source.split()[0]: queue.details["level_fs"] for (source, _), queue in queues(pool).items()}
    assert levels == {"east": 0.5, "west": 2, "north": None}


@pytest.mark.parametrize(
    ("header", "row", "level"),
    [
        ("JOBID      ACCOUNT ST REASON", "    7 chemistry-nw PD Priority", None),
        ("JOBID   ACCOUNT ST REASON", "    7 chemistry PD Priority", None),
        ("JOBID|ACCOUNT|ST|REASON", "7|chemistry-nw|PD|Priority", 0.5),
        ("JOBID      ACCOUNT ST REASON", "    7          bio PD Priority", 4),
    ],
)
def test_an_account_whose_name_may_be_cut_gets_no_level(pool, header, row, level):
    levels = {"chemistry": 3, "chemistry-nw": 0.5, "bio": 4}
    pool.read({"squeue.txt": f"{header}\n{row}\n", "sshare.txt": sshare(levels)})
    assert [queue.details["level_fs"] for queue in queues(pool).values()] == [level]


def test_listings_of_two_partitions_add_up_and_an_array_counts_once(pool):
    def dated(clock, *rows):
        return f"2026-03-10T{clock}Z\n{squeue(*rows)}"

    gpu = "9|gpu|chem|ann|PENDING|Priority"
    pool.read(
        {
            "gpu.txt": dated("10:00:00", gpu),
            "cpu.txt": dated("10:00:05", "8_[1-10]|batch|chem|ann|PENDING|Resources"),
            "mine.txt": dated(
                "10:00:10", "8_[2-10]|batch|chem|ann|PENDING|Resources", "8_1|batch|chem|ann|RUNNING|None"
            ),
        }
    )
    assert [(queue.pending, queue.running) for queue in queues(pool).values()] == [(10, 1)]


def bjobs(job, *why):
    head = f"Job <{job}>, User <ann>, Project <p>, Status <PEND>, Queue <grid>, Command <run>"
    submitted = "Tue Mar 10 08:00:00 2026: Submitted from host <login1>, CWD <$HOME>;"
    return "\n".join(["", head, submitted, " PENDING REASONS:", *(f" {each};" for each in why), "-" * 78, ""])


def test_lsf_counts_jobs_by_pending_reason_whatever_the_number_of_hosts(each_pool):
    jobs = bjobs(1, "Job slot limit reached: 3 hosts", "Closed by LSF administrator: 1 host")
    jobs += bjobs(2, "Job slot limit reached: 4 hosts")
    each_pool.read({"bjobs.log": f"2026-03-10T09:00:00Z\n{bjobs(3, 'Gone')}2026-03-10T10:00:00Z\n{jobs}"})
    assert reasons(each_pool) == {
        "grid": '2 pending: 2 for "Job slot limit reached", 1 for "Closed by LSF administrator"'
    }
