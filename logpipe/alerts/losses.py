"""Nodes that eat jobs, and jobs that APEL loses. Nothing shows when either is mended, so no end is announced."""

from collections import defaultdict
from collections.abc import Iterator

from logpipe.alerts.messages import Notice
from logpipe.alerts.state import ReceiverState
from logpipe.analysis.accounting import periods
from logpipe.analysis.accounting.kinds import KINDS
from logpipe.answers import Answers
from logpipe.parsers.times import DAY_MS, iso
from logpipe.phrases import counted, minute
from logpipe.schema import ACCOUNTING_FINDING
from logpipe.stores.lookups import where
from logpipe.stores.query import AnyOf, Equals, Every, Exists, Not
from logpipe.stores.window import Window, milliseconds

_LOSS_DAYS = 7
"""A line that is missing counts as lost only days after its job."""


class NodeNews:
    """The nodes that `jobs` suspects at present. One is news again after it has been no suspect for `max_age`."""

    def __init__(self, answers: Answers) -> None:
        max_age_ms = round(answers.config.alerts.max_age * 1000)
        suspects = answers.jobs(by="node", since=iso(answers.now_ms - max_age_ms), limit=1).found["suspects"]
        self._suspects = [each for each in suspects if each["active"]]
        self._until_ms = answers.now_ms + max_age_ms

    def tell(self, receiver: ReceiverState) -> Iterator[Notice]:
        for each in self._suspects:
            node = each["node"] + (f" at {each['site']}" if each["site"] else "")
            if (key := f"node {node}") not in receiver.announced:
                since = minute(milliseconds(each["since"]))
                lines = [f"Jobs have failed on {each['node']} since {since} UTC.", f"Evidence: {each['evidence']}"]
                lines += [f"To drain it: {each['drain']}"] if each["drain"] else []
                yield Notice(
                    "failure", f"Node {node} is a suspect", [*lines, "More: logpipe jobs --by node --since 24h"]
                )
            receiver.announced[key] = self._until_ms


class LossNews:
    """The critical findings among the rows that the round has stored. One that goes on is news for each day's jobs."""

    def __init__(self, answers: Answers) -> None:
        now_ms = answers.now_ms
        since_ms = (now_ms // DAY_MS - _LOSS_DAYS) * DAY_MS
        month_ms = periods.start_of(periods.month_at(now_ms // 1000)) * 1000
        query = where(
            (ACCOUNTING_FINDING,),
            Equals("accounting.status", "confirmed"),
            Equals("accounting.severity", "critical"),
            Window(min(since_ms, month_ms)).so_far().on(),
            # A fault that has cost no job yet is dated at the start of this month.
            AnyOf((Window(since_ms).on(), Not(Exists("job.id")))),
        )
        self._cases: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
        for (site, finding, day_ms), cases, _ in answers.store.aggregate(
            query, ("site.name", "accounting.finding", Every(DAY_MS))
        ):
            self._cases[site or "", finding][day_ms] = cases
        self._until_ms = now_ms + (_LOSS_DAYS + 1) * DAY_MS

    def tell(self, receiver: ReceiverState) -> Iterator[Notice]:
        for (site, finding), by_day in sorted(self._cases.items()):
            keys = {day_ms: f"loss {finding} {iso(day_ms)[:10]} {site}" for day_ms in by_day}
            if days := [day_ms for day_ms, key in keys.items() if key not in receiver.announced]:
                kind, first_day = KINDS[finding], iso(min(days))[:10]
                lines = (
                    f"The finding {finding} has {counted(sum(map(by_day.__getitem__, days)), 'new case')}, "
                    f"from {first_day} on.",
                    kind.effect,
                    f"Fix: {kind.fix}",
                    f"More: logpipe accounting --finding {finding} --since {first_day}",
                )
                yield Notice("failure", f"APEL loses accounting{f' at {site}' * bool(site)}: {finding}", lines)
            receiver.announced |= dict.fromkeys(keys.values(), self._until_ms)
