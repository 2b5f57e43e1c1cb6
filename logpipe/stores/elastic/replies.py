"""What a server's reply says, and which kind of error a refusal is."""

from dataclasses import dataclass
from typing import Any

import orjson

from logpipe.errors import StoreBlockedError, StoreError, StoreUnavailableError

_REASON_CHARACTERS = 600

DISK_ADVICE = "the server's disk is nearly full; free some space and the block lifts itself"


@dataclass(frozen=True)
class Reply:
    """A server's answer to one request."""

    url: str
    status: int
    body: dict[str, Any] | None
    """None unless it is a JSON object."""
    size: int

    @property
    def ok(self) -> bool:
        return self.status < 300 and self.body is not None

    @property
    def reason(self) -> str:
        return reason_of(dig(self.body, "error"))


def json_object(raw: bytes) -> dict[str, Any] | None:
    """None for anything else, such as a proxy's error page."""
    try:
        decoded = orjson.loads(raw)
    except orjson.JSONDecodeError:
        return None
    return decoded if isinstance(decoded, dict) else None


def dig(value: Any, *keys: str) -> Any:
    """The value under `keys` in nested objects, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def one_line(text: object) -> str:
    """Servers quote documents in their errors, so these may be huge or hold control characters."""
    whole = str(text)
    shown = "".join(character if character.isprintable() else " " for character in whole[:_REASON_CHARACTERS])
    return shown + ("..." if len(whole) > _REASON_CHARACTERS else "")


def reason_of(error: Any) -> str:
    """An error object in words, with its deepest cause, which is often the only telling part."""
    if not isinstance(error, dict):
        return one_line(error or "no reason given")
    cause = dig((error.get("failed_shards") or [None])[0], "reason") or error
    while dig(cause, "caused_by"):
        cause = cause["caused_by"]
    text = one_line(f"{error.get('type')}: {error.get('reason')}")
    detail = one_line(dig(cause, "reason") or "")
    return text if detail.removesuffix("...") in text else f"{text} ({detail})"


def is_disk_full(reason: str) -> bool:
    return "flood-stage" in reason


def refusal(reply: Reply, doing: str) -> StoreError:
    """The error for a request that failed as a whole. `doing` completes "cannot ..."."""
    kind, advice = _diagnosis(reply)
    reason = f" ({reply.reason})" if dig(reply.body, "error") else ""
    return kind(f"cannot {doing}: {reply.url} answered {reply.status}{reason}; {advice}")


def _diagnosis(reply: Reply) -> tuple[type[StoreError], str]:
    if reply.status == 401:
        return StoreBlockedError, "check the credentials: elasticsearch.api_key, or username and password"
    if is_disk_full(reply.reason):
        return StoreBlockedError, DISK_ADVICE
    if reply.status == 403 and "cluster_block_exception" in reply.reason:
        return StoreBlockedError, "an administrator has to lift the block"
    if reply.status == 403:
        return StoreBlockedError, "the credentials lack a privilege; `logpipe setup --print` shows the roles"
    if reply.status in (408, 429) or reply.status >= 500:
        return StoreUnavailableError, "the server is overloaded, starting or partly down"
    if reply.status == 413:
        return StoreError, "the request is larger than the server or a proxy allows"
    if not isinstance(dig(reply.body, "error"), dict):
        return (
            StoreBlockedError,
            "that is no reply of Elasticsearch or OpenSearch; check the URL's scheme, port and path",
        )
    if "fielddata" in reply.reason.lower():
        return StoreError, "an index was created without logpipe's mapping; `logpipe setup` names it"
    return StoreError, "the same request would be refused again"
