"""Which queue the line of a daemon is about. It gives a job's id alone, and one host may have two schedds."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

from logpipe.analysis.holds.model import GRIDMANAGER, USERLOG
from logpipe.analysis.jobs.schedds import SubmitHosts, is_called
from logpipe.parsers.base import Fields, present
from logpipe.parsers.htcondor.daemons import DAGMAN, OF_A_QUEUE, ROUTER, SCHEDD, SHADOW
from logpipe.parsers.htcondor.daemons import DATASET as DAEMONS
from logpipe.stores.base import Store
from logpipe.stores.lookups import having, newest, one_of, where
from logpipe.stores.query import AllOf, AnyOf, Condition, Equals, Exists, Not, Query, Wildcard

_HOST = "job.submit_host"
_PATH = "log.file.path"
_PLACE_FIELDS = ("host.name", _PATH, _HOST, "process.name")
"""What `DaemonHosts.of` reads."""
_OF_HTCONDOR_CE = ("*/condor-ce/*", "command:*condor_ce_*")
IN_CE_QUEUE = AnyOf(tuple(Wildcard(_PATH, pattern) for pattern in _OF_HTCONDOR_CE))


def is_in_ce_queue(event: Fields) -> bool:
    """HTCondor-CE has a schedd of its own, with folders of its own, often beside the batch system's on one host."""
    return _is_of_htcondor_ce(event.get(_PATH, ""))


@lru_cache(4096)
def _is_of_htcondor_ce(path: str) -> bool:
    return any(Wildcard(_PATH, pattern).regex.match(path) for pattern in _OF_HTCONDOR_CE)


def is_on_host(schedd: str, host: str) -> bool:
    """Either name may lack its domain."""
    return is_called(schedd, host) or schedd.rpartition("@")[2] == host.partition(".")[0]


class DaemonHosts:
    """Names the schedd of a daemon's line as `SubmitHosts` names it, but only from the line's own folder.

    The logs of a submit host and of a CE may have been copied to one machine, and both have a job 1.0.
    """

    def __init__(self, store: Store, hosts: SubmitHosts) -> None:
        self._store = store
        self._hosts = hosts
        self._in_folder = cache(self._name_in_folder)

    def of(self, event: Fields) -> str:
        if _HOST in event:
            return self._hosts.called(event[_HOST])
        folder = event[_PATH].rpartition("/")[0] + "/"
        return self._in_folder(event["host.name"], folder, event.get("process.name") == DAGMAN, is_in_ce_queue(event))

    def places(self, query: Query) -> Iterator[tuple[str, Condition]]:
        """For each file that has such lines: its schedd, and the condition that picks its lines."""
        for group in self._store.aggregate(query, _PLACE_FIELDS, ()):
            place = dict(zip(_PLACE_FIELDS, group.key, strict=True))
            yield self.of(present(place)), AllOf(tuple(map(having, _PLACE_FIELDS, group.key)))

    def _name_in_folder(self, host: str, folder: str, is_of_a_user: bool, is_of_ce: bool) -> str:
        read_there, beside = Equals("host.name", host), _in(folder)
        own = one_of("process.name", OF_A_QUEUE)
        if named := newest(self._store, where((DAEMONS,), read_there, beside, own, Exists(_HOST))):
            return self._hosts.called(named[_HOST])
        if log := newest(self._store, where((USERLOG, GRIDMANAGER), read_there, beside)):
            return self._hosts.of(log)
        # With the logs of a schedd in another folder too, nothing says which of the two is this host's own.
        elsewhere = (
            read_there,
            Not(Wildcard(_PATH, f"{_plain(folder)}*")),
            IN_CE_QUEUE if is_of_ce else Not(IN_CE_QUEUE),
        )
        rivals = (
            where((GRIDMANAGER,), *elsewhere),
            where((DAEMONS,), *elsewhere, one_of("process.name", (SCHEDD, ROUTER, SHADOW))),
        )
        is_unknown = not is_of_a_user and any(newest(self._store, query) for query in rivals)
        return f"{host.lower()}:{folder}" if is_unknown else self._hosts.called(host)


def _in(folder: str) -> Condition:
    return AllOf((Wildcard(_PATH, f"{_plain(folder)}*"), Not(Wildcard(_PATH, f"{_plain(folder)}*/*"))))


def _plain(text: str) -> str:
    return re.sub(r"[\\*?]", r"\\\g<0>", text)
