"""`holds --ids`. Its lines go to a shell, so nothing from a log gets into one unless it is a plain name or id."""

import logging
import re
from collections.abc import Sequence

from logpipe.analysis.holds.model import Hold
from logpipe.analysis.holds.report import jobs_by_host
from logpipe.cli.render.terminal import print_csv, print_json, say
from logpipe.phrases import counted
from logpipe.stores.lookups import batched

log = logging.getLogger(__name__)

_HOST = re.compile(r"[a-z0-9][a-z0-9._:-]*")
_JOB = re.compile(r"[0-9]+\.[0-9]+")
_JOBS_PER_LINE = 200
"""A terminal takes a pasted line of up to 4,096 bytes."""


def print_jobs(holds: Sequence[Hold], as_json: bool, as_csv: bool, with_routine: bool) -> None:
    """Jobs that a person held, or that are spooling, are not for releasing along with the rest."""
    wanted = [hold for hold in holds if with_routine or not (hold.cause and hold.cause.is_routine)]
    if routine := len(holds) - len(wanted):
        log.info("left out %s held on purpose or spooling; --category user lists them", counted(routine, "job"))
    safe = [hold for hold in wanted if _HOST.fullmatch(hold.submit_host) and _JOB.fullmatch(hold.job_id or "")]
    if unsafe := len(wanted) - len(safe):
        log.warning("left out %s with no usable job id or submit host", counted(unsafe, "held job"))
    hosts = jobs_by_host(safe)
    if as_json:
        print_json({"submit_hosts": hosts}, indent=True)
    elif as_csv:
        print_csv(("submit_host", "job_id"), ((host, job) for host, jobs in hosts.items() for job in jobs))
    else:
        for host, jobs in hosts.items():
            for line in batched(jobs, _JOBS_PER_LINE):
                say(f"condor_release -name {host} {' '.join(line)}")
    if not holds:
        log.info("no held jobs")
