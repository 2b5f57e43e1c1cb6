"""Which months `correlate` has to audit again.

A job's lines can lie 29 days apart, so each new line bears on the last month or two. These recent months are audited
together whenever anything changes. An earlier month is audited when something changes within 29 days of it, or when the
audit of the recent months finds a change that reaches further.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from logpipe.analysis.accounting import periods
from logpipe.analysis.accounting.batch_system import SYSTEMS
from logpipe.analysis.accounting.folders import paths_in
from logpipe.analysis.accounting.loading import MARGIN_MS
from logpipe.analysis.accounting.messages import message_files
from logpipe.analysis.accounting.rows import BATCH, BLAH, LSB_ACCT
from logpipe.analysis.accounting.sites import Site
from logpipe.analysis.rows.bookmarks import Bookmark
from logpipe.causes.model import digest
from logpipe.parsers.apel.log import DATASET as LOGS
from logpipe.parsers.apel.pbs import DELETION
from logpipe.parsers.base import UNPARSED
from logpipe.parsers.times import DAY_MS
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest, where
from logpipe.stores.query import Exists
from logpipe.stores.window import ALWAYS, Window, event_ms

_DIGITS = 16


class AuditRevision:
    """Compares all that the audit depends on with how it was when the rows in `outputs` were last written.

    Time turns a pending job into a lost one, and shows that an agent is silent. So each new hour is a change too.
    """

    def __init__(self, store: Store, sites: Sequence[Site], now: int, outputs: Sequence[str], rebuild: bool) -> None:
        self._store = store
        self._lines = (BLAH, BATCH, DELETION, *[LSB_ACCT] * bool(sites or newest(store, where((BLAH,)))))
        last = newest(store, where(self._lines, Window(until_ms=now * 1000).on()))
        datasets = sorted({*self._lines, LOGS, *(SYSTEMS if last else ())})
        recipe = _digest([*datasets, *map(_settings, sites)])
        self._bookmark = Bookmark(store, "accounting", datasets, recipe, outputs=outputs, rebuild=rebuild)
        self._before = dict(self._bookmark.notes)
        self._bookmark.notes |= {
            "hour": now // periods.HOUR,
            "files": _files_by_day(sites),
            "messages": _digest(
                _stamps(path for site in sites for top in site.published for path in message_files(top))
            ),
            "unparsed": store.count(where((UNPARSED,), Exists("apel.dataset"))),
        }
        self._start_ms = periods.whole_months(Window(event_ms(last)).widened(MARGIN_MS)).since_ms if last else None

    @property
    def is_due(self) -> bool:
        bookmark = self._bookmark
        return bookmark.changed is None or bool(bookmark.changed or bookmark.tampered) or bookmark.notes != self._before

    def recent(self) -> Window:
        """The recent months, or all if the store has no line before them."""
        if self._start_ms and not newest(self._store, where(self._lines, Window(until_ms=self._start_ms).on())):
            self._start_ms = None
        return Window(self._start_ms)

    def earlier(self, far_reaching: Iterable[object]) -> list[Window]:
        """The other months to audit, given what the audit of the recent ones says may bear on any month."""
        notes, changed, tampered = self._bookmark.notes, self._bookmark.changed, self._bookmark.tampered
        notes["all"] = _digest([self._start_ms, notes["messages"], notes["unparsed"], *far_reaching])
        if changed is None or tampered is None or notes["all"] != self._before["all"]:
            return self._before_recent([ALWAYS])
        days = {int(day) for day, _ in notes["files"].items() ^ self._before["files"].items()}
        near = [*changed.windows(), *(Window(day * DAY_MS, (day + 1) * DAY_MS) for day in days)]
        return self._before_recent([*(each.widened(MARGIN_MS) for each in near), *tampered.windows()])

    def save(self) -> None:
        self._bookmark.save()

    def _before_recent(self, windows: list[Window]) -> list[Window]:
        """Their whole months before the recent ones, joined where they touch."""
        joined: list[Window] = []
        end_ms = self._start_ms or 0
        for since_ms, until_ms in sorted(map(periods.whole_months, windows), key=lambda each: each.since_ms or 0):
            if (since_ms or 0) >= end_ms:
                break
            until_ms = min(until_ms or end_ms, end_ms)
            if joined and (since_ms or 0) <= (reached_ms := joined[-1].until_ms or 0):
                since_ms, until_ms = joined.pop().since_ms, max(until_ms, reached_ms)
            joined.append(Window(since_ms, until_ms))
        return joined


def _settings(site: Site) -> object:
    specs = [(spec.ce, str(spec.benchmark), spec.start, spec.stop) for spec in site.specs]
    paths = [*(each.path for each in site.clients), *(each.path for each in site.parsers)]
    return site.name, specs, site.published, list(_stamps(paths))


def _files_by_day(sites: Sequence[Site]) -> dict[str, str]:
    """A digest of the files in APEL's folders, by the number of the day on which they last changed."""
    folders = (folder for site in sites for each in site.parsers for folder in (each.blah, each.batch) if folder)
    found: dict[str, list[object]] = {}
    for stamp in sorted(_stamps(Path(path) for folder in folders for path in paths_in(folder))):
        found.setdefault(str(stamp[1] // 10**6 // DAY_MS), []).append(stamp)
    return {day: _digest(stamps) for day, stamps in found.items()}


def _stamps(paths: Iterable[Path]) -> Iterator[tuple[str, int, int, int]]:
    for path in paths:
        with suppress(OSError):
            stat = path.stat()
            yield str(path), stat.st_mtime_ns, stat.st_size, stat.st_mode


def _digest(parts: Iterable[object]) -> str:
    return digest(repr(list(parts)), _DIGITS)
