"""Which schedd an event is about. Job ids are unique for one schedd only, and most records name none."""

import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache, cached_property

from logpipe.analysis.holds.model import ADS, LOGS, SOURCES, TABLES, USERLOG
from logpipe.analysis.jobs.nodes import ADDRESS
from logpipe.analysis.series import SAME_RUN_MS
from logpipe.parsers.base import SNAPSHOT, Fields
from logpipe.stores.base import Store
from logpipe.stores.lookups import distinct_values, newest, one_of, where
from logpipe.stores.query import FIRST, LAST, AllOf, Equals, Exists, Not, Wildcard

_FIELD = "job.submit_host"
SCHEDD = "htcondor.schedd"
HOST_FIELDS = ("event.dataset", "host.name", "log.file.path", _FIELD, SCHEDD)
"""What `SubmitHosts.of` reads."""
_SHORT_NAME = re.compile(r"[a-z0-9_-]+")
_MARKERS = where((SNAPSHOT,), one_of("snapshot.dataset", (ADS, TABLES)))
_SUBMITS = where((USERLOG,), Exists(_FIELD), Equals("htcondor.event_code", 0))
"""By their code and not their action, since the embedded store scans a column faster than it follows so many hits."""
_COMMON_PAIRS = 30
_SAMPLE = 200


