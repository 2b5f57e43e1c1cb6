"""An incident split by submit host and CE, so that a filter for one site or CE can show its share."""

from collections import Counter
from typing import Any

from logpipe.analysis.outages.model import DOWN, Incident, Signal, grouped, span_of
from logpipe.parsers.times import iso

Data = dict[str, Any]
_Place = tuple[str | None, str | None, str | None]
"""A submit host, a CE and a site."""


def places_of(incident: Incident) -> list[Data]:
    """The holds and the gridmanager's errors at each place. Every one of the incident's sites has a place."""
    holds: Counter[_Place] = Counter((hold.submit_host, hold.ce, hold.site) for hold in incident.holds)
    known = [(each.host, each.site) for each in incident.downtimes]
    known += [(each.ce, each.site) for each in incident.signals if each.ce]
    sites: dict[str | None, str] = {ce: site for ce, site in known if site}
    signals: dict[_Place, list[Signal]] = grouped(
        incident.signals, lambda each: (each.host, each.ce, each.site or sites.get(each.ce))
    )
    places = {*holds, *signals}
    own_ce = incident.subject if incident.scope == "ce" else None
    places |= {(None, own_ce, site) for site in set(incident.sites) - {site for *_, site in places}}
    return [
        {
            **dict(zip(("submit_host", "ce", "site"), place, strict=True)),
            "holds": holds[place],
            "errors": _errors(signals.get(place, [])),
        }
        for place in sorted(places, key=lambda place: [name or "" for name in place])
    ]


def _errors(signals: list[Signal]) -> list[Data]:
    """One for each cause, in the words of its first occurrence."""
    logged = sorted((each for each in signals if each.lines or each.kind == DOWN), key=_order)
    return [_error(alike) for alike in grouped(logged, lambda each: each.kind).values()]


def _order(signal: Signal) -> tuple[int, str, str]:
    return signal.start_ms, signal.kind, signal.message


def _error(alike: list[Signal]) -> Data:
    first, until_ms = alike[0], span_of(alike).until_ms
    return {
        "example": "The CE is down" if first.kind == DOWN else first.message,
        "failure_lines": sum(each.lines for each in alike),
        "start": iso(first.start_ms),
        "end": None if until_ms is None else iso(until_ms - 1),
    }
