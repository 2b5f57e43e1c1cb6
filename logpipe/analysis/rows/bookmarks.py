"""Where a derivation left off: the versions of the hours that it has seen, and the pages that it made of them.

A page is never changed. A new one is stored beside it, and then the bookmark, which lists the pages, is replaced in one
write. So a reader sees one whole state, and a run that is cut short leaves the earlier one.
"""

from base64 import b64decode, b64encode
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import deepcopy
from functools import cache
from hashlib import blake2b
from importlib import import_module
from pathlib import Path
from typing import Any

import orjson

from logpipe.delivery.bulk import write_all
from logpipe.parsers.times import DAY_MS, HOUR_MS, iso
from logpipe.schema import PAGE
from logpipe.sources.content import ZSTD_MODULE
from logpipe.stores.base import MonthVersion, Store, Versions, Write
from logpipe.stores.lookups import batched, newest, one_of, where
from logpipe.stores.query import AnyOf, Condition
from logpipe.stores.window import Window, future_ms

_DATA = "page.data"
"""No schema declares it, so no store indexes it."""
_NOT_JSON = b"\0"
_PAGES_AT_ONCE = 100

_Hour = tuple[str, int]
"""A dataset, and the start of an hour."""


class MissingPageError(Exception):
    """A page that the bookmark lists is gone, as after `scrub`, or two rounds of `correlate` during one command."""


class Hours:
    """Some whole hours, for each of some datasets."""

    def __init__(self, hours: Iterable[_Hour], datasets: Collection[str]) -> None:
        self._starts_ms: dict[str, list[int]] = {}
        for dataset, start_ms in sorted(hour for hour in hours if hour[0] in datasets):
            self._starts_ms.setdefault(dataset, []).append(start_ms)

    def __len__(self) -> int:
        return len(self.starts_ms())

    def starts_ms(self, datasets: Iterable[str] | None = None) -> set[int]:
        return {start for name in datasets or self._starts_ms for start in self._starts_ms.get(name, ())}

    def windows(self, datasets: Iterable[str] | None = None) -> list[Window]:
        return windows_of(self.starts_ms(datasets))

    def touch(self, window: Window, datasets: Iterable[str] | None = None) -> bool:
        """Whether any of them overlaps the window."""
        for name in datasets or self._starts_ms:
            starts = self._starts_ms.get(name, ())
            at = bisect_left(starts, (window.since_ms or 0) - HOUR_MS + 1)
            if at < len(starts) and (window.until_ms is None or starts[at] < window.until_ms):
                return True
        return False


