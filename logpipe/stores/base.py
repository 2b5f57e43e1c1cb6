"""The protocol that both stores serve."""

import math
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from enum import IntEnum, auto
from operator import attrgetter
from typing import Literal, NamedTuple, Protocol

from logpipe.parsers.base import Fields
from logpipe.stores.query import Bucket, Grouping, Metric, Query

MONTH = re.compile(r"[0-9]{4}\.(?:0[1-9]|1[0-2])")

Action = Literal["create", "index", "delete"]


class Address(NamedTuple):
    """What identifies a document, as in the `Write` that stored it."""

    dataset: str
    month: str
    id: str


class Write(NamedTuple):
    """One change to a store. A document is identified by its dataset, month and id."""

    action: Action
    """`create` keeps a document that is already there; `index` overwrites it."""
    dataset: str
    month: str
    """`YYYY.MM` of the document's time, or empty for a record that is revised under a natural key."""
    id: str
    body: bytes
    """Flat, compact JSON with dotted keys, `@timestamp`, `event.dataset` and `event.id`; empty for `delete`."""

    @property
    def address(self) -> Address:
        return Address(self.dataset, self.month, self.id)


INDEX_OF: Callable[[object], tuple[str, str]] = attrgetter("dataset", "month")


def month_of(timestamp: str) -> str:
    return f"{timestamp[:4]}.{timestamp[5:7]}"


def start_of_month(month: str) -> str:
    """The first moment of a month that is spelt `YYYY.MM`, as a date field spells it."""
    return f"{month.replace('.', '-')}-01T00:00:00.000Z"


ORDER_FIELDS = ("@timestamp", "log.offset", "event.id")


def order_of(document: Fields) -> tuple[str, float, str]:
    """Searches give documents in descending order of this."""
    offset = document.get("log.offset")
    return document["@timestamp"], -math.inf if offset is None else offset, document.get("event.id", "")


class Verdict(IntEnum):
    """What became of one write, and so what the sender must do with it next."""

    STORED = auto()
    """Also a delete, whether or not the document was there."""
    DUPLICATE = auto()
    RETRY = auto()
    """The store is overloaded: send it again soon."""
    BLOCKED = auto()
    """The store's fault, and an operator has to act: keep it, say so, and retry slowly."""
    REJECTED = auto()
    """The document's fault: it goes to dead letters."""


class Outcome(NamedTuple):
    """A store's answer to one write: the verdict, and the reason if it was not stored."""

    verdict: Verdict
    reason: str = ""


class MonthVersion(NamedTuple):
    """What one dataset holds in one month, as values that change whenever its documents do."""

    stamp: str
    """While it stays the same, so do the hours. It is far cheaper to get than they are."""
    hours: dict[int, str]
    """The version of each hour that has documents, by its start in milliseconds."""


Versions = dict[tuple[str, str], MonthVersion]
"""By dataset and month."""


class Store(Protocol):
    """Keeps documents and finds them again. Its methods raise `StoreError` or one of its kinds.

    Several threads may read at once. For all else one thread uses a store at a time, not always the same one.
    """

    overlaps_writes: bool
    """Whether two threads may `write` at once after all, as long as they name different documents."""

    @property
    def name(self) -> str:
        """Where the store is, for messages. It holds no secret."""

    def prepare(self) -> list[str]:
        """Make the store ready for writes, as far as the caller may. Return warnings."""

    def write(self, writes: Sequence[Write]) -> list[Outcome]:
        """Apply `writes`, of which no two name one document, durably. Return one outcome for each, in order."""

    def fetch(self, addresses: Sequence[Address]) -> dict[Address, Fields | None]:
        """The documents as they are now, with no `refresh`. It may be called wherever `write` may.

        None means that the document is certainly not there. An address that the store cannot answer for is left out.
        """

    def expired(self) -> dict[str, str]:
        """For each dataset, the first month that `expire` has kept. Empty if the caller may not read that."""

    def versions(self, datasets: Sequence[str], known: Versions) -> Versions | None:
        """The version of each hour of `@timestamp` that has documents, or None if the store cannot tell.

        A version changes with every write to its hour that a search can see, and never comes back with other documents.
        A month that is as in `known` is not counted again. The month "other" can share an hour with another month.
        """

    def refresh(self) -> None:
        """Return once all that this object wrote can be found."""

    def search(self, query: Query, limit: int | None = None) -> Generator[Fields, None, None]:
        """Yield matches in bounded memory, by `@timestamp`, then `log.offset`, then `event.id`, all descending."""

    def select(self, query: Query, fields: Sequence[str]) -> Generator[Fields, None, None]:
        """As `search`, but only `fields` and `ORDER_FIELDS` are sure to be there, which can be much faster.

        A list may come sorted and without repeats. A keyword that is too long to be searched for may be left out.
        """

    def aggregate(self, query: Query, group_by: Sequence[Grouping], metrics: Sequence[Metric] = ()) -> Iterator[Bucket]:
        """Count the matches for each combination of the groupings' values that occurs, in any order.

        A document counts once under each item of a list. A text is grouped as `NAME.keyword`, and a date only by
        `Every`. A `OneOf` also leaves out the documents with other values. It can only be the last grouping, and at
        least one of another kind is needed.
        """

    def scan(self, query: Query) -> Generator[Fields, None, None]:
        """Yield every match in bounded memory and in any order, which can be much faster."""

    def count(self, query: Query) -> int: ...

    def ids(self, dataset: str) -> set[str]:
        """Those of a dataset with natural keys. It reads no bodies, however large they are."""

    def close(self) -> None: ...
