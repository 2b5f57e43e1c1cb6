"""`dead-letters` and `expire`."""

import logging
import time
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated

import orjson
from typer import Exit, Option

from logpipe.cli import options
from logpipe.cli.render.terminal import print_json, say
from logpipe.errors import DataDirError, UsageError
from logpipe.phrases import counted

if TYPE_CHECKING:
    from logpipe.delivery.dead_letters import DeadLetter

log = logging.getLogger(__name__)


def dead_letters(
    config_file: options.ConfigFile = None,
    data_dir: options.DataDirectory = None,
    es: options.Server = None,
    index_prefix: options.IndexPrefix = None,
    replay: Annotated[bool, Option("--replay", help="Send them again; those that fail again stay.")] = False,
    as_json: options.Json = False,
) -> None:
    """List the documents that the store rejected, with its reasons."""
    from logpipe.delivery.dead_letters import DeadLetters
    from logpipe.pipeline.datadir import DataDir
    from logpipe.pipeline.placement import Placer

    directory = DataDir(options.settings(config_file, data_dir, es, index_prefix))
    directory.require_state()
    with closing(directory.read_state()) as state:
        letters = DeadLetters(state)
        if replay:
            with closing(directory.open_store()) as store:
                directory.make_writable(store)
                delivered = letters.replay(store, Placer(store))
            log.info("replayed %s; %s left", counted(delivered, "document"), f"{len(letters):,}")
        elif not len(letters):
            log.info("no dead letters")
        for letter in letters:
            _print_letter(letter, as_json)
        raise Exit(int(replay and len(letters) > 0))


def expire(
    config_file: options.ConfigFile = None,
    data_dir: options.DataDirectory = None,
    es: options.Server = None,
    index_prefix: options.IndexPrefix = None,
) -> None:
    """Delete the whole months that are older than the config's [retention] table allows."""
    from logpipe.pipeline.datadir import DataDir
    from logpipe.pipeline.session import destination_of

    config = options.settings(config_file, data_dir, es, index_prefix)
    if not config.retention:
        raise UsageError('nothing expires without a [retention] table in --config, such as "yarn.queue" = "90d"')
    directory = DataDir(config)
    with closing(directory.open_store()) as store:
        for dataset, seconds in config.retention.items():
            months = store.expire(dataset, max(int((time.time() - seconds) * 1000), 0))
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
