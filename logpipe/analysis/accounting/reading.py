"""Turns stored events into rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from logpipe.analysis.accounting.ces import CeHosts
from logpipe.analysis.accounting.periods import readable, seconds
from logpipe.analysis.accounting.rows import (
    BATCH,
    BLAH,
    LSB_ACCT,
    BatchLine,
    BlahLine,
    File,
    GridOwner,
    SystemRecord,
    short_name,
)
from logpipe.analysis.accounting.sites import Site
from logpipe.apel_config.parser import ParserCfg
from logpipe.parsers.apel.pbs import DELETION
from logpipe.parsers.apel.rules import FUTURE_END, INT_LIMIT, NEED_PARALLEL
from logpipe.parsers.apel.verdict import mark
from logpipe.parsers.base import Fields
from logpipe.stores.base import Store
from logpipe.stores.query import Condition, Query
from logpipe.stores.window import future_ms

_AFTER_ALL_LINES = ("\U0010ffff", 0)
_FINGERPRINT = "log.file.fingerprint"
_PARSED_BLAH = ("fqan_unusable", "value_refused", "id_garbled")
"""The problems of blah lines that get past APEL's parser."""
_blah_line, _batch_line = partial(tuple.__new__, BlahLine), partial(tuple.__new__, BatchLine)
"""They cost a third of the classes' own constructors."""
_FINISHED = frozenset(("completed", "failed", "removed"))


