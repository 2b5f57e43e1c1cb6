"""Which incidents have begun or ended for a receiver. Late data can move, merge, split and withdraw them."""

from collections.abc import Iterator, Sequence
from typing import Any

from logpipe.alerts.messages import Notice
from logpipe.alerts.state import KnownIncident, ReceiverState, Stage
from logpipe.analysis.holds.model import LOGS
from logpipe.analysis.jobs.schedds import SubmitHosts
from logpipe.analysis.outages.model import DOWN, UNACCEPTED, UNSTARTED
from logpipe.answers import Answers
from logpipe.phrases import counted, first_few, minute, period, spoken
from logpipe.stores.lookups import one_of, where
from logpipe.stores.query import Equals
from logpipe.stores.window import Window, event_ms, milliseconds

Data = dict[str, Any]

_NOUNS = {"ce": "CE", "submit_host": "Submit host"}
_DISPROVED_BY = {DOWN: ("resource_up", "execute"), UNACCEPTED: ("execute",), UNSTARTED: ("execute",)}
_NEWEST_SIGNS = 500
_FAILED_PINGS = ("resource_down", "resource_still_down")


class IncidentNews:
    """Compares the incidents of `outages --json` with those that a receiver knows."""

    def __init__(self, answers: Answers, outages: Data) -> None:
        config, self._store = answers.config, answers.store
        self._incidents: list[Data] = outages["incidents"]
        self._with_declared = "downtimes" in config.alerts.announce
        self._margin_ms = round(config.outages.margin * 1000)
        self._oldest_ms = answers.now_ms - round(config.alerts.max_age * 1000)
        # A CE that is down logs nothing more, so while the logs go on, an incident's last sign may be days old.
        logs_go_on = any(milliseconds(each["newest"]) >= self._oldest_ms for each in outages["coverage"]["sources"])
        self._oldest_open_ms = self._oldest_ms - round(config.outages.retire_after * 1000) * logs_go_on

    def tell(self, receiver: ReceiverState) -> Iterator[Notice]:
        """Bring the receiver's state up to date."""
        heirs = [(known, self._heir_of(known)) for known in receiver.incidents]
        gone = [known for known, heir in heirs if heir is None]
        yield from (_withdrawn(known, self._works_again_ms(known)) for known in gone if known.awaits_its_end)
        now_known = [known for known in gone if known.stage == "ended" and known.last_ms >= self._oldest_ms]
        for incident in self._incidents:
            before = [known for known, heir in heirs if heir is incident]
            if incident["end"] is None:
                stage, notice = self._while_open(incident, before)
            else:
                stage, notice = self._once_closed(incident, before, receiver)
            start_ms, last_ms = _edges(incident)
            about = {key: incident[key] for key in ("id", "scope", "subject", "ces", "submit_hosts", "signals")}
            now_known.append(KnownIncident(**about, start_ms=start_ms, last_ms=last_ms, stage=stage))
            if notice:
                yield notice
        receiver.incidents = now_known

    def _heir_of(self, known: KnownIncident) -> Data | None:
        """What has become of it. Ids do not tell, since they change with a merge, a new scope or a rebuild."""
        own = [each for each in self._incidents if _is_of(each, known)]
        heirs = [each for each in own if self._overlap(each, known)]
        if known.awaits_its_end and not heirs:
            heirs = [each for each in own if each["end"] is None] or [
                each
                for each in self._incidents
                if known.subject in (*each["ces"], *each["submit_hosts"])
                and each["scope"] != known.scope
                and self._overlap(each, known)
            ]
        return max(heirs, key=lambda each: (each["end"] is None, each["last_seen"]), default=None)

    def _overlap(self, incident: Data, known: KnownIncident) -> bool:
        start_ms, last_ms = _edges(incident)
        has_begun = start_ms <= known.last_ms + self._margin_ms
        return has_begun and (incident["end"] is None or known.start_ms <= last_ms + self._margin_ms)

    def _works_again_ms(self, known: KnownIncident) -> int | None:
        """When its own hosts saw its CEs work, if they did. A fault that ends within `min_down` is no incident."""
        good = {action for signal in known.signals for action in _DISPROVED_BY.get(signal, ())}
        since = Window(known.last_ms).so_far().on()
        signs = where(LOGS, one_of("event.action", (*good, *_FAILED_PINGS)), since)
        hosts, times = SubmitHosts(self._store), []
        for ce in known.ces:
            events = list(self._store.search(signs.narrowed(Equals("ce.host", ce)), _NEWEST_SIGNS))
            last = next((each for each in events if hosts.of(each) in known.submit_hosts), None)
            if not last or last["event.action"] not in good:
                return None
            times.append(event_ms(last))
        return max(times, default=None)

    def _while_open(self, incident: Data, before: Sequence[KnownIncident]) -> tuple[Stage, Notice | None]:
        stages = {known.stage for known in before if _is_of(incident, known)}
        replaced = [known.subject for known in before if known.awaits_its_end and not _is_of(incident, known)]
        stage: Stage = "declared" if _is_excused(incident) else "open"
        if "open" in stages:
            return "open", None
        if stage == "declared" and stage in stages:
            return stage, None
        is_wanted = stage == "open" or self._with_declared
        if replaced or "declared" in stages or (is_wanted and _edges(incident)[1] >= self._oldest_open_ms):
            return stage, _begun(incident, "ended" in stages, replaced)
        return "unannounced", None

    def _once_closed(
        self, incident: Data, before: Sequence[KnownIncident], receiver: ReceiverState
    ) -> tuple[Stage, Notice | None]:
        if any(known.awaits_its_end for known in before):
            return "ended", _ended(incident)
        seen = {
            known.stage for known in receiver.incidents if _is_of(incident, known) and self._overlap(incident, known)
        }
        if seen - {"unannounced"}:
            return "ended", None
        last_ms = milliseconds(incident["last_seen"])
        # One that came and went between two rounds is news. One that was over before the last round is history.
        is_recent = receiver.checked_ms and last_ms >= max(receiver.checked_ms - self._margin_ms, self._oldest_ms)
        # A quiet downtime may have become overdue, and ended, since the last round.
        is_new = not seen or (incident["overdue"] and last_ms >= (receiver.checked_ms or 0))
        if is_recent and is_new and (self._with_declared or not _is_excused(incident)):
            return "ended", _ended(incident)
        return "unannounced", None


