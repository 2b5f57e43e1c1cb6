"""The logs of a running CE with a job router, read beside those of its submit host."""

import json
import re

from tests.support.condor import condor_pool, soon

CE_SETTINGS = """
DAEMON_LIST = $(DAEMON_LIST) JOB_ROUTER
JOB_ROUTER_POLLING_PERIOD = 5
JOB_ROUTER_SOURCE_JOB_CONSTRAINT = target.RoutedBy is undefined
JOB_ROUTER_ROUTE_NAMES = Local
JOB_ROUTER_ROUTE_Local @=end
  UNIVERSE VANILLA
  SET Requirements True
@end
START = TARGET.RoutedBy isnt undefined
SCHEDD_AUDIT_LOG = $(LOG)/AuditLog
SCHEDD_DEBUG = $(SCHEDD_DEBUG) D_AUDIT
"""
REFUSALS = "event.action:(authentication_failed OR authorization_failed)"


def test_a_pilot_is_followed_through_the_router_and_a_refusal_is_explained(logpipe, tmp_path):
    with condor_pool("submit1", "ce01", ce01=CE_SETTINGS) as (submit, ce):
        config = tmp_path / "logpipe.toml"
        inputs = (f'[[input]]\npaths = ["{each.logs}"]\nhost = "{each.name}"\n' for each in (submit, ce))
        config.write_text('timezone = "UTC"\n' + "".join(inputs))
        with logpipe.running("--config", config):
            (other,) = ce.submit(hold="true")
            (pilot,) = submit.submit(to=ce)
            assert pilot == other
            soon(lambda: logpipe.count("event.action:terminate") == 3 and logpipe.count("event.action:routing_ended"))

            (story,) = logpipe.json("job", pilot, "--host", submit.name)["jobs"]
            history = "condor_history", "-json", "-constraint", "RoutedFromJobId isnt undefined"
            (routed,) = soon(lambda: json.loads(ce.run(*history) or "[]"))
            assert [(each["host"], each["job_id"], each["status"]) for each in (story, *story["onward"])] == [
                (submit.name, pilot, "completed"),
                (ce.name, routed["RoutedFromJobId"], "completed"),
                (ce.name, f"{routed['ClusterId']}.0", "completed"),
            ]
            assert {step["host"] for step in story["timeline"] if step["part"] == 0} == {submit.name}

            submit.get_token(ce, identity="stranger@example.net")
            submit.run("condor_restart", "-fast", "-schedd")  # which ends the session that the old token opened
            soon(lambda: (submit.logs / "SchedLog").read_text().count("STARTING UP") == 2 and submit.queue() == {})
            submit.submit(6, to=ce)
            (incident,) = soon(lambda: logpipe.json("outages")["incidents"])
            assert any("PERMISSION DENIED to stranger@example.net" in each for each in incident["evidence"])
            shown = logpipe("search", f"host.name:{ce.name} AND {REFUSALS}").stdout
            assert "stranger@example.net" in shown and "no matching ALLOW entry" in shown
            assert logpipe.count("event.dataset:logpipe.unparsed") == 0


def test_no_claim_id_is_stored_from_the_most_verbose_logs(logpipe):
    verbose = "NUM_CPUS = 2\nALL_DEBUG = D_FULLDEBUG D_SECURITY:2 D_JOB D_MACHINE\nMAX_DEFAULT_LOG = 100000000"
    with condor_pool("ce01", ce01=verbose) as (host,):
        host.submit(seconds=600)
        soon(lambda: "Job executing" in (host.logs / "EventLog").read_text())
        claims = sorted(host.logs.glob(".startd_claim_id*"))
        sources = (*claims, host.folder / "var/spool/condor/job_queue.log")
        keys = {key for path in sources for key in re.findall(r"\]([0-9a-f]{32,})", path.read_text())}
        names = ("SchedLog", "ShadowLog", "StartLog", "StarterLog.slot*", "MatchLog", "NegotiatorLog")
        logs = [path for name in names for path in host.logs.glob(name)]
        logpipe("ingest", "--format", "htcondor.daemon", *logs, *claims)
    stored = logpipe.search("*")
    daemons = {"condor_schedd", "condor_shadow", "condor_startd", "condor_starter", "condor_negotiator"}
    assert {event.get("process.name") for event in stored} >= daemons
    text = json.dumps(stored)
    assert len(keys) > 1 and not any(key in text for key in keys)
