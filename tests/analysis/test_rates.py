"""`logpipe jobs`: its counts, from each source and from several at once."""

import pytest

from logpipe.answers import Answers
from tests.analysis.farms import Farm

CONDOR = Farm(nodes=12, jobs=250)
BATCH = Farm(nodes=12, jobs=250, can_hold=False, width=2)
KEYS = {"node": lambda job, run: run.nodes, "user": lambda job, run: [job.user], "site": lambda job, run: ["NORTH"]}


def jobs(pool, **flags):
    return Answers(pool.store, pool.config).jobs(**flags).document


def counts(pool, by="node", **flags):
    groups = jobs(pool, by=by, **flags)["groups"]
    return {each["name"]: (each["started"], each["succeeded"], each["failed"], each["held"]) for each in groups}


@pytest.mark.parametrize(
    ("farm", "files"),
    [
        (CONDOR, {"EventLog": Farm.event_log, "history": Farm.history, "startd_history": Farm.startd_history}),
        (BATCH, {"sacct.txt": Farm.sacct}),
        (BATCH, {"lsb.acct": Farm.lsb_acct}),
    ],
    ids=("htcondor", "slurm", "lsf"),
)
def test_the_counts_are_those_of_the_files(each_pool, farm, files):
    each_pool.read({name: write(farm) for name, write in files.items()}, site="NORTH")
    for by, key in KEYS.items():
        assert counts(each_pool, by) == farm.counts(key)
    assert {each["name"] for each in jobs(each_pool, by="node")["groups"] if each["suspect"]} == {farm.hole, farm.full}
