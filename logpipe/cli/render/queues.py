"""What `queues` shows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

from logpipe.analysis.coverage.gaps import Coverage
from logpipe.analysis.queues.future import FutureSnapshot
from logpipe.analysis.queues.model import Queue, Source
from logpipe.analysis.queues.sources import rank
from logpipe.cli.coverage import nothing_found
from logpipe.cli.render import nagios
from logpipe.cli.render.terminal import print_csv, say_lines, wrapped
from logpipe.parsers.base import Fields
from logpipe.phrases import SYSTEMS, counted, first_few, minute, spoken

_COLUMNS = ("system", "source", "snapshot_time", "kind", "name", "severity", "pending", "held", "running", "why")
_WORTH_A_REMARK_MS = 600_000


@dataclass(frozen=True)
class QueuesPrinter:
    """Prints the queues that were found as text, CSV or a Nagios line."""

    sources: list[Source]
    coverage: Coverage
    future: list[FutureSnapshot]
    document: Fields

    def print_text(self) -> None:
        blocks = [self._lines(*pair) for pair in zip(self.sources, self._ages_ms, strict=True)]
        say_lines(*blocks or [nothing_found("blocked queues", self.coverage)])

    def print_csv(self) -> None:
        print_csv(_COLUMNS, ([row[column] for column in _COLUMNS] for row in self.document["queues"]))

    def finish_check(self) -> NoReturn:
        found = sorted(
            ((queue, source) for source in self.sources for queue in source.queues), key=lambda at: rank(at[0])
        )
        queues = [queue for queue, _ in found]
        severities = Counter(queue.severity for queue in queues)
        status = nagios.Status[queues[0].severity.upper()] if queues else nagios.Status.OK
        findings = [
            f"{queue.label} on {source.name} [{queue.why}]" for queue, source in found if queue.severity != "ok"
        ]
        oldest_ms = max(self._ages_ms, default=0)
        text = first_few(findings) or f"none of {counted(len(queues), 'queue')} is blocked"
        if self.sources:
            text += f" (oldest snapshot {spoken(oldest_ms)} old)"
        if left_out := [each for each in self.future if not each.hides_queue]:
            text += f"; left out: {first_few(left_out)}, in the future"
        numbers = {
            "critical": severities["critical"],
            "warning": severities["warning"],
            "pending": sum(queue.pending for queue in queues),
            "held": sum(queue.held for queue in queues),
            "snapshot_age_seconds": oldest_ms // 1000,
        }
        nagios.finish("queues", status, text, numbers, self.coverage)

    @property
    def _ages_ms(self) -> list[int]:
        return [each["age_seconds"] * 1000 for each in self.document["snapshots"]]

    def _lines(self, source: Source, age_ms: int) -> Iterator[str]:
        taken = f"{minute(source.time_ms)} UTC, {spoken(age_ms)} old"
        yield from wrapped("", f"{SYSTEMS[source.system]} {source.name}: snapshot of {taken}")
        waiting = [queue for queue in source.queues if queue.why]
        for queue in waiting:
            yield from _queue_lines(queue)
        if not waiting:
            yield "  Nothing waits." if source.queues else "  The queue is empty."
        elif rest := len(source.queues) - len(waiting):
            yield f"  Nothing waits in {counted(rest, 'other')}."
        if (lag_ms := source.time_ms - source.oldest_ms) > _WORTH_A_REMARK_MS:
            yield f"  Some jobs are counted from a listing that is {spoken(lag_ms)} older."
        if source.missing_rows:
            yield f"  Incomplete: the store lacks {counted(source.missing_rows, 'row')} of this snapshot."


def _queue_lines(queue: Queue) -> list[str]:
    mark = "ok" if queue.severity == "ok" else queue.severity.upper()
    return wrapped(f"  {mark:<10}", f"{queue.label}: {queue.why}")
