"""The rows that `correlate` stores for Kibana: each hour's counts of jobs, and each day's suspect nodes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from logpipe.analysis.rates.advice import suspects_in
from logpipe.analysis.rates.naming import nodes_by_place
from logpipe.analysis.rates.runs import Fate
from logpipe.analysis.rates.stored import StoredRuns
from logpipe.analysis.rates.table import FATE, IS_BAD, JOB_FATE, JOB_START, RunTable
from logpipe.analysis.rows.bookmarks import MissingPageError, few, windows_of, within
from logpipe.causes.model import digest
from logpipe.delivery.reconcile import Changes, reconcile, with_unchanged
from logpipe.parsers.base import Fields, present
from logpipe.parsers.times import DAY_MS, HOUR_MS, iso
from logpipe.schema import RATE, SUSPECT
from logpipe.stores.base import Store, month_of
from logpipe.stores.window import ALWAYS, Window

_KEY_DIGITS = 24
_COUNTED = {Fate.SUCCEEDED: "rate.succeeded", Fate.FAILED: "rate.failed", Fate.HELD: "rate.held"}


def store_rates(store: Store, rebuild: bool = False) -> list[Changes]:
    try:
        return _store(store, StoredRuns(store, rebuild=rebuild))
    except MissingPageError:
        return _store(store, StoredRuns(store, rebuild=True))


def _store(store: Store, runs: StoredRuns) -> list[Changes]:
    hours_ms = [hour_ms for day_ms in sorted(runs.touched_ms) for hour_ms in runs.revise(day_ms)]
    if (tampered := runs.bookmark.tampered) is None:
        counted = judged = [ALWAYS]
    else:
        counted = few(windows_of([*hours_ms, *tampered.starts_ms([RATE])], HOUR_MS))
        # A day is judged together with the one before.
        judged = few(
            windows_of([*hours_ms, *(each + DAY_MS for each in hours_ms), *tampered.starts_ms([SUSPECT])], DAY_MS)
        )
    changes = [
        _reconciled(store, RATE, counted, partial(_rate_rows, runs)),
        _reconciled(store, SUSPECT, judged, partial(_suspect_rows, runs)),
    ]
    runs.bookmark.save()
    return changes


def _reconciled(store: Store, dataset: str, spans: list[Window], rows: Callable[[Window], Iterable[Fields]]) -> Changes:
    if not spans:
        return with_unchanged(store, Changes(dataset))
    first_kept = store.expired().get(dataset, "")
    kept = (row for span in spans for row in rows(span) if month_of(row["@timestamp"]) >= first_kept)
    return with_unchanged(
        store, reconcile(store, dataset, kept, within(each.widened(0) for each in spans), monthly=True)
    )


def _rate_rows(runs: StoredRuns, span: Window) -> Iterator[Fields]:
    for day_ms in runs.days_ms(span):
        for hour_ms, table in runs.within(Window(day_ms, day_ms + DAY_MS)).within(span).hours():
            yield from _rows_of_hour(hour_ms, table)


def _rows_of_hour(hour_ms: int, table: RunTable) -> Iterator[Fields]:
    """With a node on each row, there would be about as many rows as jobs. So only those of failures have one."""
    sums: dict[tuple[int, int | None, int], Counter[str]] = defaultdict(Counter)
    for at, marks in enumerate(table.marks):
        own = sums[table.owner[at], table.place[at] if IS_BAD[marks] else None, table.failure[at]]
        own["rate.started"] += bool(marks & JOB_START)
        own["lost"] += table.lost[at]
        if marks & JOB_FATE and marks & FATE in _COUNTED:
            own[_COUNTED[Fate(marks & FATE)]] += 1
    labels = table.labels
    for (owner, place, failure), own in sums.items():
        if own.total():
            site, ce, user = labels.value(owner)
            key = b" ".join(labels.texts[each] for each in (owner, place, failure) if each is not None).decode()
            row = {
                "@timestamp": iso(hour_ms),
                "event.id": digest(f"{hour_ms} {key}", _KEY_DIGITS),
                "site.name": site,
                "ce.host": ce,
                "user.name": user,
                "rate.node": None if place is None else labels.value(place)[-1],
                "rate.failure": labels.value(failure),
            }
            counts = {name: own[name] for name in ("rate.started", *_COUNTED.values())}
            yield present(row) | counts | {"rate.lost_core_hours": own["lost"] / 3600}


def _suspect_rows(runs: StoredRuns, span: Window) -> Iterator[Fields]:
    for day_ms in runs.days_ms(span):
        table = runs.within(Window(day_ms - DAY_MS, day_ms + DAY_MS))
        for node, suspect in suspects_in(table, nodes_by_place(table.places())).items():
            if suspect["last_failure"] >= iso(day_ms):
                row = {
                    "@timestamp": suspect["last_failure"],
                    "event.id": digest(f"{day_ms} {node.system} {node.site} {node.name}", _KEY_DIGITS),
                    "message": suspect["evidence"],
                    "site.name": node.site,
                    "ce.host": suspect["ce"],
                    "rate.node": [node.name],
                    "rate.failure": suspect["commonest_failure"]["name"],
                }
                yield present(
                    row | {f"suspect.{key}": suspect[key] for key in ("since", "jobs", "failed", "held", "drain")}
                )
