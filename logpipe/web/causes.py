"""The causes of holds, ranked as `logpipe holds` ranks them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import NamedTuple

from logpipe.analysis.holds.actions import NO_REASON_ADVICE
from logpipe.analysis.holds.model import Hold
from logpipe.analysis.holds.ranking import DIMENSIONS, Tally, ranked
from logpipe.analysis.outages.model import Incident
from logpipe.causes.model import Cause
from logpipe.causes.rules import OTHER, Rules
from logpipe.phrases import period
from logpipe.web import limits
from logpipe.web.limits import Excerpt, first, shown


class CauseKey(NamedTuple):
    """The letter, colour and label by which a cause is known all over the page."""

    letter: str
    colour: int
    """From 1, or 0 for the grey that all later causes share."""
    label: str


@dataclass(frozen=True)
class CauseCard:
    """One cause of holds as the page shows it."""

    key: CauseKey
    cause: Cause | None
    jobs: int
    holds: int
    still_held: int
    when: str
    places: dict[str, Excerpt[tuple[str, int]]]
    """Jobs by site, CE and submit host."""
    incidents: Excerpt[tuple[int, int]]
    """Holds by the number of the incident that caused them."""
    example: Hold
    advice: str


@dataclass(frozen=True)
class HoldsSection:
    """The page's section on holds: their totals, and the leading causes."""

    jobs: int
    holds: int
    still_held: int
    from_incidents: int
    are_routine: bool
    causes: Excerpt[CauseCard]

    @property
    def keys(self) -> dict[str | None, CauseKey]:
        """By the cause's id."""
        return {each.cause.id if each.cause else None: each.key for each in self.causes}


def rank_causes(
    holds: Sequence[Hold], incidents: Sequence[Incident], rules: Rules, until_ms: int | None
) -> HoldsSection:
    numbers = {hold.id: number for number, incident in enumerate(incidents, 1) for hold in incident.holds}
    everything, tallies = Tally(None, holds), ranked(holds, lambda hold: hold.cause)
    leading = [_ranked(rank, tally, numbers, rules, until_ms) for rank, tally in enumerate(tallies[: limits.CAUSES])]
    return HoldsSection(
        jobs=everything.jobs,
        holds=len(holds),
        still_held=everything.still_held(until_ms),
        from_incidents=sum(hold.id in numbers for hold in holds),
        are_routine=everything.is_routine,
        causes=Excerpt(leading, len(tallies)),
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
) -> CauseCard:
    cause, holds = tally.key, tally.holds
    by_incident = Counter(numbers[hold.id] for hold in holds if hold.id in numbers)
    return CauseCard(
        key=CauseKey(ascii_uppercase[rank], rank + 1 if rank < limits.COLOURS else 0, _label(cause)),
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
