"""What `ingest` shows: progress, the summary, and the plan of a dry run."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from logpipe.cli.render.terminal import Size, print_json, print_table, printable, say
from logpipe.phrases import byte_size, counted
from logpipe.pipeline.health.files import FileStatus
from logpipe.pipeline.ingestion import FileList, IngestSummary, Progress
from logpipe.sources.discovery import Found
from logpipe.tail.inputs import Input, scan

log = logging.getLogger(__name__)

_NAMED_IN_TEXT = 200
_OUTCOMES = {
    "stored": "stored",
    "duplicate": "already in the store",
    "rejected": "rejected",
    "dropped": "dropped as configured",
    "withdrawn": "replaced because their record grew",
}


@contextmanager
def progress_bar(inputs: Sequence[Input]) -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("looking for files", total=None)
        sizes = (item.stat.st_size for source in inputs for item in scan(source, inputs) if isinstance(item, Found))
        bar.update(task, total=sum(sizes))

        def show(path: str, done: float, events: int) -> None:
            name = printable(path.rpartition("/")[2])[:30]
            bar.update(task, completed=done, description=f"{counted(events, 'event')}, {name}")

        yield show


def print_summary(summary: IngestSummary, as_json: bool) -> None:
    if as_json:
        print_json(_as_json(summary), indent=True)
    else:
        _print_summary(summary)
    if summary.stuck:
        kept = counted(summary.waiting, "document")
        log.error("%s. The spool keeps %s, which the next ingest or run delivers", summary.stuck, kept)
    if rejected := summary.counts["rejected"]:
        log.error("the store rejected %s; see `logpipe dead-letters`", counted(rejected, "event"))


def print_plan(files: Sequence[FileStatus], as_json: bool) -> None:
    to_read = [file for file in files if file.lag_bytes]
    size = sum(file.lag_bytes for file in to_read)
    if as_json:
        print_json({"files_to_read": len(to_read), "bytes_to_read": size, "files": files}, indent=True)
        return
    if to_read:
        rows = [(file.format, Size(file.lag_bytes), file.path) for file in to_read]
        print_table(("Format", "To read", "File"), rows)
    for file in files:
        if file.reason:  # one that is read, and has a reason, is a command or a URL
            verb = {"failed": "Cannot read", "skipped": "Skip"}.get(file.state, "Run")
            say(f"{verb} {file.path}: {file.reason}")
    done = sum(file.state == "read" and not file.reason for file in files)
    say(f"Would read {byte_size(size)} from {counted(len(to_read), 'file')}; {done:,} have nothing new.")


def _print_summary(summary: IngestSummary) -> None:
    if rows := [(name, files, summary.events[name]) for name, files in sorted(summary.files.items()) if files]:
        print_table(("Format", "Files", "New events"), rows)
        say()
    outcomes = ", ".join(f"{summary.counts[key]:,} {text}" for key, text in _OUTCOMES.items() if summary.counts[key])
    read = f"Read {counted(summary.counts['read'], 'new event')} from {counted(summary.files.total(), 'file')}"
    say(f"{read} into {summary.store}{': ' if outcomes else ''}{outcomes}.")
    _print_named("Kept as text (search event.dataset:logpipe.unparsed), in {}", summary.with_unparsed)
    _print_named("Text that gives no event, in {}", summary.with_warning)
    _print_named("Skipped {}", summary.skipped)
    if summary.failed.count:
        say(f"Could not read {counted(summary.failed.count, 'path')}; the errors name each.")
    if causes := summary.top_causes():
        say()
        ranked = [(cause.jobs, cause.category, cause.template) for _, cause in causes]
        print_table(("Held jobs", "Category", "Top hold causes"), ranked)


def _print_named(title: str, named: FileList) -> None:
    if named.count:
        say()
        say(title.format(counted(named.count, "file")) + ":")
        for path, reason in named.first[:_NAMED_IN_TEXT]:
            say(f"  {path}: {reason}")
        if named.count > _NAMED_IN_TEXT:
            say(f"  and {named.count - _NAMED_IN_TEXT:,} more, which `logpipe status` lists")


def _as_json(summary: IngestSummary) -> dict[str, object]:
    def listed(named: FileList) -> dict[str, object]:
        return {"count": named.count, "files": [{"path": path, "reason": reason} for path, reason in named.first]}

    return {
        "store": summary.store,
        "complete": summary.is_complete,
        "formats": {
            name: {"files": summary.files[name], "events": summary.events[name]} for name in sorted(summary.files)
        },
        "events": {name: summary.counts[name] for name in ("read", "unparsed", *_OUTCOMES)},
        "spooled": summary.waiting,
        "skipped": listed(summary.skipped),
        "failed": listed(summary.failed),
        "with_unparsed": listed(summary.with_unparsed),
        "with_warning": listed(summary.with_warning),
        "hold_causes": [
            {"id": id_, "jobs": cause.jobs, "category": cause.category, "template": cause.template}
            for id_, cause in summary.top_causes()
        ],
    }
