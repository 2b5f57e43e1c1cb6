"""Documents that the store rejected, kept with its reason until they are replayed."""

import time
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from logpipe.delivery.spool import Result, Writer
from logpipe.delivery.state import State
from logpipe.stores.base import Store, Verdict, Write

_PAGE = "SELECT * FROM dead_letters WHERE number > ? ORDER BY number LIMIT 200"
_SET_REASON = "UPDATE dead_letters SET reason = ? WHERE number = ?"
_FORGET = "DELETE FROM dead_letters WHERE dataset = ? AND month = ? AND id = ?"


class DeadLetter(NamedTuple):
    """A write that the store rejected, with the time and the store's reason."""

    number: int
    time_ms: int
    reason: str
    write: Write


class DeadLetters:
    """The table of rejected writes in the state."""

    def __init__(self, state: State) -> None:
        self._state = state

    def __len__(self) -> int:
        return int(self._state.execute("SELECT count(*) FROM dead_letters")[0][0])

    def __iter__(self) -> Iterator[DeadLetter]:
        return chain.from_iterable(self._pages())

    def record(self, results: Iterable[Result]) -> None:
        """Keep what the store rejected. Drop a letter that a later write has overtaken: a replay would undo that."""
        run, now_ms = self._state.execute, time.time_ns() // 10**6
        has_letters = bool(run("SELECT 1 FROM dead_letters LIMIT 1"))
        rejected = Verdict.REJECTED  # a look-up in an enum is slow, and this is done for every event
        for write, (verdict, reason) in results:
            if verdict is rejected:
                run("INSERT INTO dead_letters VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", now_ms, reason, *write)
            elif has_letters and verdict is Verdict.STORED:
                run(_FORGET, write.dataset, write.month, write.id)
            elif has_letters and verdict is Verdict.DUPLICATE:
                # The store has an older version, so a rejected revision is still wanted.
                run(f"{_FORGET} AND action != 'index'", write.dataset, write.month, write.id)

    def replay(self, store: Store, write: Writer) -> int:
        """Send each once more, and return how many went. The others stay, with the new reason."""
        delivered = 0
        store.prepare()
        for page in self._pages():
            results = write([letter.write for letter in page])
            with self._state.transaction():
                for letter, (_, (verdict, reason)) in zip(page, results, strict=True):
                    if verdict in (Verdict.STORED, Verdict.DUPLICATE):
                        self._state.execute("DELETE FROM dead_letters WHERE number = ?", letter.number)
                        delivered += 1
                    else:
                        self._state.execute(_SET_REASON, reason, letter.number)
        store.refresh()
        return delivered

    def _pages(self) -> Iterator[list[DeadLetter]]:
        for rows in self._state.pages(_PAGE):
            yield [DeadLetter(row[0], row[1], row[2], Write(*row[3:])) for row in rows]
