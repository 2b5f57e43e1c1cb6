"""Turns stored events into rows."""

from collections.abc import Iterator, Sequence

from logpipe.analysis.accounting.periods import seconds
from logpipe.analysis.accounting.rows import BatchLine, BlahLine, File, GridOwner, SystemRecord, short_name
from logpipe.analysis.accounting.sites import Site
from logpipe.parsers.base import Fields
from logpipe.stores.base import Store
from logpipe.stores.query import Condition, Query
from logpipe.stores.window import future_ms

BLAH = "apel.blah"
BATCH = "apel.batch"
LSB_ACCT = "lsf.acct"

_AFTER_ALL_LINES = ("\U0010ffff", 0)
_FINISHED = frozenset(("completed", "failed", "removed"))


class EventReader:
    """Keeps the sites, files and owners that rows refer to."""

    def __init__(self, store: Store, configured: Sequence[Site], only_site: str | None) -> None:
        self.files: list[File] = []
        self.owners: list[GridOwner] = []
        self.sites = list(configured)
        self.other_sites: set[str] = set()
        """Those that `only_site` keeps out."""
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
            key = dataset, get("log.file.path", ""), get("host.name", ""), get("observer.site", "")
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

    def blah(self, file: File, time: int, event: Fields) -> BlahLine:
        get = event.get
        offset = get("log.offset", 0)
        written = get("user.dn"), get("vo.name"), get("apel.vo_group"), get("apel.vo_role"), get("ce.id")
        owner = self._owners_as_written.get(written) or self._new_owner(written, get("ce.host", ""))
        if (file.name, offset) < owner.first_line:
            owner.first_line = file.name, offset
            owner.dn, owner.vo, owner.ce = get("user.dn", ""), get("vo.name", ""), get("ce.id", "")
        problem = get("apel.problem", "") if file.is_read_by_apel else "file_not_read"
        return BlahLine(get("job.id", ""), time, file.number, offset, problem, owner.number)

    def settle_spelling(self) -> None:
        spellings: dict[str, str] = {}
        for owner in sorted(self.owners, key=lambda owner: owner.first_line):
            owner.vo = spellings.setdefault(owner.vo.lower(), owner.vo)

    def _site_named(self, name: str) -> Site | None:
        wanted = (name or self._default_site).lower()
        site = next((site for site in self.sites if site.name.lower() == wanted), None)
        site = site or next((site for site in self.sites if wanted in site.names), None)
        if site is None:
            self.sites.append(site := Site(name))
        return site if self.is_wanted(site) else None

    def is_wanted(self, site: Site) -> bool:
        return self._only_site is None or self._only_site.lower() in site.names

    def _new_file(self, dataset: str, path: str, host: str, site_name: str, time: int) -> File | None:
        site = self._site_named(site_name)
        if site is None:
            if dataset in (BLAH, BATCH):
                self.other_sites.add(site_name)
            return None
        file = self.add_file(site, dataset, host, path)
        file.oldest = time
        folders = [folder for parser in site.parsers for folder in (parser.blah, parser.batch) if folder]
        patterns = [folder.names for folder in folders if folder.dataset == dataset]
        file.is_read_by_apel = not patterns or any(pattern.match(file.name) for pattern in patterns)
        return file

    def _new_owner(self, written: tuple[str | None, ...], host: str) -> GridOwner:
        dn, vo, _, _, ce = texts = [text or "" for text in written]
        key = tuple(text.lower() for text in texts)
        if key not in self._owners:
            self._owners[key] = GridOwner(len(self.owners), dn, vo, ce, host, ce.lower(), _AFTER_ALL_LINES)
            self.owners.append(self._owners[key])
        self._owners_as_written[written] = self._owners[key]
        return self._owners[key]


def batch_row(file: File, time: int, event: Fields) -> BatchLine | None:
    """None for a Slurm step, which no check looks at."""
    if file.dataset == LSB_ACCT:
        return _lsf_row(file, time, event)
    get = event.get
    job, system = get("job.id", ""), get("apel.batch_type", "")
    if system == "SLURM" and "." in job:
        return None
    start = get("job.start_time")
    problem = get("apel.problem") or ("" if "apel.scaled_wall_seconds" in event else "batch_rejected")
    return BatchLine(
        job,
        time,
        file.number,
        get("log.offset", 0),
        problem if file.is_read_by_apel else "file_not_read",
        job,
        system,
        "job.end_time" in event,
        seconds(start) if start else 0,
        get("job.wall_seconds"),
        get("job.cpu_seconds"),
        get("apel.scaling_factor", 1.0),
        get("apel.scaled_wall_seconds", 0),
        get("apel.scaled_cpu_seconds", 0),
        get("job.cores", 0),
        get("job.nodes", 0),
        get("group.name", ""),
        get("apel.cpu_is_allocation", False),
    )


def _lsf_row(file: File, time: int, event: Fields) -> BatchLine:
    """APEL takes the end less the start, even a start of 0, and refuses LSF's -1 for unknown usage."""
    get = event.get
    parser = file.site.batch_parser
    factor = get("lsf.host_factor", 1.0) if parser and parser.scale_host_factor else 1.0
    start = seconds(event["job.start_time"]) if "job.start_time" in event else 0
    cpu = get("job.cpu_seconds")
    is_loaded = cpu is not None and start <= time and "job.end_time" in event
    problem = "" if is_loaded else "batch_rejected"
    return BatchLine(
        job=event["job.id"],
        time=time,
        file=file.number,
        offset=get("log.offset", 0),
        problem=problem if file.is_read_by_apel else "file_not_read",
        join_id=event["job.id"].partition("[")[0],
        system="LSF",
        has_end="job.end_time" in event,
        start=start,
        wall=get("job.wall_seconds", 0),
        cpu=cpu,
        factor=factor,
        scaled_wall=int(factor * (time - start)) if is_loaded else 0,
        scaled_cpu=round(factor * (cpu or 0)),
        cores=get("job.cores", 0),
        nodes=get("job.nodes", 0),
        group="",
        cpu_is_allocation=False,
    )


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
        cores=get("job.cores", 0),
        vo=get("vo.name", ""),
    )
