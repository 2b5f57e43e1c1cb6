"""What to do with a held job. It follows from the job's cause and from the incidents, and asks no store."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from logpipe.analysis.holds.model import Hold
from logpipe.analysis.holds.ranking import Tally
from logpipe.analysis.outages.model import Downtime, cluster_of, grouped, is_one_batch
from logpipe.causes.model import ROUTINE, Cause
from logpipe.causes.rules import Rules
from logpipe.parsers.times import iso
from logpipe.phrases import minute

Data = dict[str, Any]
Action = Literal["release", "wait", "fix_first", "remove"]

UNKNOWN = "unknown"
"""What flags, keys and text call the action None."""
ACTIONS: tuple[Action | None, ...] = ("wait", "fix_first", None, "remove", "release")
"""The most cautious first."""
ACTION_NAMES = tuple(each or UNKNOWN for each in ACTIONS)

NO_REASON_ADVICE = "No source gives a reason for these. Add the EventLog, or the output of condor_q -l or -hold."

_LASTING = frozenset(
    ("memory", "walltime", "disk", "executable", "container", "job_setup", "policy", "credential", "routing")
)
"""The categories of the faults that stay until somebody changes something."""
TRANSFERS = ("transfer_input", "transfer_output")
_PASSING = re.compile(r"(?i)timed? ?out|too slow|connection (?:refused|reset|closed)|temporar|\b50[0234]\b")
_OUT_OF_TRIES = re.compile(r"\b(?:NumJobStarts|NumShadowStarts|JobRunCount) >")
"""A release resets none of these counters."""
_BROKEN_JOB = re.compile(
    r"invalid interpreter|Exec format error|invalid job universe"
    r"|^Transfer output files failure: reading from file <path>: \(errno 2\)"
)
_FROM_A_CE = re.compile(r"^Error from |execution point|^HTCondor-CE held|^CE job in status")
"""A gridmanager only repeats such a hold, and passes a release on to the CE's copy of the job. It sends no edits."""

_NEVER_A_NODES = (ROUTINE, "memory", "walltime", "policy")
"""Causes that would hold the job on any node."""
_AT_THE_SUBMIT_HOST = re.compile(r"^Transfer (?:input files failure: reading|output files failure: writing)|user log")
_MAY_BE_THE_JOBS = re.compile(
    r"^(?!.*writing to).*errno[ =](?:2|8|13)\b|\b40[34]\b|manifest for|pull access|allocated disk|request_disk"
)

_NODE_ADVICE = (
    "Nearly all of these jobs were held on the node {node}. Drain and repair it, or have its site do so, and then "
    "release them. `logpipe jobs --by node` compares it with the other nodes."
)
_OUT_OF_TRIES_ADVICE = (
    "The job has started as often as its policy allows, and a release does not reset that. Remove it."
)
_BROKEN_COPY_ADVICE = (
    "The CE has its own copy of the job, which a fix does not reach. Remove the job and submit it anew."
)
_COPY_ADVICE = "Changes that you make here do not reach a job that is at a CE, so submit those jobs anew."
_UNHEARD_ADVICE = "The logs of {host} no longer arrive, so nothing shows what works now. See `logpipe status` there."


class Advice(NamedTuple):
    """What to do with a held job, and why. Jobs that are alike get equal advice."""

    action: Action | None
    """None if nothing tells whether a release would help."""
    text: str
    incident: str | None = None
    """The id of the incident that the advice rests on. It need not be the one that caused the hold."""


