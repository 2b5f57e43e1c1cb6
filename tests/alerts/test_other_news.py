"""Silent sources, accounting losses and suspect nodes."""

from contextlib import closing
from types import SimpleNamespace

from logpipe.analysis.accounting.stored import store_accounting
from logpipe.pipeline.destination import open_store
from tests.analysis.accounting.apel import DAY, END, batch, blah, job_id
from tests.analysis.farms import Farm
from tests.analysis.outage_days import CES, at, resource
from tests.analysis.test_silence import beat

INPUT = "Input logs on a.example.org"
SOURCE = "Source htcondor on submit1.example.org"


def heartbeat(site, hours, **about):
    with closing(open_store(site.config)) as store:
        beat(SimpleNamespace(store=store), at(hours), **about)


def test_an_input_that_goes_silent_fails_or_is_back_is_announced_once(site):
    site.settings["announce"] = ["sources"]
    heartbeat(site, 1)
    assert [site.titles(hours) for hours in (1.01, 1.5, 2)] == [[], [f"{INPUT} has gone silent"], []]
    heartbeat(site, 3, failing=1)
    assert site.titles(3.01) == [f"{INPUT} is failing"]
    heartbeat(site, 3.02)
    assert [site.titles(3.03), site.titles(3.04)] == [[f"{INPUT} is back"], []]


def test_an_input_that_is_retired_is_not_back(site):
    site.settings["announce"] = ["sources"]
    heartbeat(site, 1)
    assert [site.titles(2), site.titles(8 * 24)] == [[f"{INPUT} has gone silent"], []]


def test_logs_that_stop_are_announced_unless_they_were_never_fresh_or_their_agent_stopped(site):
    site.settings["announce"] = ["sources"]
    site.log(resource(0, CES[0], "now up"), host="old.example.org")
    site.log(resource(3, CES[0], "now up"))
    site.log(resource(3, CES[0], "now up"), host="a.example.org")
    heartbeat(site, 3)
    assert site.round(3) == []
    (message,) = site.round(5)
    assert [line for line in message.splitlines() if "silent" in line] == [
        f"{INPUT} has gone silent",
        f"{SOURCE} has gone silent",
    ]
    assert site.round(6) == []
    site.log(resource(7, CES[0], "now up"))
    assert site.titles(7) == [f"{SOURCE} is back"]


def test_a_loss_is_announced_once_for_each_days_jobs_and_an_old_one_never(site):
    site.settings["announce"] = ["accounting"]

    def lose(number, day, hours):
        site.log(blah(job_id(100 + number), END + day * DAY), name="blah-1")
        site.log(batch(job_id(100 + number), END + day * DAY), batch(job_id(number), END + day * DAY), name="batch-1")
        with closing(open_store(site.config)) as store:
            store_accounting(store, [], at(hours) // 1000)
        return site.round(hours)

    assert lose(1, day=-8, hours=100) == []
    (message,) = lose(2, day=0, hours=100)
    assert "APEL loses accounting" in message and "batch_without_blah has 1 new case, from 2026-03-10" in message
    assert lose(3, day=0, hours=101) == []
    assert ["from 2026-03-11" in each for each in lose(4, day=1, hours=102)] == [True]


def test_suspect_nodes_are_announced_once_and_not_from_old_logs(site):
    site.settings["announce"] = ["nodes"]
    farm = Farm(nodes=12, jobs=600)
    site.log(farm.event_log(), name="EventLog")
    assert site.round(72) == []
    (message,) = site.round(0)
    assert {line for line in message.splitlines() if "suspect" in line} == {
        f"Node {name} is a suspect" for name in (farm.hole, farm.full)
    }
    assert "To drain it: condor_" in message and site.round(1) == []
