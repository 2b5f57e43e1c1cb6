"""Where a hold's cause comes from if its wording does not give it: its code, or the failure just before it."""

from dataclasses import replace

import pytest

from logpipe.analysis.queues.sources import find_queues
from logpipe.causes.catalogue import Causes
from logpipe.causes.editing import Editor
from logpipe.causes.model import Cluster
from logpipe.causes.records import CatalogueEntry, creation
from logpipe.delivery.bulk import write_all
from logpipe.stores.window import ALWAYS
from tests.analysis.condor import CE, gridmanager_failure, held, hold_table, record

PAUSED = "Paused until the calibration is done"
UNDEFINED = "The job attribute PeriodicHold expression 'MemoryUsage > 9' evaluated to UNDEFINED"
SENDING = f"Error sending files to schedd {CE}: DCSchedd::spoolJobFiles:7002:File transfer failed for target job 1.0: "
NO_SPOOL = (
    f"{SENDING}C_GAHP_WORKER_THREAD at 192.0.2.1 failed to send file(s) to <192.0.2.9:9619>; SCHEDD at 192.0.2.9 - "
    "|Error: writing to file /spool/1/0/cluster1.proc0.subproc0.tmp/pilot.sh: (errno 2) No such file or directory"
)
RETRY = f"{SENDING}Failed to receive GoAhead message from 192.0.2.9."


def categories(pool):
    return [hold.cause and hold.cause.category for hold in pool.holds()]


def test_a_code_counts_for_a_cause_that_was_first_seen_without_one(each_pool):
    pool = each_pool
    pool.read({"hold.txt": hold_table("09:00:00", ("1.0", "08:59", PAUSED))})
    (before,) = pool.causes()
    pool.read({"EventLog": held("2.0", "09:10:00", PAUSED, 3)})
    assert before.category == "other"
    assert [(hold.cause.id, hold.cause.category) for hold in pool.holds()] == [(before.id, "policy")] * 2
    assert [event["hold.category"] for event in pool.rows("htcondor.userlog")] == ["policy"]
    causes = pool.causes()
    causes.learn_codes(pool.store)
    assert [cause.category for cause in causes] == ["policy"]
    pool.correlate()
    assert [(cause.id, cause.category) for cause in pool.causes()] == [(before.id, "policy")]
    (source,) = find_queues(pool.store, pool.config, ALWAYS)
    assert [queue.details["hold_categories"] for queue in source.queues] == [{"policy": 1}]


def test_a_named_cluster_with_an_earlier_releases_category_keeps_its_id_and_name(pool):
    pattern = replace(pool.rules.pattern(UNDEFINED), category="memory")
    entry = CatalogueEntry("2026-03-10T00:00:00.000Z", pattern, Cluster("0123456789ab", pattern.template, "memory"))
    write_all(pool.store, [creation(entry)])
    Editor(pool.store, Causes.load(pool.store, pool.rules)).name("0123456789ab", "typo")
    pool.read({"EventLog": held("1.0", "09:00:00", UNDEFINED, 5)})
    (hold,) = pool.holds()
    assert (hold.cause.id, hold.cause.name, hold.cause.category) == ("0123456789ab", "typo", "policy")


def test_holds_with_only_a_code_have_a_cause_for_each_code(pool):
    codes = (34, 46, 47, 34, 0)
    pool.read({"a.log": "".join(held(f"{n}.0", f"09:00:0{n}", "Reason unspecified", c) for n, c in enumerate(codes))})
    assert categories(pool) == ["memory", "walltime", "walltime", "memory", None]
    assert len({hold.cause for hold in pool.holds()}) == 4


@pytest.mark.parametrize(("clock", "category"), [("09:00:00", "job_setup"), ("08:00:00", None)])
def test_the_shadow_exception_may_be_in_another_file(each_pool, clock, category):
    error = "Error from slot1@wn1: Failed to open '/a/out' as standard output: Permission denied (errno 13)"
    exception = record(7, "1.0", clock, "Shadow exception!", error, "0  -  Run Bytes Sent By Job")
    each_pool.read({"EventLog.old": exception, "EventLog": held("1.0", "09:00:00", "Reason unspecified")})
    assert categories(each_pool) == [category]
    assert each_pool.holds()[0].reason == (category and error)


@pytest.mark.parametrize("reason", [RETRY, SENDING])
def test_a_retried_transfer_has_the_cause_of_its_first_try(pool, reason):
    tries = gridmanager_failure("1.0", "09:00:00", NO_SPOOL) + gridmanager_failure("1.0", "09:00:10", RETRY)
    holds = held("1.0", "09:00:50", reason) + held("2.0", "09:00:51", reason) + held("1.0", "12:00:00", reason)
    pool.read({"GridmanagerLog.alice": tries, "EventLog": holds})
    assert categories(pool) == ["site", "transfer_input", "transfer_input"]
