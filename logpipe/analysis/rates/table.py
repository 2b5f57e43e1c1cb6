"""The runs of many jobs as columns of numbers, so that a month of them is small and quick to count."""

from array import array
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import compress
from operator import itemgetter
from typing import Any, NamedTuple

import orjson

from logpipe.analysis.rates.runs import Fate
from logpipe.parsers.times import HOUR_MS
from logpipe.stores.window import Window

FATE = 0b111
"""The bits of a run's marks that hold its `Fate`."""
QUICK = 1 << 3
"""It failed or was held within a minute."""
JOB_START, JOB_FATE, NODE_START, NODE_FATE = (1 << bit for bit in range(4, 8))
"""A job with several runs counts once in all, and once on each node. These mark the runs whose start or fate counts."""

NO_WAIT = -1


class RunOwner(NamedTuple):
    """Where a job was sent, and whose it is."""

    site: str | None
    ce: str | None
    user: str | None


class RunPlace(NamedTuple):
    """The worker nodes of a run, as its sources call them."""

    system: str
    site: str | None
    address: str | None
    nodes: Sequence[str]


class RunRow(NamedTuple):
    """One run, with its times in seconds. `owner`, `place` and `failure` are numbers of the table's labels."""

    time: int
    job: int
    """The `job_number` of its id."""
    start: int
    marks: int
    wait: int
    lost: int
    """Core-seconds."""
    batch: int
    """Equal for the jobs of one submit file or array."""
    owner: int
    place: int
    failure: int


_TYPES = "qqqBqqIiii"
_LABELLED = slice(RunRow._fields.index("owner"), None)


def _empty_columns() -> list["array[int]"]:
    return [array(code) for code in _TYPES]


def job_number(job_id: str) -> int:
    return int.from_bytes(blake2b(job_id.encode(), digest_size=8).digest(), signed=True)


def marked(test: Callable[[Fate, int], object]) -> bytes:
    """A table for `bytes.translate`, which turns marks into 1 where the test holds for their fate and bits."""
    fates = {fate.value: fate for fate in Fate}
    return bytes(bool(marks & FATE in fates and test(fates[marks & FATE], marks)) for marks in range(256))


def by_key(keys: Iterable[int], values: Iterable[int]) -> dict[int, list[int]]:
    """The values that come with each key. No line of Python runs for each of them."""
    groups: dict[int, list[int]] = defaultdict(list)
    deque(map(list.append, map(groups.__getitem__, keys), values), maxlen=0)
    return dict(groups)


def picked(column: Sequence[int] | Mapping[int, int], positions: Sequence[int]) -> Sequence[int]:
    return itemgetter(*positions)(column) if len(positions) > 1 else [column[at] for at in positions]


IS_BAD = marked(lambda fate, _: fate in (Fate.FAILED, Fate.HELD))


class Labels(dict[bytes, int]):
    """Numbers the values that many runs share. Each is kept as JSON, and decoded only when it is asked for."""

    def __init__(self) -> None:
        self.texts: list[bytes] = []

    def __missing__(self, text: bytes) -> int:
        self[text] = len(self.texts)
        self.texts.append(text)
        return self[text]

    def number(self, value: object) -> int:
        return self[orjson.dumps(value, default=list)]

    def value(self, number: int) -> Any:
        return orjson.loads(self.texts[number])


class RunTable:
    """A column for each field of `RunRow`. Tables that share their labels can be joined."""

    def __init__(self, labels: Labels, columns: Iterable["array[int]"] | None = None) -> None:
        self.labels = labels
        self.columns = list(_empty_columns() if columns is None else columns)
        self.time, self.job, self.start, self.marks, self.wait, self.lost, self.batch = self.columns[:7]
        self.owner, self.place, self.failure = self.columns[_LABELLED]

    def __len__(self) -> int:
        return len(self.time)

    def append(self, row: RunRow) -> None:
        for column, value in zip(self.columns, row, strict=True):
            column.append(value)

    def extend(self, other: "RunTable") -> None:
        for column, more in zip(self.columns, other.columns, strict=True):
            column.extend(more)

    def flags(self, table: bytes) -> bytes:
        """1 for each run whose marks pass a test that `marked` made."""
        return self.marks.tobytes().translate(table)

    def owners(self) -> dict[int, RunOwner]:
        return {number: RunOwner(*self.labels.value(number)) for number in set(self.owner)}

    def places(self) -> dict[int, RunPlace]:
        return {number: RunPlace(*self.labels.value(number)) for number in set(self.place)}

    def where(self, flags: Iterable[object]) -> "RunTable":
        return self._at(list(compress(range(len(self)), flags)))

    def in_order(self) -> "RunTable":
        """By time, and the same in whatever order the jobs were read."""
        by_job = sorted(range(len(self)), key=self.job.__getitem__)
        return self._at(sorted(by_job, key=self.time.__getitem__))

    def within(self, window: Window) -> "RunTable":
        """Of a table that is in order."""
        first, end = (None if time_ms is None else bisect_left(self.time, time_ms // 1000) for time_ms in window)
        if not first and end in (None, len(self)):
            return self
        return RunTable(self.labels, (column[first:end] for column in self.columns))

    def hours(self) -> Iterator[tuple[int, "RunTable"]]:
        """The start and the runs of each hour that has some, of a table that is in order."""
        at = 0
        while at < len(self):
            hour_ms = self.time[at] * 1000 // HOUR_MS * HOUR_MS
            yield hour_ms, (part := self.within(Window(hour_ms, hour_ms + HOUR_MS)))
            at += len(part)

    def packed(self) -> bytes:
        """With labels of its own, so that equal runs give equal bytes."""
        own, columns = Labels(), self.columns.copy()
        texts = self.labels.texts.__getitem__
        columns[_LABELLED] = (array("i", map(own.__getitem__, map(texts, each))) for each in columns[_LABELLED])
        return b"\n".join(own.texts) + b"\0" + b"".join(columns)

    @classmethod
    def unpacked(cls, labels: Labels, data: bytes) -> "RunTable":
        texts, _, rest = data.partition(b"\0")
        columns = _empty_columns()
        runs, at = len(rest) // sum(column.itemsize for column in columns), 0
        for column in columns:
            column.frombytes(rest[at : (at := at + runs * column.itemsize)])
        numbers = list(map(labels.__getitem__, texts.split(b"\n")))
        columns[_LABELLED] = (array("i", picked(numbers, column)) for column in columns[_LABELLED])
        return cls(labels, columns)

    def _at(self, positions: list[int]) -> "RunTable":
        return RunTable(self.labels, (array(each.typecode, picked(each, positions)) for each in self.columns))
