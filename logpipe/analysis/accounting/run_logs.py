"""What the logs of `apelparser` and `apelclient` say has happened."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from logpipe.analysis.accounting.periods import readable
from logpipe.analysis.accounting.reading import EventReader
from logpipe.analysis.accounting.rows import Fault, File
from logpipe.analysis.accounting.sites import Site
from logpipe.parsers.apel.log import CLIENT, DATASET, PARSER
from logpipe.parsers.base import Fields
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest_of_each, one_of, where
from logpipe.stores.query import Equals
from logpipe.stores.window import Window, milliseconds

_OF_FILES = ("file_parsed", "file_of_one_line", "file_not_understood", "file_refused")
_ACTIONS = ("run_started", "run_finished", "run_failed", "records_unloaded", "database_empty", *_OF_FILES)


class Parse(NamedTuple):
    """One attempt of `apelparser` at one file."""

    time: float
    fault: Fault | None
    """None if the file was loaded."""
    site: str
    system: str
    """The batch type that was set, or `blah`."""
    options: tuple[str, ...]
    parsed_lines: int | None
    skipped_lines: int | None
    path: str
    offset: int
    """Both are of the log's line."""


@dataclass
class ProgramLog:
    """The runs of one of APEL's programs on one host."""

    starts: list[float] = field(default_factory=list)
    last_end: float = -inf
    """When a run last came to an end, good or bad."""
    last_good_start: float = -inf
    failure: Fault | None = None
    """Of the last run that came to an end."""
    stopped: Fault | None = None
    """The fault to name if the program has not run since."""
    version: str = ""
    parses: dict[str, dict[str, list[Parse]]] = field(default_factory=dict)
    """By the file's name less compression, and its path as logged."""
    systems: set[str] = field(default_factory=set)
    unloads: list[float] = field(default_factory=list)
    """When a run unloaded any record."""
    last_unload_without_gap: float = -inf
    idle_runs: list[float] = field(default_factory=list)
    """When a run unloaded none."""
    idle: Fault | None = None
    job_records: int = 0
    sends_summaries: bool = False
    is_from_first_run: bool = False
    has_no_jobs: bool = False
    """The last run found no job at all to publish in the database."""
    _has_failed: bool = False

    def take(self, site: Site, event: Fields) -> None:
        action, time = event["event.action"], milliseconds(event["@timestamp"]) / 1000
        program, detail = event["apel.program"], event.get("apel.detail", "")

        def fault(finding: str, text: str) -> Fault:
            text = f"at {readable(int(time))} UTC: {text}"
            return Fault(finding, site.name, text, event["log.file.path"], event["log.offset"])

        role = program.removeprefix("apel")
        if action == "run_started":
            self.starts.append(time)
            self.version, self._has_failed = event.get("apel.version", ""), False
        elif action == "run_failed":
            self.failure, self._has_failed = fault(f"{role}_failed", detail), True
            self._add_parse(event, time, self.failure)
        elif action == "run_finished" and not self._has_failed:
            self.failure, self.last_good_start = None, self.starts[-1] if self.starts else time
        elif action == "records_unloaded":
            self._add_unload(event, time, fault("nothing_unloaded", "apelclient unloaded no record"))
        elif action == "database_empty":
            self.has_no_jobs = True
        elif action in _OF_FILES:
            finding = {"file_not_understood": "file_skipped", "file_refused": "file_refused"}.get(action)
            self._add_parse(event, time, fault(finding, f"{event.get('apel.file')}: {detail}") if finding else None)
        if action in ("run_failed", "run_finished", "records_unloaded"):
            self.last_end, self.stopped = time, fault(f"{role}_not_running", f"{program} ran for the last time")

    def _add_parse(self, event: Fields, time: float, fault: Fault | None) -> None:
        get = event.get
        if path := get("apel.file"):
            settings = get("apel.site", ""), get("apel.batch_type", ""), tuple(get("apel.options", ()))
            counts, place = (
                (get("apel.records"), get("apel.skipped_lines")),
                (event["log.file.path"], event["log.offset"]),
            )
            parse = Parse(time, fault, *settings, *counts, *place)
            self.parses.setdefault(_unpacked(path), {}).setdefault(path, []).append(parse)
            self.systems.add(parse.system)

    def _add_unload(self, event: Fields, time: float, idle: Fault) -> None:
        records, options = event.get("apel.records", 0), event.get("apel.options", ())
        self.is_from_first_run |= "first_run" in options
        self.sends_summaries |= "summaries" in options
        self.job_records += records
        self.has_no_jobs = False
        if records and "gap" not in options:
            self.last_unload_without_gap = time
        (self.unloads if records else self.idle_runs).append(time)
        self.idle = self.idle if records else idle

    def parses_of(self, file: File) -> list[Parse]:
        """In order of time. The log's paths can be relative, and a file can have been moved or packed since."""
        by_path = self.parses.get(_unpacked(file.path), {})
        same = [path for path in by_path if f"/{file.path}".endswith(f"/{path.lstrip('./')}")]
        folders = {path.rpartition("/")[0] for path in by_path}
        paths = same or (by_path if len(folders) == 1 else [])
        return sorted((parse for path in paths for parse in by_path[path]), key=lambda parse: parse.time)

    def next_run_sent_jobs(self, time: float) -> bool:
        """Whether the first run after `time` unloaded job records."""
        sent, idle = (next(iter(runs[bisect_left(runs, time) :]), inf) for runs in (self.unloads, self.idle_runs))
        return sent < idle and not self.sends_summaries


class RunLogs:
    """The logs of all sites, from the start of a window on. Each program's last run is there however old it is."""

    def __init__(self, store: Store, reader: EventReader, window: Window) -> None:
        self.logs: dict[tuple[Site, str, str], ProgramLog] = {}
        """By site, program and host."""
        since = window.since_ms
        if since is not None:
            started = where((DATASET,), Equals("event.action", "run_started"))
            last_runs = newest_of_each(store, started, "host.name", "apel.program")
            since = min([since, *(milliseconds(event["@timestamp"]) for event in last_runs)])
        query = where((DATASET,), one_of("event.action", _ACTIONS), Window(since).on())
        for event in reversed([event | {"message": ""} for event in store.search(query)]):
            if "apel.program" in event and (site := reader.site_named(event.get("observer.site", ""))):
                key = site, event["apel.program"], event.get("host.name", "")
                self.logs.setdefault(key, ProgramLog()).take(site, event)

    def of_parser(self, file: File) -> ProgramLog | None:
        return self.logs.get((file.site, PARSER, file.host))

    def of_client(self, file: File) -> ProgramLog | None:
        """That of the file's own host, or else the site's only one."""
        logs = self.of_site(file.site, CLIENT)
        return self.logs.get((file.site, CLIENT, file.host)) or (logs[0] if len(logs) == 1 else None)

    def parses_beyond(self, files: Iterable[File]) -> list[Parse]:
        """The attempts that loaded or refused any other file."""
        names = {_unpacked(file.path) for file in files}
        others = (paths for log in self.logs.values() for name, paths in log.parses.items() if name not in names)
        return [each for paths in others for own in paths.values() for each in own if each.parsed_lines or each.fault]

    def of_site(self, site: Site, program: str) -> list[ProgramLog]:
        return [log for key, log in self.logs.items() if key[:2] == (site, program)]


def _unpacked(path: str) -> str:
    return path.rpartition("/")[2].removesuffix(".gz").removesuffix(".bz2")
