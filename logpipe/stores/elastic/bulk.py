"""Bulk requests, and what each item's reply means."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import orjson

from logpipe.errors import StoreBlockedError
from logpipe.stores.base import Outcome, Verdict, Write
from logpipe.stores.concurrency import concurrently
from logpipe.stores.elastic.connection import Connection
from logpipe.stores.elastic.names import index_name
from logpipe.stores.elastic.replies import DISK_ADVICE, dig, is_disk_full, reason_of

MAX_REQUEST_BYTES = 5_000_000
MAX_ID_BYTES = 512
REQUESTS_IN_FLIGHT = 2
"""For each call. The sender makes two at once."""

_REQUEST_WRITES = 3000

# Without `status`, the items that went well would vanish from the reply and the others would shift.
_PATH = "/_bulk?filter_path=error,items.*.status,items.*.error"

_STORED = Outcome(Verdict.STORED)
_CREATED = {"create": {"status": 201}}
_CLUSTER_FAULTS = {
    "cluster_block_exception": "an administrator has to lift the block",
    "index_closed_exception": "open the index",
    "index_not_found_exception": "allow it in the cluster setting action.auto_create_index",
    "validation_exception": "delete old indices or raise the cluster's shard limit",
}
_PRIVILEGES = {"create": "`create_doc` and `auto_configure`", "index": "`create`", "delete": "`delete`"}
_LINE_FEED = ord("\n")

_Item = tuple[str, bytes]
"""An action and its lines."""


def outcome_of(action: str, status: int, error: Any = None) -> Outcome:
    """What to do about one item of a bulk reply."""
    if status < 300 or (action == "delete" and status == 404):
        return _STORED
    if action == "create" and status == 409:
        return Outcome(Verdict.DUPLICATE)
    reason = reason_of(error)
    if is_disk_full(reason):
        return Outcome(Verdict.BLOCKED, f"{DISK_ADVICE} ({reason})")
    if status in (408, 409, 429) or status >= 500:
        return Outcome(Verdict.RETRY, reason)
    if advice := _CLUSTER_FAULTS.get(dig(error, "type")):
        return Outcome(Verdict.BLOCKED, f"{reason}; {advice}")
    if status == 403:
        # Append-only credentials can store every event, so a revision that they may not make must not hold those up.
        verdict = Verdict.BLOCKED if action == "create" else Verdict.REJECTED
        return Outcome(verdict, f"the credentials need the index privilege {_PRIVILEGES[action]} ({reason})")
    return Outcome(Verdict.REJECTED if status in (400, 413) else Verdict.BLOCKED, reason)


def send(connection: Connection, prefix: str, writes: Sequence[Write]) -> list[Outcome]:
    """Several requests are in flight at once, so that the server has work while the next one is made."""
    flaws = {position: flaw for position, write in enumerate(writes) if (flaw := _flaw(write))}
    sound = [write for position, write in enumerate(writes) if position not in flaws] if flaws else writes
    replies = concurrently(partial(_send_halving, connection), _chunks(prefix, sound), REQUESTS_IN_FLIGHT)
    outcomes = list(chain.from_iterable(replies))
    for position, flaw in flaws.items():
        outcomes.insert(position, flaw)
    return outcomes


def _flaw(write: Write) -> Outcome | None:
    """For these the server would refuse the whole request, every time, and so hold up all other documents."""
    if not 0 < len(write.id.encode()) <= MAX_ID_BYTES:
        return Outcome(Verdict.REJECTED, f"the id must have 1 to {MAX_ID_BYTES} bytes")
    if write.action != "delete" and (not write.body or _LINE_FEED in write.body):
        return Outcome(Verdict.REJECTED, "the document must be one line of JSON")
    return None


@lru_cache(maxsize=256)
def _before_id(prefix: str, action: str, dataset: str, month: str) -> bytes:
    return b'{"%b":{"_index":%b,"_id":' % (action.encode(), orjson.dumps(index_name(prefix, dataset, month)))


def _chunks(prefix: str, writes: Sequence[Write]) -> Iterator[list[_Item]]:
    """Of equal length, so that their replies come back together."""
    length = math.ceil(len(writes) / max(round(len(writes) / _REQUEST_WRITES), 1))
    chunk: list[_Item] = []
    size = 0
    for action, dataset, month, id_, body in writes:
        before = _before_id(prefix, action, dataset, month)
        if action == "delete":
            lines = b"%b%b}}\n" % (before, orjson.dumps(id_))
        else:
            lines = b"%b%b}}\n%b\n" % (before, orjson.dumps(id_), body)
        size += len(lines)
        if chunk and (size > MAX_REQUEST_BYTES or len(chunk) == length):
            yield chunk
            chunk, size = [], len(lines)
        chunk.append((action, lines))
    if chunk:
        yield chunk


def _send_halving(connection: Connection, items: list[_Item]) -> list[Outcome]:
    # The server must stop waiting for a missing shard before we do, or no other index's items would be answered for.
    path = f"{_PATH}&timeout={round(connection.timeout * 1000 / 3)}ms"
    actions, lines = zip(*items, strict=True)
    reply = connection.request("store documents", "POST", path, b"".join(lines), allow={413})
    if reply.status == 413:
        if len(items) == 1:
            reason = f"the document's {len(lines[0])} bytes are more than the server or a proxy allows (413)"
            return [Outcome(Verdict.REJECTED, reason)]
        half = len(items) // 2
        return _send_halving(connection, items[:half]) + _send_halving(connection, items[half:])
    try:
        answers = dig(reply.body, "items")
        if actions.count("create") == answers.count(_CREATED) == len(answers) == len(actions):
            return [_STORED] * len(actions)
        results = [result[action] for action, result in zip(actions, answers, strict=True)]
        return [outcome_of(action, r["status"], r.get("error")) for action, r in zip(actions, results, strict=True)]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise StoreBlockedError(
            f"cannot store documents: the reply of {reply.url} does not account for each one; check the URL"
        ) from None
