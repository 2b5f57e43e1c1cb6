"""The commands that release or remove held jobs. They go to a shell, so only plain names and ids get into them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from logpipe.analysis.holds.actions import Advisor, Data
from logpipe.analysis.holds.model import Hold
from logpipe.analysis.holds.ranking import jobs_by_host
from logpipe.phrases import counted
from logpipe.stores.lookups import batched

_HOST = re.compile(r"[a-z0-9][a-z0-9._:@-]*")
_JOB = re.compile(r"[0-9]+\.[0-9]+")
_JOBS_PER_LINE = 200
"""A terminal takes a pasted line of up to 4,096 bytes."""

_LEFT_OUT = {
    "wait": "{jobs} that must wait, as a CE or submit host is not known to work; --all includes them",
    "fix_first": "{jobs} that would only be held again; after the fix, add --action fix_first or --all",
    "remove": "{jobs} that should be removed; --action remove prints the condor_rm commands",
    "no_reason": "{jobs} held for no known reason, perhaps on purpose; --all includes them",
    "routine": "{jobs} held on purpose or spooling; --category user lists them",
    "unusable": "{held} with no usable job id or submit host",
}
"""By the name that the JSON gives each reason."""


def release_document(
    holds: Sequence[Hold], advisor: Advisor, action: str | None, everything: bool, with_routine: bool
) -> Data:
    """The answer of `holds --ids`, for jobs that are still held.

    `action` is the one that the operator chose the jobs by. `everything` releases them whatever their action is.
    Jobs that a person held, or that are spooling, are left out even then, unless `with_routine` is set.
    """

    def why_not(hold: Hold) -> str | None:
        is_routine = hold.cause and hold.cause.is_routine
        if is_routine and not with_routine:
            return "routine"
        if not _is_usable(hold):
            return "unusable"
        if everything or action in ("wait", "remove"):
            return None
        own = advisor.of(hold).action
        if action or is_routine:
            return "wait" if advisor.obstacle(hold) else None
        return "no_reason" if not (own or hold.cause) else None if own == "release" else own

    reasons = list(map(why_not, holds))
    named = [hold for hold, reason in zip(holds, reasons, strict=True) if not reason]
    removable = (hold for hold in holds if advisor.of(hold).action == "remove" and _is_usable(hold))
    removals = list(_commands("condor_rm", removable))
    left_out = Counter(reasons)
    return {
        "submit_hosts": jobs_by_host(named),
        "commands": removals if action == "remove" and not everything else list(_commands("condor_release", named)),
        "removals": removals,
        "unsure": sum(advisor.of(hold).action is None for hold in named),
        "left_out": [_left_out(reason, left_out[reason]) for reason in _LEFT_OUT if left_out[reason]],
    }


def _is_usable(hold: Hold) -> bool:
    return bool(_HOST.fullmatch(hold.submit_host) and _JOB.fullmatch(hold.job_id or ""))


def _commands(program: str, holds: Iterable[Hold]) -> Iterator[str]:
    for host, jobs in jobs_by_host(holds).items():
        yield from (f"{program} -name {host} {' '.join(line)}" for line in batched(jobs, _JOBS_PER_LINE))


def _left_out(reason: str, jobs: int) -> Data:
    message = _LEFT_OUT[reason].format(jobs=counted(jobs, "job"), held=counted(jobs, "held job"))
    return {"reason": reason, "jobs": jobs, "message": f"left out {message}"}
