"""The commands that look after what is already stored: `dead-letters`, `expire` and `scrub`."""

import logging
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated

import orjson
from typer import Exit, Option

from logpipe.cli import options
from logpipe.cli.render.terminal import print_json, print_table, say
from logpipe.errors import DataDirError, UsageError
from logpipe.phrases import counted

if TYPE_CHECKING:
    from logpipe.delivery.dead_letters import DeadLetter
    from logpipe.pipeline.scrubbing.run import Scrubbed

log = logging.getLogger(__name__)


def dead_letters(
    settings: options.StoreFlags,
    replay: Annotated[bool, Option("--replay", help="Send them again; those that fail again stay.")] = False,
    as_json: options.Json = False,
) -> None:
    """List the documents that the store rejected, with its reasons."""
    from logpipe.delivery.dead_letters import DeadLetters
    from logpipe.pipeline.datadir import DataDir
    from logpipe.pipeline.deduplication import Deduplicator
    from logpipe.pipeline.destination import make_writable, open_store

    config = settings.load()
    directory = DataDir(config)
    directory.require_state()
    with closing(directory.read_state()) as state:
        letters = DeadLetters(state)
        if replay:
            with closing(open_store(config)) as store:
                make_writable(directory, store)
                delivered = letters.replay(store, Deduplicator(store))
            log.info("replayed %s; %s left", counted(delivered, "document"), f"{len(letters):,}")
        elif not len(letters):
            log.info("no dead letters")
        for letter in letters:
            _print_letter(letter, as_json)
        raise Exit(int(replay and len(letters) > 0))


def expire(settings: options.StoreFlags) -> None:
    """Delete the whole months that are older than the config's [retention] table allows."""
    from logpipe.delivery.receipts import retention_limits
    from logpipe.pipeline.datadir import DataDir
    from logpipe.pipeline.destination import destination_of, open_store

    config = settings.load()
    if not config.retention:
        raise UsageError('nothing expires without a [retention] table in --config, such as "yarn.queue" = "90d"')
    directory = DataDir(config)
    with closing(open_store(config)) as store:
        for dataset, limit_ms in retention_limits(config.retention).items():
            months = store.expire(dataset, limit_ms)
            say(f"{dataset}: deleted {counted(months, 'month')}")
        # The store keeps this record too, but it may be lost before an agent has read it.
        with suppress(DataDirError), closing(directory.read_state()) as state, state.transaction():
            if destination := destination_of(directory, state, store):
                destination.with_expired(store.expired()).save(state)


def _print_letter(letter: "DeadLetter", as_json: bool) -> None:
    from logpipe.parsers.times import iso

    write, rejected_at = letter.write, iso(letter.time_ms)
    document = orjson.loads(write.body) if write.body else {}
    if as_json:
        about = {"action": write.action, "dataset": write.dataset, "id": write.id}
        print_json({"time": rejected_at, "reason": letter.reason, **about, "document": document})
    else:
        place = f"{document['log.file.path']}:{document['log.offset']}" if "log.offset" in document else write.action
        say(f"{rejected_at}  {write.dataset}  {write.id}  {place}  {letter.reason}")


def scrub(
    settings: options.StoreFlags,
    dry_run: Annotated[bool, Option("--dry-run", help="Count what has secrets, and change nothing.")] = False,
    as_json: options.Json = False,
) -> None:
    """Remove the secrets that are already in the store and in the agent's state. Can be repeated."""
    from logpipe.pipeline.scrubbing.run import scrub

    done = scrub(settings.load(), dry_run)
    if as_json:
        print_json(done._asdict() | {"dry_run": dry_run})
    else:
        _print_scrubbed(done, "would remove" if dry_run else "removed")
    if (done.datasets or done.state_parts) and not dry_run:
        log.warning("backups, a server's unmerged segments and the logs themselves still have them, so revoke them")
    for problem in done.left_out:
        log.error("%s", problem)
    raise Exit(int(bool(done.left_out)))


def _print_scrubbed(done: "Scrubbed", verb: str) -> None:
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
