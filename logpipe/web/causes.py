"""The causes of holds, as `logpipe holds` ranks and describes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import NamedTuple

from logpipe.analysis.coverage.gaps import Coverage
from logpipe.analysis.holds.model import Hold
from logpipe.analysis.holds.ranking import jobs_by_host
from logpipe.analysis.holds.report import HoldsReport
from logpipe.answers import Answer, Data
from logpipe.causes.rules import OTHER
from logpipe.phrases import period
from logpipe.stores.window import milliseconds
from logpipe.web import limits
from logpipe.web.incidents import IncidentCard
from logpipe.web.limits import Excerpt, first, shown

_TELLING_WORDS = 4
_PLACES = ("sites", "ces", "nodes", "submit_hosts")


class CauseKey(NamedTuple):
    """The letter, colour and label by which a cause is known all over a page."""

    letter: str
    colour: int
    """From 1, or 0 for the grey that all later causes share."""
    label: str
    id: str | None = None

    @property
    def anchor(self) -> str:
        return f"cause-{self.id or ''}"


@dataclass(frozen=True)
class CauseCard:
    """One cause of holds as a page shows it."""

    key: CauseKey
    about: Data
    """Its item in the document of `holds`."""
    when: str
    places: dict[str, Excerpt[tuple[str, int]]]
    """Jobs by site, CE, node and submit host."""
    incidents: Excerpt[tuple[IncidentCard, int]]
    """Its jobs by the incident that held them."""
    example_ce: str | None


@dataclass(frozen=True)
class HoldsSection:
    """A page's section on holds: their totals, and the leading causes."""

    all: Sequence[Hold]
    jobs: int
    still_held: int
    from_incidents: int
    causes: Excerpt[CauseCard]
    actions: dict[str, int]
    """The jobs that are still held, by what to do with them."""
    releases: Data
    """What `holds --ids` prints for those."""
    coverage: Coverage

    @property
    def holds(self) -> int:
        return len(self.all)

    @property
    def are_routine(self) -> bool:
        return all(hold.cause and hold.cause.is_routine for hold in self.all)

    @property
    def job_ids(self) -> str:
        return "\n".join(f"{host}: {' '.join(jobs)}" for host, jobs in jobs_by_host(self.all).items())

    @property
    def keys(self) -> dict[str | None, CauseKey]:
        """By the cause's id."""
        return {each.key.id: each.key for each in self.causes}


def read_holds(report: HoldsReport, answer: Answer, incidents: Sequence[IncidentCard], room: int = 1) -> HoldsSection:
    document = report.document(None, limits.CAUSES * room)
    by_id = {each.about["id"]: each for each in incidents}
    explained = {hold["id"] for each in incidents for hold in each.about["holds"]}
    ces = {(hold.submit_host, hold.job_id): hold.ce for hold in report.holds}
    cards = [
        CauseCard(
            key=key,
            about=cause,
            when=period(milliseconds(cause["first_seen"]), milliseconds(cause["last_seen"])),
            places={each: first(list(cause[each].items()), limits.PLACES) for each in _PLACES},
            incidents=first([(by_id[its], n) for its, n in cause["incidents"].items() if its in by_id], limits.PLACES),
            example_ce=ces.get((cause["example"]["submit_host"], cause["example"]["job_id"])),
        )
        for key, cause in zip(_keys(document["causes"]), document["causes"], strict=True)
    ]
    return HoldsSection(
        all=report.holds,
        jobs=document["jobs"],
        still_held=document["still_held"],
        from_incidents=sum(hold.id in explained for hold in report.holds),
        causes=Excerpt(cards, document["total_causes"]),
        actions=document["actions"],
        releases=report.releases(everything=False),
        coverage=answer.coverage,
    )


def _keys(causes: Sequence[Data]) -> Iterator[CauseKey]:
    """Causes that would have one label each get the first words of their template that the others lack."""
    labels = list(map(_label, causes))
    for rank, (cause, label) in enumerate(zip(causes, labels, strict=True)):
        if alike := [each for each, its in zip(causes, labels, strict=True) if its == label and each is not cause]:
            label += f" “{_telling_words(cause['template'], [each['template'] for each in alike])}”"
        letter = ascii_uppercase[rank] if rank < len(ascii_uppercase) else str(rank + 1)
        yield CauseKey(letter, rank + 1 if rank < limits.COLOURS else 0, label, cause["id"])


def _label(cause: Data) -> str:
    """A few words. Causes that no rule knows all have one category, so they go by their own wording."""
    if cause["id"] is None:
        return "no reason recorded"
    if cause["category"] == OTHER and not cause["name"]:
        return f"“{shown(cause['template'], limits.LABEL_LENGTH)}”"
    return str(cause["name"] or ("routine" if cause["routine"] else cause["category"]))


def _telling_words(template: str, others: Sequence[str]) -> str:
    words, others_words = template.split(), [each.split() for each in others]
    starts = range(len(words))
    start = next((at for at in starts if all(words[: at + 1] != each[: at + 1] for each in others_words)), 0)
    start = max(min(start, len(words) - _TELLING_WORDS), 0)
    end = start + _TELLING_WORDS
    return "…" * (start > 0) + " ".join(words[start:end]) + "…" * (end < len(words))
