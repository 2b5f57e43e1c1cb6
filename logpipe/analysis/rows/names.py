"""Remembers the names of schedds and the sites of CEs that a derivation went by.

An ad of June can rename the host of a hold in March. So each round asks for the same names again, and derives
everything anew if one has changed.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from logpipe.analysis.jobs.facts import JobLookup
from logpipe.analysis.jobs.schedds import HOST_FIELDS, SubmitHosts
from logpipe.analysis.sites import SITE_FIELDS, CeSites
from logpipe.parsers.base import Fields, present
from logpipe.stores.base import Store

_PATH = "log.file.path"
_MOST_PATHS = 1000
"""Each job can have a log of its own. Past this many questions, a path is noted only if it makes a difference."""

_Noted = dict[tuple[str | None, ...], Any]


class NotingLookup(JobLookup):
    """A `JobLookup` that notes each distinct question about a host or a site, with its answer."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._noted: dict[str, _Noted] = {"of": {}, "whole_name": {}, "site": {}}
        self.hosts = _NotingHosts(store, self._noted["of"], self._noted["whole_name"])
        self.sites = sites = _NotingSites(store, self._noted["site"])
        self._askers: dict[str, Callable[[Sequence[Any]], object]] = {
            "of": lambda values: self.hosts.of(present(dict(zip(HOST_FIELDS, values, strict=True)))),
            "whole_name": lambda values: self.hosts.whole_name(values[0]),
            "site": lambda values: sites.noted(present(dict(zip(SITE_FIELDS, values, strict=True)))),
        }

    def agrees_with(self, saved: Iterable[Sequence[Any]]) -> bool:
        """Whether the answers of `as_data` still hold. It notes those questions too."""
        return all(self._askers[kind](question) == answer for kind, question, answer in saved)

    def trust(self, saved: Iterable[Sequence[Any]]) -> None:
        """Take those answers as they are, since no event has changed."""
        for kind, question, answer in saved:
            self._noted[kind][tuple(question)] = answer

    def as_data(self) -> list[Sequence[Any]]:
        noted = ((kind, *item) for kind, own in self._noted.items() for item in own.items())
        return sorted(noted, key=str)


class _NotingHosts(SubmitHosts):
    """Notes the schedd of each kind of event."""

    def __init__(self, store: Store, by_event: _Noted, by_name: _Noted) -> None:
        super().__init__(store)
        self._by_event, self._by_name = by_event, by_name

    def of(self, event: Fields) -> str:
        question = tuple(map(event.get, HOST_FIELDS))
        if (name := self._by_event.get(question)) is None:
            name = super().of(event)
            is_plain = len(self._by_event) > _MOST_PATHS and _PATH in event
            if not (is_plain and name == self.of({key: value for key, value in event.items() if key != _PATH})):
                self._by_event[question] = name
        return str(name)

    def whole_name(self, name: str) -> str:
        whole = self._by_name[name,] = super().whole_name(name)
        return whole


class _NotingSites(CeSites):
    """Notes what decides the site of each kind of event."""

    def __init__(self, store: Store, by_event: _Noted) -> None:
        super().__init__(store)
        self._by_event = by_event

    def of(self, event: Fields) -> str | None:
        self.noted(event)
        return super().of(event)

    def is_default(self, event: Fields) -> bool:
        return bool(self.noted(event)[0])

    def noted(self, event: Fields) -> list[Any]:
        question = tuple(map(event.get, SITE_FIELDS))
        if (answer := self._by_event.get(question)) is None:
            answer = [super().is_default(event), self.registered.get(event.get("ce.host", ""))]
            self._by_event[question] = answer
        return list(answer)
