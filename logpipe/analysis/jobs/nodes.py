"""Which worker node a record is about. Every command goes by these."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from logpipe.parsers.base import Fields

ADDRESS = re.compile(r"[0-9.]+|.*:.*")
"""An IP address, which an old event log gives in place of a name."""

_SLOT_IN_REASON = re.compile(
    r"(?:Error from (?:starter on )?|execution point )(?:[\w.-]{1,200}+@){1,3}([\w-][\w.-]{0,252}+)", re.ASCII
)


def nodes_of(event: Fields) -> tuple[str, ...]:
    """HTCondor's are host names, in any case. The other batch systems have names of their own, where case counts."""
    if "job.exec_hosts" not in event:
        return ()
    names = event["job.exec_hosts"]
    return tuple(sorted(set(map(str.lower, names) if event["event.dataset"].startswith("htcondor.") else names)))


@lru_cache(maxsize=1024)
def node_in(reason: str | None) -> str | None:
    """The host of the slot that a hold reason names, as in `Error from slot1_2@glidein_7@wn01: ...`."""
    match = _SLOT_IN_REASON.search(reason or "")
    return match[1].rstrip(".").lower() if match else None


def whole_names(nodes: Iterable[str]) -> dict[str, str]:
    """For each short name that starts just one of the longer ones, that name: `wn01` is `wn01.example.org`."""
    longer: dict[str, set[str]] = defaultdict(set)
    for node in nodes:
        if "." in node and not ADDRESS.fullmatch(node):
            longer[node.partition(".")[0]].add(node)
    return {short: min(names) for short, names in longer.items() if len(names) == 1}
