"""What a report is asked to cover."""

from typing import NamedTuple

from logpipe.analysis.sites import SiteFilter
from logpipe.stores.base import Store
from logpipe.stores.query import Condition
from logpipe.stores.window import ALWAYS, Window


class ReportQuestion(NamedTuple):
    """The time and the site that a report covers."""

    now_ms: int
    window: Window = ALWAYS
    site: str | None = None
    apel_site: str | None = None
    """The one site to account for, if not `site`."""
    accounting_flags: str = ""
    """With these, `logpipe accounting` gives the answer that the page shows."""

    @property
    def at_ms(self) -> int:
        """The moment that the report describes."""
        return min(self.now_ms, self.window.until_ms or self.now_ms)

    def at_site(self, store: Store) -> Condition:
        return SiteFilter(store, self.site).on("site.name")

    @property
    def is_narrowed(self) -> bool:
        return self.window != ALWAYS or self.site is not None