def windows_of(times_ms: Iterable[int], step_ms: int = HOUR_MS) -> list[Window]:
    """The hours, or other steps, that have these times, oldest first. Those that follow one another make one window."""
    starts_ms = {time_ms // step_ms * step_ms for time_ms in times_ms}
    return Window.merged(Window(start_ms, start_ms + step_ms) for start_ms in starts_ms)


def day_of(time_ms: int) -> int:
    return time_ms // DAY_MS * DAY_MS


def within(windows: Iterable[Window]) -> Condition:
    return AnyOf(tuple(each.on() for each in windows))


def few(windows: list[Window]) -> list[Window]:
    """One window over them all, if they are too many for one query."""
    return windows if len(windows) <= _PAGES_AT_ONCE else [windows[0].joined(*windows)]


class Bookmark:
    """What one derivation saved last, and what has changed since. Make it before reading any event.

    `datasets` are those that it reads, and `outputs` those of its searchable rows. `recipe` spells all else that its
    results depend on. What was saved with another recipe, or by other code, is ignored, as it is with `rebuild`.
    """

    def __init__(
        self,
        store: Store,
        name: str,
        datasets: Sequence[str],
        recipe: str = "",
        *,
        outputs: Sequence[str] = (),
        rebuild: bool = False,
    ) -> None:
        self._store, self._name, self._datasets, self._outputs = store, name, datasets, outputs
        self._recipe = _digest(f"{_code()} {recipe}".encode())
        self._future_ms = future_ms()
        self._stored = _read(store, {name: 0}).get(name, {})
        saved = self._stored if self._stored.get("recipe") == self._recipe and not rebuild else {}
        known = {
            (dataset, month): MonthVersion(stamp, dict(zip(starts, versions, strict=True)))
            for dataset, month, stamp, starts, versions in saved.get("versions", ())
        }
        self._versions = store.versions([*datasets, *outputs], known)
        self.changed: Hours | None = None
        """The hours in which events came or went. None means that everything is to be derived."""
        self.tampered: Hours | None = None
        """The hours in which the searchable rows are not as `save` left them, as after a run that was cut short."""
        if saved and self._versions is not None:
            moved = {*_differing(known, self._versions), *map(tuple, saved["unsettled"])}
            self.changed = Hours({*moved, *self._come_due(self._versions, saved["future_ms"])}, datasets)
            self.tampered = Hours(moved, outputs)
        else:
            saved = {}
        self.notes: dict[str, Any] = deepcopy(saved.get("notes", {}))
        """Small plain data that is saved with the bookmark."""
        self._ids: dict[tuple[str, int], str] = {(kind, at): id_ for kind, at, id_ in saved.get("pages", ())}
        self._drafts: dict[str, str] = {}

    @property
    def hours(self) -> Hours:
        """Those that have events now. There are none if the store cannot tell."""
        return Hours(_differing({}, self._versions or {}), self._datasets)

    def forget(self) -> None:
        """Begin with nothing, as with `rebuild`."""
        self.changed, self.tampered, self.notes, self._ids, self._drafts = None, None, {}, {}, {}

    def page_times(self, kind: str) -> list[int]:
        return sorted(time_ms for its_kind, time_ms in self._ids if its_kind == kind)

    def pages(self, kind: str, times_ms: Iterable[int]) -> dict[int, Any]:
        """Those of the pages that exist. After a `MissingPageError`, begin again with `rebuild`."""
        ids = {self._ids[kind, at]: at for at in times_ms if (kind, at) in self._ids}
        found = {id_: unpacked(self._drafts[id_]) for id_ in ids.keys() & self._drafts}
        found |= _read(self._store, {id_: at for id_, at in ids.items() if id_ not in found})
        if len(found) < len(ids):
            raise MissingPageError
        return {at: found[id_] for id_, at in ids.items()}

    def put_page(self, kind: str, time_ms: int, value: Any) -> None:
        """Keep a value until `save`, under a kind and a time such as its day. An empty one removes the page."""
        self._drafts.pop(self._ids.pop((kind, time_ms), ""), None)
        if value:
            data = packed(value)
            id_ = self._ids[kind, time_ms] = f"{self._name}:{kind}:{time_ms}:{_digest(data.encode())}"
            self._drafts[id_] = data

    def save(self) -> None:
        """Call it last, once the searchable rows are written. Raises `MissingPageError`."""
        if self._versions is None:
            return
        stored = self._store.ids(PAGE)
        if not (stored | self._drafts.keys()).issuperset(self._ids.values()):
            raise MissingPageError
        is_same = self.changed is not None and not (self.changed or self.tampered or self._drafts)
        if is_same and packed(self.notes) == packed(self._stored["notes"]):
            return
        drafts = ((id_, at) for (_, at), id_ in self._ids.items() if id_ not in stored)
        write_all(self._store, (_write(id_, at, self._drafts[id_]) for id_, at in drafts))
        state = {
            "recipe": self._recipe,
            "future_ms": self._future_ms,
            "pages": [(*key, id_) for key, id_ in self._ids.items()],
            "notes": self.notes,
            **self._versions_to_save(self._versions),
        }
        # A command may still be reading the pages of the bookmark before.
        used = {*self._ids.values(), *(id_ for *_, id_ in self._stored.get("pages", ()))}
        unused = (Write("delete", PAGE, "", id_, b"") for id_ in stored - used if id_.startswith(f"{self._name}:"))
        write_all(self._store, [_write(self._name, 0, packed(state)), *unused])

    def _come_due(self, versions: Versions, earlier_future_ms: int) -> Iterator[_Hour]:
        """An event that was dated in the future has changed too, once its time has come."""
        since_ms, until_ms = sorted((earlier_future_ms, self._future_ms))
        for (dataset, _), month in versions.items():
            due = [start_ms for start_ms in month.hours if since_ms - HOUR_MS < start_ms < until_ms]
            if due and newest(self._store, where((dataset,), Window(since_ms, until_ms).on())):
                yield from ((dataset, start_ms) for start_ms in due)

    def _versions_to_save(self, before: Versions) -> dict[str, Any]:
        """The events as they were, and the rows as they are now.

        An hour that has moved meanwhile is unsettled: on a server, deleting an event can undo a change of version.
        """
        after = self._store.versions([*self._datasets, *self._outputs], before) or {}
        versions = {key: month for key, month in before.items() if key[0] in self._datasets}
        versions |= {key: month for key, month in after.items() if key[0] in self._outputs}
        return {
            "versions": [(*key, each.stamp, [*each.hours], [*each.hours.values()]) for key, each in versions.items()],
            "unsettled": [hour for hour in _differing(before, after) if hour[0] in self._datasets],
        }


def _differing(before: Versions, after: Versions) -> Iterator[_Hour]:
    for key in before.keys() | after:
        old, new = (versions[key].hours if key in versions else {} for versions in (before, after))
        if old is not new:
            yield from ((key[0], start_ms) for start_ms in old.keys() | new if old.get(start_ms) != new.get(start_ms))


def _read(store: Store, times_ms: dict[str, int]) -> dict[str, Any]:
    """By id, and by time."""
    found = {}
    for ids in batched(times_ms, _PAGES_AT_ONCE):
        times = within(Window(time_ms, time_ms + 1) for time_ms in {times_ms[id_] for id_ in ids})
        for page in store.search(where((PAGE,), times, one_of("event.id", ids))):
            found[page["event.id"]] = unpacked(page[_DATA])
    return found


def _write(id_: str, time_ms: int, data: str) -> Write:
    page = {"@timestamp": iso(time_ms), "event.dataset": PAGE, "event.id": id_, _DATA: data}
    return Write("index", PAGE, "", id_, orjson.dumps(page))


def packed(value: Any) -> str:
    """Of bytes, or of plain data. A named tuple becomes a list."""
    raw = _NOT_JSON + value if isinstance(value, bytes) else orjson.dumps(value, default=list)
    return b64encode(import_module(ZSTD_MODULE).compress(raw)).decode()


def unpacked(data: str) -> Any:
    raw = import_module(ZSTD_MODULE).decompress(b64decode(data))
    return raw[1:] if raw.startswith(_NOT_JSON) else orjson.loads(raw)


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=12).hexdigest()


@cache
def _code() -> str:
    """Changes with the code of any analysis, so that pages need no format of their own and no migration."""
    return _digest(b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))))
