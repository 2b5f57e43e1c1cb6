"""Gives each site one name, whatever a record calls it."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from logpipe.parsers.base import Fields


class Sites:
    """Looks an event's CE host or PanDA queue up in the `[sites]` table.

    A whole name wins over patterns, which are tried in order.
    """

    def __init__(self, table: Mapping[str, str]) -> None:
        self._table = {key.lower(): site for key, site in table.items()}
        self._lookup = lru_cache(maxsize=4096)(self._match)

    def of(self, event: Fields, input_site: str | None = None) -> str | None:
        """Where the job runs: by the table, else as the record says, else the input's site unless it went to a CE."""
        stated: str | None = event.get("site.name")
        # APEL joins on the site, which must be the same on a blah line (with a CE) and its batch line (with none).
        if event["event.dataset"].startswith("apel."):
            return stated or input_site
        if self._table:
            panda_queue = event.get("job.queue") if event["event.dataset"].startswith("htcondor.") else None
            for name in (event.get("ce.host"), stated, panda_queue):
                if name and (site := self._lookup(name)):
                    return site
        return stated or (None if "ce.host" in event else input_site)

    def _match(self, name: str) -> str | None:
        name = name.lower()
        patterns = (site for pattern, site in self._table.items() if fnmatchcase(name, pattern))
        return self._table.get(name) or next(patterns, None)
