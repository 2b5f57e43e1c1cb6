"""Each time that a finding is raised. They wait on disk, since one mistake can touch every job."""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from logpipe.analysis.accounting.rows import File, Row
from logpipe.analysis.accounting.temporary import TemporaryTable
from logpipe.stores.window import Window

Status = Literal["confirmed", "pending", "unverified"]
"""What is missing may not be written yet (pending), or may not have reached the store (unverified)."""


class Case(NamedTuple):
    """One job or total for which a finding is raised, with the place of the line at fault."""

    finding: str
    status: Status
    job: str
    """As written in the line at fault. For a summary or a sync record, its month and VO or CE."""
    site: str
    time: int
    """The job's end, as far as it is known."""
    vo: str
    ce: str
    host: str
    path: str
    offset: int
    detail: str


def case_at(
    file: File, row: Row, finding: str, vo: str, detail: str = "", status: Status = "confirmed", ce: str = ""
) -> Case:
    return Case(finding, status, row.job, file.site.name, row.time, vo, ce, file.host, file.path, row.offset, detail)


class Findings:
    """Takes the cases that were asked for, and after `finish` gives them back in a fixed order."""

    def __init__(self, window: Window, vo: str | None, names: Collection[str]) -> None:
        self.counts: dict[tuple[Status, str], int] = {}
        """Cases by status and finding."""
        self._window = window
        self._vo = vo and vo.lower()
        self._names = names
        self._table = TemporaryTable(Case._fields)

    def add(self, case: Case) -> None:
        is_wanted = (not self._names or case.finding in self._names) and self._vo in (None, case.vo.lower())
        if is_wanted and self._window.covers(case.time * 1000):
            key = case.status, case.finding
            self.counts[key] = self.counts.get(key, 0) + 1
            self._table.add(case)

    def finish(self) -> None:
        self._table.index("status, finding, job")

    def jobs(self, status: Status, finding: str) -> Iterator[str]:
        """Sorted and distinct."""
        sql = "SELECT DISTINCT job FROM rows WHERE status = ? AND finding = ? AND job != '' ORDER BY job"
        return (job for (job,) in self._table.ask(sql, status, finding))

    def cases(self, status: Status, finding: str) -> Iterator[Case]:
        sql = "SELECT * FROM rows WHERE status = ? AND finding = ? ORDER BY job, site, time, host, path, offset"
        return map(Case._make, self._table.ask(sql, status, finding))

    def by_time(self) -> Iterator[Case]:
        return map(Case._make, self._table.ask("SELECT * FROM rows ORDER BY time"))

    def ces(self, finding: str) -> list[tuple[str, str]]:
        """The sites and CEs at which it was raised."""
        sql = "SELECT DISTINCT site, ce FROM rows WHERE status = 'confirmed' AND finding = ? ORDER BY site, ce"
        return [(site, ce) for site, ce in self._table.ask(sql, finding)]

    def close(self) -> None:
        self._table.close()
