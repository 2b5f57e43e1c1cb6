"""Which site a CE belongs to, and what `--site` matches. Every command goes by these."""

from functools import cache, cached_property

from logpipe.analysis.holds.model import LOGS
from logpipe.parsers.base import Fields
from logpipe.parsers.downtime.replies import DATASET as DOWNTIMES
from logpipe.parsers.times import DAY_MS
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest, newest_of_each, one_of, where
from logpipe.stores.query import LAST, AllOf, AnyOf, Condition, Equals, Wildcard
from logpipe.stores.window import Window, milliseconds

SITE_FIELDS = ("ce.host", "site.name", "observer.site", "job.queue")
"""What `CeSites.of` reads."""


class CeSites:
    """Tells the site of a grid job's CE from the site of the input that read the job's records."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._newest = cache(self._newest_by_input)

    def of(self, event: Fields) -> str | None:
        """The site by `[sites]` or by the record itself, or else the one that declares the CE's downtimes."""
        site: str | None = event.get("site.name")
        return site if site and not self.is_default(event) else self.registered.get(event.get("ce.host", ""))

    def is_default(self, event: Fields) -> bool:
        """Whether the event has its input's site only for lack of a better one.

        Version 0.1.0 also gave that site to events that name a CE. It shows where the same input has stopped doing so,
        or where the inputs of two sites each claim the CE.
        """
        own = event.get("observer.site")
        if event.get("site.name") != own or "job.queue" in event:
            return False
        if "ce.host" not in event:
            return True
        sites = self._newest(event["ce.host"])
        return sites.get(own, own) is None or any(site and site == its != own for its, site in sites.items())

    @cached_property
    def registered(self) -> dict[str, str]:
        """The site of each host, by its latest downtime."""
        groups = self._store.aggregate(where((DOWNTIMES,)), ("ce.host", "site.name"), (LAST,))
        return dict(group.key for group in sorted(groups, key=lambda group: group.metrics) if all(group.key))

    def _newest_by_input(self, ce: str) -> dict[str | None, str | None]:
        """For each input's site, the site that it gave the CE last, within the CE's last day."""
        query = where(LOGS, Equals("ce.host", ce))
        if (last := newest(self._store, query)) is None:
            return {}
        day = Window(max(milliseconds(last["@timestamp"]) - DAY_MS, 0)).on()
        events = newest_of_each(self._store, query.narrowed(day), "observer.site")
        return {event.get("observer.site"): event.get("site.name") for event in events}


class SiteFilter:
    """`--site`: a name in any case, in which `*` and `?` are wildcards. With no name, everything passes."""

    def __init__(self, store: Store, name: str | None) -> None:
        self.name = name
        self._ce_sites = CeSites(store)

    def has(self, site: str | None, ce: str | None = None) -> bool:
        """Whether something with that site, or at that CE, passes."""
        return is_site(self.name, site) or (ce is not None and ce in self.ces)

    @cached_property
    def ces(self) -> set[str]:
        """The hosts whose downtimes the site declares."""
        return {ce for ce, site in self._ce_sites.registered.items() if is_site(self.name, site)}

    def on(self, *fields: str) -> Condition:
        """The same test for a store, where any of `fields` may name the site."""
        if self.name is None:
            return AllOf()
        return AnyOf((*(site_in(field, self.name) for field in fields), one_of("ce.host", sorted(self.ces))))


def site_in(field: str, name: str) -> Wildcard:
    return Wildcard(field, name.replace("\\", "\\\\"), any_case=True)


def at_ce(name: str) -> Condition:
    """`--ce` as a test for a store. The name may have wildcards, or be the host's first label."""
    return AnyOf(tuple(Wildcard("ce.host", each.replace("\\", ""), any_case=True) for each in (name, f"{name}.*")))


def is_site(name: str | None, site: str | None) -> bool:
    return name is None or (site is not None and bool(site_in("site.name", name).regex.match(site)))