def _is_of(incident: Data, known: KnownIncident) -> bool:
    return (incident["scope"], incident["subject"]) == (known.scope, known.subject)


def _edges(incident: Data) -> tuple[int, int]:
    return milliseconds(incident["start"]), milliseconds(incident["last_seen"])


def _is_excused(incident: Data) -> bool:
    return bool(incident["declared"] and not incident["overdue"])


def _begun(incident: Data, is_again: bool, replaced: Sequence[str]) -> Notice:
    headline = incident["summary"] + " again" * is_again
    if incident["declared"]:
        headline += ", past the end of its downtime" if incident["overdue"] else ", in a declared downtime"
    lines = [f"{_name(incident)} began at {minute(_edges(incident)[0])} UTC."]
    if replaced:
        lines.append(f"It takes the place of what was announced for {first_few(replaced)}.")
    lines += [f"Fault: {incident['fault']}", f"Declared: {incident['declaration']}", *_details(incident)]
    return Notice("warning" if _is_excused(incident) else "failure", headline, lines)


def _ended(incident: Data) -> Notice:
    start_ms, last_ms = _edges(incident)
    when = f"{period(start_ms, last_ms)} UTC, {spoken(last_ms - start_ms)}"
    if incident["recovered"]:
        lines = [f"{_name(incident)} is over: {when}.", *_details(incident)]
        return Notice("success", f"{incident['summary']}, and has recovered", lines)
    lines = [f"{_name(incident)} was seen {when}.", "The failures stopped, but no job was seen to get through since."]
    return Notice("warning", f"{incident['summary']}, and may still be", [*lines, *_details(incident)])


def _withdrawn(known: KnownIncident, works_ms: int | None) -> Notice:
    subject = f"{_NOUNS[known.scope]} {known.subject}"
    began = f"Incident {known.id} of {known.subject} began at {minute(known.start_ms)} UTC"
    if works_ms:
        lines = f"{began}, and is over: it worked at {minute(works_ms)} UTC.", "logpipe outages no longer lists it."
        return Notice("success", f"{subject} has recovered", lines)
    lines = (
        f"{began}, but the stored events no longer show it.",
        "Events were added, replaced or deleted, or a threshold was changed. Check for yourself that it works.",
    )
    return Notice("warning", f"{subject} is in an unknown state", lines)


def _name(incident: Data) -> str:
    at_sites = f" at {first_few(incident['sites'])}" if incident["sites"] else ""
    return f"Incident {incident['id']} of {incident['subject']}{at_sites}"


def _details(incident: Data) -> Iterator[str]:
    for cause in incident["causes"][:1]:
        yield f"Cause: {cause['category']}: {cause['name'] or cause['example']}"
    if incident["holds"]:
        yield f"It caused {counted(len(incident['holds']), 'hold')}."
    yield f"Advice: {incident['advice']}"
    yield f"More: logpipe outages --incident {incident['id']}"
