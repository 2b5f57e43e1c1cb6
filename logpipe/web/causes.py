"""The causes of holds, ranked as `logpipe holds` ranks them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import NamedTuple

from logpipe.analysis.holds.model import Hold
from logpipe.analysis.holds.ranking import DIMENSIONS, Tally, ranked
from logpipe.analysis.holds.report import NO_REASON_ADVICE
from logpipe.analysis.outages.model import Incident
from logpipe.analysis.outages.report import period
from logpipe.causes.model import Cause
from logpipe.causes.rules import OTHER, Rules
from logpipe.web import limits
from logpipe.web.limits import Some, first
from logpipe.web.text import shown


class Key(NamedTuple):
    """What marks a cause all over the page."""

    letter: str
    colour: int
    """From 1, or 0 for the grey that all later causes share."""
    label: str


@dataclass(frozen=True)
class RankedCause:
    key: Key
    cause: Cause | None
    jobs: int
    holds: int
    still_held: int
    when: str
    places: dict[str, Some[tuple[str, int]]]
    """Jobs by site, CE and submit host."""
    incidents: Some[tuple[int, int]]
    """Holds by the number of the incident that caused them."""
    example: Hold
    advice: str


@dataclass(frozen=True)
class Holds:
    jobs: int
    holds: int
    still_held: int
    from_incidents: int
    are_routine: bool
    causes: Some[RankedCause]

    @property
    def keys(self) -> dict[str | None, Key]:
        """By the cause's id."""
        return {each.cause.id if each.cause else None: each.key for each in self.causes}


def rank_causes(holds: Sequence[Hold], incidents: Sequence[Incident], rules: Rules, until_ms: int | None) -> Holds:
    numbers = {hold.id: number for number, incident in enumerate(incidents, 1) for hold in incident.holds}
    everything, tallies = Tally(None, holds), ranked(holds, lambda hold: hold.cause)
    leading = [_ranked(rank, tally, numbers, rules, until_ms) for rank, tally in enumerate(tallies[: limits.CAUSES])]
    return Holds(
        jobs=everything.jobs,
        holds=len(holds),
        still_held=everything.still_held(until_ms),
        from_incidents=sum(hold.id in numbers for hold in holds),
        are_routine=everything.is_routine,
        causes=Some(leading, len(tallies)),
    )


def _label(cause: Cause | None) -> str:
    """A few words. Causes that no rule knows all have one category, so they go by their own wording."""
    if cause is None:
        return "no reason recorded"
    if cause.name:
        return cause.name
    if cause.category == OTHER:
        return f"“{shown(cause.template, limits.LABEL_LENGTH)}”"
    return "routine" if cause.is_routine else cause.category


def _ranked(
    rank: int, tally: Tally[Cause | None], numbers: Mapping[str, int], rules: Rules, until_ms: int | None
) -> RankedCause:
    cause, holds = tally.key, tally.holds
    by_incident = Counter(numbers[hold.id] for hold in holds if hold.id in numbers)
    return RankedCause(
        key=Key(ascii_uppercase[rank], rank + 1 if rank < limits.COLOURS else 0, _label(cause)),
        cause=cause,
        jobs=tally.jobs,
        holds=len(holds),
        still_held=tally.still_held(until_ms),
        when=period(holds[0].time_ms, holds[-1].time_ms),
        places={each: first(tally.jobs_by(DIMENSIONS[each]), limits.PLACES) for each in ("site", "ce", "submit-host")},
        incidents=first(by_incident.most_common(), limits.PLACES),
        example=tally.example(),
        advice=rules.advice(cause.category) if cause else NO_REASON_ADVICE,
    )
