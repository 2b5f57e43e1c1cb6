"""`search --follow`: asks the store again and again, until a signal comes or nobody reads the output."""

import logging
import os
import select
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from logpipe.errors import StoreBlockedError, StoreError, StoreUnavailableError

if TYPE_CHECKING:
    from logpipe.analysis.following import Arrivals
    from logpipe.parsers.base import Fields

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 10.0


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C, SIGTERM and a closed pipe are the normal ways to end, so they give no message and status 0."""
    for kind in (signal.SIGTERM, signal.SIGINT):
        signal.signal(kind, lambda *_: sys.exit(0))
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush fails again


def followed(arrivals: "Arrivals", newest: int | None) -> Iterator["Fields"]:
    """So many of the stored matches, or all for None, and then each new one."""
    from logpipe.parsers.times import iso
    from logpipe.stores.embedded.database import NoStoreError

    started, has_begun, is_down = iso(time.time_ns() // 10**6), False, False
    while True:
        began, hits = time.monotonic(), []
        try:
            # What a server took while it was out of reach at the start can be told only by its stamp.
            hits = arrivals.new() if has_begun else arrivals.skip_stored(newest, started if is_down else None)
        except StoreError as error:
            will_pass = isinstance(error, StoreUnavailableError) and not isinstance(error, StoreBlockedError)
            has_begun = has_begun or isinstance(error, NoStoreError)
            if not (has_begun or is_down or will_pass):
                raise
            if not is_down:
                log.warning("%s (trying again)", error)
            is_down = True
        else:
            if is_down or not has_begun:
                log.info("following new events; Ctrl-C ends it")
            has_begun, is_down = True, False
        took = time.monotonic() - began
        yield from hits
        sys.stdout.flush()
        if _is_closed_within(min(max(_PAUSE_SECONDS, 2 * took), _LONGEST_PAUSE_SECONDS)):
            return


def _is_closed_within(seconds: float) -> bool:
    """Wait, but notice at once that the pipe's reader has gone, as `head` does."""
    output = select.poll()
    output.register(sys.stdout, 0)
    return bool(output.poll(seconds * 1000))
