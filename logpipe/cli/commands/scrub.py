"""`scrub`."""

import logging
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from logpipe.cli import options
from logpipe.cli.render.terminal import print_json, print_table, say
from logpipe.phrases import counted

if TYPE_CHECKING:
    from logpipe.pipeline.scrubbing.run import Scrubbed

log = logging.getLogger(__name__)


def scrub(
    config_file: options.ConfigFile = None,
    data_dir: options.DataDirectory = None,
    es: options.Server = None,
    index_prefix: options.IndexPrefix = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Count what has secrets, and change nothing.")] = False,
    as_json: options.Json = False,
) -> None:
    """Remove the secrets that are already in the store and in the agent's state. Can be repeated."""
    from logpipe.pipeline.scrubbing.run import scrub

    done = scrub(options.settings(config_file, data_dir, es, index_prefix), dry_run)
    if as_json:
        print_json(done._asdict() | {"dry_run": dry_run})
    else:
        _print(done, "would remove" if dry_run else "removed")
    if (done.datasets or done.state_parts) and not dry_run:
        log.warning("backups, a server's unmerged segments and the logs themselves still have them, so revoke them")
    for problem in done.left_out:
        log.error("%s", problem)
    raise Exit(int(bool(done.left_out)))


def _print(done: "Scrubbed", verb: str) -> None:
    read, changed = counted(done.documents_read, "document"), sum(done.datasets.values())
    say(f"{done.store}: {verb} secrets from {changed:,} of {read}" if changed else f"{done.store}: no secret in {read}")
    _print_counts(done.datasets)
    if done.state is None:
        say("No agent of this store has used the data directory, so there is no state to scrub.")
    else:
        say(f"{done.state}: {verb} secrets from" if done.state_parts else f"{done.state}: no secret")
        _print_counts({part.replace("_", " "): amount for part, amount in done.state_parts.items()})


def _print_counts(counts: dict[str, int]) -> None:
    print_table(("", ""), sorted(counts.items()), indent="  ")