class SubmitHosts:
    """Gives all events of one schedd one name, its host or `name@host`, whatever the window of time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._places = cache(self._names_by_place)
        self._default = cache(self._default_for)
        self._full = cache(self._full_name)
        self._schedds = cache(self._schedds_on)
        self._schedd_places = cache(self._schedds_by_place)

    def of(self, event: Fields) -> str:
        name = event.get(SCHEDD) or self._host_of(event)
        if event["event.dataset"] in LOGS and len(self._schedds(name)) > 1:
            return _at_place(self._schedd_places(name), event) or name
        return self.whole_name(name)

    def called(self, stated: str) -> str:
        """The name of the schedd that a record or an input calls so."""
        return self.whole_name(self._full(stated.lower()))

    def whole_name(self, name: str) -> str:
        """A host stands for its schedd if it has only one."""
        schedds = [] if "@" in name else self._schedds(name.lower())
        return schedds[0] if len(schedds) == 1 else name.lower()

    def candidates(self, name: str) -> frozenset[str]:
        """The schedds that a name from `of` may stand for. Only the host of several named schedds has more than one."""
        schedds = [] if "@" in name else self._schedds(name)
        return frozenset([name] if name in schedds or not schedds else schedds)

    def may_share_reader(self, event: Fields) -> bool:
        """Whether the host that read this event's log may also have read the log of another schedd."""
        host = event["host.name"]
        is_stated = event.get(_FIELD) == host
        return (not is_stated and len(self._in_logs(host)) > 1) or len(self._schedds(self._host_of(event))) > 1

    def _host_of(self, event: Fields) -> str:
        stated, host = event.get(_FIELD), event["host.name"]
        # What a log's submit record states holds for the records beside it too, so it is not taken one by one.
        if stated and (event["event.dataset"] not in LOGS or stated == host):
            return self._full(stated.lower())
        if len(self._in_logs(host)) > 1 and (name := _at_place(self._places(host), event)):
            return self._full(name)
        return self._default(host)

    def _in_logs(self, host: str) -> list[str]:
        return self._names_in_logs.get(host, [])

    @cached_property
    def _names_in_logs(self) -> dict[str, list[str]]:
        """By the host that read them, the names that submit records state.

        A few pairs make up nearly all of the records. With those left out, a store has little or nothing to count.
        """
        names: dict[str, list[str]] = defaultdict(list)
        rest = _SUBMITS
        for _pair in range(_COMMON_PAIRS):
            if (event := newest(self._store, rest)) is None:
                return names
            names[event["host.name"]].append(event[_FIELD])
            rest = rest.narrowed(Not(AllOf(tuple(Equals(field, event[field]) for field in ("host.name", _FIELD)))))
        for (host, name), _, _ in self._store.aggregate(rest, ("host.name", _FIELD)):
            names[host].append(name)
        return names

    def _names_by_place(self, host: str) -> dict[str, str | None]:
        """For a host that read several schedds' logs: the one name that each file and folder states, or None."""
        groups = self._store.aggregate(_SUBMITS.narrowed(Equals("host.name", host)), (_FIELD, "log.file.path"))
        return _by_place(({"log.file.path": path or ""}, name.lower()) for (name, path), *_ in groups if name)

    def _schedds_on(self, host: str) -> list[str]:
        """Logs name only the host. So do the listings that version 0.1.0 stored, which end before the others begin."""
        spans = {schedd: span for (its_host, schedd), span in self._listed.items() if its_host == host}
        if not spans and (ad := newest(self._store, where((ADS,), Equals(_FIELD, host)))):
            return [ad.get(SCHEDD, host).lower()]
        unnamed = spans.pop(host, None)
        has_unnamed = unnamed and any(first_ms <= unnamed[1] + SAME_RUN_MS for first_ms, _ in spans.values())
        return [*spans, host] if has_unnamed else [*spans]

    @cached_property
    def _listed(self) -> dict[tuple[str, str], tuple[int, ...]]:
        """The times of the first and the last listing, by host and schedd."""
        groups = self._store.aggregate(_MARKERS.narrowed(Exists(_FIELD)), (_FIELD, SCHEDD), (FIRST, LAST))
        return {(host.lower(), (schedd or host).lower()): span for (host, schedd), _, span in groups}

    def _schedds_by_place(self, host: str) -> dict[str, str | None]:
        """For a host with several schedds: a log is of the one that lists a job which it saw submitted at that time."""
        owners: dict[tuple[str, str], set[str]] = defaultdict(set)
        for schedd in self._schedds(host):
            its = Not(Exists(SCHEDD)) if schedd == host else Wildcard(SCHEDD, schedd, any_case=True)
            rows = where((ADS, TABLES), Wildcard(_FIELD, host, any_case=True), its, Exists("job.submit_time"))
            for row in self._store.search(rows.narrowed(Exists("job.id")), _SAMPLE):
                owners[_submission(row)].add(schedd)
        submits = where((USERLOG,), Equals("event.action", "submit"), one_of("job.id", {job for job, _ in owners}))
        events = (event for event in self._store.search(submits) if self._host_of(event) == host)
        return _by_place((event, min(own)) for event in events if len(own := owners[_submission(event)]) == 1)

    def _default_for(self, host: str) -> str:
        """The host itself, unless all that was read there names one other schedd."""
        names = [name for name in self._in_logs(host) if not ADDRESS.fullmatch(name)]
        if not names:
            names = distinct_values(self._store, _MARKERS.narrowed(Equals("host.name", host)), _FIELD, 2)
        if not names:
            names = distinct_values(self._store, where((ADS,), Equals("host.name", host)), _FIELD, 2)
        return self._full((names[0] if len(names) == 1 else host).lower())

    def _full_name(self, name: str) -> str:
        """`submit1` is `submit1.example.org` if records name no other host that starts so."""
        if not _SHORT_NAME.fullmatch(name):
            return name
        names = distinct_values(self._store, where((*SOURCES, SNAPSHOT), Wildcard(_FIELD, f"{name}.*")), _FIELD, 2)
        return names[0].lower() if len(names) == 1 else name


def _submission(event: Fields) -> tuple[str, str]:
    """The id and the minute, which is all that a table gives."""
    return event["job.id"], event["job.submit_time"][:16]


def _places_of(event: Fields) -> tuple[str, str]:
    path = event.get("log.file.path", "")
    return path, path.rpartition("/")[0] + "/"


def _by_place(named: Iterable[tuple[Fields, str]]) -> dict[str, str | None]:
    """The one name that the events of each file and folder have, or None if they have several."""
    places: dict[str, str | None] = {}
    for event, name in named:
        for place in _places_of(event):
            places[place] = name if places.get(place, name) == name else None
    return places


def _at_place(places: dict[str, str | None], event: Fields) -> str | None:
    return next(filter(None, map(places.get, _places_of(event))), None)


def is_called(schedd: str, wanted: str) -> bool:
    """`wanted` may have wildcards, and may leave out the schedd's `name@` or the host's domain."""
    schedd, wanted = schedd.lower(), wanted.lower()
    name, at, host = schedd.rpartition("@")
    label = host.partition(".")[0]
    return any(fnmatchcase(each, wanted) for each in (schedd, host)) or wanted in (label, name + at + label)
