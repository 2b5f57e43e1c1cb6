"""The run of `apelparser`, in its own order: configuration, files, lines, blocks. It says which lines are loaded."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import inf
from pathlib import Path

from logpipe.analysis.accounting.absence import DAILY_DELAY
from logpipe.analysis.accounting.blocks import FileCheck, FileStop
from logpipe.analysis.accounting.folders import Folders, archive_by_name, events_on_disk
from logpipe.analysis.accounting.reading import EventReader
from logpipe.analysis.accounting.rows import BLAH, BatchLine, BlahLine, Fault, File, Line, Order
from logpipe.analysis.accounting.run_logs import Parse, ProgramLog, RunLogs
from logpipe.analysis.accounting.sites import Site
from logpipe.apel_config.parser import ParserCfg
from logpipe.parsers.apel.log import PARSER
from logpipe.parsers.apel.rules import APEL_VERSION, NEED_PARALLEL, REACH, REST_OF_FILE, REST_OF_RUN


@dataclass(slots=True)
class _Fate:
    """What happens to one file."""

    cut: float = inf
    """By the prediction, APEL loads no line from this byte on."""
    fault: Fault | None = None
    hides_cores: bool = False
    times: list[float] = field(default_factory=list)
    parses: list[Parse] = field(default_factory=list)
    """For a line that is no newer than one of `times`, the attempt in the log that decides about it."""
    unparsed_after: float = inf
    """The log has no run that could have read a line newer than this."""
    stopped: Fault | None = None
    is_plain: bool = False
    """None of this touches any line."""


class ParserRun:
    """Predicts from the files and `parser.cfg` what `apelparser` loads. Its log overrules the prediction."""

    def __init__(self, reader: EventReader, folders: Folders, logs: RunLogs, check: FileCheck, now: int) -> None:
        self.standing: list[Fault] = []
        """The faults that will cost every further job too."""
        self._files = reader.files
        self._folders = folders
        self._logs = logs
        self._check = check
        self._now = now
        self._fates: dict[int, _Fate] = {}
        self._settings: dict[Path, list[tuple[Fault, bool | None]]] = {}
        self._crashes: dict[tuple[Site, Path | None, str], tuple[Order, Fault]] = {}
        """By site, `parser.cfg` and host. The host is empty for what was found on disk."""
        for site in filter(reader.is_wanted, reader.sites):
            self._read_settings(site)
        for file, stop in check.stops.items():
            self._note_stored_crash(file, stop)
        for file in reader.files:
            if (crash := archive_by_name(file)) and not folders.is_listed(file):
                self._note_crash(file, crash, file.host)
        self.standing += [fault for _, fault in self._crashes.values()]

    def unreadable(self) -> Iterator[tuple[Site, bool, Fault]]:
        """The files whose lines the store cannot have, each with whether it is a blah file."""
        for (site, _, _), (order, fault) in self._crashes.items():
            if all(file.path != fault.path for file in self._files):
                yield site, not order[0], fault

    def load(self, row: Line) -> Line | None:
        """The line as APEL's database has it or lacks it. None if it has been mended, and is no longer in its file."""
        fate = self._fates.get(row.file) or self._fate_of(self._files[row.file])
        if row.problem and (row.file, row.offset, row.problem) in self._check.mended:
            return None
        if fate.is_plain:
            return row
        parse = self.parse_of(row)
        if isinstance(row, BatchLine) and self._hides_cores(row, fate, parse):
            row = row._replace(processors=0, nodes=0)
        if parse and not parse.fault:
            return self._as_logged(row, parse)
        fault = fate.fault if row.offset >= fate.cut else None
        if parse and parse.fault and (fate.fault is None or parse.fault.finding == "site_name_mismatch"):
            fault = parse.fault
        elif not (fault or parse) and fate.unparsed_after < row.time < self._now - DAILY_DELAY:
            fault = fate.stopped
        if row.problem in ("wrong_batch_type", "wrong_time_unit"):
            return row._replace(cause=self._setting_for(row))
        if fault and (row.is_loaded or row.problem == "not_utf8"):
            return row._replace(is_loaded=False, problem=fault.finding, cause=fault)
        return row

    def parse_of(self, row: BlahLine | BatchLine) -> Parse | None:
        fate = self._fates[row.file]
        return fate.parses[at] if (at := bisect_left(fate.times, row.time)) < len(fate.times) else None

    def miscounts(self) -> Iterator[tuple[File, Parse]]:
        """The files of which APEL saw every stored line, and parsed fewer than predicted."""
        for number, fate in self._fates.items():
            file, last = self._files[number], fate.parses[-1] if fate.parses else None
            if not (last and last.parsed_lines and last.skipped_lines) or file in self._check.rewritten:
                continue
            has_seen_all = last.time >= file.newest and file.lines <= last.parsed_lines + last.skipped_lines
            if has_seen_all and last.parsed_lines < file.parsed_lines:
                yield file, last

    def _hides_cores(self, row: BatchLine, fate: _Fate, parse: Parse | None) -> bool:
        if parse and not parse.fault:
            return row.system in NEED_PARALLEL and "parallel" not in parse.options
        return fate.hides_cores

    def _as_logged(self, row: Line, parse: Parse) -> Line:
        """The log says that the file was loaded. A site's APEL may be patched, or its database not strict."""
        if row.is_loaded:
            return row._replace(problem="") if REACH.get(row.problem) == REST_OF_FILE else row
        took_all = parse.skipped_lines == 0 and (parse.parsed_lines or 0) >= self._files[row.file].lines
        is_usable = row.has_end and row.wall is not None if isinstance(row, BatchLine) else bool(row.job)
        return row._replace(is_loaded=True, problem="") if took_all and is_usable else row

    def _setting_for(self, row: BlahLine | BatchLine) -> Fault:
        file = self._files[row.file]
        assert file.parser and isinstance(row, BatchLine)
        if row.problem == "wrong_batch_type":
            detail = f"[batch] type is {file.parser.batch_type}, and these lines need type = {row.system}"
        else:
            detail = f"these lines need ge_ms_timestamps = {str(not file.parser.stamps_in_ms).lower()} in [batch]"
        return Fault(row.problem, file.site.name, detail, str(file.parser.path))

    def _read_settings(self, site: Site) -> None:
        logs = self._logs.of_site(site, PARSER)
        self.standing += [log.failure for log in logs if log.failure]
        for parser in site.parsers:
            self._settings[parser.path] = list(_setting_faults(site, parser, is_overruled(parser.path, logs)))
            self.standing += (fault for fault, _ in self._settings[parser.path])
            for found in self._folders.on_disk(parser):
                if found.crash and (crash := self._crash_in(found.path, found.crash)):
                    self._crashes.setdefault((site, parser.path, ""), (found.order, crash))

    def _crash_in(self, path: str, crash: Fault) -> Fault | None:
        """The store knows the line of a bad byte, and whether APEL gives the file up before it gets there."""
        for file, stop in self._check.stops.items():
            if file.path == path and stop.read_up_to <= (crash.offset or 0) and crash.finding == "not_utf8":
                return stop.fault if stop.fault.finding == "not_utf8" and not self._is_read_past(file, stop) else None
        return crash

    def _note_stored_crash(self, file: File, stop: FileStop) -> None:
        if REACH[stop.fault.finding] != REST_OF_RUN or file.unread or self._is_read_past(file, stop):
            return
        is_listed, log = self._folders.is_listed(file), self._logs.of_parser(file)
        if not is_listed and log and not log.failure and log.last_good_start > stop.time + DAILY_DELAY:
            return  # the file must be gone, since a whole run has passed it
        left = (event.get("apel.problem") for _, event in events_on_disk(file.path, file.dataset))
        if not is_listed or stop.fault.finding in left:
            self._note_crash(file, stop.fault, "" if is_listed else file.host)

    def _note_crash(self, file: File, crash: Fault, host: str) -> None:
        key = file.site, file.parser.path if file.parser else None, host
        if key not in self._crashes or file.order < self._crashes[key][0]:
            self._crashes[key] = file.order, crash

    def _is_read_past(self, file: File, stop: FileStop) -> bool:
        log = self._logs.of_parser(file)
        last = log and log.parses_of(file)[-1:]
        return bool(last and not last[0].fault and last[0].time >= stop.time)

    def _fate_of(self, file: File) -> _Fate:
        fate = self._fates[file.number] = _Fate()
        parser, log = file.parser, self._logs.of_parser(file)
        if cuts := list(self._cuts(file)):
            fate.cut, fate.fault = min(cuts, key=lambda cut: cut[0])
        fate.hides_cores = parser is not None and not parser.parallel and file.system in NEED_PARALLEL
        if log:
            self._add_log(fate, file, log)
        is_of_its_type = parser is None or file.dataset == BLAH or parser.batch_type == file.system != "SGE"
        fate.is_plain = is_of_its_type and not (fate.fault or fate.hides_cores or log)
        return fate

    def _cuts(self, file: File) -> Iterator[tuple[int, Fault]]:
        """Each reason for which APEL loads no line from some byte on, in the order in which it meets them."""
        parser = file.parser
        for fault, side in self._settings[parser.path] if parser else ():
            if side in (None, file.dataset == BLAH):
                yield 0, fault
        if file.unread:
            yield file.unread
        stop = self._check.stops.get(file)
        for host in ("", file.host):
            order, crash = self._crashes.get((file.site, parser.path if parser else None, host)) or (None, None)
            if order and crash and (order < file.order or (order == file.order and crash.offset is None)):
                yield 0, crash
        if stop:
            yield stop.cut, stop.fault

    def _add_log(self, fate: _Fate, file: File, log: ProgramLog) -> None:
        """APEL keeps the row that it loads first, unless it reparses. A blah row is kept under each site's name."""
        attempts = [self._judged(file, parse) for parse in log.parses_of(file)]
        fate.times = [parse.time for parse in attempts]
        for parse in reversed(attempts):
            later = fate.parses[-1] if fate.parses else None
            has_rows = not parse.fault or (parse.fault.finding == "site_name_mismatch" and file.dataset != BLAH)
            is_replaced = later and (not has_rows or (not later.fault and "reparse" in later.options))
            fate.parses.append(later if later and is_replaced else parse)
        fate.parses.reverse()
        if log.failure or any((system == "blah") == (file.dataset == BLAH) for system in log.systems):
            first = log.starts[0] - DAILY_DELAY if log.starts else log.last_end
            fate.unparsed_after = max(log.last_good_start, first) if log.failure else max(log.last_end, first)
            fate.stopped = log.failure or log.stopped

    def _judged(self, file: File, parse: Parse) -> Parse:
        """An attempt can succeed and still be of no use."""
        if parse.fault:
            return parse
        site = file.site
        if parse.system not in ("", "blah" if file.dataset == BLAH else file.system):
            detail = f"{file.name} was read as a {parse.system} file"
            return parse._replace(fault=Fault("file_skipped", site.name, detail, parse.path, parse.offset))
        if not parse.site or site.is_joined_as(parse.site):
            return parse
        client, is_renamed = self._logs.of_client(file), not (file.parser and file.parser.site == parse.site)
        if is_renamed and client and client.next_run_sent_jobs(parse.time):
            return parse
        detail = (
            f"apelparser loaded these lines under the site {parse.site}, and client.cfg says {site.clients[0].site}"
        )
        return parse._replace(fault=Fault("site_name_mismatch", site.name, detail, parse.path))


def is_overruled(path: Path, logs: Iterable[ProgramLog]) -> bool:
    """Whether the program has run well with this configuration file, or is a release that has other needs."""
    changed = os.stat(path).st_mtime  # noqa: PTH116
    return any(
        log.last_good_start > -inf
        and not log.failure
        and (log.last_good_start > changed or log.version != APEL_VERSION)
        for log in logs
    )


def _setting_faults(site: Site, parser: ParserCfg, has_run_well: bool) -> Iterator[tuple[Fault, bool | None]]:
    """Each with the lines that it costs: True for blah lines, False for batch lines, and None for both."""
    path = str(parser.path)
    for stop in () if has_run_well else parser.stops:
        yield Fault("parser_misconfigured", site.name, stop.text, path), False if stop.section == "batch" else None
    if parser.blah and parser.reparses_blah:
        detail = "[blah] reparse is true, with which APEL can load no blah line; remove it"
        yield Fault("parser_misconfigured", site.name, detail, path), True
    if not site.is_joined_as(parser.site):
        detail = f"its site_name is {parser.site}, and that of {site.clients[0].path} is {site.clients[0].site}"
        yield Fault("site_name_mismatch", site.name, detail, path), None
