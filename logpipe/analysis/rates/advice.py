"""Words a suspect node as plain data: the evidence, since when, and the command that drains it."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping
from typing import Any

from logpipe.analysis.jobs.nodes import ADDRESS
from logpipe.analysis.rates.naming import WorkerNode
from logpipe.analysis.rates.runs import Fate
from logpipe.analysis.rates.suspects import Suspicion, find_suspects
from logpipe.analysis.rates.table import FATE, IS_BAD, QUICK, RunOwner, RunTable, picked
from logpipe.parsers.times import iso
from logpipe.phrases import counted

Data = dict[str, Any]

_ACTIVE_SECONDS = 86_400
_RECOVERED_RUNS = 3
_ONE_NODE = re.compile(r"(?!-|all$)[^\s,\[\]*~]+", re.IGNORECASE)
"""Anything else could be taken for a flag, or for several nodes."""
_REASON = "jobs fail here"
_DRAINS = {
    "htcondor": ("condor_drain", "{}"),
    "lsf": ("badmin", "hclose", "-C", _REASON, "{}"),
    "slurm": ("scontrol", "update", "NodeName={}", "State=DRAIN", f"Reason={_REASON}"),
}


def drain_command(system: str, node: str) -> str | None:
    """A line for a shell that lets the node finish its jobs and start no more. None if the name will not do."""
    if not (node.isprintable() and _ONE_NODE.fullmatch(node)) or ADDRESS.fullmatch(node):
        return None
    return shlex.join(word.format(node) for word in _DRAINS[system])


def suspects_in(table: RunTable, nodes: Mapping[int, tuple[WorkerNode, ...]]) -> dict[WorkerNode, Data]:
    """The active ones first. The table is in order."""
    found = {each.node: _described(table, each) for each in find_suspects(table, nodes)}
    return dict(sorted(found.items(), key=lambda item: not item[1]["active"]))


def commonest(failures: Mapping[str, int]) -> Data | None:
    name = min(failures, key=lambda name: (-failures[name], name), default=None)
    return None if name is None else {"name": name, "jobs": failures[name]}


def _described(table: RunTable, suspicion: Suspicion) -> Data:
    node, runs = suspicion.node, suspicion.runs
    bad = [at for at in runs if IS_BAD[table.marks[at]]]
    held = sum(table.marks[at] & FATE == Fate.HELD for at in bad)
    ways = {at: table.labels.value(table.failure[at]) for at in bad}
    way = commonest(Counter(ways.values()))
    assert way
    last = max(table.time[at] for at in bad)
    succeeded = sum(table.marks[at] & FATE == Fate.SUCCEEDED for at in suspicion.later)
    owners = {RunOwner(*table.labels.value(number)): jobs for number, jobs in Counter(picked(table.owner, bad)).items()}
    ces = sum((Counter({owner.ce: jobs}) for owner, jobs in owners.items() if owner.ce), Counter[str]())
    quoted = node.name.replace("\\", "\\\\").replace('"', '\\"')
    about = {
        "node": node.name,
        "site": node.site,
        "ce": min(ces, key=lambda ce: (-ces[ce], ce), default=None),
        "system": node.system,
        # An everyday failure just before the episode would otherwise pass for its start.
        "since": iso(
            1000 * next(table.start[at] for at in bad if ways[at] == way["name"] or 2 * way["jobs"] < len(bad))
        ),
        "last_failure": iso(1000 * last),
        "active": succeeded < _RECOVERED_RUNS and table.time[-1] - last <= _ACTIVE_SECONDS,
        "jobs": len(runs),
        "failed": len(bad) - held,
        "held": held,
        "within_a_minute": sum(bool(table.marks[at] & QUICK) for at in bad),
        "expected": round(suspicion.expected, 1),
        "users": len({owner.user for owner in owners if owner.user}),
        "succeeded_since": succeeded,
        "commonest_failure": way,
    }
    return about | {
        "evidence": _evidence(about),
        "drain": drain_command(node.system, node.name),
        "search": f'job.exec_hosts:"{quoted}" OR hold.reason:"{quoted}"',
    }


def _evidence(about: Data) -> str:
    verbs = " or ".join(verb for verb, key in (("failed", "failed"), ("were held", "held")) if about[key])
    whose = f" They belong to {counted(about['users'], 'user')}." if about["users"] else ""
    quick = f", {about['within_a_minute']:,} of them within a minute" if about["within_a_minute"] else ""
    usual = f"about {round(about['expected']):,}" if about["expected"] >= 1 else "less than one"
    return (
        f"Of {counted(about['jobs'], 'job')} on this node, {about['failed'] + about['held']:,} {verbs}{quick}.{whose} "
        f"On other nodes, it would have been {usual}."
    )
