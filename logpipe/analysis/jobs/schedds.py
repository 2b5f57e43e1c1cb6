"""Which submit host an event is about. Job ids are unique per submit host only, and most records name none."""

import re
from functools import cache

from logpipe.analysis.holds.model import ADS, LOGS, SOURCES, TABLES, USERLOG
from logpipe.parsers.base import SNAPSHOT, Fields
from logpipe.stores.base import Store
from logpipe.stores.lookups import distinct_values, one_of, where
from logpipe.stores.query import Equals, Exists, Query, Wildcard

_FIELD = "job.submit_host"
HOST_FIELDS = ("event.dataset", "host.name", "log.file.path", _FIELD)
"""What `SubmitHosts.of` reads."""
_ADDRESS = re.compile(r"[0-9.]+|.*:.*")
_SHORT_NAME = re.compile(r"[a-z0-9_-]+")
_MAX_NAMES = 50


class SubmitHosts:
    """Gives all events of one schedd one name. The answers do not depend on any window of time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._in_logs = cache(self._names_in_logs)
        self._places = cache(self._names_by_place)
        self._default = cache(self._default_for)
        self._full = cache(self._full_name)

    def of(self, event: Fields) -> str:
        stated, host = event.get(_FIELD), event["host.name"]
        # What a log's submit record states holds for the records beside it too, so it is not taken one by one.
        if stated and (event["event.dataset"] not in LOGS or stated == host):
            return self._full(stated.lower())
        if len(self._in_logs(host)) > 1:
            path = event.get("log.file.path", "")
            for place in (path, _folder(path)):
                if name := self._places(host).get(place):
                    return self._full(name)
        return self._default(host)

    def _names_in_logs(self, host: str) -> list[str]:
        return distinct_values(self._store, _submits(host), _FIELD, _MAX_NAMES)

    def _names_by_place(self, host: str) -> dict[str, str | None]:
        """For a host that read several schedds' logs: the one name that each file and folder states, or None."""
        places: dict[str, str | None] = {}
        for event in self._store.select(_submits(host), (_FIELD, "log.file.path")):
            name, path = event[_FIELD].lower(), event.get("log.file.path", "")
            for place in (path, _folder(path)):
                places[place] = name if places.get(place, name) == name else None
        return places

    def _default_for(self, host: str) -> str:
        """The host itself, unless all that was read there names one other schedd."""
        names = [name for name in self._in_logs(host) if not _ADDRESS.fullmatch(name)]
        if not names:
            listings = where((SNAPSHOT,), Equals("host.name", host), one_of("snapshot.dataset", (ADS, TABLES)))
            names = distinct_values(self._store, listings, _FIELD, 2)
        if not names:
            names = distinct_values(self._store, where((ADS,), Equals("host.name", host)), _FIELD, 2)
        return self._full((names[0] if len(names) == 1 else host).lower())

    def _full_name(self, name: str) -> str:
        """`submit1` is `submit1.example.org` if records name no other host that starts so."""
        if not _SHORT_NAME.fullmatch(name):
            return name
        names = distinct_values(self._store, where((*SOURCES, SNAPSHOT), Wildcard(_FIELD, f"{name}.*")), _FIELD, 2)
        return names[0].lower() if len(names) == 1 else name


def _submits(host: str) -> Query:
    return where((USERLOG,), Equals("event.action", "submit"), Equals("host.name", host), Exists(_FIELD))


def _folder(path: str) -> str:
    return path.rpartition("/")[0] + "/"