class EventReader:
    """Keeps the sites, files and owners that rows refer to."""

    def __init__(self, store: Store, configured: Sequence[Site], only_site: str | None, now: int) -> None:
        self.now = now
        self.files: list[File] = []
        self.owners: list[GridOwner] = []
        self.sites = list(configured)
        self.other_sites: set[str] = set()
        """Those that `only_site` keeps out."""
        self.first_lines: dict[str, tuple[str, int]] = {}
        """For each CE id in lower case, the `reading_order` and offset at which APEL meets it."""
        self.grid_users: set[tuple[Site, str]] = set()
        """The accounts that blah lines name."""
        self.ce_hosts = CeHosts()
        for site in configured:
            for spec in site.specs:
                self.ce_hosts.add(site.name, spec.host)
        self.place: Callable[[File], None] = lambda file: None
        """Is told of each new file of APEL's."""
        self._store = store
        self._only_site = only_site
        self._default_site = configured[0].name if len(configured) == 1 else ""
        self._files: dict[tuple[object, ...], File | None] = {}
        self._owners_as_written: dict[tuple[object, ...], GridOwner] = {}
        self._owners: dict[tuple[str, ...], GridOwner] = {}

    def events(self, dataset: str, condition: Condition) -> Iterator[tuple[File, int, Fields]]:
        """Each with its file and time."""
        files, future = self._files, future_ms() // 1000
        for event in self._store.scan(Query((dataset,), condition)):
            get = event.get
            own = get("apel.dataset", dataset)
            key = own, get("log.file.path", ""), get("host.name", ""), get("observer.site", ""), get(_FINGERPRINT, "")
            time = seconds(event["@timestamp"])
            file = files[key] if key in files else files.setdefault(key, self._new_file(*key, time))
            if file:
                if file.newest < time < future:
                    file.newest = time
                if time < file.oldest:
                    file.oldest = time
                yield file, time, event

    def add_file(self, site: Site, dataset: str, host: str, path: str) -> File:
        file = File(len(self.files), site, dataset, host, path, path.rpartition("/")[2])
        self.files.append(file)
        return file

    def _blah(self, file: File, time: int, event: Fields) -> BlahLine:
        get = event.get
        offset = get("log.offset", 0)
        written = get("user.dn"), get("vo.name"), get("apel.vo_group"), get("apel.vo_role"), get("ce.id")
        owner = self._owners_as_written.get(written) or self._new_owner(written, get("ce.host", ""))
        if (met := (file.reading_order, offset)) < owner.first_line:
            owner.first_line = met
            self.first_lines[owner.ce_key] = min(owner.first_line, self.first_lines.get(owner.ce_key, _AFTER_ALL_LINES))
            owner.dn, owner.vo, owner.ce = get("user.dn", ""), get("vo.name", ""), get("ce.id", "")
        self.ce_hosts.add(file.site.name, owner.ce_host)
        if user := get("user.name"):
            self.grid_users.add((file.site, user))
        problem = get("apel.problem", "")
        is_parsed = not problem or problem in _PARSED_BLAH
        job, time, detail = get("job.id", ""), get("apel.time_seconds", time), get("apel.detail", "")
        return _blah_line((job, time, file.number, offset, is_parsed, problem, detail, None, owner.number))

    def line(self, file: File, time: int, event: Fields) -> BlahLine | BatchLine:
        if file.dataset == BLAH:
            return self._blah(file, time, event)
        row = _batch_row(file, time, event)
        file.system = file.system or row.system
        if row.end > self.now + FUTURE_END and not row.problem:
            return row._replace(problem="end_in_future", detail=f"the job ends at {readable(row.end)}")
        return row

    def settle_spelling(self) -> None:
        spellings: dict[str, str] = {}
        for owner in sorted(self.owners, key=lambda owner: owner.first_line):
            owner.vo = spellings.setdefault(owner.vo.lower(), owner.vo)

    def site_named(self, name: str) -> Site | None:
        wanted = (name or self._default_site).lower()
        site = next((site for site in self.sites if site.name.lower() == wanted), None)
        site = site or next((site for site in self.sites if wanted in site.names), None)
        if site is None:
            self.sites.append(site := Site(name))
        return site if self.is_wanted(site) else None

    def is_wanted(self, site: Site) -> bool:
        return self._only_site is None or self._only_site.lower() in site.names

    def _new_file(self, dataset: str, path: str, host: str, site_name: str, fingerprint: str, time: int) -> File | None:
        site = self.site_named(site_name)
        if site is None:
            if dataset in (BLAH, BATCH):
                self.other_sites.add(site_name)
            return None
        file = self.add_file(site, dataset, host, path)
        file.fingerprint, file.oldest = fingerprint, time
        if dataset in (BLAH, BATCH, LSB_ACCT):
            self.place(file)
        is_unread = file.unread is not None and not file.unread[0]
        file.reading_order = "\0".join((str(is_unread), *file.order[1], "", file.order[2]))
        return file

    def _new_owner(self, written: tuple[str | None, ...], host: str) -> GridOwner:
        dn, vo, _, _, ce = texts = [(text or "").rstrip(" ") for text in written]
        key = tuple(text.lower() for text in texts)
        if key not in self._owners:
            self._owners[key] = GridOwner(len(self.owners), dn, vo, ce, host, ce.lower(), _AFTER_ALL_LINES)
            self.owners.append(self._owners[key])
        self._owners_as_written[written] = self._owners[key]
        return self._owners[key]


def _batch_row(file: File, time: int, event: Fields) -> BatchLine:
    """The line as APEL's parser takes it with the file's `parser.cfg`."""
    if event["event.time_source"] != "record" and "job.end_time" in event:
        time = seconds(event["job.end_time"])
    if file.dataset == LSB_ACCT and "lsf.base_id" in event:
        event = _with_lsf_verdict(file, time, event)
    get = event.get
    job, system, problem = get("job.id", ""), get("apel.batch_type", ""), get("apel.problem", "")
    wall, cpu, factor = get("job.wall_seconds"), get("job.cpu_seconds"), get("apel.scaling_factor", 1.0)
    is_parsed = "apel.scaled_wall_seconds" in event
    cores, start = get("job.cores", 0), get("job.start_time")
    row: BatchLine = _batch_line(
        (
            job,
            time,
            file.number,
            get("log.offset", 0),
            is_parsed,
            problem or ("" if is_parsed else "batch_rejected"),
            get("apel.detail", ""),
            None,
            get("lsf.base_id", job),
            get("apel.task", ""),
            system,
            get("user.name", ""),
            get("group.name", ""),
            "job.end_time" in event,
            seconds(start) if start else 0,
            wall,
            cpu,
            cores,
            factor,
            get("apel.cpu_is_allocation", False),
            "apel.reach" in event,
            max(event["apel.time_seconds"], 0) if "apel.time_seconds" in event else time,
            event["apel.scaled_wall_seconds"] if is_parsed else int((wall or 0) * factor),
            event["apel.scaled_cpu_seconds"] if is_parsed else int((cpu or 0) * factor),
            get("apel.processors", cores),
            get("apel.nodes", get("job.nodes", 0)),
        )
    )
    parser = file.parser
    if file.dataset == DELETION:
        return row._replace(problem="deleted", wall=0)
    if "apel.never_ran" in event:
        row = row._replace(wall=0)
    if system in NEED_PARALLEL or (parser and parser.batch_type != system):
        return _as_configured(row, parser, "apel.stamps_in_ms" in event)
    return row


