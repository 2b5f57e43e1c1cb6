"""Inputs that no longer deliver. Without them, a dead agent would look like a site with no problems."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from logpipe.config.tables import RETIRE_SILENT_AFTER_SECONDS, silent_after_ms
from logpipe.parsers.base import Fields
from logpipe.parsers.times import iso
from logpipe.schema import HEARTBEAT
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest, newest_of_each, where
from logpipe.stores.query import Equals
from logpipe.stores.window import Window, milliseconds

_INPUT = ("host.name", "heartbeat.input")


class SilentSource(NamedTuple):
    """An input whose heartbeats have stopped, or report a failure."""

    host: str
    input: str
    site: str | None
    last_heartbeat_ms: int
    kind: Literal["stopped", "failing", "ahead"]
    problem: str
    """In words, such as `no heartbeat since 2026-03-10 09:00 UTC`."""

    def __str__(self) -> str:
        return f"{self.input} on {self.host}: {self.problem}"

    def as_data(self) -> Fields:
        """An item of `silent_sources` in a command's JSON."""
        data = self._asdict()
        data["last_heartbeat"] = iso(data.pop("last_heartbeat_ms"))
        return data


def silent_sources(
    store: Store, now_ms: int, until_ms: int | None = None, retire_after_seconds: float = RETIRE_SILENT_AFTER_SECONDS
) -> list[SilentSource]:
    """By host and input, as things stood at `until_ms`, or now if that is None or still to come.

    Files that were only ever ingested by hand have no heartbeats, and so are never silent.
    """
    window = Window(until_ms=until_ms)
    at_ms, known = window.judged_at(now_ms), window.known_at(now_ms)
    recent = known._replace(since_ms=max(at_ms - round(retire_after_seconds * 1000), 0)).on()
    found = [_judged(beat, at_ms) for beat in newest_of_each(store, where((HEARTBEAT,), recent), *_INPUT)]
    if at_ms == now_ms:
        found += _only_ahead(store, known)
    return sorted(filter(None, found), key=lambda source: (source.host, source.input))


def _only_ahead(store: Store, known: Window) -> Iterator[SilentSource]:
    """A heartbeat from the future is no sign of life. An input that has others is judged by those."""
    for beat in newest_of_each(store, where((HEARTBEAT,), Window(known.until_ms).on()), *_INPUT):
        same = (Equals(field, beat[field]) for field in _INPUT)
        if not newest(store, where((HEARTBEAT,), known.on(), *same)):
            yield SilentSource(*_about(beat), "ahead", "its heartbeats are dated in the future; check the clock there")


def _about(beat: Fields) -> tuple[str, str, str | None, int]:
    return beat["host.name"], beat["heartbeat.input"], beat.get("observer.site"), milliseconds(beat["@timestamp"])


def _judged(beat: Fields, at_ms: int) -> SilentSource | None:
    time = beat["@timestamp"]
    time_ms = milliseconds(time)
    about = _about(beat)
    if at_ms - time_ms > silent_after_ms(beat["heartbeat.interval_seconds"]):
        return SilentSource(*about, "stopped", f"no heartbeat since {time[:10]} {time[11:16]} UTC")
    if failing := beat.get("heartbeat.failing_files"):
        return SilentSource(
            *about, "failing", f"{failing:,} failing (a path, command or URL); see `logpipe status` there"
        )
    return None
