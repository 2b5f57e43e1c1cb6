"""Each analysis as one call, which takes a command's flags and gives the document of its `--json`.

The commands, the console, the alerts and the Python interface all ask here. An analysis is imported when it is asked
for, so that a command loads only its own.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from logpipe.analysis.coverage import gaps
from logpipe.analysis.coverage.gaps import Coverage, Evidence, Subject, find_coverage
from logpipe.config.tables import Config
from logpipe.config.values import did_you_mean
from logpipe.errors import UsageError
from logpipe.parsers.times import DAY_MS, iso
from logpipe.stores.base import Store
from logpipe.stores.lucene.moments import window_of
from logpipe.stores.window import ALWAYS, Window, milliseconds

if TYPE_CHECKING:
    from logpipe.analysis.accounting.checking import Audit
    from logpipe.analysis.accounting.sites import Site
    from logpipe.analysis.holds.model import Hold
    from logpipe.analysis.holds.report import HoldsReport
    from logpipe.analysis.jobs.finding import Job
    from logpipe.analysis.outages.incidents import FoundIncidents
    from logpipe.analysis.outages.model import Incident
    from logpipe.analysis.queues.future import FutureSnapshot
    from logpipe.analysis.queues.model import Source
    from logpipe.analysis.rows.derived import Derived
    from logpipe.analysis.search import Search
    from logpipe.causes.catalogue import Causes

Data = dict[str, Any]

_PASSES_FLAGS_TO = {"holds": "chosen_holds", "releases": "chosen_holds", "ticket": "outages", "accounting": "audit"}


class Answer(NamedTuple):
    """What an analysis found, and how far that can be trusted."""

    found: Data
    coverage: Coverage
    warnings: Sequence[str] = ()
    """What a command says on standard error, apart from the gaps in the coverage."""

    @property
    def document(self) -> Data:
        """What `--json` prints."""
        return self.found | self.coverage.as_data()


class Answers:
    """Answers questions about one store at one moment. Make a new one to see later events."""

    def __init__(self, store: Store, config: Config) -> None:
        self.store = store
        self.config = config
        self._documents: dict[Incident, Data] = {}
        self._read: dict[Window, tuple[list[Hold], list[Data]]] = {}
        self.now_ms = time.time_ns() // 10**6
        self._evidence: dict[int | None, Evidence] = {}

    @cached_property
    def causes(self) -> "Causes":
        from logpipe.causes.catalogue import Causes
        from logpipe.causes.rules import load_rules

        return Causes.load(self.store, load_rules(self.config.holds.rules))

    @cached_property
    def derived(self) -> "Derived":
        from logpipe.analysis.rows.derived import Derived

        return Derived(self.store, self.causes, self.config.outages)

    def coverage(self, subject: Subject, window: Window = ALWAYS, site: str | None = None) -> Coverage:
        if (end_ms := window.until_ms) not in self._evidence:
            self._evidence[end_ms] = Evidence(self.store, self.config, end_ms, self.now_ms)
        return find_coverage(self._evidence[end_ms], subject, window, site)

    def ask(self, command: str, flags: Mapping[str, object]) -> Data:
        """The document of a command, for flags that nothing has checked. A value may be text, as in a URL."""
        from logpipe.config.flags import as_arguments

        if command == "search":
            return self.matches(**as_arguments(flags, self.matches, self.search))
        method = getattr(self, command)
        passed_on = getattr(self, _PASSES_FLAGS_TO.get(command, command))
        answer: Answer = method(**as_arguments(flags, method, passed_on))
        return answer.document

    def matches(
        self,
        *,
        limit: int | None = None,
        fields: Sequence[str] = (),
        by: str | None = None,
        count: bool = False,
        **flags: Any,
    ) -> Data:
        """The newest `events`, their groups `by` a field, or their `count`. The other flags are those of `search`."""
        from logpipe.analysis.search import NEWEST, checked_fields, checked_grouping, with_only

        if sum((bool(fields), by is not None, count)) > 1 or (count and limit is not None):
            raise UsageError("give only one of --fields, --by and --count, and no --limit with --count")
        names = checked_fields("--fields", ",".join(fields)) if fields else None
        search = self.search(**flags)
        if count:
            return {"count": self.store.count(search.query)}
        if by is not None:
            return search.groups(checked_grouping(by), limit or None).as_data()
        return {"events": [with_only(names, hit) for hit in search.hits(NEWEST if limit is None else limit or None)]}

    def search(
        self,
        query: str = "",
        *,
        since: str | None = None,
        until: str | None = None,
        site: str | None = None,
        ce: str | None = None,
    ) -> "Search":
        from logpipe.analysis.search import Search, query_of
        from logpipe.analysis.sites import at_ce

        wanted = query_of(query, window_of(since, until, self.now_ms), self.now_ms)
        return Search(self.store, wanted if ce is None else wanted.narrowed(at_ce(ce)), site)

    def holds(self, *, by: str | None = None, limit: int | None = None, **flags: Any) -> Answer:
        """The other flags are those of `chosen_holds`."""
        from logpipe.analysis.holds.ranking import DIMENSIONS

        if by is not None and by not in DIMENSIONS:
            raise UsageError(f"--by: {by[:60]!r} is none of {', '.join(DIMENSIONS)}")
        report, answer = self.chosen_holds(**flags)
        return answer._replace(found=report.document(by, limit or None))

    def releases(self, *, everything: bool = False, **flags: Any) -> Answer:
        """What `holds --ids` prints. `everything` is `--all`, and the other flags are those of `chosen_holds`."""
        flags["active"] = True
        report, answer = self.chosen_holds(**flags)
        return answer._replace(found=report.releases(everything))

    def chosen_holds(
        self,
        *,
        since: str | None = None,
        until: str | None = None,
        site: str | None = None,
        ce: str | None = None,
        submit_host: str | None = None,
        user: str | None = None,
        category: str | None = None,
        cluster: str | None = None,
        incident: str | None = None,
        action: str | None = None,
        new: bool = False,
        active: bool = False,
    ) -> tuple["HoldsReport", Answer]:
        """The holds themselves, and an answer that has only their coverage and warnings."""
        from logpipe.analysis.holds.actions import ACTION_NAMES, Advisor
        from logpipe.analysis.holds.report import HoldsQuestion, HoldsReport, unheard_hosts
        from logpipe.analysis.outages.downtimes import ces_declared_down
        from logpipe.analysis.outages.report import whole_id
        from logpipe.analysis.queues.future import future_snapshots, future_warnings

        if action not in (None, *ACTION_NAMES):
            raise UsageError(f"the action must be one of {', '.join(ACTION_NAMES)}")
        filters = {"site": site, "ce": ce, "submit-host": submit_host, "user": user, "category": category}
        given = {name: value for name, value in filters.items() if value is not None}
        window = window_of(since, until, self.now_ms)
        question = HoldsQuestion(window, given, cluster, active or bool(action), new, action=action)
        holds, incidents = self._holds_and_incidents(question.span)
        if incident is not None:
            question = replace(question, incident=whole_id((each["id"] for each in incidents), incident, question.span))
        coverage = self.coverage(gaps.HOLDS, window, site)
        downtimes = ces_declared_down(self.store, window.judged_at(self.now_ms))
        advisor = Advisor(holds, incidents, self.causes.rules, window.until_ms, unheard_hosts(coverage), downtimes)
        report = HoldsReport(self.store, self.causes, question, holds, advisor)
        warnings = [
            *future_warnings(future_snapshots(self.store, window, systems=["htcondor"])),
            *(f"no hold has the {name} {value}{did_you_mean(value, known)}" for name, value, known in report.misses()),
        ]
        if ce is not None and not report.holds:
            coverage = coverage.lacking(*gaps.ce_gaps(self.store, ce, window, self.now_ms))
        return report, Answer({}, coverage.lacking(*report.gaps(coverage.sources)), warnings)

    def _holds_and_incidents(self, window: Window) -> tuple[list["Hold"], list[Data]]:
        if window not in self._read:  # a page asks about the same holds in several ways
            incidents = self._described(self.derived.incidents(window))  # first, as it may read more holds than these
            self._read[window] = self.derived.holds(window), incidents
        return self._read[window]

    def _described(self, found: "FoundIncidents", chosen: "list[Incident] | None" = None) -> list[Data]:
        from logpipe.analysis.outages.report import describe
        from logpipe.stores.lookups import side_by_side

        incidents = found.in_window if chosen is None else chosen
        new = [each for each in incidents if each not in self._documents]
        self._documents.update(
            zip(new, side_by_side(lambda each: describe(each, found, self.causes.rules), new), strict=True)
        )
        return [self._documents[each] for each in incidents]

    def outages(
        self,
        *,
        since: str | None = None,
        until: str | None = None,
        site: str | None = None,
        ce: str | None = None,
        incident: str | None = None,
        check: bool = False,
    ) -> Answer:
        """With `check`, incidents are as they stood at `until`, from no later event."""
        from logpipe.analysis.outages.report import whole_id
        from logpipe.analysis.rows.derived import Derived
        from logpipe.analysis.sites import SiteFilter

        window = window_of(since, until, self.now_ms)
        derived, asked = self.derived, window
        if check and window.until_ms is not None:
            derived, asked = (
                Derived(self.store, self.causes, self.config.outages, window.until_ms),
                Window(window.since_ms),
            )
        zones, found = derived.wrong_zones(asked), derived.incidents(asked)
        at_site = SiteFilter(self.store, site)
        chosen = [each for each in found.in_window if each.is_at(at_site)]
        warnings = []
        if found.in_window and not chosen:
            known = ", ".join(sorted({name for each in found.in_window for name in each.sites}))
            warnings += [
                f"no incident is at the site {site}; {f'there are some at {known}' if known else 'see [sites]'}"
            ]
        chosen = [each for each in chosen if ce is None or each.is_at_ce(ce)]
        if incident is not None:
            wanted = whole_id((each.id for each in found.in_window), incident, window)
            chosen = [each for each in chosen if each.id == wanted]
        incidents = self._described(found, chosen)
        coverage = self.coverage(gaps.OUTAGES, window, site)
        if ce is not None and not chosen:
            coverage = coverage.lacking(*gaps.ce_gaps(self.store, ce, window, self.now_ms))
        return Answer(
            {"incidents": incidents, "wrong_time_zones": [each.as_data() for each in zones]},
            coverage,
            [*warnings, *map(str, zones)],
        )

    def ticket(self, incident: str, **flags: Any) -> Answer:
        """As `outages` for that incident, with the text for its site under `ticket`."""
        from logpipe.analysis.outages.ticket import ticket_text

        answer = self.outages(incident=incident, **flags)
        if not answer.found["incidents"]:
            raise UsageError(f"the incident {incident} is not at that site or CE")
        return answer._replace(found=answer.found | {"ticket": ticket_text(self.store, answer.found["incidents"][0])})

    def jobs(
        self,
        *,
        by: str = "site",
        since: str | None = None,
        until: str | None = None,
        site: str | None = None,
        ce: str | None = None,
        limit: int | None = None,
    ) -> Answer:
        from logpipe.analysis.rates.report import RatesQuestion, RatesReport

        window = window_of(since, until, self.now_ms)
        report = RatesReport(self.store, RatesQuestion(by, window, self.now_ms, site, ce))
        return Answer(
            report.document(limit or None), self.coverage(gaps.FAILURES, window, site).lacking(*report.gaps())
        )

    def queues(self, *, since: str | None = None, until: str | None = None, site: str | None = None) -> Answer:
        return self.queue_sources(since=since, until=until, site=site)[2]

    def queue_sources(
        self, *, since: str | None = None, until: str | None = None, site: str | None = None, ce: str | None = None
    ) -> tuple[list["Source"], list["FutureSnapshot"], Answer]:
        """The schedds and clusters, the snapshots that were left out, and the answer that they make."""
        from logpipe.analysis.queues.future import future_snapshots, future_warnings
        from logpipe.analysis.queues.sources import find_queues, queues_document, with_gaps_of

        window = window_of(since, until, self.now_ms)
        sources = find_queues(self.store, self.config, window, site, ce)
        future = future_snapshots(self.store, window, site)
        coverage = with_gaps_of(self.coverage(gaps.QUEUES, window, site), sources, future)
        document = queues_document(sources, future, window.judged_at(self.now_ms))
        return sources, future, Answer(document, coverage, future_warnings(future))

    def job(self, job_id: str, *, host: str | None = None, limit: int | None = None, unfolded: bool = False) -> Answer:
        return self.found_jobs(job_id, host=host, limit=limit, unfolded=unfolded)[1]

    def found_jobs(
        self, job_id: str, *, host: str | None = None, limit: int | None = None, unfolded: bool = False
    ) -> tuple[list["Job"], Answer]:
        """The jobs with their events, and the answer that they make."""
        from logpipe.analysis.jobs.finding import find_jobs
        from logpipe.analysis.jobs.story import stories

        jobs = find_jobs(self.store, job_id, host)
        told = stories(self.store, self.derived, jobs[: limit or None], fold=not unfolded)
        self._advise(told)
        warnings = []
        if not jobs:
            others = sorted({other.key.host for other in find_jobs(self.store, job_id)}) if host else []
            hint = f"; it is known on {', '.join(others)}" if others else ""
            warnings.append(f"no record of job {job_id}{f' on {host}' if host else ''}{hint}")
        return jobs, Answer({"jobs": told, "total_jobs": len(jobs)}, self.coverage(gaps.JOBS), warnings)

    def _advise(self, stories: list[Data]) -> None:
        """Give each story the action and the advice that `holds` has for its job, if that is still held."""
        held = [each for each in stories if (each["system"], each["status"]) == ("htcondor", "held")]
        for story in stories:
            story |= {"action": None, "advice": None}
        if held:
            # The day before it was first seen shows whether its cause lies on one node.
            first_ms = min(milliseconds(each["timeline"][0]["time"]) for each in held)
            report, _ = self.chosen_holds(since=iso(max(first_ms - DAY_MS, 0)))
            holds = {(hold.submit_host, hold.job_id): hold for hold in report.holds if hold.is_active()}
            for story in sorted(held, key=lambda each: each["timeline"][0]["time"], reverse=True):
                if hold := holds.pop((story["host"], story["job_id"]), None):  # only an id's last job can be held
                    story["action"], story["advice"], _ = report.advisor.of(hold)

    def accounting(self, **flags: Any) -> Answer:
        """The flags are those of `audit`. The whole document is in memory, and may name millions of jobs."""
        from logpipe.analysis.accounting.report import streamed_document

        with self.audit(**flags) as (audit, coverage):
            return Answer(_gathered(streamed_document(audit)), coverage, list(audit.warnings))

    @contextmanager
    def audit(
        self,
        *,
        client_cfg: Path | None = None,
        parser_cfg: Path | None = None,
        published: Path | None = None,
        month: str | None = None,
        since: str | None = None,
        until: str | None = None,
        site: str | None = None,
        vo: str | None = None,
        finding: Sequence[str] = (),
    ) -> Iterator[tuple["Audit", Coverage]]:
        """The accounting in a temporary database, from which any number of findings can be read as a stream."""
        from logpipe.analysis.accounting import periods
        from logpipe.analysis.accounting.checking import AuditScope, audit
        from logpipe.analysis.accounting.kinds import finding_names
        from logpipe.analysis.accounting.sites import configured_sites, with_apel_flags

        now = self.now_ms // 1000
        if month is not None and (since or until):
            raise UsageError("give --month, or --since and --until, not both")
        window = window_of(since, until, self.now_ms) if month is None else periods.named_month(month, now)
        names = finding_names(finding)
        sites = configured_sites(with_apel_flags(self.config, client_cfg, parser_cfg, site).accounting)
        if client_cfg or parser_cfg:
            sites, site = sites[:1], sites[0].name
        if published:
            _site_for_messages(sites, site, published).published = [published]
        coverage = self.coverage(gaps.ACCOUNTING, window, site)
        with audit(self.store, sites, AuditScope(now, window, site, vo, names)) as result:
            yield result, coverage.lacking(*result.gaps)


def _gathered(value: Any) -> Any:
    """With a list in place of each iterator."""
    if isinstance(value, dict):
        return {key: _gathered(item) for key, item in value.items()}
    return list(value) if isinstance(value, Iterator) else value


def _site_for_messages(sites: list["Site"], name: str | None, folder: Path) -> "Site":
    from logpipe.analysis.accounting.messages import site_of_messages
    from logpipe.analysis.accounting.sites import Site

    chosen = [site for site in sites if name is None or name.lower() in site.names]
    if len(chosen) > 1:
        raise UsageError("--published is for one site: give --site, or set published in each [[accounting]] table")
    if not chosen:
        sites.append(Site(name or site_of_messages(folder)))
    return (chosen or sites)[-1]