def _as_configured(row: BatchLine, parser: ParserCfg | None, has_ms_stamps: bool) -> BatchLine:
    if not row.is_loaded:
        return row
    if parser and parser.batch_type not in (None, row.system):
        return row._replace(is_loaded=False, problem="wrong_batch_type", detail="")
    if parser and row.system == "SGE" and row.has_end and parser.stamps_in_ms != has_ms_stamps:
        end = round(row.end / 1000)
        return row._replace(is_loaded=not has_ms_stamps, problem="wrong_time_unit", detail="", end=end)
    if row.problem == "cores_unreadable":
        return row._replace(is_loaded=False) if parser is None or parser.parallel else row._replace(problem="")
    return row


def _with_lsf_verdict(file: File, time: int, event: Fields) -> Fields:
    """Its scaling depends on `parser.cfg`. APEL takes the end less the start, even a start of 0, and refuses -1."""
    factor = event.get("lsf.host_factor", 1.0) if file.parser and file.parser.scale_host_factor else 1.0
    start = seconds(event["job.start_time"]) if "job.start_time" in event else 0
    task = str(event.get("lsf.array_index", ""))
    event = event | {"apel.batch_type": "LSF", "apel.scaling_factor": factor, "apel.task": task}
    if event.get("apel.problem") == "not_utf8":
        return event
    if "job.cpu_seconds" not in event or start > time or "job.end_time" not in event:
        return event | {"apel.detail": "it ends before it starts" if start > time else "LSF gives no CPU time"}
    wall, cpu = int(factor * (time - start)), round(factor * event["job.cpu_seconds"])
    if max(wall, cpu) >= INT_LIMIT and "apel.problem" not in event:
        mark(event, "value_refused", f"a scaled duration is beyond APEL's limit of {INT_LIMIT - 1:,} s")
    return event | {"apel.scaled_wall_seconds": wall, "apel.scaled_cpu_seconds": cpu}


def system_record(file: File, time: int, event: Fields) -> SystemRecord | None:
    """None for all but a job that ran in this batch system and has ended."""
    get = event.get
    has_run = get("job.wall_seconds") or ("job.start_time" in event and "job.wall_seconds" not in event)
    if (
        get("job.status") not in _FINISHED
        or "job.id" not in event
        or not has_run
        or get("event.action") == "step_record"
    ):
        return None
    # A grid job runs elsewhere, and an HTCondor-CE's own queue holds a twin of each job under another id.
    if "htcondor.grid_resource" in event or "/condor-ce/" in file.path:
        return None
    end = get("htcondor.status_time") or get("job.end_time")
    return SystemRecord(
        job=event["job.id"],
        time=seconds(end) if end else time,
        file=file.number,
        offset=get("log.offset", 0),
        has_end=bool(end),
        schedd=short_name(get("job.submit_host", "")) if file.dataset.startswith("htcondor.") else "",
        wall=get("job.wall_seconds"),
        cpu=get("job.cpu_seconds"),
        user=get("user.name", ""),
        group=get("group.name", ""),
        cores=get("job.cores", 0),
        vo=get("vo.name", ""),
    )
