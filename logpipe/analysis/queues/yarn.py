"""YARN's FairScheduler: which leaves starve, are capped or cannot start applications, and since when."""

from collections.abc import Iterator
from dataclasses import dataclass

from logpipe.analysis.queues.model import Queue, Severity, Source
from logpipe.analysis.sites import site_in
from logpipe.config.tables import QueuesConfig
from logpipe.parsers.base import Fields
from logpipe.parsers.times import iso
from logpipe.phrases import spoken
from logpipe.stores.base import Store
from logpipe.stores.lookups import VALUES_PER_QUERY, batched, having, newest_of_each, one_of, where
from logpipe.stores.query import AllOf, Condition, Equals
from logpipe.stores.window import Window, milliseconds

_DATASETS = ("yarn.queue",)
_PERIODIC = Equals("yarn.dump.source", "periodic")
_CLUSTER = ("host.name", "observer.site")
_NAME = "yarn.queue.name"
_CAPPED = "capped_by"
_STATES = ("starved_min_share", "starved_fair_share", _CAPPED, "am_blocked")

_FIRST_STEP_MS = 120_000
_LONGEST_GAP_MS = 7_200_000
"""Across a longer pause between dumps, a state is not taken to have lasted."""
_LOOK_BACK_MS = 86_400_000


@dataclass
class _Spell:
    """A state that a leaf has had in every dump from `since_ms` on."""

    state: str
    value: bool | str
    since_ms: int
    has_start: bool = False
    """The dump before showed the leaf without it."""
    is_traced: bool = False


def yarn_sources(store: Store, window: Window, site: str | None, settings: QueuesConfig) -> Iterator[Source]:
    dumps = where(_DATASETS, _PERIODIC, window.so_far().on(), *([site_in("site.name", site)] if site else []))
    for last in newest_of_each(store, dumps, *_CLUSTER):
        cluster = AllOf((_PERIODIC, *(having(field, last.get(field)) for field in _CLUSTER)))
        # The same dump may be in two files.
        this_dump = (Equals(field, last[field]) for field in ("@timestamp", "log.offset", "log.file.fingerprint"))
        leaves = list(store.search(where(_DATASETS, cluster, Equals("yarn.queue.leaf", True), *this_dump)))
        time_ms = milliseconds(last["@timestamp"])
        spells = {leaf[_NAME]: [_Spell(*state, time_ms) for state in _states(leaf).items()] for leaf in leaves}
        _trace_back(store, cluster, spells, time_ms, max(_LOOK_BACK_MS, round(settings.starved_critical_after * 2000)))
        queues = [_queue(leaf, spells[leaf[_NAME]], time_ms, settings) for leaf in leaves]
        yield Source(system="yarn", name=last["host.name"], time_ms=time_ms, oldest_ms=time_ms, queues=queues)


def _states(leaf: Fields) -> dict[str, bool | str]:
    states = {state: value for state in _STATES if (value := leaf.get(f"yarn.queue.{state}"))}
    # Demand is cut off at a queue's own cap, so a busy queue there may have more waiting than the dump shows.
    may_hide_demand = states.get(_CAPPED) == leaf[_NAME] and leaf.get("yarn.queue.runnable_apps")
    if not (may_hide_demand or _wants_more(leaf)):
        states.pop(_CAPPED, None)
    return states


def _wants_more(leaf: Fields) -> bool:
    demands = (field for field in leaf if field.startswith("yarn.queue.demand."))
    unmet = any(leaf[field] > leaf.get(field.replace(".demand.", ".usage.", 1), 0) for field in demands)
    return unmet or leaf.get("yarn.queue.pending_apps", 0) > leaf.get("yarn.queue.non_runnable_apps", 0)


def _trace_back(
    store: Store, cluster: Condition, spells: dict[str, list[_Spell]], time_ms: int, at_most_ms: int
) -> None:
    """Read earlier dumps in growing steps, and only for the leaves whose spells go on."""
    end_ms, step_ms = time_ms, _FIRST_STEP_MS
    while end_ms > (first_ms := max(time_ms - at_most_ms, 0)):
        step = Window(max(end_ms - step_ms, first_ms), end_ms)
        names = [
            name
            for name, own in spells.items()
            if any(not spell.is_traced and spell.since_ms - end_ms <= _LONGEST_GAP_MS for spell in own)
        ]
        for some in batched(names, VALUES_PER_QUERY):
            for leaf in store.search(where(_DATASETS, cluster, step.on(), one_of(_NAME, some))):
                _extend(spells[leaf[_NAME]], leaf)
        end_ms, step_ms = end_ms - step_ms, step_ms * 2


def _extend(spells: list[_Spell], leaf: Fields) -> None:
    time_ms, states = milliseconds(leaf["@timestamp"]), _states(leaf)
    for spell in spells:
        if spell.is_traced or spell.since_ms - time_ms > _LONGEST_GAP_MS:
            spell.is_traced = True
        elif states.get(spell.state) == spell.value:
            spell.since_ms = time_ms
        else:
            spell.is_traced = spell.has_start = True


def _queue(leaf: Fields, spells: list[_Spell], time_ms: int, settings: QueuesConfig) -> Queue:
    pending, kept_back = leaf.get("yarn.queue.pending_apps", 0), leaf.get("yarn.queue.non_runnable_apps", 0)
    words = [f"{_described(spell, leaf)} {_lasting(spell, time_ms)}" for spell in spells]
    if not spells and _wants_more(leaf):
        words.append("waits for free resources, and is neither starved nor capped")
    if kept_back:
        words.append(f"maxRunningApps keeps back {kept_back:,}")
    if words:
        used, wanted = (leaf.get(f"yarn.queue.{name}.memory_mb", 0) / 1024 for name in ("usage", "demand"))
        words.append(f"has {used:,.0f} of {wanted:,.0f} GiB wanted" if wanted > used else f"has {used:,.0f} GiB")
        words += [f"{pending:,} application{'s' * (pending > 1)} pending"] if pending else []
    # A cap is the operator's own choice, and explains why the queue gets no more.
    is_capped = any(spell.state == _CAPPED for spell in spells)
    is_long = any(time_ms - spell.since_ms >= settings.starved_critical_after * 1000 for spell in spells)
    severity: Severity = "ok" if not spells else "critical" if is_long and not is_capped else "warning"
    return Queue(
        name=leaf[_NAME],
        severity=severity,
        why="; ".join(words),
        pending=pending,
        held=0,
        running=max(leaf.get("yarn.queue.runnable_apps", 0) - (pending - kept_back), 0),
        details={
            "capped_by": next((spell.value for spell in spells if spell.state == _CAPPED), None),
            "states": {
                spell.state: {"since": iso(spell.since_ms), "or_earlier": not spell.has_start} for spell in spells
            },
        },
    )


def _described(spell: _Spell, leaf: Fields) -> str:
    if spell.state == _CAPPED:
        return (
            "capped by its own MaxShare" if spell.value == leaf[_NAME] else f"capped by the MaxShare of {spell.value}"
        )
    if spell.state == "am_blocked":
        return "blocked by its AM share"
    return f"starved of its {'min' if spell.state == 'starved_min_share' else 'fair'} share"


def _lasting(spell: _Spell, time_ms: int) -> str:
    if spell.since_ms == time_ms:
        return "since this dump" if spell.has_start else "(no earlier dump)"
    return f"for {'' if spell.has_start else 'at least '}{spoken(time_ms - spell.since_ms)}"
