"""Gives incidents ids that last while late data moves their edges."""

from typing import NamedTuple

from logpipe.analysis.outages.model import HOUR_MS, Incident, grouped, overlap
from logpipe.causes.model import digest
from logpipe.schema import INCIDENT
from logpipe.stores.base import Store
from logpipe.stores.lookups import where
from logpipe.stores.window import Window, milliseconds

_DIGITS = 12


class Stored(NamedTuple):
    """An incident as `correlate` last wrote it."""

    id: str
    scope: str
    subject: str
    seen: Window
    """From its start to the last sign of it."""


def read_stored(store: Store) -> list[Stored]:
    """Oldest first."""
    return [
        Stored(
            row["event.id"],
            row["incident.scope"],
            row["incident.subject"],
            Window(milliseconds(row["@timestamp"]), milliseconds(row["incident.last_seen"]) + 1),
        )
        for row in store.search(where((INCIDENT,)))
    ][::-1]


def give_ids(incidents: list[Incident], stored: list[Stored], margin_ms: int) -> None:
    """Keep the id of the oldest stored incident of the same subject and time. `incidents` come oldest first."""
    unclaimed = grouped(stored, lambda each: (each.scope, each.subject))
    taken = {each.id for each in stored}
    for incident in incidents:
        earlier = unclaimed.get((incident.scope, incident.subject), [])
        if same := next((each for each in earlier if overlap(each.seen, incident.span.widened(margin_ms))), None):
            earlier.remove(same)
            incident.id = same.id
            continue
        # By the hour, so that the id seldom moves even before it is stored.
        name = f"{incident.scope} {incident.subject} {incident.start_ms // HOUR_MS}"
        while (id_ := digest(name, _DIGITS)) in taken:
            name += "+"
        incident.id = id_
        taken.add(id_)
