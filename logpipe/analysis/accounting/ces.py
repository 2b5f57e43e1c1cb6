"""Which CE a job came through, also where no blah line says so."""

from functools import cache
from typing import NamedTuple

from logpipe.analysis.accounting.rows import short_name
from logpipe.parsers.apel.blah import ce_fields


class JobOrigin(NamedTuple):
    """What a job's records say about its CE. Either part can be empty."""

    ce: str
    """The CE id of its blah line."""
    schedd: str
    """The short name of the schedd that ran it."""


class CeHosts:
    """Names the CE of a blah line, or else the site's CE that has the job's schedd, or else the site's only CE."""

    def __init__(self) -> None:
        self._by_site: dict[str, set[str]] = {}
        self.of = cache(self._of)
        """Takes a site's name and a `JobOrigin`, once all CEs are added. The answer is empty if nothing tells."""

    def add(self, site: str, host: str) -> None:
        if host:
            self._by_site.setdefault(site, set()).add(host)

    def _of(self, site: str, origin: JobOrigin) -> str:
        if host := ce_fields(origin.ce.strip()).get("ce.host"):
            return str(host)
        hosts = self._by_site.get(site, set())
        hosts = {host for host in hosts if short_name(host) == origin.schedd} or hosts
        return min(hosts) if len(hosts) == 1 else ""
