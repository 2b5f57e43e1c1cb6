"""Which months get an index, or a table, of their own.

A wrong stamp can name any month, and each index costs a shard. So a month has to earn one, and the documents of all
others share one index for each dataset. A document stays where it was first stored, also if its month earns one later.
"""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from logpipe.parsers.base import Fields
from logpipe.stores.base import Address, Write

OTHER = "other"
"""Stands in place of the month in the name of the shared index."""
FIRST_MONTH = "2000.01"
BUSY_DOCUMENTS = 1000
"""A month with so many in one batch is taken for history that is being loaded."""
QUIET_MONTHS = 12
BUSY_MONTHS = 120

Found = dict[Address, Fields | None]


def own_months(writes: Iterable[Write], existing: Collection[str]) -> set[str]:
    """The months of one dataset that have an index once `writes` are stored. The empty month always has one."""
    previous, current, following = map(_month_from_now, (-1, 0, 1))
    own = set(existing) - {"", OTHER}
    counts = Counter(write.month for write in writes if write.action != "delete")
    for month in sorted(counts, reverse=True):
        limit = BUSY_MONTHS if counts[month] >= BUSY_DOCUMENTS else QUIET_MONTHS
        if previous <= month <= following or (FIRST_MONTH <= month < current and len(own) < limit):
            own.add(month)
    return own | {""}


def other_address(address: Address) -> Address:
    """Where the document is if it is in the shared index. Ids are unique within a month only."""
    return Address(address.dataset, OTHER, f"{address.month}:{address.id}")


def in_other(write: Write) -> Write:
    return Write(write.action, *other_address(write.address), write.body)


def fetch_from_both(addresses: Sequence[Address], read: Callable[[Sequence[Address]], Found]) -> Found:
    """`Store.fetch`, from a function that does the same for exact addresses."""
    found = read(addresses)
    elsewhere = {other_address(each): each for each in addresses if each.month and found.get(each) is None}
    shared = read(list(elsewhere))
    for other, address in elsewhere.items():
        if other not in shared:
            found.pop(address, None)
        elif shared[other] is not None:
            found[address] = shared[other]
    return found


def _month_from_now(months: int) -> str:
    now = time.gmtime(time.time())
    year, month = divmod(now.tm_year * 12 + now.tm_mon - 1 + months, 12)
    return f"{year:04}.{month + 1:02}"
