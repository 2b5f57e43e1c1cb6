"""The answers stay the same without a GridmanagerLog's `evaluate` lines, and no other action goes in silence."""

import json

import pytest

from tests.analysis.condor import gridmanager_failure, held, routed
from tests.analysis.outage_days import CES, TOKEN, clock, resource

CE = CES[0]
STATES = ("GM_INIT", "GM_SUBMIT", "GM_SUBMIT_SAVE", "GM_SUBMITTED", "GM_DONE_SAVE")
JOBS = [(f"{job}.0", clock(1 + job / 30)) for job in range(1, 9)]
WINDOW = ("--until", "2026-03-10T02:00:00")


def evaluated(job, at, *states):
    return "".join(
        f"03/10/26 {at} [77] ({job}) doEvaluateState called: gmState {each}, remoteState 0\n" for each in states
    )


GRIDMANAGER_LOG = "".join(
    [
        *(evaluated(job, at, *STATES[:2]) + gridmanager_failure(job, at, TOKEN.format(ce=CE)) for job, at in JOBS),
        *(evaluated(f"{job}.0", "01:20:00", *STATES) for job in range(20, 24)),
        resource(1.9, CE, "still up"),
    ]
)
EVENT_LOG = "".join(routed(job, at, CE) + held(job, at, TOKEN.format(ce=CE), 0) for job, at in JOBS)


def configured(folder, logs, *actions):
    folder.mkdir()
    path = folder / "logpipe.toml"
    path.write_text(f'[[input]]\npaths = ["{logs}"]\ntimezone = "UTC"\ndrop_actions = {json.dumps(actions)}\n')
    return "--config", path, "--data-dir", folder / "data"


@pytest.mark.parametrize("has_event_log", [False, True])
def test_the_answers_and_their_coverage_do_not_need_the_dropped_lines(logpipe, tmp_path, logs, has_event_log):
    (logs / "GridmanagerLog.pilot").write_text(GRIDMANAGER_LOG)
    if has_event_log:
        (logs / "EventLog").write_text(EVENT_LOG)
    whole, thin = configured(tmp_path / "whole", logs), configured(tmp_path / "thin", logs, "evaluate")
    assert [logpipe("ingest", *flags).stderr.count("drop_actions") for flags in (whole, thin)] == [0, 0]
    kept = [int(logpipe("search", "event.action:evaluate", "--count", *flags).stdout) for flags in (whole, thin)]
    assert kept == [36, 4]
    for command in ("holds", "outages"):
        first, second = (json.loads(logpipe(command, "--json", *WINDOW, *flags).stdout) for flags in (whole, thin))
        assert first == second
    assert [each["subject"] for each in second["incidents"]] == [CE]
    assert has_event_log or second["incidents"][0]["recovered"]


@pytest.mark.parametrize("command", ["ingest", "check"])
def test_any_other_action_is_dropped_with_a_warning(logpipe, tmp_path, logs, command):
    (logs / "GridmanagerLog.pilot").write_text(GRIDMANAGER_LOG)
    done = logpipe(command, *configured(tmp_path / "thin", logs, "evaluate", "submit_failed"))
    assert "drop_actions leaves out submit_failed, so holds, outages" in done.stderr
