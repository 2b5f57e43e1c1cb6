"""Each time that a finding is raised. They wait on disk, since one mistake can touch every job."""

from collections import Counter
from collections.abc import Collection, Iterator
from math import inf
from typing import Literal, NamedTuple

from logpipe.analysis.accounting.periods import month_at, start_of
from logpipe.analysis.accounting.rows import Fault, File, Row, SystemRecord, schedd_of
from logpipe.analysis.accounting.temporary import TemporaryTable
from logpipe.stores.window import ALWAYS, Window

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
    cause: int = 0
    """The number of the `Fault` that it goes down with, or 0."""
    schedd: str = ""


def case_at(
    file: File, row: Row, finding: str, vo: str, detail: str = "", status: Status = "confirmed", ce: str = ""
) -> Case:
    place, schedd = (
        (file.host, file.path, row.offset),
        row.schedd if isinstance(row, SystemRecord) else schedd_of(row.job),
    )
    return Case(finding, status, row.job, file.site.name, row.time, vo, ce, *place, detail, schedd=schedd)


class Findings:
    """Takes the cases that were asked for, and after `finish` gives them back in a fixed order."""

    def __init__(self, window: Window, vo: str | None, names: Collection[str]) -> None:
        self.counts: dict[tuple[Status, str], int] = {}
        """Cases by status and finding."""
        self._window = window
        self._vo = vo and vo.lower()
        self._names = names
        self._table = TemporaryTable(Case._fields)
        self._numbers: dict[Fault, int] = {}
        self._faults: list[Fault] = []
        self._victims: Counter[int] = Counter()
        self._of_other_times: set[Case] = set()

    def add(self, case: Case, cause: Fault | None = None) -> None:
        if (
            self._is_named(case.finding)
            and self._vo in (None, case.vo.lower())
            and self._window.covers(case.time * 1000)
        ):
            if cause:
                case = case._replace(cause=self._number_of(cause))
                self._victims[case.cause] += 1
            key = case.status, case.finding
            self.counts[key] = self.counts.get(key, 0) + 1
            self._table.add(case)

    def add_standing(self, fault: Fault) -> None:
        """A fault that costs all further jobs is shown even if none of the jobs asked for goes down with it."""
        if self._is_named(fault.finding):
            self._number_of(fault)
            self.counts.setdefault(("confirmed", fault.finding), 0)

    def add_doubt(self, finding: str, file: File, detail: str = "") -> None:
        """A file of which the store does not tell enough. It casts doubt on every month and VO."""
        if self._is_named(finding):
            time = self.within_window(file.newest)
            case = Case(finding, "unverified", file.name, file.site.name, time, "", "", file.host, file.path, 0, detail)
            self._table.add(case)
            if time != file.newest:
                self._of_other_times.add(case)
            self.counts["unverified", finding] = self.counts.get(("unverified", finding), 0) + 1

    def within_window(self, time: int) -> int:
        since, until = self._window
        return max(time if until is None else min(time, (until - 1) // 1000), -(-(since or 0) // 1000))

    def _is_named(self, finding: str) -> bool:
        return not self._names or finding in self._names

    def _number_of(self, fault: Fault) -> int:
        if fault not in self._numbers:
            self._faults.append(fault)
            self._numbers[fault] = len(self._faults)
        return self._numbers[fault]

    def cause_of(self, case: Case) -> Fault | None:
        return self._faults[case.cause - 1] if case.cause else None

    def faults(self, finding: str | None = None) -> list[tuple[Fault, int]]:
        """Each with the number of jobs that go down with it, costliest first."""
        found = [(each, self._victims[n]) for each, n in self._numbers.items() if finding in (None, each.finding)]
        return sorted(found, key=lambda pair: (-pair[1], pair[0].path, pair[0].offset or 0, pair[0].detail))

    def finish(self) -> None:
        self._table.index("status, finding, cause, job")

    def jobs(self, status: Status, finding: str) -> Iterator[str]:
        """Sorted and distinct."""
        sql = "SELECT DISTINCT job FROM rows WHERE status = ? AND finding = ? AND job != '' ORDER BY job"
        return (job for (job,) in self._table.ask(sql, status, finding))

    def cases(self, status: Status, finding: str) -> Iterator[Case]:
        """Those with no cause beyond their own line, and then those of each fault."""
        yield from self.cases_of(status, finding, None)
        for fault, _ in self.faults(finding):
            yield from self.cases_of(status, finding, fault)

    def cases_of(self, status: Status, finding: str, cause: Fault | None) -> Iterator[Case]:
        chosen = "status = ? AND finding = ? AND cause = ?"
        sql = f"SELECT * FROM rows WHERE {chosen} ORDER BY job, site, time, host, path, offset"
        return map(Case._make, self._table.ask(sql, status, finding, self._numbers[cause] if cause else 0))

    def by_time(self) -> Iterator[Case]:
        """Without the doubts about files that end outside the window."""
        cases = map(Case._make, self._table.ask("SELECT * FROM rows ORDER BY time"))
        return (case for case in cases if case not in self._of_other_times)

    def without_jobs(self, now: int) -> Iterator[Case]:
        """A case for each fault with which no job goes down, at the start of the window's last month so far."""
        time = self.within_window(start_of(month_at(self.within_window(now))))
        for fault in (fault for fault, jobs in self.faults() if not jobs):
            place = fault.path, fault.offset or 0
            yield Case(
                fault.finding, "confirmed", fault.job, fault.site, time, "", "", "", *place, "", self._numbers[fault]
            )

    def ces(self, finding: str, window: Window = ALWAYS) -> list[tuple[str, str]]:
        """The sites and CEs at which it was raised."""
        chosen = "status = 'confirmed' AND finding = ? AND time * 1000 >= ? AND time * 1000 < ?"
        sql = f"SELECT DISTINCT site, ce FROM rows WHERE {chosen} ORDER BY site, ce"
        return [
            (site, ce) for site, ce in self._table.ask(sql, finding, window.since_ms or -inf, window.until_ms or inf)
        ]

    def close(self) -> None:
        self._table.close()
