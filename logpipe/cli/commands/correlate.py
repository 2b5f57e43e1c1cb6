"""The `correlate` command."""

import logging
import signal
import sys
import time
from typing import TYPE_CHECKING, Annotated

from typer import Option

from logpipe.cli import options
from logpipe.cli.coverage import name_silent_sources
from logpipe.cli.render.terminal import print_json, say
from logpipe.errors import StoreError, UsageError

if TYPE_CHECKING:
    from logpipe.config.tables import Config
    from logpipe.stores.window import Window

log = logging.getLogger(__name__)


def correlate(
    settings: options.StoreFlags,
    client_cfg: options.ClientCfg = None,
    parser_cfg: options.ParserCfg = None,
    since: options.Since = None,
    until: options.Until = None,
    every: Annotated[str | None, Option(metavar="DURATION", help="Repeat, such as every 5m, until SIGTERM.")] = None,
    as_json: options.Json = False,
) -> None:
    """Run the analyses, and store their results for Kibana. Can be repeated."""
    from logpipe.analysis.accounting.sites import with_apel_flags
    from logpipe.stores.lucene.moments import window_of

    if every:
        for kind in (signal.SIGTERM, signal.SIGINT):
            signal.signal(kind, lambda *_: sys.exit(0))  # a round can be cut anywhere: the next one finishes it

    interval = None if every is None else _seconds(every)
    config = with_apel_flags(settings.load(), client_cfg, parser_cfg)
    while True:
        began = time.monotonic()
        try:
            _round(config, window_of(since, until, time.time_ns() // 10**6), as_json)
        except StoreError as error:
            if interval is None:
                raise
            log.error("%s (trying again in the next round)", error)
        if interval is None:
            return
        time.sleep(max(began + interval - time.monotonic(), 0))


def _round(config: "Config", window: "Window", as_json: bool) -> None:
    from logpipe.analysis.correlate import correlate
    from logpipe.causes.rules import load_rules

    with options.open_store(config) as store:
        results = list(correlate(store, load_rules(config.holds.rules), window, config))
        name_silent_sources(store, config, window)
    if as_json:
        print_json({"datasets": results})
    else:
        for each in results:
            say(f"{each.dataset}: {each.written:,} written, {each.unchanged:,} unchanged, {each.deleted:,} deleted")
    sys.stdout.flush()


def _seconds(every: str) -> float:
    from pydantic import Field, TypeAdapter, ValidationError

    from logpipe.config.values import Duration

    try:
        return float(TypeAdapter(Annotated[Duration, Field(le=365 * 86_400)]).validate_python(every))
    except ValidationError:
        raise UsageError(f"--every: {every!r} is not a duration such as 30s, 5m or 12h, of up to a year") from None