class Advisor:
    """Gives the advice for any hold, from the documents of the incidents as `describe` returns them.

    It needs those that caused the holds, and each later one up to `until_ms`, or up to now. `holds` are all those in
    question, which show the causes that lie on one node. `is_unheard` tells the submit hosts whose logs have stopped
    arriving, and `downtimes` are those in force.
    """

    def __init__(
        self,
        holds: Sequence[Hold],
        incidents: Iterable[Data],
        rules: Rules,
        until_ms: int | None = None,
        is_unheard: Callable[[str], bool] = lambda _: False,
        downtimes: Iterable[Downtime] = (),
    ) -> None:
        self._rules = rules
        self._bad_nodes = _bad_nodes(holds, until_ms)
        self._is_unheard = cache(is_unheard)
        self._by_cause = cache(self._advice_by_cause)
        until = None if until_ms is None else iso(until_ms)
        begun = sorted((each for each in incidents if until is None or each["start"] < until), key=itemgetter("start"))
        self._incidents = {hold["id"]: each for each in begun for hold in each["holds"]}
        self._released = {each["id"]: _release_after(each) for each in begun}
        self._obstacles = _obstacles(begun, downtimes, until)

    def incident_of(self, hold: Hold) -> Data | None:
        """The incident that caused it."""
        return self._incidents.get(hold.id)

    def bad_node(self, hold: Hold) -> str | None:
        """Its node, if its cause lies on that one."""
        return hold.node if (hold.cause, hold.node) in self._bad_nodes else None

    def of(self, hold: Hold) -> Advice:
        """For a hold that has ended, this is what the advice would be if it had not."""
        if incident := self.incident_of(hold):
            own = self._obstacles[incident["scope"], incident["subject"]]
            return own or self.obstacle(hold) or self._released[incident["id"]]
        if node := self.bad_node(hold):
            return Advice("fix_first", node_advice(node))
        advice = self._by_cause(hold.cause, bool(hold.ce and _FROM_A_CE.search(hold.reason or "")))
        return advice if advice.action else self.obstacle(hold) or advice

    def of_all(self, holds: Iterable[Hold]) -> Advice:
        """The advice for a cause: to wait while an incident goes on causing it, and else that for most of its jobs."""
        advised = [(self.of(hold), self.incident_of(hold)) for hold in holds]
        ongoing = [each for each, its in advised if its and each.action == "wait" and each.incident == its["id"]]
        alike = Counter(ongoing or (each for each, _ in advised))
        actions = Counter(each.action for each in alike.elements())
        action = max(ACTIONS, key=actions.__getitem__)
        return next(each for each, _ in alike.most_common() if each.action == action)

    def obstacle(self, hold: Hold) -> Advice | None:
        """Why the job would get nowhere now, whatever it was held for."""
        host = hold.submit_host
        failing = self._obstacles.get(("ce", hold.ce)) or self._obstacles.get(("submit_host", host))
        return failing or (Advice("wait", _UNHEARD_ADVICE.format(host=host)) if self._is_unheard(host) else None)

    def _advice_by_cause(self, cause: Cause | None, is_held_by_ce: bool) -> Advice:
        if cause is None:
            return Advice(None, NO_REASON_ADVICE)
        text = self._rules.advice(cause.category, cause.template)
        if cause.is_routine:
            return Advice("wait", text)
        if cause.category == "policy" and _OUT_OF_TRIES.search(cause.template):
            return Advice("remove", _OUT_OF_TRIES_ADVICE)
        if is_held_by_ce and _BROKEN_JOB.search(cause.template):
            return Advice("remove", f"{text} {_BROKEN_COPY_ADVICE}")
        if cause.category in _LASTING or (cause.category in TRANSFERS and not _PASSING.search(cause.template)):
            is_the_jobs = is_held_by_ce and cause.category != "credential"  # a new proxy is sent on
            return Advice("fix_first", f"{text} {_COPY_ADVICE}" if is_the_jobs else text)
        return Advice(None, text)


def in_words(action: str | None) -> str:
    return (action or UNKNOWN).replace("_", " ")


def node_advice(node: str) -> str:
    return _NODE_ADVICE.format(node=node)


def _bad_nodes(holds: Sequence[Hold], until_ms: int | None) -> set[tuple[Cause, str]]:
    """A cause can lie on one node now, though it held jobs on others before."""
    is_only_node = len({hold.node for hold in holds} - {None}) == 1
    found = set()
    for cause, own in grouped(holds, lambda hold: hold.cause).items():
        if cause is None or cause.category in _NEVER_A_NODES or _AT_THE_SUBMIT_HOST.search(cause.template):
            continue
        for some in (own, [hold for hold in own if hold.is_active(until_ms)]):
            if node := Tally(cause, some).one_node():
                # A large node can take a whole batch, and with it the batch's own mistake.
                is_telling = not is_only_node and not is_one_batch(cluster_of(*hold.job[:2]) for hold in some)
                if is_telling or not _MAY_BE_THE_JOBS.search(cause.template):
                    found.add((cause, node))
    return found


def _release_after(incident: Data) -> Advice:
    return Advice("release", f"{incident['summary']}, and works again. Release any jobs still held.", incident["id"])


def _obstacles(
    incidents: list[Data], downtimes: Iterable[Downtime], until: str | None
) -> dict[tuple[str, str | None], Advice | None]:
    """By scope and subject, going by the latest incident of each. A CE that gets no jobs has only its downtime."""
    latest = {(each["scope"], each["subject"]): each for each in incidents}
    found = {place: _wait_for(each, until) for place, each in latest.items()}
    for downtime in sorted(downtimes, key=lambda each: -each.end_ms):
        place = "ce", downtime.host
        is_back_early = place in latest and latest[place]["last_seen"] >= iso(downtime.start_ms)
        if not (found.get(place) or is_back_early):
            text = f"The site has declared CE {downtime.host} down until {minute(downtime.end_ms)} UTC."
            found[place] = Advice("wait", f"{text} Leave the jobs held until then.")
    return found


def _wait_for(incident: Data, until: str | None) -> Advice | None:
    """None if its CE or submit host is known to work again."""
    if incident["end"] is None or (until is not None and incident["end"] >= until):
        step = "Leave the jobs held until that is over."
    elif not incident["recovered"]:
        step = "No job has been seen to get through since, so release one as a test."
    else:
        return None
    return Advice("wait", f"{incident['summary']}. {step} {incident['remedy']}", incident["id"])
