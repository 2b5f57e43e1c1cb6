"""The files that APEL reads and the store lacks, or holds without APEL's verdict, and how to read them."""

import shlex
from collections.abc import Iterator
from os.path import commonprefix

from logpipe.analysis.accounting.folders import Folders, events_on_disk
from logpipe.analysis.accounting.loading import StoredRows
from logpipe.analysis.accounting.periods import DAY
from logpipe.analysis.accounting.reading import EventReader
from logpipe.analysis.accounting.rows import File
from logpipe.analysis.accounting.sites import Site
from logpipe.sources.names import live_path
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest, where
from logpipe.stores.query import Equals

_READING_DELAY = 600
"""An agent, or the next `ingest`, may take so long to get to a new file."""
_LEAD = 7 * DAY
"""A file that starts longer than this before the site's first stored line has expired, or was left out on purpose."""
_HEAD_BYTES = 8192


def files_not_ingested(store: Store, reader: EventReader, folders: Folders, stored: StoredRows) -> Iterator[File]:
    """Those whose first job the store lacks, which leaves out the copies of stored files."""
    known, since = {file.path for file in reader.files}, (stored.window.since_ms or 0) / 1000
    for site in filter(reader.is_wanted, reader.sites):
        for found in (
            found for parser in site.parsers for found in (*folders.on_disk(parser), *folders.passed_over(parser))
        ):
            if found.path in known or not since <= found.mtime < reader.now - _READING_DELAY:
                continue
            events = events_on_disk(found.path, found.dataset, _HEAD_BYTES)
            time, job = next(((time, event["job.id"]) for time, event in events if "job.id" in event), (0, ""))
            is_due = job and stored.window.covers(time * 1000) and time >= stored.first_lines.get(site, 0) - _LEAD
            if is_due and not newest(store, where((found.dataset,), Equals("job.id", job))):
                yield File(0, site, found.dataset, "", found.path, found.order[2], newest=time)


def ingest_commands(files: list[File], replace: bool) -> Iterator[tuple[str, str]]:
    """One for each site and host. Its patterns also find a file that has been rotated or packed since it was read."""
    names: dict[tuple[Site, str], dict[tuple[str, str], list[str]]] = {}
    for file in files:
        folder = file.path.rpartition("/")[0]
        names.setdefault((file.site, file.host), {}).setdefault((folder, file.dataset), []).append(live_path(file.path))
    for (site, host), groups in names.items():
        patterns = (shlex.quote(commonprefix(paths)) + "*" for paths in groups.values())  # noqa: RUF071
        flags = ["--replace"] * replace + ["--site", site.name] * bool(site.name) + ["--host", host] * bool(host)
        yield site.name, f"logpipe ingest {shlex.join(flags)} {' '.join(patterns)}"
