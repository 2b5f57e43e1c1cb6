"""Carries out an operator's decisions about clusters: to name, merge or split them, or to undo that."""

import secrets
import time
from collections.abc import Sequence
from typing import Any

from logpipe.causes.catalogue import Causes
from logpipe.causes.model import ID_DIGITS
from logpipe.causes.records import Decision, creation
from logpipe.causes.settlement import in_force
from logpipe.delivery.bulk import write_all
from logpipe.errors import UsageError
from logpipe.parsers.times import iso
from logpipe.stores.base import Store
from logpipe.stores.window import milliseconds

MAX_NAME_LENGTH = 60
_DECISION_DIGITS = 8


class Editor:
    """Checks a decision, stores it as a record of its own, and updates the catalogue."""

    def __init__(self, store: Store, causes: Causes) -> None:
        self._store = store
        self._causes = causes

    def name(self, cluster: str, name: str) -> Decision:
        cause = self._causes.find(self._store, cluster)
        name = " ".join(name.split())
        if not (name and len(name) <= MAX_NAME_LENGTH and name.isprintable()):
            raise UsageError(f"a name has 1 to {MAX_NAME_LENGTH} printable characters")
        if (other := self._causes.labels().get(name.casefold(), cause)) is not cause:
            raise UsageError(f"{name!r} already stands for cluster {other.id}; choose another name, or merge the two")
        summary = f"named {cause.id} {name}"
        return self._decide(action="name", summary=summary, signatures=(cause.signatures[0],), name=name)

    def merge(self, clusters: Sequence[str]) -> Decision:
        """The first keeps its id, and takes in the others."""
        found = [self._causes.find(self._store, cluster).signatures[0] for cluster in clusters]
        target, *others = dict.fromkeys(map(self._causes.of, found))
        if not others:
            raise UsageError(f"merge needs two clusters, and all that was given is {target.id}")
        summary = f"merged {', '.join(other.id for other in others)} into {target.id}"
        signatures = tuple(signature for cause in (target, *others) for signature in cause.signatures)
        return self._decide(action="merge", summary=summary, signatures=signatures)

    def split(self, cluster: str, prefixes: Sequence[str]) -> Decision:
        """Move these signatures to a new cluster."""
        cause = self._causes.find(self._store, cluster)
        hint = f"`logpipe clusters show {cause.id}` lists them"
        signatures = tuple(dict.fromkeys(_only(prefix, cause.signatures, "signature", hint) for prefix in prefixes))
        if len(signatures) == len(cause.signatures):
            raise UsageError(f"that is every signature of {cause.id}, and at least one has to stay")
        new_id = secrets.token_hex(ID_DIGITS // 2)
        summary = f"split {new_id} from {cause.id}"
        return self._decide(action="split", summary=summary, signatures=signatures, cluster_id=new_id)

    def undo(self, prefix: str | None) -> Decision:
        """Take back one decision, by default the latest that is in force."""
        standing = {decision.id: decision for decision in in_force(self._causes.decisions)}
        if not standing:
            raise UsageError("there is no decision to undo")
        hint = "`logpipe clusters decisions` lists them"
        id_ = list(standing)[-1] if prefix is None else _only(prefix, list(standing), "decision in force", hint)
        return self._decide(action="undo", summary=f"undid {id_} ({standing[id_].summary})", undoes=id_)

    def _decide(self, **what: Any) -> Decision:
        # Decisions apply in the order of their times, and the last operator's clock may have been ahead.
        after_ms = max((milliseconds(each.time) + 1 for each in self._causes.decisions), default=0)
        stamp = iso(max(time.time_ns() // 10**6, after_ms))
        decision = Decision(secrets.token_hex(_DECISION_DIGITS // 2), stamp, **what)
        write_all(self._store, [creation(decision)])
        self._causes.add(decision)
        self._causes.save(self._store)
        return decision


def _only(prefix: str, ids: Sequence[str], noun: str, hint: str) -> str:
    matches = [id_ for id_ in ids if prefix and id_.startswith(prefix.lower())]
    if len(matches) != 1:
        raise UsageError(f"{prefix!r} fits {'more than one' if matches else 'no'} {noun}; {hint}")
    return matches[0]
