"""Heartbeats say how each input of a running agent fares. They are stored, to tell a dead agent from a quiet site."""

import time
from typing import NamedTuple

from logpipe.config.tables import silent_after_ms
from logpipe.parsers.times import iso
from logpipe.pipeline.tracker import Tracker
from logpipe.schema import HEARTBEAT
from logpipe.stores.base import Write, month_of
from logpipe.tail.documents import event_id, write_of
from logpipe.tail.inputs import Input


class InputHealth(NamedTuple):
    """The numbers that one input reports. A heartbeat stores them under the names of these fields."""

    files: int
    failing_files: int
    lag_bytes: int
    events: int


def health_of(source: Input, tracker: Tracker) -> InputHealth:
    files = tracker.files[source]
    followers = [follower for follower in tracker.open.values() if follower.source is source]
    unopened = sum(found.stat.st_size for found, owner in tracker.waiting.values() if owner is source)
    return InputHealth(
        files=sum(files.settled.values()) + sum(follower.cursor is not None for follower in followers),
        failing_files=len(files.failing),
        lag_bytes=unopened + sum(follower.lag_bytes() for follower in followers),
        events=files.counts["read"],
    )


def heartbeat(source: Input, health: InputHealth, interval: float, spool_bytes: int) -> Write:
    now_ms = time.time_ns() // 10**6
    site = source.config.site
    document = {
        "@timestamp": iso(now_ms),
        "event.dataset": HEARTBEAT,
        "event.action": "heartbeat",
        "event.id": event_id(source.host, source.name, 0, HEARTBEAT, 0, now_ms),
        "message": f"{source.name}: {health.files} files, {health.failing_files} failing",
        "host.name": source.host,
        **({"observer.site": site, "site.name": site} if site else {}),
        "heartbeat.input": source.name,
        "heartbeat.interval_seconds": interval,
        "heartbeat.overdue": iso(now_ms + silent_after_ms(interval)),
        "heartbeat.spool_bytes": spool_bytes,
        **{f"heartbeat.{name}": value for name, value in health._asdict().items()},
    }
    return write_of(document, month_of(iso(now_ms)))
