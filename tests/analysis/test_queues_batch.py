"""The queues of Slurm and LSF."""

import pytest

from logpipe.analysis.queues.sources import find_queues
from logpipe.stores.window import ALWAYS


def queues(pool, window=ALWAYS):
    sources = find_queues(pool.store, pool.config, window)
    return {(source.name, queue.name): queue for source in sources for queue in source.queues}


def reasons(pool):
    return {name: queue.why for (_, name), queue in queues(pool).items()}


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
