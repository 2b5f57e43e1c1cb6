"""What `clusters` shows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from logpipe.analysis.holds.model import SOURCES
from logpipe.causes.catalogue import Causes
from logpipe.causes.model import Cause
from logpipe.causes.records import Decision
from logpipe.causes.settlement import in_force
from logpipe.cli.render.terminal import labelled, print_csv, print_json, print_table, say, say_lines
from logpipe.phrases import counted
from logpipe.stores.base import Store
from logpipe.stores.lookups import newest, where
from logpipe.stores.query import Equals

log = logging.getLogger(__name__)

Item = dict[str, Any]

_CLUSTER_COLUMNS = ("id", "name", "category", "signatures", "template")
_SIGNATURE_COLUMNS = ("signature", "events", "last_seen", "template", "example")
_DECISION_COLUMNS = ("id", "time", "action", "in_force", "summary")


@dataclass(frozen=True)
class ClustersPrinter:
    """Prints the result of each action of `clusters` as text, JSON or CSV."""

    store: Store
    causes: Causes
    as_json: bool
    as_csv: bool

    def clusters(self) -> None:
        items = [_about(cause) for cause in sorted(self.causes, key=lambda each: (each.category, each.template))]
        if self._printed_as_data({"clusters": items}, _CLUSTER_COLUMNS, items):
            return
        rows = [(each["id"], each["category"], len(each["signatures"]), _title(each)) for each in items]
        _print_rows(
            ("Cluster", "Category", "Signatures", "Cause"), rows, "no hold reason or gridmanager error is stored"
        )

    def cluster(self, cause: Cause) -> None:
        members = [self._member(signature) for signature in cause.signatures]
        advice = cause.advice
        also = sorted(label for label, meant in self.causes.labels().items() if meant is cause)
        also = [label for label in also if label not in (cause.id, (cause.name or "").casefold())]
        document = _about(cause) | {"advice": advice, "also_known_as": also, "signatures": members}
        if self._printed_as_data(document, _SIGNATURE_COLUMNS, members):
            return
        lines = [f"Cluster {cause.id}: {cause.category}"]
        for label, text in (
            ("Name", cause.name),
            ("Cause", cause.template),
            ("Advice", advice),
            ("Also", ", ".join(also)),
        ):
            lines += labelled(label, text) if text else []
        for member in members:
            last = f", last at {member['last_seen'][:19]}Z" if member["last_seen"] else ""
            lines += ["", f"Signature {member['signature']}: {counted(member['events'], 'event')}{last}"]
            lines += labelled("Pattern", member["template"])
            lines += labelled("Example", member["example"], 6) if member["example"] else []
        say_lines(lines)

    def decisions(self) -> None:
        items = self._described(self.causes.decisions)
        if self._printed_as_data({"decisions": items}, _DECISION_COLUMNS, items):
            return
        rows = [
            (each["id"], f"{each['time'][:19]}Z", "yes" if each["in_force"] else "", each["summary"]) for each in items
        ]
        _print_rows(("Decision", "Time", "In force", "What"), rows, "no decisions")

    def decided(self, decision: Decision) -> None:
        items = self._described([decision])
        if not self._printed_as_data(items[0] | {"new_cluster": decision.cluster_id}, _DECISION_COLUMNS, items):
            say(f"Decision {decision.id}: {decision.summary}")

    def _described(self, decisions: Sequence[Decision]) -> list[Item]:
        standing = {each.id for each in in_force(self.causes.decisions)}
        rows = ((each.id, each.time, each.action, each.id in standing, each.summary) for each in decisions)
        return [dict(zip(_DECISION_COLUMNS, row, strict=True)) for row in rows]

    def _member(self, signature: str) -> Item:
        query = where(SOURCES, Equals("hold.signature", signature))
        last = newest(self.store, query) or {}
        return {
            "signature": signature,
            "template": self.causes.pattern(signature).template,
            "events": self.store.count(query),
            "last_seen": last.get("@timestamp"),
            "example": last.get("hold.reason") or last.get("htcondor.error"),
        }

    def _printed_as_data(self, document: Item, columns: Sequence[str], items: Sequence[Item]) -> bool:
        if self.as_json:
            print_json(document, indent=True)
        elif self.as_csv:
            print_csv(columns, ([item[column] for column in columns] for item in items))
        return self.as_json or self.as_csv


def _about(cause: Cause) -> Item:
    return {column: getattr(cause, column) for column in _CLUSTER_COLUMNS}


def _title(cluster: Item) -> str:
    return f"({cluster['name']}) {cluster['template']}" if cluster["name"] else str(cluster["template"])


def _print_rows(header: Sequence[str], rows: Sequence[Sequence[object]], if_none: str) -> None:
    if rows:
        print_table(header, rows)
    else:
        log.info(if_none)
