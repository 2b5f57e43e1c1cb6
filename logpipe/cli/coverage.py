"""What every analysis does about silent sources, and about snapshots from the future."""

import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from logpipe.cli.render.nagios import first_few

if TYPE_CHECKING:
    from logpipe.analysis.coverage import SilentSource
    from logpipe.analysis.queues.future import FutureSnapshot
    from logpipe.config.tables import Config
    from logpipe.stores.base import Store
    from logpipe.stores.window import Window

log = logging.getLogger(__name__)


def name_silent_sources(
    store: "Store", config: "Config", window: "Window", check: bool = False
) -> list["SilentSource"]:
    """Find them and warn of each, except with `--check`, whose one line names them."""
    from logpipe.analysis.coverage import silent_sources

    silent = silent_sources(store, time.time_ns() // 10**6, window.until_ms, config.retire_silent_after)
    if not check:
        for source in silent:
            log.warning("silent source, so this may be incomplete: %s", source)
    return silent


def name_future_snapshots(snapshots: Sequence["FutureSnapshot"]) -> None:
    if snapshots:
        advice = "a snapshot from the future does not count as the latest; check the clock and the time zone"
        log.warning("%s: %s", advice, first_few(snapshots))
