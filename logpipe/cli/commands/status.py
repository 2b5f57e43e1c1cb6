"""The commands that say whether an agent is well: `status` and `check`."""

from typing import TYPE_CHECKING, Any

from typer import Exit

from logpipe.cli import options
from logpipe.cli.commands.reading import Paths
from logpipe.cli.render.terminal import Size, print_json, print_table, say
from logpipe.phrases import byte_size, counted

if TYPE_CHECKING:
    from logpipe.pipeline.health.files import FileStatus


def status(settings: options.StoreFlags, as_json: options.Json = False) -> None:
    """Say for every file how far it is read, or why it is not; show the spool, dead letters and last error."""
    from logpipe.pipeline.health.status import status_of

    report = status_of(settings.load())
    if as_json:
        print_json(report, indent=True)
    else:
        _print_status(report)


def check(settings: options.StoreFlags, paths: Paths = None) -> None:
    """Check the config, paths and connection, and try each command and URL. Stores nothing; exits 1 on an error."""
    from logpipe.pipeline.health.checks import run_checks

    config = settings.load()
    inputs = options.inputs_of(config, paths) if paths or config.input else []
    if config.alerts.notify:
        from logpipe.alerts.announcer import Announcer

        Announcer(config)  # refuses a URL that is wrong
    failed = False
    for level, text in run_checks(config, inputs):
        say(f"{level:<8} {text}")
        failed |= level == "error"
    raise Exit(int(failed))


def _print_status(report: dict[str, Any]) -> None:
    counters, error, pid = report["counters"], report["last_error"], report["agent_pid"]
    events = ", ".join(f"{counters[name]:,} {name}" for name in ("read", "stored", "duplicate", "rejected"))
    rare = "".join(f", {counters[name]:,} {name}" for name in ("unparsed", "dropped", "withdrawn") if counters[name])
    overview = [
        ("Agent", f"running, process {pid}" if pid else "not running"),
        ("Store", report["store"]),
        ("Events", events + rare),
        ("Spool", f"{counted(report['spool']['documents'], 'document')}, {byte_size(report['spool']['bytes'])}"),
        ("Dead letters", f"{report['dead_letters']:,}"),
    ]
    if report["spool"]["full"]:
        overview.append(("Reading", "stopped, since the spool is full (spool.max_size)"))
    if error:
        overview.append(("Last error", f"{error['time']} {error['message']}{' (over)' if error['resolved'] else ''}"))
    print_table(("", ""), overview)
    if report["files"]:
        say()
        print_table(("State", "Format", "Events", "Offset", "Lag", "File"), [_row(file) for file in report["files"]])


def _row(file: "FileStatus") -> tuple[object, ...]:
    unparsed = f"{file.unparsed:,} not understood" if file.unparsed else None
    remark = "; ".join(filter(None, (file.reason or unparsed, file.warning)))
    progress = (file.events, file.offset, Size(file.lag_bytes)) if file.format else (None, None, None)
    return file.state, file.format, *progress, f"{file.path}: {remark}" if remark else file.path
