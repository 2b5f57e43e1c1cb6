"""The `correlate` command."""

import logging
import signal
import sys
import time
from typing import TYPE_CHECKING, Annotated

from typer import Context, Exit, Option

from logpipe.cli import options
from logpipe.cli.coverage import name_silent_sources
from logpipe.cli.render.terminal import print_json, say
from logpipe.errors import LogpipeError, StoreError, UsageError

if TYPE_CHECKING:
    from logpipe.alerts.announcer import Announcer
    from logpipe.config.tables import Config
    from logpipe.stores.window import Window

log = logging.getLogger(__name__)

_Period = Annotated[str | None, Option(metavar="WHEN", help="Does not limit a round, which redoes only what changed.")]


def correlate(
    context: Context,
    settings: options.StoreFlags,
    client_cfg: options.ClientCfg = None,
    parser_cfg: options.ParserCfg = None,
    since: _Period = None,
    until: _Period = None,
    every: Annotated[str | None, Option(metavar="DURATION", help="Repeat, such as every 5m, until SIGTERM.")] = None,
    rebuild: Annotated[bool, Option("--rebuild", help="Derive everything again, and not only what changed.")] = False,
    notify: Annotated[
        list[str] | None, Option(metavar="URL", help="Send alerts to this Apprise URL. Can be repeated.")
    ] = None,
    test_alert: Annotated[bool, Option("--test-alert", help="Only send a test message to each receiver.")] = False,
    as_json: options.Json = False,
) -> None:
    """Run the analyses, store their results, and send alerts. Can be repeated."""
    from logpipe.analysis.accounting.sites import with_apel_flags
    from logpipe.config.loading import with_flags
    from logpipe.stores.lucene.moments import window_of

    if context.args:  # Typer's own message would quote it, and it may be a URL
        raise UsageError("correlate takes only flags; write --notify before each URL")
    if every:
        for kind in (signal.SIGTERM, signal.SIGINT):
            signal.signal(kind, lambda *_: sys.exit(0))  # a round can be cut anywhere: the next one finishes it

    interval = None if every is None else _seconds(every)
    config = with_apel_flags(settings.load(), client_cfg, parser_cfg)
    config = config.model_copy(update={"alerts": with_flags(config.alerts, {"notify": notify or None})})
    announcer = None
    if config.alerts.notify or test_alert:
        from logpipe.alerts.announcer import Announcer

        announcer = Announcer(config)
        if test_alert:
            raise Exit(int(not announcer.send_test()))
    while True:
        began = time.monotonic()
        try:
            is_told = _round(config, window_of(since, until, time.time_ns() // 10**6), rebuild, as_json, announcer)
            rebuild = False
        except StoreError as error:
            if interval is None:
                raise
            log.error("%s (trying again in the next round)", error)
        if interval is None:
            raise Exit(int(not is_told))
        time.sleep(max(began + interval - time.monotonic(), 0))


def _round(config: "Config", window: "Window", rebuild: bool, as_json: bool, announcer: "Announcer | None") -> bool:
    from logpipe.analysis.correlate import correlate
    from logpipe.answers import Answers
    from logpipe.causes.rules import load_rules

    with options.open_store(config) as store:
        try:
            results = correlate(store, load_rules(config.holds.rules), config, rebuild)
        except LogpipeError:
            if announcer:  # a store that takes no rows can still be read
                announcer.announce(Answers(store, config))
            raise
        name_silent_sources(store, config, window)
        is_told = not announcer or announcer.announce(Answers(store, config))
    if as_json:
        print_json({"datasets": results})
    else:
        for each in results:
            say(f"{each.dataset}: {each.written:,} written, {each.unchanged:,} unchanged, {each.deleted:,} deleted")
    sys.stdout.flush()
    return is_told


def _seconds(every: str) -> float:
    from pydantic import Field, TypeAdapter, ValidationError

    from logpipe.config.values import Duration

    try:
        return float(TypeAdapter(Annotated[Duration, Field(le=365 * 86_400)]).validate_python(every))
    except ValidationError:
        raise UsageError(f"--every: {every!r} is not a duration such as 30s, 5m or 12h, of up to a year") from None
